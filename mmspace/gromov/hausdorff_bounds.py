"""Lower bounds on the distortion of a correspondence, which is twice the Gromov-Hausdorff distance.

A correspondence holds a map each way, so each bound is tried from both sides. None uses the triangle inequality.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import bounds_meet
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.proofs.cells import Cells, refute_maps
from mmspace.metrics.queries.landmarks import farthest_points

# The effort, which `benchmarks/constructions.py` set. Work is counted in steps of the inner loops, not in seconds.
_CELLS = 16, 64, 256
"""The sizes of the partitions. Coarse ones are quick to search, and fine ones lose less."""
_PLACED = 32
"""So many far-apart points are mapped into a partition, or as many as it has cells."""
_MAP_WORK, _MAP_WORK_A_PAIR = 2_000_000, 50
"""The most work for one partition, and its share for each pair of points of smaller spaces."""
_SET_WORK = 5_000_000
"""The work for the sets of distances of one side."""
_COVER_GROWTH = 1.15
"""The ratio between the sizes of the covers that are tried."""


class _Side(NamedTuple):
    """A space's distances, its points from the farthest apart on, and the eccentricity of each point."""

    distances: Array
    spread: Array
    eccentricities: Array

    @classmethod
    def of(cls, D: Array) -> _Side:
        eccentricities = D.max(axis=1)
        spread = farthest_points(D.__getitem__, int(eccentricities.argmax()), _CELLS[-1] + 1)[0]
        return cls(D, spread, eccentricities)

    def cells(self, count: int) -> Array:
        """The Voronoi cell of each point, among the first `count` of `spread`."""
        return self.distances[self.spread[:count]].argmin(axis=0)


def _by_maps(source: _Side, target: _Side, count: int, bound: float, upper: float) -> float:
    """A few far-apart points must go somewhere, and every choice of cells for them distorts some distance."""
    few = source.spread[: min(count, _PLACED)]
    cells = Cells.of(target.distances, target.cells(count), target.eccentricities)
    work = min(_MAP_WORK, _MAP_WORK_A_PAIR * len(source.distances) * len(target.distances))
    return refute_maps(
        source.distances[np.ix_(few, few)], source.eccentricities[few], cells, bound, upper, work
    )


@kernel
def _widest_cell(D: Array, members: Array, cells: Array, limit: float) -> float:
    """The largest distance within a cell, or one above `limit`. The `members` are in the order of their cells."""
    widest = 0.0
    for s in range(len(members)):
        row, t = D[members[s]], s + 1
        while t < len(members) and cells[members[t]] == cells[members[s]]:
            widest = max(widest, row[members[t]])
            t += 1
        if widest > limit:
            break
    return widest


def _by_packing(source: _Side, target: _Side, bound: float) -> float:
    """Of k + 1 points that are s apart, two go into one of k cells of diameter d, which distorts by s - d."""
    among = source.distances[np.ix_(source.spread, source.spread)]
    to_earlier = np.where(np.tri(len(among), k=-1, dtype=bool), among, np.inf).min(axis=1)
    separations = np.minimum.accumulate(to_earlier)
    cells, nearest = np.zeros(len(target.distances), dtype=np.int64), np.full(len(target.distances), np.inf)
    due = 1.0
    for k, centre in enumerate(target.spread[: len(among) - 1], start=1):
        if separations[k] <= bound:
            break
        cells[target.distances[centre] < nearest] = k
        nearest = np.minimum(nearest, target.distances[centre])
        if k >= int(due) or k == len(target.spread):
            due = k * _COVER_GROWTH
            members = np.argsort(cells, kind="stable")
            bound = max(
                bound, separations[k] - _widest_cell(target.distances, members, cells, separations[k] - bound)
            )
    return bound


@kernel
def _drop_repeats(rows: Array) -> Array:
    """Move the distinct entries of each sorted row to its front, and count them."""
    sizes = np.ones(len(rows), dtype=np.int64)
    for i in range(len(rows)):
        row, size = rows[i], 1
        for k in range(1, len(row)):
            row[size] = row[k]
            size += row[k] != row[size - 1]
        sizes[i] = size
    return sizes


class _Sets(NamedTuple):
    """The distances from point i are ``rows[i, :sizes[i]]``, in increasing order."""

    rows: Array
    sizes: Array

    @classmethod
    def of(cls, D: Array) -> _Sets:
        rows = np.sort(D)
        return cls(rows, _drop_repeats(rows))


@helper
def _reach(S: Array, T: Array, worst: float, limit: float) -> tuple[float, int]:
    """The larger of `worst` and the farthest that sorted S lies from sorted T, and the work. It stops at `limit`."""
    i, j = len(S), len(T) - 1
    while i and worst < limit:
        i -= 1
        while j and T[j - 1] >= S[i]:
            j -= 1
        worst = max(worst, min(abs(T[j] - S[i]), abs(T[max(j - 1, 0)] - S[i])))
    return worst, len(S) - i + len(T) - j


@kernel
def _by_sets(own: _Sets, others: _Sets, order: Array, guesses: Array, bound: float, work: int) -> float:
    """Partners have nearly the same sets of distances, in Hausdorff distance on the line.

    The points are taken in `order` while the work lasts. Each tries its entry of `guesses` first.
    """
    for i in order:
        if work < 0:
            break
        S, least = own.rows[i, : own.sizes[i]], np.inf
        for k in range(len(others.rows)):
            j = (guesses[i] + k) % len(others.rows)
            T = others.rows[j, : others.sizes[j]]
            one_way, first = _reach(S, T, 0.0, least)
            both_ways, second = _reach(T, S, one_way, least)
            least = min(least, both_ways)
            work = work - first - second
            if least <= bound:
                break
        bound = max(bound, least)
    return bound


def lower_bound(problem: Problem, f: Array, g: Array, upper: float, deadline: Deadline) -> float:
    """The largest of the bounds that the time allows. The maps f and g attain the distortion `upper`."""
    bound = float(abs(problem.A.max() - problem.B.max()))

    def is_over() -> bool:
        return deadline.passed or bounds_meet(bound, upper)

    if is_over():
        return bound
    x, y = _Side.of(problem.A), _Side.of(problem.B)
    for count, coarser in zip(_CELLS, (0, *_CELLS)):
        for source, target in (x, y), (y, x):
            if coarser < len(target.spread) and not is_over():
                bound = _by_maps(source, target, count, bound, upper)
    for source, target in (x, y), (y, x):
        if not is_over():
            bound = _by_packing(source, target, bound)
    if is_over():
        return bound
    in_x, in_y = _Sets.of(problem.A), _Sets.of(problem.B)
    for source, target, own, others, h in (x, y, in_x, in_y, f), (y, x, in_y, in_x, g):
        if not is_over():
            order = np.argsort(-np.abs(source.eccentricities - target.eccentricities[h]), kind="stable")
            bound = _by_sets(own, others, order, h.astype(np.int64), bound, _SET_WORK)
    return bound
