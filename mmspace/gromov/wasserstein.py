"""The Gromov-Wasserstein distance, plain and entropic."""

from typing import Any

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.proofs import GAP, ZERO, Request, bounds_meet
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.alignment.starts import Starts
from mmspace.gromov.bounds import local_costs, third_bound
from mmspace.gromov.costs import dense_field, graph_of, plan_mismatch
from mmspace.gromov.coupling import Coupling
from mmspace.gromov.local.descent import Effort, Local, Loss, as_coupling, descend, local_minima
from mmspace.gromov.local.moves import MovingMap
from mmspace.gromov.monge import best_map, monge_loss
from mmspace.gromov.proofs.enumeration import MOST_POINTS
from mmspace.gromov.proofs.quadratic import MOST_ENTRIES, PRECISION, global_minimum, is_concave
from mmspace.space import as_space
from mmspace.transport.entropic import kl, rounded, sinkhorn
from mmspace.transport.exact import Plan, Transport

_MOST_DENSE = 100_000
_MOST_BOOST = 64


_TOO_LARGE = f"takes n m <= {MOST_ENTRIES}, or up to {MOST_POINTS} equal masses a side with p=2, unless its bounds meet"
_TOO_FINE = "cannot prove this value: the masses, or the distances to the power p, span more orders than HiGHS resolves"


def rooted_loss(problem: Problem, plan: Plan, p: float) -> float:
    """Term by term where that is affordable, because the short formula for squares cancels near 0."""
    if len(plan.rows) <= max(4 * sum(problem.shape), 1000):
        return plan_mismatch(problem, plan, p)
    coupling = plan.dense(problem.shape)
    return max(float(np.vdot(coupling, dense_field(problem, coupling, p))), 0.0) ** (1 / p)


def best_coupling(starts: Starts, p: float, effort: Effort, request: Request) -> tuple[Local, float]:
    """The best coupling found, and a lower bound on the rooted loss."""
    problem = starts.problem
    (n, m), (_, a, _, b), objective = problem.shape, problem, Loss(problem, p)
    if min(n, m) == 1:
        plan = Plan.of(np.outer(a, b))
        return Local(0.0, plan, True), plan_mismatch(problem, plan, p)
    if (f := starts.isometry) is not None and bounds_meet(0, monge_loss(problem, f, p)):
        return Local(0.0, graph_of(f, a), True), 0.0
    if (
        p == 2
        and n == m <= (MOST_POINTS if request.exact else 8)
        and np.ptp([a, b]) <= GAP / n
        and is_concave(problem)
    ):
        # The minimum is at a vertex, and every vertex is a bijection.
        f, lower = best_map(starts, p, request.budget(), effort)
        if f is not None and (starts.given is None or bounds_meet(lower, monge_loss(problem, f, p))):
            return Local(0.0, graph_of(f, a), True), lower
    best, lower = local_minima(objective, starts, effort)[0], third_bound(problem, local_costs(problem, p), p)
    if len(best.plan.rows) == n == m <= 100:  # Exchanges see the curvature that a linear step misses.
        moving = MovingMap(problem, best.plan.cols, p)
        best = min(
            best,
            descend(objective, graph_of(moving.exchange_all(effort.deadline), a), effort),
            key=lambda local: local.loss,
        )
    return (
        _by_integer_program(objective, best, lower, effort, request)
        if request.exact and n * m <= MOST_ENTRIES
        else (best, lower)
    )


def _by_integer_program(
    objective: Loss, best: Local, lower: float, effort: Effort, request: Request
) -> tuple[Local, float]:
    (_, a, _, b), p, deadline = (problem := objective.problem), objective.p, request.deadline_for_highs()
    upper, boost = rooted_loss(problem, best.plan, p), 1.0
    while upper > lower * (1 + PRECISION) + ZERO and boost <= _MOST_BOOST and not deadline.passed:
        found, bound = global_minimum(problem, p, upper, deadline, boost)
        lower, before = max(lower, bound), upper
        if found is not None:
            plan = Plan.of(rounded(np.maximum(found, 0) * (found > 1e-9), a, b))
            options = best, Local(0.0, plan, True), descend(objective, plan, effort)
            best = min(options, key=lambda local: rooted_loss(problem, local.plan, p))
        upper = rooted_loss(problem, best.plan, p)
        boost *= 1 if upper < before * (1 - PRECISION) else 8
    return best, min(lower, upper)


def in_problem_units(value: float, matrices: Matrices, p: float) -> float:
    """A weight that is given in distances to the power p."""
    return float(2.0 ** np.clip((Unit(value) / matrices.unit**p).log2, -200, 200))


def entropy_weight(regularization: float, matrices: Matrices, p: float) -> float:
    """`regularization` in the problem's units. It makes couplings dense, so it is refused on large problems."""
    if not regularization:
        return 0.0
    if p != 2 and np.prod(matrices.problem.shape) > _MOST_DENSE:
        raise ValueError(
            f"With regularization and p={p:g}, each step sums over all pairs of pairs, so n m may be at most "
            f"{_MOST_DENSE}; got {' x '.join(map(str, matrices.problem.shape))}. Use p=2, or regularization=0."
        )
    return in_problem_units(regularization, matrices, p)


def _entropic(
    problem: Problem, starts: list[Plan], p: float, epsilon: float, effort: Effort
) -> tuple[Array, bool]:
    """Each step solves the entropic problem for the loss's gradient. It is halved if it would go uphill."""
    transport, product = Transport(problem.a, problem.b), np.outer(problem.a, problem.b)

    def objective(coupling: Array, field: Array) -> float:
        return float(np.vdot(coupling, field) + epsilon * kl(coupling, product))

    couplings = (plan.dense(problem.shape) for plan in starts)
    coupling, field = min(
        ((T, dense_field(problem, T, p)) for T in couplings), key=lambda pair: objective(*pair)
    )
    value = objective(coupling, field)
    for _ in range(effort.max_iter):
        if effort.deadline.passed:
            break
        target = sinkhorn(2 * field, problem.a, problem.b, epsilon, transport).coupling
        at_target = dense_field(problem, target, p)
        for _ in range(10):
            if (after := objective(target, at_target)) <= value:
                break
            target, at_target = (target + coupling) / 2, (at_target + field) / 2
        else:
            return coupling, True
        coupling, field, value, gain = target, at_target, after, value - after
        if gain <= effort.tol * value / 100:
            return coupling, True
    return coupling, False


def gromov_wasserstein(
    X: Any,
    Y: Any,
    p: float = 2,
    regularization: float = 0,
    *,
    init: Any = None,
    exact: bool = False,
    n_init: int = 3,
    max_iter: int = 1000,
    tol: float = 1e-6,
    time_limit: float | None = None,
) -> Coupling:
    """The least ``(sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p)^(1/p)`` over couplings T, with no factor 1/2.

    The problem is not convex. The value is the best of several descents from the candidates of `align`, and the lower
    bound is Mémoli's third. Massless points are ignored.

    Parameters
    ----------
    regularization
        The weight of ``KL(T | a b')``, which is added to the unrooted loss. It is in distances to the power p.
        The descent then goes on from the plain solution.
    init
        One more start: an `Alignment`, an earlier result, an index map, a tuple of maps both ways, or a coupling. The
        result is no worse than it, wherever it has a value of its own.
    exact
        Whether to go on to a proof. That takes n m <= 36, or else p = 2 and equally many equal masses under
        metrics of negative type, such as the Euclidean one, where about a dozen points are practical.
    n_init
        How many of the anchor search's starts are run on large spaces. Small ones get eight times as many.
    max_iter, tol
        A descent stops after this many steps, or when a step gains less than this share.
    time_limit
        Seconds after which the bounds so far are returned.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_wasserstein([0, 1, 3], [7, 9, 10])
    >>> r.value, r.is_exact, r.coupling.argmax(axis=1)
    (0.0, True, array([2, 1, 0]))
    """
    request = Request("gromov_wasserstein", exact, time_limit)
    X, Y, p = as_space("X", X), as_space("Y", Y), check_number("p", p, 1)
    effort = Effort.checked(n_init, max_iter, tol, request.deadline)
    if check_number("regularization", regularization, 0) and exact:
        raise ValueError(f"exact=True solves the plain problem; got regularization={regularization!r}.")
    with serial_blas():
        matrices = Matrices.of(X, Y, tables=16)
        problem = matrices.problem
        epsilon = entropy_weight(regularization, matrices, p)
        starts = Starts(matrices, init)
        (_, plan, converged), lower = best_coupling(starts, p, effort, request)
        if epsilon:
            given = starts.given and as_coupling(problem, starts.given)
            coupling, converged = _entropic(problem, [plan, given] if given else [plan], p, epsilon, effort)
            plan = Plan.of(coupling)
        value = rooted_loss(problem, plan, p)
    by_highs = exact and np.prod(problem.shape) <= MOST_ENTRIES
    is_exact = bounds_meet(lower * (1 + PRECISION * by_highs), value)
    request.conclude(is_exact, _TOO_FINE if by_highs else _TOO_LARGE, converged=converged)
    value, lower = map(matrices.unit.number, (value, value if is_exact else lower))
    return Coupling(value, lower, is_exact, converged or is_exact, matrices.lift_plan(plan), X, Y)
