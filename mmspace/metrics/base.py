"""The metric interface."""

from abc import ABC, abstractmethod

import numpy as np

from mmspace._runtime.memo import remembered
from mmspace._runtime.numerics.rows import Merged, Rows, find_rows, merge_copies
from mmspace._runtime.numerics.ties import first_least
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array
from mmspace.metrics.operators.forms import Form
from mmspace.metrics.points.copies import copies_by_distances
from mmspace.metrics.points.readers import Reader, read_dense
from mmspace.metrics.queries.landmarks import Embedding, embed

_FEW_CENTRES = 16
"""Up to this many centres, `nearest` measures from them to the points: long rows are filled faster than short ones."""


class Metric(ABC):
    """The parameters of a way to measure distances. A subclass writes `fit`.

    See Also
    --------
    Operator : What `fit` returns.
    mmspace.testing.check_metric : Search for points on which a metric breaks an axiom.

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
    def fit(self, points: Array) -> Operator:
        """Learn the metric on a sample.

        Parameters
        ----------
        points : ndarray of shape (n, d)
            The points as `read` gives them: by default a checked, read-only float64 array.

        Returns
        -------
        Operator
            The fitted metric, which answers for the distances.
        """

    def for_resample(self) -> Metric | None:
        """Say how to measure a part of the sample.

        Returns
        -------
        Metric or None
            The metric to learn on that part, or None if the fitted one is simply restricted.
        """
        return self

    def read(self, name: str, data: object) -> tuple[Reader, Rows]:
        """Check the user's points. By default they must be dense rows of numbers.

        Parameters
        ----------
        name : str
            What error messages call the data.
        data : array-like of shape (n, d), or whatever else the metric measures
            The points, as the user gave them.

        Returns
        -------
        reader : Reader
            It reads new points that are like these.
        points : ndarray of shape (n, d), or Items
            The points as `fit` takes them.
        """
        return read_dense(name, data)


class Operator(ABC):
    """A metric fitted to n points. It answers in its own `unit`, and only `block` is required.

    Methods may be called from several threads at once.

    Parameters
    ----------
    points : ndarray of shape (n, d)
        The sample, as `Metric.fit` received it.

    Attributes
    ----------
    points : ndarray of shape (n, d)
        The sample.
    indices : ndarray of shape (n,)
        The positions from 0 to n - 1.

    See Also
    --------
    Metric : Its `fit` returns one, and its example writes a subclass.
    MetricMeasureSpace.distances : The answers as plain numbers.

    Examples
    --------
    >>> import numpy as np, mmspace as mm
    >>> operator = mm.MetricMeasureSpace([0, 1, 5]).operator
    >>> operator.unit.convert(operator.block(np.array([0]), operator.indices))
    array([[0., 1., 5.]])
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
        """Measure between points of the sample.

        Parameters
        ----------
        rows : ndarray of int, shape (r,)
            The positions of the points to measure from.
        cols : ndarray of int, shape (c,)
            The positions of the points to measure to.

        Returns
        -------
        ndarray of shape (r, c)
            The distances in `unit`, as a new float64 array.
        """

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        """Measure from new points. By default only the sample's own points are known.

        Parameters
        ----------
        new_points : ndarray of shape (m, d)
            Points of the same kind as `points`.
        cols : ndarray of int, shape (c,)
            The positions of the points to measure to.

        Returns
        -------
        ndarray of shape (m, c)
            The distances in `unit`.
        """
        return self.block(locate(self, new_points), cols)

    def nearest(self, centers: Array, new_points: Rows | None = None) -> tuple[Array, Array]:
        """Find the nearest centre of each point. Of centres that tie, the first wins.

        Parameters
        ----------
        centers : ndarray of int, shape (k,)
            The positions of the centres.
        new_points : ndarray of shape (m, d), optional
            The points to assign. By default, those of the sample.

        Returns
        -------
        labels : ndarray of int, shape (m,)
            The place in `centers` of each point's nearest one.
        distances : ndarray of shape (m,)
            The distance to it, in `unit`.
        """
        queries = self.indices if new_points is None else new_points
        are_few = len(centers) <= _FEW_CENTRES

        def assign(rows: slice) -> tuple[Array, Array]:
            if new_points is None and are_few:
                return first_least(self.block(centers, queries[rows]).T)
            return first_least(measure(self, queries[rows], centers))

        pieces = row_spans(len(queries), len(centers), 2**18 if are_few else 2**21)
        labels, distances = zip(*parallel_map(assign, pieces))
        return np.concatenate(labels), np.concatenate(distances)

    def matrix_of(self, kept: Array) -> Array:
        """Measure among some points of the sample.

        Parameters
        ----------
        kept : ndarray of int, shape (k,)
            Their positions.

        Returns
        -------
        ndarray of shape (k, k)
            The distances in `unit`, as a new array that is symmetric to the bit.
        """
        out = np.empty((len(kept), len(kept)))

        def fill(rows: slice) -> None:
            block = self.block(kept[rows], kept[rows.start :])
            square = block[:, : len(block)]
            np.copyto(square, square.T.copy(), where=np.tri(len(block), k=-1, dtype=bool))
            out[rows, rows.start :], out[rows.start :, rows] = block, block.T

        parallel_map(fill, spans(len(kept), 128))
        return out

    def coordinates(self) -> Array:
        """Place the sample in a Euclidean space.

        Returns
        -------
        ndarray of shape (n, e)
            A new array of points whose Euclidean distances equal, or else approximate, those of `block`.
        """
        return embedding_of(self).coordinates.copy()

    @remembered
    def copies(self) -> Merged:
        """Group the points that the metric cannot tell apart, in an order that does not depend on the points'.

        Returns
        -------
        Merged
            Its `first` holds the position of one point of each group, and its `inverse` the group of each point.
        """
        return self._find_copies()

    def _find_copies(self) -> Merged:
        return copies_by_distances(self.block, merge_copies(self.points), obeys_triangle=self.obeys_triangle)

    def form(self) -> Form:
        """Tell solvers what gives the distances, if they may use it.

        Returns
        -------
        Ambient, GraphForm, Table or None
            The formula, the graph or the matrix. By default there is none.
        """
        return None

    def geodesic(self, i: int, j: int) -> tuple[Array, Rows] | None:
        """Find a shortest path, if there is a graph.

        Parameters
        ----------
        i, j : int
            The positions of its ends.

        Returns
        -------
        tuple of ndarray of shapes (k,) and (k, d), or None
            The positions of its steps, with -1 outside the sample, and their points. None if there is no graph.
        """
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
