"""Bounds on the fewest balls that cover a space.

The balls are the rows of a symmetric sparse matrix of ones, so the points of ball i are also the balls that hold point
i. Small covers are found by local search with row weighting (Gao, Yao, Weise and Li, 2015). The lower bound is
Lagrangian, with multipliers from the primal-dual method of Chambolle and Pock on the linear program.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.types import Array

# The effort, which `benchmarks/constructions.py` set. Work is counted in entries of the matrix that are read.
_DUAL_STEPS, _DUAL_WORK = 400, 2e8
_ROUNDS = 16
"""The local search looks at the clock so many times."""
_SWAPS_A_POINT, _SWAP_WORK = 4, 10_000_000
"""A round ends after so many swaps for each point, or so much work."""

INTEGRALITY = 1e-6
"""A bound that passes a whole number by less than this is not rounded up."""


def _packing(balls: sparse.csr_array) -> int:
    """How many points, taken in turn, share no ball. On a line, that is the covering number."""
    used, count = np.zeros(balls.shape[0], dtype=bool), 0
    for holders in np.split(balls.indices, balls.indptr[1:-1]):
        if not used[holders].any():
            used[holders] = True
            count += 1
    return count


def dual_bound(balls: sparse.csr_array, upper: int, deadline: Deadline) -> int:
    """A lower bound on the size of a cover, from a Lagrange multiplier for each point.

    If the multipliers in each ball sum to at most 1, their total is such a bound. Where some balls hold more, either
    their excess is taken off the total, or all multipliers are scaled down.
    """
    steps = 1 / np.diff(balls.indptr)
    shares = multipliers = steps
    bound = _packing(balls)
    for _ in range(min(_DUAL_STEPS, int(_DUAL_WORK / (2 * balls.nnz)))):
        if bound >= upper or deadline.passed:
            break
        excess, total = balls @ multipliers - 1, multipliers.sum()
        mended = max(total - np.maximum(excess, 0).sum(), total / (1 + excess.max(initial=0)))
        bound = max(bound, math.ceil(mended - INTEGRALITY))
        before, shares = shares, np.clip(shares + steps * excess, 0, 1)
        multipliers = np.maximum(multipliers + steps * (1 - balls @ (2 * shares - before)), 0)
    return bound


class _Set(NamedTuple):
    """The members are ``items[:size[0]]``, and ``items[places[i]]`` is i."""

    items: Array
    places: Array
    size: Array

    @classmethod
    def of(cls, n: int, size: int) -> _Set:
        return cls(np.arange(n), np.arange(n), np.array([size]))


@helper
def _toggle(members: _Set, item: int) -> None:
    joins = members.places[item] >= members.size[0]
    edge = members.size[0] if joins else members.size[0] - 1
    other, place = members.items[edge], members.places[item]
    members.items[edge], members.items[place] = item, other
    members.places[item], members.places[other] = edge, place
    members.size[0] += 1 if joins else -1


class _Search(NamedTuple):
    """Some `chosen` balls, and the points that they leave `bare`.

    A ball's score is the weight that would be covered if it were chosen, or that would be bared if it were dropped.
    """

    starts: Array
    points: Array
    chosen: _Set
    bare: _Set
    weights: Array
    scores: Array
    counts: Array
    """How many chosen balls hold each point."""
    owners: Array
    """The sum of those balls' numbers, which names the ball when there is just one."""
    changed: Array
    """When each ball was last chosen or dropped."""


@helper
def _span(search: _Search, i: int) -> slice:
    """Where ball i lies in `points`."""
    return slice(search.starts[i], search.starts[i + 1])


@helper
def _flip(search: _Search, ball: int, sign: int, now: int) -> int:
    """Choose a ball (sign 1) or drop it (sign -1), which leaves its own score as it is. Return the work."""
    work, score = 0, search.scores[ball]
    for point in search.points[_span(search, ball)]:
        if sign < 0:
            search.counts[point] -= 1
            search.owners[point] -= ball
        if search.counts[point] == 0:
            _toggle(search.bare, point)
            for other in search.points[_span(search, point)]:
                search.scores[other] -= sign * search.weights[point]
            work += search.starts[point + 1] - search.starts[point]
        elif search.counts[point] == 1:
            search.scores[search.owners[point]] -= sign * search.weights[point]
        if sign > 0:
            search.counts[point] += 1
            search.owners[point] += ball
    _toggle(search.chosen, ball)
    search.scores[ball], search.changed[ball] = score, now
    return work + search.starts[ball + 1] - search.starts[ball]


@helper
def _best(search: _Search, balls: Array, sign: int, since: int) -> int:
    """The ball with the largest ``sign * score``, and then the longest rest. Those changed `since` then come last."""
    best, key = balls[0], (False, 0, 0)
    for k in range(len(balls)):
        ball = balls[k]
        rival = (search.changed[ball] < since, sign * search.scores[ball], -search.changed[ball])
        if k == 0 or rival > key:
            best, key = ball, rival
    return best


@kernel
def _swap(search: _Search, draws: Array, start: int, work: int, best: Array, size: int) -> int:
    """Make one swap for each random draw, or until the work is done. The least cover is kept in ``best[:size]``.

    The search begins by covering the points in turn. Each cover that it meets then loses one ball.
    """
    chosen, bare = search.chosen, search.bare
    for point in range(len(best) if start == 1 else 0):
        if search.counts[point] == 0:
            _flip(search, _best(search, search.points[_span(search, point)], 1, start), 1, 0)
    for step in range(len(draws)):
        now = start + step
        if bare.size[0] == 0 and chosen.size[0] < size:
            size = chosen.size[0]
            for k in range(size):
                best[k] = chosen.items[k]
        if work < 0 or chosen.size[0] == 0:
            break
        was_cover = bare.size[0] == 0
        work -= chosen.size[0] + _flip(
            search, _best(search, chosen.items[: chosen.size[0]], -1, now - 1), -1, now
        )
        if not was_cover:
            point = bare.items[int(draws[step] * bare.size[0])]
            work -= _flip(search, _best(search, search.points[_span(search, point)], 1, now), 1, now)
            # A point that stays bare grows heavier, which leads the search out of a local minimum.
            for point in bare.items[: bare.size[0]]:
                search.weights[point] += 1
                for ball in search.points[_span(search, point)]:
                    search.scores[ball] += 1
                work -= search.starts[point + 1] - search.starts[point]
    return size


def small_cover(balls: sparse.csr_array, lower: int, deadline: Deadline) -> Array:
    """The centres of the smallest cover found. The search ends early if that has only `lower` balls."""
    n, starts = balls.shape[0], balls.indptr.astype(np.int64)
    counters = np.zeros((3, n), dtype=np.int64)
    weights = np.ones(n, dtype=np.int64)
    search = _Search(
        starts,
        balls.indices.astype(np.int64),
        _Set.of(n, 0),
        _Set.of(n, n),
        weights,
        np.diff(starts),
        *counters,
    )
    rng = np.random.default_rng(0)
    best, size = np.arange(n), n
    swaps = _SWAPS_A_POINT * n
    for turn in range(_ROUNDS):
        if size <= lower or deadline.passed:
            break
        size = _swap(search, rng.random(swaps), 1 + turn * swaps, _SWAP_WORK, best, size)
    return best[:size]
