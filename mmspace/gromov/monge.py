"""The Gromov-Monge distance and its bidirectional form."""

from dataclasses import dataclass, field

import numpy as np

from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import GAP, Budget, Request, bounds_meet
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.starts.init import InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.bounds import lower_bound
from mmspace.gromov.costs import flipped, graph_of, plan_mismatch
from mmspace.gromov.local.descent import Effort, Loss, local_minima
from mmspace.gromov.local.moves import MovingMap
from mmspace.gromov.multiscale.pair import LargePair, is_large
from mmspace.gromov.multiscale.refine import Refinement, large_coupling
from mmspace.gromov.proofs.enumeration import MOST_POINTS, Maps, MapSearch, best_pair, preserve
from mmspace.gromov.proofs.quadratic import is_concave
from mmspace.space import SpaceLike, as_space
from mmspace.transport.exact import Plan

_FEW = 7
"""Up to this many points, listing the maps is quicker than any search."""
_TOO_LARGE = f"takes up to {MOST_POINTS} points, unless its bounds meet"


@dataclass(frozen=True, eq=False)
class Monge:
    """Bounds on a distance over measure-preserving maps, and the maps that attain the upper one.

    Attributes
    ----------
    value, lower : float
        Both are infinite if no such map exists. If none was found but none was ruled out, only `value` is.
    is_exact : bool
        Whether they meet.
    f, g : ndarray of int, of shapes (n,) and (m,), or None
        Index arrays, or None where there is no map. `gromov_monge` has no g.

    See Also
    --------
    gromov_monge, bgm : They return one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_monge([0, 1, 3], [7, 9, 10])
    >>> r.value, r.f, r.g
    (0.0, array([2, 1, 0]), None)
    """

    value: float
    lower: float
    is_exact: bool
    f: Array | None = field(repr=False)
    g: Array | None = field(repr=False)


def _may_preserve(a: Array, b: Array) -> bool:
    """Quick necessary conditions for the masses `a` to fall into groups with the sums `b`."""
    if len(a) <= len(b):
        return len(a) == len(b) and np.allclose(np.sort(a), np.sort(b), rtol=GAP, atol=0)
    if np.ptp(a) <= GAP * a[0]:
        return np.allclose(b * len(a), np.rint(b * len(a)), rtol=GAP, atol=0)
    return bool(a.max() <= b.max() * (1 + GAP) and a.min() <= b.min() * (1 + GAP))


def _rounded(problem: Problem, plan: Plan) -> Array | None:
    """A measure-preserving map near a coupling. Heavy points choose first, and sure ones before the unsure."""
    _, a, B, b = problem
    f = np.zeros(len(a), dtype=np.int64)
    f[plan.rows] = plan.cols
    if len(plan.rows) == len(a) and preserve(f[None], a, b)[0]:
        return f
    coupling, room = plan.dense(problem.shape), b * (1 + GAP)
    # In a bijection, one point must fill its image.
    lightest = b * (1 - GAP) if len(a) == len(b) else np.zeros_like(b)
    for i in np.lexsort((-coupling.max(axis=1), -a.round(14))):
        near = np.flatnonzero(coupling[i])
        costs = np.where((room >= a[i]) & (a[i] >= lightest), coupling[i, near] @ B[near], np.inf)
        f[i] = costs.argmin()
        if costs[f[i]] == np.inf:
            return None
        room[f[i]] -= a[i]
    return f if preserve(f[None], a, b)[0] else None


def monge_loss(problem: Problem, f: Array | None, p: float) -> float:
    return np.inf if f is None else plan_mismatch(problem, graph_of(f, problem.a), p)


def _given_maps(starts: Starts) -> list[Array | None]:
    """The user's f and g, each if it keeps the measure."""
    _, a, _, b = starts.problem
    return [
        h if h is not None and h.min() >= 0 and preserve(h[None], *masses)[0] else None
        for h, masses in zip(starts.given_maps or (None, None), ((a, b), (b, a)))
    ]


def _couplings(starts: Starts, p: float, effort: Effort) -> list[Plan]:
    """Local minima of the Gromov-Wasserstein loss, which maps are rounded from."""
    if not is_large(*starts.matrices.spaces):
        return [local.plan for local in local_minima(Loss(starts.problem, p), starts, effort)]
    pair = LargePair(*starts.matrices.spaces)
    with progress_bar(None, "gromov_monge", None) as bar:
        return [
            large_coupling(Refinement(pair, effort, bar), LargeStarts(pair.x.side, pair.y.side, None), p).plan
        ]


def best_map(starts: Starts, p: float, budget: Budget, effort: Effort) -> tuple[Array | None, float]:
    """The best measure-preserving map found, and a lower bound on the distortion of any."""
    problem = starts.problem
    if not _may_preserve(problem.a, problem.b):
        return None, np.inf
    deadline = effort.deadline
    found = [deadline.attempt(lambda: starts.isometry, None), _given_maps(starts)[0]]
    f = min(found, key=lambda f: monge_loss(problem, f, p))
    lower = 0.0
    if len(problem.a) > _FEW and not bounds_meet(0, monge_loss(problem, f, p)):
        maps = [
            start for plan in _couplings(starts, p, effort) if (start := _rounded(problem, plan)) is not None
        ]

        def exchanged(start: Array) -> Array:
            return MovingMap(problem, start, p).exchange_all(deadline)

        maps += deadline.attempt(lambda: list(map(exchanged, maps)), [])
        f = min([f, *maps], key=lambda f: monge_loss(problem, f, p))
        lower = lower_bound(starts.matrices, p, deadline)
    upper = monge_loss(problem, f, p)
    if bounds_meet(lower, upper) or len(problem.a) > MOST_POINTS:
        return f, min(lower, upper)
    search = MapSearch(problem, p, upper * (1 - GAP), budget, preserving=True)
    for maps_found, losses in search:
        f = maps_found[0].astype(np.int64)
        search.limit = losses[0] * (1 - GAP)
    return f, lower if budget.spent else monge_loss(problem, f, p)


def pair_terms(problem: Problem, f: Array, g: Array, p: float) -> tuple[float, float, float]:
    """Delta_X, Delta_Y and Delta_XY."""
    forward, backward = graph_of(f, problem.a), flipped(graph_of(g, problem.b))
    return (
        plan_mismatch(problem, forward, p),
        plan_mismatch(problem, backward, p),
        plan_mismatch(problem, forward, p, backward),
    )


def _best_bijections(
    starts: Starts, p: float, budget: Budget, effort: Effort
) -> tuple[Array | None, Array | None, float]:
    """The best measure-preserving f and g found, and a lower bound on the objective of `bgm`."""
    problem = starts.problem
    if len(problem.a) != len(problem.b):
        return None, None, np.inf
    f, lower = best_map(starts, p, budget, effort)
    if f is None:
        return None, None, lower
    g, single = np.argsort(f), monge_loss(problem, f, p)
    if bounds_meet(0, single) or (p == 2 and len(f) <= MOST_POINTS and is_concave(problem)):
        return f, g, 3 * lower
    cross = lower if len(f) > MOST_POINTS else lower_bound(starts.matrices, p, effort.deadline)
    if budget.spent or len(f) > MOST_POINTS:
        return f, g, 2 * lower + cross
    F = MapSearch(problem, p, 2 * single - cross + GAP, budget, preserving=True).all()
    # Exchanging f with the inverse of g keeps the objective, so f may be taken as the better of the two.
    G = Maps(np.argsort(F.maps, axis=1).astype(np.uint8), F.costs)
    better = best_pair(problem, p, F.sorted((3 * single - cross) / 2), G, 3 * single * (1 - GAP), budget)
    if better:
        f, g = better
    return f, g, 2 * lower + cross if budget.spent else sum(pair_terms(problem, f, g, p))


def _starts(X: SpaceLike, Y: SpaceLike, init: InitLike, request: Request) -> Starts:
    starts = Starts(Matrices.of(as_space("X", X), as_space("Y", Y), tables=8), init)
    _, a, _, b = starts.problem
    request.refuse_early(
        _TOO_LARGE, size=len(a), fits=False, is_easy=lambda: not _may_preserve(a, b) or starts.is_easy
    )
    return starts


def _result(matrices: Matrices, value: float, lower: float, f: Array | None, g: Array | None) -> Monge:
    is_exact = bounds_meet(lower, value)
    value, lower = map(matrices.unit.number, (value, value if is_exact else lower))
    return Monge(
        value,
        lower,
        is_exact,
        None if f is None else matrices.lift(f),
        None if g is None else matrices.lift(g, 1),
    )


def gromov_monge(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 2,
    *,
    init: InitLike = None,
    exact: bool = False,
    time_limit: float | None = None,
) -> Monge:
    """The least p-mean of ``|d(x, x') - d(f x, f x')|`` over maps f that carry the measure of X to that of Y.

    Masses that agree to 1e-9 are equal. Copies of a point count as one, and massless points are ignored.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    p : float
        The exponent, at least 1.
    init : InitLike, optional
        One more start, as in `gromov_wasserstein`.
    exact : bool
        Whether to go on to a proof by branch and bound, for up to 64 points. That takes exponential time, and
        about a dozen points are practical. Up to about 8 are proved in any case.
    time_limit : float, optional
        Seconds after which the bounds so far are returned.

    Returns
    -------
    Monge
        The value, a lower bound, and the map.

    See Also
    --------
    bgm : With a map each way.
    gromov_wasserstein : Over couplings, which always exist.

    References
    ----------
    F. Mémoli and T. Needham, "Distance distributions and inverse problems for metric measure spaces", 2022.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gromov_monge([0, 1], [0, 3], p=1)
    Monge(value=1.0, lower=1.0, is_exact=True)
    >>> mm.gromov_monge([0, 1], [0, 1, 2]).value
    inf
    """
    request = Request("gromov_monge", exact, time_limit)
    p = check_number("p", p, 1)
    with serial_blas():
        starts = _starts(X, Y, init, request)
        matrices = starts.matrices
        f, lower = best_map(starts, p, request.budget(), Effort(deadline=request.deadline))
        result = _result(matrices, monge_loss(matrices.problem, f, p), lower, f, None)
    request.conclude(result.is_exact, _TOO_LARGE)
    return result


def bgm(
    X: SpaceLike,
    Y: SpaceLike,
    p: float = 1,
    *,
    init: InitLike = None,
    exact: bool = False,
    time_limit: float | None = None,
) -> Monge:
    """The bidirectional Gromov-Monge distance: the least `distortion` of measure-preserving f: X -> Y and g: Y -> X.

    It is finite only if the two spaces have the same masses. The inverse of f is usually the best g, but not
    always, so a proof searches pairs.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    p : float
        The exponent, at least 1.
    init : InitLike, optional
        One more start, as in `gromov_wasserstein`.
    exact : bool
        Whether to go on to a proof by branch and bound, for up to 64 points. That takes exponential time, and
        about a dozen points are practical. Up to about 8 are proved in any case.
    time_limit : float, optional
        Seconds after which the bounds so far are returned.

    Returns
    -------
    Monge
        The value, a lower bound, and the two maps.

    See Also
    --------
    ubgm : With the measures penalised rather than kept.

    References
    ----------
    Z. Zhang, Y. Mroueh, Z. Goldfeld and B. Sriperumbudur, "Cycle consistent probability divergences across different
    spaces", 2021.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.bgm([0, 1], [0, 3])
    Monge(value=3.0, lower=3.0, is_exact=True)
    """
    request = Request("bgm", exact, time_limit)
    p = check_number("p", p, 1)
    with serial_blas():
        starts = _starts(X, Y, init, request)
        matrices = starts.matrices
        f, g, lower = _best_bijections(starts, p, request.budget(), Effort(deadline=request.deadline))

        def value_of(f: Array | None, g: Array | None) -> float:
            if f is None or g is None:
                return np.inf
            if np.array_equal(g[f], np.arange(len(f))):  # For inverse maps, the three terms are equal.
                return 3 * monge_loss(matrices.problem, f, p)
            return sum(pair_terms(matrices.problem, f, g, p))

        value, (f, g) = min(
            ((value_of(*pair), pair) for pair in ([f, g], _given_maps(starts))), key=lambda found: found[0]
        )
        result = _result(matrices, value, lower, f, g)
    request.conclude(result.is_exact, _TOO_LARGE)
    return result
