"""The population Fermat distance of a density on a reference manifold, and of the Gaussian on the line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import find_rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.manifolds import FlatTorus, Interval, Manifold, ManifoldOperator, Spherical
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.paths.graph import Links, undirected

_SHARES, _WEIGHTS = ((part + shift) / 2 for part, shift in zip(np.polynomial.legendre.leggauss(3), (1, 0)))
"""The nodes and weights of three-point Gauss-Legendre quadrature on [0, 1]."""
_STENCIL, _SAMPLE_STENCIL = 121, 24
"""A point is joined to this many of the grid's nodes, and to at most this many of the sample's."""
_CELLS = 2**13
"""The cells into which a curve is cut for quadrature."""


@dataclass(frozen=True)
class PopulationFermat(Metric):
    """The least ``integral of density ** ((1 - alpha) / l) ds`` over curves in a manifold of dimension l.

    It is the limit of ``Fermat(alpha, intrinsic_dim=l)`` on samples of the density, up to a constant, which
    on a curve is ``Gamma(1 + alpha)``. On a curve it is found by quadrature, to about 1e-10 for a smooth
    density. Otherwise it is an estimate from shortest paths on a grid: on a surface, at most about 0.5% long.

    Parameters
    ----------
    manifold : Manifold
        `Interval`, `Spherical` or `FlatTorus`.
    density : callable
        A positive function from an (m, d) array of points to m values. It is normalised to integrate to 1.
    alpha : float
        At least 1.
    n_grid : int
        The grid's nodes, in two dimensions or more.

    See Also
    --------
    Fermat : The distance learned on a sample.
    mmspace.datasets.gaussian_line : The Gaussian on the whole line, in closed form.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, section 3.2.

    Examples
    --------
    >>> import mmspace as mm
    >>> metric = mm.PopulationFermat(mm.Interval(), lambda x: 1 + x, alpha=2)
    >>> round(mm.MetricMeasureSpace([0, 1], metric).diameter(), 6)  # 1.5 log 2
    1.039721
    """

    manifold: Manifold
    density: Callable[[Array], Array]
    alpha: float = 3
    n_grid: int = 10_000

    def __post_init__(self) -> None:
        if not isinstance(self.manifold, Manifold):
            raise ValueError(
                f"manifold must be mm.Interval(), mm.Spherical() or mm.FlatTorus(); got {self.manifold!r}."
            )
        check_number("alpha", self.alpha, 1)
        check_integer("n_grid", self.n_grid, 4 * _STENCIL)

    def fit(self, points: Array) -> Operator:
        canonical = self.manifold.canonical(points)
        if self.manifold.dimension(points.shape[1]) == 1:
            return _OnCurve(points, canonical, self)
        return _OnGrid(points, canonical, self)


def density_at(density: Callable[[Array], Array], points: Array, *, positive: bool) -> Array:
    values = np.asarray(density(points), dtype=np.float64).reshape(-1)
    if len(values) not in (1, len(points)):
        raise ValueError(
            f"density must give one value for each row of an array of shape {points.shape}; got {len(values)}."
        )
    values = np.broadcast_to(values, len(points))
    bad = ~((values > 0 if positive else values >= 0) & (values < np.inf))
    if bad.any():
        wanted = "positive" if positive else "not negative"
        raise ValueError(
            f"density must be finite and {wanted}, but at {points[bad.argmax()]} it is {values[bad.argmax()]}."
        )
    return values


class _OnCurve(Operator):
    """Integrating along a curve straightens the metric into that of a segment or a loop."""

    obeys_triangle = True

    def __init__(self, points: Array, canonical: Array, metric: PopulationFermat) -> None:
        super().__init__(points)
        self._metric = metric
        length = metric.manifold.volume(points.shape[1])
        self._edges = np.linspace(0, length, _CELLS + 1)
        mass = self._integral(self._edges[:-1], self._edges[1:], 1).sum()
        self._totals = np.cumsum([0, *self._integral(self._edges[:-1], self._edges[1:], 1 - metric.alpha)])
        self.unit = Unit(mass) ** (metric.alpha - 1)
        straight = (Interval if isinstance(metric.manifold, Interval) else FlatTorus)(self._totals[-1])
        self._straight = ManifoldOperator(self._straightened(canonical), straight)

    def _integral(self, starts: Array, stops: Array, power: float) -> Array:
        arcs = (starts[:, None] + _SHARES * (stops - starts)[:, None]).reshape(-1, 1)
        points = (
            np.hstack([np.cos(arcs), np.sin(arcs)]) if isinstance(self._metric.manifold, Spherical) else arcs
        )
        values = density_at(self._metric.density, points, positive=True) ** power
        return values.reshape(-1, len(_SHARES)) @ _WEIGHTS * (stops - starts)

    def _straightened(self, points: Array) -> Array:
        arcs = np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi) if points.shape[1] == 2 else points[:, 0]
        cells = np.minimum(np.searchsorted(self._edges, arcs, side="right") - 1, _CELLS - 1)
        totals, inside = self._totals[cells], arcs > self._edges[cells]
        if inside.any():
            totals[inside] += self._integral(self._edges[cells[inside]], arcs[inside], 1 - self._metric.alpha)
        return np.minimum(totals, self._totals[-1])[:, None]

    def block(self, rows: Array, cols: Array) -> Array:
        return self._straight.block(rows, cols)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._straight.block_to(self._straightened(self._metric.manifold.canonical(new_points)), cols)


@dataclass(frozen=True)
class GaussianFermat(Metric):
    """The population Fermat distance ``|T(x) - T(y)|`` of the standard Gaussian on the line.

    With b = alpha - 1, ``T(x) = (2 pi)^(b / 2) sqrt(pi / (2 b)) erfi(x sqrt(b / 2))``.
    """

    alpha: float

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 1)

    def straightened(self, points: Array) -> Array:
        from scipy.special import erfi

        if points.shape[1] != 1:
            raise ValueError(f"points must lie on a line; got shape {points.shape}.")
        b = self.alpha - 1
        if b == 0:
            return points
        with np.errstate(over="ignore"):
            values = np.power(2 * np.pi, b / 2) * np.sqrt(np.pi / (2 * b)) * erfi(points * np.sqrt(b / 2))
        if not np.abs(values).max(initial=0) < np.finfo(float).max / 2:
            raise ValueError(
                f"At alpha={self.alpha:g}, the distance from 0 to {np.abs(points).max():g} is too large for float64."
            )
        return values

    def fit(self, points: Array) -> Operator:
        return _OnLine(points, self)


class _OnLine(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, metric: GaussianFermat) -> None:
        super().__init__(points)
        self._metric, self._straight = metric, metric.straightened(points)

    def block(self, rows: Array, cols: Array) -> Array:
        return np.abs(self._straight[rows] - self._straight[cols].T)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return np.abs(self._metric.straightened(new_points) - self._straight[cols].T)

    def coordinates(self) -> Array:
        return self._straight.copy()


class _OnGrid(PathOperator):
    """The sample and a fine grid are the nodes, and each is joined to a wide stencil of others."""

    def __init__(self, points: Array, canonical: Array, metric: PopulationFermat) -> None:
        manifold, columns = metric.manifold, points.shape[1]
        grid = manifold.grid(metric.n_grid, columns)
        self._metric, self._places = metric, np.concatenate([canonical, grid])
        self._power = (1 - metric.alpha) / manifold.dimension(columns)
        self._mean = density_at(metric.density, grid, positive=True).mean()
        links = self._link(self._places)
        graph = undirected(len(self._places), links.owners, links.targets, links.lengths)
        unit = Unit(manifold.volume(columns)) ** -self._power
        super().__init__(points, graph, np.arange(len(points)), unit, self._link)

    @shared_property
    def _trees(self) -> list[tuple[KDTree, int, int]]:
        """Neighbours come from the sample and from the grid apart, so that a dense sample cannot hide the grid."""
        period = getattr(self._metric.manifold, "period", None)
        n = len(self._places) - len(self._metric.manifold.grid(self._metric.n_grid, self._places.shape[1]))
        return [
            (KDTree(self._places[:n], boxsize=period), 0, min(n, _SAMPLE_STENCIL)),
            (KDTree(self._places[n:], boxsize=period), n, _STENCIL),
        ]

    def _link(self, points: Array) -> Links:
        manifold = self._metric.manifold
        points = manifold.canonical(points)
        targets = np.hstack(
            [first + tree.query(points, k)[1].reshape(len(points), k) for tree, first, k in self._trees]
        )
        x, y = points[:, None], self._places[targets]
        lengths = manifold.distance(x, y)
        near = lengths <= lengths[:, -1:] * (1 + 1e-9)  # Quadrature is only good over short steps.
        x, y = np.broadcast_to(x, y.shape)[near], y[near]

        def slowness_at(share: float) -> Array:
            density = density_at(self._metric.density, manifold.between(x, y, share), positive=True)
            return (density / self._mean) ** self._power

        slowness = sum(weight * slowness_at(share) for share, weight in zip(_SHARES, _WEIGHTS))
        return Links.counted(near.sum(axis=1), targets[near], lengths[near] * slowness)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        out = super().block_to(new_points, cols)
        known = find_rows(self.points, new_points)
        if (known >= 0).any():
            out[known >= 0] = self.block(known[known >= 0], cols)
        return out

    def _node_points(self, nodes: Array) -> Array:
        return self._places[nodes]
