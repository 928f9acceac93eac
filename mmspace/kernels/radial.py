"""The built-in kernels, each a function of the Euclidean distance r."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.device import place, uses_cuda
from mmspace._runtime.inputs import as_new_points, as_points
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.kernels import profiles
from mmspace.kernels.bandwidth import median_distance
from mmspace.kernels.base import Kernel, KernelLike, as_kernel
from mmspace.kernels.squared import squared_distances


@dataclass(frozen=True)
class RadialKernel(Kernel):
    """A kernel with a compiled profile, and 1 on its diagonal."""

    bandwidth: float | None = None
    kind: ClassVar[int]

    def __post_init__(self) -> None:
        if self.bandwidth is not None:
            object.__setattr__(self, "bandwidth", check_number("bandwidth", self.bandwidth))

    def fit(self, points: Array) -> "RadialKernel":
        if self.bandwidth is not None:
            return self
        return replace(self, bandwidth=median_distance(as_points("points", points)))

    def __call__(self, x: Any, y: Any) -> Array:
        cuda, x = uses_cuda(None, x, y), as_points("x", x)
        y = as_new_points("y", y, x.shape[1])
        reserve(24 * len(x) * len(y), f"A {len(x)} x {len(y)} kernel matrix")
        return 1 - self.fit(np.concatenate([x, y])).gap(place(x, cuda), place(y, cuda))

    def profile(self, unit: float) -> profiles.Profile:
        """The fitted kernel's profile, for coordinates measured in `unit`."""
        assert self.bandwidth is not None
        return profiles.Profile(self.kind, min(unit / self.bandwidth, 1e15) ** 2)  # It must fit in float32.

    def gap(self, x: Array, y: Array) -> Array:
        assert self.bandwidth is not None
        exponent = math.frexp(self.bandwidth)[1]
        squares = squared_distances(np.ldexp(x, -exponent), np.ldexp(y, -exponent))
        return profiles.gap_and_slope(squares, self.profile(2.0**exponent))[0]


class Gaussian(RadialKernel):
    """The kernel ``exp(-r**2 / (2 * bandwidth**2))``.

    Parameters
    ----------
    bandwidth
        None takes the median distance between distinct points of the sample.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.Gaussian().fit([0, 0, 0, 0, 5])
    Gaussian(bandwidth=5.0)
    """

    kind = profiles.GAUSSIAN


class MultiscaleGaussian(RadialKernel):
    """The mean of ``exp(-r**2 / (c * bandwidth**2))`` over ten scales c.

    The scales are those of Zhang, Mroueh, Goldfeld and Sriperumbudur (2021): 0.0001, 0.001, 0.01, 0.05,
    0.25, 1, 4, 20, 100 and 1000.

    Parameters
    ----------
    bandwidth
        None takes the median distance between distinct points of the sample.
    """

    kind = profiles.MULTISCALE
    n_summands = len(profiles.SCALES)


class Laplace(RadialKernel):
    """The kernel ``exp(-r / bandwidth)``.

    Parameters
    ----------
    bandwidth
        None takes the median distance between distinct points of the sample.
    """

    kind = profiles.LAPLACE


def check_device_kernel(kernel: Kernel | None) -> None:
    if not isinstance(kernel, RadialKernel | None):
        raise ValueError(f"Only the built-in kernels run on the GPU; got {kernel!r}. Pass device='cpu'.")


def kernel_or_default(kernel: KernelLike | None) -> Kernel:
    return MultiscaleGaussian() if kernel is None else as_kernel(kernel)
