"""Graphs, by their adjacency. One stray edge changes many shortest paths, but few neighbourhoods.

The scores are mean-field messages for a model in which each neighbour of a node is, with some probability, the
partner of a neighbour of the node's own partner, and otherwise any node, in proportion to its degree.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel, vector_loop
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.alignment.side import Side, Subset
from mmspace.alignment.structures.base import Candidate, Features, Level, Opening, Stage, Step, Structure

_KEPT_SHARE = np.float32(0.9)
"""The model's probability that an edge has a partner."""

_CLIQUE_DISCOUNT, _HUB_DISCOUNT = 0.4, 0.33
"""An edge's vote is divided by its triangles, and by its voter's degree, to these powers."""

_SPARE_STRENGTH = 0.3
"""Added to each node's weighted degree, so that one with no edges can still be a chance neighbour."""

_LEAST_SPREADS = 0.1, 1.0, 0.1, 0.2, 0.2, 0.1
"""The least spread of each column of `counts`. Where triangles are rare they are chance, and must not be blown up."""

_REGULAR = 0.1
"""A graph whose degrees vary by less than this share of their mean is nearly regular."""

_SHORTEST = 1e-3
"""Added to lengths, whose mean is 1, before they are compared by their ratio."""

_HASH_RANGE = 2**19
"""Products of two numbers below this can be summed over 2^15 edges without rounding."""

_SETTLED = 0.97
"""Annealing stops once a row's largest entry holds this share of it on average."""
_STRIP = 128
"""The rows of a plan that one thread rescores at a time."""


class _Rows(NamedTuple):
    """A sparse matrix in compressed rows, as kernels take it."""

    starts: Array
    targets: Array
    values: Array


@formula
def _log(x: np.float32) -> np.float32:
    """``log(x)`` to five digits, in a form that vectorises."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)  # The constant is the root of 1/2.
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32)
    z = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    series = np.float32(2) + z * z * (np.float32(0.6666667) + z * z * np.float32(0.41))
    return np.float32(np.int32(exponent)) * np.float32(0.69314718) + z * series


@vector_loop
def _combine(matrix: _Rows, i: int, table: Array, logarithm: bool, out: Array) -> None:
    out[:] = 0
    for e in range(matrix.starts[i], matrix.starts[i + 1]):
        row, value = table[matrix.targets[e]], matrix.values[e]
        for j in range(len(out)):
            out[j] += value * row[j]
    if logarithm:
        for j in range(len(out)):
            out[j] = _log(np.float32(1) - _KEPT_SHARE + _KEPT_SHARE * out[j])


@helper
def _transpose(table: Array, out: Array) -> None:
    for start in range(0, table.shape[1], 32):
        for i in range(len(table)):
            row = table[i, start : start + 32]
            for j in range(len(row)):
                out[start + j, i] = row[j]


@kernel
def _times_transposed(table: Array, matrix: _Rows, logarithm: bool, out: Array) -> None:
    """``out = table @ matrix.T``, or the logarithms of the likelihood ratios that it gives."""
    columns = np.empty((table.shape[1], len(table)), np.float32)
    products = np.empty((out.shape[1], len(table)), np.float32)
    _transpose(table, columns)
    for j in range(len(products)):
        _combine(matrix, j, columns, logarithm, products[j])
    _transpose(products, out)


@kernel
def _vote(
    odds: _Rows, votes_x: _Rows, votes_y: _Rows, first: int, plan: Array, evidence: Array, out: Array
) -> None:
    """Rows of the scores from `first` on: the votes of the neighbours in Y, plus those of the neighbours in X."""
    own = np.empty_like(out)
    for i in range(len(out)):
        _combine(odds, first + i, plan, True, own[i])
    _times_transposed(own, votes_y, False, out)
    for i in range(len(out)):
        _combine(votes_x, first + i, evidence, False, own[i])
        for j in range(out.shape[1]):
            out[i, j] += own[i, j]


@kernel
def _common_neighbours(starts: Array, targets: Array) -> Array:
    """For each edge, the triangles that hold it."""
    counts, marks = np.zeros(len(targets)), np.full(len(starts), -1)
    for u in range(len(starts) - 1):
        for e in range(starts[u], starts[u + 1]):
            marks[targets[e]] = u
        for e in range(starts[u], starts[u + 1]):
            for k in range(starts[targets[e]], starts[targets[e] + 1]):
                counts[e] += marks[targets[k]] == u
    return counts


class _Graph:
    def __init__(self, side: Side) -> None:
        assert side.edges is not None
        self.size = len(side)
        self.lengths = side.edges.data / (side.edges.data.mean() or 1)
        self.starts, self.targets = side.edges.indptr.astype(np.int64), side.edges.indices.astype(np.uint32)
        self.degrees = np.diff(self.starts)
        self.owners = np.arange(self.size).repeat(self.degrees)
        self.triangles = _common_neighbours(self.starts, self.targets)
        # The edges of a clique all say the same thing, so each counts for less.
        weights = (1 + self.triangles) ** -_CLIQUE_DISCOUNT
        strengths = self.totals(weights)
        chances = (strengths + _SPARE_STRENGTH) / (strengths + _SPARE_STRENGTH).sum()
        self.odds = self._rows(weights / strengths[self.owners] / chances[self.targets])
        self.votes = self._rows(
            weights * ((self.degrees[self.owners] + 1) / (self.degrees.mean() + 1)) ** -_HUB_DISCOUNT
        )

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.lengths) > 1e-9)

    @property
    def is_regular(self) -> bool:
        return bool(self.degrees.std() < _REGULAR * self.degrees.mean())

    def _rows(self, values: Array) -> _Rows:
        return _Rows(self.starts, self.targets, values.astype(np.float32))

    def totals(self, values: Array) -> Array:
        """The sum over each node's edges."""
        return np.bincount(self.owners, values, self.size)

    def count_alike(self) -> Array:
        """How many nodes colour refinement cannot tell from each. In a regular graph that shows no symmetry."""
        if self.is_regular:
            return np.ones(self.size, dtype=int)
        rng = np.random.default_rng(0)
        kinds = np.unique(self.lengths.astype(np.float32), return_inverse=True)[1]
        # Whole numbers add up exactly in any order, so the sum over a node's edges is a hash of their multiset.
        of_edges = rng.integers(1, _HASH_RANGE, len(kinds))[kinds] + self.triangles
        colours, sizes, count = np.zeros(self.size, dtype=int), np.array([self.size]), 0
        while count < len(sizes) < self.size:
            count = len(sizes)
            sums = self.totals(of_edges * rng.integers(1, _HASH_RANGE, count)[colours[self.targets]])
            _, colours, sizes = np.unique(colours + 1j * sums, return_inverse=True, return_counts=True)
        return sizes[colours]

    def counts(self) -> Array:
        """Degree, triangles and clustering, the neighbours' means of the first and last, and the mean length."""
        degrees = self.degrees
        triangles = self.totals(self.triangles)
        share = 1 / np.maximum(self.degrees, 1)
        clustering = triangles / np.maximum(degrees * (degrees - 1), 1)
        logs = np.log1p([degrees, triangles, share * self.totals(degrees[self.targets])])
        lengths = share * self.totals(np.log(self.lengths + _SHORTEST) - np.log(1 + _SHORTEST))
        columns = np.column_stack([*logs, clustering, share * self.totals(clustering[self.targets]), lengths])
        spreads = np.maximum(columns.std(axis=0), _LEAST_SPREADS)
        return (columns - columns.mean(axis=0)) / (np.sqrt(5) * spreads)


class Graphs(Structure):
    """The search starts from the nodes' local counts, or else from the `seeds`."""

    sweeps = 4
    tolerance = 0.1
    one_to_one = True

    def __init__(self, x: Side, y: Side) -> None:
        super().__init__(x, y, partial=False)
        reserve(16 * len(x) * len(y), f"Aligning graphs of {len(x)} and {len(y)} nodes")
        self.graphs = _Graph(x), _Graph(y)
        self._odds = [
            graph.odds._replace(values=graph.odds.values * np.float32(len(other)))
            for graph, other in zip(self.graphs, (y, x))
        ]
        self.seeds: list[Features | Candidate] = []
        self.level = Level(
            *(Subset(side.everyone.points, np.full(len(side), 1 / len(side))) for side in (x, y))
        )

    def openings(self) -> list[Opening]:
        count = 36
        gains, weights = np.geomspace(0.3, 2.5, count), np.linspace(2.0, 0, count)
        steps = [Step(1 / gain, likeness=weight) for gain, weight in zip(gains, weights)]
        if self.seeds:
            return [
                Opening(
                    self.seeds, Stage(self.level, steps[2 * count // 3 :], len(self.seeds), settled=_SETTLED)
                )
            ]
        start = Features.joined([(weights[0], self._descriptions)])
        return [Opening([start], Stage(self.level, steps, survivors=1, settled=_SETTLED))]

    @cached_property
    def _descriptions(self) -> Features:
        return Features(*(graph.counts() for graph in self.graphs))

    def count_alike(self, f: Array) -> Array:
        x, y = (graph.count_alike() for graph in self.graphs)
        return np.maximum(x, y[f])

    def forget(self) -> None:
        self.seeds = []

    def descriptions(self, level: Level) -> Features:
        return self._descriptions

    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Array:
        x, y = self.graphs
        plan = candidate.plan
        odds_x, odds_y = self._odds
        evidence, scores = np.empty_like(plan), np.empty_like(plan)
        strips = spans(len(plan), _STRIP)

        parallel_map(lambda rows: _times_transposed(plan[rows], odds_y, True, evidence[rows]), strips)
        parallel_map(
            lambda rows: _vote(odds_x, x.votes, y.votes, rows.start, plan, evidence, scores[rows]), strips
        )
        return scores

    def residual(self, candidate: Candidate) -> float:
        """The share of the edges that have no partner under the plan. Partners of unlike lengths count less."""
        x, y = self.graphs
        f = candidate.matching
        edges = y.owners * y.size + y.targets
        order = np.argsort(edges)
        wanted = np.where((f[x.owners] >= 0) & (f[x.targets] >= 0), f[x.owners] * y.size + f[x.targets], -1)
        found = order[np.minimum(np.searchsorted(edges, wanted, sorter=order), len(edges) - 1)]
        lengths = np.array([x.lengths, y.lengths[found]]) + _SHORTEST
        kept = (edges[found] == wanted) @ (lengths.min(axis=0) / lengths.max(axis=0))
        return 1 - 2 * kept / (len(x.targets) + len(y.targets))
