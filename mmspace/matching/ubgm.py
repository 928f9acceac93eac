"""`ubgm`: the unbalanced bidirectional Gromov-Monge divergence."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import as_pair, check_choice, check_integer, check_number, check_rng
from mmspace._runtime.device import on_their_gpu, uses_cuda
from mmspace._runtime.proofs import Request
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Seed
from mmspace.alignment.known import Known
from mmspace.gromov.local.descent import Effort
from mmspace.matching.fitting import Fitting
from mmspace.matching.index_maps import MOST_MAPS, over_indices
from mmspace.matching.objective.divergences import (
    MMD,
    Divergence,
    Function,
    Transported,
    UserDivergence,
    Witness,
)
from mmspace.matching.objective.terms import Objective
from mmspace.matching.solve import build_objective
from mmspace.matching.training.run import TOL, Schedule
from mmspace.matching.ubgm_result import UBGM

TRANSPORTS = "wasserstein", "sinkhorn"
_ALL_UP_TO = 4096
_TOO_LARGE = f"takes up to {MOST_MAPS:,} maps each way, unless its value is 0"


def _as_divergence(divergence: str | UserDivergence, p: float, epsilon: float) -> Divergence:
    if callable(divergence):
        return Function(divergence)
    return (
        Transported(p, epsilon) if divergence in TRANSPORTS else MMD() if divergence == "mmd" else Witness()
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
            result = over_indices(objective, plain, init, exact, effort)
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
