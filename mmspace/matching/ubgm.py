"""`ubgm`: the unbalanced bidirectional Gromov-Monge divergence."""

from dataclasses import replace

import numpy as np

from mmspace._runtime.gpu.device import on_their_gpu, uses_cuda
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import as_pair, check_choice, check_integer, check_number, check_rng
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Seed
from mmspace.alignment.known import Known
from mmspace.alignment.starts.init import InitLike
from mmspace.gromov.local.descent import Effort
from mmspace.matching.fitting import Fitting
from mmspace.matching.index_maps import TOO_LARGE, over_indices
from mmspace.matching.objective.divergences import (
    MMD,
    Divergence,
    Function,
    Transported,
    UserDivergence,
    Witness,
)
from mmspace.matching.objective.terms import Objective
from mmspace.matching.options import Kernels, MapClasses, Penalty
from mmspace.matching.solve import build_objective
from mmspace.matching.training.run import TOL, Schedule
from mmspace.matching.ubgm_result import UBGM
from mmspace.space import SpaceLike

TRANSPORTS = "wasserstein", "sinkhorn"

_TRANSPORT_PENALTY = 2.0
"""The default penalty on a transport divergence."""
_BLUR = 0.25
"""Sinkhorn's default regularization is this share of the mean distance, to the power p."""

_ALL_UP_TO = 4096
"""The most points a side on which learned maps are scored under a transport."""


def _as_divergence(divergence: str | UserDivergence, p: float, epsilon: float) -> Divergence:
    if callable(divergence):
        return Function(divergence)
    if divergence in TRANSPORTS:
        return Transported(p, epsilon)
    return MMD() if divergence == "mmd" else Witness()


def _epsilon(regularization: float | None, p: float, length: float) -> float:
    """Sinkhorn's regularization, for distances that are measured in `length`."""
    return _BLUR**p if regularization is None else check_number("regularization", regularization) / length**p


@on_their_gpu
def ubgm(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 1,
    divergence: str | UserDivergence = "mmd",
    *,
    penalty: Penalty = None,
    kernel: Kernels = None,
    regularization: float | None = None,
    maps: MapClasses | None = None,
    cycle: bool = False,
    init: InitLike = None,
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

    This is the unbalanced bidirectional Gromov-Monge divergence. It does not obey the triangle inequality.

    There are two cases. With ``maps=None``, it searches all *index maps* between the points, on the CPU. With a class
    of maps, it trains *learned maps* as `gmmd` does. An option that serves one case alone says so below.

    Parameters
    ----------
    X, Y : MetricMeasureSpace, array_like of shapes (n, d) and (m, e), graph or mesh
        The two spaces. Bare points are taken under `KernelInduced`, as in `gmmd`. Massless points are ignored.
    p : float, default 1
        The exponent of the distortion and of the transports, at least 1.
    divergence : {"mmd", "wasserstein", "sinkhorn", "witness"} or callable, default "mmd"
        D. ``"wasserstein"`` is W_p, and ``"sinkhorn"`` the p-th root of the debiased entropic cost. A function takes
        a space and two vectors of masses on it, the pushed one first. It has no gradient, so learned maps step along
        the MMD's, and the function chooses among the maps that they pass. ``"witness"`` is for learned maps only: the
        paper's equation 5, with learned 1-Lipschitz witnesses on coordinates of unit radius.
    penalty : float or pair of floats, optional
        The weight of D, or one for X and one for Y. The default is 2 for the two transports, and otherwise the
        average of the two spaces' mean distances.
    kernel : Kernel, callable, or a pair of them, optional
        The MMDs' kernel. The default is a space's own if its metric is `KernelInduced`, and otherwise
        `MultiscaleGaussian`.
    regularization : float, optional
        For ``"sinkhorn"`` only, in distances to the power p. The default is that of a quarter of the mean distance.
    maps : {"mlp", "affine", "linear", "orthogonal"}, an instance of one, or a pair, optional
        The class of learned maps. None searches index maps.
    cycle : bool, default False
        Learned maps only. Whether to put the mean distances from x to g(f(x)) and from y to f(g(y)) in place of the
        distortion. With ``"witness"`` that is the cycle GAN of equation 6.
    init : a start, optional
        As in `gromov_wasserstein` for index maps, and as in `gmmd` for learned ones.
    exact : bool, default False
        Index maps only. Whether to go on to a proof, which takes up to 8 points a side. Up to 6 are proved in any
        case under the MMD, and up to 4 under the others.
    time_limit : float, optional
        Index maps only. The most seconds to take.
    n_init : int, default 4
        How many starts are tried.
    batch_size : int, optional
        Learned maps only. The points of each space in one step, as in `gmmd`.
    learning_rate : float, default 4e-3
        Learned maps only. Adam's largest step.
    max_iter : int, default 10000
        Learned maps only. The most steps from one start.
    tol : float, default 5e-3
        Learned maps only. The gain below which training slows and stops, as in `gmmd`.
    rng : int or numpy.random.Generator, optional
        Learned maps only. The seed.
    device : {"cpu", "cuda"}, optional
        Learned maps only. Where to train; by default, where the points came from.
    progress : bool, optional
        Learned maps only. Whether to show a bar.

    Returns
    -------
    UBGM
        The value, its parts and the maps.

    See Also
    --------
    gmmd : Learned maps with p = 1 and the MMD.
    bgm : The balanced form, whose maps must carry the measures exactly.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021, Definition 4.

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
    request = Request("ubgm", exact, time_limit)
    cuda = uses_cuda(device, X, Y)
    schedule = Schedule.checked(batch_size, learning_rate, max_iter, tol)
    check_rng(rng)
    with serial_blas():
        plain = build_objective(X, Y, None, kernel, None)
        default = _TRANSPORT_PENALTY if divergence in TRANSPORTS else None
        penalties = [default if value is None else value for value in as_pair("penalty", penalty)]
        base = Objective.build(*plain.charts, penalties, None)
        epsilon = _epsilon(regularization, p, base.length) if divergence == "sinkhorn" else 0.0
        objective = replace(base, p=p, divergence=_as_divergence(divergence, p, epsilon), cycle=cycle)
        if maps is None:
            effort = Effort(check_integer("n_init", n_init), deadline=request.deadline)
            result = over_indices(objective, plain, init, request, effort)
            request.conclude(result.is_exact, TOO_LARGE)
            return result
        if isinstance(init, UBGM) and init.matching:
            init = init.matching
        fitting = Fitting.checked(maps, init, n_init, schedule, rng, cuda, progress)
        task, matching = fitting.fit(objective, Known.read((base.charts[0].space, base.charts[1].space)))
        largest = max(map(len, task.samplers))
        size = _ALL_UP_TO if divergence in TRANSPORTS else largest
        terms = task.terms(matching._maps, size, np.float64, true=True)
    reported = replace(base if divergence == "mmd" else plain, charts=task.objective.charts)
    matching = replace(matching, _objective=reported)
    return UBGM(
        value=terms.value,
        is_exact=False,
        is_estimate=size < largest or divergence == "witness",
        distortions=(terms.distortion_x, terms.distortion_y, terms.distortion_xy),
        divergences=(terms.mmd_x, terms.mmd_y),
        penalty=base.penalty,
        f=matching.match(),
        g=matching.inverse().match(),
        matching=matching,
    )
