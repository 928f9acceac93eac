"""Lower bounds on the distortion of a correspondence, which is twice the Gromov-Hausdorff distance."""

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import bounds_meet
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Problem


@helper
def _reach(S: Array, T: Array, worst: float, limit: float) -> float:
    """The larger of `worst` and the farthest that sorted S lies from sorted T. It stops at `limit`."""
    j = len(T) - 1
    for i in range(len(S) - 1, -1, -1):
        while j and T[j - 1] >= S[i]:
            j -= 1
        worst = max(worst, min(abs(T[j] - S[i]), abs(T[max(j - 1, 0)] - S[i])))
        if worst >= limit:
            break
    return worst


@kernel
def _least_alike(rows: Array, others: Array, guesses: Array, bound: float) -> float:
    """The larger of `bound` and the farthest that a row is from all `others`, in Hausdorff distance on the line."""
    for i in range(len(rows)):
        least = np.inf
        for k in range(len(others)):
            other = others[(guesses[i] + k) % len(others)]
            least = min(least, _reach(other, rows[i], _reach(rows[i], other, 0.0, least), least))
            if least <= bound:
                break
        bound = max(bound, least)
    return bound


def lower_bound(problem: Problem, f: Array, g: Array, upper: float, deadline: Deadline) -> float:
    """On the distortion. Partners have nearly the same sets of distances, and so nearly the same eccentricity."""
    A, B = np.sort(problem.A), np.sort(problem.B)
    bound = abs(A.max() - B.max())
    for rows, others, guesses in (A, B, f), (B, A, g):
        for piece in spans(len(rows), 2**27 // others.size):
            if deadline.passed or bounds_meet(bound, upper):
                return bound
            bound = _least_alike(rows[piece], others, guesses[piece], bound)
    return bound
