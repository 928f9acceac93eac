"""The Gromov-Wasserstein distance, plain and entropic."""

import math
from typing import Any

import numpy as np

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import GAP, ZERO, Request, bounds_meet
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.starts.init import InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.bounds import lower_bound
from mmspace.gromov.costs import dense_linearised_cost, graph_of, plan_mismatch
from mmspace.gromov.coupling import Coupling, Value, concluded
from mmspace.gromov.local.descent import Effort, Local, Loss, as_coupling, descend, local_minima
from mmspace.gromov.local.moves import MovingMap
from mmspace.gromov.monge import best_map, monge_loss
from mmspace.gromov.multiscale.pair import LargePair, is_large
from mmspace.gromov.multiscale.refine import Refinement, large_coupling
from mmspace.gromov.multiscale.value import large_lower_bound, value_of
from mmspace.gromov.proofs.enumeration import MOST_POINTS
from mmspace.gromov.proofs.quadratic import MOST_ENTRIES, PRECISION, global_minimum, is_concave
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space
from mmspace.transport.entropic import kl, rounded, sinkhorn
from mmspace.transport.exact import Plan, Transport

WEIGHT_RANGE = 200
"""A penalty or regularization is kept within so many powers of 2 of the diameter to the power p."""
_MOST_DENSE = 100_000
"""The most entries of an entropic coupling, unless p = 2."""
_BOOST, _MOST_BOOST = 8, 64
"""The factor by which the integer program's cut is raised after a round that gains nothing, and the most in all."""
_MOST_TO_EXCHANGE = 100
"""Unless p = 2, a bijection of up to this many points is also improved by exchanges."""
_MOST_UNASKED = 8
"""Up to this many points, a concave problem is searched over its bijections even without ``exact=True``."""
_HALVINGS = 10
"""How many lengths an entropic step tries, each half the last."""

_TOO_LARGE = f"takes n m <= {MOST_ENTRIES}, or up to {MOST_POINTS} equal masses a side with p=2, unless its bounds meet"
_TOO_FINE = "cannot prove this value: the masses, or the distances to the power p, span more orders than HiGHS resolves"


def rooted_loss(problem: Problem, plan: Plan, p: float) -> float:
    """A plan's rooted loss. It is summed term by term if affordable, as the short formula cancels near 0."""
    if len(plan.rows) <= max(4 * sum(problem.shape), 1000):
        return plan_mismatch(problem, plan, p)
    coupling = plan.dense(problem.shape)
    return max(float(np.vdot(coupling, dense_linearised_cost(problem, coupling, p))), 0.0) ** (1 / p)


def best_coupling(starts: Starts, p: float, effort: Effort, request: Request) -> tuple[Local, float]:
    """The best coupling found, and a lower bound on the rooted loss if the search gave one."""
    problem = starts.problem
    _, a, _, b = problem
    n, m = problem.shape
    objective = Loss(problem, p)
    if min(n, m) == 1:
        plan = Plan.of(np.outer(a, b))
        return Local(0.0, plan, True), plan_mismatch(problem, plan, p)
    f = effort.deadline.attempt(lambda: starts.isometry, None)
    if f is not None and bounds_meet(0, monge_loss(problem, f, p)):
        return Local(0.0, graph_of(f, a), True), 0.0
    if (
        p == 2
        and n == m <= (MOST_POINTS if request.exact else _MOST_UNASKED)
        and np.ptp([a, b]) <= GAP / n
        and is_concave(problem)
    ):
        # The minimum is at a vertex, and every vertex is a bijection.
        f, lower = best_map(starts, p, request.budget(), effort)
        if f is not None and (starts.given is None or bounds_meet(lower, monge_loss(problem, f, p))):
            return Local(0.0, graph_of(f, a), True), lower
    best = local_minima(objective, starts, effort, keep=1)[0]
    if p != 2 and len(best.plan.rows) == n == m <= _MOST_TO_EXCHANGE:
        # Exchanges see the curvature that a linear step misses.
        f = MovingMap(problem, best.plan.cols, p).exchange_all(effort.deadline)
        best = min(best, descend(objective, graph_of(f, a), effort), key=lambda local: local.loss)
    if request.exact and n * m <= MOST_ENTRIES:
        return _by_integer_program(
            objective, best, lower_bound(starts.matrices, p, effort.deadline), effort, request
        )
    return best, 0.0


def _by_integer_program(
    objective: Loss, best: Local, lower: float, effort: Effort, request: Request
) -> tuple[Local, float]:
    problem, p, _ = objective
    _, a, _, b = problem
    deadline = request.deadline_for_highs()
    upper = rooted_loss(problem, best.plan, p)
    boost = 1.0
    while upper > lower * (1 + PRECISION) + ZERO and boost <= _MOST_BOOST and not deadline.passed:
        found, bound = global_minimum(problem, p, upper, deadline, boost)
        lower = max(lower, bound)
        before = upper
        if found is not None:
            plan = Plan.of(rounded(np.maximum(found, 0) * (found > 1e-9), a, b))
            options = best, Local(0.0, plan, True), descend(objective, plan, effort)
            best = min(options, key=lambda local: rooted_loss(problem, local.plan, p))
        upper = rooted_loss(problem, best.plan, p)
        boost *= 1 if upper < before * (1 - PRECISION) else _BOOST
    return best, min(lower, upper)


def in_problem_units(value: float, matrices: Matrices, p: float) -> float:
    """A weight that is given in distances to the power p."""
    return float(2.0 ** np.clip((Unit(value) / matrices.unit**p).log2, -WEIGHT_RANGE, WEIGHT_RANGE))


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

    def objective(coupling: Array, costs: Array) -> float:
        return float(np.vdot(coupling, costs) + epsilon * kl(coupling, product))

    couplings = (plan.dense(problem.shape) for plan in starts)
    coupling, costs = min(
        ((T, dense_linearised_cost(problem, T, p)) for T in couplings), key=lambda pair: objective(*pair)
    )
    value = objective(coupling, costs)
    for _ in range(effort.max_iter):
        if effort.deadline.passed:
            break
        target = sinkhorn(2 * costs, problem.a, problem.b, epsilon, transport).coupling
        at_target = dense_linearised_cost(problem, target, p)
        for _ in range(_HALVINGS):
            if (after := objective(target, at_target)) <= value:
                break
            target, at_target = (target + coupling) / 2, (at_target + costs) / 2
        else:
            return coupling, True
        gain = value - after
        coupling, costs, value = target, at_target, after
        if gain <= effort.tol * value / 100:
            return coupling, True
    return coupling, False


def _between_matrices(
    X: MetricMeasureSpace,
    Y: MetricMeasureSpace,
    p: float,
    regularization: float,
    init: Any,
    effort: Effort,
    request: Request,
) -> Coupling:
    matrices = Matrices.of(X, Y, tables=16)
    problem = matrices.problem
    epsilon = entropy_weight(regularization, matrices, p)
    starts = Starts(matrices, init)
    request.refuse_early(_TOO_LARGE, size=max(problem.shape), fits=False, is_easy=lambda: starts.is_easy)
    (_, plan, converged), lower = best_coupling(starts, p, effort, request)
    if epsilon:
        given = as_coupling(problem.a, problem.b, starts.given) if starts.given else None
        coupling, converged = _entropic(problem, [plan, given] if given else [plan], p, epsilon, effort)
        plan = Plan.of(coupling)
    value = rooted_loss(problem, plan, p)
    by_highs = request.exact and math.prod(problem.shape) <= MOST_ENTRIES
    if by_highs and bounds_meet(lower * (1 + PRECISION), value):
        lower = value
    elif not bounds_meet(lower, value):
        lower = max(lower, lower_bound(matrices, p, effort.deadline))
    return concluded(
        request,
        Value(value),
        lower,
        converged,
        matrices.lift_plan(plan),
        (X, Y),
        matrices.unit,
        _TOO_FINE if by_highs else _TOO_LARGE,
    )


def _between_large(
    X: MetricMeasureSpace,
    Y: MetricMeasureSpace,
    p: float,
    init: Any,
    effort: Effort,
    request: Request,
    progress: bool | None,
) -> Coupling:
    pair = LargePair(X, Y)
    starts = LargeStarts(pair.x.side, pair.y.side, init)
    sizes = len(pair.x), len(pair.y)
    request.refuse_early(
        _TOO_LARGE, size=max(sizes), fits=False, is_easy=lambda: min(sizes) == 1 or starts.copy is not None
    )
    with progress_bar(None, request.name, progress) as bar:
        plan, converged = large_coupling(Refinement(pair, effort, bar), starts, p)
        found = value_of(pair, plan, p, effort.deadline)
        lower = 0.0 if bounds_meet(0, found.value) else large_lower_bound(pair, p, effort.deadline)
    return concluded(
        request,
        found,
        found.value if min(sizes) == 1 and found.standard_error is None else lower,
        converged,
        pair.lift_plan(plan),
        (X, Y),
        pair.unit,
        _TOO_LARGE,
    )


def gromov_wasserstein_value(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 2,
    *,
    n_init: int = 3,
    max_iter: int = 1000,
    tol: float = 1e-6,
) -> float:
    """The `value` of `gromov_wasserstein`. On small spaces its bound and its sparse plan would cost as much again."""
    X, Y = as_space("X", X), as_space("Y", Y)
    if is_large(X, Y):
        return gromov_wasserstein(X, Y, p, n_init=n_init, max_iter=max_iter, tol=tol).value
    request = Request("gromov_wasserstein")
    p = check_number("p", p, 1)
    with serial_blas():
        matrices = Matrices.of(X, Y, tables=16)
        starts = Starts(matrices)
        best = best_coupling(starts, p, Effort.checked(n_init, max_iter, tol, request.deadline), request)[0]
        request.conclude(False, converged=best.converged)
        return math.ldexp(rooted_loss(starts.problem, best.plan, p), matrices.unit.exponent)


def gromov_wasserstein(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 2,
    regularization: float = 0,
    *,
    init: InitLike = None,
    exact: bool = False,
    n_init: int = 3,
    max_iter: int = 1000,
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Coupling:
    """The least ``(sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p)^(1/p)`` over couplings T, with no factor 1/2.

    The problem is not convex, so the value is the best of several descents. Past about 1200 points a side they go from
    coarse to fine with a sparse plan, and form no matrix. Massless points are ignored.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    p : float
        The exponent, at least 1.
    regularization : float
        The weight of ``KL(T | a b')``, which is added to the unrooted loss. It is in distances to the power p.
        The descent then goes on from the plain solution, on whole matrices, since the coupling is dense.
    init : InitLike, optional
        One more start: an `Alignment`, an earlier result, an index map, a tuple of maps both ways, or a coupling. The
        result is no worse than it, wherever it has a value of its own.
    exact : bool
        Whether to go on to a proof. That takes n m <= 36, or else p = 2 and equally many equal masses under
        metrics of negative type, such as the Euclidean one, where about a dozen points are practical.
    n_init : int
        The effort. With 1, it starts from the product coupling and from the laws of the points' distances. Each more
        adds starts from principal axes, from anchors and from the search of `align`, and restarts near the best.
    max_iter : int
        The most steps of a descent.
    tol : float
        A descent stops when a step gains less than this share of the loss, or on large spaces less than about 0.1%.
    time_limit : float, optional
        Seconds after which the bounds so far are returned.
    progress : bool, optional
        Whether to show a bar on large spaces. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Coupling
        The value, a lower bound, and the coupling that attains the value.

    See Also
    --------
    fused_gromov_wasserstein : With a cost for each pair of points too.
    unbalanced_gromov_wasserstein : With marginals that may give.
    pairwise : Between every two of many spaces.

    References
    ----------
    F. Mémoli, "Gromov-Wasserstein distances and the metric approach to object matching", 2011.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_wasserstein([0, 1, 3], [7, 9, 10])
    >>> r.value, r.is_exact, r.coupling.argmax(axis=1)
    (0.0, True, array([2, 1, 0]))
    """
    request = Request("gromov_wasserstein", exact, time_limit)
    X, Y = as_space("X", X), as_space("Y", Y)
    p = check_number("p", p, 1)
    effort = Effort.checked(n_init, max_iter, tol, request.deadline)
    if check_number("regularization", regularization, 0) and exact:
        raise ValueError(f"exact=True solves the plain problem; got regularization={regularization!r}.")
    with serial_blas():
        if is_large(X, Y) and not regularization:
            return _between_large(X, Y, p, init, effort, request, progress)
        return _between_matrices(X, Y, p, regularization, init, effort, request)
