"""The fused pass over all pairs of couples, on the GPU.

A thread takes one couple and one run of the others, and writes to its own slots, so the sums are repeatable.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmspace._runtime.compile import every
from mmspace._runtime.gpu.cuda import launch
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import Profile, like, profile_at
from mmspace.matching.objective.geometry import Couples, Geometry
from mmspace.matching.objective.pair_kernel import distance_at, sign

_THREADS = 2**17
"""About so many threads fill the device."""

_LEAST_RUNS, _SHORTEST_RUN = 8, 32
_PAIRS_A_LAUNCH = 2**32


def _measure(
    points: Array,
    i: int,
    j: int,
    metric: int,
    metric_rate: float,
    kernel: int,
    kernel_rate: float,
    gain: float,
    squared: bool,
) -> Any:
    """The distance and the kernel's gap, each with its slope."""
    square = like(points, 0)
    for k in range(len(points)):
        step = points[k, i] - points[k, j]
        square += step * step
    gap, slope = profile_at(square, metric, like(points, metric_rate))
    distance, distance_slope = distance_at(gap, slope, like(points, gain), squared)
    if kernel != metric or kernel_rate != metric_rate:
        gap, slope = profile_at(square, kernel, like(points, kernel_rate))
    return distance, distance_slope, gap, slope


def _add_gradients(
    points: Array, i: int, j: int, of_distortion: Any, of_gap: Any, out: Array, task: int
) -> None:
    """Add the two given multiples of ``p_i - p_j`` to the slots of a task."""
    for k in range(out.shape[1]):
        if k < len(points):
            step = points[k, i] - points[k, j]
            out[0, k, task] += of_distortion * step
            out[1, k, task] += of_gap * step


def _sweep(
    slots: Array, sums: Array, gradients: Array, u: Array, v: Array, w: Array, split: int, runs: int, start: int,
    x_metric: int, x_metric_rate: float, x_kernel: int, x_kernel_rate: float, x_gain: float,
    y_metric: int, y_metric_rate: float, y_kernel: int, y_kernel_rate: float, y_gain: float,
    squared: bool, x_weight: float, y_weight: float, cross_weight: float,
) -> None:  # fmt: skip
    for slot in every(slots):
        task = start + slot
        i, run = task % len(w), task // len(w)
        first = 0 if run < runs else split
        length = split if run < runs else len(w) - split
        own = (i < split) == (run < runs)
        weight = 2 * (x_weight if i < split else y_weight) if own else cross_weight
        on_distortion = like(w, weight * (-2 if i < split else 2) * w[i])
        on_gap = like(w, (-4 if own else 4) * w[i])
        distortion, gaps_x, gaps_y = 0.0, 0.0, 0.0
        for j in range(first + length * (run % runs) // runs, first + length * (run % runs + 1) // runs):
            d_x, d_x_slope, gap_x, gap_x_slope = _measure(
                u, i, j, x_metric, x_metric_rate, x_kernel, x_kernel_rate, x_gain, squared
            )
            d_y, d_y_slope, gap_y, gap_y_slope = _measure(
                v, i, j, y_metric, y_metric_rate, y_kernel, y_kernel_rate, y_gain, squared
            )
            signed_mass = w[j] * sign(d_x - d_y)
            distortion += signed_mass * (d_x - d_y)
            gaps_x += w[j] * gap_x
            gaps_y += w[j] * gap_y
            of_distortion = on_distortion * signed_mass
            of_gap = on_gap * w[j]
            if i < split:
                _add_gradients(v, i, j, of_distortion * d_y_slope, of_gap * gap_y_slope, gradients, task)
            else:
                _add_gradients(u, i, j, of_distortion * d_x_slope, of_gap * gap_x_slope, gradients, task)
        sums[0, task], sums[1, task], sums[2, task] = w[i] * distortion, w[i] * gaps_x, w[i] * gaps_y


def _flat(geometry: Geometry) -> tuple[Any, ...]:
    assert isinstance(geometry.metric, Profile)
    assert isinstance(geometry.kernel, Profile)
    return (
        geometry.metric.kind,
        float(geometry.metric.rate),
        geometry.kernel.kind,
        float(geometry.kernel.rate),
        float(geometry.gain),
    )


def fused_pairs(
    couples: Couples,
    x: Geometry,
    y: Geometry,
    weights: tuple[float, float, float],
    gradient: bool,
    report: Callable[[int], object] | None,
) -> tuple[Array, Array, Array, Array, Array]:
    """The three sums over the pairs within the first half, within the second and across; and the gradients."""
    u, v, w, split, size = couples.u, couples.v, couples.w, couples.split, couples.size
    runs = int(np.clip(_THREADS // size, _LEAST_RUNS, max(size // _SHORTEST_RUN, _LEAST_RUNS)))
    tasks = 2 * runs * size
    dim = max(len(u), len(v)) if gradient else 0
    sums = np.empty_like(w, dtype=np.float64, shape=(3, tasks))
    gradients = np.zeros_like(w, shape=(2, dim, tasks))
    parameters = *_flat(x), *_flat(y), x.squared, *weights
    strips = spans(tasks, max(_PAIRS_A_LAUNCH * 2 * runs // size, 1))
    for strip in strips:
        slots = np.empty_like(w, shape=strip.stop - strip.start)
        launch(_sweep, slots, sums, gradients, u, v, w, split, runs, strip.start, *parameters)
        if len(strips) > 1 and report:  # Waiting for each strip lets Ctrl-C through, and keeps the bar true.
            float(sums[0, strip.start])
            report(len(slots) * size // (2 * runs))
    sums = sums.reshape(3, 2, runs, size).sum(axis=2)
    gradients = gradients.reshape(2, dim, 2 * runs, size).sum(axis=2)
    first, second = sums[:, :, :split].sum(axis=2), sums[:, 1, split:].sum(axis=1)
    return (
        first[:, 0] / 2,
        second / 2,
        first[:, 1],
        gradients[:, : len(v), :split],
        gradients[:, : len(u), split:],
    )
