"""`kmeans`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number, check_rng
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.powers import power_mean
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import TIE, Array, ArrayLike, Seed
from mmspace.clustering.branching import Brancher
from mmspace.clustering.cells import Cost
from mmspace.clustering.means import search_means
from mmspace.clustering.outliers import Rule, rule_for
from mmspace.medoids.search import Search, common_scale
from mmspace.medoids.sites import MatrixSites, Sites, sites_of
from mmspace.medoids.swaps import Assignment
from mmspace.metrics.sets import graph_form
from mmspace.space import MetricMeasureSpace, as_new_points, as_some_points, as_space

BOUND_UP_TO = 1500
_SMALLEST = 1e-150
_MOST_REFITS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """Centres that lie in the space, and each point's.

    Attributes
    ----------
    centers
        Indices into the space, in increasing order. There are fewer than were asked for if those already
        cover every point that has mass.
    labels
        The position in `centers` of each point's nearest; the first, at a tie; -1 for an outlier.
    is_exact
        Whether the centres are proved to be a global minimiser, to a relative 1e-10.
    X, p
        The space and the exponent.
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
        """``sum_i w_i d(x_i, centers)^p``: an upper bound on the least cost."""
        return float(self._cost)

    @property
    def lower(self) -> float:
        """A lower bound on the least cost; 0 where none was computed."""
        return self.cost * self._lower_share

    def predict(self, new_points: Any) -> Array:
        """The label of each new point's nearest centre, or -1 if it is as far from them as the outliers are."""
        new = as_new_points("new_points", new_points, self.X)
        if not len(new):
            return self.labels[:0].copy()
        labels, distances = self.X.operator.nearest(self.centers, new)
        return np.where(distances <= self._reach, labels, -1)

    def __repr__(self) -> str:
        gap = f"at most {1 - self._lower_share:.2%} of it spare" if self._lower_share else "an upper bound"
        return f"<Clustering: {len(self.centers)} centres, cost {self._cost} ({'exact' if self.is_exact else gap})>"


def clustering_of(
    X: MetricMeasureSpace, centers: Array, p: float, is_exact: bool, lower_share: float = 0.0
) -> Clustering:
    centers = np.sort(centers)
    labels, distances = X.operator.nearest(centers)
    if X.operator.obeys_triangle and np.count_nonzero(distances == 0) > len(centers):
        copies = np.flatnonzero(distances == 0)  # Of a centre's copies, name the first.
        first = np.sort(copies[np.unique(labels[copies], return_index=True)[1]])
        if not np.array_equal(first, centers):
            centers, (labels, distances) = first, X.operator.nearest(first)
    is_exact = is_exact or not distances[X.weights > 0].any()
    return Clustering(
        centers, labels, is_exact, X, p, Cost.of(X, distances, p), 1.0 if is_exact else lower_share
    )


class Solver:
    def __init__(self, sites: Sites, k: int, p: float, rng: np.random.Generator, deadline: Deadline) -> None:
        self.sites, self._k, self.p, self._rng, self.deadline = sites, min(k, len(sites)), p, rng, deadline
        # At moderate powers any scale of the operator's own order will do.
        self._scale = (
            common_scale(sites, self._k) if p * sites.power > 2 or len(sites) <= BOUND_UP_TO else 1.0
        )

    def search(self) -> Search:
        return Search(
            self.sites,
            self._k,
            self.p,
            self._scale,
            np.random.default_rng(self._rng.integers(2**63)),
            self.deadline,
        )

    def best_of(self, count: int, perturbations: int, bar: Any, given: Sequence[Array] = ()) -> Assignment:
        def run(task: tuple[int, Search]) -> Assignment | None:
            position, search = task
            if position >= max(len(given), 1) and self.deadline.passed:
                return None
            start = np.unique(self.sites.site_of[given[position]]) if position < len(given) else ()
            found = search.perturbed(search.descend(search.seeded(start)), perturbations)
            if bar is not None:
                bar.update()
            return found

        runs = parallel_map(
            run,
            list(enumerate(self.search() for _ in range(len(given) + count))),
            threaded=200 < len(self.sites) <= 20_000,
        )
        return self._in_range(min((a for a in runs if a is not None), key=lambda a: a.total[0]))

    def _in_range(self, a: Assignment) -> Assignment:
        """At high powers a cost may underflow or overflow. The search then goes on at the scale of its solution."""
        while not _SMALLEST < a.total[0] < 1 / _SMALLEST:
            reach = float(a.distances[0, a.weights > 0].max())
            if not reach or self._scale == 1 / reach:
                break
            self._scale = 1 / reach
            a = self.descended_from(a.centers)
        return a

    def descended_from(self, centers: Array) -> Assignment:
        search = self.search()
        return search.descend(search.starting_from(centers))

    def branch(
        self, best: Assignment, run: Callable[[Brancher], None], within: float | None = None
    ) -> Brancher | Assignment:
        """A brancher after `run`, which begins again while it is stale; or a solution of no cost."""
        while best.total[0]:
            run(brancher := self._brancher(best, within))
            if not brancher.is_stale:
                return brancher
            best = self._in_range(self.descended_from(brancher.best))
        return best

    def _brancher(self, start: Assignment, within: float | None = None) -> Brancher:
        sites, search = self.sites, self.search()
        assert isinstance(sites, MatrixSites)
        massive = sites.weights > 0
        with np.errstate(over="ignore", under="ignore"):
            costs = (
                np.minimum((sites.matrix.compress(massive, axis=1) * self._scale) ** self.p, 1e280)
                * sites.weights[massive]
            )
        return Brancher(
            costs,
            start.centers,
            lambda centers: search.descend(search.starting_from(centers)).centers,
            self.deadline,
            within,
        )


def kmeans(
    X: Any,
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

    This is the Fréchet k-means of Groisman, Jonckheere, Serres and Sued
    (2026): k-medoids with an exponent. Massless points may be centres.

    Parameters
    ----------
    X
        A space, or bare points under the Euclidean metric.
    n_clusters
        The most centres.
    p
        The exponent, at least 1.
    init
        Up to `n_clusters` centres to start from too, by position or label, or a `Clustering`. The result is no worse.
    outliers
        A share of the mass to leave out, or ``"auto"`` for the points and tiny groups that are far from everything.
        They get the label -1 and add nothing to the cost.
    n_init
        The number of seeded swap searches. ``"auto"`` suits it to the size, perturbs them up to 3000 points, and up to
        1500 points adds a Lagrangian lower bound, which often proves the answer optimal.
    exact
        Whether to go on to a proof, by branch and bound. That needs the whole matrix, and can take
        exponential time.
    time_limit
        Seconds after which the best centres so far are returned, with a true lower bound.
    rng
        A seed or a generator. One seed gives one answer on any number of threads.
    progress
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Examples
    --------
    >>> import mmspace as mm
    >>> c = mm.kmeans([0, 1, 2, 10, 11, 12], n_clusters=2)
    >>> c
    <Clustering: 2 centres, cost 0.666667 (exact)>
    >>> c.centers, c.predict([3, 9])
    (array([1, 4]), array([0, 1]))
    """
    X, k, p = as_space("X", X), check_integer("n_clusters", n_clusters), check_number("p", p, 1)
    auto = isinstance(n_init, str) and n_init == "auto"
    starts = None if auto else check_integer("n_init, unless it is 'auto',", n_init)
    request = Request("kmeans", exact, time_limit)
    deadline, generator = request.deadline, check_rng(rng)
    given = [] if init is None else [_as_centers(init, X, k)]
    with serial_blas(), progress_bar(None, "kmeans", progress) as bar:
        rule = rule_for(outliers, X, k)
        sites = None if k == 1 else (MatrixSites.of if exact else sites_of)(X.operator, X.weights)

        def fit(space: MetricMeasureSpace, previous: Sequence[Array] = ()) -> Clustering:
            if sites is None:
                return _one_center(space, p, exact, generator, deadline, [*given, *previous])
            solver = Solver(sites.reweighted(space.weights), k, p, generator, deadline)
            count = 0 if previous and len(sites) > BOUND_UP_TO else starts
            return _several(space, solver, count, exact, bar, [*given, *previous])

        result = fit(X) if rule is None else _without_outliers(X, rule, fit)
    request.conclude(result.is_exact)
    return result


def _as_centers(init: Clustering | ArrayLike, X: MetricMeasureSpace, k: int) -> Array:
    centers = np.unique(as_some_points("init", init.centers if isinstance(init, Clustering) else init, X))
    if len(centers) > k:
        raise ValueError(f"init names {len(centers)} centres, which is more than n_clusters={k}.")
    return centers


def _without_outliers(X: MetricMeasureSpace, rule: Rule, fit: Callable[..., Clustering]) -> Clustering:
    """Fit centres to the points that are kept, and keep the points within their reach, in turn."""
    kept, massive = rule.core, X.weights > 0
    found = fit(X.with_weights(X.weights * kept))
    for refits in range(_MOST_REFITS + 1):
        fitted_to, (labels, distances) = kept, X.operator.nearest(found.centers)
        reach = rule.reach(distances)
        kept = distances <= reach
        settled = np.array_equal(kept[massive], fitted_to[massive])
        if settled or refits == _MOST_REFITS:
            break
        found = fit(X.with_weights(X.weights * kept), [found.centers])
    return replace(
        found,
        labels=np.where(kept, labels, -1),
        is_exact=found.is_exact and settled,
        X=X,
        _cost=Cost.of(X, np.where(kept, distances, 0.0), found.p),
        _lower_share=found._lower_share if settled else 0.0,
        _reach=reach,
    )


def _one_center(
    X: MetricMeasureSpace,
    p: float,
    exact: bool,
    rng: np.random.Generator,
    deadline: Deadline,
    given: Sequence[Array],
) -> Clustering:
    means = search_means(
        X, p, np.inf if exact else max((5e7 if graph_form(X.operator) else 1e9) / len(X), 64), deadline
    )
    centers = means.indices[:1]
    if means.complete:
        return clustering_of(X, centers, p, True)
    solver = Solver(sites_of(X.operator, X.weights), 1, p, rng, deadline)
    options = centers, solver.sites.points[solver.best_of(1, 0, None, given).centers]
    radius, centers = min(
        ((power_mean(X.operator.nearest(c)[1], X.weights, p), c) for c in options), key=lambda o: o[0]
    )
    return clustering_of(X, centers, p, False, min(means.lower / (radius or 1), 1) ** p * (1 - TIE))


def _several(
    X: MetricMeasureSpace, solver: Solver, starts: int | None, exact: bool, bar: Any, given: Sequence[Array]
) -> Clustering:
    sites, n = solver.sites, len(solver.sites)
    bounded = exact or (starts is None and n <= BOUND_UP_TO and isinstance(sites, MatrixSites))
    if starts is not None or bounded:
        best = solver.best_of((1 if n < 30 else 4) if starts is None else starts, 0, bar, given)
    else:
        best = solver.best_of(*((4, 8) if n <= 3000 else (2, 0) if n <= 20_000 else (1, 0)), bar, given)

    def run(brancher: Brancher) -> None:
        going = brancher.advance()
        if going and not brancher.finished:
            search = solver.search()
            brancher.offer(
                search.perturbed(search.starting_from(brancher.best), min(n, 60_000 // n + 1)).centers
            )
        while going and (exact or brancher.n_nodes < 2e4 / n):
            going = brancher.advance()
            bar.update()

    found = solver.branch(best, run) if bounded else best
    if isinstance(found, Assignment):
        return clustering_of(X, sites.points[found.centers], solver.p, False)
    return clustering_of(X, sites.points[found.best], solver.p, found.finished, found.lower / found.upper)
