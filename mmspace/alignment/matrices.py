"""Two spaces as the Gromov solvers see them: matrices on one scale, with copies merged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.sets import Distinct
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan

ZERO = 1e-12
"""A value below this share of the diameter is rounding."""

GAP = 1e-9
"""Bounds that are this near, relative to their size, have met."""


def bounds_meet(lower: float, upper: float) -> bool:
    return bool(upper <= lower * (1 + GAP) + ZERO)


class Problem(NamedTuple):
    """Distances of at most 1, and positive masses."""

    A: Array
    a: Array
    B: Array
    b: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    @property
    def swapped(self) -> "Problem":
        return Problem(self.B, self.b, self.A, self.a)


@dataclass(frozen=True, eq=False)
class Matrices:
    """A `Problem`, its unit, and the way back to the points of the two spaces."""

    problem: Problem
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
    ) -> "Matrices":
        """`tables` is the number of n x m arrays that the solver will hold."""
        n, m = (len(Z) if massless else int(np.count_nonzero(Z.weights)) for Z in (X, Y))
        reserve(
            8 * (3 * n * n + 3 * m * m + tables * n * m),
            f"Comparing spaces of {n} and {m} points on their matrices",
        )
        x, y = (Distinct.of(Z.operator, Z.weights, massless=massless, merge=merge) for Z in (X, Y))
        sizes = [
            Z.operator.unit.log2 + math.log2(top) for Z, z in ((X, x), (Y, y)) if (top := z.matrix.max())
        ]
        unit = Unit(exponent=math.ceil(max(sizes, default=0)))
        A, B = (
            np.ascontiguousarray(
                z.matrix * float(Z.operator.unit / unit) if len(z.matrix) > 1 else z.matrix, dtype=np.float64
            )
            for Z, z in ((X, x), (Y, y))
        )
        return cls(
            Problem(A, x.weights, B, y.weights), unit, (X, Y), (x.points, y.points), (x.position, y.position)
        )

    def lift(self, f: Array, side: int = 0) -> Array:
        """A map from space `side` to the other, on all points. A massless one follows its nearest neighbour."""
        position = self.positions[side]
        if position.min() < 0:
            position = np.where(
                position < 0, self.spaces[side].operator.nearest(self.points[side])[0], position
            )
        return self.points[1 - side][f[position]]

    def lift_plan(self, plan: Plan) -> sparse.csr_array:
        """On all points. Copies share their row or column in proportion to their masses."""
        shapes = tuple(map(len, self.spaces))
        if shapes == self.problem.shape:
            return sparse.csr_array(
                (plan.masses, (self.points[0][plan.rows], self.points[1][plan.cols])), shapes
            )
        rows, cols = (
            sparse.csr_array(
                (Z.weights / masses[places], places % len(masses), np.arange(len(Z) + 1)),
                (len(Z), len(masses)),
            )
            for Z, places, masses in zip(self.spaces, self.positions, self.problem[1::2])
        )
        counts = [np.bincount(places[places >= 0]) for places in self.positions]
        reserve(
            24 * float(counts[0][plan.rows] @ counts[1][plan.cols]), f"A {shapes[0]} x {shapes[1]} coupling"
        )
        return rows @ sparse.csr_array((plan.masses, (plan.rows, plan.cols)), self.problem.shape) @ cols.T
