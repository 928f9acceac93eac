"""Given centres: their cost, their Voronoi cells, and the distance between two sets."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.numerics.powers import power_mean, scaled_sum
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import TIE, Array, ArrayLike
from mmspace.metrics.base import Operator
from mmspace.metrics.queries.sets import farthest
from mmspace.space import MetricMeasureSpace, SpaceLike, as_some_points, as_space

MASS_ROUNDING = 1e-9
"""Masses that agree to this share are equal."""


class Cost(NamedTuple):
    """The number ``share * scale``, which is turned into a float only when it is read."""

    share: float
    scale: Unit

    @classmethod
    def of(cls, X: MetricMeasureSpace, distances: Array, p: float) -> Cost:
        """``sum_i w_i distances_i^p``, for distances in the operator's unit."""
        share, top = scaled_sum(distances, X.weights, p)
        return cls(share, (X.operator.unit * Unit(top)) ** p)

    def __float__(self) -> float:
        return self.scale.number(self.share)

    def __str__(self) -> str:
        try:
            return f"{float(self):.6g}"
        except ValueError:
            return "beyond float64"


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The least value that has this share of the mass at or below it."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, share * cumulative[-1] * (1 - MASS_ROUNDING))]])


def kmeans_cost(X: SpaceLike, centers: ArrayLike, p: float = 2) -> float:
    """The cost ``sum_i w_i d(x_i, centers)^p`` of given centres.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    centers : array-like of shape (k,)
        Points of the space, by position or label.
    p : float, default 2
        The exponent, at least 1.

    Returns
    -------
    float
        The cost, not rooted, with weights that sum to 1.

    See Also
    --------
    kmeans : The centres that minimise it.
    voronoi : The cells of given centres.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.kmeans_cost([0, 1, 10, 13], centers=[0, 2])
    2.5
    """
    X = as_space("X", X)
    distances = X.operator.nearest(as_some_points("centers", centers, X))[1]
    return float(Cost.of(X, distances, check_number("p", p, 1)))


def radius_of(X: MetricMeasureSpace, centers: Array, p: float) -> float:
    """The p-th root of the cost, in the user's unit."""
    return X.operator.unit.number(power_mean(X.operator.nearest(centers)[1], X.weights, p))


def hausdorff_of(X: MetricMeasureSpace, S: Array, T: Array) -> float:
    """`hausdorff`, in the operator's unit."""
    return max(farthest(X.operator, S, T), farthest(X.operator, T, S))


def hausdorff(X: SpaceLike, S: ArrayLike, T: ArrayLike) -> float:
    """The Hausdorff distance between two sets of points: the farthest that a point of either is from the other.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    S, T : array-like of shapes (a,) and (b,)
        Points of the space, by position or label.

    Returns
    -------
    float
        The distance.

    See Also
    --------
    gromov_hausdorff : The like distance between two spaces.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.hausdorff([0, 1, 10, 13], [0, 3], [1, 2])
    3.0
    """
    X = as_space("X", X)
    S, T = as_some_points("S", S, X), as_some_points("T", T, X)
    return X.operator.unit.number(hausdorff_of(X, S, T))


@dataclass(frozen=True, eq=False)
class Voronoi:
    """The exact cells of some centres.

    Attributes
    ----------
    centers : ndarray of int, shape (k,)
        The positions of the centres, in the order given.
    labels : ndarray of int, shape (n,)
        The position of each point's nearest centre; the first, at a tie.
    masses : ndarray of shape (k,)
        The weight of the points with each label.
    delta : float
        The distance by which the cells are enlarged.

    See Also
    --------
    voronoi : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> v = mm.voronoi([0, 1, 2, 3], centers=[0, 2])
    >>> v.labels, v.margins
    (array([0, 0, 1, 1]), array([2., 0., 2., 2.]))
    """

    centers: Array
    labels: Array = field(repr=False)
    masses: Array
    delta: float
    _nearest: Array = field(repr=False)
    _operator: Operator = field(repr=False)

    def _rows(self) -> Iterator[tuple[int, Array]]:
        """Each centre's position, and its distances to all points."""
        for piece in row_spans(len(self.centers), len(self.labels), 2**23):
            yield from enumerate(
                self._operator.block(self.centers[piece], self._operator.indices), piece.start
            )

    @cached_property
    def cells(self) -> list[Array]:
        """For each centre s, the indices of the points with ``d(x, s) <= d(x, centers) + delta``.

        The cells are closed, so a point that ties lies in several. They are found when first read.
        """
        slack = float(Unit(self.delta) / self._operator.unit) if self.delta else 0.0
        limits = (self._nearest + slack) * (1 + TIE)
        return [np.flatnonzero((row <= limits) | (self.labels == position)) for position, row in self._rows()]

    @property
    def distances(self) -> Array:
        """The distance from each point to its nearest centre."""
        return self._operator.unit.convert(self._nearest.copy())

    @cached_property
    def margins(self) -> Array:
        """How much farther each point's second centre is: the least delta that puts it in another cell."""
        second = np.full(len(self.labels), np.inf)
        for position, row in self._rows():
            np.minimum(second, row, out=second, where=self.labels != position)
        return self._operator.unit.convert(
            np.where(second <= self._nearest * (1 + TIE), 0, second - self._nearest)
        )


def voronoi(X: SpaceLike, centers: ArrayLike, delta: float = 0) -> Voronoi:
    """The closed Voronoi cells of `centers`, each enlarged by `delta`.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    centers : array-like of shape (k,)
        Points of the space, by position or label.
    delta : float, default 0
        How much farther than its nearest centre a point may be from the centre of a cell that holds it.

    Returns
    -------
    Voronoi
        The cells, with each point's label, distance and margin.

    See Also
    --------
    kmeans : Chooses centres.
    kmeans_cost : Their cost.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.voronoi([0, 1, 2, 3], centers=[0, 2]).cells
    [array([0, 1]), array([1, 2, 3])]
    """
    X = as_space("X", X)
    operator = X.operator
    centers = as_some_points("centers", centers, X)
    delta = check_number("delta", delta, 0)
    labels, nearest = operator.nearest(centers)
    return Voronoi(centers, labels, np.bincount(labels, X.weights, len(centers)), delta, nearest, operator)
