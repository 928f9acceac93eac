"""The coordinates in which maps are trained: centred, of unit size, and one row a distinct point."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmspace._runtime.gpu.device import on_device, place, to_host
from mmspace._runtime.memo import remembered, shared_property
from mmspace._runtime.numerics.rows import Rows, find_rows, merge_copies, representatives
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.statistics import inliers
from mmspace.kernels.base import Kernel, KernelLike
from mmspace.kernels.profiles import EUCLIDEAN, Profile
from mmspace.kernels.radial import RadialKernel, kernel_or_default
from mmspace.kernels.squared import Targets, extent_exponent
from mmspace.matching.objective.geometry import UserGap
from mmspace.metrics.base import embedding_of
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.operators.forms import Ambient
from mmspace.metrics.queries.landmarks import Embedding
from mmspace.metrics.queries.sets import ambient_of, finder_of
from mmspace.space import MetricMeasureSpace, as_new_points

_MEAN_SAMPLE, _NOISE_SAMPLE, _BULK_SAMPLE = 1024, 256, 400
"""The points from which the mean distance, the sampling noise and the extent of the bulk are estimated."""

_OUTLIER_RADII = 3
"""A point this many times as far out as the bulk reaches does not move the centre or the unit."""

_ENTRIES_AT_ONCE = 2**22
"""The most distances from new points to the landmarks that are held at a time."""


class Nearest:
    """Gives the index of the nearest of some points to each query."""

    def __init__(self, points: Array) -> None:
        operator = EuclideanOperator(points)
        self._finder = finder_of(operator, operator.indices)

    def __call__(self, queries: Array) -> Array:
        return self._finder.nearest(queries, 1).positions[:, 0] if len(queries) else np.arange(0)


@dataclass(frozen=True, eq=False)
class Chart:
    """A space's points as ``(raw - centre) / unit``.

    Where the metric is a formula on R^d, the raw coordinates are the user's own, and maps move freely among
    them. Otherwise they come from `embedding`, and a mapped point goes back to the nearest sample point.
    `kernel`, the MMD's, acts on raw coordinates.
    """

    space: MetricMeasureSpace
    embedding: Embedding | None
    centre: Array
    unit: float
    kernel: Kernel

    @classmethod
    def fit(cls, space: MetricMeasureSpace, kernel: KernelLike | None) -> Chart:
        """The chart of a space. With a built-in kernel, it is built once and remembered."""
        if isinstance(kernel, RadialKernel | None):
            return _remembered_chart(space, kernel)
        return cls._fit(space, kernel)

    @classmethod
    def _fit(cls, space: MetricMeasureSpace, kernel: KernelLike | None) -> Chart:
        support = np.flatnonzero(space.weights)
        ambient = ambient_of(space.operator)
        embedding = None if ambient else _embedding_on(space, support)
        if embedding:
            raw = space.operator.unit.convert(embedding.coordinates[support])
        else:
            raw = space.operator.points[support]
        merged = merge_copies(raw)
        raw = raw[merged.first]
        own = ambient.kernel if ambient and kernel is None else None
        centre, unit = _centre_and_radius(raw, merged.total(space.weights[support]))
        return cls(space, embedding, centre, unit, own or kernel_or_default(kernel).fit(raw))

    def isometric_to(self, other: Chart, images: Array) -> Chart:
        """This chart with the landmarks of `other`, whose space `images` takes isometrically onto this one.

        An embedding depends on its landmarks, so two that were chosen apart could not be matched exactly.
        """
        assert other.embedding
        own, operator = other.embedding, self.space.operator
        ratio = float(other.space.operator.unit / operator.unit)
        rule = Embedding(
            images[own.landmarks], own.mean_squares * ratio**2, own.projection / ratio, own.coordinates
        )
        first, groups = operator.copies()
        coordinates = rule.place(operator.block(rule.landmarks, first).T)
        held = other.support[0]
        coordinates[groups[images[held]]] = ratio * own.coordinates[held]
        embedding = replace(rule, coordinates=coordinates[groups])
        return Chart(self.space, embedding, other.centre, other.unit, self.kernel)

    @classmethod
    def restore(
        cls,
        space: MetricMeasureSpace,
        embedding: Embedding | None,
        centre: Array,
        unit: float,
        kernel: Kernel,
    ) -> Chart:
        """A saved chart. A user's kernel comes back unfitted, so it is fitted as it was before."""
        chart = cls(space, embedding, centre, unit, kernel)
        if isinstance(kernel, RadialKernel):
            return chart
        return replace(chart, kernel=kernel.fit(centre + unit * chart.coordinates[chart.support[0]]))

    @property
    def raw(self) -> Array:
        """The raw coordinates of all the points, of shape (n, d)."""
        operator = self.space.operator
        return operator.unit.convert(self.embedding.coordinates.copy()) if self.embedding else operator.points

    @shared_property
    def coordinates(self) -> Array:
        """The chart's coordinates of all the points, of shape (n, d)."""
        return self.standardized(self.raw)

    def standardized(self, raw: Array) -> Array:
        """The chart's coordinates for raw ones, in double precision and on the same device."""
        return (raw - place(self.centre, on_device(raw))) / self.unit

    @shared_property
    def support(self) -> tuple[Array, Array]:
        """The indices and masses of the distinct points that have mass, in an order of their own."""
        massive = np.flatnonzero(self.space.weights)
        merged = merge_copies(self.coordinates[massive])  # Only copies share their coordinates.
        return massive[merged.first], merged.total(self.space.weights[massive])

    @shared_property
    def _nearest(self) -> Nearest:
        return Nearest(self.coordinates[self.support[0]])

    def nearest(self, coordinates: Array) -> Array:
        """The index in the space of the nearest point that has mass."""
        return self.support[0][self._nearest(to_host(coordinates))]

    def enter(self, name: str, points: Any) -> Array:
        """The coordinates of a user's points; None stands for the space's own."""
        if points is None:
            return self.coordinates
        if on_device(points) and not self.embedding:
            points = place(points, True)
            if points.shape[1:] == self.centre.shape and np.isfinite(points).all():
                return self.standardized(points)
        checked = as_new_points(name, points, self.space)
        return self.standardized(self._embedded(checked, self.embedding) if self.embedding else checked)

    def _embedded(self, points: Rows, embedding: Embedding) -> Array:
        """The raw coordinates of checked points. Those that are in the space keep their own."""
        operator, landmarks = self.space.operator, embedding.landmarks
        pieces = (points[rows] for rows in row_spans(len(points), len(landmarks), _ENTRIES_AT_ONCE))
        placed = [embedding.place(operator.block_to(piece, landmarks)) for piece in pieces]
        raw = np.concatenate([embedding.coordinates[:0], *placed])
        known = find_rows(operator.points, points)
        raw[known >= 0] = embedding.coordinates[known[known >= 0]]
        return operator.unit.convert(raw)

    def leave(self, coordinates: Array) -> Array:
        """The user's points at these coordinates."""
        if self.embedding:
            return self.space.reader.show(self.space.operator.points[self.nearest(coordinates)]).copy()
        return place(self.centre, on_device(coordinates)) + self.unit * coordinates

    def settle(self, coordinates: Array) -> Array:
        """The coordinates of the points that `leave` gives."""
        return self.coordinates[self.nearest(coordinates)] if self.embedding else coordinates

    def distances(self, points: Array, coordinates: Array) -> Array:
        """How far each of a few checked points is from the point at the same row of `coordinates`."""
        operator = self.space.operator
        if self.embedding:
            return operator.unit.convert(
                operator.block_to(points, self.nearest(coordinates)).diagonal().copy()
            )
        return self.unit * np.linalg.norm(self.standardized(points) - coordinates, axis=1)

    def gap(self, kernel: Kernel | None) -> Profile | UserGap:
        """A kernel's gap, or that of the Euclidean distance, as a function of coordinates."""
        if kernel is None:
            return EUCLIDEAN
        if isinstance(kernel, RadialKernel):
            return kernel.profile(self.unit)
        return UserGap(kernel, self.centre, self.unit)

    @property
    def metric(self) -> tuple[Kernel | None, float]:
        """The kernel and the factor for which the distance is, or is near, ``factor * sqrt(2 gap)``."""
        kernel, factor, _ = ambient_of(self.space.operator) or Ambient(None, 1.0)
        return kernel, factor * (1.0 if kernel else self.unit)

    @shared_property
    def mean_distance(self) -> float:
        """The mean distance between two independent points. For a large space it is estimated."""
        indices, weights = self.support
        chosen, masses = representatives(self.coordinates[indices], weights, _MEAN_SAMPLE)
        operator = self.space.operator
        return operator.unit.number(masses @ operator.block(indices[chosen], indices[chosen]) @ masses)

    @property
    def sampling_noise(self) -> float:
        """The expected squared MMD between this sample and the law that it was drawn from."""
        indices, weights = self.support
        chosen, masses = representatives(self.coordinates[indices], weights, _NOISE_SAMPLE)
        raw = self.centre + self.unit * self.coordinates[indices[chosen]]
        return float(masses @ self.kernel.gap(raw, raw) @ masses * (weights @ weights))


def _embedding_on(space: MetricMeasureSpace, support: Array) -> Embedding:
    """Coordinates for all the points, from landmarks among those of `support` alone."""
    if len(support) == len(space):
        return embedding_of(space.operator)
    found = embedding_of(space.subspace(support).operator)
    landmarks = support[found.landmarks]
    coordinates = found.place(space.operator.block(landmarks, space.operator.indices).T)
    coordinates[support] = found.coordinates
    return Embedding(landmarks, found.mean_squares, found.projection, coordinates)


@remembered
def _remembered_chart(space: MetricMeasureSpace, kernel: Kernel | None) -> Chart:
    return Chart._fit(space, kernel)


def _centre_and_radius(points: Array, weights: Array) -> tuple[Array, float]:
    """The mean and the root-mean-square radius, without outliers."""
    exponent = extent_exponent(points)
    origin = np.median(points, axis=0)
    offsets = np.ldexp(points - origin, -exponent)
    few, masses = representatives(offsets, weights, _BULK_SAMPLE)
    radii = np.linalg.norm(offsets, axis=1)
    bulk = radii[few[inliers(Targets(offsets[few]).distances(offsets[few]), masses)]].max()
    masses = weights * (radii <= _OUTLIER_RADII * bulk)
    masses /= masses.sum()
    mean = masses @ offsets
    radius = np.sqrt(masses @ ((offsets - mean) ** 2).sum(axis=1))
    return origin + np.ldexp(mean, exponent), float(np.ldexp(radius, exponent)) or 1.0
