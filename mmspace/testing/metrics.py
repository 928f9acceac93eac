"""The axioms of a metric."""

import functools
from collections.abc import Callable, Iterable

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.types import Array, Seed
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import MetricLike, as_metric
from mmspace.metrics.manifolds import Manifold
from mmspace.space import MetricMeasureSpace
from mmspace.testing.findings import Report
from mmspace.testing.search import Law, Outcome, Rounding, Search, Undefined, check_strategy, typical_size
from mmspace.testing.strategies import point_sets

_MOST_POINTS = 7
_MANIFOLD_GRID = 216
"""The size of the grid from which points of a manifold are drawn."""
_ASK_FOR_DOMAIN = "Pass points=, a strategy for arrays of points in its domain."


@st.composite
def _points_on(draw: st.DrawFn, manifold: Manifold) -> Array:
    grid = manifold.grid(_MANIFOLD_GRID, draw(st.integers(1, 3)))
    return grid[draw(st.lists(st.integers(0, len(grid) - 1), min_size=3, max_size=_MOST_POINTS, unique=True))]


def _default_points(metric: Metric) -> st.SearchStrategy[Array]:
    manifold = getattr(metric, "manifold", metric)
    return _points_on(manifold) if isinstance(manifold, Manifold) else point_sets(max_size=_MOST_POINTS)


def _raw_distances(metric: MetricLike, points: Array) -> Array:
    """The metric's own answers. A space would refuse a negative distance, and mend an asymmetric one."""
    try:
        with np.errstate(all="ignore"):
            if callable(metric) and not isinstance(metric, Metric):
                return np.array(
                    [[np.asarray(metric(x, y), np.float64).item() for y in points] for x in points]
                )
            operator = MetricMeasureSpace(points, metric).operator
            return operator.unit.convert(
                np.asarray(operator.block(operator.indices, operator.indices), np.float64)
            )
    except (ValueError, ArithmeticError) as error:
        raise Undefined(error) from error


def _without_nan(distances: Callable[[Array], Array], points: Array) -> Array:
    if np.isnan(D := distances(points)).any():
        raise Undefined("It gave NaN.")
    return D


def _laws(
    distances: Callable[[Array], Array], rounding: Rounding, points: st.SearchStrategy[Array]
) -> dict[str, Law]:
    def non_negativity(points: Array) -> Outcome:
        return Outcome(0, distances(points).min(), rounding.slack(), len(points) > 1)

    def identity(points: Array) -> Outcome:
        D = distances(points)
        return Outcome(np.abs(D.diagonal()).max(), 0, rounding.slack(D.max()), True)

    def separation(points: Array) -> Outcome:
        differ = np.array([[not np.array_equal(x, y) for y in points] for x in points])
        return Outcome(int((differ & (distances(points) == 0)).sum()), 0, 0, bool(differ.any()))

    def equal(D: Array, other: Array) -> Outcome:
        gaps = np.subtract(D, other, out=np.zeros_like(D), where=other != D)
        return Outcome(np.abs(gaps).max(), 0, rounding.slack(D.max()), len(D) > 1)

    def symmetry(points: Array) -> Outcome:
        D = distances(points)
        return equal(D, D.T)

    def triangle(points: Array) -> Outcome:
        D = distances(points)
        same = np.eye(len(D), dtype=bool)
        detours = np.where(same[:, :, None] | same, np.inf, D[:, :, None] + D).min(axis=1)
        excesses = np.subtract(D, detours, out=np.full_like(D, -np.inf), where=detours != np.inf)
        worst = excesses.argmax()
        return Outcome(D.flat[worst], detours.flat[worst], rounding.slack(D.flat[worst]), len(D) > 2)

    def invariance(points: Array) -> Outcome:
        return equal(distances(points), distances(points[::-1])[::-1, ::-1])

    examples = st.fixed_dictionaries({"points": points})
    return {
        "non-negativity": Law("0 <= d(x, y)", non_negativity, examples),
        "identity": Law("|d(x, x)| <= 0", identity, examples),
        "separation": Law("pairs with x != y and d(x, y) = 0 <= 0", separation, examples),
        "symmetry": Law("|d(x, y) - d(y, x)| <= 0", symmetry, examples),
        "triangle": Law("d(x, z) <= d(x, y) + d(y, z)", triangle, examples),
        "invariance": Law("the change from reversing the points <= 0", invariance, examples),
    }


def _pilot_matrices(distances: Callable[[Array], Array], pilot: list[Array]) -> list[Array]:
    matrices, refusal = [], None
    for points in pilot:
        try:
            matrices.append(distances(points))
        except Undefined as error:
            refusal = error
    if not matrices:
        raise ValueError(
            f"metric refused all of {len(pilot)} sets of points, the last with: {refusal} {_ASK_FOR_DOMAIN}"
        ) from refusal
    return matrices


def check_metric(
    metric: MetricLike,
    points: st.SearchStrategy[Array] | None = None,
    *,
    laws: Iterable[str] | None = None,
    max_examples: int = 200,
    tol: float = 1e-6,
    rng: Seed = 0,
) -> Report:
    """Test a distance between points against the axioms.

    The laws are ``"non-negativity"``, ``"identity"``, ``"separation"``, ``"symmetry"``, ``"triangle"`` and
    ``"invariance"`` under the order of the points.

    Parameters
    ----------
    metric : Metric, str or callable
        A metric, a name that SciPy knows, or a function of two points. Points for which it raises `ValueError` are
        passed over, and counted.
    points : hypothesis strategy, optional
        It draws (n, d) arrays in the metric's domain, where a NaN then breaks the laws. By default they come from
        `point_sets`, or lie on the metric's manifold, and those at which it gives NaN are passed over.
    laws : list of str, optional
        The names of those to test; all by default.
    max_examples : int
        The sets of points to try for each law.
    tol : float
        The excess that is put down to rounding, as a share of the distances compared or of the metric's typical
        distance, whichever is more. The default allows for the square root of a rounding error, as in ``arccos``.
    rng : int, Generator or None
        The seed of the search.

    Returns
    -------
    Report
        For each law, a counterexample or the number of informative cases in which it held.

    Raises
    ------
    ValueError
        If the points seem to miss the metric's domain.

    See Also
    --------
    check_divergence : For a distance between spaces or measures.

    Examples
    --------
    >>> from mmspace.testing import check_metric
    >>> check_metric("sqeuclidean", max_examples=30).failed
    ['triangle']
    """
    chosen = as_metric("metric", metric)
    strategy = (
        _default_points(chosen) if points is None else check_strategy("points", points, "point_sets(dim=2)")
    )
    search = Search(max_examples, rng)
    distances = functools.partial(_raw_distances, metric)
    matrices = _pilot_matrices(distances, search.pilot(strategy))
    defined = [D for D in matrices if not np.isnan(D).any()]
    rounding = Rounding(check_number("tol", tol, 0), typical_size(np.abs(D).max() for D in defined))
    if points is None and not all(np.isnan(D.diagonal()).all() for D in matrices):
        distances = functools.partial(_without_nan, distances)
        # A formula for a surface, such as the hyperboloid, is wrong even at those points off it where it is finite.
        off_diagonal = [
            np.nanmax(np.abs(D.diagonal()), initial=0) > rounding.slack(D.max()) for D in matrices
        ]
        if len(defined) < len(matrices) and (any(off_diagonal) or not defined):
            raise ValueError(
                f"metric gives NaN on some of the default points, and no distances on the others. {_ASK_FOR_DOMAIN}"
            )
    return search.report(_laws(distances, rounding, strategy), laws)
