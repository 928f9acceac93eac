"""Undirected graphs with edge lengths, in compressed rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import kernel
from mmspace._runtime.types import Array


class Links(NamedTuple):
    """Row i leads to the nodes ``targets[starts[i]:starts[i + 1]]``, at the matching `lengths`.

    A graph has one row a node. The sources of searches have one row a search. Targets are unsigned, which
    spares compiled code the check for negative indices.
    """

    starts: Array
    targets: Array
    lengths: Array

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def owners(self) -> Array:
        """The row of each link."""
        return np.arange(self.size).repeat(np.diff(self.starts))

    @classmethod
    def counted(cls, counts: Array, targets: Array, lengths: Array) -> Links:
        starts = np.zeros(len(counts) + 1, dtype=np.int64)
        np.cumsum(counts, out=starts[1:])
        return cls(starts, targets.astype(np.uint32, copy=False), lengths)

    @classmethod
    def at(cls, nodes: Array) -> Links:
        """One search from each of `nodes`."""
        return cls(np.arange(len(nodes) + 1), nodes.astype(np.uint32), np.zeros(len(nodes)))

    @classmethod
    def stacked(cls, pieces: list[Links]) -> Links:
        counts, targets, lengths = zip(*((np.diff(p.starts), p.targets, p.lengths) for p in pieces))
        return cls.counted(np.concatenate(counts), np.concatenate(targets), np.concatenate(lengths))

    def rows(self, span: slice) -> Links:
        starts = self.starts[span.start : span.stop + 1]
        return Links(
            starts - starts[0], self.targets[starts[0] : starts[-1]], self.lengths[starts[0] : starts[-1]]
        )

    def where(self, kept: Array) -> Links:
        """The links in a mask."""
        counts = np.bincount(self.owners[kept], minlength=self.size)
        return Links.counted(counts, self.targets[kept], self.lengths[kept])

    def pattern(self) -> sparse.csr_array:
        """A SciPy matrix with a 1 for each link of a graph."""
        return sparse.csr_array(
            (np.ones(len(self.targets)), self.targets, self.starts), shape=(self.size, self.size)
        )


def undirected(n: int, tails: Array, heads: Array, lengths: Array, *, mutual: bool = False) -> Links:
    """The graph with these edges. Loops are dropped, and the least of parallel edges counts.

    With `mutual`, only edges that are listed twice are kept.
    """
    tails, heads = (np.ascontiguousarray(end, dtype=np.uint32) for end in (tails, heads))
    needed = 2 if mutual else 1
    return Links(*_compress(n, tails, heads, np.ascontiguousarray(lengths, dtype=np.float64), needed))


@kernel
def _compress(n: int, tails: Array, heads: Array, given: Array, needed: int) -> tuple[Array, Array, Array]:
    stops = np.zeros(n + 1, dtype=np.int64)
    for e in range(len(tails)):
        stops[tails[e] + 1] += 1
        stops[heads[e] + 1] += 1
    for u in range(n):
        stops[u + 1] += stops[u]
    targets, lengths = np.empty(stops[n], dtype=np.uint32), np.empty(stops[n])
    for e in range(len(tails)):
        for u, v in ((tails[e], heads[e]), (heads[e], tails[e])):
            targets[stops[u]], lengths[stops[u]] = v, given[e]
            stops[u] += 1
    starts, seen, least = np.zeros(n + 1, dtype=np.int64), np.zeros(n, dtype=np.int64), np.empty(n)
    size = first = 0
    for u in range(n):
        for e in range(first, stops[u]):
            v = targets[e]
            least[v] = min(least[v], lengths[e]) if seen[v] else lengths[e]
            seen[v] += 1
        for e in range(first, stops[u]):
            v = targets[e]
            if seen[v] >= needed and v != u:
                targets[size], lengths[size] = v, least[v]
                size += 1
            seen[v] = 0
        starts[u + 1], first = size, stops[u]
    return starts, targets[:size].copy(), lengths[:size].copy()


@kernel
def _label(starts: Array, targets: Array) -> tuple[int, Array]:
    n = len(starts) - 1
    labels, stack, count = np.full(n, -1), np.empty(n, dtype=np.int64), 0
    for root in range(n):
        if labels[root] < 0:
            labels[root], stack[0], waiting = count, root, 1
            while waiting:
                waiting -= 1
                u = stack[waiting]
                for v in targets[starts[u] : starts[u + 1]]:
                    if labels[v] < 0:
                        labels[v], stack[waiting] = count, v
                        waiting += 1
            count += 1
    return count, labels


def components(graph: Links) -> tuple[int, Array]:
    """The number of connected components, and the component of each node."""
    return _label(graph.starts, graph.targets)


def with_edges(graph: Links, tails: Array, heads: Array, lengths: Array) -> Links:
    old = graph.owners, graph.targets, graph.lengths
    once = old[0] < old[1]
    return undirected(
        graph.size, *(np.concatenate([a[once], b]) for a, b in zip(old, (tails, heads, lengths)))
    )
