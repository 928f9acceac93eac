"""Two large spaces on one scale, with their copies merged, and the coarse spaces that stand for them."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import Array
from mmspace.alignment.side import Side
from mmspace.alignment.starts.matrices import Matrices, lifted_plan
from mmspace.metrics.points.copies import Distinct
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan

_MOST_DENSE = 1200**2
"""The pairs of points up to which whole matrices are the quicker way. `benchmarks/large.py` set it."""
_MOST_IN_ONE_MATRIX = 4000
_COARSE = 400


def is_large(X: MetricMeasureSpace, Y: MetricMeasureSpace, *, merge: bool = True) -> bool:
    """Whether two spaces have too many distinct points for their matrices to pay."""

    def fit(n: int, m: int) -> bool:
        return n * m <= _MOST_DENSE and max(n, m) <= _MOST_IN_ONE_MATRIX

    return not (fit(len(X), len(Y)) or (merge and fit(*(len(Z.operator.copies().first) for Z in (X, Y)))))


class Cells(NamedTuple):
    """Some points of a large space, with the nearest of them to each of its points and the distance to that."""

    centres: Array
    labels: Array
    distances: Array
    masses: Array


class Large:
    """The distinct points of a space that have mass. It answers in the unit that the pair shares."""

    def __init__(self, space: MetricMeasureSpace, *, merge: bool) -> None:
        tags = None if merge else space.operator.indices
        self.space, self.side = space, Side.of(space, tags)
        self.points, self.positions, self.masses = Distinct.of(
            space.operator, space.weights, massless=False, tags=tags
        )
        self.reach = float(space.operator.block(self.points[:1], self.points).max())
        """The largest distance from one point, in the operator's unit."""
        self.ratio = 1.0

    def __len__(self) -> int:
        return len(self.points)

    def block(self, rows: Array, cols: Array) -> Array:
        block = self.space.operator.block(self.points[rows], self.points[cols])
        block *= self.ratio
        return block

    def cells(self, centres: Array) -> Cells:
        labels, distances = (part[self.points] for part in self.space.operator.nearest(self.points[centres]))
        labels[centres] = np.arange(len(centres))
        return Cells(centres, labels, distances * self.ratio, np.bincount(labels, self.masses))

    def quantized(self, size: int) -> Cells:
        """Cells of about equal mass. A few more go to the points that those leave farthest out."""
        centres = self.side.sample(size).points
        if len(self) <= size:
            return self.cells(centres)
        outermost = np.argpartition(self.cells(centres).distances, -(size // 16))[-(size // 16) :]
        return self.cells(np.append(centres, np.setdiff1d(outermost, centres)))

    def coarse_space(self, cells: Cells) -> MetricMeasureSpace:
        return self.space.subspace(self.points[cells.centres]).with_weights(cells.masses)


class LargePair:
    def __init__(self, X: MetricMeasureSpace, Y: MetricMeasureSpace, *, merge: bool = True) -> None:
        self.x, self.y = self.sides = Large(X, merge=merge), Large(Y, merge=merge)
        self._merge = merge
        sizes = [z.space.operator.unit.log2 + math.log2(z.reach) for z in self.sides if z.reach]
        self.unit = Unit(exponent=math.ceil(max(sizes, default=0)) + 1)
        for z in self.sides:
            z.ratio = float(z.space.operator.unit / self.unit) if z.reach else 1.0

    @cached_property
    def cells(self) -> tuple[Cells, Cells]:
        return self.x.quantized(_COARSE), self.y.quantized(_COARSE)

    @cached_property
    def coarse(self) -> Matrices:
        """The matrices of the coarse spaces. Their `points` are positions in `cells`."""
        x, y = (z.coarse_space(cells) for z, cells in zip(self.sides, self.cells))
        return Matrices.of(x, y, tables=16, merge=self._merge)

    def between_cells(self, plan: Plan) -> Plan:
        """A plan of the coarse problem, between the cells."""
        return Plan(self.coarse.points[0][plan.rows], self.coarse.points[1][plan.cols], plan.masses)

    def between_centres(self, plan: Plan) -> Plan:
        """A plan between the cells, between their centres."""
        return Plan(self.cells[0].centres[plan.rows], self.cells[1].centres[plan.cols], plan.masses)

    def lift_plan(self, plan: Plan) -> sparse.csr_array:
        return lifted_plan(plan, *((z.space, Distinct(z.points, z.positions, z.masses)) for z in self.sides))
