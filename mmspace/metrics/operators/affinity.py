"""The kernels, given by formulas, that a diffusion runs on."""

import math
from typing import Protocol

import numpy as np

from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel
from mmspace.kernels.radial import RadialKernel
from mmspace.metrics.points.sample import Nodes
from mmspace.metrics.queries.sets import ambient_of

_NEGLIGIBLE = 1e-12
"""A strip leaves out the nodes whose kernel values are all under this share of the largest."""
_LEAST_EXPONENT = -100
"""The Gaussian's exponents are raised to at least this."""


class Affinity(Protocol):
    floor: float
    """A lower bound on the spectrum of the normalised kernel."""

    def strip(self, rows: slice) -> tuple[Array, Array]:
        """The nodes where the kernel from `rows` is not negligible, and its values, of shape (nodes, rows)."""

    def rows(self, new_points: Array) -> tuple[Array, Array]:
        """The kernel from new points to all nodes, as ``values * exp(log_scale)[:, None]``."""


class GaussianAffinity:
    """``exp(-d^2 / (2 sigma^2))`` of the base distance, with sigma in the base's unit."""

    def __init__(self, nodes: Nodes, sigma: float) -> None:
        self._finder, self._sigma = nodes.finder, sigma
        ambient = ambient_of(nodes.base)
        self.floor = 0.0 if ambient else -1.0  # A Gaussian of a Hilbert distance is positive definite.

    def _exponents(self, distances: Array) -> Array:
        distances /= self._sigma
        np.square(np.minimum(distances, 1e150, out=distances), out=distances)
        distances *= -0.5
        return distances

    def strip(self, rows: slice) -> tuple[Array, Array]:
        finder = self._finder
        reach = self._sigma * math.sqrt(-2 * math.log(_NEGLIGIBLE))
        near = finder.around(finder.members[rows], reach)
        distances = finder.measure(finder.members[rows], finder.members[near])
        kept = distances.min(axis=0) < reach
        exponents = self._exponents(distances.T[kept])
        return near[kept], np.exp(np.maximum(exponents, _LEAST_EXPONENT, out=exponents), out=exponents)

    def rows(self, new_points: Array) -> tuple[Array, Array]:
        exponents = self._exponents(self._finder.measure(new_points, self._finder.members))
        top = exponents.max(axis=1)
        return np.exp(np.maximum(exponents - top[:, None], _LEAST_EXPONENT)), top


class KernelAffinity:
    def __init__(self, nodes: Nodes, kernel: Kernel) -> None:
        self._points, self._kernel = nodes.base.points[nodes.finder.members], kernel
        self.floor = 0.0 if isinstance(kernel, RadialKernel) else -1.0

    def rows(self, new_points: Array) -> tuple[Array, Array]:
        values = self._kernel.checked(new_points, self._points)
        if values.min() < 0:
            raise ValueError(
                f"kernel must not be negative in a diffusion, but {self._kernel!r} gave {values.min():.3g}."
            )
        return values, np.zeros(len(values))

    def strip(self, rows: slice) -> tuple[Array, Array]:
        values = self.rows(self._points[rows])[0]
        kept = values.max(axis=0) > _NEGLIGIBLE * values.max(axis=1).min()
        return np.flatnonzero(kept), values.T[kept]
