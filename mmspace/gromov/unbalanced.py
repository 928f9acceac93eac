"""The unbalanced Gromov-Wasserstein divergence.

Write T = m P, with P of mass 1, and ``H(P) = loss(P) + 2 rho (KL(P1 | a) + KL(P2 | b))``. The best m is
``exp(-H / (4 rho))``, and the objective is then ``2 rho (1 - m^2)``. So only H is minimised.
"""

import math
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.proofs import Request, bounds_meet
from mmspace._runtime.rows import stratified
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.alignment.starts import Starts
from mmspace.gromov.costs import dense_field, field
from mmspace.gromov.coupling import Coupling
from mmspace.gromov.local.descent import Effort, Loss, descend
from mmspace.gromov.wasserstein import best_coupling, entropy_weight, in_problem_units, rooted_loss
from mmspace.space import as_space
from mmspace.transport.entropic import kl, unbalanced_sinkhorn
from mmspace.transport.exact import Plan


class _Solver:
    def __init__(self, problem: Problem, p: float, rho: float, effort: Effort) -> None:
        self.problem, self.p, self.rho, self.effort = problem, p, rho, effort

    def penalties(self, P: Array) -> float:
        return 2 * self.rho * max(kl(P.sum(axis=1), self.problem.a) + kl(P.sum(axis=0), self.problem.b), 0.0)

    def value(self, P: Array) -> float:
        return rooted_loss(self.problem, Plan.of(P, 1e-30), self.p) ** self.p + self.penalties(P)

    def entropic(
        self, costs: Array, epsilon: float, tol: float, *, thinned: bool = False
    ) -> tuple[Array, Array, bool]:
        """Solve the entropic problem for each field in turn. Return the coupling, its field, and convergence."""
        _, a, _, b = self.problem
        potentials, before = np.zeros(len(b)), np.inf
        for _ in range(self.effort.max_iter):
            P = unbalanced_sinkhorn(costs, a, b, epsilon, self.rho, potentials)
            costs = (
                field(self.problem, _drawn(P), self.p) if thinned else dense_field(self.problem, P, self.p)
            )
            value = np.vdot(P, costs) + self.penalties(P) + 2 * epsilon * kl(P, np.outer(a, b))
            if value >= before * (1 - tol):
                return P, costs, True
            before = value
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

        (A, a, B, b), (i, j, masses) = self.problem, plan
        if len(i) > max(4 * (len(a) + len(b)), 1000):
            return plan.dense(self.problem.shape)
        Q, root = (
            np.abs(A[np.ix_(i, i)] - B[np.ix_(j, j)]) ** self.p,
            np.sqrt(np.maximum(masses, 0.1 / len(i))),
        )

        def objective(z: Array) -> tuple[float, Array]:
            w = softmax(np.log(masses) + z / root) + 1e-300
            loss, logs = Q @ w, np.log(np.bincount(i, w)[i] / a[i]) + np.log(np.bincount(j, w)[j] / b[j])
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


def default_penalty(mean_distance: float, p: float) -> float:
    return mean_distance**p / 10


def _drawn(P: Array) -> Plan:
    """A stratified sample of a coupling's entries."""
    size = 2 * sum(P.shape)
    picks, counts = np.unique(stratified(np.cumsum(P), size), return_counts=True)
    return Plan(picks // P.shape[1], picks % P.shape[1], counts / size)


def unbalanced_gromov_wasserstein(
    X: Any,
    Y: Any,
    p: float = 2,
    regularization: float = 0,
    *,
    init: Any = None,
    penalty: float | None = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
) -> Coupling:
    """Gromov-Wasserstein with the marginals penalised rather than fixed, so that outliers may be left out.

    This is the p-th root of the least, over all T >= 0 with marginals T1 and T2, of

        sum T_ij T_kl |d(x_i, x_k) - d(y_j, y_l)|^p + penalty (KL(T1 x T1 | a x a) + KL(T2 x T2 | b x b)).

    The value is an upper bound. Without regularization, it is at most that of `gromov_wasserstein`.

    Parameters
    ----------
    penalty
        In distances to the power p. The default is the two spaces' mean distance to that power, over 10.
    regularization
        The weight of ``KL(T x T | (a x b) x (a x b))``, in the same unit.
    init, max_iter, tol
        As in `gromov_wasserstein`.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.unbalanced_gromov_wasserstein([0, 1, 3], [0, 1, 3, 50], penalty=0.1)
    >>> r.coupling.argmax(axis=1), bool(r.coupling[:, 3].sum() < 1e-6)
    (array([0, 1, 2]), True)
    """
    request = Request("unbalanced_gromov_wasserstein")
    X, Y, p = as_space("X", X), as_space("Y", Y), check_number("p", p, 1)
    effort = Effort(max_iter=check_integer("max_iter", max_iter), tol=check_number("tol", tol, 0))
    with serial_blas():
        matrices = Matrices.of(X, Y, tables=16)
        A, a, B, b = problem = matrices.problem
        rho = default_penalty((a @ A @ a + b @ B @ b) / 2 or 1.0, p)
        if penalty is not None:
            rho = in_problem_units(check_number("penalty", penalty), matrices, p)
        epsilon = entropy_weight(check_number("regularization", regularization, 0), matrices, p)
        solver, starts = _Solver(problem, p, rho, effort), Starts(matrices, init)
        best = best_coupling(starts, p, effort, request)[0]
        given = [starts.given] if starts.given else []
        P, converged = best.plan.dense(problem.shape), best.converged
        if not (isometric := bounds_meet(0, rooted_loss(problem, best.plan, p))):
            found, thinned = [P, *map(solver.reweighted, [best.plan, *given])], p != 2 and P.size > 2500
            width = max(min(solver.value(P), rho) / 10, 1e-12)
            for start in best.plan, *given, *starts.inside(4 if P.size <= 10**4 else 1):
                blurred, costs, _ = solver.entropic(
                    Loss(problem, p).field(start), width, 1e-3, thinned=thinned
                )
                found.append(solver.sharpened(blurred, costs))
            P = min(found, key=solver.value)
        entropy = 0.0
        if epsilon:
            P, _, converged = solver.entropic(dense_field(problem, P, p), epsilon, tol)

            def entropy_of(P: Array) -> float:
                return 2 * epsilon * kl(P, np.outer(a, b))

            P = min(
                [P, *(plan.dense(problem.shape) for plan in given)],
                key=lambda P: solver.value(P) + entropy_of(P),
            )
            entropy = entropy_of(P)
        H = solver.value(P) if epsilon or not isometric else 0.0
    log_mass = -(H + entropy) / (4 * rho + 2 * epsilon)
    total = math.exp(2 * log_mass) * (H + 4 * rho * log_mass) - 2 * rho * math.expm1(2 * log_mass)
    request.conclude(False, converged=converged)
    value = max(total, 0.0) ** (1 / p)
    return Coupling(
        matrices.unit.number(value),
        0.0,
        bounds_meet(0, value),
        converged,
        matrices.lift_plan(Plan.of(math.exp(log_mass) * P)),
        X,
        Y,
    )
