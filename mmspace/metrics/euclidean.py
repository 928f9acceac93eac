"""The Euclidean metric."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.kernels.squared import BLAS_DIM, Targets, extent_exponent, squared_distance
from mmspace.metrics.base import Ambient, Metric, Operator
from mmspace.paths.finders import TREE_DIM, Finder, TreeFinder


@dataclass(frozen=True)
class Euclidean(Metric):
    """The straight-line distance. It keeps its relative accuracy at any offset and in any unit."""

    def fit(self, points: Array) -> "EuclideanOperator":
        return EuclideanOperator(points)


@kernel
def _farthest(sources: Array, targets: Array, axis: int, worst: float) -> float:
    """The larger of `worst` and the squared answer. A source is dropped at the first target that is nearer than that.

    The targets are sorted along `axis`, and are tried outwards from the source's place among them.
    """
    for k in range(len(sources)):
        x = sources[
            k * 7919 % len(sources) if len(sources) % 7919 else k
        ]  # Out of order, `worst` grows early.
        place, high, least = 0, len(targets), np.inf
        while place < high:
            middle = (place + high) // 2
            place, high = (middle + 1, high) if targets[middle, axis] < x[axis] else (place, middle)
        for step in range(max(place, len(targets) - place)):
            going = False
            for j in place + step, place - 1 - step:
                if 0 <= j < len(targets) and (targets[j, axis] - x[axis]) ** 2 < least:
                    least, going = min(least, squared_distance(x, targets[j])), True
            if least <= worst or not going:
                break
        worst = max(worst, least)
    return worst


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
        return self._everything if cols is self.indices else Targets(self._scaled.take(cols, axis=0))

    def block(self, rows: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self._scaled.take(rows, axis=0))

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self.rescale(new_points))

    def _locate(self, queries: Array) -> Array:
        return self._scaled[queries] if queries.ndim == 1 else self.rescale(queries)

    def finder(self, members: Array) -> Finder:
        if self.points.shape[1] > TREE_DIM:
            return super().finder(members)
        return TreeFinder(self.measure, members, self._locate)

    def farthest(self, S: Array, T: Array) -> float:
        if len(T) < 64 or self.points.shape[1] > BLAS_DIM:
            return super().farthest(S, T)
        targets = self._scaled.take(T, axis=0)
        axis = int(np.ptp(targets[:: len(T) // 32], axis=0).argmax())
        targets, worst = targets.take(np.argsort(targets[:, axis]), axis=0), 0.0
        for piece in row_spans(len(S), targets.size, 2**30):
            worst = _farthest(self._scaled.take(S[piece], axis=0), targets, axis, worst)
        return float(np.sqrt(worst))

    def matrix_of(self, kept: Array) -> Array:
        return super().matrix_of(kept) if self.points.shape[1] > BLAS_DIM else self.block(kept, kept)

    def coordinates(self) -> Array:
        return self._scaled.copy()

    def line(self) -> Array | None:
        return self._scaled[:, 0] if self._scaled.shape[1] == 1 else None

    def ambient(self) -> Ambient:
        return Ambient(None, 1.0)
