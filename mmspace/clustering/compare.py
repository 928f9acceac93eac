"""How far the k-means of a space are from those of its limit."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import check_integer, check_number, check_rng, warn
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import TIE, Array, ArrayLike, Seed
from mmspace.clustering.cells import radius_of, voronoi
from mmspace.clustering.means import frechet_means
from mmspace.clustering.minimisers import list_minimisers
from mmspace.clustering.solve import kmeans
from mmspace.gromov.measurements.isometry import Isometry, check_isometry, natural_map
from mmspace.medoids.effort import BOUND_UP_TO
from mmspace.metrics.queries.sets import distances_to_set, finder_of
from mmspace.space import MetricMeasureSpace, SpaceLike, as_index_map, as_space

_MOST_SETS = 10_000
"""The most minimisers that are listed for one space."""
_UNASKED_BRANCHING = 2e5
"""Without `exact`, listing stops once the nodes of the branching, times the points, reach this."""


@dataclass(frozen=True, eq=False)
class KMeansComparison:
    """One-sided errors between the minimisers of a space and those of a limit, in the limit's distances.

    Attributes
    ----------
    center_error : float
        The largest, over minimisers S_n of the space, of the Hausdorff distance from h(S_n) to the nearest
        minimiser of the limit.
    cell_error : float
        The largest, over cells V of those h(S_n), of the least ``max_{v in V} d(v, W)`` over cells W of the
        limit's minimisers. All cells are closed, and drawn in the limit.
    excess : float
        The most by which the p-th root of the cost of an h(S_n) in the limit exceeds that of the best.
    is_exact : bool
        Whether both lists of minimisers are proved complete. If not, the errors are those of the sets found.
    centers, limit_centers : list of ndarray
        The two lists, as indices into the space and into the limit.

    See Also
    --------
    compare_kmeans : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.compare_kmeans([0.1, 0.3, 0.4], mm.datasets.interval(25), n_clusters=1)
    >>> round(r.center_error, 9), round(r.resolution, 9)
    (0.2, 0.04)
    """

    center_error: float
    cell_error: float
    excess: float
    is_exact: bool
    centers: list[Array] = field(repr=False)
    limit_centers: list[Array] = field(repr=False)
    _check: Callable[[], Isometry] = field(repr=False)
    _optimisation_gap: float = field(repr=False)
    _limit: MetricMeasureSpace = field(repr=False)

    @functools.cached_property
    def resolution(self) -> float:
        """The largest distance from a point of the limit to the nearest other. It is computed when first read.

        If the limit is a grid that stands for a continuum, errors are rounded to about this.
        """
        operator = self._limit.operator
        points = operator.copies().first
        distances = finder_of(operator, points).nearest(points, min(2, len(points)))[0]
        return operator.unit.number(distances.max())

    @functools.cached_property
    def isometry(self) -> Isometry:
        """The defects of h. They take O(n^2) time, and are computed when first read."""
        return self._check()

    @property
    def bound(self) -> float:
        """A bound on `excess`: stretch + shrinkage + covering radius + 2 W_p, plus any gap in the space's proof."""
        r = self.isometry
        # The sum rests on the triangle inequality, which not every space obeys.
        return max(
            r.stretch + r.shrinkage + r.covering_radius + 2 * r.measure_gap + self._optimisation_gap,
            self.excess,
        )


def _minimisers(
    X: MetricMeasureSpace, k: int, p: float, exact: bool, deadline: Deadline, rng: np.random.Generator
) -> tuple[list[Array], bool, float]:
    """The best sets found, whether they are all, and how far their radius may be above the least."""
    if k == 1:
        return list(frechet_means(X, p)[:, None]), True, 0.0
    listed: list[Array] = []
    if exact or len(X) <= BOUND_UP_TO:
        most_nodes = np.inf if exact else _UNASKED_BRANCHING / len(X)
        found = list_minimisers(X, k, p, 0, _MOST_SETS, deadline, most_nodes=most_nodes)
        if found.is_complete:
            return found.centers, True, 0.0
        listed = found.centers
    best = kmeans(X, k, p=p, rng=rng, progress=False)
    radius = radius_of(X, best.centers, p)
    centers = listed if listed and radius_of(X, listed[0], p) <= radius * (1 + TIE) else [best.centers]
    return centers, False, radius * (1 - best._lower_share ** (1 / p))


def _center_error(X: MetricMeasureSpace, mapped: list[Array], true: list[Array]) -> float:
    width = max(map(len, true))
    points, where = np.unique([np.resize(S, width) for S in true], return_inverse=True)
    blocks = (X.operator.block(S, points)[:, where.reshape(len(true), width)] for S in mapped)
    return max(np.maximum(D.min(axis=2).max(axis=0), D.min(axis=0).max(axis=1)).min() for D in blocks)


def _cells(X: MetricMeasureSpace, sets: list[Array]) -> list[Array]:
    return list({cell.tobytes(): cell for S in sets for cell in voronoi(X, S).cells}.values())


def _cell_error(X: MetricMeasureSpace, mapped: list[Array], true: list[Array]) -> float:
    cells = _cells(X, mapped)
    members = np.concatenate(cells)
    starts = np.cumsum([0, *map(len, cells[:-1])])
    errors = np.full(len(cells), np.inf)
    for W in _cells(X, true):
        gaps = distances_to_set(X.operator, X.operator.indices, W)
        np.minimum(errors, np.maximum.reduceat(gaps[members], starts), out=errors)
    return float(errors.max())


def _say_if_rounded_away(r: KMeansComparison, Xn: MetricMeasureSpace, h: Array, k: int) -> None:
    """An error of 0 means little if the map to the nearest point has merged points of the space."""
    zeros = ["center_error"] if r.center_error == 0 else []
    if r.cell_error == 0 and k > 1:
        zeros.append("cell_error")
    if zeros and len(np.unique(h)) < len(Xn.operator.copies().first):
        warn(
            f"compare_kmeans found {' and '.join(zeros)} 0, but X is coarser than Xn, whose points were rounded to "
            f"it. Errors below its resolution, {r.resolution:.3g}, may not show. Use a finer X, or pass h if X is "
            "the limit itself."
        )


def compare_kmeans(
    Xn: SpaceLike,
    X: SpaceLike,
    n_clusters: int,
    h: ArrayLike | None = None,
    *,
    p: float = 2,
    exact: bool = False,
    time_limit: float | None = None,
    rng: Seed = None,
) -> KMeansComparison:
    """Compare the k-means and Voronoi cells of a space `Xn` with those of a limit `X`.

    These are the errors of Theorems 2.1, 2.6 and 2.7 of Groisman, Jonckheere, Serres and Sued (2026), which
    tend to 0 when the spaces converge in the measured Gromov-Hausdorff sense.

    Parameters
    ----------
    Xn, X : MetricMeasureSpace or array-like
        The space, of n points, and the limit. A grid that stands for a continuum rounds the errors to its
        `resolution`, so it must be finer than they are.
    n_clusters : int
        The most centres.
    h : array-like of shape (n,), optional
        The index in `X` of each point of `Xn`. By default it is the nearest point by coordinates. If that merges
        points and an error is 0, there is a warning.
    p : float
        The power of the distances in the cost.
    exact : bool
        Whether to list all minimisers, of which there may be up to 10,000. By default they are listed up to 1500
        points, with limited work.
    time_limit : float, optional
        Seconds after which listing stops, with a `ConvergenceWarning`.
    rng : int, Generator or None
        The seed of the search, where minimisers are not listed.

    Returns
    -------
    KMeansComparison
        The errors of the centres, of the cells and of the cost.

    See Also
    --------
    all_kmeans : The minimisers of one space.
    mmspace.studies.convergence : The errors' rate.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, arXiv:2603.14601.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.compare_kmeans([0, 1, 10, 11, 11], [0, 1, 2, 10, 11, 12], n_clusters=2)
    >>> r.center_error, r.cell_error, r.is_exact, r.excess <= r.bound
    (1.0, 0.0, True, True)
    """
    request = Request("compare_kmeans", exact, time_limit)
    Xn, X = as_space("Xn", Xn), as_space("X", X)
    k = check_integer("n_clusters", n_clusters)
    p = check_number("p", p, 1)
    deadline = request.deadline
    generator = check_rng(rng)
    image = natural_map(Xn, X) if h is None else as_index_map("h", h, Xn, X)
    unit = X.operator.unit
    with serial_blas():
        found, complete, gap = _minimisers(Xn, k, p, exact, deadline, generator)
        true, also_complete, _ = _minimisers(X, k, p, exact, deadline, generator)
        request.conclude(
            complete and also_complete, f"lists up to {_MOST_SETS} minimisers, and there are more"
        )
        mapped = [np.unique(image[S]) for S in found]
        result = KMeansComparison(
            unit.number(_center_error(X, mapped, true)),
            unit.number(_cell_error(X, mapped, true)) if k > 1 else 0.0,
            max(max(radius_of(X, S, p) for S in mapped) - radius_of(X, true[0], p), 0.0),
            complete and also_complete,
            found,
            true,
            functools.partial(check_isometry, Xn, X, image, p=p),
            gap,
            X,
        )
        if h is None:
            _say_if_rounded_away(result, Xn, image, k)
    return result
