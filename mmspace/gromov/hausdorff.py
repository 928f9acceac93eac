"""The Gromov-Hausdorff distance."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import GAP, ZERO, Budget, Request, bounds_meet
from mmspace._runtime.reading.checks import check_integer
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.starts.init import Init, InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.costs import completed, nearest_maps
from mmspace.gromov.hausdorff_bounds import lower_bound
from mmspace.gromov.local.descent import Effort, Loss, descend
from mmspace.gromov.local.minimax import SHARES, Correspondence
from mmspace.gromov.multiscale.nets import Distortion, couples_of, distortion_of, net_of
from mmspace.gromov.multiscale.pair import LargePair, is_large
from mmspace.gromov.multiscale.refine import Refinement, large_coupling
from mmspace.gromov.multiscale.value import MOST_EXACT
from mmspace.gromov.proofs.covering import MOST_PAIRS, find_correspondence
from mmspace.metrics.queries.sets import diameter
from mmspace.space import SpaceLike, as_space
from mmspace.transport.exact import Plan

Maps = tuple[Array, Array]

_MOST_FOR_THOROUGH = 600
"""Spaces of equal size, up to this many points, get the soft search in few dimensions too."""
_NET, _SECONDS_FOR_A_NET = 1000, 3.0
"""The points of the nets of large spaces. With less time than this, they are a quarter as many."""
_TOO_LARGE = f"takes n m <= {MOST_PAIRS}, unless its bounds meet"

_ALIKE = 0.6
"""Two spaces may be noisy copies if a rough correspondence distorts them by less than this share of the diameter."""
_HOPELESS = 2
"""A start with over this many times the least distortion is not improved."""
_BALANCING = Effort(max_iter=10, tol=1e-3)
"""The short descent that pairs the points of a start one to one."""
_MOST_WITHOUT_BISECTION, _BISECTIONS = 8, 3
"""Past so many points, a proof first bisects between the bounds so many times."""


class _Search(NamedTuple):
    """What is spent on spaces of up to `size` points. Counts are for each of `n_init`."""

    size: float
    anchorings: int
    balanced: int
    """The best starts from which the points are also paired one to one."""
    improved: float
    patience: int
    shares: tuple[float, ...] = SHARES


# `benchmarks/gromov.py` set these.
_SEARCHES = (
    _Search(6, anchorings=1, balanced=0, improved=2, patience=6),
    _Search(20, anchorings=4, balanced=4, improved=2, patience=12),
    _Search(150, anchorings=16, balanced=16, improved=2, patience=12),
    _Search(500, anchorings=6, balanced=1, improved=1, patience=12),
    _Search(np.inf, anchorings=2, balanced=1, improved=2 / 3, patience=3, shares=(0.1, 0.03, 0.01)),
)
_THREADED = 50
"""Past this many points, the starts run on threads."""


@dataclass(frozen=True, eq=False)
class GromovHausdorff:
    """Bounds on the Gromov-Hausdorff distance, and the maps that attain the upper one.

    Attributes
    ----------
    lower, upper : float
        The upper bound is half the largest of the distortions of f and g and their codistortion.
    is_exact : bool
        Whether the bounds meet.
    is_attained : bool
        Whether `upper` is that of f and g. Between near copies of over 20,000 points, or when time is short, it may be
        only a bound on theirs.
    f, g : ndarray of int, of shapes (n,) and (m,)
        Index arrays, from X to Y and back.

    See Also
    --------
    gromov_hausdorff : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_hausdorff([0, 1, 3], [7, 9, 10])
    >>> r.value, r.f
    (0.0, array([2, 1, 0]))
    """

    lower: float
    upper: float
    is_exact: bool
    f: Array = field(repr=False)
    g: Array = field(repr=False)
    is_attained: bool = field(default=True, repr=False)

    @property
    def value(self) -> float:
        """The upper bound."""
        return self.upper


def _searched(starts: Starts, n_init: int, deadline: Deadline) -> tuple[Correspondence, float]:
    """The best correspondence that local search finds, and a lower bound on the distortion of any."""
    problem = starts.problem
    if (f := starts.isometry) is not None:
        copy = Correspondence(problem, f, np.argsort(f))
        if bounds_meet(0, copy.distortion):
            return copy, 0.0
    size = max(problem.shape)
    search = next(row for row in _SEARCHES if size <= row.size)
    threaded = size > _THREADED
    plans = starts.anchored(n_init * search.anchorings)
    searched = deadline.attempt(lambda: starts.searched, [])

    def nearest(plan: Plan) -> Correspondence:
        return Correspondence(problem, *nearest_maps(problem, plan))

    def balanced(plan: Plan) -> Correspondence:
        # Copies of a sample pair off one to one, which nearest points do not know.
        local = descend(Loss(problem, 2), plan, _BALANCING._replace(deadline=deadline))
        coupling = local.plan.dense(problem.shape)
        return Correspondence(problem, coupling.argmax(axis=1), coupling.argmax(axis=0))

    found = parallel_map(nearest, plans, threaded=threaded)
    order = np.argsort([c.distortion for c in found], kind="stable")
    extent = max(problem.A.max(), problem.B.max())
    if (
        search.balanced
        and len(problem.a) == len(problem.b)
        and (search.balanced > 1 or found[order[0]].distortion < _ALIKE * extent)
    ):
        chosen = [*searched, *(plans[k] for k in order[: n_init * search.balanced])]
        found += deadline.attempt(lambda: parallel_map(balanced, chosen, threaded=threaded), [])
    else:
        found += map(nearest, searched)
    if starts.given_maps:
        found.append(Correspondence(problem, *completed(problem, *starts.given_maps)))
    found = sorted({c.distortion: c for c in found}.values(), key=lambda c: c.distortion)
    lower = lower_bound(problem, *found[0].maps, found[0].distortion, deadline)
    hopeful = [
        c for c in found[: round(n_init * search.improved)] if c.distortion <= _HOPELESS * found[0].distortion
    ]
    improved = parallel_map(
        lambda c: c.improve(lower, min(size, search.patience), deadline, search.shares),
        hopeful,
        threaded=threaded,
    )
    return min(improved, key=lambda c: c.distortion), lower


def _proved(
    problem: Problem, best: Correspondence, lower: float, budget: Budget, deadline: Deadline
) -> tuple[Correspondence, float]:
    """Easy targets come first, so that the lower bound has risen if the budget runs out."""
    bisections = _BISECTIONS if max(problem.shape) > _MOST_WITHOUT_BISECTION else 0
    while not bounds_meet(lower, best.distortion) and not budget.spent:
        if bisections:
            bisections -= 1
            target = lower + 0.5 * (best.distortion - lower)
        else:
            target = best.distortion * (1 - GAP / 2) - ZERO / 2
        if found := find_correspondence(problem, target, budget):
            best = Correspondence(problem, *found).improve(lower, 4, deadline)
        elif not budget.spent:
            lower = target
    return best, lower


def _result(request: Request, lower: float, found: Distortion, maps: Maps, unit: Unit) -> GromovHausdorff:
    is_exact = bounds_meet(lower, found.value)
    request.conclude(is_exact, _TOO_LARGE)
    lower, upper = (unit.number(bound / 2) for bound in (found.value if is_exact else lower, found.value))
    return GromovHausdorff(lower, upper, is_exact, *maps, found.is_attained)


def _through_nets(pair: LargePair, n_init: int, deadline: Deadline) -> tuple[Maps, float]:
    """Maps that send each point where its net point goes, and the nets' lower bound less their radii."""
    x, y = nets = [net_of(z, _NET if deadline.left > _SECONDS_FOR_A_NET else _NET // 4) for z in pair.sides]
    coarse = (z.coarse_space(net) for z, net in zip(pair.sides, nets))
    matrices = Matrices.of(*coarse, tables=12, massless=True).without_masses()
    best, lower = _searched(Starts(matrices), n_init, deadline)
    f, g = matrices.lift(best.maps[0]), matrices.lift(best.maps[1], 1)
    lower = (matrices.unit / pair.unit).number(lower) - 2 * (x.distances.max() + y.distances.max())
    holds = all(z.space.operator.obeys_triangle for z in pair.sides)
    return (y.centres[f[x.labels]], x.centres[g[y.labels]]), max(lower, 0.0) if holds else 0.0


def _given_maps(pair: LargePair, init: Init) -> Maps:
    """The user's maps on the distinct points, with -1 where an image was not given."""
    x, y = pair.sides
    return np.append(y.positions, -1)[init.f[x.points]], np.append(x.positions, -1)[init.g[y.points]]


def _difference_of_diameters(pair: LargePair) -> float:
    return abs(
        pair.x.ratio * diameter(pair.x.space.operator) - pair.y.ratio * diameter(pair.y.space.operator)
    )


def _between_large(
    pair: LargePair, init: InitLike, n_init: int, request: Request, bar: Any
) -> GromovHausdorff:
    """The best of a copy, the maps through nets, those of a sparse coupling, and `init`."""
    x, y = pair.sides
    deadline = request.deadline
    starts = LargeStarts(x.side, y.side, init)
    request.refuse_early(
        _TOO_LARGE,
        size=max(len(x), len(y)),
        fits=len(x) * len(y) <= MOST_PAIRS,
        is_easy=lambda: min(len(x), len(y)) == 1 or starts.copy is not None,
    )

    def measured(maps: Maps) -> tuple[Distortion, Maps]:
        return distortion_of(pair, couples_of(*maps), deadline), maps

    # Once time is up a distortion is only bounded, so the user's own maps are measured before anything else.
    given = None if starts.init is None else _given_maps(pair, starts.init)
    is_whole = given is not None and min(h.min() for h in given) >= 0
    found = [measured(given)] if given and is_whole else []
    copy = deadline.attempt(lambda: starts.copy, None)
    if copy is None:
        first, lower = _through_nets(pair, n_init, deadline)
    else:
        first, lower = (copy, np.argsort(copy)), 0.0
    found.append(measured(first))
    if given and not is_whole:
        f, g = (np.where(own < 0, fallback, own) for own, fallback in zip(given, first))
        found.append(measured((f, g)))
    if copy is None and not deadline.passed:
        # Near copies pair off point by point, which nets cannot see.
        plan = large_coupling(Refinement(pair, Effort(n_init, deadline=deadline), bar), starts, 2).plan
        if not deadline.passed:
            found.append(measured(Init.maps_of(sparse.csr_array((plan.masses, plan[:2]), (len(x), len(y))))))
    if max(len(x), len(y)) <= MOST_EXACT:
        lower = max(lower, deadline.attempt(lambda: _difference_of_diameters(pair), 0.0))
    distortion, (f, g) = min(found, key=lambda option: option[0].value)
    return _result(
        request, lower, distortion, (y.points[f[x.positions]], x.points[g[y.positions]]), pair.unit
    )


def gromov_hausdorff(
    X: SpaceLike,
    Y: SpaceLike,
    *,
    init: InitLike = None,
    exact: bool = False,
    n_init: int = 3,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> GromovHausdorff:
    """Half the least distortion of a correspondence between two spaces. Masses play no part.

    The upper bound is from the candidates of `align` and a local search, which goes from coarse to fine. Past about
    1200 points a side, no matrix is formed. The lower bound is the largest from the best map of a few far-apart
    points, from packings against covers, and from each point's set of distances.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    init : InitLike, optional
        One more start, as in `gromov_wasserstein`.
    exact : bool
        Whether to go on to a proof by branch and bound, for n m <= 10,000. That can take exponential time. Up to
        about 10 points a side are proved in any case.
    n_init : int
        How many of the best starts are improved. Small spaces get twice as many.
    time_limit : float, optional
        Seconds after which the bounds so far are returned.
    progress : bool, optional
        Whether to show a bar on large spaces. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    GromovHausdorff
        The two bounds, and maps that attain the upper one.

    See Also
    --------
    check_isometry : The defects of a given map.
    gromov_hausdorff_prokhorov : With the masses too.

    References
    ----------
    D. Burago, Y. Burago and S. Ivanov, "A course in metric geometry", 2001, section 7.3.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gromov_hausdorff([0, 1, 2], [0, 2])
    GromovHausdorff(lower=0.5, upper=0.5, is_exact=True)
    """
    request = Request("gromov_hausdorff", exact, time_limit)
    X, Y = as_space("X", X), as_space("Y", Y)
    n_init = check_integer("n_init", n_init)
    with serial_blas(), progress_bar(None, request.name, progress) as bar:
        if is_large(X, Y):
            return _between_large(
                LargePair(X.with_weights(None), Y.with_weights(None)), init, n_init, request, bar
            )
        matrices = Matrices.of(X, Y, tables=12, massless=True).without_masses()
        n, m = matrices.problem.shape
        deadline = request.deadline
        starts = Starts(matrices, init, thorough=n == m <= _MOST_FOR_THOROUGH)
        request.refuse_early(
            _TOO_LARGE, size=max(n, m), fits=n * m <= MOST_PAIRS, is_easy=lambda: starts.is_easy
        )
        best, lower = _searched(starts, n_init, deadline)
        if n * m <= MOST_PAIRS:
            best, lower = _proved(matrices.problem, best, lower, request.budget(), deadline)
    maps = matrices.lift(best.maps[0]), matrices.lift(best.maps[1], 1)
    return _result(request, lower, Distortion(best.distortion, True), maps, matrices.unit)
