"""What the neighbours of a few points tell about a whole sample: its dimension, and whether it has replicates."""

import math
from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import Array
from mmspace.neighbours.finders import Finder, Table
from mmspace.neighbours.graphs import own_table
from mmspace.paths.graph import Links, components, undirected

_PROBES = 512
"""The most members whose neighbours are surveyed."""
_HANDFUL = 9
"""The neighbours of each that give the dimension and the usual reach."""

_MOST_REPLICATES = 64
"""The largest group of replicates that is sought."""
_FEWEST_GROUPS = 16
"""Fewer tight groups than this are the sample's clusters, and no replicates."""

_MOST_COUNT = 1e6
"""No group counts for more than so many typical ones, or less than its inverse, so that products stay in range."""

_EVIDENT_JUMP = 3.0
"""If three quarters of the points have a jump this large in the distances to their neighbours, they are replicated."""
_CERTAIN_JUMP, _CERTAIN_SIZE = 20.0, 5
"""Otherwise a group must be this tight and this large. Even on a line, chance puts one point of 100,000 in one."""


def _probe(finder: Finder, k: int) -> Table:
    """The k nearest members of a few members, each of which is its own first."""
    return finder.nearest(finder.members[:: -(-len(finder) // _PROBES)], k)


def _tightest(table: Table, fewest: int, farthest: float) -> tuple[Array, Array]:
    """For each query, the largest ratio between successive distances, and the number of points before that jump.

    Those must be at least `fewest`, and the next must lie within `farthest`.
    """
    inner, outer = table.distances[:, :-1], table.distances[:, 1:]
    sizes = np.arange(1, table.distances.shape[1])
    allowed = (inner > 0) & (outer <= farthest) & (sizes >= fewest)
    with np.errstate(over="ignore"):
        jumps = np.divide(outer, inner, out=np.zeros_like(inner), where=allowed)
    return jumps.max(axis=1), sizes[jumps.argmax(axis=1)]


class Skeleton(NamedTuple):
    """One member for each group of replicates: points that are far nearer to each other than to any other.

    Neighbours are counted among these, since a point's own replicates say nothing about the shape around it.
    """

    finder: Finder
    kept: Array
    """The positions of its members among those of the whole sample."""
    inner: Links
    """The graph on the whole sample that joins the replicates within each group."""
    nearby: Array
    """For a few of its members, the distances to a handful of their neighbours."""

    @classmethod
    def of(cls, finder: Finder) -> Skeleton:
        n = len(finder)
        largest = min(_MOST_REPLICATES, 2 * (n // _FEWEST_GROUPS))
        probed = _probe(finder, max(largest, _HANDFUL) + 1)
        if n >= 2 * _FEWEST_GROUPS and (inner := _replicates(finder, probed)):
            kept = np.sort(np.unique(components(inner)[1], return_index=True)[1])
            if len(kept) >= _FEWEST_GROUPS:
                merged = finder.among(finder.members[kept])
                return cls(merged, kept, inner, _probe(merged, _HANDFUL + 1).distances[:, 1:])
        no_edges = Links.counted(np.zeros(n, dtype=np.int64), np.empty(0), np.empty(0))
        return cls(finder, np.arange(n), no_edges, probed.distances[:, 1 : _HANDFUL + 1])

    def counts(self, masses: Array) -> Array:
        """The mass of each group over the median one's, given the masses of the whole sample."""
        groups = components(self.inner)[1]
        totals = np.bincount(groups, masses)[groups[self.kept]]
        typical = np.median(totals)
        return np.clip(totals, typical / _MOST_COUNT, typical * _MOST_COUNT) / typical

    @property
    def dimension(self) -> float:
        """The intrinsic dimension, by Levina and Bickel's estimate; infinite if there is too little to go by."""
        if len(self.kept) <= _HANDFUL + 1:
            return math.inf
        distances = self.nearby[self.nearby[:, 0] > 0]
        logs = np.log(distances[:, -1:]) - np.log(distances[:, :-1])
        return logs.size / float(logs.sum()) if logs.any() else math.inf

    @property
    def usual_reach(self) -> float:
        """The distance within which nine members of ten have a handful of neighbours."""
        return float(np.quantile(self.nearby.max(axis=1, initial=0), 0.9))


def _replicates(finder: Finder, probed: Table) -> Links | None:
    """The graph that joins each member to the others of its tight group, if the probes have met any."""
    usual = float(np.quantile(_tightest(probed, 2, math.inf)[0], 0.25, method="lower"))
    if usual > _EVIDENT_JUMP:
        least_jump, fewest, farthest = min(math.sqrt(usual), _CERTAIN_JUMP), 2, math.inf
    else:  # A tight group that lies far from all else is a small cluster.
        least_jump, fewest, farthest = _CERTAIN_JUMP, _CERTAIN_SIZE, float(np.median(probed.distances[:, -1]))
    jumps, sizes = _tightest(probed, fewest, farthest)
    if jumps.max() <= least_jump:
        return None
    table = own_table(finder, min(2 * int(sizes[jumps > least_jump].max()), probed.distances.shape[1]))
    jumps, sizes = _tightest(table, fewest, farthest)
    sizes[jumps <= least_jump] = 1
    inside = np.arange(table.distances.shape[1]) < sizes[:, None]
    owners = np.arange(len(finder)).repeat(sizes)
    return undirected(len(finder), owners, table.positions[inside], table.distances[inside])
