"""The fused Gromov-Wasserstein distance."""

from typing import Any

import numpy as np

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.inputs import as_floats, plain
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ArrayLike
from mmspace.alignment.starts.init import InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.bounds import local_costs, third_bound
from mmspace.gromov.coupling import Coupling, Value, concluded
from mmspace.gromov.local.descent import Effort, Loss, local_minima
from mmspace.gromov.multiscale.pair import LargePair, is_large
from mmspace.gromov.multiscale.refine import Refinement, large_coupling
from mmspace.gromov.multiscale.value import large_lower_bound, value_of
from mmspace.gromov.wasserstein import rooted_loss
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space, in_order


def _checked_cost(cost: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    if np.shape(cost := plain(cost)) != (len(X), len(Y)):
        raise ValueError(
            f"cost must have the shape {len(X), len(Y)} of the two spaces; got {np.shape(cost)}."
        )
    if hasattr(cost, "iloc"):
        cost = in_order("the columns of cost", in_order("cost", cost, X).T, Y).T
    cost = as_floats("cost", cost)
    if cost.min() < -1e-6 * cost.max():
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        raise ValueError(
            f"cost must not be negative, but entry ({i}, {j}) is {cost[i, j]}. Subtract its least entry."
        )
    return np.maximum(cost, 0, out=cost)


def _on_one_scale(distances: Unit, linear: Array, alpha: float, p: float) -> tuple[Unit, float]:
    """The unit of the larger term, and the factor that takes the distances into it. `linear` is converted in place."""
    top = float(linear.max())
    units = [distances * Unit(alpha) ** (1 / p)] if alpha else []
    if top:
        units.append(Unit(top) ** (1 / p))
    unit = max(units, key=lambda unit: unit.log2, default=Unit())
    if top:
        linear *= 2.0 ** (Unit(top) / unit**p).log2 / top
    return unit, 2.0 ** (units[0] / unit).log2 if alpha else 0.0


def _between_matrices(
    X: MetricMeasureSpace,
    Y: MetricMeasureSpace,
    cost: Array,
    alpha: float,
    p: float,
    init: Any,
    effort: Effort,
    request: Request,
) -> Coupling:
    matrices = Matrices.of(X, Y, tables=18, merge=False)  # Copies of a point may differ in their costs.
    linear = cost[np.ix_(*matrices.points)]
    A, a, B, b = matrices.problem
    unit, share = _on_one_scale(matrices.unit, linear, alpha, p)
    problem = Problem(share * A, a, share * B, b)
    best = local_minima(Loss(problem, p, linear), Starts(matrices, init), effort)[0]
    value = (rooted_loss(problem, best.plan, p) ** p + best.plan.cost(linear)) ** (1 / p)
    lower = effort.deadline.attempt(lambda: third_bound(problem, local_costs(problem, p) + linear, p), 0.0)
    if best.converged and not alpha:
        lower = value
    return concluded(
        request, Value(value), lower, best.converged, matrices.lift_plan(best.plan), (X, Y), unit
    )


def _between_large(
    pair: LargePair,
    cost: Array,
    alpha: float,
    p: float,
    init: Any,
    effort: Effort,
    request: Request,
    bar: Any,
) -> Coupling:
    x, y = pair.sides
    linear = cost[np.ix_(x.points, y.points)]
    unit, share = _on_one_scale(pair.unit, linear, alpha, p)
    # The steps follow the squares, which are weighted to be as large as the p-th powers typically are.
    typical = float(pair.coarse.problem.A.std() * float(pair.coarse.unit / pair.unit) or 1)
    weight = share**p * typical ** (p - 2)
    plan, converged = large_coupling(
        Refinement(pair, effort, bar, weight, linear), LargeStarts(x.side, y.side, init), p
    )
    distortion, error = value_of(pair, plan, p, effort.deadline)
    value = ((share * distortion) ** p + plan.cost(linear)) ** (1 / p)
    least = max(x.masses @ linear.min(axis=1), y.masses @ linear.min(axis=0))
    lower = ((share * large_lower_bound(pair, p, effort.deadline)) ** p + least) ** (1 / p)
    if error:
        error = error * share * (share * distortion / (value or 1)) ** (p - 1)
    found = Value(value, error)
    return concluded(request, found, lower, converged, pair.lift_plan(plan), (x.space, y.space), unit)


def fused_gromov_wasserstein(
    X: SpaceLike,
    Y: SpaceLike,
    cost: ArrayLike,
    alpha: float = 0.5,
    p: float = 2,
    *,
    init: InitLike = None,
    n_init: int = 3,
    max_iter: int = 1000,
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Coupling:
    """Gromov-Wasserstein with a cost for each pair of points as well, such as the difference of their features.

    This is the p-th root of the least, over couplings T, of

        (1 - alpha) sum T_ij cost_ij + alpha sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p.

    At p = 2, ``value**2`` is the loss of POT's ``fused_gromov_wasserstein2``. The problem is not convex, so the value
    is an upper bound. Massless points are ignored.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    cost : array-like of shape (n, m)
        Not negative, and in distances to the power p. A DataFrame goes by the spaces' labels.
    alpha : float
        The share of the distances, from 0 to 1.
    p : float
        The exponent, at least 1.
    init : InitLike, optional
        One more start, as in `gromov_wasserstein`.
    n_init : int
        The effort, as in `gromov_wasserstein`.
    max_iter : int
        The most steps of a descent.
    tol : float
        A descent stops when a step gains less than this share of the loss.
    time_limit : float, optional
        Seconds after which the bounds so far are returned.
    progress : bool, optional
        Whether to show a bar on large spaces. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Coupling
        The value, a lower bound, and the coupling.

    See Also
    --------
    gromov_wasserstein : The distances alone.

    References
    ----------
    T. Vayer, L. Chapel, R. Flamary, R. Tavenard and N. Courty, "Fused Gromov-Wasserstein distance for structured
    objects", 2020.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.fused_gromov_wasserstein([0, 1], [0, 1], cost=[[4, 0], [0, 4]])
    >>> r.value, r.coupling
    (0.0, array([[0. , 0.5],
           [0.5, 0. ]]))
    """
    request = Request("fused_gromov_wasserstein", time_limit=time_limit)
    X, Y = as_space("X", X), as_space("Y", Y)
    p = check_number("p", p, 1)
    alpha = check_number("alpha", alpha, 0)
    if alpha > 1:
        raise ValueError(f"alpha must be at most 1; got {alpha!r}.")
    effort = Effort.checked(n_init, max_iter, tol, request.deadline)
    cost = _checked_cost(cost, X, Y)
    cost *= 1 - alpha
    with serial_blas():
        if not is_large(X, Y, merge=False):
            return _between_matrices(X, Y, cost, alpha, p, init, effort, request)
        with progress_bar(None, request.name, progress) as bar:
            return _between_large(LargePair(X, Y, merge=False), cost, alpha, p, init, effort, request, bar)
