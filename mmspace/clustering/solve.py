"""`kmeans`, and its result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import check_integer, check_number, check_rng
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import TIE, Array, ArrayLike, Seed
from mmspace.clustering.cells import Cost
from mmspace.clustering.means import search_means
from mmspace.clustering.outliers import Rule, rule_for
from mmspace.medoids.effort import BOUND_UP_TO, Goal, has_many_centres, is_worth_a_matrix
from mmspace.medoids.local.sites import MatrixSites, Sites, sites_of
from mmspace.medoids.many import ManyCentresSolver
from mmspace.medoids.solver import Solution, Solver
from mmspace.metrics.queries.sets import graph_form
from mmspace.space import MetricMeasureSpace, SpaceLike, as_new_points, as_some_points, as_space

_MOST_REFITS = 10
"""How often centres are fitted again because the outliers have changed."""
_MEAN_DISTANCES, _MEAN_PATH_LENGTHS, _FEWEST_MEAN_ROWS = 1e9, 5e7, 64
"""To prove a single centre the best unasked, so many distances or path lengths are read, and at least so many rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """Centres that lie in the space, and the cluster of each point.

    Attributes
    ----------
    centers : ndarray of int, shape (k,)
        Positions in the space, in increasing order. There are fewer than were asked for if those already
        cover every point that has mass.
    labels : ndarray of int, shape (n,)
        The position in `centers` of each point's nearest; the first, at a tie; -1 for an outlier.
    is_exact : bool
        Whether the centres are proved to be a global minimiser, to a relative 1e-10. With outliers, this and `lower`
        speak of the points that are kept.
    X : MetricMeasureSpace
        The space.
    p : float
        The exponent.

    See Also
    --------
    kmeans : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> c = mm.kmeans([0, 1, 2, 10], 2, p=1)
    >>> c.labels, c.cost, c.lower
    (array([0, 0, 0, 1]), 0.5, 0.5)
    """

    centers: Array
    labels: Array
    is_exact: bool
    X: MetricMeasureSpace
    p: float
    _cost: Cost
    _lower_share: float
    _reach: float = math.inf

    @property
    def cost(self) -> float:
        """``sum_i w_i d(x_i, centers)^p`` over the points that are not outliers: an upper bound on the least cost."""
        return float(self._cost)

    @property
    def lower(self) -> float:
        """A lower bound on the least cost; 0 where none was computed."""
        return self.cost * self._lower_share

    def predict(self, new_points: ArrayLike | MetricMeasureSpace) -> Array:
        """Put new points in the clusters.

        Parameters
        ----------
        new_points : array-like of shape (m, d), or MetricMeasureSpace
            Points of the same kind as the space's.

        Returns
        -------
        ndarray of int, shape (m,)
            The label of each one's nearest centre, or -1 beyond the distance at which outliers were marked.

        See Also
        --------
        voronoi : The cells of any given centres.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.kmeans([0, 1, 2, 10, 11, 12], 2, rng=0).predict([3, 9])
        array([0, 1])
        """
        new = as_new_points("new_points", new_points, self.X)
        if not len(new):
            return self.labels[:0].copy()
        labels, distances = self.X.operator.nearest(self.centers, new)
        return np.where(distances <= self._reach, labels, -1)

    def __repr__(self) -> str:
        gap = f"at most {1 - self._lower_share:.2%} of it spare" if self._lower_share else "an upper bound"
        claim = "exact" if self.is_exact else gap
        if self.labels.min() < 0:
            claim += " for the points kept"
        return f"<Clustering: {len(self.centers)} centres, cost {self._cost} ({claim})>"


def clustering_of(X: MetricMeasureSpace, solution: Solution, p: float) -> Clustering:
    centers = np.sort(solution.centers)
    labels, distances = X.operator.nearest(centers)
    if X.operator.obeys_triangle and np.count_nonzero(distances == 0) > len(centers):
        copies = np.flatnonzero(distances == 0)  # Of a centre's copies, name the first.
        first = np.sort(copies[np.unique(labels[copies], return_index=True)[1]])
        if not np.array_equal(first, centers):
            centers = first
            labels, distances = X.operator.nearest(centers)
    is_exact = solution.is_exact or not distances[X.weights > 0].any()
    lower_share = 1.0 if is_exact else solution.lower_share
    return Clustering(centers, labels, is_exact, X, p, Cost.of(X, distances, p), lower_share)


def kmeans(
    X: SpaceLike,
    n_clusters: int,
    *,
    p: float = 2,
    init: Clustering | ArrayLike | None = None,
    outliers: float | str = 0,
    n_init: int | str = "auto",
    exact: bool = False,
    time_limit: float | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Clustering:
    """Choose at most `n_clusters` points of the space to minimise ``sum_i w_i d(x_i, centres)^p``.

    This is Fréchet k-means [1]_: k-medoids with an exponent, and the p-median problem at ``p=1``. Massless points may
    be centres. The search makes the eager swaps of FasterPAM [2]_. Where the matrix is at hand, or clusters are so
    small that neighbours can stand in for it, it then solves a Lagrangian relaxation, which gives a lower bound and
    often a proof, and anneals from the relaxation's centres.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    n_clusters : int
        The most centres.
    p : float, default 2
        The exponent, at least 1.
    init : array-like of shape (m,), or Clustering, optional
        Up to `n_clusters` centres, by position or label, to start from as well. The result costs no more than they do
        on the same points.
    outliers : float or "auto", default 0
        Points to leave out. They get the label -1, add nothing to the cost, and have no centre spent on them. A number
        is a share of the mass, and the farthest points that fit in it are left out, as in trimmed k-means [3]_.
        Points that tie in distance go or stay together, so on counts the share left out may be much smaller.
        ``"auto"`` leaves out the points, and the groups of under 3% of the mass, that are several times farther from
        the rest than is usual. It takes at least three quarters of the mass to be ordinary.
    n_init : int or "auto", default "auto"
        A number asks for that many seeded swap searches and nothing more. ``"auto"`` suits the work to the size.
    exact : bool, default False
        Whether to go on to a proof, by branch and bound and HiGHS. That needs the whole matrix, and can take
        exponential time.
    time_limit : float, optional
        Seconds to work for. Unless `n_init` is a number, the search goes on improving until it has a proof or they are
        spent. The best centres then come back with a true lower bound and a `ConvergenceWarning`.
    rng : int or numpy.random.Generator, optional
        One seed gives one answer on any number of threads, unless time runs out.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Clustering
        The centres, the labels, the cost and a lower bound.

    See Also
    --------
    all_kmeans : Every minimiser.
    stability : A choice of `n_clusters`.
    quantize : The centres as a weighted space.

    References
    ----------
    .. [1] Groisman, Jonckheere, Serres and Sued, arXiv:2603.14601, 2026.
    .. [2] Schubert and Rousseeuw, "Fast and eager k-medoids clustering", Information Systems 101, 2021.
    .. [3] Cuesta-Albertos, Gordaliza and Matrán, "Trimmed k-means", Annals of Statistics 25, 1997.

    Examples
    --------
    >>> import mmspace as mm
    >>> c = mm.kmeans([0, 1, 2, 10, 11, 12], n_clusters=2)
    >>> c
    <Clustering: 2 centres, cost 0.666667 (exact)>
    >>> c.centers, c.predict([3, 9])
    (array([1, 4]), array([0, 1]))
    >>> mm.kmeans([0, 1, 2, 10, 11, 12, 500], 2, outliers="auto").labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    request = Request("kmeans", exact, time_limit)
    X = as_space("X", X)
    k = check_integer("n_clusters", n_clusters)
    p = check_number("p", p, 1)
    is_auto = isinstance(n_init, str) and n_init == "auto"
    starts = None if is_auto else check_integer("n_init, unless it is 'auto',", n_init)
    given = [] if init is None else [_as_centers(init, X, k)]
    if request.exact:
        goal = Goal.PROVE
    elif is_auto and time_limit is not None:
        goal = Goal.IMPROVE
    else:
        goal = Goal.USUAL
    with serial_blas(), progress_bar(None, "kmeans", progress) as bar:
        rule = rule_for(outliers, X, k, given)
        if k == 1:
            sites: Sites | None = None
        elif request.exact:
            sites = MatrixSites.of(X.operator, X.weights)
        else:
            quick_matrix = is_auto and is_worth_a_matrix(len(X), k, goal, request.deadline.left)
            sites = sites_of(X.operator, X.weights, quick_matrix=quick_matrix)
        fitter = _Fitter(X, sites, k, p, starts, given, request, check_rng(rng), bar.update)
        result = fitter.fit(X, goal=goal) if rule is None else _without_outliers(fitter, rule, goal)
    request.conclude(result.is_exact, "found no set of outliers that its own best centres leave out")
    return result


def _as_centers(init: Clustering | ArrayLike, X: MetricMeasureSpace, k: int) -> Array:
    centers = np.unique(as_some_points("init", init.centers if isinstance(init, Clustering) else init, X))
    if len(centers) > k:
        raise ValueError(f"init names {len(centers)} centres, which is more than n_clusters={k}.")
    return centers


@dataclass(frozen=True)
class _Fitter:
    """One call of `kmeans`, which may fit several measures on the points of X. One centre needs no `sites`."""

    X: MetricMeasureSpace
    sites: Sites | None
    k: int
    p: float
    starts: int | None
    given: list[Array]
    request: Request
    rng: np.random.Generator
    tick: Callable[[], Any]

    def _solver(self, space: MetricMeasureSpace, sites: Sites) -> Solver | ManyCentresSolver:
        job = self.k, self.p, self.rng, self.request.deadline, self.tick
        if has_many_centres(sites, self.k):
            return ManyCentresSolver(space.operator, space.weights, *job)
        return Solver(sites, *job)

    def fit(self, space: MetricMeasureSpace, previous: Sequence[Array] = (), *, goal: Goal) -> Clustering:
        """Centres for the measure of `space`. The `previous` ones were fitted to nearly the same."""
        given = [*self.given, *previous]
        if self.sites is None:
            return clustering_of(space, self._one_center(space, given, goal), self.p)
        solver = self._solver(space, self.sites if space is self.X else self.sites.reweighted(space.weights))
        if self.starts is not None:
            solution = solver.by_swaps(0 if previous else self.starts, given)
            solution = solver.solve(goal, [solution.centers]) if goal is not Goal.USUAL else solution
        elif previous and goal is Goal.USUAL and len(self.sites) > BOUND_UP_TO:
            solution = solver.by_swaps(0, given)
        else:
            solution = solver.solve(goal, given)
        return clustering_of(space, solution, self.p)

    def _one_center(self, space: MetricMeasureSpace, given: list[Array], goal: Goal) -> Solution:
        operator, weights = space.operator, space.weights
        affordable = _MEAN_PATH_LENGTHS if graph_form(operator) else _MEAN_DISTANCES
        most_rows = math.inf if goal is not Goal.USUAL else max(affordable / len(space), _FEWEST_MEAN_ROWS)
        means = search_means(space, self.p, most_rows, self.request.deadline)
        if means.complete:
            return Solution(means.indices[:1], is_exact=True)
        swapped = self._solver(space, sites_of(operator, weights)).by_swaps(1, given)
        options = means.indices[:1], swapped.centers
        radii = [power_mean(operator.nearest(center)[1], weights, self.p) for center in options]
        lower_share = min(means.lower / (min(radii) or 1), 1) ** self.p * (1 - TIE)
        return Solution(options[np.argmin(radii)], lower_share=lower_share)


def _kept_radius(c: Clustering) -> float:
    """The p-th root of the cost, which is in range at any exponent."""
    return power_mean(c.X.operator.nearest(c.centers)[1] * (c.labels >= 0), c.X.weights, c.p)


def _without_outliers(fitter: _Fitter, rule: Rule, goal: Goal) -> Clustering:
    runs = [_alternate(fitter, rule, core, [], goal=Goal.USUAL) for core in rule.cores]
    best = runs[0] if len(runs) == 1 else min(runs, key=_kept_radius)
    if goal is not Goal.USUAL and not best.is_exact:
        return _alternate(fitter, rule, best.labels >= 0, [best.centers], goal=goal)
    return best


def _alternate(fitter: _Fitter, rule: Rule, kept: Array, previous: list[Array], *, goal: Goal) -> Clustering:
    """Fit centres to the points that are kept, and keep the points within their reach, in turn."""
    X = fitter.X
    for _ in range(1 + _MOST_REFITS):
        found = fitter.fit(X.with_weights(X.weights * kept), previous, goal=goal)
        labels, distances = X.operator.nearest(found.centers)
        reach = rule.reach(distances)
        settled = not X.weights[kept != (distances <= reach)].any()
        kept = distances <= reach
        previous = [found.centers]
        if settled:
            break
    return Clustering(
        found.centers,
        np.where(kept, labels, -1),
        found.is_exact and settled,
        X,
        found.p,
        Cost.of(X, np.where(kept, distances, 0.0), found.p),
        found._lower_share if settled else 0.0,
        reach,
    )
