"""Blocks of shortest-path distances, by whichever search is cheaper for their shape."""

import math
import queue
from collections.abc import Callable

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.settings import reserve, settings
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.paths.dijkstra import Workspace, search_rows
from mmspace.paths.elimination import Hierarchy, eliminate
from mmspace.paths.graph import Links
from mmspace.paths.sweeps import WIDTH, sweep, write_mirror, write_rows


class Paths:
    """The shortest paths of a connected graph."""

    def __init__(self, graph: Links) -> None:
        self.graph = graph

    @shared_property
    def hierarchy(self) -> Hierarchy:
        return eliminate(self.graph)

    def sweeps_pay(self, n_searches: int) -> bool:
        """Whether so many single searches would cost more than elimination does."""
        return n_searches > WIDTH + math.isqrt(self.graph.size) // 2

    def each_sweep(self, sources: Links, use: Callable[[slice, Array], None]) -> None:
        """Call ``use(rows, table)``, on any thread, with the result of `sweep` for each batch of sources."""
        hierarchy, n = self.hierarchy, self.graph.size
        reserve(8 * WIDTH * n * settings.n_threads, f"Searching {n} nodes from many sources")
        spare: queue.SimpleQueue[Array] = queue.SimpleQueue()
        for _ in range(settings.n_threads):
            spare.put(_aligned(n))

        def run(rows: slice) -> None:
            table = spare.get()
            try:
                sweep(hierarchy, sources.rows(rows), table)
                use(rows, table)
            finally:
                spare.put(table)

        parallel_map(run, spans(sources.size, WIDTH))

    def block(self, sources: Links, targets: Array) -> Array:
        """The distances from each row of `sources` to each of the nodes `targets`."""
        out = np.empty((sources.size, len(targets)))
        if self.sweeps_pay(sources.size):
            wanted = self.hierarchy.ranks[targets].astype(np.uint32)
            self.each_sweep(
                sources, lambda s, table: write_rows(table, wanted, 0, out, s.start, s.stop - s.start)
            )
        else:
            wanted, n = targets.astype(np.uint32), self.graph.size
            pieces = spans(sources.size, 2**16 // (len(self.graph.targets) + 1))
            parallel_map(
                lambda s: search_rows(self.graph, sources.rows(s), wanted, Workspace.of(n), out[s]), pieces
            )
        return out

    def between(self, rows: Array, cols: Array) -> Array:
        """The distances between two arrays of nodes, searched from the shorter."""
        if len(rows) <= len(cols):
            return self.block(Links.at(rows), cols)
        return np.ascontiguousarray(self.block(Links.at(cols), rows).T)

    def from_outside(self, sources: Links, targets: Array) -> Array:
        """`block`, searched from the targets if they are fewer."""
        if sources.size <= len(targets):
            return self.block(sources, targets)
        linked, where = np.unique(sources.targets, return_inverse=True)
        rows = self.between(targets, linked)
        return np.column_stack(
            [np.minimum.reduceat(row[where] + sources.lengths, sources.starts[:-1]) for row in rows]
        )

    def matrix(self, nodes: Array) -> Array:
        """The distances among `nodes`, symmetric to the bit."""
        if not self.sweeps_pay(len(nodes)):
            block = self.between(nodes, nodes)
            return np.minimum(block, block.T)
        out = np.empty((len(nodes), len(nodes)))
        wanted = self.hierarchy.ranks[nodes].astype(np.uint32)

        def write(rows: slice, table: Array) -> None:
            write_rows(table, wanted, rows.start, out, rows.start, rows.stop - rows.start)
            write_mirror(table, wanted, out, rows.start, rows.stop - rows.start)

        self.each_sweep(Links.at(nodes), write)
        return out


def _aligned(n: int) -> Array:
    """An (n, WIDTH) array whose rows start on cache lines."""
    memory = np.empty(n * WIDTH + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: n * WIDTH].reshape(n, WIDTH)
