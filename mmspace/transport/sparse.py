"""Nearly optimal transport between large clouds under the squared distance, with exact marginals and no n x m table.

A first plan comes from cutting both clouds in two, again and again, at equal masses. It is improved by domain
decomposition (Benamou, 1995; Bonafini and Schmitzer, 2021): groups of its pairs are solved exactly among themselves.
Groups that are spread thinly over wide regions mend the plan at large scales, and compact ones at small scales.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.threads import checkpoint, parallel_map, row_spans, spans
from mmspace._runtime.types import Array
from mmspace.transport.exact import Plan, wasserstein
from mmspace.transport.simplex import WHOLE, Tree, first_tree, improve

_GROUPS = (6000, 768), (30_000, 384), (300_000, 192), (np.inf, 128)
"""Up to so many points, so many pairs are solved at a time. `benchmarks/large.py` set them."""
_DUST = 1e-10
"""A flow that is this near to none or to all of a point's mass, as a share of it, is that but for rounding."""
_KEY_AXES = 6
"""Pairs are grouped by so many of the leading coordinates."""


class _Pieces(NamedTuple):
    """Masses at points, of which several may be the same."""

    points: Array
    masses: Array

    def take(self, which: Array | slice) -> _Pieces:
        return _Pieces(self.points[which], self.masses[which])


@helper
def _gather(points: Array, masses: Array, places: Array, distinct: Array, totals: Array) -> int:
    """Sum the masses of each point. `places` is scratch that is -1 between calls. Return the number of points."""
    count = 0
    for k in range(len(points)):
        if places[points[k]] < 0:
            places[points[k]], distinct[count], totals[count] = count, points[k], 0.0
            count += 1
        totals[places[points[k]]] += masses[k]
    for k in range(count):
        places[distinct[k]] = -1
    return count


@kernel
def _centred(cloud: Array, points: Array) -> Array:
    """The rows at `points`, less the first. A shift changes no plan, and keeps the digits that differ."""
    rows = np.empty((len(points), cloud.shape[1]))
    for k in range(len(points)):
        for axis in range(cloud.shape[1]):
            rows[k, axis] = np.float64(cloud[points[k], axis]) - cloud[points[0], axis]
    return rows


@kernel
def _solve_groups(
    u: Array,
    v: Array,
    linear: Array,
    x: Array,
    a: Array,
    x_starts: Array,
    y: Array,
    b: Array,
    y_starts: Array,
) -> tuple[Array, Array, Array]:
    """The optimal plans within groups, of which group g has the pieces from ``x_starts[g]`` and ``y_starts[g]`` on."""
    size, count = x_starts[-1] - x_starts[0] + y_starts[-1] - y_starts[0], 0
    rows, cols, masses = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    points, totals, places = (
        np.empty((2, size), np.int64),
        np.empty((2, size)),
        np.full(max(len(u), len(v)), -1, np.int32),
    )
    for g in range(len(x_starts) - 1):
        i, j = slice(x_starts[g], x_starts[g + 1]), slice(y_starts[g], y_starts[g + 1])
        n, m = (
            _gather(x[i], a[i], places, points[0], totals[0]),
            _gather(y[j], b[j], places, points[1], totals[1]),
        )
        if n == 0 or m == 0:
            continue
        costs, largest, total = np.dot(_centred(u, points[0, :n]), _centred(v, points[1, :m]).T), 1e-300, 0.0
        for k in range(n):
            total += totals[0, k]
            for c in range(m):
                costs[k, c] = (linear[points[0, k], points[1, c]] if len(linear) else 0.0) - 2 * costs[k, c]
                largest = max(largest, abs(costs[k, c]))
        for k in range(n):
            for c in range(m):
                costs[k, c] *= 1 / largest
        tree = Tree(*first_tree(costs, totals[0, :n], totals[1, :m]))
        improve(costs, tree, WHOLE)
        for node in range(1, n + m):
            parent: Any = np.int64(tree.parent[node])
            k, c, mass = min(node, parent), max(node, parent) - n, tree.flow[node] / WHOLE * total
            whole = min(totals[0, k], totals[1, c])
            if mass > _DUST * whole:
                rows[count], cols[count] = points[0, k], points[1, c]
                masses[count], count = whole if mass > (1 - _DUST) * whole else mass, count + 1
    return rows[:count], cols[:count], masses[:count]


class Clouds(NamedTuple):
    """Moving point i to point j costs ``|u[i] - v[j]|^2 + linear[i, j]``. The leading columns vary most."""

    u: Array
    v: Array
    linear: Array
    """An empty table stands for none."""

    @property
    def group(self) -> int:
        return next(size for most, size in _GROUPS if max(len(self.u), len(self.v)) <= most)

    def costs(self, plan: Plan) -> Array:
        """That of each pair of a plan."""

        def strip(s: slice) -> Array:
            steps = self.u[plan.rows[s]] - self.v[plan.cols[s]]
            return np.einsum("ij,ij->i", steps, steps).astype(np.float64)

        squares = np.concatenate(parallel_map(strip, row_spans(len(plan.rows), self.u.shape[1], 2**20)))
        return squares + self.linear[plan.rows, plan.cols] if len(self.linear) else squares

    def cost(self, plan: Plan) -> float:
        return float(plan.masses @ self.costs(plan))

    def optimal(self, a: Array, b: Array) -> Plan:
        """The cheapest coupling of two measures, for clouds that have a `linear` table."""
        costs = self.u.astype(np.float64) @ (-2 * self.v.T)
        costs += self.linear
        costs -= costs.min()
        return wasserstein(costs, a, b, 1)[1]

    def _solved(self, x: _Pieces, x_starts: Array, y: _Pieces, y_starts: Array) -> Plan:
        def batch(s: slice) -> tuple[Array, Array, Array]:
            groups = slice(s.start, s.stop + 1)
            return _solve_groups(*self, *x, x_starts[groups], *y, y_starts[groups])

        count = len(x_starts) - 1
        return Plan(*map(np.concatenate, zip(*parallel_map(batch, spans(count, min(count // 4, 128))))))

    def _halves(self, x: _Pieces, y: _Pieces) -> list[tuple[_Pieces, _Pieces]]:
        """Both lists, cut across their widest axis at one mass. The longer is cut between two of its pieces."""
        axis = self.u[x.points[:: -(-len(x.points) // 128)]].var(axis=0).argmax()
        sides = [x.take(np.argsort(self.u[x.points, axis])), y.take(np.argsort(self.v[y.points, axis]))]
        longer, shorter = sides if (in_order := len(x.points) >= len(y.points)) else sides[::-1]
        middle, sums = len(longer.points) // 2, np.cumsum(shorter.masses, dtype=np.longdouble)
        level = longer.masses[:middle].sum(dtype=np.longdouble)
        k = min(int(np.searchsorted(sums, level)), len(sums) - 1)
        over, whole = float(sums[k] - level), shorter.masses[k]
        over = 0.0 if over < _DUST * whole else whole if over > (1 - _DUST) * whole else over
        low = _Pieces(shorter.points[: k + 1], np.append(shorter.masses[:k], whole - over))
        high = _Pieces(shorter.points[k:], np.append(over, shorter.masses[k + 1 :]))
        halves = zip(
            (longer.take(slice(middle)), longer.take(slice(middle, None))),
            (part.take(part.masses > 0) for part in (low, high)),
        )
        return [pair if in_order else pair[::-1] for pair in halves if len(pair[1].points)]

    def bisected(self, plan: Plan) -> Plan:
        """A new plan with the marginals of `plan`."""
        marginals = (np.bincount(points, plan.masses) for points in plan[:2])
        x, y = (_Pieces(np.flatnonzero(masses), masses[masses > 0]) for masses in marginals)
        waiting, leaves = [(x, y)], []
        while waiting:
            checkpoint()
            x, y = waiting.pop()
            if len(x.points) * len(y.points) <= self.group**2:
                leaves.append((x, y))
            else:
                waiting += self._halves(x, y)
        xs, ys = zip(*leaves)
        (x, x_starts), (y, y_starts) = (
            (_Pieces(*map(np.concatenate, zip(*side))), np.cumsum([0, *(len(leaf.points) for leaf in side)]))
            for side in (xs, ys)
        )
        return self._solved(x, x_starts, y, y_starts)

    def regrouped(self, plan: Plan, stride: int, rng: np.random.Generator) -> Plan:
        """The plan, solved again within groups that each take every `stride`-th pair of a region."""
        keys = self.u[plan.rows, :_KEY_AXES] + self.v[plan.cols, :_KEY_AXES]
        turn = np.linalg.qr(rng.normal(size=(keys.shape[1],) * 2))[0]
        order = np.roll(
            KDTree(keys @ turn, leafsize=16, compact_nodes=False).indices, rng.integers(self.group * stride)
        )
        places = np.arange(len(order))
        groups = places // (self.group * stride) * stride + places % stride
        order, starts = order[np.argsort(groups, kind="stable")], np.cumsum([0, *np.bincount(groups)])
        masses = plan.masses[order]
        return self._solved(
            _Pieces(plan.rows[order], masses), starts, _Pieces(plan.cols[order], masses), starts
        )

    def improved(self, plan: Plan, rng: np.random.Generator) -> Plan:
        """A cheaper plan with the same marginals.

        All of it, and then ever fewer of its costliest pairs, are made anew where that is cheaper, and solved again
        among themselves. That finds the pairs that a cut has parted, and the long moves among outlying points.
        """
        count = len(plan.rows)
        while count > self.group // 2:
            costs = self.costs(plan)
            order, count = np.argpartition(costs, -min(count, len(costs))), min(count, len(costs))
            kept, worst = (
                Plan(*(part[which] for part in plan)) for which in np.split(order, [len(order) - count])
            )
            fresh = self.bisected(worst)
            worst = fresh if self.cost(fresh) < worst.masses @ costs[order[-count:]] else worst
            plan, count = Plan(*map(np.concatenate, zip(kept, self.regrouped(worst, 1, rng)))), count // 3
        stride = len(plan.rows) // self.group
        while (stride := stride // 6) > 1:
            plan = self.regrouped(plan, stride, rng)
        return self.regrouped(self.regrouped(plan, 2, rng), 1, rng)
