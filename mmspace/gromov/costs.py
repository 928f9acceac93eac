"""The sums of ``|A[i, k] - B[j, l]| ** p`` from which every Gromov-type objective is made."""

import functools
from collections.abc import Callable

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.gpu.device import device_entries, place, weighted_sum
from mmspace._runtime.numerics.powers import power, power_mean
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.metrics.queries.sets import strips
from mmspace.transport.exact import Plan

Block = Callable[[Array, Array], Array]
_FEW_PAIRS = 600
"""Up to this many, one compiled loop sums a plan's loss sooner than strips do."""
_MOST_WITHOUT_PRODUCTS = 10**5
"""Up to this many terms, squares are summed one by one, and not by a matrix product."""


@helper
def add_powers(value: float, line: Array, weight: float, p: float, out: Array) -> None:
    """``out += weight * |value - line| ** p``. Each usual exponent has a loop that vectorises."""
    if p == 1:
        for j in range(len(out)):
            out[j] += weight * abs(value - line[j])
    elif p == 2:
        for j in range(len(out)):
            out[j] += weight * (value - line[j]) ** 2
    elif p == 3:
        for j in range(len(out)):
            out[j] += weight * abs(value - line[j]) ** 3
    else:
        for j in range(len(out)):
            out[j] += weight * power(abs(value - line[j]), p)


@kernel
def _sum_powers(P: Array, Q: Array, weights: Array, p: float, first: int, out: Array) -> None:
    for start in range(0, len(P), 32):
        for i in range(len(out)):
            for k in range(start, min(start + 32, len(P))):
                add_powers(P[k, first + i], Q[k], weights[k], p, out[i])


def by_products(P: Array, Q: Array, p: float) -> bool:
    """Whether `power_costs` expands the squares into a matrix product."""
    return p == 2 and P.size * Q.shape[1] > _MOST_WITHOUT_PRODUCTS


def power_costs(P: Array, Q: Array, weights: Array, p: float) -> Array:
    """``out[i, j] = sum_k weights[k] |P[k, i] - Q[k, j]| ** p``."""
    out = np.zeros((P.shape[1], Q.shape[1]))
    if by_products(P, Q, p):
        left = np.vstack([-2 * weights[:, None] * P, weights @ P**2, np.ones(len(out))])
        right = np.vstack([Q, np.ones(Q.shape[1]), weights @ Q**2])
        parallel_map(lambda rows: np.matmul(left[:, rows].T, right, out=out[rows]), spans(len(out), 256))
    else:
        P, Q, weights = (np.ascontiguousarray(array) for array in (P, Q, weights))
        parallel_map(
            lambda rows: _sum_powers(P, Q, weights, p, rows.start, out[rows]),
            row_spans(len(out), Q.size, 2**24),
        )
    return out


def linearised_cost(problem: Problem, plan: Plan, p: float) -> Array:
    """``out[i, j] = sum_kl plan[k, l] |A[i, k] - B[j, l]| ** p``: half the gradient of the plan's loss."""
    A, _, B, _ = problem
    pieces = row_spans(len(plan.rows), len(A) + len(B), 2**23) or [slice(0, 0)]
    return functools.reduce(
        np.add, (power_costs(A[plan.rows[s]], B[plan.cols[s]], plan.masses[s], p) for s in pieces)
    )


def add_linearised_cost(problem: Problem, few: Plan, p: float, out: Array) -> None:
    """Add the `linearised_cost` of a few pairs in place."""
    _sum_powers(problem.A[few.rows], problem.B[few.cols], few.masses, p, 0, out)


def dense_linearised_cost(problem: Problem, coupling: Array, p: float) -> Array:
    """`linearised_cost`, for a coupling with many entries."""
    A, _, B, _ = problem
    if p != 2:
        return linearised_cost(problem, Plan.of(coupling, 1e-15 / coupling.size), p)
    return (A**2 @ coupling.sum(axis=1))[:, None] + B**2 @ coupling.sum(axis=0) - 2 * (A @ coupling @ B)


def nearest_maps(problem: Problem, plan: Plan) -> tuple[Array, Array]:
    """The maps that best keep the distances to the pairs of a plan, and then to a sample of their own pairs."""
    for _ in range(3):
        table = linearised_cost(problem, plan, 2)
        f, g = table.argmin(axis=1), table.argmin(axis=0)
        i, j = (np.arange(0, n, n // 64 + 1) for n in problem.shape)
        plan = Plan(np.append(i, g[j]), np.append(f[i], j), np.ones(len(i) + len(j)))
    return f, g


def completed(problem: Problem, f: Array, g: Array) -> tuple[Array, Array]:
    """Two maps, with each image of -1 replaced by the point that best keeps the distances to their other pairs."""
    i, j = np.flatnonzero(f >= 0), np.flatnonzero(g >= 0)
    if len(i) + len(j) == len(f) + len(g):
        return f, g
    known = Plan(np.append(i, g[j]), np.append(f[i], j), np.ones(len(i) + len(j)))
    table = linearised_cost(problem, known, 2)
    return np.where(f < 0, table.argmin(axis=1), f), np.where(g < 0, table.argmin(axis=0), g)


def graph_of(f: Array, masses: Array) -> Plan:
    """The pairs (i, f i)."""
    return Plan(np.arange(len(f)), f, masses)


def flipped(plan: Plan) -> Plan:
    return Plan(plan.cols, plan.rows, plan.masses)


def mismatch(A: Block, B: Block, first: Plan, second: Plan, p: float, cuda: bool = False) -> float:
    """The p-mean of ``|A(i, k) - B(j, l)|`` over pairs (i, j) of `first` and (k, l) of `second`, in strips."""
    near, far = place(first.masses, cuda), place(second.masses, cuda)
    height = device_entries(32) // len(far) if cuda else strips(len(near), len(far))

    def strip(rows: slice) -> tuple[float, float]:
        differences = A(first.rows[rows], second.rows) - B(first.cols[rows], second.cols)
        top = float(np.abs(differences, out=differences).max())
        if p == np.inf or not top:
            return top, 1.0
        differences /= top
        with np.errstate(under="ignore"):
            powers = differences if p == 1 else np.power(differences, p, out=differences)
            return top, weighted_sum(near[rows], powers, far)

    tops, shares = np.array(parallel_map(strip, spans(len(near), height), threaded=not cuda)).T
    return float(tops.max()) if p == np.inf else power_mean(tops, shares, p)


@kernel
def _own_mismatch(A: Array, B: Array, rows: Array, cols: Array, masses: Array, p: float) -> float:
    largest = total = 0.0
    for s in range(len(rows)):
        for t in range(s):
            largest = max(largest, abs(A[rows[s], rows[t]] - B[cols[s], cols[t]]))
    for s in range(len(rows) if largest else 0):
        for t in range(s):
            total += (
                2 * masses[s] * masses[t] * power(abs(A[rows[s], rows[t]] - B[cols[s], cols[t]]) / largest, p)
            )
    return largest * total ** (1 / p)


def plan_mismatch(problem: Problem, first: Plan, p: float, second: Plan | None = None) -> float:
    """`mismatch` on a problem's matrices; of a plan with itself by default."""
    A, _, B, _ = problem
    if second is None and len(first.rows) <= _FEW_PAIRS:
        return _own_mismatch(A, B, *first, float(p))
    return mismatch(
        lambda i, k: A[i].take(k, axis=1), lambda j, k: B[j].take(k, axis=1), first, second or first, p
    )
