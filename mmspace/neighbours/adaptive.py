"""The default neighbour graph, whose paths follow the sample's shape.

It is the graph of k neighbours among the groups of replicates, less three kinds of edge that would cut across:

- all but the shortest edge of a stray point;
- on a curve, edges over a gap that is too wide to be chance;
- edges that tie at the largest distance of a bounded metric, as disjoint sets do under Jaccard's.
"""

import math
from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import TIE, Array
from mmspace.neighbours.finders import Finder, Table
from mmspace.neighbours.graphs import NEAR_TIE, SPARE_FOR_TIES, bridged, neighbours, own_table
from mmspace.neighbours.survey import Skeleton
from mmspace.paths.graph import Links, with_edges

_CURVE = 1 / 0.7
"""A sample whose estimated dimension is below this lies on a curve."""

_FEWEST = 5
"""The least default number of neighbours. No gap on a curve cuts off so near a neighbour."""
_STRAY = 2.0
"""A stray point is this many times as far from its nearest neighbour as that is from its own last."""
_GAP_ODDS = 9.0
"""A gap is real if a random sample has one so wide with a probability of about ``exp(-_GAP_ODDS)``."""
_RANDOM_SCATTER = 0.4
"""Just under the median of ``|log(r / mean(r))|`` on a random curve, for the distance r to the second neighbour."""
_HORIZON_SAMPLE = 16, 2048
"""The largest distance of a bounded metric is sought between about so many members and so many."""


class AdaptiveGraph(NamedTuple):
    """A connected graph on all of `finder`'s members, in which the links of member i were cut at ``limits[i]``."""

    finder: Finder
    graph: Links
    k: int
    limits: Array
    replication: float
    """The mean size of a group of replicates."""

    @classmethod
    def of(cls, finder: Finder, k: int | None) -> AdaptiveGraph:
        skeleton = Skeleton.of(finder)
        sample, kept = skeleton.finder, skeleton.kept
        is_curve = skeleton.dimension < _CURVE
        k = k or _default_neighbours(len(sample), is_curve)
        table = own_table(sample, k + 1 + SPARE_FOR_TIES)
        horizon = _horizon(sample, table)
        links = neighbours(sample, sample.members, k + 1, table=table, horizon=horizon, tie=NEAR_TIE)
        limits = np.full(len(finder), np.inf)
        is_stray = np.zeros(len(sample), dtype=bool)
        if len(sample) > k + 2:
            nearest = table.distances[:, 1]
            is_stray = nearest > _STRAY * table.distances[table.positions[:, 1], k]
            limits[kept] = np.where(is_stray, nearest, _gap_limits(table, k) if is_curve else np.inf)
        owners = links.owners
        tails, heads = kept[owners], kept[links.targets]
        ranks = np.arange(len(owners)) - links.starts[owners]
        short = np.where(is_stray[owners], ranks <= 1, links.lengths <= limits[tails] * (1 + TIE))
        graph = with_edges(skeleton.inner, tails[short], heads[short], links.lengths[short])
        return cls(finder, bridged(finder, graph, horizon)[0], k, limits, len(finder) / len(sample))

    def link(self, new_points: Array) -> Links:
        """Links from new points, cut as those of their nearest member were. A copy of a member has that link alone."""
        links = neighbours(self.finder, new_points, round(self.k * self.replication), tie=NEAR_TIE)
        first = links.starts[:-1]
        nearest = links.lengths[first]
        limits = np.where(nearest > 0, np.maximum(self.limits[links.targets[first]], nearest), 0)
        return links.where(links.lengths <= limits[links.owners] * (1 + TIE))


def _default_neighbours(n: int, is_curve: bool) -> int:
    """Enough neighbours to leave no gap, and few enough to cut no corner.

    On a curve, k neighbours fail to span a given gap with probability about 2**-k, so it needs more than a
    surface does.
    """
    k = max(math.ceil(math.log2(n)) - 1, _FEWEST)
    if is_curve:
        k = max(k, min(2 * k, n // 8))
    return max(min(k, n - 1), 1)


def _horizon(finder: Finder, table: Table) -> float:
    """The largest distance from a few members; or infinity, if no two members are nearer."""
    if len(finder) <= table.distances.shape[1]:
        return math.inf
    rows, cols = (finder.members[:: -(-len(finder) // size)] for size in _HORIZON_SAMPLE)
    largest = float(finder.measure(rows, cols).max()) * (1 - TIE)
    return largest if table.distances[:, 1].min() < largest else math.inf


def _gap_limits(table: Table, k: int) -> Array:
    """The widest gap that chance would leave at each point of a curve. Half of the neighbours are kept in any case.

    Among n random points the widest gap is about log(n) spacings. Among evenly spaced ones, it is one.
    """
    if k <= _FEWEST:
        return np.full(len(table.distances), np.inf)
    second, around = table.distances[:, 2], table.positions[:, : k + 1]
    spacings = second[around].mean(axis=1)[around].mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        scatter = np.nanmedian(np.abs(np.log(second / spacings)))
    widest = 1 + min(scatter / _RANDOM_SCATTER, 1) * (math.log(len(second)) + _GAP_ODDS)
    return np.maximum(widest * spacings, table.distances[:, max(k // 2, _FEWEST)])
