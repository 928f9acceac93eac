"""Maps to train from: those of each class that come nearest to a plan between the two spaces."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.rows import representatives
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import LINEAR, Profile
from mmspace.kernels.squared import Targets
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Network, Pair
from mmspace.matching.models.ridge import ridge_solve
from mmspace.matching.objective.geometry import Geometry
from mmspace.matching.rigid import ClosestPoints, Motion, Overlap, procrustes, spread, within_span
from mmspace.matching.training.batches import Sample
from mmspace.matching.training.run import Task
from mmspace.transport.exact import Plan

_POLISH_SIZE, _POLISH_STEPS = 4096, 12
"""The points a side whose overlap polishes a motion, and the steps of L-BFGS that it takes."""

_KERNEL_SPAN, _SPAN_SAMPLE, _NARROWEST = 40, 128, 1e-4
"""The overlap's kernel spans so many neighbours, as measured at so many points, and at least this squared distance."""

_SPREAD_SAMPLE = 512
"""The most points whose images measure the spread of a map."""

_AFFINE_RIDGE, _LAYER_RIDGE = 1e-4, 1e-3
"""The relative ridges in the regressions for an affine map and for a perceptron's last layer."""

_SAME_SCALE = 0.05
"""Two scales that differ by less than this share are not both tried."""

_SMOOTH_DIM = 32
"""In more dimensions than this, samples are too thin for their overlap to guide a motion."""

_MOST_SCALE = 100
"""A map that would stretch the charts by more than this is not tried."""


class Targeted(NamedTuple):
    """Points of one chart, each with the mean of its partners in the other, and a weight."""

    points: Array
    targets: Array
    weights: Array

    @classmethod
    def both_ways(cls, plan: Plan, charts: tuple[Chart, Chart]) -> tuple[Targeted, Targeted]:
        def one_way(rows: Array, cols: Array, source: Chart, target: Chart) -> Targeted:
            points, rows = np.unique(rows, return_inverse=True)
            matrix = sparse.csr_array((plan.masses, (rows, cols)), (len(points), len(target.space)))
            masses = matrix.sum(axis=1)
            # A point whose mass is spread over many partners says less about where it goes.
            weights = matrix.power(2).sum(axis=1) / masses
            order = np.lexsort(source.coordinates[points, :3].T)
            targets = matrix @ target.coordinates / masses[:, None]
            return cls(source.coordinates[points[order]], targets[order], weights[order] / weights.sum())

        return one_way(plan.rows, plan.cols, *charts), one_way(plan.cols, plan.rows, *charts[::-1])


def _distance_keeping_scale(x: Geometry, y: Geometry) -> float | None:
    """The scale at which a rigid motion between the charts keeps distances, if there is one."""
    if not (
        isinstance(x.metric, Profile) and isinstance(y.metric, Profile) and x.metric.kind == y.metric.kind
    ):
        return None
    if x.metric.kind == LINEAR:
        scale = (x.gain / y.gain) ** (0.5 if x.squared else 1)
    else:
        scale = (x.metric.rate / y.metric.rate) ** 0.5
    return scale if 1 / _MOST_SCALE < scale < _MOST_SCALE else None


def _thinned(sample: Sample, size: int) -> Sample:
    chosen, masses = representatives(*sample, size)
    return Sample(sample.points[chosen], masses)


def _sharp_overlap(x: Sample, y: Sample) -> Overlap:
    """The overlap under a Gaussian that spans a few dozen points.

    It follows edges and surfaces, which two samples share, where a wide kernel would follow their chance
    differences in mass. That halves the error of the motion.
    """
    squares = Targets(y.points).distances(_thinned(y, _SPAN_SAMPLE).points, squared=True)
    k = min(_KERNEL_SPAN, len(y.points) - 1)
    reach = float(np.median(np.partition(squares, k)[:, k]))
    return Overlap(x, y, 1 / max(reach, _NARROWEST))


def _rigid(task: Task, forward: Targeted, backward: Targeted) -> list[tuple[Array, Array]]:
    """The affine parts of f and g for a few rigid motions: polished in two ways, and at two scales."""
    dims = forward.points.shape[1], backward.points.shape[1]
    size = (spread(backward.points, backward.weights) or 1) / (spread(forward.points, forward.weights) or 1)

    def widened(points: Array) -> Array:
        return np.pad(points, ((0, 0), (0, max(dims) - points.shape[1])))

    fitted = procrustes(widened(size * forward.points), widened(forward.targets), forward.weights)
    motions = [(fitted, size)]
    if max(dims) <= _SMOOTH_DIM:
        (x, a), (y, b) = (sampler.whole for sampler in task.samplers)
        source, target = Sample(widened(size * x), a), Sample(widened(y), b)
        if task.is_sampled:
            overlap = _sharp_overlap(_thinned(source, _POLISH_SIZE), _thinned(target, _POLISH_SIZE))
            motions = [(within_span(overlap.refine(fitted, _POLISH_STEPS), source, target), size)]
        closest, factor = ClosestPoints(source, target.points).refine(fitted)
        motions.append((closest, size * factor))
    keeping = _distance_keeping_scale(*task.objective.geometries)
    centre = forward.weights @ forward.points

    def affines(motion: Motion, own: float, scale: float) -> tuple[Array, Array]:
        """The motion of X times `own`, scaled about the centre to X times `scale`."""
        linear = motion.rotation.T[: dims[1], : dims[0]]
        image = own * linear @ centre + motion.shift[: dims[1]]
        return (
            np.column_stack([scale * linear, image - scale * linear @ centre]),
            np.column_stack([linear.T / scale, centre - linear.T @ image / scale]),
        )

    found = [affines(motion, own, keeping) for motion, own in motions if keeping]
    return found + [
        affines(motion, own, own)
        for motion, own in motions
        if not keeping or abs(keeping / own - 1) > _SAME_SCALE
    ]


def _regressed(pairs: Targeted, affine: Array) -> Array:
    """The affine map of least squares, held to `affine` in the directions that the points do not fix."""
    inputs = np.column_stack([pairs.points, np.ones(len(pairs.points))])
    return affine + _least_squares(inputs, pairs.targets - inputs @ affine.T, pairs.weights, _AFFINE_RIDGE).T


def _spread_out(affine: Array, pairs: Targeted, others: Targeted) -> Array:
    """Least squares shrinks the images towards their mean. This gives them the spread of the `others`."""
    stride = math.ceil(len(pairs.points) / _SPREAD_SAMPLE)
    weights = pairs.weights[::stride] / pairs.weights[::stride].sum()
    linear, shift = affine[:, :-1], affine[:, -1]
    images = pairs.points[::stride] @ linear.T + shift
    gain = min(spread(others.points, others.weights) / (spread(images, weights) or np.inf), _MOST_SCALE)
    return np.column_stack([gain * linear, gain * shift + (1 - gain) * weights @ images])


def _least_squares(inputs: Array, errors: Array, weights: Array, ridge: float) -> Array:
    """The coefficients that best explain `errors`. They only correct a map, so single precision will do."""
    roots = np.sqrt(weights)[:, None]
    inputs, errors = ((roots * part).astype(np.float32) for part in (inputs, errors))
    return ridge_solve(inputs, inputs.T @ errors, ridge)


def _fit_last_layer(network: Network, pairs: Targeted) -> None:
    """Let a perceptron's random features explain what its affine part leaves."""
    if network.layers:
        errors = pairs.targets - network(pairs.points)
        hidden = network.last_hidden(pairs.points)
        network.layers[-1] += _least_squares(hidden, errors, pairs.weights, _LAYER_RIDGE).T


def best_fit(
    task: Task, forward: Targeted, backward: Targeted, rng: np.random.Generator
) -> tuple[float, Pair]:
    """The best of rigid maps, affine ones, and perceptrons with their last layer fitted; and its value."""
    rigid = _rigid(task, forward, backward)
    f, g = parallel_map(lambda side: _regressed((forward, backward)[side], rigid[0][side]), (0, 1))
    spread_out = _spread_out(f, forward, backward), _spread_out(g, backward, forward)
    regressions = [task.networks(spread_out, rng), task.networks((f, g), rng)]
    if any(maps.widths for maps in task.maps):
        perceptrons = task.networks((f, g), rng)
        _fit_last_layer(perceptrons[0], forward)
        _fit_last_layer(perceptrons[1], backward)
        regressions.append(perceptrons)
    freer = min(regressions, key=lambda pair: task.value(pair, task.effort.monitor_size))
    options = [*(task.networks(affines, rng) for affines in rigid), freer]
    values = [task.value(pair, task.judge_size) for pair in options]
    # The freer maps must beat the rigid ones by a margin.
    best = int(np.argmin([*values[:-1], values[-1] + task.margin]))
    return values[best], options[best]
