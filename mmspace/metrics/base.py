"""The metric interface."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mmspace._runtime.memo import remembered
from mmspace._runtime.rows import Merged, Rows, find_rows, merge_copies
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.ties import first_least
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.copies import copies_by_distances
from mmspace.metrics.forms import Form
from mmspace.metrics.landmarks import Embedding, embed
from mmspace.metrics.readers import Reader, read_dense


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

    def read(self, name: str, data: Any) -> tuple[Reader, Rows]:
        """A reader for points like the user's, and those points as `fit` takes them."""
        return read_dense(name, data)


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

    def __init__(self, points: Rows) -> None:
        self.points = points
        self.indices = np.arange(len(points))

    def __len__(self) -> int:
        return len(self.indices)

    @abstractmethod
    def block(self, rows: Array, cols: Array) -> Array:
        """A new float64 array of the distances between the points at two arrays of indices."""

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        """The distances from new points. By default only the sample's own points are known."""
        return self.block(locate(self, new_points), cols)

    def nearest(self, centers: Array, new_points: Rows | None = None) -> tuple[Array, Array]:
        """For each point, or each new one, the position of its nearest centre and the distance to it.

        Of centres that tie, the first wins.
        """
        queries = self.indices if new_points is None else new_points

        def assign(rows: slice) -> tuple[Array, Array]:
            if new_points is None and len(centers) <= 16:  # Long rows are filled faster than short ones.
                return first_least(self.block(centers, queries[rows]).T)
            return first_least(measure(self, queries[rows], centers))

        labels, distances = zip(
            *parallel_map(
                assign, row_spans(len(queries), len(centers), 2**18 if len(centers) <= 16 else 2**21)
            )
        )
        return np.concatenate(labels), np.concatenate(distances)

    def matrix_of(self, kept: Array) -> Array:
        """A new array of the distances among the points at `kept`, symmetric to the bit."""
        out = np.empty((len(kept), len(kept)))

        def fill(rows: slice) -> None:
            block = self.block(kept[rows], kept[rows.start :])
            square = block[:, : len(block)]
            np.copyto(square, square.T.copy(), where=np.tri(len(block), k=-1, dtype=bool))
            out[rows, rows.start :], out[rows.start :, rows] = block, block.T

        parallel_map(fill, spans(len(kept), 128))
        return out

    def coordinates(self) -> Array:
        """A new array of points whose Euclidean distances equal, or else approximate, these."""
        return embedding_of(self).coordinates.copy()

    @remembered
    def copies(self) -> Merged:
        """The groups of points that the metric cannot tell apart, in an order that does not depend on the points'."""
        return self._find_copies()

    def _find_copies(self) -> Merged:
        return copies_by_distances(self.block, merge_copies(self.points), obeys_triangle=self.obeys_triangle)

    def form(self) -> Form:
        """The formula, the graph or the matrix that gives the distances, if solvers may use it."""
        return None

    def geodesic(self, i: int, j: int) -> tuple[Array, Rows] | None:
        """The indices (-1 outside the sample) and the points of a shortest path, if there is a graph."""
        return None


def locate(operator: Operator, new_points: Rows) -> Array:
    """The index of each new point, which must be in the sample."""
    found = find_rows(operator.points, new_points)
    if found.min(initial=0) < 0:
        row = found.argmin()
        which = f"row {row}, {new_points[row]}," if isinstance(new_points, np.ndarray) else f"row {row}"
        raise ValueError(
            f"This metric is known on its sample alone, and {which} is not in it. Pass rows of the "
            "space's points."
        )
    return found


def measure(operator: Operator, queries: Rows, cols: Array) -> Array:
    """`block` for a flat array of indices, and `block_to` for new points."""
    are_indices = isinstance(queries, np.ndarray) and queries.ndim == 1
    return (operator.block if are_indices else operator.block_to)(queries, cols)


@remembered
def embedding_of(operator: Operator) -> Embedding:
    return embed(operator.block, operator.copies())
