"""Many searches at once over a `Hierarchy`: each edge is relaxed for a whole vector of sources, as in PHAST."""

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.types import Array
from mmspace.paths.elimination import Hierarchy
from mmspace.paths.graph import Links

WIDTH = 64
"""The searches in one sweep."""


@formula
def _relax(row: Array, other: Array, length: float) -> None:
    for b in range(len(row)):
        row[b] = min(row[b], other[b] + length)


@helper
def _climb(links: Links, core: int, table: Array, changed: Array) -> None:
    for u in range(core):
        if changed[u]:
            for e in range(links.starts[u], links.starts[u + 1]):
                _relax(table[links.targets[e]], table[u], links.lengths[e])
                changed[links.targets[e]] = 1


@helper
def _cross(links: Links, core: int, table: Array, changed: Array, visited: Array, best: Array) -> None:
    """Bellman and Ford's method, back and forth, over only the edges whose far end has changed since."""
    n, clock, last_change, forward = len(table), 1, 1, True
    while last_change > (clock - (n - core) if clock > 1 else 0) and n > core:
        for k in range(core, n):
            u = k if forward else n - 1 + core - k
            clock += 1
            best[:] = np.inf
            for e in range(links.starts[u], links.starts[u + 1]):
                if changed[links.targets[e]] > visited[u]:
                    _relax(best, table[links.targets[e]], links.lengths[e])
            visited[u] = clock
            row, lowered = table[u], 0
            for b in range(len(row)):
                lowered += best[b] < row[b]
                row[b] = min(row[b], best[b])
            if lowered:
                changed[u] = last_change = clock
        forward = not forward


@helper
def _descend(links: Links, core: int, table: Array) -> None:
    for u in range(core - 1, -1, -1):
        for e in range(links.starts[u], links.starts[u + 1]):
            _relax(table[u], table[links.targets[e]], links.lengths[e])


@kernel
def sweep(hierarchy: Hierarchy, sources: Links, table: Array) -> None:
    """``table[ranks[u], i]`` becomes the distance from row i of `sources` to node u."""
    links, ranks, core = hierarchy
    changed, visited = np.zeros(len(table), dtype=np.int64), np.zeros(len(table), dtype=np.int64)
    table[:] = np.inf
    for i in range(len(sources.starts) - 1):
        for e in range(sources.starts[i], sources.starts[i + 1]):
            u = ranks[sources.targets[e]]
            table[u, i], changed[u] = min(table[u, i], sources.lengths[e]), 1
    _climb(links, core, table, changed)
    _cross(links, core, table, changed, visited, np.empty(table.shape[1]))
    _descend(links, core, table)


@kernel
def write_rows(table: Array, wanted: Array, start: int, out: Array, first: int, count: int) -> None:
    """``out[first + i, j] = table[wanted[j], i]`` for i < count and j >= start."""
    for left in range(start, len(wanted), 32):
        nodes = wanted[left : left + 32]
        for i in range(count):
            line = out[first + i, left:]
            for j in range(len(nodes)):
                line[j] = table[nodes[j], i]


@kernel
def write_mirror(table: Array, wanted: Array, out: Array, first: int, count: int) -> None:
    """Complete `write_rows` from the diagonal on, so that `out` is symmetric to the bit."""
    for j in range(first, len(wanted)):
        row, line = table[wanted[j]], out[j, first:]
        for i in range(min(count, j - first)):
            line[i] = row[i]
