"""The starts of every solver that works on two whole matrices."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.types import Array
from mmspace.alignment.anchors import search_anchors
from mmspace.alignment.init import Init
from mmspace.alignment.isomorphism import find_isometry
from mmspace.alignment.matrices import Matrices
from mmspace.alignment.outcome import search_softly
from mmspace.alignment.side import Side
from mmspace.transport.exact import Plan

_FEWEST_FOR_SOFT = 16
"""Among fewer points, the anchor search leaves nothing for a soft one to find."""


class Starts:
    """A start is a `Plan` whose pairs should go together, whatever its marginals, or a table of costs.

    Unlike `align`, these keep the two spaces' scales. Each is found when it is first asked for.
    """

    def __init__(self, matrices: Matrices, init: Any = None, *, thorough: bool = False) -> None:
        """If `thorough`, the soft search runs in few dimensions too, where it helps under heavy noise."""
        self._thorough = thorough
        self.matrices, self.problem = matrices, matrices.problem
        self._init = None if init is None else Init.read(init, *matrices.spaces)

    @cached_property
    def given(self) -> Plan | None:
        """The user's plan."""
        if self._init is None:
            return None
        entries, (rows, cols) = self._init.plan.tocoo(), self.matrices.positions
        rows, cols = rows[entries.row], cols[entries.col]
        kept = (rows >= 0) & (cols >= 0) & (entries.data > 0)
        merged = sparse.csr_array((entries.data[kept], (rows[kept], cols[kept])), self.problem.shape).tocoo()
        return (
            Plan(merged.row.astype(np.int64), merged.col.astype(np.int64), merged.data / merged.data.sum())
            if kept.any()
            else None
        )

    @cached_property
    def given_maps(self) -> tuple[Array, Array] | None:
        """The user's maps both ways, with -1 where an image was not given."""
        if self._init is None or self.given is None:
            return None
        (x, y), (in_x, in_y) = (
            self.matrices.points,
            (np.append(places, -1) for places in self.matrices.positions),
        )
        return in_y[self._init.f[x]], in_x[self._init.g[y]]

    @cached_property
    def isometry(self) -> Array | None:
        return find_isometry(self.problem)

    @cached_property
    def searched(self) -> list[Plan]:
        """The maps that the soft search finds where anchors commit too soon: on graphs, and in many dimensions."""
        if min(self.problem.shape) < _FEWEST_FOR_SOFT:
            return []
        matrices, problem = self.matrices, self.problem
        parts = zip(matrices.spaces, matrices.points, matrices.positions, problem[1::2], problem[::2])
        outcome = search_softly(*(Side(*part[:4], matrix=part[4]) for part in parts), thorough=self._thorough)
        plans = []
        for candidate in outcome.candidates if outcome else ():
            level, f = (
                candidate.level,
                np.where(candidate.matching < 0, candidate.plan.argmax(axis=1), candidate.matching),
            )
            plans.append(Plan(level.x.points, level.y.points[f], level.x.masses))
        return plans

    def anchored(self, count: int) -> list[Plan]:
        """Up to `count` distinct matchings of a few far-apart points, best first."""
        found = search_anchors(*self.problem, count, width=256 if count <= 32 else 768)
        return [_evenly(anchoring.sources, anchoring.images) for anchoring in found]

    def inside(self, count: int) -> list[Plan]:
        """The same from the space of smaller diameter, which may lie whole inside the other."""
        if self.problem.A.max() <= self.problem.B.max():
            return [_evenly(a.sources, a.images) for a in search_anchors(*self.problem, count, whole=False)]
        return [
            _evenly(a.images, a.sources) for a in search_anchors(*self.problem.swapped, count, whole=False)
        ]

    @property
    def independent(self) -> Array:
        """The costs at the product coupling, from which plain conditional gradients would start."""
        A, a, B, b = self.problem
        return -np.outer(A @ a, B @ b)


def _evenly(rows: Array, cols: Array) -> Plan:
    return Plan(rows, cols, np.full(len(rows), 1 / len(rows)))
