"""Local search for a correspondence of small distortion.

A correspondence is a list of couples ``(u[c], v[c])``. Each has one fixed end, so that every point is in some
couple. Two couples *conflict* if their distances differ by more than a target, and the search moves free ends
until none do. A couple that stays in conflict grows heavier, which drives the search out of local minima. This is
the min-conflicts heuristic, with constraint weighting.
"""

from collections.abc import Sequence

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, ZERO, bounds_meet
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem

SHARES = 0.1, 0.03, 0.008, GAP
"""By how much the search aims below its distortion, until it fails."""
_PROGRESS = 0.95
"""A sweep is idle unless it brings the conflicts below this share of the fewest so far."""
_MOST_MOVES = 200
"""The most moves in one sweep."""


@kernel
def _count_conflicts(A: Array, B: Array, u: Array, v: Array, target: float) -> tuple[Array, float]:
    """Each couple's conflicts, and the distortion."""
    conflicts, worst = np.zeros(len(u), dtype=np.int64), 0.0
    for c in range(len(u)):
        x, y, count = A[u[c]], B[v[c]], 0
        for k in range(c):
            difference = abs(x[u[k]] - y[v[k]])
            worst = max(worst, difference)
            count += difference > target
            conflicts[k] += difference > target
        conflicts[c] += count
    return conflicts, worst


@helper
def _screen(
    fixed: Array, D: Array, free: Array, target: float, weights: Array, least: float, loads: Array
) -> int:
    """Weigh every candidate's conflicts with the first couples, until few can win. Return how many were taken."""
    loads[:] = 0
    k, hopeful = 0, len(D)
    while k + 8 <= len(free) and hopeful > len(D) // 24 + 4:
        for _ in range(8):
            row, distance, weight = D[free[k]], fixed[k], weights[k]
            k += 1
            for y in range(len(D)):
                loads[y] += weight if abs(distance - row[y]) > target else 0.0
        hopeful = 0
        for y in range(len(D)):
            hopeful += loads[y] <= least
    return k


@helper
def _move(
    fixed: Array, D: Array, free: Array, c: int, target: float, weights: Array, conflicts: Array, loads: Array
) -> None:
    """Give couple c, whose fixed end is at distances `fixed` from the others', its best free end."""
    now, size, least = D[free[c]], len(free), 0.0
    weights_of_c = weights[c]
    weights[c] = 0.0
    for k in range(size):
        least += weights[k] * (abs(fixed[k] - now[free[k]]) > target)
    best, spread = free[c], np.inf
    start = _screen(fixed, D, free, target, weights, least, loads)
    for y in range(len(D)):
        row, load, worst, k = D[y], loads[y], 0.0, start
        while k < size and load <= least and y != free[c]:
            difference = abs(fixed[k] - row[free[k]]) * (k != c)
            load += weights[k] * (difference > target)
            worst = max(worst, difference)
            k += 1
        if k == size and y != free[c] and (load < least or (load == least and worst < spread)):
            best, least, spread = y, load, worst
    weights[c] = weights_of_c
    row = D[best]
    for k in range(size):
        if k != c:
            before, after = abs(fixed[k] - now[free[k]]) > target, abs(fixed[k] - row[free[k]]) > target
            conflicts[k] += np.int64(after) - np.int64(before)
            conflicts[c] += np.int64(after) - np.int64(before)
            weights[k] += after
    free[c] = best


@kernel
def _sweep(
    A: Array,
    B: Array,
    u: Array,
    v: Array,
    moves_v: Array,
    target: float,
    weights: Array,
    conflicts: Array,
    draws: Array,
) -> None:
    fixed, loads, troubled = np.empty(len(u)), np.empty(len(u)), np.empty(len(u), dtype=np.int64)
    for draw in draws:
        count = 0
        for c in range(len(u)):
            troubled[count] = c
            count += conflicts[c] > 0
        if not count:
            return
        c = troubled[int(draw * count)]
        own, ends, other, free = (A, u, B, v) if moves_v[c] else (B, v, A, u)
        for k in range(len(u)):
            fixed[k] = own[ends[c], ends[k]]
        _move(fixed, other, free, c, target, weights, conflicts, loads[: len(other)])


class Correspondence:
    """The maps f and g, with their distortion ``max(dis f, dis g, codis)``."""

    def __init__(self, problem: Problem, f: Array, g: Array) -> None:
        self._A, self._B = problem.A, problem.B
        n, m = problem.shape
        # In a random order, the first few couples rule most moves out.
        self._rng = np.random.default_rng(0)
        self._order = self._rng.permutation(n + m)
        self._u, self._v = (
            np.append(*ends)[self._order].astype(np.uint32) for ends in ((np.arange(n), g), (f, np.arange(m)))
        )
        self.distortion = _count_conflicts(self._A, self._B, self._u, self._v, np.inf)[1]

    @property
    def maps(self) -> tuple[Array, Array]:
        back, n = np.argsort(self._order), len(self._A)
        return self._v[back[:n]].astype(np.int64), self._u[back[n:]].astype(np.int64)

    def _reach(self, target: float, patience: int, deadline: Deadline) -> bool:
        """Try to bring the distortion down to `target`. Give up after `patience` idle sweeps in a row."""
        u, v = self._u.copy(), self._v.copy()
        moves_v = self._order < len(self._A)
        conflicts = _count_conflicts(self._A, self._B, u, v, target)[0]
        weights = np.ones(len(u))
        fewest, idle = np.inf, 0
        while total := conflicts.sum():
            if total < _PROGRESS * fewest:
                fewest, idle = total, 0
            else:
                idle += 1
            if idle >= patience or deadline.passed:
                return False
            draws = self._rng.random(min(len(u), _MOST_MOVES))
            _sweep(self._A, self._B, u, v, moves_v, target, weights, conflicts, draws)
        self._u, self._v = u, v
        self.distortion = _count_conflicts(self._A, self._B, u, v, np.inf)[1]
        return True

    def improve(
        self, lower: float, patience: int, deadline: Deadline, shares: Sequence[float] = SHARES
    ) -> Correspondence:
        """Aim lower by a share that shrinks at each failure."""
        for share in shares:
            while not bounds_meet(lower, self.distortion):
                target = max(self.distortion * (1 - share), lower + ZERO / 2)
                if not self._reach(target, patience, deadline):
                    break
        return self
