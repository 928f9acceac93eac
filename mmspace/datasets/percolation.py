"""The ball of first-passage percolation, and estimates of how it grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.inputs import as_points
from mmspace._runtime.tasks import task_seeds
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import TIE, Array, Seed
from mmspace.metrics.first_passage import FirstPassage
from mmspace.space import MetricMeasureSpace


def percolation_ball(t: float, passage_times: Any, dim: int = 2, rng: Seed = None) -> MetricMeasureSpace:
    """The space (B(t) / t, T / t, uniform), where B(t) holds the sites of Z^dim reached before time `t`.

    Distances are those of the whole lattice, whose geodesics may leave the ball. `passage_times` and `rng`
    are as in `FirstPassage`: with one seed, the balls for all t grow in one environment.

    Examples
    --------
    >>> import mmspace as mm
    >>> len(mm.percolation_ball(3, passage_times=1))  # The sites with |x| + |y| < 3.
    13
    """
    limit = check_number("t", t) * (1 - TIE)
    metric = FirstPassage(passage_times, rng, spacing=1 / t)
    ball = metric.environment(check_integer("dim", dim)).ball(np.zeros(dim, dtype=np.int64), limit)
    return MetricMeasureSpace(ball.sites(np.flatnonzero(ball.times < limit)) / t, metric)


@dataclass(frozen=True)
class TimeConstant:
    """An estimate of the time per unit of distance, from independent environments.

    At a finite distance its mean lies above the limit. The standard error does not cover that bias.
    """

    value: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class LimitShape:
    """An estimate of the limit of B(t) / t: its radius, with a standard error, in each unit direction.

    At a finite distance the radii tend to fall short of the limit, as `TimeConstant` explains.
    """

    directions: Array
    radii: Array
    standard_errors: Array

    @property
    def boundary(self) -> Array:
        return self.directions * self.radii[:, None]


def _paces(
    passage_times: Any, directions: Array, distance: int, n_repeats: int, rng: Seed
) -> tuple[Array, Array, Array]:
    """The sites nearest to `distance` along each direction, and the mean and error of T(0, site) / |site|."""
    norms = np.linalg.norm(directions, axis=1, keepdims=True)
    if not norms.all():
        raise ValueError(f"Each direction must be non-zero, but row {norms.argmin()} is not.")
    sites = np.rint(directions / norms * check_integer("distance", distance, directions.shape[1])).astype(
        np.int64
    )
    centre, lengths = np.zeros_like(sites[0]), np.linalg.norm(sites, axis=1)

    def paces(seed: int) -> Array:
        environment = FirstPassage(passage_times, seed).environment(len(centre))
        found = environment.search(centre, distance + distance // 4 + 2)
        times = found.times[found.nodes(sites)]
        if times.max() > found.escape:
            found = environment.ball(centre, np.nextafter(times.max(), np.inf))
            times = found.times[found.nodes(sites)]
        return times / lengths

    seeds = task_seeds(rng, check_integer("n_repeats", n_repeats, 2))
    samples = np.array(parallel_map(paces, seeds))
    return sites / lengths[:, None], samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(n_repeats)


def time_constant(
    passage_times: Any, direction: Any = (1, 0), *, distance: int = 100, n_repeats: int = 20, rng: Seed = None
) -> TimeConstant:
    """Estimate the limit of T(0, n x) / n, for x = `direction`, from sites at about `distance`.

    Examples
    --------
    >>> from mmspace import datasets
    >>> round(datasets.time_constant(2, direction=(1, 1), distance=10).value, 9)
    4.0
    """
    vector = as_points("direction", direction).reshape(1, -1)
    _, mean, error = _paces(passage_times, vector, distance, n_repeats, rng)
    return TimeConstant(*(float(part[0] * np.linalg.norm(vector)) for part in (mean, error)))


def limit_shape(
    passage_times: Any, directions: Any = None, *, distance: int = 100, n_repeats: int = 20, rng: Seed = None
) -> LimitShape:
    """Estimate the unit ball of the time constant along `directions`: by default, 64 in the plane.

    The result's directions are those of the lattice sites that were used.
    """
    angles = np.arange(64) * (np.pi / 32)
    vectors = (
        np.column_stack([np.cos(angles), np.sin(angles)])
        if directions is None
        else as_points("directions", directions)
    )
    used, mean, error = _paces(passage_times, vectors, distance, n_repeats, rng)
    return LimitShape(used, 1 / mean, error / mean**2)
