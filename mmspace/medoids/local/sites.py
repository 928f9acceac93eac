"""A space as the swap search sees it: weighted sites, and a way to scan their distances."""

import copy
import threading
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from mmspace._runtime.settings import reserve, settings
from mmspace._runtime.threads import checkpoint, parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.medoids.local.swaps import PRICE, Assignment, GraphScan, TableScan, visit
from mmspace.metrics.base import Operator
from mmspace.metrics.operators.forms import Ambient, GraphForm, Table
from mmspace.metrics.points.copies import Distinct
from mmspace.paths.dijkstra import Workspace

MATRIX_UP_TO = 3000
"""Up to this many points, forming the matrix pays for itself over the restarts."""

_EXHAUSTIVE_UP_TO = 20_000
"""Up to this many sites, the search tries every one, even if it must compute their rows."""
_BYTES_A_PAIR = 16
"""The matrix, and as much again for work on it."""
_ENTRIES_A_BATCH = 2**24
"""About so many distances are computed for one batch of candidates."""
_LARGE_GRAPH = 300_000
"""From this many nodes, a graph takes smaller batches of candidates."""


class Sites(ABC):
    """Site s is point ``points[s]``, or -1 if it cannot be a centre. Distances are scanned ones to the `power`."""

    power = 1.0
    batch = 256
    """The most candidates in one call."""

    def __init__(self, points: Array, site_of: Array, weights: Array) -> None:
        self.points, self.site_of = points, site_of
        self.weights = np.bincount(site_of, weights, len(points))
        self.exhaustive = len(points) <= _EXHAUSTIVE_UP_TO
        """Whether trying every site is affordable."""

    def __len__(self) -> int:
        return len(self.points)

    def reweighted(self, weights: Array) -> Self:
        """The same sites under other weights of the points."""
        sites = copy.copy(self)
        sites.weights = np.bincount(self.site_of, weights, len(self))
        return sites

    @abstractmethod
    def scan(self, a: Assignment, candidates: Array) -> TableScan | GraphScan:
        """A scan that knows these candidates and the centres, for this thread."""

    def visit(self, a: Assignment, candidates: Array, mode: int) -> Array:
        checkpoint()
        return visit(self.scan(a, candidates), a, candidates, mode)

    def prices(self, a: Assignment, candidates: Array) -> Array:
        pieces = spans(len(candidates), max(self.batch // 8, 1))
        return np.concatenate(parallel_map(lambda s: self.visit(a, candidates[s], PRICE), pieces))


class MatrixSites(Sites):
    def __init__(self, points: Array, site_of: Array, weights: Array, matrix: Array) -> None:
        super().__init__(points, site_of, weights)
        self.matrix = matrix
        self._scan = TableScan(matrix, np.arange(len(matrix)))
        self.exhaustive, self.batch = True, 512

    @classmethod
    def of(cls, operator: Operator, weights: Array) -> MatrixSites:
        reserve(_BYTES_A_PAIR * len(operator) ** 2, f"Clustering {len(operator)} points on their matrix")
        distinct = Distinct.of(operator, weights, massless=True)
        return cls(distinct.points, distinct.positions, weights, operator.matrix_of(distinct.points))

    def scan(self, a: Assignment, candidates: Array) -> TableScan:
        return self._scan


class RowSites(Sites):
    """Rows are computed for a batch of candidates at a time, and those of the centres are kept."""

    def __init__(self, operator: Operator, weights: Array) -> None:
        super().__init__(operator.indices, operator.indices, weights)
        self._operator, self._local = operator, threading.local()
        self.batch = int(np.clip(_ENTRIES_A_BATCH // len(weights), 8, 256))

    def prices(self, a: Assignment, candidates: Array) -> Array:
        def price(piece: slice) -> Array:
            rows = np.empty(len(self), dtype=np.int64)
            rows[candidates[piece]] = np.arange(piece.stop - piece.start)
            return visit(TableScan(self._rows(candidates[piece]), rows), a, candidates[piece], PRICE)

        return np.concatenate(parallel_map(price, spans(len(candidates), max(self.batch // 8, 4))))

    def _rows(self, sites: Array) -> Array:
        return np.ascontiguousarray(self._operator.block(sites, self.points), dtype=np.float64)

    def scan(self, a: Assignment, candidates: Array) -> TableScan:
        size, local = len(a.centers) + self.batch, self._local
        if len(getattr(local, "held", ())) != size:
            reserve(
                8 * size * len(self), f"The distances from {len(a.centers)} centres to {len(self)} points"
            )
            local.scan = TableScan(np.empty((size, len(self))), np.zeros(len(self), dtype=np.int64))
            local.held = np.full(size, -1)
        wanted = np.union1d(a.centers[a.centers >= 0], candidates)
        missing = np.setdiff1d(wanted, local.held)
        free = np.flatnonzero(~np.isin(local.held, wanted))[: len(missing)]
        if len(missing):
            local.scan.table[free] = self._rows(missing)
            local.scan.rows[missing] = free
            local.held[free] = missing
        return local.scan


class GraphSites(Sites):
    """The nodes of a graph, on which a pruned search replaces the row."""

    def __init__(self, form: GraphForm, weights: Array) -> None:
        points = np.full(form.graph.size, -1)
        nodes, first = np.unique(form.nodes, return_index=True)
        points[nodes] = first
        super().__init__(points, form.nodes, weights)
        self._graph, self._local = form.graph, threading.local()
        self.power = form.power
        self.exhaustive = False
        self.batch = 128 if len(points) < _LARGE_GRAPH else 32

    def scan(self, a: Assignment, candidates: Array) -> GraphScan:
        if not hasattr(self._local, "scan"):
            self._local.scan = GraphScan(self._graph, np.empty(len(self)), Workspace.of(len(self)))
        self._local.scan.labels[:] = a.distances[1]
        return self._local.scan


def sites_of(operator: Operator, weights: Array, *, quick_matrix: bool = False) -> Sites:
    """With `quick_matrix`, the matrix is formed at any size that fits, if a formula gives it."""
    n, form = len(operator), operator.form()
    wanted = n <= MATRIX_UP_TO or (quick_matrix and isinstance(form, Ambient))
    if wanted and _BYTES_A_PAIR * n * n <= settings.memory_budget:
        return MatrixSites.of(operator, weights)
    operator.block(operator.indices[:1], operator.indices[:1])  # A lazy metric is solved now, on all threads.
    if isinstance(form, Table):
        return MatrixSites(operator.indices, operator.indices, weights, form.matrix)
    return GraphSites(form, weights) if isinstance(form, GraphForm) else RowSites(operator, weights)
