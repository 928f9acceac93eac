"""Match, compare and cluster metric measure spaces."""

from mmspace import datasets
from mmspace._runtime.settings import configure
from mmspace._runtime.tasks import TaskError
from mmspace._runtime.types import ConvergenceWarning
from mmspace.clustering.cells import Voronoi, hausdorff, kmeans_cost, voronoi
from mmspace.clustering.compare import KMeansComparison, compare_kmeans
from mmspace.clustering.means import frechet_means
from mmspace.clustering.minimisers import Minimisers, all_kmeans
from mmspace.clustering.nets import Covering, Net, covering_number, delta_net
from mmspace.clustering.quantize import Quantization, quantize
from mmspace.clustering.solve import Clustering, kmeans
from mmspace.clustering.stability import Stability, StabilityAt, stability
from mmspace.datasets.percolation import percolation_ball
from mmspace.gromov.isometry import Convergence, Isometry, check_convergence, check_isometry
from mmspace.kernels.base import Kernel
from mmspace.kernels.discrepancy import mmd
from mmspace.kernels.radial import Gaussian, Laplace, MultiscaleGaussian
from mmspace.matching.loss import Loss, gmmd_loss
from mmspace.matching.maps import MLP, Affine, Linear, Orthogonal
from mmspace.matching.objective import Tables, Terms
from mmspace.matching.result import Matching, load_matching
from mmspace.matching.solve import gmmd
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.diffusion import Diffusion
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.first_passage import FirstPassage
from mmspace.metrics.isomap import Isomap
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.manifolds import FlatTorus, Interval, Spherical
from mmspace.metrics.population import PopulationFermat
from mmspace.space import Geodesic, MetricMeasureSpace

__version__ = "0.1.0"

__all__ = [
    "MLP",
    "Affine",
    "Clustering",
    "Convergence",
    "ConvergenceWarning",
    "Covering",
    "Diffusion",
    "Euclidean",
    "Fermat",
    "FirstPassage",
    "FlatTorus",
    "Gaussian",
    "Geodesic",
    "Interval",
    "Isomap",
    "Isometry",
    "KMeansComparison",
    "Kernel",
    "KernelInduced",
    "Laplace",
    "Linear",
    "Loss",
    "Matching",
    "Metric",
    "MetricMeasureSpace",
    "Minimisers",
    "MultiscaleGaussian",
    "Net",
    "Operator",
    "Orthogonal",
    "PopulationFermat",
    "Quantization",
    "Spherical",
    "Stability",
    "StabilityAt",
    "Tables",
    "TaskError",
    "Terms",
    "Voronoi",
    "all_kmeans",
    "check_convergence",
    "check_isometry",
    "compare_kmeans",
    "configure",
    "covering_number",
    "datasets",
    "delta_net",
    "frechet_means",
    "gmmd",
    "gmmd_loss",
    "hausdorff",
    "kmeans",
    "kmeans_cost",
    "load_matching",
    "mmd",
    "percolation_ball",
    "quantize",
    "stability",
    "voronoi",
]
