"""The fused Gromov-Wasserstein distance."""

from typing import Any

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.inputs import as_floats, plain
from mmspace._runtime.proofs import Request, bounds_meet
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.alignment.starts import Starts
from mmspace.gromov.bounds import local_costs, third_bound
from mmspace.gromov.coupling import Coupling
from mmspace.gromov.local.descent import Effort, Loss, local_minima
from mmspace.gromov.wasserstein import rooted_loss
from mmspace.space import MetricMeasureSpace, as_space, in_order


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


def fused_gromov_wasserstein(
    X: Any,
    Y: Any,
    cost: Any,
    alpha: float = 0.5,
    p: float = 2,
    *,
    init: Any = None,
    n_init: int = 3,
    max_iter: int = 1000,
    tol: float = 1e-6,
    time_limit: float | None = None,
) -> Coupling:
    """Gromov-Wasserstein with a cost for each pair of points as well, such as the difference of their features.

    This is the p-th root of the least, over couplings T, of

        (1 - alpha) sum T_ij cost_ij + alpha sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p.

    At p = 2, ``value**2`` is the loss of POT's ``fused_gromov_wasserstein2``. The problem is not convex, so the value
    is an upper bound. Massless points are ignored.

    Parameters
    ----------
    X, Y
        Spaces, or bare points under the Euclidean metric.
    cost
        An (n, m) array that is not negative, in distances to the power p.
    alpha
        The share of the distances, from 0 to 1.
    p
        The exponent, at least 1.
    init, n_init, max_iter, tol, time_limit
        As in `gromov_wasserstein`.

    Returns
    -------
    Coupling
        The value, a lower bound, and the coupling.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.fused_gromov_wasserstein([0, 1], [0, 1], cost=[[4, 0], [0, 4]])
    >>> r.value, r.coupling
    (0.0, array([[0. , 0.5],
           [0.5, 0. ]]))
    """
    request = Request("fused_gromov_wasserstein", time_limit=time_limit)
    X, Y, p = as_space("X", X), as_space("Y", Y), check_number("p", p, 1)
    if (alpha := check_number("alpha", alpha, 0)) > 1:
        raise ValueError(f"alpha must be at most 1; got {alpha!r}.")
    effort = Effort.checked(n_init, max_iter, tol, request.deadline)
    with serial_blas():
        matrices = Matrices.of(X, Y, tables=18, merge=False)  # Copies of a point may differ in their costs.
        linear = (1 - alpha) * _checked_cost(cost, X, Y)[np.ix_(*matrices.points)]
        # Both terms go into the unit of the larger.
        top, (A, a, B, b) = float(linear.max()), matrices.problem
        units = [matrices.unit * Unit(alpha) ** (1 / p)] if alpha else []
        unit = max([*units, *([Unit(top) ** (1 / p)] if top else [])] or [Unit()], key=lambda unit: unit.log2)
        share = 2.0 ** (units[0] / unit).log2 if alpha else 0.0
        problem = Problem(share * A, a, share * B, b)
        if top:
            linear *= 2.0 ** (Unit(top) / unit**p).log2 / top
        best = local_minima(Loss(problem, p, linear), Starts(matrices, init), effort)[0]
        value = (rooted_loss(problem, best.plan, p) ** p + best.plan.cost(linear)) ** (1 / p)
        lower = third_bound(problem, local_costs(problem, p) + linear, p)
    is_exact = bounds_meet(lower, value) or not alpha
    request.conclude(is_exact, converged=best.converged)
    value, lower = map(unit.number, (value, value if is_exact else lower))
    return Coupling(value, lower, is_exact, best.converged or is_exact, matrices.lift_plan(best.plan), X, Y)
