"""The global minimum of the Gromov-Wasserstein loss on small spaces, as an integer program for HiGHS.

At a stationary coupling T, the linearised cost ``Q T`` is ``u_i + v_j + s_ij`` with s >= 0 and s T = 0 (the KKT
conditions), and the loss is ``a u + b v``. One binary variable an entry says which of s and T is zero.
"""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.highs import highs
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem

MOST_ENTRIES = 36
"""The most entries of a coupling for which the program is tried."""
PRECISION = 1e-6
"""The share of a value to which HiGHS can prove it."""
_TOLERANCE = 1e-9
"""HiGHS's tolerances on feasibility and on its relative gap."""
_NEGLIGIBLE = 1e-12
"""What HiGHS takes for 0. Unless that is well below the tolerance, it calls some feasible programs infeasible."""
_CEILING = 100.0
"""Terms are cut at this many times the best known loss, or HiGHS's tolerance on them would swamp that loss."""
_AT_UPPER = 1e3
"""The program's objective is scaled to be this large at the best known loss."""


def is_concave(problem: Problem) -> bool:
    """Whether both metrics have negative type, so that the squared loss is concave on the couplings."""

    def negative(D: Array) -> bool:
        means = D.mean(axis=0)
        return bool(np.linalg.eigvalsh(D - means - means[:, None] + means.mean())[-1] <= 1e-13 * len(D))

    return negative(problem.A) and negative(problem.B)


def global_minimum(
    problem: Problem, p: float, upper: float, deadline: Deadline, boost: float
) -> tuple[Array | None, float]:
    """The best coupling found, and a lower bound on the rooted loss, given that `upper` is attained.

    Cutting terms can only lower the bound. A `boost` to the cut loses less by that, and more to the tolerance.
    """
    from scipy.optimize import LinearConstraint, milp

    A, a, B, b = problem
    n, m = problem.shape
    size = n * m
    with np.errstate(over="ignore", under="ignore"):
        Q = ((np.abs(A[:, None, :, None] - B[None, :, None, :]) / upper) ** p).reshape(size, size)
    top = min(Q.max(), _CEILING * boost)
    Q = np.minimum(Q / top, 1)
    sums = sparse.coo_array(np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))]))
    # The loss is concave around any rectangle of entries, so some minimum fills none.
    corners = np.array(
        [
            np.ravel_multi_index(np.ix_(i, j), (n, m)).ravel()
            for i in itertools.combinations(range(n), 2)
            for j in itertools.combinations(range(m), 2)
        ]
    )
    rectangles = sparse.coo_array((np.ones(corners.size), (np.arange(corners.size) // 4, corners.ravel())))
    masses, eye, inf = np.concatenate([a, b]), np.eye(size), np.inf
    rows: list[tuple[list[Any], Any, Any]] = [
        ([sums, None, None], masses, masses),
        ([eye, -np.diag(np.minimum.outer(a, b).ravel()), None], -inf, 0),
        ([Q, None, -sums.T], 0, inf),
        ([Q, 2 * eye, -sums.T], -inf, 2),
        ([None, rectangles, None], -inf, 3),
        ([None, None, masses[None]], 0, (1 + 1e-3) / top),
    ]
    matrix = sparse.block_array(
        [[None if block is None else sparse.coo_array(block) for block in row[0]] for row in rows]
    )
    heights = [next(block.shape[0] for block in row[0] if block is not None) for row in rows]
    low, high = (
        np.concatenate([np.broadcast_to(row[k], height) for row, height in zip(rows, heights)])
        for k in (1, 2)
    )
    gain = _AT_UPPER * top
    tolerances = dict.fromkeys(
        ("mip_rel_gap", "mip_feasibility_tolerance", "primal_feasibility_tolerance"), _TOLERANCE
    )
    found = highs(
        milp,
        deadline,
        tolerances | {"small_matrix_value": _NEGLIGIBLE},
        c=np.concatenate([np.zeros(2 * size), gain * masses]),
        integrality=np.repeat([0, 1, 0], [size, size, n + m]),
        bounds=(
            np.repeat([0, -1], [2 * size + 1, n + m - 1]),
            np.repeat([1, 0, 2], [2 * size, 1, n + m - 1]),
        ),
        constraints=LinearConstraint(matrix, low, high),
    )
    if found.x is None:
        return None, 0.0
    share = min(found.mip_dual_bound / _AT_UPPER, 1) - 4 * _TOLERANCE * top
    return found.x[:size].reshape(n, m), upper * max(share, 0) ** (1 / p)
