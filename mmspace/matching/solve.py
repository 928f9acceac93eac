"""`gmmd`: from two spaces to a matching."""

from mmspace._runtime.gpu.device import on_their_gpu, uses_cuda
from mmspace._runtime.reading.checks import as_pair
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Seed
from mmspace.alignment.known import Known
from mmspace.alignment.solve import KnownFeatures, KnownLabels, KnownPairs
from mmspace.alignment.starts.init import InitLike
from mmspace.matching.chart import Chart
from mmspace.matching.fitting import Fitting
from mmspace.matching.objective.terms import Objective, Tables
from mmspace.matching.options import Kernels, MapClasses, Penalty
from mmspace.matching.result import Matching
from mmspace.matching.training.run import TOL, Schedule
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import SpaceLike, as_space


@on_their_gpu
def gmmd(
    X: SpaceLike,
    Y: SpaceLike,
    *,
    pairs: KnownPairs = None,
    labels: KnownLabels = None,
    features: KnownFeatures = None,
    partial: bool = False,
    penalty: Penalty = None,
    kernel: Kernels = None,
    maps: MapClasses = "mlp",
    objective: Tables | None = None,
    init: InitLike = "anchors",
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

    They minimise the generalized maximum mean discrepancy (GMMD),

        Delta_X(f) + Delta_Y(g) + Delta_XY(f, g) + penalty_x MMD(P, g#Q) + penalty_y MMD(f#P, Q).

    `Terms` defines each part. The problem is not convex, so the value found is an upper bound.

    Parameters
    ----------
    X, Y : MetricMeasureSpace, array_like of shapes (n, d) and (m, e), graph or mesh
        The two spaces, of any sizes and dimensions. Bare points are taken under `KernelInduced`, so two data sets in
        different units match. Massless points are ignored.
    pairs : array_like of shape (k, 2), or mapping, optional
        Known partners, as in `align`. Whenever something is known, training is held to the alignment. A perceptron
        passes through up to 32 pairs exactly; otherwise the maps come as near as their class allows.
    labels : pair of array_like of shapes (n,) and (m,), optional
        Known labels, as in `align`. Training then takes only the proportions that the spaces share.
    features : pair of array_like of shapes (n, c) and (m, c), optional
        Columns in which partners are alike, as in `align`.
    partial : bool, default False
        Whether either space may have parts that the other lacks. Training then takes only those that they share.
    penalty : float or pair of floats, optional
        The weight of the MMDs, or one for X and one for Y. The default is the average of the two spaces' mean
        distances. Raise it to let the maps bend further in order to cover the target.
    kernel : Kernel, callable, or a pair of them, optional
        The MMDs' kernel. The default is a space's own if its metric is `KernelInduced`, and otherwise
        `MultiscaleGaussian`.
    maps : {"mlp", "affine", "linear", "orthogonal"}, an instance of one, or a pair, default "mlp"
        The class of f and g: `MLP`, `Affine`, `Linear` or `Orthogonal`.
    objective : Tables, optional
        The objective of the paper's tables, to minimise in place of its Definition 10.
    init : {"anchors", "random"} or a start, default "anchors"
        ``"anchors"`` starts from the search of `align`, and ``"random"`` from random weights, as the paper does. Or
        give the one start yourself: a `Matching` to train further, or anything that `gromov_wasserstein` takes.
    n_init : int, default 4
        How many starts are tried briefly, of the alignment and its rivals. The best is trained to the end.
    batch_size : int, optional
        The points of each space in one step: by default 256, or 64 if the spaces have over 256 dimensions in all.
    learning_rate : float, default 4e-3
        Adam's largest step, in coordinates of unit radius.
    max_iter : int, default 10000
        The most steps from one start. With 0, the best start is returned untrained.
    tol : float, default 5e-3
        Training slows, and in the end stops, when 100 steps gain less than this share of the value. With 0
        it takes all `max_iter` steps. In over 256 dimensions, where steps are dear, 20 must gain 8 times this share.
    rng : int or numpy.random.Generator, optional
        The seed. One seed gives one answer on any number of threads.
    device : {"cpu", "cuda"}, optional
        Where to train. By default it is where the points came from.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Matching
        The maps, which take new points, with their value.

    See Also
    --------
    align : The correspondence alone, without maps for new points.
    ubgm : Other exponents and divergences.
    mmspace.torch.GMMDLoss : The same objective for your own networks.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021, Definition 10 and Algorithm 1.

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


def build_objective(
    X: SpaceLike, Y: SpaceLike, penalty: Penalty, kernel: Kernels, tables: Tables | None, names: str = "XY"
) -> Objective:
    """The objective for a user's arguments. Errors call the two spaces by the letters of `names`."""
    sides = zip(names, (X, Y), as_pair("kernel", kernel))
    x, y = (Chart.fit(as_space(name, data, KernelInduced()), own) for name, data, own in sides)
    return Objective.build(x, y, penalty, tables)
