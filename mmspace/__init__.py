"""Match, compare and cluster metric measure spaces."""

from mmspace import datasets
from mmspace._runtime.settings import configure
from mmspace._runtime.types import ConvergenceWarning
from mmspace.kernels.base import Kernel
from mmspace.kernels.discrepancy import mmd
from mmspace.kernels.radial import Gaussian, Laplace, MultiscaleGaussian
from mmspace.matching.loss import Loss, gmmd_loss
from mmspace.matching.maps import MLP, Affine, Linear, Orthogonal
from mmspace.matching.objective import Tables, Terms
from mmspace.matching.result import Matching, load_matching
from mmspace.matching.solve import gmmd
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import MetricMeasureSpace

__version__ = "0.1.0"

__all__ = [
    "MLP",
    "Affine",
    "ConvergenceWarning",
    "Euclidean",
    "Gaussian",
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
    "Tables",
    "Terms",
    "configure",
    "datasets",
    "gmmd",
    "gmmd_loss",
    "load_matching",
    "mmd",
]
