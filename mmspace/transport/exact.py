"""Exact optimal transport: plans for any costs, and Wasserstein distances that keep their relative accuracy."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import checkpoint
from mmspace._runtime.types import Array
from mmspace.transport.simplex import WHOLE, Tree, first_tree, improve

_DUST = 4e-16 * WHOLE
"""Smaller flows are only the rounding of the masses."""

_WORK = 2 * 10**8
"""The entries priced between two chances to interrupt."""

_DROWNED_ARC, _DROWNED_TOTAL = 0.01, 1e-4
"""Costs are cut and solved again if the dearest useful arc, and the whole plan, cost at most these."""

_BATCH, _PAIR_OVERHEAD = 500_000, 200
"""The entries of cost matrices in a batch of pairs, and what each pair counts for besides its own."""


class Plan(NamedTuple):
    """``masses[k]`` goes from ``rows[k]`` to ``cols[k]``."""

    rows: Array
    cols: Array
    masses: Array

    @classmethod
    def of(cls, coupling: Array, above: float = 0.0) -> Plan:
        rows, cols = np.nonzero(coupling > above)
        return cls(rows, cols, coupling[rows, cols])

    @classmethod
    def on(cls, tree: Tree, n: int) -> Plan:
        nodes = np.flatnonzero(tree.flow[1:] > _DUST) + 1
        parents = tree.parent[nodes]
        return cls(np.minimum(nodes, parents), np.maximum(nodes, parents) - n, tree.flow[nodes] / WHOLE)

    def dense(self, shape: tuple[int, ...]) -> Array:
        coupling = np.zeros(shape)
        np.add.at(coupling, (self.rows, self.cols), self.masses)
        return coupling

    def marginal_error(self, a: Array, b: Array) -> float:
        """The mass by which its two marginals differ from `a` and `b`."""
        errors = (np.bincount(points, self.masses, len(own)) - own for points, own in zip(self, (a, b)))
        return float(sum(np.abs(error).sum() for error in errors))

    def cost(self, costs: Array) -> float:
        return float(self.masses @ costs[self.rows, self.cols])


class Transport:
    """Plans between two positive probability vectors. Each solution starts from the one before."""

    def __init__(self, a: Array, b: Array) -> None:
        self._a, self._b = np.array(a), np.array(b)
        self._tree: Tree | None = None

    def solve(self, costs: Array) -> Plan:
        self._top = float(max(costs.max(), -costs.min())) or 1.0
        scaled = np.divide(costs, self._top, order="C")
        self._tree = self._tree or Tree(*first_tree(scaled, self._a, self._b))
        while not improve(scaled, self._tree, _WORK // len(self._b) + 1):
            checkpoint()
        return Plan.on(self._tree, len(self._a))

    @property
    def potentials(self) -> tuple[Array, Array]:
        """u and v with ``u[i] + v[j] <= costs[i, j]``, and equality on the last plan."""
        assert self._tree
        heights, n = self._tree.height * self._top, len(self._a)
        return heights[:n], -heights[n:]


class _Job(NamedTuple):
    """Transport over ``distances[rows][:, cols]``, with `costs` the powers of those over ``top[0]``, cut at 1."""

    distances: Array
    rows: Array
    cols: Array
    p: float
    top: Array
    costs: Array


@helper
def _fill(job: _Job) -> None:
    top = job.top[0]
    for i in range(len(job.rows)):
        line, out = job.distances[job.rows[i]], job.costs[i]
        for j in range(len(out)):
            out[j] = line[job.cols[j]]
    flat = job.costs.reshape(-1)
    if top == 0:
        for k in range(len(flat)):
            top = max(top, flat[k])
        top = job.top[0] = max(top, 1e-300)
    for k in range(len(flat)):
        flat[k] = power(min(flat[k] / top, 1.0), job.p)


@helper
def _arc_length(job: _Job, tree: Tree, node: int) -> float:
    if tree.flow[node] <= _DUST:
        return 0.0
    parent: Any = np.int64(tree.parent[node])
    return job.distances[job.rows[min(node, parent)], job.cols[max(node, parent) - len(job.rows)]]


@kernel
def _begin(job: _Job, a: Array, b: Array) -> tuple[Array, ...]:
    _fill(job)
    return first_tree(job.costs, a, b)


@kernel
def _finish(job: _Job, tree: Tree, work: int) -> float:
    """The Wasserstein distance, or -1 if there is more to do."""
    while improve(job.costs, tree, work // len(job.cols) + 1):
        longest = total = 0.0
        for node in range(1, len(tree.flow)):
            longest = max(longest, _arc_length(job, tree, node))
        if longest == 0:
            return 0.0
        for node in range(1, len(tree.flow)):
            total += tree.flow[node] / WHOLE * power(_arc_length(job, tree, node) / longest, job.p)
        # A cycle gives up at most min(n, m) of this plan's arcs, so no arc above `top` can enter an optimal one.
        # Where far larger costs have drowned those that matter, they are cut there.
        top = longest * (2.0 * min(len(job.rows), len(job.cols))) ** (1 / job.p)
        if (
            power(top / job.top[0], job.p) > _DROWNED_ARC
            or total * power(longest / job.top[0], job.p) > _DROWNED_TOTAL
        ):
            return longest * total ** (1 / job.p)
        job.top[0] = top
        _fill(job)
    return -1.0


def wasserstein(distances: Array, a: Array, b: Array, p: float) -> tuple[float, Plan]:
    """The p-Wasserstein distance between masses `a` on the rows and `b` on the columns, with its plan."""
    rows, cols = np.flatnonzero(a), np.flatnonzero(b)
    reserve(16 * len(rows) * len(cols), f"Transport between {len(rows)} and {len(cols)} points")
    job = _Job(
        np.ascontiguousarray(distances), rows, cols, float(p), np.zeros(1), np.empty((len(rows), len(cols)))
    )
    tree = Tree(*_begin(job, a[rows], b[cols]))
    while (value := _finish(job, tree, _WORK)) < 0:
        checkpoint()
    plan = Plan.on(tree, len(rows))
    return value, Plan(rows[plan.rows], cols[plan.cols], plan.masses)


class Measures(NamedTuple):
    """Measure i has the positive ``masses[starts[i]:starts[i + 1]]``, at the same slice of `atoms`."""

    starts: Array
    atoms: Array
    masses: Array

    @classmethod
    def of(cls, rows: Array | sparse.csr_array) -> Measures:
        matrix = sparse.csr_array(rows)
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.float64)
        )

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def along(self, positions: Array) -> Measures:
        """With each measure's atoms in order of position."""
        order = np.lexsort((positions[self.atoms], np.arange(len(self.sizes)).repeat(self.sizes)))
        return Measures(self.starts, self.atoms[order], self.masses[order])

    def row(self, i: int) -> tuple[Array, Array]:
        span = slice(self.starts[i], self.starts[i + 1])
        return self.atoms[span], self.masses[span]


@kernel
def wasserstein_pairs(
    distances: Array, u: Measures, first: Array, v: Measures, second: Array, p: float
) -> Array:
    """The distances from measures `first` of `u`, on the rows, to measures `second` of `v`, on the columns."""
    out = np.empty(len(first))
    for k in range(len(out)):
        i = slice(u.starts[first[k]], u.starts[first[k] + 1])
        j = slice(v.starts[second[k]], v.starts[second[k] + 1])
        job = _Job(
            distances, u.atoms[i], v.atoms[j], p, np.zeros(1), np.empty((i.stop - i.start, j.stop - j.start))
        )
        out[k] = _finish(job, Tree(*_begin(job, u.masses[i], v.masses[j])), WHOLE)
    return out


def batches(u: Measures, first: Array, v: Measures, second: Array) -> list[slice]:
    """Runs of pairs that each take some milliseconds."""
    work = np.cumsum(u.sizes[first] * v.sizes[second] + _PAIR_OVERHEAD) // _BATCH
    cuts = [0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), len(first)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts) if stop > start]
