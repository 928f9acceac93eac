"""Any two spaces, by their distances alone.

A plan carries each cell of one space to a measure on the other. A point is described by its mean distance to each
cell, or to that cell's image, so that the cost of a pair is the Gromov-Wasserstein loss linearised at the plan.
"""

import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.threads import parallel_map, row_spans, threaded_product
from mmspace._runtime.types import Array
from mmspace.alignment.search.anchors import Anchoring, search_anchors, search_overlaps
from mmspace.alignment.side import Side, Subset, thinned
from mmspace.alignment.statistics import FEW, inliers, is_low_dimensional, order_statistics, principal_axes
from mmspace.alignment.structures.base import (
    Candidate,
    Features,
    Level,
    Opening,
    Stage,
    Step,
    Structure,
)


class Effort(NamedTuple):
    """Sizes of the levels, and of the search. `benchmarks/align.py` and `gmmd_recovery.py` set them."""

    coarse: int
    middle: int
    fine: int
    cells: int
    anchorings: int


_EFFORT_IN_LOW_DIMENSION = Effort(coarse=160, middle=400, fine=1024, cells=32, anchorings=16)
_EFFORT_IN_HIGH_DIMENSION = Effort(coarse=256, middle=1024, fine=2048, cells=96, anchorings=8)

MOST_HELD = _EFFORT_IN_HIGH_DIMENSION.fine

_ANCHOR_WEIGHT, _AXIS_WEIGHT, _DESCRIPTION_WEIGHT = 50, 25, 8
"""How sharp the first scores are, from anchors, from principal axes and from the points' descriptions."""

_MASS_PENALTY = 0.6
"""What it costs to leave the measure of Y where proportions may differ, unless the search is partial."""

_MEAN_REMOVED = 0.7
"""The share of a point's mean distance that is left out while descriptions hold it, lest it drown the rest."""

_OUTLIER_SAMPLE = 200
"""Outliers are told by their distances to so many points."""


def are_low_dimensional(x: Side, y: Side) -> bool:
    def of(side: Side) -> bool:
        points, masses = side.everyone if len(side) <= 400 else side.sample(256)
        return is_low_dimensional(side.distances(points[:: -(-len(points) // 64)], points), masses)

    return min(len(x), len(y)) <= FEW or (of(x) and of(y))


class _Table:
    """A side's distances among some of its points, without outliers, in units of their mean."""

    def __init__(self, side: Side, subset: Subset) -> None:
        points, masses = subset
        table = side.distances(points, points)
        few = thinned(Subset(np.arange(len(points)), masses), _OUTLIER_SAMPLE)
        kept = inliers(table[:, few.points], few.masses) | (len(points) <= FEW)
        if not kept.all() and table[kept][:, kept].any():
            points, masses, table = points[kept], masses[kept] / masses[kept].sum(), table[np.ix_(kept, kept)]
        self.side = side
        self.fine = Subset(points, masses)
        self.unit = masses @ table @ masses or 1.0
        self._table: Array | None = (table / self.unit).astype(np.float32)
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
            self._blocks[key] = (
                self._table if whole else self._table[self._index[rows]].take(self._index[cols], axis=1)
            )
        return self._blocks[key]

    def subset(self, size: int, *, even: bool = False) -> Subset:
        """With `even`, each point weighs as much as its Voronoi cell, which removes most of the sampling noise."""
        points, masses = thinned(self.fine, size)
        if even and len(points) < len(self.fine.points):
            masses = np.bincount(
                self.block(points, self.fine.points).argmin(axis=0), self.fine.masses, len(points)
            )
        return Subset(points, masses + 1e-12)

    def means(self, measures: Array, support: Array, points: Array) -> Array:
        """The integral of each point's distances under each row of `measures` on `support`."""
        if self._table is not None:
            return threaded_product(measures, self.block(support, points)).T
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
    tolerance = 0.7

    def __init__(self, x: Side, y: Side, partial: bool, *, is_low: bool, rim: bool = False) -> None:
        """With `rim`, the search is held to the outermost points."""
        super().__init__(x, y, partial and is_low)
        self.mass_penalty = 0.0 if self.partial else _MASS_PENALTY
        self.effort = effort = _EFFORT_IN_LOW_DIMENSION if is_low else _EFFORT_IN_HIGH_DIMENSION
        self.tables = first, second = [
            _Table(s, s.rim(effort.middle) if rim else s.sample(effort.fine)) for s in (x, y)
        ]
        self.fine = Level(first.fine, second.fine)
        self.coarse = Level(first.subset(effort.coarse, even=True), second.subset(effort.coarse, even=True))
        self.middle = Level(
            first.subset(effort.middle, even=is_low), second.subset(effort.middle, even=is_low)
        )

    def forget(self) -> None:
        for table in self.tables:
            table.forget()

    def _matrices(self, level: Level) -> list[Array]:
        return [table.block(subset.points, subset.points) for table, subset in zip(self.tables, level)]

    def _anchored(self, level: Level, count: int) -> list[Features]:
        A, B = (matrix.astype(np.float64) for matrix in self._matrices(level))
        search = search_overlaps if self.partial else search_anchors

        def features(found: Anchoring) -> Features:
            gain = np.sqrt(_ANCHOR_WEIGHT / len(found.images))
            return Features(gain * A[found.sources].T, gain * found.scale * B[found.images].T)

        return [features(found) for found in search(A, level.x.masses, B, level.y.masses, count)]

    def _flips(self) -> list[Features]:
        """Each way to pair the ends of the three longest axes. Anchors give only variants of one for a long shape."""

        x, y = (
            _AXIS_WEIGHT**0.5 * principal_axes(D, subset.masses)[1]
            for D, subset in zip(self._matrices(self.coarse), self.coarse)
        )
        return [Features(x, y * signs) for signs in itertools.product((1, -1), repeat=3)]

    def _annealing(self) -> Opening:
        """From the points' descriptions, slowly. It bears noise in many dimensions, where anchors commit too soon."""
        start = Features.joined([(_DESCRIPTION_WEIGHT, self.descriptions(self.middle))])
        temperatures = np.geomspace(0.12, 0.04, 20)
        steps = [Step(t, likeness=w) for t, w in zip(temperatures, np.linspace(3, 0, len(temperatures)))]
        return Opening([start], Stage(self.middle, steps, survivors=1))

    def openings(self) -> list[Opening]:
        cooling = [Step(t) for t in np.geomspace(0.1, 0.02, 8)]
        starts = [*self._anchored(self.coarse, self.effort.anchorings), *self._flips()]
        return [
            Opening(starts, Stage(self.coarse, cooling, survivors=5), also_from_hints=True),
            # A copy of a space shows itself point by point, which a coarse level would lose.
            Opening(
                self._anchored(self.fine, 3),
                Stage(self.fine, [Step(temperature=0.005)], survivors=1, loose=True),
            ),
            self._annealing(),
        ]

    def stages(self) -> list[Stage]:
        stages = [
            Stage(
                self.middle,
                [Step(temperature=0.02)] * 3 + [self.last_step._replace(slack=0.5)] * 2,
                survivors=4,
            ),
            Stage(self.fine, [self.last_step] * 3, survivors=3),
        ]
        # Averaged vectors have no twins to find.
        if not self.y.is_denoised:
            stages.append(Stage(self.fine, [self.last_step] * 16, survivors=3, loose=True))
        return stages

    @cached_property
    def _descriptions(self) -> Features:
        return Features(
            *(
                order_statistics(D, subset.masses)
                for D, subset in zip(self._matrices(self.middle), self.middle)
            )
        )

    def descriptions(self, level: Level) -> Features:
        return self._descriptions

    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Features:
        plan = candidate.plan
        p, q = candidate.marginals
        in_x, in_y = (_cells(subset.masses, self.effort.cells) for subset in candidate.level)
        on_x = np.vstack([in_x * p, threaded_product(in_y, plan.T)])
        on_y = np.vstack([threaded_product(in_x, plan), in_y * q])
        roots = np.sqrt(on_x.sum(axis=1, keepdims=True) + np.float32(1e-12))

        def features(table: _Table, measures: Array, masses: Array, held: Subset, wanted: Subset) -> Array:
            measures = measures / roots
            if step.likeness:
                measures -= np.float32(_MEAN_REMOVED) * roots * (roots.T @ measures) / (roots**2).sum()
            own = table.means(measures, held.points, held.points)
            mean = masses @ own
            variances = masses @ (own - mean) ** 2
            # A soft plan blurs the images of cells, so each half is brought back to the same spread.
            halves = np.repeat(
                [variances[: len(in_x)].sum(), variances[len(in_x) :].sum()], [len(in_x), len(in_y)]
            )
            found = own if wanted.points is held.points else table.means(measures, held.points, wanted.points)
            return (found - mean) / np.sqrt(4 * halves + np.float32(1e-12))

        return Features(*map(features, self.tables, (on_x, on_y), (p, q), candidate.level, level))


class Annealing(Distances):
    """The soft start alone, for solvers that run the anchor search and refine for themselves."""

    def openings(self) -> list[Opening]:
        return [self._annealing()]

    def stages(self) -> list[Stage]:
        return []
