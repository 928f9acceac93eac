"""The Frank-Wolfe method for the Gromov-Wasserstein loss, compiled, for any number of starts in one call.

The loss is ``<Q T, T> + <linear, T>``, where ``(Q T)[i, j] = sum_kl T[k, l] |A[i, k] - B[j, l]| ** p``. Each step
solves a transport problem for the gradient, from the last step's tree, and searches the line to that vertex exactly.
At p = 2 the terms that the marginals fix are left out of Q, so that it is one matrix product.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.costs import add_powers
from mmspace.transport.simplex import WHOLE, Tree, first_tree, improve

_COSTS, _GRADIENT, _VERTEX, _AT_VERTEX = range(4)
"""The working tables: the transport problem, Q at the coupling, the last vertex, and Q at that."""
_START, _STEP, _LAST_SIZE, _IS_PLANTED = range(4)
"""The counters: which start is being run, its steps, the entries of its last vertex, and whether it has a tree."""
_KEPT_PAIRS = 10
"""A restart keeps at most this many pairs of the best coupling."""

_WORK = 10**8
"""The entries that are priced or multiplied between two looks at the clock."""


@helper
def _normalise(gradient: Array, linear: Array, out: Array) -> None:
    """Half the gradient of the whole loss, scaled into the simplex's range."""
    largest = 1e-300
    for k in range(len(out)):
        out[k] = gradient[k] + (linear[k] / 2 if len(linear) else 0.0)
    for k in range(len(out)):
        largest = max(largest, abs(out[k]))
    for k in range(len(out)):
        out[k] *= 1 / largest


@helper
def _changes(
    tree: Tree, vertex: Array, ends: Array, count: int, changed: Array, amounts: Array
) -> tuple[int, int]:
    """Move `vertex`, whose `count` entries are at `ends`, to the tree's plan. Return its entries and the changes."""
    n, size, entries = len(vertex), 0, 0
    for k in range(count):
        changed[0, k], changed[1, k] = ends[0, k], ends[1, k]
        amounts[k] = vertex[ends[0, k], ends[1, k]]
        vertex[ends[0, k], ends[1, k]] = 0
    for node in range(1, len(tree.flow)):
        if tree.flow[node] > 4e-16 * WHOLE:
            parent: Any = np.int64(tree.parent[node])
            i, j = ends[0, entries], ends[1, entries] = min(node, parent), max(node, parent) - n
            vertex[i, j] = tree.flow[node] / WHOLE
            entries += 1
    # An entry that has kept its mass is marked by its sign.
    for k in range(count):
        i, j = changed[0, k], changed[1, k]
        if abs(vertex[i, j] - amounts[k]) < 1e-15:
            vertex[i, j] = -vertex[i, j]
        else:
            changed[0, size], changed[1, size], amounts[size] = i, j, -amounts[k]
            size += 1
    for k in range(entries):
        i, j = ends[0, k], ends[1, k]
        if vertex[i, j] > 0:
            changed[0, size], changed[1, size], amounts[size] = i, j, vertex[i, j]
            size += 1
        vertex[i, j] = abs(vertex[i, j])
    return entries, size


@helper
def _cost(table: Array, vertex: Array, ends: Array, count: int) -> float:
    total = 0.0
    for k in range(count if len(table) else 0):
        total += vertex[ends[0, k], ends[1, k]] * table[ends[0, k], ends[1, k]]
    return total


@helper
def _blend(table: Array, target: Array, step: float) -> None:
    for k in range(len(table)):
        table[k] = target[k] if step == 1 else table[k] + step * (target[k] - table[k])


@kernel
def _add_gradient(A: Array, B: Array, p: float, ends: Array, masses: Array, count: int, out: Array) -> None:
    """``out += Q T``, for the plan with these entries."""
    if p == 2 and count:
        left, right = np.empty((count, len(A))), np.empty((count, len(B)))
        for k in range(count):
            for i in range(len(A)):
                left[k, i] = -2 * masses[k] * A[ends[0, k], i]
            for j in range(len(B)):
                right[k, j] = B[ends[1, k], j]
        product, flat = np.dot(left.T, right).reshape(-1), out.reshape(-1)
        for k in range(len(flat)):
            flat[k] += product[k]
    for first in range(0, count if p != 2 else 0, 32):
        for i in range(len(A)):
            for k in range(first, min(first + 32, count)):
                add_powers(A[ends[0, k], i], B[ends[1, k]], masses[k], p, out[i])


@functools.cache
def _restart_draws(count: int) -> Array:
    return np.random.default_rng(0).random((count, 3, _KEPT_PAIRS))


@helper
def _position_of_largest(values: Array) -> int:
    best = 0
    for k in range(len(values)):
        best = k if values[k] > values[best] else best
    return best


@helper
def _restart_pairs(couplings: Array, results: Array, draws: Array, ends: Array, masses: Array) -> int:
    """Write a few pairs of the best of `couplings`, and return how many. Where points are few, two are random."""
    _, n, m = couplings.shape
    best, count = 0, min(_KEPT_PAIRS, max(n, m) // 4 + 2)
    for k in range(len(couplings)):
        best = k if results[k, 0] < results[best, 0] else best
    for k in range(count):
        ends[0, k], masses[k] = int(draws[0, k] * n), 1.0
        is_random = k < 2 and count < _KEPT_PAIRS
        ends[1, k] = int(draws[1, k] * m) if is_random else _position_of_largest(couplings[best, ends[0, k]])
    return int(draws[2, 0] * count) + 1 if count < _KEPT_PAIRS else count


@helper
def _mean_square(A: Array, a: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        row = 0.0
        for k in range(len(a)):
            row += A[i, k] * A[i, k] * a[k]
        total += a[i] * row
    return total


@kernel
def _advance(
    A: Array, a: Array, B: Array, b: Array, p: float, linear: Array, max_iter: int, tol: float,
    starts: Array, draws: Array, results: Array, tables: Array, links: Array, flow: Array, height: Array, ends: Array,
    counters: Array, work: int,
) -> None:  # fmt: skip
    """Go on for about `work`. Each of `starts` turns from costs into a coupling; the last few are restarts.

    Its row of `results` is its loss, its linear cost, and whether it has converged.
    """
    tree = Tree(links[0], links[1], links[2], links[3], flow, height)
    flat = tables.reshape(len(tables), -1)
    changed, amounts = np.empty((2, 2 * len(flow)), np.int64), np.empty(2 * len(flow))
    size = flat.shape[1]
    costs, vertex, at_vertex = tables[_COSTS], tables[_VERTEX], tables[_AT_VERTEX]
    offset = _mean_square(A, a) + _mean_square(B, b) if p == 2 else 0.0
    while counters[_START] < len(starts) and work > 0:
        coupling, result = starts[counters[_START]].reshape(-1), results[counters[_START]]
        if not counters[_IS_PLANTED]:
            restart = counters[_START] - len(starts) + len(draws)
            if restart >= 0:
                count = _restart_pairs(starts[: counters[_START]], results, draws[restart], changed, amounts)
                _add_gradient(A, B, p, changed, amounts, count, starts[counters[_START]])
            _normalise(coupling, coupling[:0], flat[_COSTS])
            planted = first_tree(costs, a, b)
            for node in range(len(flow)):
                links[0, node] = planted[0][node]
                links[2, node] = planted[2][node]
                links[3, node] = planted[3][node]
                flow[node] = planted[4][node]
            vertex[:], at_vertex[:] = 0, 0
            counters[_STEP], counters[_LAST_SIZE], counters[_IS_PLANTED] = 0, 0, 1
        is_last = max_iter < 0  # Time is up, and any coupling will do.
        if not (is_last or improve(costs, tree, _WORK // len(b) + 1)):
            return
        count, n_changes = _changes(tree, vertex, ends, counters[_LAST_SIZE], changed, amounts)
        counters[_LAST_SIZE] = count
        work = work - size * (20 + n_changes // (16 if p == 2 else 1))
        own_linear = _cost(linear, vertex, ends, count)
        step, converged = 1.0, False
        # Along the line the loss is ``loss + 2 slope t + curvature t^2``.
        slope = (
            offset + _cost(tables[_GRADIENT], vertex, ends, count) + (own_linear + result[1]) / 2 - result[0]
        )
        if counters[_STEP] and slope > -1e-15 - 1e-12 * result[0]:
            converged = True
        else:
            _add_gradient(A, B, p, changed, amounts, 0 if is_last else n_changes, at_vertex)
            loss = np.inf if is_last else offset + _cost(at_vertex, vertex, ends, count) + own_linear
            if counters[_STEP]:
                curvature = loss - result[0] - 2 * slope
                step = 1.0 if curvature <= -slope else -slope / curvature
                loss = result[0] + step * (2 * slope + step * curvature)
                converged = result[0] - loss <= tol * loss
            result[0], result[1] = loss, result[1] + step * (own_linear - result[1])
            _blend(coupling, flat[_VERTEX], step)
            _blend(flat[_GRADIENT], flat[_AT_VERTEX], step)
            _normalise(flat[_GRADIENT], linear.reshape(-1), flat[_COSTS])
        counters[_STEP] += 1
        if converged or counters[_STEP] > max_iter:
            result[2] = converged
            counters[_START] += 1
            counters[_IS_PLANTED] = 0


def frank_wolfe(
    problem: Problem,
    p: float,
    linear: Array | None,
    tables: Sequence[Array] | Array,
    restarts: int,
    max_iter: int,
    tol: float,
    deadline: Deadline,
) -> tuple[Array, list[float], list[bool]]:
    """Descend from the cheapest coupling under each table of costs, and then `restarts` times near the best so far.

    Return the local minima, their losses, and which have converged. At the deadline, at least the first start has
    become a coupling, though its loss may be unknown and so infinite. The starts that have not are left out.
    """
    n, m = problem.shape
    size = n + m
    starts = np.zeros((len(tables) + restarts, n, m))
    starts[: len(tables)] = tables
    results, counters = np.zeros((len(starts), 3)), np.zeros(4, np.int64)
    fixed = *problem, float(p), np.empty((0, 0)) if linear is None else linear
    tree = np.zeros((4, size), np.uint32), np.empty(size, np.int64), np.empty(size)
    work = np.zeros((4, n, m)), *tree, np.empty((2, size), np.int64), counters
    state = starts, _restart_draws(restarts), results, *work
    _advance(*fixed, max_iter, tol, *state, _WORK)
    while counters[_START] < len(starts) and not deadline.passed:
        _advance(*fixed, max_iter, tol, *state, _WORK)
    done = counters[_START]
    if counters[_IS_PLANTED] and counters[_STEP]:  # The start in progress is already a coupling.
        done += 1
    if not done:
        _advance(*fixed, -1, tol, *state, 1)
    losses, _, converged = results[: max(done, 1)].T.tolist()
    return starts, [max(loss, 0.0) for loss in losses], list(map(bool, converged))
