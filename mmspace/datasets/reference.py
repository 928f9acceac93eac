"""Finite spaces on manifolds whose metrics are known in closed form."""

from collections.abc import Callable

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.manifolds import FlatTorus, Interval, Manifold, Spherical
from mmspace.metrics.population import GaussianFermat, PopulationFermat, density_at
from mmspace.space import MetricMeasureSpace

Density = Callable[[Array], Array]


def _even(
    manifold: Manifold, n: int, columns: int, density: Density | None, alpha: float
) -> MetricMeasureSpace:
    points = manifold.grid(check_integer("n", n), columns)
    if density is None:
        return MetricMeasureSpace(points, manifold)
    metric = manifold if alpha == 1 else PopulationFermat(manifold, density, alpha)
    return MetricMeasureSpace(points, metric, density_at(density, points, positive=False))


def interval(
    n: int, *, length: float = 1.0, density: Density | None = None, alpha: float = 1
) -> MetricMeasureSpace:
    """The midpoints of `n` equal parts of [0, length].

    Parameters
    ----------
    n : int
        The number of points.
    length : float
        The segment's length.
    density : callable, optional
        A function from an (m, d) array of points to m values, which become the weights.
    alpha : float
        Above 1, the metric is the density's `PopulationFermat` distance, not the geodesic one.

    Returns
    -------
    MetricMeasureSpace
        It takes new points of the manifold.

    See Also
    --------
    circle, gaussian_line : Other curves.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.interval(2, density=lambda x: x[:, 0]).weights
    array([0.25, 0.75])
    """
    return _even(Interval(length), n, 1, density, alpha)


def circle(n: int, *, density: Density | None = None, alpha: float = 1) -> MetricMeasureSpace:
    """The regular `n`-gon in the unit circle, under arc length.

    Parameters
    ----------
    n : int
        The number of points.
    density : callable, optional
        A function from an (m, d) array of points to m values, which become the weights.
    alpha : float
        Above 1, the metric is the density's `PopulationFermat` distance, not the geodesic one.

    Returns
    -------
    MetricMeasureSpace
        It takes new points of the manifold.

    See Also
    --------
    nonuniform_circle : Random points of the circle.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.circle(4).distances([0]).round(3)
    array([[0.   , 1.571, 3.142, 1.571]])
    """
    return _even(Spherical(), n, 2, density, alpha)


def sphere(n: int, *, density: Density | None = None, alpha: float = 1) -> MetricMeasureSpace:
    """`n` evenly spread points of the unit sphere in R^3, under arc length.

    Parameters
    ----------
    n : int
        The number of points, which lie on Fibonacci's spiral.
    density : callable, optional
        A function from an (m, d) array of points to m values, which become the weights.
    alpha : float
        Above 1, the metric is the density's `PopulationFermat` distance, not the geodesic one.

    Returns
    -------
    MetricMeasureSpace
        It takes new points of the manifold.

    See Also
    --------
    uniform_sphere : Random points of a sphere.

    Examples
    --------
    >>> from mmspace import datasets
    >>> round(datasets.sphere(500).diameter(), 1)
    3.1
    """
    return _even(Spherical(), n, 3, density, alpha)


def flat_torus(
    side: int, *, dim: int = 2, period: float = 1.0, density: Density | None = None, alpha: float = 1
) -> MetricMeasureSpace:
    """The grid of ``side ** dim`` points on a flat torus.

    Parameters
    ----------
    side, dim : int
        The points on each circle, and the number of circles.
    period : float
        The length of each circle.
    density : callable, optional
        A function from an (m, d) array of points to m values, which become the weights.
    alpha : float
        Above 1, the metric is the density's `PopulationFermat` distance, not the geodesic one.

    Returns
    -------
    MetricMeasureSpace
        It takes new points of the manifold.

    See Also
    --------
    mmspace.FlatTorus : Its metric.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.flat_torus(4, dim=1).distances([0])
    array([[0.  , 0.25, 0.5 , 0.25]])
    """
    return _even(
        FlatTorus(period), check_integer("side", side) ** check_integer("dim", dim), dim, density, alpha
    )


def gaussian_line(n: int, *, alpha: float = 1, reach: float = 6.0) -> MetricMeasureSpace:
    """The standard Gaussian on the line, under its own population Fermat distance, which has a closed form.

    On the whole line the mean distance from 0 is finite only for alpha < 2, and its mean square for alpha <= 3/2.
    Beyond those, they grow without bound with `reach`.

    Parameters
    ----------
    n : int
        The points are the midpoints of this many equal parts of [-reach, reach], weighted by the density.
    alpha : float
        Lengths are ``density ** (1 - alpha) dx``. With 1, the distance is ``|x - y|``.
    reach : float
        Where the tails are cut off.

    Returns
    -------
    MetricMeasureSpace
        It takes new points anywhere on the line.

    See Also
    --------
    mmspace.PopulationFermat : Any density on a compact manifold.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, after Corollary 3.8.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.datasets.gaussian_line(101, alpha=1.5)
    >>> X.points[mm.frechet_means(X, p=1)]
    array([[0.]])
    """
    count = check_integer("n", n)
    x = (np.arange(count) - (count - 1) / 2) * (2 * check_number("reach", reach) / count)
    return MetricMeasureSpace(x, GaussianFermat(alpha), np.exp(((x**2).min() - x**2) / 2))
