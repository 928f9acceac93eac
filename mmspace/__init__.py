"""Match, compare and cluster metric measure spaces."""

from mmspace import datasets
from mmspace._runtime.settings import configure
from mmspace._runtime.types import ConvergenceWarning
from mmspace.datasets.percolation import percolation_ball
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
    "ConvergenceWarning",
    "Diffusion",
    "Euclidean",
    "Fermat",
    "FirstPassage",
    "FlatTorus",
    "Gaussian",
    "Geodesic",
    "Interval",
    "Isomap",
    "Kernel",
    "KernelInduced",
    "Laplace",
    "Linear",
    "Loss",
    "Matching",
    "Metric",
    "MetricMeasureSpace",
    "MultiscaleGaussian",
    "Operator",
    "Orthogonal",
    "PopulationFermat",
    "Spherical",
    "Tables",
    "Terms",
    "configure",
    "datasets",
    "gmmd",
    "gmmd_loss",
    "load_matching",
    "mmd",
    "percolation_ball",
]
