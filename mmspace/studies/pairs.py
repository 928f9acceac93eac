"""The matrix of distances between many spaces."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_choice, check_flag
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import Array, Seed
from mmspace.gromov.hausdorff import gromov_hausdorff
from mmspace.gromov.monge import bgm, gromov_monge
from mmspace.gromov.unbalanced import default_penalty, unbalanced_gromov_wasserstein
from mmspace.gromov.wasserstein import gromov_wasserstein
from mmspace.matching.chart import Chart
from mmspace.matching.objective.terms import PENALTY
from mmspace.matching.solve import gmmd
from mmspace.matching.ubgm import TRANSPORTS, ubgm
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import as_space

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


def value_of(result: Any) -> float:
    return float(getattr(result, "value", result))


def _measure(distance: Callable[..., Any], X: Any, Y: Any, options: dict[str, Any]) -> float:
    return value_of(distance(X, Y, **options))


def _common_penalty(function: Any, spaces: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Each pair's own default would put its value on a scale of its own."""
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
    length = (
        float(np.mean([Chart.fit(as_space("spaces", X, metric), None).mean_distance for X in spaces])) or 1.0
    )
    return {"penalty": default_penalty(length, options.get("p", 2)) if unbalanced else PENALTY * length}


def pairwise(
    spaces: Iterable[Any],
    distance: str | Callable[..., Any],
    executor: Executor | None = None,
    *,
    symmetric: bool | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Array:
    """The matrix of a distance between every two spaces, with zeros on its diagonal.

    For the library's solvers the entries are their values, which are upper bounds. If a pair fails, the rest are
    still run, and a `TaskError` holds them under the names ``(i, j)``.

    Parameters
    ----------
    distance
        ``"gh"``, ``"gw"``, ``"ugw"``, ``"gm"``, ``"bgm"``, ``"gmmd"`` or ``"ubgm"``; or a function of two spaces that
        returns a number, or a result with a `value`. Give options through `functools.partial`. Unless one is
        given, the solvers that have a penalty get one for all pairs, from the mean distance of all the spaces.
    executor
        Where to run the pairs. The result does not depend on it.
    symmetric
        Whether to compute each pair one way only. By default that is so for the library's solvers but
        `gromov_monge`, and not for a function of your own.
    rng
        Each pair gets a seed of its own from this, if the function has a parameter `rng`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.pairwise([[0, 1], [0, 3], [0, 7]], "gh")
    array([[0., 1., 3.],
           [1., 0., 2.],
           [3., 2., 0.]])
    """
    spaces = list(spaces)
    if not callable(distance):
        distance = _BY_NAME[check_choice("distance, unless it is a function,", distance, _BY_NAME)]
    function, given = (
        (distance.func, distance.keywords) if isinstance(distance, functools.partial) else (distance, {})
    )
    options, seeded = (
        _common_penalty(function, spaces, given),
        "rng" in inspect.signature(function).parameters and "rng" not in given,
    )
    mirrored = function in _SYMMETRIC if symmetric is None else check_flag("symmetric", symmetric)
    pairs = list((itertools.combinations if mirrored else itertools.permutations)(range(len(spaces)), 2))
    tasks = {
        (i, j): (distance, spaces[i], spaces[j], options | ({"rng": seed} if seeded else {}))
        for (i, j), seed in zip(pairs, task_seeds(rng, len(pairs)))
    }
    matrix = np.zeros((len(spaces), len(spaces)))
    for pair, value in run_tasks(_measure, tasks, executor, "pairwise", progress).items():
        matrix[pair] = value
    return matrix + matrix.T if mirrored else matrix
