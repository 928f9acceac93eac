"""The kernel interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array, ArrayLike

_DIAGONAL_PIECE = 64
"""A kernel's diagonal is read from square blocks of this size."""

_ROUNDING = 1e-9
"""A squared norm may be negative by this share of the kernel's scale."""


class Kernel(ABC):
    """A positive definite kernel on points of R^d.

    A subclass writes `__call__`, and `fit` if it learns from the sample. Wherever a kernel is asked for,
    a plain function with the signature of `__call__` will do as well.

    See Also
    --------
    Gaussian, Laplace, MultiscaleGaussian : The built-in kernels, which are compiled and run on a GPU.
    KernelInduced : The metric that a kernel induces.

    Examples
    --------
    >>> import mmspace as mm
    >>> class Linear(mm.Kernel):
    ...     def __call__(self, x, y):
    ...         return x @ y.T
    >>> mm.mmd([0, 2], [4], kernel=Linear())
    3.0
    """

    n_summands: ClassVar[int] = 1
    """How many kernels this one is the mean of."""

    @abstractmethod
    def __call__(self, x: Array, y: Array) -> Array:
        """Evaluate the kernel on all pairs.

        Parameters
        ----------
        x : ndarray of shape (n, d)
            The points of the rows.
        y : ndarray of shape (m, d)
            The points of the columns.

        Returns
        -------
        ndarray of shape (n, m)
            The values ``k(x[i], y[j])``.
        """

    def fit(self, points: Array) -> Kernel:
        """Choose the kernel's free parameters for a sample.

        Parameters
        ----------
        points : ndarray of shape (n, d)
            The sample.

        Returns
        -------
        Kernel
            A kernel with no parameter left free. This one is not changed.
        """
        return self

    def gap(self, x: Array, y: Array) -> Array:
        """Half the squared distance between feature vectors, for all pairs.

        Parameters
        ----------
        x : ndarray of shape (n, d)
            The points of the rows.
        y : ndarray of shape (m, d)
            The points of the columns.

        Returns
        -------
        ndarray of shape (n, m)
            The values ``(k(x, x) + k(y, y)) / 2 - k(x, y)``.
        """
        return (self._diagonal(x)[:, None] + self._diagonal(y)) / 2 - self.checked(x, y)

    def _diagonal(self, x: Array) -> Array:
        pieces = (self.checked(x[rows], x[rows]).diagonal() for rows in spans(len(x), _DIAGONAL_PIECE))
        return np.concatenate([np.empty(0), *pieces])

    def checked(self, x: Array, y: Array) -> Array:
        """Evaluate the kernel, and refuse values of the wrong shape or that are not finite.

        Parameters
        ----------
        x : ndarray of shape (n, d)
            The points of the rows.
        y : ndarray of shape (m, d)
            The points of the columns.

        Returns
        -------
        ndarray of shape (n, m)
            The values ``k(x[i], y[j])``, in float64.
        """
        values = np.asarray(self(x, y), dtype=np.float64)
        if values.shape != (len(x), len(y)):
            raise ValueError(
                f"kernel must take points of shapes (n, d) and (m, d) to an (n, m) matrix; for {x.shape} "
                f"and {y.shape}, {self!r} gave shape {values.shape}."
            )
        if not np.isfinite(values).all():
            i, j = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(f"kernel must be finite; {self!r} gave {values[i, j]} for {x[i]} and {y[j]}.")
        return values


@dataclass(frozen=True)
class FunctionKernel(Kernel):
    """A user's function as a kernel."""

    function: Callable[[Array, Array], Any]

    def __call__(self, x: Array, y: Array) -> Array:
        return self.function(x, y)


type KernelLike = Kernel | Callable[[Array, Array], ArrayLike]


def as_kernel(kernel: KernelLike) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise ValueError(
            f"kernel must be a Kernel, such as mm.Gaussian(), or a function k(x, y); got {kernel!r}."
        )
    return FunctionKernel(kernel)


def checked_square(square: Any, scale: float, kernel: Kernel) -> Any:
    """Clip a squared feature-space norm at 0, unless it is negative by more than rounding on `scale`."""
    if np.min(square, initial=0) < -_ROUNDING * scale:
        raise ValueError(
            f"kernel must be positive definite, but {kernel!r} gave a squared distance of "
            f"{np.min(square):.3g}. Build it on Euclidean coordinates, such as a space's coordinates()."
        )
    return np.maximum(square, 0)
