"""Match, compare and cluster metric measure spaces."""

from mmspace import datasets, studies
from mmspace._runtime.settings import configure
from mmspace._runtime.tasks import TaskError
from mmspace._runtime.types import ConvergenceWarning
from mmspace.alignment.result import Alignment
from mmspace.alignment.solve import align
from mmspace.clustering.barycenters.solve import Barycenters, wasserstein_kmeans
from mmspace.clustering.cells import Voronoi, hausdorff, kmeans_cost, voronoi
from mmspace.clustering.compare import KMeansComparison, compare_kmeans
from mmspace.clustering.means import frechet_means
from mmspace.clustering.minimisers import Minimisers, all_kmeans
from mmspace.clustering.nets import Covering, Net, covering_number, delta_net
from mmspace.clustering.quantize import Quantization, quantize
from mmspace.clustering.solve import Clustering, kmeans
from mmspace.clustering.stability import Stability, StabilityAt, stability
from mmspace.constructions.barycenter import GromovBarycenter, barycenter
from mmspace.constructions.products import interpolate, product
from mmspace.constructions.quotients import quotient
from mmspace.constructions.wasserstein import OptimalTransport, wasserstein
from mmspace.datasets.percolation import percolation_ball
from mmspace.gromov.bounds import MemoliBounds, memoli_bounds
from mmspace.gromov.coupling import Coupling
from mmspace.gromov.fused import fused_gromov_wasserstein
from mmspace.gromov.hausdorff import GromovHausdorff, gromov_hausdorff
from mmspace.gromov.measurements.distortion import cycle_loss, distortion, lipschitz_constant
from mmspace.gromov.measurements.isometry import Convergence, Isometry, check_convergence, check_isometry
from mmspace.gromov.monge import Monge, bgm, gromov_monge
from mmspace.gromov.prokhorov import GromovHausdorffProkhorov, gromov_hausdorff_prokhorov
from mmspace.gromov.unbalanced import unbalanced_gromov_wasserstein
from mmspace.gromov.wasserstein import gromov_wasserstein
from mmspace.kernels.base import Kernel
from mmspace.kernels.radial import Gaussian, Laplace, MultiscaleGaussian
from mmspace.matching.discrepancy import mmd
from mmspace.matching.loss import Loss, gmmd_loss
from mmspace.matching.models.maps import MLP, Affine, Linear, Orthogonal
from mmspace.matching.objective.estimate import Estimate
from mmspace.matching.objective.terms import Tables, Terms
from mmspace.matching.result import Matching, load_matching
from mmspace.matching.solve import gmmd
from mmspace.matching.ubgm import ubgm
from mmspace.matching.ubgm_result import UBGM
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.diffusion import Diffusion
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.first_passage import FirstPassage
from mmspace.metrics.isomap import Isomap
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.manifolds import FlatTorus, Interval, Spherical
from mmspace.metrics.population import PopulationFermat
from mmspace.metrics.queries.summaries import TriangleDefect
from mmspace.metrics.wasserstein import Wasserstein
from mmspace.space import Geodesic, MetricMeasureSpace
from mmspace.studies.pairs import pairwise

__version__ = "0.1.0"

__all__ = [
    "MLP",
    "UBGM",
    "Affine",
    "Alignment",
    "Barycenters",
    "Clustering",
    "Convergence",
    "ConvergenceWarning",
    "Coupling",
    "Covering",
    "Diffusion",
    "Estimate",
    "Euclidean",
    "Fermat",
    "FirstPassage",
    "FlatTorus",
    "Gaussian",
    "Geodesic",
    "GromovBarycenter",
    "GromovHausdorff",
    "GromovHausdorffProkhorov",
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
    "MemoliBounds",
    "Metric",
    "MetricMeasureSpace",
    "Minimisers",
    "Monge",
    "MultiscaleGaussian",
    "Net",
    "Operator",
    "OptimalTransport",
    "Orthogonal",
    "PopulationFermat",
    "Quantization",
    "Spherical",
    "Stability",
    "StabilityAt",
    "Tables",
    "TaskError",
    "Terms",
    "TriangleDefect",
    "Voronoi",
    "Wasserstein",
    "align",
    "all_kmeans",
    "barycenter",
    "bgm",
    "check_convergence",
    "check_isometry",
    "compare_kmeans",
    "configure",
    "covering_number",
    "cycle_loss",
    "datasets",
    "delta_net",
    "distortion",
    "frechet_means",
    "fused_gromov_wasserstein",
    "gmmd",
    "gmmd_loss",
    "gromov_hausdorff",
    "gromov_hausdorff_prokhorov",
    "gromov_monge",
    "gromov_wasserstein",
    "hausdorff",
    "interpolate",
    "kmeans",
    "kmeans_cost",
    "lipschitz_constant",
    "load_matching",
    "memoli_bounds",
    "mmd",
    "pairwise",
    "percolation_ball",
    "product",
    "quantize",
    "quotient",
    "stability",
    "studies",
    "ubgm",
    "unbalanced_gromov_wasserstein",
    "voronoi",
    "wasserstein",
    "wasserstein_kmeans",
]
