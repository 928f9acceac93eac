"""`gmmd`: from two spaces to a matching."""

from typing import Any

from mmspace._runtime.checks import as_pair
from mmspace._runtime.device import on_their_gpu, uses_cuda
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Seed
from mmspace.alignment.known import Known
from mmspace.matching.chart import Chart
from mmspace.matching.fitting import Fitting
from mmspace.matching.models.maps import Maps
from mmspace.matching.objective.terms import Objective, Tables
from mmspace.matching.result import Matching
from mmspace.matching.training.run import TOL, Schedule
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import as_space


@on_their_gpu
def gmmd(
    X: Any,
    Y: Any,
    *,
    pairs: Any = None,
    labels: Any = None,
    features: Any = None,
    partial: bool = False,
    penalty: float | tuple[float, float] | None = None,
    kernel: Any = None,
    maps: Maps | str | tuple[Maps | str, Maps | str] = "mlp",
    objective: Tables | None = None,
    init: Any = "anchors",
    n_init: int = 4,
    batch_size: int | None = None,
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
        Spaces, graphs or meshes, of any sizes and dimensions. Bare points are taken under `KernelInduced`, so two
        data sets in different units match. Massless points are ignored.
    pairs, labels, features, partial
        What is known, as in `align`. Training is then held to the alignment, and under `labels` or `partial` it
        takes only the parts and proportions that the spaces share. A perceptron passes through up to 32 pairs
        exactly; otherwise the maps come as near as their class allows.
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
        ``"anchors"`` starts from the search of `align`, and ``"random"`` from random weights, as the paper does. Or
        give the one start yourself: a `Matching` to train further, or anything that `gromov_wasserstein` takes.
    n_init
        How many starts are tried briefly, of the alignment and its rivals. The best is trained to the end.
    batch_size
        The points of each space in one step: by default 256, or 64 if the spaces have over 256 dimensions in all.
    learning_rate
        Adam's largest step, in coordinates of unit radius.
    max_iter
        The most steps from one start. With 0, the best start is returned untrained.
    tol
        Training slows, and in the end stops, when 100 steps gain less than this share of the value. With 0
        it takes all `max_iter` steps. In over 256 dimensions, where steps are dear, 20 must gain 8 times this share.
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
    fitting = Fitting.checked(maps, init, n_init, schedule, rng, uses_cuda(device, X, Y), progress)
    with serial_blas():
        built = build_objective(X, Y, penalty, kernel, objective)
        known = Known.read((built.charts[0].space, built.charts[1].space), pairs, labels, features, partial)
        return fitting.fit(built, known)[1]


def build_objective(X: Any, Y: Any, penalty: Any, kernel: Any, tables: Tables | None) -> Objective:
    sides = zip("XY", (X, Y), as_pair("kernel", kernel))
    x, y = (Chart.fit(as_space(name, data, KernelInduced()), own) for name, data, own in sides)
    return Objective.build(x, y, penalty, tables)
