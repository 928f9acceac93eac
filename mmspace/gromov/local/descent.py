"""Local minima of the Gromov-Wasserstein loss by conditional gradients, from the anchor search's starts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.alignment.anchors import search_anchors
from mmspace.alignment.matrices import Problem
from mmspace.gromov.costs import dense_field, field, power_costs
from mmspace.metrics.landmarks import farthest_points
from mmspace.transport.exact import Plan, Transport

_COARSE = 160
_SMALL = 2500


class Effort(NamedTuple):
    n_init: int = 3
    max_iter: int = 1000
    tol: float = 1e-6
    deadline: Deadline = Deadline()


class Local(NamedTuple):
    """A coupling and its loss, which is not rooted."""

    loss: float
    plan: Plan
    converged: bool


def descend(problem: Problem, start: Array | Plan, p: float, effort: Effort) -> Local:
    """Frank-Wolfe steps with an exact line search, from the plan that is cheapest under `start` or its field."""
    transport = Transport(problem.a, problem.b)
    plan = transport.solve(field(problem, start, p) if isinstance(start, Plan) else start)
    coupling = vertex = plan.dense(problem.shape)
    gradient = at_vertex = field(problem, plan, p)
    loss, converged = plan.cost(gradient), False
    for _ in range(effort.max_iter):
        if converged or effort.deadline.passed:
            break
        plan = transport.solve(gradient)
        slope = plan.cost(gradient) - loss
        if converged := slope > -1e-15 - 1e-12 * loss:
            break
        before, vertex = vertex, plan.dense(problem.shape)
        change = np.nonzero(vertex != before)
        if len(change[0]) < len(plan.rows):
            at_vertex = at_vertex + field(
                problem, Plan(change[0], change[1], vertex[change] - before[change]), p
            )
        else:
            at_vertex = field(problem, plan, p)
        curvature = plan.cost(at_vertex) - loss - 2 * slope
        step = 1.0 if curvature <= -slope else -slope / curvature
        if step == 1:
            coupling, gradient = vertex, at_vertex
        else:
            coupling, gradient = (
                coupling + step * (vertex - coupling),
                gradient + step * (at_vertex - gradient),
            )
        gain = -step * (2 * slope + step * curvature)
        loss, converged = loss - gain, gain <= effort.tol * loss
    return Local(max(loss, 0.0), Plan.of(coupling), converged)


def _ranked(found: Iterable[Local]) -> list[Local]:
    """Best first, with one of each loss."""
    ranked = sorted(found, key=lambda local: local.loss)
    return [b for a, b in zip([None, *ranked], ranked) if a is None or b.loss > a.loss * (1 + 1e-9)]


def _coarse(D: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Spread-out points, their matrix and their Voronoi masses."""
    chosen, rows = farthest_points(
        lambda i: D[i], int((D @ weights).argmax()), min(max(len(D) // 4, 64), _COARSE)
    )
    labels = rows.argmin(axis=0)
    labels[chosen] = np.arange(len(chosen))
    return chosen, D[np.ix_(chosen, chosen)], np.bincount(labels, weights)


def anchor_plans(problem: Problem, count: int, *, whole: bool = True) -> list[Plan]:
    """The anchor search's distinct partial matchings."""
    found = search_anchors(*problem, count, width=256 if count <= 32 else 768, whole=whole)
    return [Plan(a.sources, a.images, np.full(len(a.images), 1 / len(a.images))) for a in found]


def annealed(problem: Problem, likeness: Array) -> Array:
    """Costs for a start, from blurred couplings that sharpen slowly. Under heavy noise it beats the anchors.

    `likeness` is a cost for each pair on its own.
    """

    def standardised(costs: Array) -> Array:
        costs = costs - costs.mean(axis=0) - costs.mean(axis=1, keepdims=True) + costs.mean()
        return costs / (costs.std() or 1)

    costs = likeness = standardised(likeness)
    for temperature in np.geomspace(0.7, 0.3, 30):
        total = costs + likeness
        K, t = np.exp(np.maximum((total.min(axis=1, keepdims=True) - total) / temperature, -100)), problem.b
        for _ in range(6):
            s = problem.a / (K @ t)
            t = problem.b / (s @ K)
        costs = standardised(dense_field(problem, K * s[:, None] * t, 2))
    return costs


def _screened(problem: Problem, anchors: list[Plan], effort: Effort) -> list[Plan]:
    """The best few starts, by their descent between coarse copies of the two spaces."""
    (i, A, a), (j, B, b) = _coarse(problem.A, problem.a), _coarse(problem.B, problem.b)

    def run(start: Plan) -> Local:
        costs = power_costs(
            problem.A[np.ix_(start.rows, i)], problem.B[np.ix_(start.cols, j)], start.masses, 2
        )
        return descend(Problem(A, a, B, b), costs, 2, effort._replace(max_iter=50, tol=1e-4))

    best = _ranked(parallel_map(run, anchors))[: effort.n_init]
    return [Plan(i[local.plan.rows], j[local.plan.cols], local.plan.masses) for local in best]


def local_minima(
    problem: Problem, p: float, effort: Effort, anchors: list[Plan] | None = None, costs: Array | None = None
) -> list[Local]:
    """Distinct local minima, best first. `costs` gives one more start.

    The product coupling is always among the starts, so the result is no worse than plain conditional gradients.
    """
    A, a, B, b = problem
    size = len(a) * len(b)
    anchors = anchors or anchor_plans(problem, 8 * effort.n_init)
    starts = anchors if size <= 2 * _COARSE**2 else [anchors[0], *_screened(problem, anchors, effort)]
    tasks: list[Plan | Array] = [-np.outer(A @ a, B @ b), *([] if costs is None else [costs]), *starts]

    def run(start: Plan | Array, q: float = 2) -> Local:
        return descend(problem, start, q, effort)

    found = _ranked(parallel_map(run, tasks, threaded=size > 10**4))
    if p != 2:  # Squares are far cheaper, and their minima are near those of other powers.
        kept = (
            found
            if size <= _SMALL
            else [local for local in found[: effort.n_init] if local.loss <= 1.2 * found[0].loss]
        )
        found = _ranked(parallel_map(lambda local: run(local.plan, p), kept, threaded=size > 10**4))
    rng = np.random.default_rng(0)
    for _ in range(min(size // 4, 16 * effort.n_init) if size <= _SMALL else 0):
        # Restart from a few of the best pairs and one at random.
        best, picks = found[0].plan, rng.integers(len(found[0].plan.rows), size=rng.integers(4))
        rows, cols = (np.append(side[picks], rng.integers(n)) for side, n in zip(best, problem.shape))
        found = _ranked([*found, run(Plan(rows, cols, np.ones(len(rows))), p)])
    return found
