"""Neighbour graphs, and what it takes to connect them."""

import bisect
import math

import numpy as np

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import TIE, Array
from mmspace.neighbours.finders import Finder
from mmspace.paths.graph import Links, components, undirected, with_edges

_MOST_LINKS_TO_EXPLAIN = 5_000_000


def neighbours(finder: Finder, queries: Array, k: int, radius: float = 0.0) -> Links:
    """Links to each query's k nearest members, to all that tie with the last, and to all within `radius`."""
    k = min(k, len(finder))
    pending, width = np.arange(len(queries)), k + 1 if not radius else k + 15
    found = []
    while len(pending):
        width = min(width, len(finder))
        reserve(
            48 * len(pending) * width, f"A graph with {width} neighbours for each of {len(pending)} points"
        )
        distances, positions = finder.nearest(queries[pending], width)
        kept = distances <= np.maximum(distances[:, k - 1 : k], radius) * (1 + TIE)
        unfinished = kept[:, -1] & (width < len(finder))
        kept[unfinished] = False
        found.append((pending.repeat(kept.sum(axis=1)), positions[kept], distances[kept]))
        pending, width = pending[unfinished], 3 * width
    owners, targets, lengths = map(np.concatenate, zip(*found))
    order = np.argsort(owners, kind="stable") if len(found) > 1 else slice(None)
    return Links.counted(np.bincount(owners, minlength=len(queries)), targets[order], lengths[order])


def neighbour_graph(finder: Finder, k: int = 0, radius: float = 0.0) -> Links:
    """Two members are joined if either is among the other's neighbours."""
    links = neighbours(finder, finder.members, k + 1, radius)
    return undirected(len(finder), links.owners, links.targets, links.lengths)


def default_neighbours(finder: Finder) -> int:
    """Enough neighbours to leave no gap, and few enough to cut no corner.

    On a curve, k neighbours fail to span a given gap with probability about 2**-k, so it needs more than a
    surface does. The dimension is Levina and Bickel's estimate.
    """
    n = len(finder)
    k = max(math.ceil(math.log2(n)) - 1, 5)
    if n > 10:
        distances = finder.nearest(finder.members[:: -(-n // 512)], 10)[0][:, 1:]
        distances = distances[distances[:, 0] > 0]
        if np.log(distances[:, -1:] / distances[:, :-1]).sum() > 0.7 * distances[:, :-1].size:
            k = max(k, min(2 * k, n // 8))
    return max(min(k, n - 1), 1)


def bridged(finder: Finder, graph: Links) -> tuple[Links, float]:
    """The graph with the edges of a least spanning tree of its components, and the longest of those."""
    count, labels = components(graph)
    longest = 0.0
    while count > 1:
        tails, heads, lengths = _bridges(finder, labels, count)
        graph, longest = with_edges(graph, tails, heads, lengths), max(longest, lengths.max())
        count, labels = components(graph)
    return graph, float(longest)


def _bridges(finder: Finder, labels: Array, count: int) -> tuple[Array, Array, Array]:
    """Boruvka's step: the shortest edges out of every component but the largest."""
    lengths, heads = np.full(len(labels), np.inf), np.zeros(len(labels), dtype=np.int64)
    asking = labels != np.bincount(labels).argmax()
    # Two different labels differ in some bit, so these splits part every pair of components.
    for bit in range((count - 1).bit_length()):
        for side in 0, 1:
            here = (labels >> bit) & 1 == side
            rows, others = np.flatnonzero(here & asking), np.flatnonzero(~here)
            if len(rows):
                distances, positions = finder.among(finder.members[others]).nearest(finder.members[rows], 1)
                better = distances[:, 0] < lengths[rows]
                lengths[rows[better]], heads[rows[better]] = (
                    distances[better, 0],
                    others[positions[better, 0]],
                )
    least = np.full(count, np.inf)
    np.minimum.at(least, labels, lengths)
    tails = np.flatnonzero(asking & (lengths <= least[labels] * (1 + TIE)))
    return tails, heads[tails], lengths[tails]


def connecting_neighbours(finder: Finder, k: int) -> str:
    """The least number of neighbours above `k` that connects the graph, in words."""

    def connects(k: int) -> bool:
        return components(neighbour_graph(finder, k))[0] == 1

    while len(finder) * 2 * k <= _MOST_LINKS_TO_EXPLAIN or len(finder) <= 2500:
        if connects(2 * k):
            return f"n_neighbors={bisect.bisect_left(range(2 * k), True, k, key=connects)}"
        k *= 2
    return f"n_neighbors above {k}"
