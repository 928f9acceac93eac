"""Every minimiser of the k-means cost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import check_integer, check_number, warn
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import TIE, Array, ConvergenceWarning
from mmspace.clustering.cells import Cost
from mmspace.clustering.solve import clustering_of
from mmspace.medoids.local.sites import MatrixSites
from mmspace.medoids.relaxation.branching import Brancher
from mmspace.medoids.solver import Solution, Solver
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space

_STARTS = 4
"""The swap searches that give the branching its first solution."""
_MOST_STARTS, _SITES_A_START = 16, 10
"""Further searches look for other minimisers: at most so many, and one for each so many sites."""


@dataclass(frozen=True, eq=False)
class Minimisers:
    """Sets of centres, cheapest first.

    Attributes
    ----------
    centers : list of ndarray of int
        Positions in the space, each set in increasing order.
    is_complete : bool
        Whether the list is proved to hold every set asked for, and no other.

    See Also
    --------
    all_kmeans : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> found = mm.all_kmeans([0, 1, 10], 2, p=1)
    >>> found.centers, found.is_complete
    ([array([0, 2]), array([1, 2])], True)
    """

    centers: list[Array]
    is_complete: bool
    _costs: list[Cost] = field(repr=False)

    @property
    def costs(self) -> Array:
        """The cost of each set."""
        return np.array([float(cost) for cost in self._costs])

    @property
    def cost(self) -> float:
        """The least of `costs`."""
        return float(self._costs[0])


def all_kmeans(
    X: SpaceLike,
    n_clusters: int,
    *,
    p: float = 2,
    tol: float = 0,
    max_solutions: int = 10_000,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Minimisers:
    """List every minimiser of the cost of `kmeans`, by branch and bound.

    Costs that agree to a relative 1e-12 tie. Copies of a point count once, under their lowest index. If `n_clusters`
    centres can cover every point that has mass, one such set is listed.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    n_clusters : int
        The most centres.
    p : float, default 2
        The exponent, at least 1.
    tol : float, default 0
        Also list the sets that cost at most ``1 + tol`` times the least.
    max_solutions : int, default 10000
        Past this many sets, the search stops with a `ConvergenceWarning`.
    time_limit : float, optional
        Seconds after which it stops likewise.
    progress : bool, optional
        As in `kmeans`.

    Returns
    -------
    Minimisers
        The sets and their costs.

    See Also
    --------
    kmeans : One minimiser.
    frechet_means : Every best single centre, in spaces of any size.

    Examples
    --------
    >>> import mmspace as mm
    >>> len(mm.all_kmeans(mm.datasets.circle(12), n_clusters=3).centers)
    28
    """
    deadline = Deadline(time_limit)
    X = as_space("X", X)
    k = check_integer("n_clusters", n_clusters)
    p = check_number("p", p, 1)
    check_integer("max_solutions", max_solutions)
    with serial_blas(), progress_bar(None, "all_kmeans", progress) as bar:
        result = list_minimisers(X, k, p, check_number("tol", tol, 0), max_solutions, deadline, bar.update)
    if not result.is_complete:
        limit = f"time_limit={time_limit}" if deadline.passed else f"max_solutions={max_solutions}"
        warn(f"all_kmeans stopped at {limit}, so its list is not complete.", ConvergenceWarning)
    return result


def list_minimisers(
    X: MetricMeasureSpace,
    k: int,
    p: float,
    tol: float,
    most: int,
    deadline: Deadline,
    tick: Callable[[], Any] = lambda: None,
    most_nodes: float = np.inf,
) -> Minimisers:
    solver = Solver(MatrixSites.of(X.operator, X.weights), k, p, np.random.default_rng(0), deadline, tick)
    points = solver.sites.points

    def run(brancher: Brancher) -> None:
        # A list that is cut short then still has minimisers far apart.
        for _ in range(min(len(points) // _SITES_A_START, _MOST_STARTS)):
            search = solver.search()
            if len(centers := search.descend(search.seeded()).centers) == len(brancher.best):
                brancher.offer(centers)
        solver.relax(brancher)
        while (
            brancher.is_open
            and brancher.n_nodes < most_nodes
            and (len(brancher.found) <= most or len(brancher.listed()) <= most)
        ):
            brancher.advance()
            tick()

    brancher = solver.branch(solver.best_of(_STARTS), run, tol)
    if not isinstance(brancher, Brancher):
        only = clustering_of(X, Solution(points[brancher.centers]), p)
        return Minimisers([only.centers], True, [only._cost])
    least = clustering_of(X, Solution(points[brancher.best]), p)._cost
    ratios = [
        (cost / brancher.upper, sorted(points[list(centers)].tolist())) for centers, cost in brancher.listed()
    ]
    ratios = sorted((1.0 if ratio <= 1 + TIE else ratio, centers) for ratio, centers in ratios)
    costs = [least._replace(share=least.share * ratio) for ratio, _ in ratios[:most]]
    return Minimisers(
        [np.array(centers) for _, centers in ratios[:most]], brancher.finished and len(ratios) <= most, costs
    )
