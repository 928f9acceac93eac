"""`ubgm`: the unbalanced bidirectional Gromov-Monge divergence."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import as_pair, check_choice, check_integer, check_number
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.device import uses_cuda
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, Seed
from mmspace.gromov.descent import Effort
from mmspace.gromov.enumeration import MOST_POINTS, Budget
from mmspace.gromov.matrices import Matrices, bounds_meet
from mmspace.gromov.monge import pair_terms, report_unproved
from mmspace.gromov.penalised import MOST_MAPS, Divergence, Opaque, Penalised, Quadratic
from mmspace.matching.divergences import BatchDivergence, Transported, Witness
from mmspace.matching.general import General
from mmspace.matching.objective import Objective
from mmspace.matching.result import Matching
from mmspace.matching.solve import build_objective, fit_maps
from mmspace.matching.training import TOL, Schedule
from mmspace.space import MetricMeasureSpace
from mmspace.transport.entropic import sinkhorn_divergence
from mmspace.transport.exact import wasserstein

UserDivergence = Callable[[MetricMeasureSpace, Array, Array], float]
TRANSPORTS = "wasserstein", "sinkhorn"
_ALL_UP_TO = 4096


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


def _judge(divergence: UserDivergence, space: MetricMeasureSpace, measure: Array) -> float:
    value = float(divergence(space, measure, space.weights))
    if not -1e-9 <= value < math.inf:
        raise ValueError(
            f"divergence must be finite and not negative; {divergence!r} gave {value} for {measure}."
        )
    return max(value, 0.0)


def _over_indices(
    base: Objective, plain: Objective, p: float, divergence: Any, epsilon: float, exact: bool, effort: Effort
) -> UBGM:
    matrices = Matrices.of(base.charts[0].space, base.charts[1].space, tables=16)
    problem, unit = matrices.problem, float(matrices.unit)
    transported = divergence in TRANSPORTS

    def mmd(side: int) -> Divergence:
        chart = base.charts[side]
        raw = chart.raw[matrices.points[side]]
        return Quadratic(problem[2 * side + 1], chart.kernel.gap(raw, raw))

    def opaque(side: int) -> Divergence:
        D, target, space = problem[2 * side], problem[2 * side + 1], matrices.spaces[side]

        def function(measure: Array) -> float:
            if not transported:
                return _judge(divergence, space, (measure / target)[matrices.positions[side]] * space.weights)
            if not epsilon:
                return wasserstein(D, measure, target, p)[0]
            costs, kept = D**p, measure > 0
            return sinkhorn_divergence(
                costs[kept],
                (costs[np.ix_(kept, kept)], costs),
                measure[kept],
                target,
                epsilon * (base.length / unit) ** p,
            ) ** (1 / p)

        return Opaque(target, function, int(min(2000, (5e6 if epsilon else 5e7) / D.size)))

    x, y = (penalty / (1 if transported else unit) for penalty in base.penalty)
    solver = guide = Penalised(problem, p, (mmd(0), mmd(1)), (x, y))
    if divergence != "mmd":
        solver = replace(guide, divergences=(opaque(0), opaque(1)))
        guide = replace(guide, penalties=(plain.penalty[0] / unit, plain.penalty[1] / unit))
    n, m = problem.shape
    log_count = max(n * math.log(m), m * math.log(n)) if max(n, m) <= MOST_POINTS else math.inf
    provable = log_count <= math.log(MOST_MAPS if exact else 5e4 if divergence == "mmd" else 300)
    pair = solver.searched(effort, guide)
    budget = Budget(np.inf, effort.deadline)
    if provable and not bounds_meet(0, solver.value(pair)):
        pair = solver.proved(pair, budget)
    (f, g), gain = pair, unit if transported else 1.0
    value, (first, second, cross) = solver.value(pair), pair_terms(problem, f, g, p)
    return UBGM(
        unit * value,
        (provable and not budget.spent) or bounds_meet(0, value),
        False,
        (unit * first, unit * second, unit * cross),
        (gain * solver.swapped.mismatch(g), gain * solver.mismatch(f)),
        base.penalty,
        matrices.lift(f),
        matrices.lift(g, 1),
        None,
    )


def _general(base: Objective, p: float, divergence: Any, epsilon: float, cycle: bool) -> General:
    divergences: tuple[BatchDivergence, ...] = ()
    if divergence in TRANSPORTS:
        divergences = (Transported(p, epsilon),) * 2
    elif divergence == "witness":
        divergences = tuple(Witness(len(chart.centre)) for chart in base.charts)
    judges = tuple(
        functools.partial(_judge, divergence, chart.space) for chart in base.charts if callable(divergence)
    )
    return General(base.charts, base.penalty, base.length, None, p, cycle, divergences, judges)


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
    exact: bool = False,
    time_limit: float | None = None,
    n_init: int = 4,
    batch_size: int = 256,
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
    deadline, cuda = Deadline(time_limit), uses_cuda(device, X, Y)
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
        if maps is None:
            result = _over_indices(
                base,
                plain,
                p,
                divergence,
                epsilon,
                exact,
                Effort(check_integer("n_init", n_init), deadline=deadline),
            )
            if not result.is_exact:
                report_unproved("ubgm", exact, deadline, f"up to {MOST_MAPS:,} maps each way")
            return result
        objective = _general(base, p, divergence, epsilon, cycle)
        problem, matching = fit_maps(
            objective,
            maps,
            "anchors",
            n_init,
            Schedule.checked(batch_size, learning_rate, max_iter, tol),
            rng,
            cuda,
            progress,
        )
        largest = max(map(len, problem.samplers))
        size = _ALL_UP_TO if divergence in TRANSPORTS else largest
        t = objective.score(
            matching._maps, *problem.samplers[0].fixed(size), *problem.samplers[1].fixed(size), true=True
        )
    matching = replace(matching, _objective=base if divergence == "mmd" else plain)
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
