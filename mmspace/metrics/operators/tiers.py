"""Sums of powers of edge lengths whose range is wider than float64's.

The graph is solved at several scales, a *tier* each. At one scale, the edges that are far too short count
as 0 and those far too long are capped, and each distance is read from a tier where neither matters.
"""

import math
from collections.abc import Callable

import numpy as np

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.paths.graph import Links

_DECADES = 250
"""The powers of ten that the powered lengths of one tier span."""
CAP = 1e290
"""The largest powered length of an edge."""


def powered(links: Links, scale: float, alpha: float) -> Links:
    with np.errstate(over="ignore", under="ignore"):
        return links._replace(lengths=np.minimum((links.lengths / scale) ** alpha, CAP))


def tier_scales(graph: Links, alpha: float) -> list[float]:
    """Lengths, longest first, such that every positive edge is within `_DECADES` below one of them, in powers."""
    lengths = graph.lengths[graph.lengths > 0]
    if not len(lengths):
        return [1.0]
    top = 2.0 ** math.frexp(lengths.max())[1]  # A power of two divides exactly.
    if alpha * math.log10(top / lengths.min()) < _DECADES:
        return [top]
    scales = []
    while len(lengths):
        scales.append(float(lengths.max()))
        lengths = lengths[lengths < scales[-1] * 10 ** (-_DECADES / alpha)]
    return scales


class Tiers(Operator):
    """Rooted distances from `tiers`, relative to the first one's scale, raised to `power`."""

    obeys_triangle = True

    def __init__(
        self, tiers: list[PathOperator], scales: list[float], alpha: float, power: float, unit: Unit
    ) -> None:
        super().__init__(tiers[0].points)
        self._tiers, self._scales, self._alpha = tiers, scales, alpha
        self.unit, self._power = unit, power

    @property
    def _floor(self) -> float:
        """A tier's rooted distances below this are read from a finer tier."""
        return 10 ** (-(_DECADES + 10) / self._alpha)

    def _read(self, ask: Callable[[PathOperator], Array]) -> Array:
        out = ask(self._tiers[0])
        unsure = out < self._floor
        for tier, scale in zip(self._tiers[1:], self._scales[1:]):
            finer = ask(tier)
            unsure &= finer < (CAP / 2) ** (1 / self._alpha)
            out[unsure] = finer[unsure] * (scale / self._scales[0])
            unsure &= finer < self._floor
        with np.errstate(under="ignore"):
            return np.where(out > 0, np.maximum(out**self._power, math.ulp(0)), 0)

    def check_range(self, block: Array) -> None:
        """An answer below float64's normal range stands for a smaller one still, so it cannot be shown."""
        if self._power != 1 and ((block > 0) & (block < np.finfo(float).tiny)).any():
            raise ValueError(
                "Some of these distances are under 1e-308 of the space's longest, and do not fit in float64. "
                "Use rooted=True, or a smaller alpha."
            )

    def block(self, rows: Array, cols: Array) -> Array:
        return self._read(lambda tier: tier.block(rows, cols))

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._read(lambda tier: tier.block_to(new_points, cols))

    def matrix_of(self, kept: Array) -> Array:
        return self._read(lambda tier: tier.matrix_of(kept))

    def geodesic(self, i: int, j: int) -> tuple[Array, Array]:
        ends = np.array([i]), np.array([j])
        fitting = (tier for tier in self._tiers if tier.block(*ends)[0, 0] >= self._floor)
        return next(fitting, self._tiers[-1]).geodesic(i, j)
