"""One space as the search sees it: its distinct points that have mass, and what is known about them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import stratified_sample
from mmspace._runtime.numerics.ties import TIE
from mmspace._runtime.types import Array
from mmspace.kernels.squared import extent_exponent
from mmspace.metrics.base import Operator
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.graph import PathLength
from mmspace.metrics.mesh import MeshLength, triangulated
from mmspace.metrics.operators.view import unviewed
from mmspace.metrics.pairwise import Pairwise
from mmspace.metrics.points.copies import Distinct
from mmspace.metrics.points.readers import Coordinates
from mmspace.metrics.queries.landmarks import farthest_points
from mmspace.metrics.queries.sets import ambient_of, finder_of
from mmspace.paths.graph import undirected
from mmspace.space import MetricMeasureSpace

_POLES = 12
"""How many far-apart points serve as coordinates, by the distances to them."""

_NEIGHBOURS = 10
"""Denoising averages each vector over at most so many neighbours."""
_WITH_TIES = 3
"""So many times as many neighbours are sought, to find those that tie with the last."""
_MOST_NEIGHBOURS = 4096
"""Denoising seeks neighbours among this many points at most."""


_ANGULAR = Pairwise("cosine"), Pairwise("correlation")


class Subset(NamedTuple):
    """Points of a side, and the masses that they stand for."""

    points: Array
    masses: Array


def _shares(distances: Array, count: int) -> Array:
    """Equal weights for the `count` least of each sorted row. Those that tie with the last share what is left.

    Counts and binary features tie often, and rounding would otherwise choose among them.
    """
    last = distances[:, [count - 1]]
    tied = np.isclose(distances, last, rtol=TIE, atol=0)
    nearer = (distances < last) & ~tied
    left = count - nearer.sum(axis=1, keepdims=True)
    return (nearer + tied * left / tied.sum(axis=1, keepdims=True)) / count


@dataclass(frozen=True, eq=False)
class Side:
    """The search's point k is point ``points[k]`` of `space`, and the space's point i is ``positions[i]``.

    Copies share a position, and a massless point has that of its nearest neighbour.
    """

    space: MetricMeasureSpace
    points: Array
    positions: Array
    masses: Array
    coordinates: Array | None = None
    """If given, their Euclidean distances stand in for the space's."""
    is_denoised: bool = False
    matrix: Array | None = None
    """The distances among the points, if a solver already holds them."""
    counted: Array | None = None
    """If given, a mask of the space's points. The others are taken to be massless."""

    @classmethod
    def of(cls, space: MetricMeasureSpace, tags: Array | None = None, counted: Array | None = None) -> Side:
        """Copies whose rows of `tags` differ stay apart. The order does not depend on that of the points."""
        weights = space.weights if counted is None else counted * space.weights / (counted @ space.weights)
        points, positions, masses = Distinct.of(space.operator, weights, massless=False, tags=tags)
        if positions.min() < 0:
            positions = np.where(positions < 0, space.operator.nearest(points)[0], positions)
        return cls(space, points, positions, masses, counted=counted)

    @property
    def has_mass(self) -> Array:
        """A mask of the space's points that do not merely follow a neighbour."""
        return (self.space.weights > 0) & (True if self.counted is None else self.counted)

    def __len__(self) -> int:
        return len(self.points)

    @shared_property
    def everyone(self) -> Subset:
        return Subset(np.arange(len(self)), self.masses)

    @shared_property
    def _operator(self) -> Operator:
        if self.coordinates is not None:
            return EuclideanOperator(self.coordinates[self.positions])
        # A kernel's distance is a function of the Euclidean one, which tells far pairs apart better.
        operator = self.space.operator
        ambient = ambient_of(operator)
        return EuclideanOperator(operator.points) if ambient and ambient.kernel else operator

    def distances(self, rows: Array, cols: Array) -> Array:
        """A block of distances, in a unit of its own."""
        if self.matrix is not None:
            return self.matrix[rows].take(cols, axis=1)
        if rows is cols:
            return self._operator.matrix_of(self.points[rows])
        return self._operator.block(self.points[rows], self.points[cols])

    @shared_property
    def vectors(self) -> Array | None:
        """The points' coordinates, if the distance follows from their inner products."""
        if self.coordinates is not None or not (
            ambient_of(self.space.operator)
            or (self.space.metric in _ANGULAR and isinstance(self.space.reader, Coordinates))
        ):
            return self.coordinates
        points = self.space.operator.points[self.points]
        return np.ldexp(points, -extent_exponent(points), out=points)

    def denoised(self) -> Side:
        """With each vector averaged over its neighbours a few times, as in MAGIC (van Dijk et al., 2018).

        In many dimensions noise makes up most of a distance, and most of a vector's length.
        """
        assert self.vectors is not None
        vectors = (self.vectors - self.masses @ self.vectors).astype(np.float32)
        held = self.sample(_MOST_NEIGHBOURS).points
        count = min(_NEIGHBOURS, len(held) // 8) + 1
        finder = finder_of(EuclideanOperator(self.vectors), held)
        distances, cols = finder.nearest(self.everyone.points, _WITH_TIES * count)
        starts = cols.shape[1] * np.arange(len(self) + 1)
        links = sparse.csr_array(
            (_shares(distances, count).ravel(), cols.ravel(), starts), (len(self), len(held))
        )
        links.eliminate_zeros()
        mutual, smooth = links[held] + links[held].T, vectors[held]
        for _ in range(2):
            smooth = mutual @ smooth / mutual.sum(axis=1)[:, None]
        smooth = links @ smooth
        smooth -= self.masses @ smooth
        return replace(
            self,
            matrix=None,
            is_denoised=True,
            coordinates=smooth / (np.linalg.norm(smooth, axis=1, keepdims=True) + 1e-300),
        )

    def reweighted(self, masses: Array) -> Side:
        """Denoising centres the vectors, so it is done again."""
        masses = masses / masses.sum()
        if self.is_denoised:
            return replace(self, masses=masses, coordinates=None).denoised()
        return replace(self, masses=masses)

    def rim(self, size: int) -> Subset:
        """The points farthest from the rest. Two noisy copies of a space choose nearly the same ones."""
        if self.vectors is None:
            few = self.sample(128)
            radii = few.masses @ self.distances(few.points, self.everyone.points)
        else:
            radii = ((self.vectors - self.masses @ self.vectors) ** 2).sum(axis=1)
        points = self.order[radii[self.order] >= np.sort(radii)[-min(size, len(radii))]][:size]
        return Subset(points, self.masses[points] / self.masses[points].sum())

    def _renumbered(self, corners: Array) -> Array:
        """Rows of the metric's own point numbers, as positions. A view's missing points become -1."""
        fitted, kept = unviewed(self.space.operator)
        lookup = np.full(len(fitted), -1)
        lookup[kept] = np.where(self.has_mass, self.positions, -1)
        return lookup[corners]

    @shared_property
    def edges(self) -> sparse.csr_array | None:
        """The symmetric matrix of edge lengths, if the space is a graph whose points still hold its edges."""
        if not isinstance(metric := self.space.metric, PathLength):
            return None
        tails, heads = self._renumbered(np.array([metric.tails, metric.heads]))
        kept = (tails >= 0) & (heads >= 0) & (tails != heads)
        if not kept.any():
            return None
        # The points must hold at least half as many edges each as the nodes of the whole graph do.
        n_nodes = max(metric.tails.max(), metric.heads.max()) + 1
        if 2 * kept.sum() < len(self) * len(kept) / n_nodes:
            return None
        graph = undirected(len(self), tails[kept], heads[kept], metric.lengths[kept])
        return sparse.csr_array(
            (graph.lengths, graph.targets.astype(np.int32), graph.starts), (len(self),) * 2
        )

    @shared_property
    def triangles(self) -> Array | None:
        """The faces, if the space is a surface in 3-D whose points still hold them."""
        if not isinstance(metric := self.space.metric, MeshLength) or self.space.points.shape[1] != 3:
            return None
        triangles = self._renumbered(triangulated(metric.faces))
        triangles = triangles[((triangles >= 0) & (triangles != np.roll(triangles, 1, axis=1))).all(axis=1)]
        return triangles if len(triangles) >= len(self) else None

    @shared_property
    def landmarks(self) -> Array:
        """Each point's distances to a few far-apart ones. Isometric spaces choose corresponding points."""
        everyone = self.everyone.points

        def row(i: int) -> Array:
            return self.distances(everyone[i : i + 1], everyone)[0]

        if self.vectors is None:
            start = row(int(row(0).argmax())).argmax()
        else:
            start = ((self.vectors - self.vectors.mean(axis=0)) ** 2).sum(axis=1).argmax()
        return np.ascontiguousarray(farthest_points(row, int(start), _POLES)[1].T)

    @shared_property
    def order(self) -> Array:
        """The points in the order of a k-d tree's leaves, so that a run of them is a compact cell."""
        return KDTree(self.landmarks, leafsize=2).indices

    def sample(self, size: int) -> Subset:
        """At most `size` points, one from each run of equal mass along `order`."""
        return thinned(Subset(self.order, self.masses[self.order]), size)


def thinned(subset: Subset, size: int) -> Subset:
    if len(subset.points) <= size:
        return subset
    picks, shares = stratified_sample(subset.masses, size)
    return Subset(subset.points[picks], shares)
