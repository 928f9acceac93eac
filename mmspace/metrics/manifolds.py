"""Reference manifolds, whose geodesic distances have closed forms."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator

_MOST_RADIUS_RATIO = 1.1
"""Vectors lie on one sphere if the longest is at most this many times the shortest."""


class Manifold(Metric):
    """The geodesic distance of a compact manifold. Formulas broadcast over all axes but the last."""

    @abstractmethod
    def canonical(self, points: Array) -> Array:
        """Put points in their standard form, or raise a ValueError if one is off the manifold.

        Parameters
        ----------
        points : ndarray of shape (n, d)
            One point a row.

        Returns
        -------
        ndarray of shape (n, d)
            The same points: as unit vectors on a sphere, and within one period on a torus.
        """

    @abstractmethod
    def distance(self, x: Array, y: Array) -> Array:
        """Measure the short geodesic from x to y.

        Parameters
        ----------
        x, y : ndarray of shape (..., d)
            Points in their `canonical` form.

        Returns
        -------
        ndarray of shape (...)
            The length for each pair.
        """

    @abstractmethod
    def between(self, x: Array, y: Array, share: float) -> Array:
        """Find a point along the short geodesic from x to y.

        Parameters
        ----------
        x, y : ndarray of shape (..., d)
            Points in their `canonical` form.
        share : float
            From 0 at x to 1 at y. On a sphere it is a share of the chord.

        Returns
        -------
        ndarray of shape (..., d)
            The point for each pair.
        """

    @abstractmethod
    def grid(self, n: int, columns: int) -> Array:
        """Spread points evenly over the manifold.

        Parameters
        ----------
        n : int
            About how many. On a curve there are exactly n, in order.
        columns : int
            The number of coordinates of a point.

        Returns
        -------
        ndarray of shape (about n, columns)
            One point a row.
        """

    @abstractmethod
    def volume(self, columns: int) -> float:
        """Measure the whole manifold.

        Parameters
        ----------
        columns : int
            The number of coordinates of a point.

        Returns
        -------
        float
            Its length, area or volume.
        """

    def dimension(self, columns: int) -> int:
        """Give the manifold's own dimension.

        Parameters
        ----------
        columns : int
            The number of coordinates of a point.

        Returns
        -------
        int
            One less than `columns` on a sphere, and otherwise the same.
        """
        return columns

    def fit(self, points: Array) -> ManifoldOperator:
        return ManifoldOperator(points, self)


class ManifoldOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, manifold: Manifold) -> None:
        super().__init__(points)
        self._manifold, self._canonical = manifold, manifold.canonical(points)

    def _between(self, x: Array, cols: Array) -> Array:
        out = np.empty((len(x), len(cols)))
        targets = np.asfortranarray(self._canonical[cols])

        def fill(rows: slice) -> None:
            out[rows] = self._manifold.distance(x[rows, None], targets)

        parallel_map(fill, row_spans(*out.shape, 2**15))
        return out

    def block(self, rows: Array, cols: Array) -> Array:
        return self._between(self._canonical[rows], cols)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._between(self._manifold.canonical(new_points), cols)


def _norm(vectors: Array) -> Array:
    return np.sqrt(sum(vectors[..., k] ** 2 for k in range(vectors.shape[-1])))


@dataclass(frozen=True)
class Interval(Manifold):
    """The distance ``|x - y|`` on the segment from 0 to `length`.

    Parameters
    ----------
    length : float
        The segment's length. Points off it are refused.

    See Also
    --------
    mmspace.datasets.interval : An even grid on it.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([0.5, 2], metric=mm.Interval(2)).diameter()
    1.5
    """

    length: float = 1.0

    def __post_init__(self) -> None:
        check_number("length", self.length)

    def canonical(self, points: Array) -> Array:
        outside = ((points < 0) | (points > self.length * (1 + 1e-7))).any(axis=1) | (points.shape[1] != 1)
        if outside.any():
            raise ValueError(
                f"points must be numbers from 0 to {self.length}, but row {outside.argmax()} is {points[outside][0]}."
            )
        return points

    def distance(self, x: Array, y: Array) -> Array:
        return np.abs(x - y)[..., 0]

    def between(self, x: Array, y: Array, share: float) -> Array:
        return x + share * (y - x)

    def grid(self, n: int, columns: int) -> Array:
        return (np.arange(n)[:, None] + 0.5) * (self.length / n)

    def volume(self, columns: int) -> float:
        return self.length


@dataclass(frozen=True)
class Spherical(Manifold):
    """The arc length on the unit circle or sphere. Points are vectors from its centre, all of about one length.

    For latitudes and longitudes, use the metric ``"haversine"``.

    Parameters
    ----------
    directions : bool
        Whether to take vectors of any lengths, of which only the directions count.

    See Also
    --------
    mmspace.datasets.circle, mmspace.datasets.sphere : Even grids on them.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([[2, 0], [0, 2]], metric=mm.Spherical()).diameter()
    1.5707963267948966
    """

    directions: bool = False

    def canonical(self, points: Array) -> Array:
        sizes = np.abs(points).max(axis=1, keepdims=True)
        if points.shape[1] < 2:
            raise ValueError(
                "points on a sphere need two columns or more. Turn an angle into its cosine and sine."
            )
        if not sizes.all():
            raise ValueError(f"points on a sphere must have a direction, but row {sizes.argmin()} is zero.")
        norms = _norm(points / sizes)[:, None]
        radii = sizes / sizes.max(initial=0) * norms
        if not self.directions and radii.max(initial=0) > _MOST_RADIUS_RATIO * radii.min(initial=np.inf):
            raise ValueError(
                f"points must lie on one sphere about the origin, but row {radii.argmax()} is "
                f"{radii.max() / radii.min():.3g} times as long as row {radii.argmin()}. For latitudes and "
                "longitudes use metric='haversine', and for directions Spherical(directions=True)."
            )
        return points / sizes / norms

    def distance(self, x: Array, y: Array) -> Array:
        return 2 * np.arctan2(_norm(x - y), _norm(x + y))  # Unlike arccos, accurate at both ends.

    def between(self, x: Array, y: Array, share: float) -> Array:
        point = x + share * (y - x)
        return point / _norm(point)[..., None]

    def grid(self, n: int, columns: int) -> Array:
        if columns > 3:
            raise ValueError(
                f"Evenly spread points exist here for the circle and the 2-sphere, not for dim={columns - 1}."
            )
        angles = 2 * np.pi * np.arange(n) * (1 / n if columns == 2 else (5**0.5 - 1) / 2)
        ring = np.column_stack([np.cos(angles), np.sin(angles)])
        heights = 1 - (2 * np.arange(n) + 1) / n  # Fibonacci's spiral.
        return ring if columns == 2 else np.column_stack([ring * np.sqrt(1 - heights**2)[:, None], heights])

    def volume(self, columns: int) -> float:
        return 2 * math.pi ** (columns / 2) / math.gamma(columns / 2)

    def dimension(self, columns: int) -> int:
        return columns - 1


@dataclass(frozen=True)
class FlatTorus(Manifold):
    """The Euclidean distance with every coordinate taken modulo `period`.

    Parameters
    ----------
    period : float
        The length of each circle.

    See Also
    --------
    mmspace.datasets.flat_torus : An even grid on it.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([[0, 1], [0, 7]], metric=mm.FlatTorus(8)).diameter()
    2.0
    """

    period: float = 1.0

    def __post_init__(self) -> None:
        check_number("period", self.period)

    def canonical(self, points: Array) -> Array:
        return points % self.period % self.period  # The first can round up to the period.

    def _step(self, x: Array, y: Array) -> Array:
        step = (y - x) / self.period
        return step - np.rint(step)

    def distance(self, x: Array, y: Array) -> Array:
        return self.period * _norm(self._step(x, y))

    def between(self, x: Array, y: Array, share: float) -> Array:
        return self.canonical(x + share * self.period * self._step(x, y))

    def grid(self, n: int, columns: int) -> Array:
        side = round(n ** (1 / columns))
        return np.indices((side,) * columns).reshape(columns, -1).T * (self.period / side)

    def volume(self, columns: int) -> float:
        return self.period**columns
