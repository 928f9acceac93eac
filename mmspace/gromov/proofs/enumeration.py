"""Branch and bound over index maps, and over pairs of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.numerics.powers import power, power_mean
from mmspace._runtime.proofs import GAP, UNDERFLOW, ZERO, Budget
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.costs import add_powers

MOST_POINTS = 64
"""The most points whose maps are enumerated."""
_BATCH_WORK, _MOST_BATCH_WORK = 2e4, 2 * 10**7
"""What a batch of partial maps costs beside its arithmetic, and about the most arithmetic in one."""


@kernel
def _children(
    problem: Problem, capacities: Array, p: float, partial: Array, limit: float
) -> tuple[Array, Array]:
    """Extend maps of the first d points by one more. Keep those whose loss may stay within `limit`, with bounds."""
    A, a, B, _ = problem
    count, d = partial.shape
    n, m = len(A), len(B)
    maps, bounds, size = np.empty((count * m, d + 1), dtype=np.uint8), np.empty(count * m), 0
    table, room, line = np.empty((n, m)), np.empty(m), np.empty(m)
    for f in partial:
        loss = 0.0
        table[d:] = 0
        for y in range(m):
            room[y] = capacities[y]
        for k in range(d):
            room[f[k]] -= a[k]
            for i in range(k):
                loss += 2 * a[i] * a[k] * power(abs(A[i, k] - B[f[i], f[k]]), p)
            for i in range(d, n):
                add_powers(A[i, k], B[f[k]], 2 * a[i] * a[k], p, table[i])
        for y in range(m):
            if room[y] < a[d]:
                continue
            bound, i = loss + table[d, y], d + 1
            while i < n and bound <= limit:
                for z in range(m):
                    line[z] = table[i, z] if room[z] - a[d] * (z == y) >= a[i] else np.inf
                add_powers(A[i, d], B[y], 2 * a[i] * a[d], p, line)
                least = np.inf
                for z in range(m):
                    least = min(least, line[z])
                bound += least
                i += 1
            if bound <= limit:
                for k in range(d):
                    maps[size, k] = f[k]
                maps[size, d], bounds[size] = y, bound
                size += 1
    return maps[:size], bounds[:size]


def pushed(maps: Array, masses: Array, size: int) -> Array:
    """The image of a measure under each row of `maps`."""
    cells = maps + size * np.arange(len(maps))[:, None]
    return np.bincount(cells.ravel(), np.tile(masses, len(maps)), size * len(maps)).reshape(-1, size)


def preserve(maps: Array, a: Array, b: Array) -> Array:
    """Which rows of `maps` carry a to b. A very light point fits within another's tolerance, so room is not enough."""
    return (np.abs(pushed(maps, a, len(b)) - b) <= 2 * GAP * b).all(axis=1)


class Maps(NamedTuple):
    """Index maps, one a row, and what each costs by itself."""

    maps: Array
    costs: Array

    def sorted(self, limit: float = np.inf) -> Maps:
        order = np.argsort(self.costs, kind="stable")[: (self.costs <= limit).sum()]
        return Maps(self.maps[order], self.costs[order])


class MapSearch:
    """Yields the maps whose distortion is at most `limit`, which may be lowered along the way."""

    def __init__(self, problem: Problem, p: float, limit: float, budget: Budget, *, preserving: bool) -> None:
        A, a, B, b = problem
        self._order = order = np.lexsort((-A @ a, -a.round(14)))
        self._problem = Problem(A[np.ix_(order, order)], a[order], B, b)
        self._capacities = b * (1 + GAP) if preserving else np.full(len(b), 2.0)
        self._preserving = preserving
        self._p, self._budget = p, budget
        self.limit = min(limit, 2.0)

    def _extended(self, partial: Array) -> Maps:
        """Each way to add one more point, with a rooted bound. Powers are taken of distances over the limit."""
        A, a, B, b = self._problem
        p = self._p
        unit = max(self.limit, ZERO)
        maps, losses = _children(Problem(A / unit, a, B / unit, b), self._capacities, p, partial, 1.0)
        costs = unit * losses ** (1 / p)
        for k in np.flatnonzero(losses < UNDERFLOW) if maps.shape[1] == len(a) else ():
            costs[k] = power_mean(np.abs(A - B[np.ix_(maps[k], maps[k])]).ravel(), np.outer(a, a).ravel(), p)
        return Maps(maps, costs)

    def __iter__(self) -> Iterator[Maps]:
        n, m = self._problem.shape
        stack, most = [Maps(np.empty((1, 0), dtype=np.uint8), np.zeros(1))], 1
        while stack:
            maps, bounds = stack.pop()
            if len(maps) > most:
                stack.append(Maps(maps[most:], bounds[most:]))
            maps = maps[:most][bounds[:most] <= self.limit]
            if not self._budget.allows(len(maps) * n * m * (n + m) / 4 + _BATCH_WORK):
                return
            children = self._extended(maps).sorted()
            if self._preserving and children.maps.shape[1] == n:
                children = Maps(*(part[preserve(children.maps, *self._problem[1::2])] for part in children))
            if len(children.maps) and children.maps.shape[1] == n:
                yield Maps(children.maps[:, np.argsort(self._order)], children.costs)
            elif len(children.maps):
                stack.append(children)
            most = min(most + most // 4 + 1, _MOST_BATCH_WORK // (n * m * (n + m)) + 1)

    def all(self) -> Maps:
        found, count = [Maps(np.empty((0, len(self._order)), dtype=np.uint8), np.empty(0))], 0
        for batch in self:
            found.append(batch)
            count += len(batch.maps)
            reserve(48 * len(self._order) * count, f"Listing {count} maps")
        return Maps(*map(np.concatenate, zip(*found))).sorted()


@helper
def _codistortion(problem: Problem, p: float, f: Array, g: Array) -> float:
    """Delta_XY, summed in units of its largest term so that it cannot underflow."""
    A, a, B, b = problem
    largest = total = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            difference = abs(A[i, g[j]] - B[f[i], j])
            if difference > largest:
                total, largest = total * power(largest / difference, p), difference
            if difference:
                total += a[i] * b[j] * power(difference / largest, p)
    return largest * total ** (1 / p)


@kernel
def _best_partners(problem: Problem, p: float, F: Maps, G: Maps, limit: float) -> tuple[float, int, int]:
    A, a, B, b = problem
    table, first, second = np.empty((len(B), len(A))), -1, -1
    for s in range(len(F.maps)):
        table[:] = 0
        floor = 0.0
        for j in range(len(B)):
            for i in range(len(A)):
                add_powers(B[F.maps[s, i], j], A[i], a[i] * b[j], p, table[j])
            floor += table[j].min()
        floor = F.costs[s] + (floor ** (1 / p) if floor > UNDERFLOW else 0.0)
        for t in range(len(G.maps)):
            if floor + G.costs[t] >= limit:
                break
            cross = 0.0
            for j in range(len(B)):
                cross += table[j, G.maps[t, j]]
            if cross < power(limit - F.costs[s] - G.costs[t], p) + UNDERFLOW:
                value = F.costs[s] + G.costs[t] + _codistortion(problem, p, F.maps[s], G.maps[t])
                if value < limit:
                    limit, first, second = value, s, t
    return limit, first, second


def best_pair(
    problem: Problem, p: float, F: Maps, G: Maps, limit: float, budget: Budget
) -> tuple[Array, Array] | None:
    """The f and g of least ``cost(f) + cost(g) + Delta_XY(f, g)``, if that is below `limit`. Both lists are sorted."""
    best = None
    each = problem.B.size * len(problem.A) + G.maps.size // 8
    for rows in row_spans(len(F.maps) if len(G.maps) else 0, each, 2**24):
        if F.costs[rows.start] + G.costs[0] >= limit or not budget.allows(each * (rows.stop - rows.start)):
            break
        some = Maps(np.ascontiguousarray(F.maps[rows]), F.costs[rows])
        limit, s, t = _best_partners(problem, p, some, Maps(np.ascontiguousarray(G.maps), G.costs), limit)
        if s >= 0:
            best = some.maps[s].astype(np.int64), G.maps[t].astype(np.int64)
    return best
