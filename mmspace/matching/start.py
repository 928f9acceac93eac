"""Starts in the right basin: the anchor search, turned into distinct rigid motions between two charts.

Each measure is first summarised by a few hundred weighted centroids. They carry little sampling noise, so
they tell a true match from a near-symmetry, and congruent samples have congruent summaries.
"""

import itertools

import numpy as np
from scipy import sparse

from mmspace._runtime.rows import representatives
from mmspace._runtime.types import Array
from mmspace.alignment.anchors import search_anchors
from mmspace.alignment.isomorphism import find_isometry
from mmspace.alignment import matrices as gromov
from mmspace.gromov.local.descent import Effort, descend
from mmspace.kernels.profiles import GAUSSIAN, LINEAR, MULTISCALE, Profile
from mmspace.kernels.squared import Targets
from mmspace.matching.chart import inliers
from mmspace.matching.objective.geometry import Geometry
from mmspace.matching.rigid import ClosestPoints, Motion, Overlap, along_principal_axes, procrustes
from mmspace.matching.training.batches import Sample
from mmspace.matching.training.run import Problem
from mmspace.space import MetricMeasureSpace

_SUMMARY_SIZE = 256
_POLISH_SIZE = 4096
_LOW_DIM = 8
_SMOOTH_DIM = 32


def anchor_starts(problem: Problem, count: int) -> list[list[tuple[Array, Array]]]:
    """Up to about `count` basins, each as a few variants of the affine parts of f and g."""
    (x, x_axes), (y, y_axes) = (_in_principal_axes(sampler.whole) for sampler in problem.samplers)
    dim = max(x_axes.shape[1], y_axes.shape[1])

    def widen(array: Array) -> Array:
        return np.pad(array, ((0, 0), (0, dim - array.shape[1])))

    x, y = Sample(widen(x.points), x.weights), Sample(widen(y.points), y.weights)
    x_axes, y_axes = widen(x_axes), widen(y_axes)

    def affines(motion: Motion, scale: float) -> tuple[Array, Array]:
        linear, shift = y_axes @ motion.rotation.T @ x_axes.T, y_axes @ motion.shift
        return np.column_stack([scale * linear, shift]), np.column_stack(
            [linear.T, -linear.T @ shift]
        ) / scale

    scales = _scales(*problem.objective.geometries)
    return [
        [affines(motion, scale) for motion in basin for scale in scales] for basin in _basins(x, y, count)
    ]


def exact_isometry(X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array | None:
    """An index map that keeps distances and masses, sought only where coordinates would merely approximate a space.

    Such coordinates depend on the choice of landmarks, and can have symmetries that the space lacks.
    """
    if (X.operator.ambient() and Y.operator.ambient()) or not len(X) == len(Y) <= 1500:
        return None
    matrices = gromov.Matrices.of(X, Y, tables=4)
    f = find_isometry(matrices.problem)
    return None if f is None else matrices.lift(f)


def isometric_start(problem: Problem) -> tuple[Array, Array] | None:
    """The affine maps nearest to an `exact_isometry`."""
    x, y = problem.objective.charts
    if (f := exact_isometry(x.space, y.space)) is None:
        return None
    u, v = x.coordinates[x.support[0]], y.coordinates[f[x.support[0]]]
    forward, backward = (
        np.linalg.lstsq(np.column_stack([a, np.ones(len(a))]), b)[0].T for a, b in ((u, v), (v, u))
    )
    return forward, backward


def _scales(x: Geometry, y: Geometry) -> list[float]:
    """The scale at which a motion keeps distances, and that at which it matches sizes if they differ."""
    if not (
        isinstance(x.metric, Profile) and isinstance(y.metric, Profile) and x.metric.kind == y.metric.kind
    ):
        return [1.0]
    if x.metric.kind == LINEAR:
        scale = (x.gain / y.gain) ** (0.5 if x.squared else 1)
    else:
        scale = (x.metric.rate / y.metric.rate) ** 0.5
    return [scale] if 0.95 < scale < 1.05 else [scale, 1.0]


def _in_principal_axes(sample: Sample) -> tuple[Sample, Array]:
    """The sample without outliers, in the axes that it spans, widest first."""
    kept = inliers(np.linalg.norm(sample.points, axis=1), sample.weights)
    points, weights = sample.points[kept], sample.weights[kept] / sample.weights[kept].sum()
    variances, axes = np.linalg.eigh(points.T * weights @ points)
    axes = axes[:, ::-1][:, : max(1, (variances > 1e-13 * variances[-1]).sum())]
    return Sample(points @ axes, weights), axes


def _thinned(sample: Sample, size: int) -> Sample:
    chosen, masses = representatives(*sample, size)
    return Sample(sample.points[chosen], masses)


def _summary(sample: Sample) -> Sample:
    """Weighted centroids, by a few of Lloyd's steps."""
    if len(sample.points) <= _SUMMARY_SIZE:
        return sample
    points, weights = _thinned(sample, 20_000)
    centres = _thinned(sample, _SUMMARY_SIZE).points
    for _ in range(4):
        cells = sparse.csr_array((weights, (Targets(centres).nearest(points), np.arange(len(points)))))
        masses = cells.sum(axis=1)
        centres, masses = (cells @ points)[masses > 0] / masses[masses > 0, None], masses[masses > 0]
    return Sample(centres, masses)


def _anchored(x: Sample, y: Sample, count: int) -> list[Motion]:
    A, B = Targets(x.points).distances(x.points), Targets(y.points).distances(y.points)
    found = search_anchors(A, x.weights, B, y.weights, count)
    return [procrustes(x.points, y.points[anchoring.forward(A, B)], x.weights) for anchoring in found]


def _coupled(x: Sample, y: Sample) -> list[Motion]:
    """From Gromov-Wasserstein couplings, which bear noise in several dimensions better than a few anchors do.

    They start from each way of matching the ends of the two widest axes, so that no flip of a long shape is missed.
    """
    problem = gromov.Problem(
        Targets(x.points).distances(x.points), x.weights, Targets(y.points).distances(y.points), y.weights
    )
    motions = []
    for signs in itertools.product((1, -1), repeat=2):
        i, j, masses = descend(
            problem, -x.points[:, :2] * signs @ y.points[:, :2].T, 2, Effort(max_iter=30, tol=1e-3)
        ).plan
        motions.append(procrustes(x.points[i], y.points[j], masses))
    return motions


def _sharp_overlap(x: Sample, y: Sample) -> Overlap:
    """The overlap under a Gaussian that spans a few dozen points.

    It follows edges and surfaces, which two samples share, where a wide kernel would follow their chance
    differences in mass. That halves the error of the motion.
    """
    squares = Targets(y.points).distances(_thinned(y, 128).points, squared=True)
    k = min(40, len(y.points) - 1)
    return Overlap(x, y, Profile(GAUSSIAN, 1 / max(float(np.median(np.partition(squares, k)[:, k])), 1e-4)))


def _basins(x: Sample, y: Sample, count: int) -> list[list[Motion]]:
    """Distinct motions, best first, each with a variant that was refined another way."""
    dim = x.points.shape[1]
    few_x, few_y = _summary(x), _summary(y)
    motions = _anchored(few_x, few_y, max(count, 32 if dim <= _LOW_DIM else 8))
    # At unit radius the median squared distance is near 2, and a summary's cells are about 0.15 wide.
    overlap = Overlap(few_x, few_y, Profile(MULTISCALE, 0.5), blur=0.15)
    closest = ClosestPoints(x, y.points)
    # A copy of X shows itself only point by point, and smoothing would lose it.
    copies = [motions[0]]
    if _SUMMARY_SIZE < len(x.points) == len(y.points) <= (2048 if dim <= 3 else 5000):
        copies = _anchored(x, y, 1)
    if 3 < dim <= _SMOOTH_DIM:
        motions += _coupled(few_x, few_y)
    motions.append(along_principal_axes(x, y))
    if dim <= _SMOOTH_DIM:
        motions = [overlap.refine(motion, 20) for motion in motions]
    else:
        among_few = ClosestPoints(few_x, few_y.points)
        motions = [*map(among_few.refine, motions[:-1]), motions[-1]]
    costs = [overlap.cost(motion) for motion in motions]

    def apart(first: Motion, second: Motion, radius: float = 0.2) -> bool:
        return few_x.weights @ ((first(few_x.points) - second(few_x.points)) ** 2).sum(axis=1) > radius**2

    basins: list[list[Motion]] = []
    for radius, most in (
        (0.8, min(count, 2)),
        (0.2, count),
    ):  # The best wholly different motion always has a place.
        for k in np.argsort(costs, kind="stable"):
            if len(basins) < most and all(apart(motions[k], basin[0], radius) for basin in basins):
                basins.append([motions[k]])
    if dim <= _SMOOTH_DIM and min(len(x.points), len(y.points)) > _SUMMARY_SIZE:
        sharp = _sharp_overlap(_thinned(x, _POLISH_SIZE), _thinned(y, _POLISH_SIZE))
        basins = [[sharp.refine(basin[0], 12)] for basin in basins]
    copies += [basins[0][0]] if dim <= _SMOOTH_DIM else [motions[-1], basins[0][0]]
    for motion in map(closest.refine, copies):
        home = next((basin for basin in basins if not apart(motion, basin[0])), None)
        basins.append([motion]) if home is None else home.append(motion)
    return basins
