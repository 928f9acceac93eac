"""Maps to train from: those of each class that come nearest to a plan between the two spaces."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.rows import representatives
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import LINEAR, Profile
from mmspace.kernels.squared import Targets
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.geometry import Geometry
from mmspace.matching.rigid import ClosestPoints, Motion, Overlap, procrustes, spread
from mmspace.matching.training.batches import Sample
from mmspace.matching.training.run import Task
from mmspace.transport.exact import Plan

_POLISH_SIZE = 4096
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
    def both_ways(cls, plan: Plan, charts: tuple[Chart, Chart]) -> tuple["Targeted", "Targeted"]:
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
    squares = Targets(y.points).distances(_thinned(y, 128).points, squared=True)
    k = min(40, len(y.points) - 1)
    return Overlap(x, y, 1 / max(float(np.median(np.partition(squares, k)[:, k])), 1e-4))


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
            motions = [(overlap.refine(fitted, 12), size)]
        closest, factor = ClosestPoints(source, target.points).refine(fitted)
        motions.append((closest, size * factor))
    keeping, centre = _distance_keeping_scale(*task.objective.geometries), forward.weights @ forward.points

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
        affines(motion, own, own) for motion, own in motions if not keeping or abs(keeping / own - 1) > 0.05
    ]


def _regressed(pairs: Targeted, affine: Array) -> Array:
    """The affine map of least squares, held to `affine` in the directions that the points do not fix."""
    inputs = np.column_stack([pairs.points, np.ones(len(pairs.points))])
    return affine + _least_squares(inputs, pairs.targets - inputs @ affine.T, pairs.weights, 1e-4).T


def _spread_out(affine: Array, pairs: Targeted, others: Targeted) -> Array:
    """Least squares shrinks the images towards their mean. This gives them the spread of the `others`."""
    pairs = Targeted(*(part[:: -(-len(part) // 512)] for part in pairs))
    pairs, images = (
        pairs._replace(weights=pairs.weights / pairs.weights.sum()),
        pairs.points @ affine[:, :-1].T + affine[:, -1],
    )
    gain = min(spread(others.points, others.weights) / (spread(images, pairs.weights) or np.inf), _MOST_SCALE)
    return np.column_stack(
        [gain * affine[:, :-1], gain * affine[:, -1] + (1 - gain) * pairs.weights @ images]
    )


def _least_squares(inputs: Array, errors: Array, weights: Array, ridge: float) -> Array:
    """The coefficients that best explain `errors`. They only correct a map, so single precision will do."""
    roots = np.sqrt(weights)[:, None]
    inputs, errors = ((roots * part).astype(np.float32) for part in (inputs, errors))
    moments = (inputs.T @ inputs).astype(np.float64)
    moments += ridge * np.trace(moments) / len(moments) * np.eye(len(moments))
    return np.linalg.solve(moments, inputs.T @ errors)


def best_fit(
    task: Task, forward: Targeted, backward: Targeted, rng: np.random.Generator
) -> tuple[float, Pair]:
    """The best of rigid maps, affine ones, and perceptrons with their last layer fitted; and its value."""
    rigid, found = _rigid(task, forward, backward), []
    f, g = parallel_map(lambda side: _regressed((forward, backward)[side], rigid[0][side]), (0, 1))
    found.append(task.networks((_spread_out(f, forward, backward), _spread_out(g, backward, forward)), rng))
    found.append(task.networks((f, g), rng))
    if any(maps.widths for maps in task.maps):
        fitted = task.networks((f, g), rng)
        for network, pairs in zip(fitted, (forward, backward)):
            if network.layers:
                errors = pairs.targets - network(pairs.points)
                network.layers[-1] += _least_squares(
                    network.last_hidden(pairs.points), errors, pairs.weights, 1e-3
                ).T
        found.append(fitted)
    bent = min(found, key=lambda pair: task.value(pair, task.effort.monitor_size))
    options = [*((task.networks(affines, rng), 0.0) for affines in rigid), (bent, task.margin)]
    scored = [(task.value(pair, task.judge_size), margin, pair) for pair, margin in options]
    value, _, pair = min(scored, key=lambda option: option[0] + option[1])
    return value, pair
