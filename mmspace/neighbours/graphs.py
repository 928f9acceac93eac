"""Neighbour graphs, and what it takes to connect them."""

import bisect
import math

import numpy as np

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import TIE, Array
from mmspace.neighbours.finders import Finder, Table
from mmspace.paths.graph import Links, components, undirected, with_edges

NEAR_TIE = 1e-5
"""In default graphs, neighbours this nearly as far tie, so that counts keep their ties in float32 or in other units."""
SPARE_FOR_TIES = 2
"""With so many more neighbours in hand, a near tie by chance seldom calls for a second search."""
MOST_TIED = 150
"""Where a whole tie is not needed, it is sought among at least so many neighbours."""

_MOST_LINKS_TO_EXPLAIN = 5_000_000
"""The largest graph that is built to tell the user how many neighbours would connect the sample."""
_ALWAYS_EXPLAINED = 2500
"""On up to this many points, that number is found however large the graph."""


def _reserve(n_queries: int, width: int) -> None:
    reserve(48 * n_queries * width, f"A graph with {width} neighbours for each of {n_queries} points")


def own_table(finder: Finder, width: int) -> Table:
    """The nearest members of each member, itself first."""
    width = min(width, len(finder))
    _reserve(len(finder), width)
    return finder.own_nearest(width)


def neighbours(
    finder: Finder,
    queries: Array,
    k: int,
    radius: float = 0.0,
    table: Table | None = None,
    horizon: float = math.inf,
    *,
    tie: float = TIE,
    most: float = math.inf,
) -> Links:
    """Links to each query's k nearest members, to all that tie with the last, and to all within `radius`.

    `table` holds at least k neighbours of each query, if they have been found already. A tie at `horizon` or beyond
    that runs past the k nearest is left out whole. Once `most` have been found, the rest of a tie is not sought.
    """
    k = min(k, len(finder))
    pending = np.arange(len(queries))
    width = k + _spare(radius)
    found = []
    while len(pending):
        if table is None:
            _reserve(len(pending), min(width, len(finder)))
            table = finder.nearest(queries[pending], width)
        distances, positions = table
        width = distances.shape[1]
        kept = distances <= np.maximum(distances[:, k - 1 : k], radius) * (1 + tie)
        unfinished = kept[:, -1] & (width < min(len(finder), most))
        saturated = unfinished & (distances[:, -1] >= horizon)
        kept[saturated] &= distances[saturated] * (1 + tie) < distances[saturated, -1:]
        unfinished &= ~saturated
        kept[unfinished] = False
        found.append((pending.repeat(kept.sum(axis=1)), positions[kept], distances[kept]))
        pending = pending[unfinished]
        width *= 3
        table = None
    owners, targets, lengths = map(np.concatenate, zip(*found))
    order = np.argsort(owners, kind="stable") if len(found) > 1 else slice(None)
    return Links.counted(np.bincount(owners, minlength=len(queries)), targets[order], lengths[order])


def _spare(radius: float) -> int:
    """How many neighbours to find beyond those asked for, to see where ties, or a ball, end."""
    return 15 if radius else 1


def neighbour_graph(finder: Finder, k: int = 0, radius: float = 0.0) -> Links:
    """Two members are joined if either is among the other's neighbours."""
    links = neighbours(finder, finder.members, k + 1, radius, own_table(finder, k + 1 + _spare(radius)))
    return undirected(len(finder), links.owners, links.targets, links.lengths)


def bridged(finder: Finder, graph: Links, horizon: float = math.inf) -> tuple[Links, float]:
    """The graph with the edges of a minimum spanning tree of its components, and the longest of those.

    Bridges that tie are all built, unless they are as long as `horizon`.
    """
    count, labels = components(graph)
    longest = 0.0
    while count > 1:
        tails, heads, lengths = _bridges(finder, labels, count, horizon)
        graph = with_edges(graph, tails, heads, lengths)
        longest = max(longest, lengths.max())
        count, labels = components(graph)
    return graph, float(longest)


def _bridges(finder: Finder, labels: Array, count: int, horizon: float) -> tuple[Array, Array, Array]:
    """Boruvka's step: the shortest edges out of every component but the largest."""
    asking = labels != np.bincount(labels).argmax()
    lengths, heads = finder.nearest_across(labels, asking)
    least = np.full(count, np.inf)
    np.minimum.at(least, labels, lengths)
    tails = np.flatnonzero(asking & (lengths <= least[labels] * (1 + TIE)))
    first = tails[np.unique(labels[tails], return_index=True)[1]]
    tails = np.union1d(first, tails[lengths[tails] < horizon])
    return tails, heads[tails], lengths[tails]


def connecting_neighbours(finder: Finder, k: int) -> str:
    """The least number of neighbours above `k` that connects the graph, in words."""

    def connects(k: int) -> bool:
        return components(neighbour_graph(finder, k))[0] == 1

    while len(finder) * 2 * k <= _MOST_LINKS_TO_EXPLAIN or len(finder) <= _ALWAYS_EXPLAINED:
        if connects(2 * k):
            return f"n_neighbors={bisect.bisect_left(range(2 * k), True, k, key=connects)}"
        k *= 2
    return f"n_neighbors above {k}"
