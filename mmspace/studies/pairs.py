"""The matrix of distances between many spaces."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mmspace._runtime.proofs import GAP
from mmspace._runtime.reading.checks import check_choice, check_flag, check_integer
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import Array, Seed
from mmspace.gromov.bounds import spectral_coordinates
from mmspace.gromov.hausdorff import gromov_hausdorff
from mmspace.gromov.monge import bgm, gromov_monge
from mmspace.gromov.unbalanced import default_penalty, unbalanced_gromov_wasserstein
from mmspace.gromov.wasserstein import gromov_wasserstein, gromov_wasserstein_value
from mmspace.matching.chart import Chart
from mmspace.matching.objective.terms import PENALTY
from mmspace.matching.solve import gmmd
from mmspace.matching.ubgm import TRANSPORTS, ubgm
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space

_BY_NAME: dict[str, Callable[..., Any]] = {
    "gh": gromov_hausdorff,
    "gw": gromov_wasserstein,
    "ugw": unbalanced_gromov_wasserstein,
    "gm": gromov_monge,
    "bgm": bgm,
    "gmmd": gmmd,
    "ubgm": ubgm,
}
_BY_NAME |= {function.__name__: function for function in _BY_NAME.values()}

_SYMMETRIC = [function for function in _BY_NAME.values() if function is not gromov_monge]

_MOST_SIDE_BY_SIDE = 1200
"""The most points of a space whose pairs run side by side on threads."""


def value_of(result: Any) -> float:
    return float(getattr(result, "value", result))


def _measure(distance: Callable[..., Any], X: Any, Y: Any, options: dict[str, Any]) -> float:
    return value_of(distance(X, Y, **options))


def _common_penalty(function: Any, spaces: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    """One penalty for all pairs, as an option. Each pair's own default would put its value on a scale of its own."""
    unbalanced = function is unbalanced_gromov_wasserstein
    if (
        not (unbalanced or function in (gmmd, ubgm))
        or options.get("penalty") is not None
        or options.get("objective")
        or options.get("divergence") in TRANSPORTS
        or not spaces
    ):
        return {}
    metric = None if unbalanced else KernelInduced()
    lengths = [Chart.fit(as_space("spaces", X, metric), None).mean_distance for X in spaces]
    length = float(np.mean(lengths)) or 1.0
    return {"penalty": default_penalty(length, options.get("p", 2)) if unbalanced else PENALTY * length}


def _read_once(data: SpaceLike, metric: KernelInduced | None) -> SpaceLike:
    """The space. Bad input is left for its pairs to fail on, so that the others are still run."""
    with contextlib.suppress(ValueError):
        return as_space("spaces", data, metric)
    return data


def _are_small(spaces: list[Any]) -> bool:
    """Whether pairs should go on threads. A large pair uses them all by itself, and needs the whole budget."""
    return all(len(X) <= _MOST_SIDE_BY_SIDE for X in spaces if isinstance(X, MetricMeasureSpace))


def _lower_bounds(function: Any, spaces: list[Any], options: dict[str, Any]) -> Array:
    """A table of numbers that the values cannot fall below, from what each space is by itself."""
    if function is gromov_hausdorff:
        halves = np.array([[as_space("spaces", X).diameter() / 2] for X in spaces])
        return cdist(halves, halves, "cityblock")
    if function not in (gromov_wasserstein, gromov_monge, bgm) or not _are_small(spaces):
        return np.zeros((len(spaces),) * 2)
    p = options.get("p", 1 if function is bgm else 2)
    rows = spectral_coordinates([as_space("spaces", X) for X in spaces])
    scale = np.abs(rows).max() or 1.0
    # Below p = 2 only the mean distance, which comes first, holds.
    rows = (rows if p >= 2 else rows[:, :1]) / scale
    return cdist(rows, rows) * scale * (3 if function is bgm else 1)


def _nearest(matrix: Array, bounds: Array, count: int, solve: Callable[[Array], None]) -> sparse.csr_array:
    """Fill in `matrix`, the hopeful pairs first, until no bound is below a row's nearest few."""
    n, batch = len(matrix), count
    while True:
        known = np.where(np.isnan(matrix) | np.eye(n, dtype=bool), np.inf, matrix)
        cutoffs = np.partition(known, count - 1)[:, count - 1, None]
        hopeful = np.isnan(matrix) & (bounds * (1 - GAP) <= cutoffs)
        if not hopeful.any():
            break
        ranks = np.argsort(np.argsort(np.where(hopeful, bounds, np.inf), kind="stable"))
        solve(hopeful & (ranks < batch))
        batch += batch // 2 + 1
    cols = np.argsort(np.where(np.eye(n), np.nan, matrix), kind="stable")[:, :count]
    return sparse.csr_array(
        (np.take_along_axis(matrix, cols, axis=1).ravel(), cols.ravel(), count * np.arange(n + 1)), (n, n)
    )


def pairwise(
    spaces: Iterable[SpaceLike],
    distance: str | Callable[..., Any],
    executor: Executor | None = None,
    *,
    n_nearest: int | None = None,
    symmetric: bool | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Array | sparse.csr_array:
    """The matrix of a distance between every two spaces, with zeros on its diagonal.

    For the library's solvers the entries are their values, which are upper bounds. If a pair fails, the rest are
    still run, and a `TaskError` holds them under the names ``(i, j)``.

    Parameters
    ----------
    spaces : iterable of SpaceLike
        The n spaces. What depends on one of them alone is computed once.
    distance : str or callable
        ``"gh"``, ``"gw"``, ``"ugw"``, ``"gm"``, ``"bgm"``, ``"gmmd"`` or ``"ubgm"``; or a function of two spaces that
        returns a number, or a result with a `value`. Give options through `functools.partial`. Unless one is
        given, the solvers that have a penalty get one for all pairs, from the mean distance of all the spaces.
    executor : concurrent.futures.Executor, optional
        Where to run the pairs. The result does not depend on it. By default the library's solvers run on its threads.
    n_nearest : int, optional
        If given, only each space's nearest few others are found. Under GW, GM, BGM and GH, a pair is skipped where a
        lower bound rules it out.
    symmetric : bool, optional
        Whether to compute each pair one way only. By default that is so for the library's solvers but
        `gromov_monge`, and not for a function of your own.
    rng : Seed
        Each pair gets a seed of its own from this, if the function has a parameter `rng`.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    ndarray or sparse.csr_array of shape (n, n)
        With `n_nearest` it is sparse, and each row stores that many entries, nearest first, as in scikit-learn's
        ``kneighbors_graph``.

    See Also
    --------
    gromov_wasserstein, gromov_hausdorff : One pair, with its bounds and its coupling or maps.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.pairwise([[0, 1], [0, 3], [0, 7]], "gh")
    array([[0., 1., 3.],
           [1., 0., 2.],
           [3., 2., 0.]])
    >>> mm.pairwise([[0, 1], [0, 3], [0, 7]], "gh", n_nearest=1).indices
    array([1, 0, 1]...)
    """
    if not callable(distance):
        distance = _BY_NAME[check_choice("distance, unless it is a function,", distance, _BY_NAME)]
    function, given = (
        (distance.func, distance.keywords) if isinstance(distance, functools.partial) else (distance, {})
    )
    is_ours = function in _BY_NAME.values()
    metric = KernelInduced() if function in (gmmd, ubgm) else None
    spaces = [_read_once(data, metric) if is_ours else data for data in spaces]
    n = len(spaces)
    options = _common_penalty(function, spaces, given)
    is_seeded = "rng" in inspect.signature(function).parameters and "rng" not in given
    mirrored = function in _SYMMETRIC if symmetric is None else check_flag("symmetric", symmetric)
    first_seed = task_seeds(rng, 1)[0]
    if function is gromov_wasserstein and given.keys() <= {"p", "n_init", "max_iter", "tol"}:
        distance = functools.partial(gromov_wasserstein_value, **given)
    matrix = np.where(np.eye(n), 0.0, np.nan)

    def task(i: int, j: int) -> tuple[Any, ...]:
        seed = {"rng": first_seed + i * n + j} if is_seeded else {}
        return distance, spaces[i], spaces[j], options | seed

    def solve(wanted: Array) -> None:
        rows, cols = np.nonzero(np.triu(wanted | wanted.T) if mirrored else wanted)
        tasks = {(i, j): task(i, j) for i, j in zip(rows.tolist(), cols.tolist())}
        threaded = is_ours and _are_small(spaces)
        values = run_tasks(_measure, tasks, executor, "pairwise", progress, threaded=threaded)
        matrix[rows, cols] = list(values.values())
        if mirrored:
            matrix[cols, rows] = matrix[rows, cols]

    if n_nearest is None:
        solve(np.isnan(matrix))
        return matrix
    if check_integer("n_nearest", n_nearest) >= n:
        raise ValueError(f"n_nearest must be less than the {n} spaces; got {n_nearest}.")
    return _nearest(matrix, _lower_bounds(function, spaces, given), n_nearest, solve)
