"""The Gromov-Hausdorff distance."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, ZERO, Budget, Request, bounds_meet
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.alignment.starts import Starts
from mmspace.gromov.costs import completed, nearest_maps
from mmspace.gromov.hausdorff_bounds import lower_bound
from mmspace.gromov.local.descent import Effort, Loss, descend
from mmspace.gromov.local.minimax import Correspondence
from mmspace.gromov.proofs.covering import MOST_PAIRS, find_correspondence
from mmspace.space import as_space
from mmspace.transport.exact import Plan

_MOST_FOR_THOROUGH = 600

_ANCHORINGS = (6, 1), (20, 4), (150, 16), (1500, 6), (np.inf, 2)
"""Up to so many points, so many anchorings for each of `n_init`. `benchmarks/gromov.py` set them."""


@dataclass(frozen=True, eq=False)
class GromovHausdorff:
    """Bounds on the Gromov-Hausdorff distance, and the maps that attain the upper one.

    Attributes
    ----------
    lower, upper
        The upper bound is half the largest of the distortions of f and g and their codistortion.
    is_exact
        Whether the bounds meet.
    f, g
        Index arrays, from X to Y and back.
    """

    lower: float
    upper: float
    is_exact: bool
    f: Array = field(repr=False)
    g: Array = field(repr=False)

    @property
    def value(self) -> float:
        """The upper bound."""
        return self.upper


def _searched(starts: Starts, n_init: int, deadline: Deadline) -> tuple[Correspondence, float]:
    problem = starts.problem
    if (f := starts.isometry) is not None and bounds_meet(
        0, (copy := Correspondence(problem, f, np.argsort(f))).distortion
    ):
        return copy, 0.0
    size = max(problem.shape)
    plans = starts.anchored(n_init * next(count for most, count in _ANCHORINGS if size <= most))

    def balanced(plan: Plan | Array) -> Correspondence:
        # Copies of a sample pair off one to one, which nearest points do not know.
        effort = Effort(max_iter=10, tol=1e-3, deadline=deadline)
        coupling = descend(Loss(problem, 2), plan, effort).plan.dense(problem.shape)
        return Correspondence(problem, coupling.argmax(axis=1), coupling.argmax(axis=0))

    found = parallel_map(
        lambda plan: Correspondence(problem, *nearest_maps(problem, plan)), plans, threaded=size > 100
    )
    if size > 6 and len(problem.a) == len(problem.b):
        order = np.argsort([c.distortion for c in found], kind="stable")[: None if size <= 150 else n_init]
        found += parallel_map(balanced, [*starts.searched, *(plans[k] for k in order)], threaded=size > 100)
    else:
        found += [Correspondence(problem, *nearest_maps(problem, plan)) for plan in starts.searched]
    if starts.given_maps:
        found.append(Correspondence(problem, *completed(problem, *starts.given_maps)))
    found = sorted({c.distortion: c for c in found}.values(), key=lambda c: c.distortion)
    lower, patience = lower_bound(problem, *found[0].maps, found[0].distortion, deadline), min(size, 12)
    hopeful = [
        c for c in found[: n_init * (1 if size > 150 else 2)] if c.distortion <= 2 * found[0].distortion
    ]
    return min(
        parallel_map(lambda c: c.improve(lower, patience, deadline), hopeful, threaded=size > 50),
        key=lambda c: c.distortion,
    ), lower


def _proved(
    problem: Problem, best: Correspondence, lower: float, budget: Budget, deadline: Deadline
) -> tuple[Correspondence, float]:
    """Easy targets come first, so that the lower bound has risen if the budget runs out."""
    shares = [0.5] * 3 * (max(problem.shape) > 8)
    while not bounds_meet(lower, best.distortion) and not budget.spent:
        target = (
            lower + shares.pop() * (best.distortion - lower)
            if shares
            else best.distortion * (1 - GAP / 2) - ZERO / 2
        )
        if found := find_correspondence(problem, target, budget):
            best = Correspondence(problem, *found).improve(lower, 4, deadline)
        elif not budget.spent:
            lower = target
    return best, lower


def gromov_hausdorff(
    X: Any, Y: Any, *, init: Any = None, exact: bool = False, n_init: int = 3, time_limit: float | None = None
) -> GromovHausdorff:
    """Half the least distortion of a correspondence between two spaces. Masses play no part.

    The upper bound is from the candidates of `align` and a local search. The lower is from each point's set of
    distances, which includes the bounds from diameters and eccentricities.

    Parameters
    ----------
    init
        A start, as in `gromov_wasserstein`.
    exact
        Whether to go on to a proof by branch and bound, for n m <= 10,000. That can take exponential time. Up to
        about 10 points a side are proved in any case.
    n_init
        How many of the best starts are improved on large spaces. Small ones get twice as many.
    time_limit
        Seconds after which the bounds so far are returned.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gromov_hausdorff([0, 1, 2], [0, 2])
    GromovHausdorff(lower=0.5, upper=0.5, is_exact=True)
    """
    request = Request("gromov_hausdorff", exact, time_limit)
    deadline = request.deadline
    with serial_blas():
        matrices = Matrices.of(as_space("X", X), as_space("Y", Y), tables=12, massless=True)
        A, _, B, _ = matrices.problem
        problem = Problem(A, np.full(len(A), 1 / len(A)), B, np.full(len(B), 1 / len(B)))
        starts = Starts(
            replace(matrices, problem=problem), init, thorough=len(A) == len(B) <= _MOST_FOR_THOROUGH
        )
        best, lower = _searched(starts, check_integer("n_init", n_init), deadline)
        if len(A) * len(B) <= MOST_PAIRS:
            best, lower = _proved(problem, best, lower, request.budget(), deadline)
    is_exact = bounds_meet(lower, best.distortion)
    request.conclude(is_exact, f"takes n m <= {MOST_PAIRS}, unless its bounds meet")
    lower, upper = (
        matrices.unit.number(bound / 2) for bound in (best.distortion if is_exact else lower, best.distortion)
    )
    return GromovHausdorff(
        lower, upper, is_exact, matrices.lift(best.maps[0]), matrices.lift(best.maps[1], 1)
    )
