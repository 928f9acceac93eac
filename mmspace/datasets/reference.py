"""Finite spaces on manifolds whose metrics are known in closed form."""

from collections.abc import Callable

from mmspace._runtime.checks import check_integer
from mmspace._runtime.types import Array
from mmspace.metrics.manifolds import FlatTorus, Interval, Manifold, Spherical
from mmspace.metrics.population import PopulationFermat, density_at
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
    density
        A function from an (m, d) array of points to m values, which become the weights.
    alpha
        Above 1, the metric is the density's `PopulationFermat` distance, not the geodesic one.
    """
    return _even(Interval(length), n, 1, density, alpha)


def circle(n: int, *, density: Density | None = None, alpha: float = 1) -> MetricMeasureSpace:
    """The regular `n`-gon in the unit circle, under arc length. The options are those of `interval`.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.circle(4).distances([0]).round(3)
    array([[0.   , 1.571, 3.142, 1.571]])
    """
    return _even(Spherical(), n, 2, density, alpha)


def sphere(n: int, *, density: Density | None = None, alpha: float = 1) -> MetricMeasureSpace:
    """`n` evenly spread points of the unit sphere in R^3, under arc length. The options are those of `interval`."""
    return _even(Spherical(), n, 3, density, alpha)


def flat_torus(
    side: int, *, dim: int = 2, period: float = 1.0, density: Density | None = None, alpha: float = 1
) -> MetricMeasureSpace:
    """The grid of ``side ** dim`` points on a flat torus. The other options are those of `interval`."""
    return _even(
        FlatTorus(period), check_integer("side", side) ** check_integer("dim", dim), dim, density, alpha
    )
