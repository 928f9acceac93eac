"""The unbalanced Gromov-Wasserstein divergence.

Write T = m P, with P of mass 1, and ``H(P) = loss(P) + 2 rho (KL(P1 | a) + KL(P2 | b))``. The best m is
``exp(-H / (4 rho))``, and the objective is then ``2 rho (1 - m^2)``. So only H is minimised.
"""

import math
from typing import Any

import numpy as np

from mmspace._runtime.numerics.rows import stratified_sample
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request, bounds_meet
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.starts.init import InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.costs import dense_linearised_cost, linearised_cost
from mmspace.gromov.coupling import Coupling, Value, concluded
from mmspace.gromov.local.descent import Effort, Loss, descend
from mmspace.gromov.multiscale.pair import Cells, LargePair, is_large
from mmspace.gromov.multiscale.refine import Found, Refinement, large_coupling, spread_over_points
from mmspace.gromov.multiscale.value import value_of
from mmspace.gromov.wasserstein import (
    WEIGHT_RANGE,
    best_coupling,
    entropy_weight,
    in_problem_units,
    rooted_loss,
)
from mmspace.space import SpaceLike, as_space
from mmspace.transport.entropic import kl, unbalanced_sinkhorn
from mmspace.transport.exact import Plan
from mmspace.transport.splitting import any_coupling

_NO_MASS = 1e-30
"""Entries of a coupling that are lighter than this are dropped."""
_MOST_UNTHINNED = 2500
"""Unless p = 2, a coupling with more entries than this is linearised at a sample of them."""
_MOST_FOR_MORE_STARTS = 10**4
"""A coupling of up to this many entries gets four anchored starts, and a larger one gets one."""
_ROUNDING = 1e-14
"""A divergence of the marginals up to this is rounding."""
_CELL_REACH = 3
"""An ordinary point lies within so many times the median distance from the centre of its cell."""
_DROPPED = 0.1
"""A point that keeps under this share of its mass is an outlier."""
_ROUGH_TOL = 1e-3
"""The entropic descent from a start stops when a step gains less than this share."""


class _Solver:
    def __init__(self, problem: Problem, p: float, rho: float, effort: Effort) -> None:
        self.problem, self.p, self.rho, self.effort = problem, p, rho, effort

    def penalties(self, P: Array) -> float:
        return 2 * self.rho * max(kl(P.sum(axis=1), self.problem.a) + kl(P.sum(axis=0), self.problem.b), 0.0)

    def value(self, P: Array) -> float:
        return rooted_loss(self.problem, Plan.of(P, _NO_MASS), self.p) ** self.p + self.penalties(P)

    def entropic(
        self, costs: Array, epsilon: float, tol: float, *, thinned: bool = False
    ) -> tuple[Array, Array, bool]:
        """Solve the entropic problem at each linearisation in turn. Return the coupling, its costs, and convergence."""
        _, a, _, b = self.problem
        potentials, before = np.zeros(len(b)), np.inf
        for _ in range(self.effort.max_iter):
            P = unbalanced_sinkhorn(costs, a, b, epsilon, self.rho, potentials)
            if thinned:
                costs = linearised_cost(self.problem, _drawn(P), self.p)
            else:
                costs = dense_linearised_cost(self.problem, P, self.p)
            value = np.vdot(P, costs) + self.penalties(P) + 2 * epsilon * kl(P, np.outer(a, b))
            if value >= before * (1 - tol):
                return P, costs, True
            before = value
            if self.effort.deadline.passed:
                break
        return P, costs, False

    def sharpened(self, P: Array, costs: Array) -> Array:
        """A sparse coupling with the marginals of P, whose masses are then adjusted."""
        A, _, B, _ = self.problem
        u, v = (np.maximum(P.sum(axis=axis), 1e-300) for axis in (1, 0))
        return self.reweighted(
            descend(Loss(Problem(A, u, B, v), self.p), costs, self.effort._replace(tol=1e-4)).plan
        )

    def reweighted(self, plan: Plan) -> Array:
        """The best masses on the entries of a plan, by L-BFGS on their logarithms."""
        from scipy.optimize import minimize
        from scipy.special import softmax

        A, a, B, b = self.problem
        i, j, masses = plan
        if len(i) > max(4 * (len(a) + len(b)), 1000):
            return plan.dense(self.problem.shape)
        Q = np.abs(A[np.ix_(i, i)] - B[np.ix_(j, j)]) ** self.p
        root = np.sqrt(np.maximum(masses, 0.1 / len(i)))

        def objective(z: Array) -> tuple[float, Array]:
            w = softmax(np.log(masses) + z / root) + 1e-300
            loss = Q @ w
            logs = np.log(np.bincount(i, w)[i] / a[i]) + np.log(np.bincount(j, w)[j] / b[j])
            slopes = 2 * loss + 2 * self.rho * logs
            return w @ (loss + 2 * self.rho * logs) / self.rho, w * (slopes - w @ slopes) / (root * self.rho)

        found = minimize(
            objective,
            np.zeros(len(i)),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 100, "ftol": 1e-13, "gtol": 1e-9},
        )
        return Plan(i, j, softmax(np.log(masses) + found.x / root)).dense(self.problem.shape)

    def best(self, starts: Starts, request: Request) -> tuple[Array, bool, bool]:
        """The best coupling of mass 1 without entropy, whether it has converged, and whether it is an isometry."""
        problem, p = self.problem, self.p
        best = best_coupling(starts, p, self.effort, request)[0]
        found = [best.plan.dense(problem.shape)]
        plans = [best.plan, starts.given] if starts.given else [best.plan]
        if bounds_meet(0, rooted_loss(problem, best.plan, p)):
            return found[0], True, True

        def search() -> bool:
            found.extend(map(self.reweighted, plans))
            thinned = p != 2 and found[0].size > _MOST_UNTHINNED
            width = max(min(self.value(found[0]), self.rho) / 10, 1e-12)
            count = 4 if found[0].size <= _MOST_FOR_MORE_STARTS else 1
            for start in *plans, *starts.inside(count), *starts.without_outliers(2):
                blurred, costs, _ = self.entropic(
                    Loss(problem, p).linearised_cost(start), width, _ROUGH_TOL, thinned=thinned
                )
                found.append(self.sharpened(blurred, costs))
            return best.converged

        converged = self.effort.deadline.attempt(search, False)
        return min(found, key=self.value), converged, False

    def smoothed(self, P: Array, given: Plan | None, epsilon: float) -> tuple[Array, float, bool]:
        """The entropic coupling from P, its entropy term, and whether it has converged."""
        problem = self.problem

        def entropy(P: Array) -> float:
            return 2 * epsilon * kl(P, np.outer(problem.a, problem.b))

        P, _, converged = self.entropic(dense_linearised_cost(problem, P, self.p), epsilon, self.effort.tol)
        P = min(
            [P, *([given.dense(problem.shape)] if given else [])], key=lambda P: self.value(P) + entropy(P)
        )
        return P, entropy(P), converged


def _at_best_mass(
    H: float, rho: float, p: float, entropy: float = 0.0, epsilon: float = 0.0
) -> tuple[float, float]:
    """The best mass for a coupling of mass 1, and the rooted objective there, without its entropy."""
    log_mass = -(H + entropy) / (4 * rho + 2 * epsilon)
    total = math.exp(2 * log_mass) * (H + 4 * rho * log_mass) - 2 * rho * math.expm1(2 * log_mass)
    return math.exp(log_mass), max(total, 0.0) ** (1 / p)


def _penalty(matrices: Matrices, penalty: float | None, p: float) -> float:
    if penalty is not None:
        if (Unit(penalty) / matrices.unit**p).log2 < -WEIGHT_RANGE:
            raise ValueError(
                f"penalty={penalty:g} is lost beside the diameter to the power p={p:g}, which is over 1e60 times as "
                "large. Lower p, raise the penalty, or pass normalized() spaces."
            )
        return in_problem_units(penalty, matrices, p)
    return default_penalty(
        float(np.mean([z.masses @ z.eccentricities for z in matrices.summaries])) or 1.0, p
    )


def _kept_shares(own: Cells, ends: Array, masses: Array, p: float, rho: float) -> Array:
    """The share of each point's mass that a plan between cells keeps. One far from its centre pays for that too."""
    beyond = np.maximum(own.distances - _CELL_REACH * np.median(own.distances), 0)
    shares = np.bincount(ends, masses, len(own.masses)) / own.masses
    return shares[own.labels] * np.exp(-(beyond**p) / rho)


def _with_cell_masses(masses: Array, labels: Array, totals: Array) -> Array:
    return masses * (totals / np.maximum(np.bincount(labels, masses), 1e-300))[labels]


def _between_large(
    pair: LargePair, p: float, penalty: float | None, init: Any, effort: Effort, request: Request, bar: Any
) -> Coupling:
    """The coarse spaces say how much of each cell is kept. The plan is then refined with those marginals."""
    x, y = pair.sides
    coarse = pair.coarse
    refinement = Refinement(pair, effort, bar)
    solver = _Solver(coarse.problem, p, _penalty(coarse, penalty, p), effort)
    rho = solver.rho * float((coarse.unit / pair.unit) ** p)
    starts = LargeStarts(x.side, y.side, init)
    found = [large_coupling(refinement, starts, p)]
    if not effort.deadline.passed:
        cells = pair.between_cells(Plan.of(solver.best(Starts(coarse), request)[0], 1e-14))
        anchors = pair.between_centres(cells)
        kept = [_kept_shares(own, ends, cells.masses, p, rho) for own, ends in zip(pair.cells, cells)]
        a, b = (
            _with_cell_masses(z.masses * shares, own.labels, np.bincount(ends, cells.masses, len(own.masses)))
            for z, own, ends, shares in zip(pair.sides, pair.cells, cells, kept)
        )
        found.append(refinement.descend(anchors, spread_over_points(pair, cells, (a, b))))
        if min(shares.min() for shares in kept) < _DROPPED:
            # The cells' shares are noisy. If outliers are all that differs, the rest should keep their own masses.
            a, b = (z.masses * (shares >= _DROPPED) for z, shares in zip(pair.sides, kept))
            found.append(refinement.descend(anchors, any_coupling(a / a.sum(), b / b.sum())))
    if starts.given:
        found.append(Found(starts.given, True))

    def scored(plan: Plan) -> tuple[float, Value]:
        loss = value_of(pair, plan, p, effort.deadline)
        penalties = sum(
            kl(np.bincount(ends, plan.masses, len(z)), z.masses) for z, ends in zip(pair.sides, plan)
        )
        return loss.value**p + 2 * rho * penalties * (penalties > _ROUNDING), loss

    (H, loss), (plan, converged) = min(
        ((scored(one.plan), one) for one in found), key=lambda option: option[0][0]
    )
    mass, value = _at_best_mass(H, rho, p)
    error = loss.standard_error
    if error:
        error = error * mass**2 * (loss.value / (value or 1)) ** (p - 1)
    plan = plan._replace(masses=mass * plan.masses)
    return concluded(
        request, Value(value, error), 0.0, converged, pair.lift_plan(plan), (x.space, y.space), pair.unit
    )


def default_penalty(mean_distance: float, p: float) -> float:
    return mean_distance**p / 10


def _drawn(P: Array) -> Plan:
    """A stratified sample of a coupling's entries."""
    picks, shares = stratified_sample(P.ravel(), 2 * sum(P.shape))
    return Plan(picks // P.shape[1], picks % P.shape[1], shares)


def unbalanced_gromov_wasserstein(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 2,
    regularization: float = 0,
    *,
    init: InitLike = None,
    penalty: float | None = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Coupling:
    """Gromov-Wasserstein with the marginals penalised rather than fixed, so that outliers may be left out.

    This is the p-th root of the least, over all T >= 0 with marginals T1 and T2, of

        sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p + penalty (KL(T1 x T1 | a x a) + KL(T2 x T2 | b x b)).

    The value is an upper bound. Without regularization, it is at most that of `gromov_wasserstein`.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    p : float
        The exponent, at least 1.
    regularization : float
        The weight of ``KL(T x T | (a x b) x (a x b))``, in distances to the power p. It makes the coupling dense.
    init : InitLike, optional
        One more start, as in `gromov_wasserstein`.
    penalty : float, optional
        In distances to the power p. The default is the two spaces' mean distance to that power, over 10.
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
        The value and the coupling, whose mass may be below 1. No lower bound is known, so `lower` is 0.

    See Also
    --------
    gromov_wasserstein : With fixed marginals.

    References
    ----------
    T. Séjourné, F.-X. Vialard and G. Peyré, "The unbalanced Gromov Wasserstein distance", 2021.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.unbalanced_gromov_wasserstein([0, 1, 3], [0, 1, 3, 50], penalty=0.1)
    >>> r.coupling.argmax(axis=1), bool(r.coupling[:, 3].sum() < 1e-6)
    (array([0, 1, 2]), True)
    """
    request = Request("unbalanced_gromov_wasserstein", time_limit=time_limit)
    X, Y = as_space("X", X), as_space("Y", Y)
    p = check_number("p", p, 1)
    effort = Effort(
        max_iter=check_integer("max_iter", max_iter),
        tol=check_number("tol", tol, 0),
        deadline=request.deadline,
    )
    check_number("regularization", regularization, 0)
    penalty = None if penalty is None else check_number("penalty", penalty)
    with serial_blas():
        if is_large(X, Y) and not regularization:
            with progress_bar(None, request.name, progress) as bar:
                return _between_large(LargePair(X, Y), p, penalty, init, effort, request, bar)
        matrices = Matrices.of(X, Y, tables=16)
        solver = _Solver(matrices.problem, p, _penalty(matrices, penalty, p), effort)
        epsilon = entropy_weight(regularization, matrices, p)
        starts = Starts(matrices, init)
        P, converged, is_copy = solver.best(starts, request)
        entropy = 0.0
        if epsilon:
            P, entropy, converged = solver.smoothed(P, starts.given, epsilon)
        mass, value = _at_best_mass(
            solver.value(P) if epsilon or not is_copy else 0.0, solver.rho, p, entropy, epsilon
        )
    return concluded(
        request,
        Value(value),
        0.0,
        converged,
        matrices.lift_plan(Plan.of(mass * P, mass * _NO_MASS)),
        (X, Y),
        matrices.unit,
    )
