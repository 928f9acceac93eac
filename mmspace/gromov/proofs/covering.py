"""Whether any correspondence has distortion at most t, by backtracking with arc consistency.

A node of the search is a list of the pairs (i, j) that are still allowed. It branches on the row or column
that has the fewest, and drops each pair that could not be completed to cover all the others.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.proofs import Budget
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem

MOST_PAIRS = 10_000
"""The most pairs of points among which a proof is sought."""
_GOING, _FOUND, _NONE = range(3)
_FIRST_WORK, _MOST_WORK = 10**5, 3 * 10**7
"""The work between two looks at the budget starts at no less than the first, and doubles up to the second."""


class _Stack(NamedTuple):
    """At depth d, ``pairs[d, :sizes[d]]`` are allowed and ``chosen[:d]`` are taken. Column j is line n + j."""

    pairs: Array
    sizes: Array
    chosen: Array
    covered: Array
    depth: Array


@helper
def _prune(A: Array, B: Array, t: float, pairs: Array, size: int, covered: Array, seen: Array) -> int:
    """Drop the pairs that are compatible with nothing in some uncovered line. Return how many are left."""
    n, wanted, before = len(A), 0, size + 1
    for line in range(len(covered)):
        wanted += covered[line] == 0
    while 0 < size < before:
        before, s = size, 0
        while s < size:
            x, y, met = A[pairs[s, 0]], B[pairs[s, 1] - n], 0
            for line in range(len(covered)):
                seen[line] = covered[line] > 0
            for k in range(size):
                i, j = pairs[k, 0], pairs[k, 1]
                if abs(x[i] - y[j - n]) <= t:
                    met += 2 - seen[i] - seen[j]
                    seen[i] = seen[j] = 1
                    if met == wanted:
                        break
            if met == wanted:
                s += 1
            else:
                size -= 1
                pairs[s, 0], pairs[s, 1] = pairs[size, 0], pairs[size, 1]
    return size


@kernel
def _advance(A: Array, B: Array, t: float, stack: _Stack, work: int) -> int:
    n = len(A)
    pairs, sizes, chosen, covered, depth = stack
    counts = np.empty(len(covered), dtype=np.int64)
    while work > 0:
        d = depth[0]
        work -= sizes[d] ** 2 + 100
        here = pairs[d]
        size = sizes[d] = _prune(A, B, t, here, sizes[d], covered, counts)
        counts[:] = 0
        for k in range(size):
            counts[here[k, 0]] += 1
            counts[here[k, 1]] += 1
        line = -1
        for k in range(len(covered)):
            if covered[k] == 0 and (line < 0 or counts[k] < counts[line]):
                line = k
        if line < 0:
            return _FOUND
        if counts[line] == 0:
            if d == 0:
                return _NONE
            depth[0] = d - 1
            covered[chosen[d - 1, 0]] -= 1
            covered[chosen[d - 1, 1]] -= 1
            continue
        s = 0
        while here[s, 0] != line and here[s, 1] != line:
            s += 1
        # The pair leaves this node's list now, so that it is gone when the search comes back.
        i, j = chosen[d, 0], chosen[d, 1] = here[s, 0], here[s, 1]
        here[s, 0], here[s, 1] = here[size - 1, 0], here[size - 1, 1]
        sizes[d] = size - 1
        covered[i] += 1
        covered[j] += 1
        count = 0
        for k in range(size - 1):
            x, y = here[k, 0], here[k, 1]
            pairs[d + 1, count, 0], pairs[d + 1, count, 1] = x, y
            count += not (covered[x] and covered[y]) and abs(A[i, x] - B[j - n, y - n]) <= t
        sizes[d + 1], depth[0] = count, d + 1
    return _GOING


def find_correspondence(problem: Problem, t: float, budget: Budget) -> tuple[Array, Array] | None:
    """Maps f and g of distortion at most t. None means that there are none, unless the budget is spent."""
    A, _, B, _ = problem
    n, m = problem.shape
    reserve(8 * (n + m + 1) * n * m, f"Searching the correspondences of {n} and {m} points")
    allowed = np.argwhere(np.abs(A.max(axis=1)[:, None] - B.max(axis=1)) <= t) + np.array([0, n])
    lists = np.zeros((n + m + 1, len(allowed) + 1, 2), dtype=np.int32)
    stack = _Stack(
        lists,
        np.zeros(n + m + 1, dtype=np.int64),
        np.zeros((n + m, 2), dtype=np.int32),
        np.zeros(n + m, dtype=np.int64),
        np.zeros(1, dtype=np.int64),
    )
    lists[0, :-1], stack.sizes[0] = allowed, len(allowed)
    state = _GOING
    work = max(_FIRST_WORK, len(allowed) ** 2)
    while state == _GOING and budget.allows(work):
        state = _advance(A, B, t, stack, work)
        work = max(min(2 * work, _MOST_WORK), work)
    if state != _FOUND:
        return None
    i, j = stack.chosen[: stack.depth[0]].T
    f, g = np.empty(n, dtype=np.int64), np.empty(m, dtype=np.int64)
    f[i], g[j - n] = j - n, i
    return f, g
