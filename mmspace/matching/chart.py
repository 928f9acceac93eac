"""The coordinates in which maps are trained: centred, of unit size, and one row a distinct point."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.device import on_device, place, to_host
from mmspace._runtime.memo import remembered
from mmspace._runtime.rows import find_rows, merge_copies, representatives
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.statistics import inliers
from mmspace.kernels.base import Kernel, KernelLike
from mmspace.kernels.profiles import EUCLIDEAN, Profile
from mmspace.kernels.radial import RadialKernel, kernel_or_default
from mmspace.kernels.squared import Targets, extent_exponent
from mmspace.matching.objective.geometry import UserGap
from mmspace.metrics.base import embedding_of
from mmspace.metrics.forms import Ambient
from mmspace.metrics.landmarks import Embedding
from mmspace.metrics.sets import ambient_of
from mmspace.space import MetricMeasureSpace, as_new_points


class Nearest:
    """Nearest-point queries, by a k-d tree where that beats comparing every pair."""

    def __init__(self, points: Array) -> None:
        self._index = KDTree(points) if points.shape[1] <= 8 else Targets(points)

    def __call__(self, queries: Array) -> Array:
        return (
            self._index.nearest(queries)
            if isinstance(self._index, Targets)
            else self._index.query(queries)[1]
        )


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
    def fit(cls, space: MetricMeasureSpace, kernel: KernelLike | None) -> "Chart":
        """For the built-in kernels it is built once a space."""
        return (
            _remembered_chart(space, kernel)
            if isinstance(kernel, RadialKernel | None)
            else cls._fit(space, kernel)
        )

    @classmethod
    def _fit(cls, space: MetricMeasureSpace, kernel: KernelLike | None) -> "Chart":
        embedding = None
        support = np.flatnonzero(space.weights)
        ambient = ambient_of(space.operator)
        if ambient:
            raw = space.operator.points[support]
        else:
            operator = (space if len(support) == len(space) else space.subspace(support)).operator
            found = embedding_of(operator)
            everyone = found.coordinates
            if len(support) < len(space):
                everyone = found.place(
                    space.operator.block(support[found.landmarks], space.operator.indices).T
                )
                everyone[support] = found.coordinates
            embedding = Embedding(support[found.landmarks], found.mean_squares, found.projection, everyone)
            raw = space.operator.unit.convert(everyone[support])
        merged = merge_copies(raw)
        raw = raw[merged.first]
        own = ambient.kernel if ambient and kernel is None else None
        centre, unit = _centre_and_radius(raw, merged.total(space.weights[support]))
        return cls(space, embedding, centre, unit, own or kernel_or_default(kernel).fit(raw))

    def isometric_to(self, other: "Chart", images: Array) -> "Chart":
        """With the landmarks of `other`, whose space the index map `images` takes isometrically onto this one.

        An embedding depends on its landmarks, so two that were chosen apart could not be matched exactly.
        """
        assert other.embedding
        own, operator = other.embedding, self.space.operator
        ratio = float(other.space.operator.unit / operator.unit)
        rule = Embedding(
            images[own.landmarks], own.mean_squares * ratio**2, own.projection / ratio, own.coordinates
        )
        first, groups = operator.copies()
        coordinates, held = rule.place(operator.block(rule.landmarks, first).T), other.support[0]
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
    ) -> "Chart":
        """A saved chart. A user's kernel comes back unfitted, so it is fitted as it was before."""
        chart = cls(space, embedding, centre, unit, kernel)
        if isinstance(kernel, RadialKernel):
            return chart
        return replace(chart, kernel=kernel.fit(centre + unit * chart.coordinates[chart.support[0]]))

    @property
    def raw(self) -> Array:
        operator = self.space.operator
        return operator.unit.convert(self.embedding.coordinates.copy()) if self.embedding else operator.points

    @cached_property
    def coordinates(self) -> Array:
        """Those of every point of the space."""
        return (self.raw - self.centre) / self.unit

    @cached_property
    def support(self) -> tuple[Array, Array]:
        """The indices and masses of the distinct points that have mass, in an order of their own."""
        massive = np.flatnonzero(self.space.weights)
        merged = merge_copies(self.coordinates[massive])  # Only copies share their coordinates.
        return massive[merged.first], merged.total(self.space.weights[massive])

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.coordinates[self.support[0]])

    def nearest(self, coordinates: Array) -> Array:
        """The index in the space of the nearest point that has mass."""
        return self.support[0][self._nearest(to_host(coordinates))]

    def enter(self, name: str, points: Any) -> Array:
        """The coordinates of a user's points; None stands for the space's own."""
        if points is None:
            return self.coordinates
        points = place(points, True) if on_device(points) else points
        if (
            on_device(points)
            and not self.embedding
            and points.shape[1:] == self.centre.shape
            and np.isfinite(points).all()
        ):
            return (points - place(self.centre, True)) / self.unit
        raw, operator = as_new_points(name, points, self.space), self.space.operator
        if embedding := self.embedding:
            pieces = (raw[rows] for rows in row_spans(len(raw), len(embedding.landmarks), 2**22))
            placed = [embedding.place(operator.block_to(piece, embedding.landmarks)) for piece in pieces]
            known, raw = find_rows(operator.points, raw), np.concatenate([embedding.coordinates[:0], *placed])
            raw[known >= 0] = embedding.coordinates[known[known >= 0]]
            raw = operator.unit.convert(raw)
        return (raw - self.centre) / self.unit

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
        return self.unit * np.linalg.norm((points - self.centre) / self.unit - coordinates, axis=1)

    def gap(self, kernel: Kernel | None) -> Profile | UserGap:
        """A kernel's gap, or that of the Euclidean distance, as a function of coordinates."""
        if kernel is None:
            return EUCLIDEAN
        return (
            kernel.profile(self.unit)
            if isinstance(kernel, RadialKernel)
            else UserGap(kernel, self.centre, self.unit)
        )

    @property
    def metric(self) -> tuple[Kernel | None, float]:
        """The kernel and the factor for which the distance is, or is near, ``factor * sqrt(2 gap)``."""
        kernel, factor, _ = ambient_of(self.space.operator) or Ambient(None, 1.0)
        return kernel, factor * (1.0 if kernel else self.unit)

    @cached_property
    def mean_distance(self) -> float:
        """That between two independent points: exact up to 1024 points, and estimated from as many beyond."""
        indices, weights = self.support
        chosen, masses = representatives(self.coordinates[indices], weights, 1024)
        operator = self.space.operator
        return operator.unit.number(masses @ operator.block(indices[chosen], indices[chosen]) @ masses)

    @property
    def sampling_noise(self) -> float:
        """The expected squared MMD between this sample and the law that it was drawn from."""
        indices, weights = self.support
        chosen, masses = representatives(self.coordinates[indices], weights, 256)
        raw = self.centre + self.unit * self.coordinates[indices[chosen]]
        return float(masses @ self.kernel.gap(raw, raw) @ masses * (weights @ weights))


@remembered
def _remembered_chart(space: MetricMeasureSpace, kernel: Kernel | None) -> Chart:
    return Chart._fit(space, kernel)


def _centre_and_radius(points: Array, weights: Array) -> tuple[Array, float]:
    """The mean and the root-mean-square radius, without outliers."""
    exponent = extent_exponent(points)
    origin = np.median(points, axis=0)
    offsets = np.ldexp(points - origin, -exponent)
    few, masses = representatives(offsets, weights, 400)
    radii = np.linalg.norm(offsets, axis=1)
    bulk = radii[few[inliers(Targets(offsets[few]).distances(offsets[few]), masses)]].max()
    masses = weights * (radii <= 3 * bulk)
    masses /= masses.sum()
    mean = masses @ offsets
    radius = np.sqrt(masses @ ((offsets - mean) ** 2).sum(axis=1))
    return origin + np.ldexp(mean, exponent), float(np.ldexp(radius, exponent)) or 1.0
