"""A sparse graph with the same shortest paths as the complete graph under lengths ``d**alpha``.

An edge ij is needless if a detour through some z is no longer. All such edges can go at once, because each
is replaced by strictly shorter ones. There are two ways to find the rest:

- In low Euclidean dimension, a k-d tree rules out whole boxes of j at a time.
- Otherwise, a neighbour graph is solved and every edge that beats its paths is added. One round is exact.
"""

import math
from typing import Any

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.settings import settings
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.neighbours.finders import Finder
from mmspace.neighbours.graphs import bridged, neighbour_graph
from mmspace.neighbours.kdtree import Tree
from mmspace.paths.engine import Paths
from mmspace.paths.graph import Links, undirected, with_edges

_MARGIN = 1e-13
"""The relative allowance for rounding, when an edge is compared with a detour."""
_BYTES_A_LINK = 64
"""The memory that is reserved for each link."""
_MOST_EDGES = 5e7
"""With more, each row of distances takes a good part of a second."""
INSTEAD = 20
"""The neighbours that are advised where the exact graph is out of reach."""
_PROBED_FROM = 4000
"""Beyond this many points, the number of edges is estimated before the graph is built."""
_PROBES, _PROBED_DETOURS = 192, 96
"""The estimate tests the pairs among this many points, for detours through this many neighbours of each."""


# Put i at the origin. Let s = |j|^2, h = alpha / 2, and t = s - |j - z|^2 = 2 j.z - |z|^2, which is linear
# in j. The detour wins if s^h - (s - t)^h >= |z|^alpha, and the left side is at least t min(1, h) s^(h - 1).
# Over a box, the least t and the least of that factor give a test for all its points at once.
@formula
def _factor(s_low: float, s_high: float, h: float) -> float:
    if h == 2:
        return s_low
    if h == 1.5:
        return np.sqrt(s_low)
    return s_low ** (h - 1) if h >= 1 else h * s_high ** (h - 1)


@formula
def _ruled_out(low: Array, high: Array, h: float, kept: Array, count: int) -> bool:
    """Whether one of the first `count` rows of `kept`, each (z, |z|^2, |z|^alpha), is a detour to all the box."""
    dim, s_low, s_high = len(low), 0.0, 0.0
    for k in range(dim):
        s_low += max(low[k], -high[k], 0.0) ** 2
        s_high += max(-low[k], high[k]) ** 2
    if s_low == 0 or count == 0:
        return False
    factor = _factor(s_low, s_high, h) * (1 - _MARGIN)
    for z in range(count):
        t = -kept[z, dim]
        for k in range(dim):
            t += 2 * min(kept[z, k] * low[k], kept[z, k] * high[k])
        if t * factor > kept[z, dim + 1] and t > _MARGIN * s_high:
            return True
    return False


@formula
def _square_to_box(tree: Tree, node: int, origin: Array) -> float:
    total = 0.0
    for k in range(len(origin)):
        total += max(tree.low[node, k] - origin[k], origin[k] - tree.high[node, k], 0.0) ** 2
    return total


@helper
def _keep(step: Array, index: int, h: float, kept: Array, indices: Array, count: int) -> int:
    """Insert a point among the kept ones, which stay in order of distance."""
    dim, square, place = len(step), 0.0, count
    for k in range(dim):
        square += step[k] ** 2
    while place and kept[place - 1, dim] > square:
        for k in range(dim + 2):
            kept[place, k] = kept[place - 1, k]
        indices[place] = indices[place - 1]
        place -= 1
    for k in range(dim):
        kept[place, k] = step[k]
    power = square * _factor(square, square, h) / min(h, 1.0) if square else 0.0
    kept[place, dim], kept[place, dim + 1], indices[place] = square, max(power, 1e-290), index
    return count + 1


@helper
def _survivors(
    tree: Tree, origin: Array, h: float, kept: Array, indices: Array, stack: Array, box: Array
) -> int:
    """Gather the points to which no detour was found, nearer boxes first."""
    low, high = box[0], box[1]
    count = 0
    stack[0], depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        for k in range(len(origin)):
            low[k], high[k] = tree.low[node, k] - origin[k], tree.high[node, k] - origin[k]
        if _ruled_out(low, high, h, kept, count):
            continue
        child = 2 * node + 1
        if child < len(tree.spans):
            nearer = _square_to_box(tree, child + 1, origin) < _square_to_box(tree, child, origin)
            stack[depth], stack[depth + 1] = child + 1 - nearer, child + nearer
            depth += 2
            continue
        for j in range(tree.spans[node, 0], tree.spans[node, 1]):
            for k in range(len(origin)):
                low[k] = tree.points[j, k] - origin[k]
            if not _ruled_out(low, low, h, kept, count):
                count = _keep(low, j, h, kept, indices, count)
    return count


@kernel
def _link(tree: Tree, origins: Array, h: float) -> tuple[Array, Array, Array]:
    n, dim = tree.points.shape
    kept, indices = np.empty((n, dim + 2)), np.empty(n, dtype=np.uint32)
    stack = np.empty(128, dtype=np.int64)
    box = np.empty((2, dim))
    counts = np.zeros(len(origins), dtype=np.int64)
    targets, lengths, size = np.empty(0, dtype=np.uint32), np.empty(0), 0
    for i in range(len(origins)):
        count = _survivors(tree, origins[i], h, kept, indices, stack, box)
        if size + count > len(targets):
            targets = np.concatenate((targets, np.empty(size + 16 * count, dtype=np.uint32)))
            lengths = np.concatenate((lengths, np.empty(size + 16 * count)))
        for j in range(count):  # A point may have been met before its detour.
            if not _ruled_out(kept[j, :dim], kept[j, :dim], h, kept, j):
                targets[size], lengths[size] = indices[j], np.sqrt(kept[j, dim])
                size += 1
                counts[i] += 1
    return counts, targets[:size].copy(), lengths[:size].copy()


def undetoured(tree: Tree, origins: Array, alpha: float) -> Links:
    """Links, with Euclidean lengths, from each origin to the tree's points that a shortest path may go to."""
    # A detour that wins at one exponent wins at all larger ones, and small powers cannot underflow.
    h = min(alpha, 4.0) / 2
    found = [0, 0]  # The origins and the links so far, from which the whole is estimated.

    def link(rows: slice) -> Links:
        links = Links.counted(*_link(tree, origins[rows], h))
        found[:] = found[0] + links.size, found[1] + len(links.targets)
        _reserve_links(found[1] / found[0] * len(origins), alpha)
        return links

    return Links.stacked(parallel_map(link, spans(len(origins), 256 if len(origins) < 10**5 else 2048)))


class TooManyEdges(ValueError, MemoryError):
    """The exact graph is out of reach."""


def _reserve_links(count: float, alpha: float, most: float = math.inf) -> None:
    if count > min(settings.memory_budget / _BYTES_A_LINK, most):
        limit = "can be searched in good time" if count > most else "fit in the memory budget"
        raise TooManyEdges(
            f"The exact graph for alpha={alpha:g} has about {count:.0e} edges, more than {limit}. Use "
            f"mm.Fermat({alpha:g}, n_neighbors={INSTEAD}, connect=True), which keeps to a neighbour graph."
        )


def graph_by_tree(tree: Tree, alpha: float) -> Links:
    """The graph on the tree's points, in its order, with Euclidean lengths."""
    links = undetoured(tree, tree.points, alpha)
    return undirected(links.size, links.owners, links.targets, links.lengths, mutual=True)


def _likely_edges(finder: Finder, alpha: float) -> float:
    """An estimate of the edges that no detour through a near neighbour of either end beats, from a sample of pairs."""
    n, members = len(finder), finder.members
    ends = members[:: -(-n // _PROBES)]
    steps, through = finder.nearest(ends, _PROBED_DETOURS + 1)
    direct = finder.measure(ends, ends)
    beaten = direct == 0
    with np.errstate(all="ignore"):
        for column in range(1, through.shape[1]):
            onward = finder.measure(members[through[:, column]], ends)
            beaten |= (steps[:, column, None] / direct) ** alpha + (onward / direct) ** alpha <= 1 + _MARGIN
    return float(1 - (beaten | beaten.T).mean()) * n * n / 2


def graph_by_certificate(finder: Finder, alpha: float) -> Links:
    """A connected neighbour graph, with base lengths, plus every edge that is shorter than its paths."""
    if len(finder) > _PROBED_FROM:
        _reserve_links(_likely_edges(finder, alpha), alpha, _MOST_EDGES)
    # Nearer to alpha = 1, paths take longer steps.
    rough = bridged(finder, neighbour_graph(finder, math.ceil(24 / min(alpha - 0.5, 2))))[0]
    top = rough.lengths.max(initial=0) or 1.0
    # The paths are checked at an exponent low enough not to underflow. That can only add spare edges: if an
    # edge is no shorter than a path at one exponent, the same holds at all larger ones.
    spread = np.log10(top / rough.lengths[rough.lengths > 0].min(initial=top))
    power = min(alpha, 250 / max(spread, 1e-9), 100)
    paths = Paths(rough._replace(lengths=(rough.lengths / top) ** power))
    found: dict[int, tuple[Any, ...]] = {}

    def check(rows: slice, table: Array) -> None:
        direct = finder.measure(finder.members[rows], finder.members[rows.start :])
        with np.errstate(over="ignore", under="ignore"):
            powered = (direct / top) ** power
        i, j = np.nonzero(
            powered * (1 + _MARGIN) < table[paths.hierarchy.ranks[rows.start :], : len(direct)].T
        )
        found[rows.start] = i + rows.start, j + rows.start, direct[i, j]
        _reserve_links(sum(len(piece[0]) for piece in list(found.values())), alpha)
        bar.update(len(direct))

    with progress_bar(len(finder), "Fermat", None) as bar:
        paths.each_sweep(Links.at(np.arange(len(finder))), check)
    return with_edges(rough, *map(np.concatenate, zip(*(found[start] for start in sorted(found)))))
