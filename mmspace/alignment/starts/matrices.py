"""Two spaces as the Gromov solvers see them: matrices on one scale, with copies merged."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.memo import remembered
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.alignment.starts.summary import Summary
from mmspace.metrics.points.copies import Distinct
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan
from mmspace.transport.splitting import split_plan

_MOST_REMEMBERED = 300
"""Up to this many points, a space keeps its matrix and its summary for the next comparison."""
_MOST_SHARED = 10**6
"""Copies share a plan's entries only if that makes at most this many, and 4 more a point."""


class Problem(NamedTuple):
    """Two spaces as matrices A and B of distances of at most 1, with positive masses a and b."""

    A: Array
    a: Array
    B: Array
    b: Array

    @classmethod
    def between(cls, x: Summary, y: Summary) -> Problem:
        return cls(x.distances, x.masses, y.distances, y.masses)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    @property
    def swapped(self) -> Problem:
        return Problem(self.B, self.b, self.A, self.a)


class _Own:
    """A space's distinct points and their matrix, in the operator's unit."""

    def __init__(self, space: MetricMeasureSpace, massless: bool, merge: bool) -> None:
        operator = space.operator
        self.distinct = Distinct.of(
            operator, space.weights, massless=massless, tags=None if merge else operator.indices
        )
        self._matrix = np.ascontiguousarray(operator.matrix_of(self.distinct.points), dtype=np.float64)
        self._unit = operator.unit
        top = self._matrix.max()
        self.exponent = math.ceil(self._unit.log2 + math.log2(top)) if top else None
        """The exponent of the least power of 2 that no distance exceeds, or None if all are 0."""

    @remembered
    def summary(self, exponent: int) -> Summary:
        ratio = 0.0 if self.exponent is None else float(self._unit / Unit(exponent=exponent))
        return Summary(self._matrix * ratio, self.distinct.masses)


@remembered
def _remembered_own(space: MetricMeasureSpace, massless: bool, merge: bool) -> _Own:
    return _Own(space, massless, merge)


@dataclass(frozen=True, eq=False)
class Matrices:
    """A `Problem`, its unit, and the way back to the points of the two spaces."""

    summaries: tuple[Summary, Summary]
    unit: Unit
    spaces: tuple[MetricMeasureSpace, MetricMeasureSpace]
    points: tuple[Array, Array]
    positions: tuple[Array, Array]

    @classmethod
    def of(
        cls,
        X: MetricMeasureSpace,
        Y: MetricMeasureSpace,
        *,
        tables: int,
        massless: bool = False,
        merge: bool = True,
    ) -> Matrices:
        """`tables` is the number of n x m arrays that the solver will hold."""
        n, m = (
            len(Z)
            if len(Z) <= _MOST_REMEMBERED or not merge
            else len(Distinct.of(Z.operator, Z.weights, massless=massless).points)
            for Z in (X, Y)
        )
        reserve(
            8 * (3 * n * n + 3 * m * m + tables * n * m),
            f"Comparing spaces of {n} and {m} points on their matrices",
        )
        x, y = ((_remembered_own if len(Z) <= _MOST_REMEMBERED else _Own)(Z, massless, merge) for Z in (X, Y))
        exponent = max((z.exponent for z in (x, y) if z.exponent is not None), default=0)
        points, positions, _ = zip(x.distinct, y.distinct)
        return cls(
            (x.summary(exponent), y.summary(exponent)), Unit(exponent=exponent), (X, Y), points, positions
        )

    @property
    def problem(self) -> Problem:
        return Problem.between(*self.summaries)

    def without_masses(self) -> Matrices:
        """With all the distinct points weighing alike."""
        x, y = (Summary(z.distances, np.full(len(z), 1 / len(z))) for z in self.summaries)
        return replace(self, summaries=(x, y))

    def lift(self, f: Array, side: int = 0) -> Array:
        """A map from space `side` to the other, on all points. A massless one follows its nearest neighbour."""
        position = self.positions[side]
        if position.min() < 0:
            position = np.where(
                position < 0, self.spaces[side].operator.nearest(self.points[side])[0], position
            )
        return self.points[1 - side][f[position]]

    def lift_plan(self, plan: Plan) -> sparse.csr_array:
        distinct = map(Distinct, self.points, self.positions, (z.masses for z in self.summaries))
        return lifted_plan(plan, *zip(self.spaces, distinct))


def lifted_plan(plan: Plan, *sides: tuple[MetricMeasureSpace, Distinct]) -> sparse.csr_array:
    """A plan between distinct points, on all points. Copies share their row or column in proportion to their masses."""
    (X, x), (Y, y) = sides
    if (len(X), len(Y)) == (len(x.points), len(y.points)):
        return sparse.csr_array((plan.masses, (x.points[plan.rows], y.points[plan.cols])), (len(X), len(Y)))
    rows, cols = (
        sparse.csr_array(
            (Z.weights / z.masses[z.positions], z.positions % len(z.masses), np.arange(len(Z) + 1)),
            (len(Z), len(z.masses)),
        )
        for Z, z in sides
    )
    counts = [np.bincount(z.positions[z.positions >= 0]) for z in (x, y)]
    if counts[0][plan.rows] @ counts[1][plan.cols] > _MOST_SHARED + 4 * (len(X) + len(Y)):
        # Sharing would fill a block for each pair of much repeated points, so their copies are paired off in order.
        plan = split_plan(plan, (x.positions, y.positions), (X.weights, Y.weights), (X.weights, Y.weights))
        return sparse.csr_array((plan.masses, (plan.rows, plan.cols)), (len(X), len(Y)))
    return (
        rows
        @ sparse.csr_array((plan.masses, (plan.rows, plan.cols)), (len(x.points), len(y.points)))
        @ cols.T
    )
