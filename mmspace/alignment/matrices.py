"""Two spaces as the Gromov solvers see them: matrices on one scale, with copies merged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.copies import Distinct
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan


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
        x, y = (
            Distinct.of(Z.operator, Z.weights, massless=massless, tags=None if merge else Z.operator.indices)
            for Z in (X, Y)
        )
        A, B = (
            np.ascontiguousarray(Z.operator.matrix_of(z.points), dtype=np.float64)
            for Z, z in ((X, x), (Y, y))
        )
        sizes = [Z.operator.unit.log2 + math.log2(top) for Z, D in ((X, A), (Y, B)) if (top := D.max())]
        unit = Unit(exponent=math.ceil(max(sizes, default=0)))
        for Z, D in (X, A), (Y, B):
            D *= float(Z.operator.unit / unit) if len(D) > 1 else 0
        return cls(
            Problem(A, x.masses, B, y.masses), unit, (X, Y), (x.points, y.points), (x.positions, y.positions)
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
