"""The built-in kernels, each a function of the Euclidean distance r."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mmspace._runtime.gpu.device import place, uses_cuda
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.inputs import as_new_points, as_points
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array, ArrayLike
from mmspace.kernels import profiles
from mmspace.kernels.bandwidth import median_distance
from mmspace.kernels.base import Kernel, KernelLike, as_kernel
from mmspace.kernels.squared import squared_distances

_MOST_SHARPNESS = 1e15
"""The largest unit over bandwidth, whose square must fit in float32."""


@dataclass(frozen=True)
class RadialKernel(Kernel):
    """A kernel with a compiled profile, and 1 on its diagonal."""

    bandwidth: float | None = None
    kind: ClassVar[int]

    def __post_init__(self) -> None:
        if self.bandwidth is not None:
            object.__setattr__(self, "bandwidth", check_number("bandwidth", self.bandwidth))

    def fit(self, points: ArrayLike) -> RadialKernel:
        """Choose the bandwidth for a sample, unless it was given.

        Parameters
        ----------
        points : array_like of shape (n, d)
            The sample.

        Returns
        -------
        RadialKernel
            The same kind of kernel, with a bandwidth.
        """
        if self.bandwidth is not None:
            return self
        return replace(self, bandwidth=median_distance(as_points("points", points)))

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Evaluate the kernel on all pairs. A free bandwidth is fitted to the pooled points.

        Parameters
        ----------
        x : array_like of shape (n, d)
            The points of the rows.
        y : array_like of shape (m, d)
            The points of the columns.

        Returns
        -------
        ndarray of shape (n, m)
            The values ``k(x[i], y[j])``.
        """
        cuda = uses_cuda(None, x, y)
        rows = as_points("x", x)
        cols = as_new_points("y", y, rows.shape[1])
        reserve(24 * len(rows) * len(cols), f"A {len(rows)} x {len(cols)} kernel matrix")
        fitted = self.fit(np.concatenate([rows, cols]))
        return 1 - fitted.gap(place(rows, cuda), place(cols, cuda))

    def profile(self, unit: float) -> profiles.Profile:
        """The fitted kernel as compiled code takes it.

        Parameters
        ----------
        unit : float
            The length in which that code's coordinates are measured.

        Returns
        -------
        Profile
            The kind of kernel, and its rate.
        """
        assert self.bandwidth is not None
        return profiles.Profile(self.kind, min(unit / self.bandwidth, _MOST_SHARPNESS) ** 2)

    def gap(self, x: Array, y: Array) -> Array:
        """``1 - k(x, y)`` for a fitted kernel, with full relative accuracy between near points.

        Parameters
        ----------
        x : ndarray of shape (n, d)
            The points of the rows.
        y : ndarray of shape (m, d)
            The points of the columns.

        Returns
        -------
        ndarray of shape (n, m)
            Half the squared distances between feature vectors.
        """
        assert self.bandwidth is not None
        exponent = math.frexp(self.bandwidth)[1]
        squares = squared_distances(np.ldexp(x, -exponent), np.ldexp(y, -exponent))
        return profiles.gap_and_slope(squares, self.profile(2.0**exponent))[0]


class Gaussian(RadialKernel):
    """The kernel ``exp(-r**2 / (2 * bandwidth**2))``.

    Parameters
    ----------
    bandwidth : float, optional
        In the points' unit. The default is the median distance between distinct points of the sample.

    See Also
    --------
    MultiscaleGaussian, Laplace : The other built-in kernels.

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
    bandwidth : float, optional
        In the points' unit. The default is the median distance between distinct points of the sample.

    See Also
    --------
    Gaussian, Laplace : The other built-in kernels.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MultiscaleGaussian(1)([0], [0, 1, 100]).round(3)
    array([[1.   , 0.411, 0.   ]])
    """

    kind = profiles.MULTISCALE
    n_summands = len(profiles.SCALES)


class Laplace(RadialKernel):
    """The kernel ``exp(-r / bandwidth)``.

    Parameters
    ----------
    bandwidth : float, optional
        In the points' unit. The default is the median distance between distinct points of the sample.

    See Also
    --------
    Gaussian, MultiscaleGaussian : The other built-in kernels.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.Laplace(2)([0], [0, 2]).round(3)
    array([[1.   , 0.368]])
    """

    kind = profiles.LAPLACE


def check_device_kernel(kernel: Kernel | None) -> None:
    if not isinstance(kernel, RadialKernel | None):
        raise ValueError(f"Only the built-in kernels run on the GPU; got {kernel!r}. Pass device='cpu'.")


def kernel_or_default(kernel: KernelLike | None) -> Kernel:
    return MultiscaleGaussian() if kernel is None else as_kernel(kernel)
