"""Match, compare and cluster metric measure spaces."""

from mmspace._runtime.settings import configure
from mmspace._runtime.types import ConvergenceWarning
from mmspace.kernels.base import Kernel
from mmspace.kernels.discrepancy import mmd
from mmspace.kernels.radial import Gaussian, Laplace, MultiscaleGaussian
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import MetricMeasureSpace
from mmspace.matching.loss import Loss, gmmd_loss
from mmspace.matching.maps import MLP, Affine, Linear, Orthogonal
from mmspace.matching.objective import Tables, Terms
from mmspace.matching.result import Matching, load_matching
from mmspace.matching.solve import gmmd
from mmspace import datasets
