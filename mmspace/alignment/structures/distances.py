"""Any two spaces, by their distances alone.

A plan carries each cell of one space to a measure on the other. A point is described by its mean distance to each
cell, or to that cell's image, so that the cost of a pair is the Gromov-Wasserstein loss linearised at the plan.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.rows import stratified
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.anchors import Anchoring, search_anchors, search_overlaps
from mmspace.alignment.assignment import product
from mmspace.alignment.side import Side, Subset, thinned
from mmspace.alignment.structures.base import (
    Candidate,
    Features,
    Level,
    Opening,
    Stage,
    Step,
    Structure,
    order_statistics,
)


class Effort(NamedTuple):
    """Sizes of the levels, and of the search. `benchmarks/align.py` and `gmmd_recovery.py` set them."""

    coarse: int
    middle: int
    fine: int
    cells: int
    anchorings: int


_LOW_DIMENSION = 3.5
_EFFORT_IN_LOW_DIMENSION = Effort(coarse=160, middle=400, fine=1024, cells=32, anchorings=24)
_EFFORT_IN_HIGH_DIMENSION = Effort(coarse=256, middle=1024, fine=2048, cells=96, anchorings=12)

MOST_HELD = _EFFORT_IN_HIGH_DIMENSION.fine

_ISOLATION = 1.5
"""A point is an outlier if its neighbours are this many times as far as the median pair is."""

import os
def P(k,d): return eval(os.environ.get(k,'None')) if k in os.environ else d


def _quantiles(table: Array, masses: Array, shares: list[float]) -> Array:
    """Of each row's distances to the other points, one row a share."""
    cols = stratified(np.cumsum(masses), len(masses))
    ranks = np.clip(np.ceil(np.array(shares) * len(masses)).astype(int), 1, None).clip(None, len(masses) - 1)
    return np.sort(table[:, cols])[:, ranks].T


def is_low_dimensional(x: Side, y: Side) -> bool:
    return max(_dimension(x), _dimension(y)) <= _LOW_DIMENSION


def _dimension(side: Side) -> float:
    """The power of the radius with which the mass of a ball grows, between 2% and 16% of the whole."""
    points, masses = side.sample(256)
    near, far = _quantiles(side.distances(points, points), masses, [0.02, 0.16])
    growth = np.median(np.log((far + 1e-300) / (near + 1e-300)))
    return float(np.log(8) / max(growth, 0.01))


class _Table:
    """A side's distances among some of its points, without outliers, in units of their mean."""

    def __init__(self, side: Side, subset: Subset) -> None:
        points, masses = subset
        table = side.distances(points, points)
        few = thinned(Subset(np.arange(len(points)), masses), 200)
        near, middle = _quantiles(table[:, few.points], few.masses, [0.02, 0.5])
        kept = near <= _ISOLATION * np.median(middle)
        if not kept.all() and table[kept][:, kept].any():
            points, masses, table = points[kept], masses[kept] / masses[kept].sum(), table[np.ix_(kept, kept)]
        self.side, self.fine, self.unit = side, Subset(points, masses), masses @ table @ masses or 1.0
        self._table: Array | None = (table / self.unit).astype(np.float32) ** np.float32(P('PW',1))
        self._index = np.zeros(len(side), dtype=np.int64)
        self._index[points] = np.arange(len(points))
        self._blocks: dict[tuple[int, int], Array] = {}

    def forget(self) -> None:
        self._table, self._blocks = None, {}

    def block(self, rows: Array, cols: Array) -> Array:
        """The distances between two of the subsets of `fine`, which differ in size."""
        assert self._table is not None
        key = len(rows), len(cols)
        if key not in self._blocks:
            whole = len(rows) == len(cols) == len(self._table)
            self._blocks[key] = self._table if whole else self._table[self._index[rows]].take(self._index[cols], axis=1)
        return self._blocks[key]

    def subset(self, size: int, *, even: bool = False) -> Subset:
        """With `even`, each point weighs as much as its Voronoi cell, which removes most of the sampling noise."""
        points, masses = thinned(self.fine, size)
        if even and len(points) < len(self.fine.points):
            masses = np.bincount(self.block(points, self.fine.points).argmin(axis=0), self.fine.masses, len(points))
        return Subset(points, masses + 1e-12)

    def means(self, measures: Array, support: Array, points: Array) -> Array:
        """The integral of each point's distances under each row of `measures` on `support`."""
        if self._table is not None:
            return product(measures, self.block(support, points)).T
        strips = parallel_map(
            lambda s: measures @ (self.side.distances(support, points[s]) / self.unit).astype(np.float32),
            row_spans(len(points), len(support), 2**21 if self.side.vectors is not None else 2**25),
        )
        return np.hstack(strips).T


def _cells(masses: Array, count: int) -> Array:
    """The indicators of up to `count` runs of about equal mass."""
    runs = np.unique(((np.cumsum(masses) - masses / 2) * count).astype(int), return_inverse=True)[1]
    return (np.arange(runs[-1] + 1)[:, None] == runs).astype(np.float32)


class Distances(Structure):
    tolerance = 0.5

    def __init__(self, x: Side, y: Side, partial: bool, *, is_low: bool, rim: bool = False) -> None:
        """With `rim`, the search is held to the outermost points."""
        super().__init__(x, y, partial and is_low)
        self.is_low = is_low
        self.effort = effort = _EFFORT_IN_LOW_DIMENSION if is_low else _EFFORT_IN_HIGH_DIMENSION
        self.tables = first, second = [_Table(s, s.rim(effort.middle) if rim else s.sample(effort.fine)) for s in (x, y)]
        self.fine = Level(first.fine, second.fine)
        self.coarse = Level(first.subset(effort.coarse, even=True), second.subset(effort.coarse, even=True))
        self.middle = Level(first.subset(effort.middle, even=self.is_low), second.subset(effort.middle, even=self.is_low))

    def forget(self) -> None:
        for table in self.tables:
            table.forget()

    def _matrices(self, level: Level) -> list[Array]:
        return [table.block(subset.points, subset.points) for table, subset in zip(self.tables, level)]

    def _anchored(self, level: Level, count: int) -> list[Features]:
        A, B = (matrix.astype(np.float64) for matrix in self._matrices(level))
        search = search_overlaps if self.partial else search_anchors

        def features(found: Anchoring) -> Features:
            gain = np.sqrt(P('AG',50) / len(found.images))
            return Features(gain * A[found.sources].T, gain * found.scale * B[found.images].T)

        return [features(found) for found in search(A, level.x.masses, B, level.y.masses, count)]

    def annealing(self) -> Opening:
        """From the points' descriptions, slowly. It bears noise in many dimensions, where anchors commit too soon."""
        start = Features.joined([(P('D0',3), self.descriptions(self.middle))])
        temperatures = np.geomspace(P('T0',.3), P('T1',.04), P('NS',20))
        steps = [Step(t, likeness=w) for t, w in zip(temperatures, np.linspace(P('D1',.5), 0, len(temperatures)))]
        return Opening([start], Stage(self.middle, steps, 1))

    def openings(self) -> list[Opening]:
        cooling = [Step(t) for t in np.geomspace(P('A0',0.1), 0.02, 8)]
        return [
            Opening(self._anchored(self.coarse, self.effort.anchorings), Stage(self.coarse, cooling, 5)),
            # A copy of a space shows itself point by point, which a coarse level would lose.
            Opening(self._anchored(self.fine, 1), Stage(self.fine, [Step(0.02)], 1)),
            self.annealing(),
        ]

    def stages(self) -> list[Stage]:
        return [
            Stage(self.middle, [Step(0.02)] * 3 + [Step(1e-5, slack=0.5)] * 2, 4),
            Stage(self.fine, [Step(1e-5, slack=P('SL',0.3))] * 4, 4),
        ]

    @cached_property
    def _descriptions(self) -> Features:
        return Features(*(order_statistics(D, subset.masses) for D, subset in zip(self._matrices(self.middle), self.middle)))

    def descriptions(self, level: Level) -> Features:
        return self._descriptions

    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Features:
        plan, (p, q) = candidate.plan, candidate.marginals
        in_x, in_y = (_cells(subset.masses, self.effort.cells) for subset in candidate.level)
        on_x, on_y = np.vstack([in_x * p, product(in_y, plan.T)]), np.vstack([product(in_x, plan), in_y * q])
        roots = np.sqrt(on_x.sum(axis=1, keepdims=True) + np.float32(1e-12))

        def features(table: _Table, measures: Array, masses: Array, held: Subset, wanted: Subset) -> Array:
            measures = measures / roots
            own = table.means(measures, held.points, held.points)
            mean = masses @ own
            variances = masses @ (own - mean) ** 2
            # A soft plan blurs the images of cells, so each half is brought back to the same spread.
            halves = np.repeat([variances[: len(in_x)].sum(), variances[len(in_x) :].sum()], [len(in_x), len(in_y)])
            found = own if wanted.points is held.points else table.means(measures, held.points, wanted.points)
            return (found - mean) / np.sqrt(4 * halves + np.float32(1e-12))

        return Features(*map(features, self.tables, (on_x, on_y), (p, q), candidate.level, level))
