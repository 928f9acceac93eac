"""The metric interface."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.rows import merge_copies
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.kernels.base import Kernel
from mmspace.metrics.landmarks import Embedding, embed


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


class Ambient(NamedTuple):
    """A distance on all of R^d: `factor` times the Euclidean one, or times the one `kernel` induces."""

    kernel: Kernel | None
    factor: float


class Operator(ABC):
    """A metric fitted to n points. It answers in its own `unit`, and only `block` is required.

    Methods may be called from several threads at once.
    """

    unit = Unit()
    """What the answers must be multiplied by."""

    obeys_triangle = False
    """Whether solvers may prune by the triangle inequality."""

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

    def locate(self, new_points: Array) -> Array:
        """The index of each row in the sample."""
        merged = merge_copies(np.concatenate([self.points, new_points]))
        found = merged.first[merged.inverse[len(self) :]]
        if (found >= len(self)).any():
            row = int(np.argmax(found >= len(self)))
            raise ValueError(
                f"This metric is known on its sample alone, and row {row}, {new_points[row]}, is not in it. "
                "Pass rows of the space's points."
            )
        return found

    def matrix(self) -> Array:
        """A new array of all distances, symmetric to the bit."""
        out = np.empty((len(self), len(self)))

        def fill(rows: slice) -> None:
            block = self.block(self.indices[rows], self.indices[rows.start :])
            square = block[:, : len(block)]
            np.copyto(square, square.T.copy(), where=np.tri(len(block), k=-1, dtype=bool))
            out[rows, rows.start :], out[rows.start :, rows] = block, block.T

        parallel_map(fill, spans(len(self), 128))
        return out

    def dense(self) -> Array:
        """All distances, for reading only."""
        if self.stored is not None:
            return self.stored
        reserve(8 * len(self) ** 2, f"A {len(self)} x {len(self)} block of distances")
        return self.matrix()

    def eccentricities(self, rows: Array) -> Array:
        """The distance from each of `rows` to the point farthest from it."""
        pieces = row_spans(len(rows), len(self), 2**19)
        return np.concatenate(parallel_map(lambda s: self.block(rows[s], self.indices).max(axis=1), pieces))

    @cached_property
    def diameter(self) -> float:
        if not self.obeys_triangle or len(self) <= 256:
            return float(self.eccentricities(self.indices).max())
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
        rest = np.flatnonzero(upper > best)
        pieces = row_spans(len(rest), len(rest), 2**19)
        return float(max([best, *parallel_map(lambda s: self.block(rest[s], rest[s.start :]).max(), pieces)]))

    @cached_property
    def embedding(self) -> Embedding:
        return embed(self.block, self.indices)

    def coordinates(self) -> Array:
        """A new array of points whose Euclidean distances equal, or else approximate, these."""
        return self.embedding.coordinates.copy()

    def ambient(self) -> Ambient | None:
        """The formula in the points' own coordinates, if the distance has one that maps can follow."""
        return None
