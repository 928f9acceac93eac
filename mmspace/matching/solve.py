"""`gmmd`: from two spaces to a matching."""

import warnings
from typing import Any

import numpy as np

from mmspace._runtime.checks import as_pair, check_choice, check_integer, check_rng
from mmspace._runtime.device import uses_cuda
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import ConvergenceWarning, Seed
from mmspace.matching.chart import Chart
from mmspace.matching.models.maps import Maps, as_maps
from mmspace.matching.models.network import Layout, Pair
from mmspace.matching.objective.terms import Objective, Tables
from mmspace.matching.result import Matching
from mmspace.matching.start import anchor_starts, exact_isometry, isometric_start
from mmspace.matching.training.run import TOL, Problem, Schedule, Training
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.landmarks import N_LANDMARKS
from mmspace.space import as_space

_RACE_ROUNDS = 3
_HOPELESS = 2.0
_SAMPLE_SIZE = 256
_NOISE_SHARE = 0.25


def gmmd(
    X: Any,
    Y: Any,
    *,
    penalty: float | tuple[float, float] | None = None,
    kernel: Any = None,
    maps: Maps | str | tuple[Maps | str, Maps | str] = "mlp",
    objective: Tables | None = None,
    init: str = "anchors",
    n_init: int = 4,
    batch_size: int = 256,
    learning_rate: float = 4e-3,
    max_iter: int = 10_000,
    tol: float = TOL,
    rng: Seed = None,
    device: str | None = None,
    progress: bool | None = None,
) -> Matching:
    """Learn maps f: X -> Y and g: Y -> X that keep distances, carry the measures and invert each other.

    They minimise the generalized maximum mean discrepancy (Definition 10 of Zhang, Mroueh, Goldfeld and
    Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces", 2021):

        Delta_X(f) + Delta_Y(g) + Delta_XY(f, g) + penalty_x MMD(P, g#Q) + penalty_y MMD(f#P, Q).

    `Terms` defines each part. The problem is not convex, so the value found is an upper bound.

    Parameters
    ----------
    X, Y
        Spaces, of any sizes and dimensions. Bare points are taken under `KernelInduced`, so two data sets
        in different units match. Massless points are ignored.
    penalty
        The weight of the MMDs: one, or a pair for X and Y. The default is the average of the two spaces'
        mean distances. Raise it to let the maps bend further in order to cover the target.
    kernel
        The MMDs' kernel: one, or a pair. The default is a space's own if its metric is `KernelInduced`,
        and otherwise `MultiscaleGaussian`.
    maps
        The class of f and g, or a pair: `MLP`, `Affine`, `Linear`, `Orthogonal`, or a lower-case name.
    objective
        `Tables` minimises the objective of the paper's tables instead.
    init
        ``"anchors"`` starts from the anchor search, and ``"random"`` from random weights, as the paper does.
    n_init
        How many distinct starts are tried briefly. The best by the objective is trained to the end.
    batch_size
        The points of each space in one step.
    learning_rate
        Adam's largest step, in coordinates of unit radius.
    max_iter
        The most steps from one start. With 0, the best start is returned untrained.
    tol
        Training slows, and in the end stops, when 100 steps gain less than this share of the value. With 0
        it takes all `max_iter` steps.
    rng
        A seed or a generator. One seed gives one answer on any number of threads.
    device
        ``"cpu"`` or ``"cuda"``. By default it is where the points came from.
    progress
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Examples
    --------
    >>> import numpy as np, mmspace as mm
    >>> x = np.random.default_rng(0).exponential(size=(200, 2))
    >>> y = 3 * x[::-1] @ [[0, 1], [-1, 0]] + 10
    >>> m = mm.gmmd(x, y, rng=0)
    >>> m.f([[1, 2]]).round(3)
    array([[ 4., 13.]])
    >>> m.match(x[:3])
    array([199, 198, 197])
    """
    schedule = Schedule.checked(batch_size, learning_rate, max_iter, tol)
    cuda = uses_cuda(device, X, Y)
    with serial_blas():
        return fit_maps(
            build_objective(X, Y, penalty, kernel, objective),
            maps,
            init,
            n_init,
            schedule,
            rng,
            cuda,
            progress,
        )[1]


def fit_maps(
    objective: Objective,
    maps: Any,
    init: str,
    n_init: int,
    schedule: Schedule,
    rng: Seed,
    cuda: bool,
    progress: bool | None,
) -> tuple[Problem, Matching]:
    check_choice("init", init, ("anchors", "random"))
    check_integer("n_init", n_init)
    generator = check_rng(rng)
    f_maps, g_maps = map(as_maps, as_pair("maps", maps))
    if cuda:
        objective.check_device()
    problem = Problem(objective, (f_maps, g_maps), cuda)
    _reserve(problem, schedule, n_init)
    if init == "random":
        starts = [problem.networks((None, None), generator) for _ in range(n_init)]
    else:
        starts = _best_starts(problem, n_init, generator)
    pair, run = _race(problem, starts, schedule, generator, progress)
    if not run.converged:
        message = (
            f"The maps were still improving after max_iter={schedule.max_iter} steps. Raise max_iter or tol."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return problem, Matching(run.converged, run.steps, np.array(run.history), objective, pair, progress, cuda)


def build_objective(X: Any, Y: Any, penalty: Any, kernel: Any, tables: Tables | None) -> Objective:
    x_kernel, y_kernel = as_pair("kernel", kernel)
    x = Chart.fit(as_space("X", X, KernelInduced()), x_kernel)
    Y = as_space("Y", Y, KernelInduced())
    f = (
        exact_isometry(x.space, Y)
        if x.embedding and len(Y) > N_LANDMARKS and not Y.operator.ambient()
        else None
    )
    y = Chart.fit(Y, y_kernel, None if f is None else x.carried(Y, f))
    return Objective.build(x, y, penalty, tables)


def _reserve(problem: Problem, schedule: Schedule, n_init: int) -> None:
    size = 0
    for maps, frame, sampler in zip(problem.maps, problem.frames, problem.samplers):
        layout = Layout(len(frame.source), maps.widths, len(frame.target))
        batch = min(len(sampler), schedule.batch_size)
        size += n_init * (48 * layout.size + 8 * batch * (layout.n_in + sum(layout.widths)))
    reserve(size, f"Training {problem.maps[0]!r} from {n_init} starts")


def _best_starts(problem: Problem, count: int, rng: np.random.Generator) -> list[Pair]:
    """The best variant of each basin, by the objective itself, without those too far behind to win."""
    if exact := isometric_start(problem):
        pair = problem.networks(exact, rng)
        if problem.is_negligible(problem.value(pair, problem.objective.judge_size, true=True)):
            return [pair]
    scored = []
    for basin in anchor_starts(problem, count):
        variants = [problem.networks(affines, rng) for affines in basin]
        scored.append(
            min(
                ((problem.value(pair, problem.objective.judge_size), pair) for pair in variants),
                key=lambda s: s[0],
            )
        )
    scored.sort(key=lambda s: s[0])
    return [pair for value, pair in scored[:count] if value <= _HOPELESS * scored[0][0]]


def _race(
    problem: Problem, starts: list[Pair], schedule: Schedule, rng: np.random.Generator, progress: bool | None
) -> tuple[Pair, Training]:
    """Train each start briefly and the leader to the end. Return the best maps met, and the leader's run."""
    runs = [Training(problem, start, schedule, rng) for start in starts]
    with progress_bar(None if schedule.tol else schedule.max_iter, "gmmd", progress) as bar:
        if runs[0].converged or len(runs) == 1:
            leader = runs[0]
        else:
            for run in runs * _RACE_ROUNDS:
                if not run.finished:
                    bar.update(run.advance())
            leader = min(runs, key=lambda run: problem.value(run.best, problem.objective.judge_size))
        while not leader.finished:
            bar.update(leader.advance())
            bar.set_postfix(value=leader.best_value, refresh=False)
    if not leader.steps:
        return starts[0], leader
    # Steps can approach an exact isometry but not hold it, and between independent samples they can
    # always gain a little by bending to the noise. So the start stands unless it is clearly beaten.
    sampled = min(map(len, problem.samplers)) > _SAMPLE_SIZE
    margin = _NOISE_SHARE * problem.objective.sampling_noise if sampled else 0.0
    before, after = (
        problem.value(pair, problem.objective.judge_size, true=True) for pair in (starts[0], leader.best)
    )
    return leader.best if after < before - margin else starts[0], leader
