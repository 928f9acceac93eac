"""The Euclidean metric."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.kernels.squared import BLAS_DIM, Targets, extent_exponent
from mmspace.metrics.base import Ambient, Metric, Operator
from mmspace.paths.finders import TREE_DIM, Finder, TreeFinder


@dataclass(frozen=True)
class Euclidean(Metric):
    """The straight-line distance. It keeps its relative accuracy at any offset and in any unit."""

    def fit(self, points: Array) -> "EuclideanOperator":
        return EuclideanOperator(points)


class EuclideanOperator(Operator):
    obeys_triangle = separates_points = True

    def __init__(self, points: Array) -> None:
        super().__init__(points)
        self.unit = Unit(exponent=extent_exponent(points))
        self._scaled = self.rescale(points)

    def rescale(self, points: Array) -> Array:
        """Points in the operator's unit."""
        return np.ldexp(points, -self.unit.exponent)

    @cached_property
    def _everything(self) -> Targets:
        return Targets(self._scaled)

    def _targets(self, cols: Array) -> Targets:
        return self._everything if cols is self.indices else Targets(self._scaled[cols])

    def block(self, rows: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self._scaled[rows])

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self.rescale(new_points))

    def _locate(self, queries: Array) -> Array:
        return self._scaled[queries] if queries.ndim == 1 else self.rescale(queries)

    def finder(self, members: Array) -> Finder:
        if self.points.shape[1] > TREE_DIM:
            return super().finder(members)
        return TreeFinder(self.measure, members, self._locate)

    def matrix_of(self, kept: Array) -> Array:
        return super().matrix_of(kept) if self.points.shape[1] > BLAS_DIM else self.block(kept, kept)

    def coordinates(self) -> Array:
        return self._scaled.copy()

    def line(self) -> Array | None:
        return self._scaled[:, 0] if self._scaled.shape[1] == 1 else None

    def ambient(self) -> Ambient:
        return Ambient(None, 1.0)
