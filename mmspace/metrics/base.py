"""The metric interface."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.inputs import Columns, as_new_points, as_points
from mmspace._runtime.rows import merge_copies
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.ties import first_least
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.kernels.base import Kernel
from mmspace.metrics.landmarks import Embedding, embed
from mmspace.paths.finders import BlockFinder, Finder
from mmspace.paths.graph import Links


class Metric(ABC):
    """The parameters of a way to measure distances. A subclass writes `fit`.

    Examples
    --------
    >>> import mmspace as mm
    >>> class Discrete(mm.Metric):
    ...     def fit(self, points):
    ...         return DiscreteOperator(points)
    >>> class DiscreteOperator(mm.Operator):
    ...     def block(self, rows, cols):
    ...         return (self.points[rows, None] != self.points[cols]).any(axis=2).astype(float)
    >>> mm.MetricMeasureSpace([3, 3, 8], metric=Discrete()).distances([0])
    array([[0., 0., 1.]])
    """

    @abstractmethod
    def fit(self, points: Array) -> "Operator":
        """Learn the metric on a checked, read-only (n, d) float64 array."""

    def for_resample(self) -> "Metric | None":
        """The metric to learn on a part of the sample, or None if the fitted one is simply restricted."""
        return self

    def read(self, data: Any) -> Array:
        """A user's points, as `fit` takes them."""
        return as_points("points", data)

    def read_new(self, name: str, data: Any, dim: int, columns: Columns) -> Array:
        """A user's new points, as an operator on `dim` `columns` takes them."""
        return as_new_points(name, data, dim, columns)

    def show(self, points: Array) -> Any:
        """What `read` gave, as the user knows it."""
        return points


class Ambient(NamedTuple):
    """A distance on all of R^d: `factor` times the Euclidean one, or times the one `kernel` induces."""

    kernel: Kernel | None
    factor: float


class GraphForm(NamedTuple):
    """Point i is node ``nodes[i]`` of `graph`, and a distance is a path length to the `power`."""

    graph: Links
    nodes: Array
    power: float


class Operator(ABC):
    """A metric fitted to n points. It answers in its own `unit`, and only `block` is required.

    Methods may be called from several threads at once.
    """

    unit = Unit()
    """What the answers must be multiplied by."""

    obeys_triangle = False
    """Whether solvers may prune by the triangle inequality."""

    separates_points = False
    """Whether different rows are surely at a positive distance."""

    may_underflow = False
    """Whether an answer below float64's normal range stands for a smaller one still."""

    resolved: Metric | None = None
    """The metric with its automatic choices filled in, where it made any."""

    stored: Array | None = None
    """The whole matrix, where the operator holds it. Nobody writes to it."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self.indices = np.arange(len(points))

    def __len__(self) -> int:
        return len(self.indices)

    @abstractmethod
    def block(self, rows: Array, cols: Array) -> Array:
        """A new float64 array of the distances between the points at two arrays of indices."""

    def block_to(self, new_points: Array, cols: Array) -> Array:
        """The distances from new points. By default only the sample's own points are known."""
        return self.block(self.locate(new_points), cols)

    def find(self, new_points: Array) -> Array:
        """The index of each row in the sample, or -1."""
        merged = merge_copies(np.concatenate([self.points, new_points]))
        found = merged.first[merged.inverse[len(self) :]]
        return np.where(found < len(self), found, -1)

    def locate(self, new_points: Array) -> Array:
        """`find`, where every row must be in the sample."""
        found = self.find(new_points)
        if found.min() < 0:
            row = found.argmin()
            raise ValueError(
                f"This metric is known on its sample alone, and row {row}, {new_points[row]}, is not in it. "
                "Pass rows of the space's points."
            )
        return found

    def measure(self, queries: Array, cols: Array) -> Array:
        """`block` for a flat array of indices, and `block_to` for a 2-D array of points."""
        return self.block(queries, cols) if queries.ndim == 1 else self.block_to(queries, cols)

    def finder(self, members: Array) -> Finder:
        """Nearest-neighbour queries among the points at `members`."""
        return BlockFinder(self.measure, members)

    def nearest(self, centers: Array, new_points: Array | None = None) -> tuple[Array, Array]:
        """For each point, or each new one, the position of its nearest centre and the distance to it.

        Of centres that tie, the first wins.
        """
        queries = self.indices if new_points is None else new_points

        def assign(rows: slice) -> tuple[Array, Array]:
            if new_points is None and len(centers) <= 16:  # Long rows are filled faster than short ones.
                return first_least(self.block(centers, queries[rows]).T)
            return first_least(self.measure(queries[rows], centers))

        labels, distances = zip(
            *parallel_map(
                assign, row_spans(len(queries), len(centers), 2**18 if len(centers) <= 16 else 2**21)
            )
        )
        return np.concatenate(labels), np.concatenate(distances)

    def farthest(self, S: Array, T: Array) -> float:
        """The farthest that a point of S lies from the set T."""
        return float(self.distances_to_set(S, T).max())

    def distances_to_set(self, S: Array, T: Array) -> Array:
        """From each point of S to the nearest of T."""
        if min(len(S), len(T)) > 2 and self.graph_form():
            return self.nearest(T)[1][S]
        return self.finder(T).nearest(S, 1)[0][:, 0]

    def matrix(self) -> Array:
        """A new array of all distances, symmetric to the bit."""
        return self.matrix_of(self.indices)

    def matrix_of(self, kept: Array) -> Array:
        """`matrix`, for the points at `kept`."""
        out = np.empty((len(kept), len(kept)))

        def fill(rows: slice) -> None:
            block = self.block(kept[rows], kept[rows.start :])
            square = block[:, : len(block)]
            np.copyto(square, square.T.copy(), where=np.tri(len(block), k=-1, dtype=bool))
            out[rows, rows.start :], out[rows.start :, rows] = block, block.T

        parallel_map(fill, spans(len(kept), 128))
        return out

    def dense(self) -> Array:
        """All distances, for reading only."""
        if self.stored is not None:
            return self.stored
        reserve(8 * len(self) ** 2, f"A {len(self)} x {len(self)} block of distances")
        return self.matrix()

    def largest_among(self, kept: Array) -> float:
        """The largest distance between the points at `kept`, by looking at every pair."""
        pieces = row_spans(len(kept), len(kept), max(2**19, min(256 * len(kept), 2**24)))
        return float(
            max(parallel_map(lambda s: self.block(kept[s], kept[s.start :]).max(), pieces), default=0)
        )

    @cached_property
    def diameter(self) -> float:
        if not self.obeys_triangle or len(self) <= 256:
            return self.largest_among(self.indices)
        # Each row bounds every eccentricity from both sides (Takes and Kosters, 2011). Alternate between
        # a point that may be extreme and a central one, whose row rules out many others.
        lower, upper = np.zeros(len(self)), np.full(len(self), np.inf)
        best, unread = 0.0, np.ones(len(self), dtype=bool)
        for turn in range(64):
            if not (upper > best).any():
                break
            source = np.where(unread, lower, np.inf).argmin() if turn % 2 else upper.argmax()
            row = self.block(np.array([source]), self.indices)[0]
            reach, unread[source] = row.max(), False
            best = max(best, reach)
            lower, upper = np.maximum(lower, np.maximum(row, reach - row)), np.minimum(upper, reach + row)
        return max(float(best), self.largest_among(np.flatnonzero(upper > best)))

    @cached_property
    def embedding(self) -> Embedding:
        return embed(self.block, self.indices)

    def coordinates(self) -> Array:
        """A new array of points whose Euclidean distances equal, or else approximate, these."""
        return self.embedding.coordinates.copy()

    def ambient(self) -> Ambient | None:
        """The formula in the points' own coordinates, if the distance has one that maps can follow."""
        return None

    def line(self) -> Array | None:
        """Positions whose differences are the distances, if the space is known to lie on a line."""
        return None

    def geodesic(self, i: int, j: int) -> tuple[Array, Array] | None:
        """The indices (-1 outside the sample) and the points of a shortest path, if there is a graph."""
        return None

    def graph_form(self) -> GraphForm | None:
        """The graph whose paths give the distances, in which solvers may run pruned searches."""
        return None
