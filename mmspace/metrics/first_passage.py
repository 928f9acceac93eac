"""The metric of first-passage percolation."""

import numbers
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Merged
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number, check_rng
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array, Seed
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.operators.forms import GraphForm
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.paths.lattice import Environment

# Bond percolation thresholds of Z^d. Past these dimensions, 1 / (2 d - 1) is a close lower bound.
_CRITICAL = {1: 1.0, 2: 0.5, 3: 0.2488, 4: 0.1601, 5: 0.1182, 6: 0.0942}

_OFF_SITE = 1e-6
"""A point may miss its site by this share of the spacing."""


class _Frozen(Protocol):
    def ppf(self, q: Array) -> Array: ...


class _RandomVariable(Protocol):
    def icdf(self, p: Array) -> Array: ...


type PassageTimes = float | _Frozen | _RandomVariable
"""A constant, or a distribution of `scipy.stats` in either of its interfaces."""


@dataclass(frozen=True)
class FirstPassage(Metric):
    """The least total time of a path in Z^d whose edges have independent random times.

    Paths range over the whole lattice, so they may leave the given sites. An edge's time depends on the seed
    and the edge alone: all spaces built with one seed see one environment.

    Parameters
    ----------
    passage_times : frozen scipy.stats distribution or float
        The law of an edge's time: a frozen `scipy.stats` distribution on [0, inf), or a constant.
    rng : int, Generator or None
        A seed or a generator. It is drawn from once, and the field then holds the environment's seed.
    spacing : float
        The points are sites times this, and the distances are passage times multiplied by this.

    See Also
    --------
    percolation_ball : The sites reached by a given time, under this metric.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([[0, 0], [2, -1]], metric=mm.FirstPassage(0.5)).diameter()
    1.5
    """

    passage_times: PassageTimes
    rng: Seed = None
    _: KW_ONLY
    spacing: float = 1.0

    def __post_init__(self) -> None:
        check_number("spacing", self.spacing)
        generator = check_rng(self.rng)
        is_seed = isinstance(self.rng, numbers.Integral) and int(self.rng) < 2**63
        seed = int(self.rng if is_seed else generator.integers(2**63))  # type: ignore[arg-type]
        object.__setattr__(self, "rng", seed)
        self.environment(1)  # This checks the law.

    def environment(self, dim: int) -> Environment:
        """Give every edge of a lattice its time. A law whose edges of no time percolate there is refused.

        Parameters
        ----------
        dim : int
            The dimension of the lattice.

        Returns
        -------
        Environment
            The times, which depend on the seed and the edge alone.
        """
        quantile = _quantile(self.passage_times)
        critical = _CRITICAL.get(dim, 1 / (2 * dim - 1))
        try:
            least, at_critical, most = quantile(np.array([2.0**-53, critical * (1 - 1e-9), 1 - 2.0**-53]))
        except TypeError as error:
            raise ValueError(f"passage_times must be frozen, as scipy.stats.gamma(2) is: {error}") from error
        if not (least >= 0 and most < np.inf):
            raise ValueError(
                f"passage_times must be finite and at least 0, but they range from {least} to {most}."
            )
        if at_critical == 0:
            raise ValueError(
                f"passage_times are 0 with probability {critical:g} or more, so in {dim} dimensions edges of no "
                "time percolate. Give 0 less mass."
            )
        assert isinstance(self.rng, int)
        return Environment(quantile, self.rng, float(at_critical))

    def fit(self, points: Array) -> LatticeOperator:
        return LatticeOperator(points, self.environment(points.shape[1]), float(self.spacing))


def _quantile(law: Any) -> Callable[[Array], Array]:
    if isinstance(law, numbers.Real):
        return partial(np.full_like, fill_value=check_number("passage_times", law))
    if not (hasattr(law, "ppf") or hasattr(law, "icdf")):
        raise ValueError(
            f"passage_times must be a law such as scipy.stats.expon(), or a constant; got {law!r}."
        )
    return law.ppf if hasattr(law, "ppf") else law.icdf


class _Region(PathOperator):
    """The part of the lattice that holds every geodesic between some sites.

    If all are within time t of a centre, a site on a geodesic between two of them is within 2 t of it.
    """

    def __init__(self, sites: Array, environment: Environment, spacing: float) -> None:
        centre = (sites.min(axis=0) + sites.max(axis=0)) // 2
        limit = np.nextafter(2 * environment.upper_times(centre, sites).max() * (1 + 1e-9), np.inf)
        ball = environment.ball(centre, limit)
        inside = ball.times < limit
        nodes = np.cumsum(inside)[ball.nodes(sites)] - 1
        super().__init__(sites * spacing, ball.graph(inside), nodes, Unit(spacing))
        self._places = ball.sites(np.flatnonzero(inside))
        self._spacing = spacing

    def _node_points(self, nodes: Array) -> Array:
        return self._places[nodes] * self._spacing


class LatticeOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, environment: Environment, spacing: float) -> None:
        super().__init__(points)
        self._environment, self._spacing = environment, spacing
        self.unit = Unit(spacing)
        self._sites = self._as_sites(points)

    def _as_sites(self, points: Array) -> Array:
        sites = np.empty(points.shape, dtype=np.int64)
        for rows in spans(len(points), 2**14):
            steps = points[rows] / self._spacing
            nearest = np.rint(steps)
            off = (np.abs(steps - nearest) > _OFF_SITE) | (np.abs(steps) > 2.0**53)
            if off.any():
                row = rows.start + off.any(axis=1).argmax()
                raise ValueError(
                    f"points must be whole multiples of {self._spacing:g}, but row {row} is {points[row]}."
                )
            sites[rows] = nearest
        return sites

    @shared_property
    def _region(self) -> _Region:
        return _Region(self._sites, self._environment, self._spacing)

    def block(self, rows: Array, cols: Array) -> Array:
        return self._region.block(rows, cols)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        sites = np.concatenate([self._as_sites(new_points), self._sites[cols]])
        region = _Region(sites, self._environment, self._spacing)
        return region.block(region.indices[: len(new_points)], region.indices[len(new_points) :])

    def matrix_of(self, kept: Array) -> Array:
        return self._region.matrix_of(kept)

    def geodesic(self, i: int, j: int) -> tuple[Array, Array]:
        return self._region.geodesic(i, j)

    def form(self) -> GraphForm:
        return self._region.form()

    def _find_copies(self) -> Merged:
        return self._region.copies()

    def nearest(self, centers: Array, new_points: Array | None = None) -> tuple[Array, Array]:
        return self._region.nearest(centers) if new_points is None else super().nearest(centers, new_points)
