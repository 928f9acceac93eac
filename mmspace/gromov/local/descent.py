"""Local minima of the Gromov-Wasserstein loss by conditional gradients, from the starts that `alignment` gives."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Problem
from mmspace.alignment.starts import Starts
from mmspace.gromov.costs import dense_field, field, power_costs
from mmspace.metrics.landmarks import farthest_points
from mmspace.transport.entropic import rounded
from mmspace.transport.exact import Plan, Transport

_COARSE = 160
_SMALL = 2500


class Effort(NamedTuple):
    n_init: int = 3
    max_iter: int = 1000
    tol: float = 1e-6
    deadline: Deadline = Deadline()

    @classmethod
    def checked(cls, n_init: int, max_iter: int, tol: float, deadline: Deadline) -> "Effort":
        return cls(
            check_integer("n_init", n_init),
            check_integer("max_iter", max_iter),
            check_number("tol", tol, 0),
            deadline,
        )


class Loss(NamedTuple):
    """The unrooted loss of a coupling, plus its `linear` cost where the loss is fused."""

    problem: Problem
    p: float
    linear: Array | None = None

    def field(self, plan: Plan) -> Array:
        """Half the gradient at a plan. A pair of pairs bears half of each one's linear cost."""
        many = self.p == 2 and len(plan.rows) > 2 * sum(self.problem.shape)
        table = (
            dense_field(self.problem, plan.dense(self.problem.shape), 2)
            if many
            else field(self.problem, plan, self.p)
        )
        if self.linear is not None:
            table += (plan.masses.sum() * self.linear + plan.cost(self.linear)) / 2
        return table


class Local(NamedTuple):
    """A coupling and its loss, which is not rooted."""

    loss: float
    plan: Plan
    converged: bool


def as_coupling(problem: Problem, plan: Plan) -> Plan | None:
    """The plan, if it has the problem's marginals. A small error, such as an iterative solver leaves, is mended."""
    sides = zip((plan.rows, plan.cols), (problem.a, problem.b))
    error = sum(
        np.abs(np.bincount(points, plan.masses, len(masses)) - masses).sum() for points, masses in sides
    )
    if error > 1e-3:
        return None
    return plan if error < 1e-13 else Plan.of(rounded(plan.dense(problem.shape), problem.a, problem.b))


def descend(objective: Loss, start: Array | Plan, effort: Effort) -> Local:
    """Frank-Wolfe steps with an exact line search.

    A coupling is started from as it is. Any other start gives way to the cheapest coupling under it or its field.
    """
    problem = objective.problem
    transport = Transport(problem.a, problem.b)
    if isinstance(start, Plan):
        plan = as_coupling(problem, start) or transport.solve(objective.field(start))
    else:
        plan = transport.solve(start)
    coupling = vertex = plan.dense(problem.shape)
    gradient = at_vertex = objective.field(plan)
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
            at_vertex = at_vertex + objective.field(
                Plan(change[0], change[1], vertex[change] - before[change])
            )
        else:
            at_vertex = objective.field(plan)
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


def _screened(objective: Loss, anchors: list[Plan], effort: Effort) -> list[Plan]:
    """The best few starts, by their descent between coarse copies of the two spaces."""
    problem, linear = objective.problem, objective.linear
    (i, A, a), (j, B, b) = _coarse(problem.A, problem.a), _coarse(problem.B, problem.b)
    coarse = Loss(Problem(A, a, B, b), 2, None if linear is None else linear[np.ix_(i, j)])

    def run(start: Plan) -> Local:
        costs = power_costs(
            problem.A[np.ix_(start.rows, i)], problem.B[np.ix_(start.cols, j)], start.masses, 2
        )
        return descend(coarse, costs, effort._replace(max_iter=50, tol=1e-4))

    best = _ranked(parallel_map(run, anchors))[: effort.n_init]
    return [Plan(i[local.plan.rows], j[local.plan.cols], local.plan.masses) for local in best]


def local_minima(objective: Loss, starts: Starts, effort: Effort) -> list[Local]:
    """Distinct local minima, best first. The best is no worse than plain conditional gradients, or than `init`."""
    problem, p, linear = objective
    size, squares = (
        len(problem.a) * len(problem.b),
        objective if linear is not None else objective._replace(p=2),
    )

    def from_each(objective: Loss, tasks: Sequence[Plan | Array]) -> list[Local]:
        return _ranked(
            parallel_map(lambda start: descend(objective, start, effort), tasks, threaded=size > 10**4)
        )

    anchors = starts.anchored((4 if starts.searched else 8) * effort.n_init)
    if size > 2 * _COARSE**2:
        anchors = [anchors[0], *_screened(objective, anchors, effort)]
    plain = (
        [starts.independent]
        if linear is None
        else [objective._replace(p=2).field(Plan.of(np.outer(problem.a, problem.b))), linear]
    )
    found = from_each(squares, [*plain, *starts.searched, *anchors])
    if squares.p != p:  # Squares are far cheaper, and their minima are near those of other powers.
        kept = (
            found
            if size <= _SMALL
            else [local for local in found[: effort.n_init] if local.loss <= 1.2 * found[0].loss]
        )
        found = from_each(objective, [local.plan for local in kept])
    if starts.given:
        found = _ranked([*found, descend(objective, starts.given, effort)])
    rng = np.random.default_rng(0)
    for _ in range(min(size // 4, 16 * effort.n_init) if size <= _SMALL else 0):
        # Restart from a few of the best pairs and one at random.
        best, picks = found[0].plan, rng.integers(len(found[0].plan.rows), size=rng.integers(4))
        rows, cols = (np.append(side[picks], rng.integers(n)) for side, n in zip(best, problem.shape))
        found = _ranked(
            [
                *found,
                descend(
                    objective, objective.field(Plan(rows, cols, np.full(len(rows), 1 / len(rows)))), effort
                ),
            ]
        )
    return found
