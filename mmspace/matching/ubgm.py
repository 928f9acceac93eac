"""`ubgm`: the unbalanced bidirectional Gromov-Monge divergence."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import as_pair, check_choice, check_integer, check_number, check_rng
from mmspace._runtime.device import on_their_gpu, uses_cuda
from mmspace._runtime.proofs import Budget, Request, bounds_meet
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, Seed
from mmspace.alignment.known import Known
from mmspace.alignment.matrices import Matrices
from mmspace.alignment.starts import Starts
from mmspace.gromov.local.descent import Effort
from mmspace.gromov.monge import pair_terms
from mmspace.gromov.proofs.enumeration import MOST_POINTS
from mmspace.matching.fitting import Fitting
from mmspace.matching.index_maps import MOST_MAPS, Penalised
from mmspace.matching.objective.divergences import (
    MMD,
    Divergence,
    Function,
    Support,
    Transported,
    UserDivergence,
    Witness,
)
from mmspace.matching.objective.terms import Objective
from mmspace.matching.result import Matching
from mmspace.matching.solve import build_objective
from mmspace.matching.training.run import TOL, Schedule

TRANSPORTS = "wasserstein", "sinkhorn"
_ALL_UP_TO = 4096
_TOO_LARGE = f"takes up to {MOST_MAPS:,} maps each way, unless its value is 0"


@dataclass(frozen=True, eq=False)
class UBGM:
    """A pair of maps and their objective.

    Attributes
    ----------
    value
        ``sum(distortions) + penalty[0] * divergences[0] + penalty[1] * divergences[1]``.
    is_exact
        Whether that is proved the least over all index maps. If not, it is an upper bound.
    is_estimate
        Whether it is only an estimate of such a bound: with learned witnesses, or from a sample of 4096 points a
        side, as learned maps use under a transport divergence.
    distortions
        Delta_X, Delta_Y and Delta_XY. For a cycle loss, its parts in X and in Y, and 0.
    divergences
        D(g#Q, P) in X and D(f#P, Q) in Y.
    f, g
        Index arrays. For learned maps, the points nearest to the images.
    matching
        The learned maps, for new points, or None. Its own `value` is that of GMMD.
    """

    value: float
    is_exact: bool
    is_estimate: bool
    distortions: tuple[float, float, float]
    divergences: tuple[float, float]
    penalty: tuple[float, float]
    f: Array = field(repr=False)
    g: Array = field(repr=False)
    matching: Matching | None = field(repr=False)


def _as_divergence(divergence: str | UserDivergence, p: float, epsilon: float) -> Divergence:
    if callable(divergence):
        return Function(divergence)
    return (
        Transported(p, epsilon) if divergence in TRANSPORTS else MMD() if divergence == "mmd" else Witness()
    )


def _over_indices(objective: Objective, plain: Objective, init: Any, exact: bool, effort: Effort) -> UBGM:
    """`plain` is the objective of GMMD, which is quick to search, and so guides the search for any other."""
    matrices = Matrices.of(*(chart.space for chart in objective.charts), tables=16)
    problem, unit, p = matrices.problem, float(matrices.unit), objective.p
    supports = [
        Support(chart, points, positions, masses, distances, objective.length / unit)
        for chart, points, positions, masses, distances in zip(
            objective.charts, matrices.points, matrices.positions, problem[1::2], problem[::2]
        )
    ]

    def penalised(objective: Objective) -> Penalised:
        x, y = (objective.divergence.on(support) for support in supports)
        first, second = (penalty / (1 if x.in_distances else unit) for penalty in objective.penalty)
        return Penalised(problem, p, (x, y), (first, second))

    solver, is_mmd = penalised(objective), isinstance(objective.divergence, MMD)
    guide = solver if is_mmd else penalised(plain)
    n, m = problem.shape
    log_count = max(n * math.log(m), m * math.log(n)) if max(n, m) <= MOST_POINTS else math.inf
    provable = log_count <= math.log(MOST_MAPS if exact else 5e4 if is_mmd else 300)
    pair = solver.searched(Starts(matrices, init), effort, guide)
    budget = Budget(np.inf, effort.deadline)
    if provable and not bounds_meet(0, solver.value(pair)):
        pair = solver.proved(pair, budget)
    (f, g), gain = pair, unit if objective.divergence.in_distances else 1.0
    value, (first, second, cross) = solver.value(pair), pair_terms(problem, f, g, p)
    return UBGM(
        unit * value,
        (provable and not budget.spent) or bounds_meet(0, value),
        False,
        (unit * first, unit * second, unit * cross),
        (gain * solver.swapped.mismatch(g), gain * solver.mismatch(f)),
        objective.penalty,
        matrices.lift(f),
        matrices.lift(g, 1),
        None,
    )


@on_their_gpu
def ubgm(
    X: Any,
    Y: Any,
    p: float = 1,
    divergence: str | UserDivergence = "mmd",
    *,
    penalty: float | tuple[float, float] | None = None,
    kernel: Any = None,
    regularization: float | None = None,
    maps: Any = None,
    cycle: bool = False,
    init: Any = None,
    exact: bool = False,
    time_limit: float | None = None,
    n_init: int = 4,
    batch_size: int | None = None,
    learning_rate: float = 4e-3,
    max_iter: int = 10_000,
    tol: float = TOL,
    rng: Seed = None,
    device: str | None = None,
    progress: bool | None = None,
) -> UBGM:
    """The least ``distortion(f, g, p) + penalty_x D(g#Q, P) + penalty_y D(f#P, Q)`` over maps both ways.

    This is Definition 4 of Zhang, Mroueh, Goldfeld and Sriperumbudur (2021). It does not obey the triangle
    inequality. Massless points are ignored, and bare points are taken under `KernelInduced`, as in `gmmd`.

    Parameters
    ----------
    divergence
        ``"mmd"``; ``"wasserstein"``, W_p; ``"sinkhorn"``, the p-th root of the debiased entropic cost; or a function
        of a space and two vectors of masses on it, the pushed one first. Learned maps also take ``"witness"``, the
        paper's equation 5 with learned 1-Lipschitz witnesses on coordinates of unit radius. A function has no
        gradient, so learned maps step along the MMD's, and the function chooses among the maps that they pass.
    penalty
        One, or a pair for X and Y. The default is 2 for the two transports, and otherwise as in `gmmd`.
    regularization
        Sinkhorn's, in distances to the power p. The default is that of a quarter of the mean distance.
    maps
        None searches all index maps. A class of maps, as in `gmmd`, is trained instead.
    cycle
        For learned maps, whether to put the mean distances from x to g(f(x)) and from y to f(g(y)) in place of the
        distortion. With ``"witness"`` that is the cycle GAN of equation 6.
    init
        A start: as in `gromov_wasserstein` for index maps, and as in `gmmd` for learned ones.
    exact, time_limit
        For index maps, whether to go on to a proof, and for how many seconds. That takes up to 8 points a side. Up
        to 6 are proved in any case under the MMD, and up to 4 under the others.
    kernel, n_init, batch_size, learning_rate, max_iter, tol, rng, device, progress
        As in `gmmd`. Index maps are searched on the CPU.

    Examples
    --------
    >>> import mmspace as mm
    >>> X, Y = mm.MetricMeasureSpace([0, 2]), mm.MetricMeasureSpace([0, 1])
    >>> r = mm.ubgm(X, Y, divergence="wasserstein")
    >>> r.value, r.is_exact
    (1.5, True)
    """
    p = check_number("p", p, 1)
    if not callable(divergence):
        check_choice("divergence, unless it is a function,", divergence, ("mmd", *TRANSPORTS, "witness"))
    if maps is None and (cycle or divergence == "witness"):
        raise ValueError("cycle=True and divergence='witness' are for learned maps. Pass maps='mlp'.")
    if maps is not None and (exact or time_limit is not None):
        raise ValueError(f"exact and time_limit are for index maps; got maps={maps!r}.")
    if regularization is not None and divergence != "sinkhorn":
        raise ValueError(f"regularization is for divergence='sinkhorn'; got {divergence!r}.")
    request, cuda = Request("ubgm", exact, time_limit), uses_cuda(device, X, Y)
    schedule = Schedule.checked(batch_size, learning_rate, max_iter, tol)
    check_rng(rng)
    with serial_blas():
        plain = build_objective(X, Y, None, kernel, None)
        penalties = [
            2.0 if value is None and divergence in TRANSPORTS else value
            for value in as_pair("penalty", penalty)
        ]
        base = Objective.build(*plain.charts, penalties, None)
        epsilon = (
            0.25**p
            if regularization is None
            else check_number("regularization", regularization) / base.length**p
        )
        epsilon *= divergence == "sinkhorn"
        objective = replace(base, p=p, divergence=_as_divergence(divergence, p, epsilon), cycle=cycle)
        if maps is None:
            effort = Effort(check_integer("n_init", n_init), deadline=request.deadline)
            result = _over_indices(objective, plain, init, exact, effort)
            request.conclude(result.is_exact, _TOO_LARGE)
            return result
        if isinstance(init, UBGM) and init.matching:
            init = init.matching
        fitting = Fitting.checked(maps, init, n_init, schedule, rng, cuda, progress)
        task, matching = fitting.fit(objective, Known.read((base.charts[0].space, base.charts[1].space)))
        largest = max(map(len, task.samplers))
        size = _ALL_UP_TO if divergence in TRANSPORTS else largest
        t = task.terms(matching._maps, size, np.float64, true=True)
    matching = replace(
        matching, _objective=replace(base if divergence == "mmd" else plain, charts=task.objective.charts)
    )
    estimate = size < largest or divergence == "witness"
    parts = t.distortion_x, t.distortion_y, t.distortion_xy
    return UBGM(
        t.value,
        False,
        estimate,
        parts,
        (t.mmd_x, t.mmd_y),
        base.penalty,
        matching.match(),
        matching.inverse().match(),
        matching,
    )
