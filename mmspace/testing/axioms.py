"""The axioms of a metric and of a divergence."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.checks import check_choice
from mmspace._runtime.types import Array, Seed
from mmspace.gromov.monge import gromov_monge
from mmspace.metrics.choose import MetricLike, as_metric
from mmspace.space import MetricMeasureSpace
from mmspace.studies.pairs import value_of
from mmspace.testing import strategies
from mmspace.testing.findings import Report, check_inequality
from mmspace.testing.strategies import isometric_copies, measures, noises, perturbed, point_sets

Space = MetricMeasureSpace
Examples: TypeAlias = st.SearchStrategy[dict[str, Any]]
Laws: TypeAlias = dict[str, tuple[str, Callable[..., tuple[float, float]], Examples]]
Modulus: TypeAlias = Callable[[float], float] | None


def _report(laws: Laws, max_examples: int, tol: float, rng: Seed) -> Report:
    return Report(
        {
            name: check_inequality(sides, examples, law=law, max_examples=max_examples, tol=tol, rng=rng)
            for name, (law, sides, examples) in laws.items()
        }
    )


def _apart(first: float, second: float) -> float:
    return 0.0 if first == second else abs(first - second)


def _named(**parts: st.SearchStrategy[Any]) -> Examples:
    return st.fixed_dictionaries(parts)


def _with(examples: Examples, source: str, **makers: Callable[[Any], st.SearchStrategy[Any]]) -> Examples:
    """More arguments, drawn from strategies that depend on the argument `source`."""
    return examples.flatmap(
        lambda known: _named(**{name: make(known[source]) for name, make in makers.items()}).map(
            lambda more: known | more
        )
    )


def check_metric(
    metric: MetricLike,
    points: st.SearchStrategy[Array] | None = None,
    *,
    max_examples: int = 200,
    tol: float = 1e-7,
    rng: Seed = 0,
) -> Report:
    """Test a `Metric`, a SciPy name or a function of two points against the axioms.

    The laws are ``"non-negativity"``, ``"identity"``, ``"separation"``, ``"symmetry"``, ``"triangle"`` and
    ``"invariance"`` under the order of the points. The options are those of `check_inequality`.

    Parameters
    ----------
    points
        A strategy for (n, d) arrays of distinct points. The default is `point_sets`.

    Examples
    --------
    >>> from mmspace.testing import check_metric
    >>> check_metric("sqeuclidean").failed
    ['triangle']
    """
    fitted = as_metric("metric", metric)

    def D(points: Array) -> Array:
        # A space would refuse a negative distance, and mend an asymmetric one.
        if callable(metric) and metric is not fitted:
            return np.array([[metric(x, y) for y in points] for x in points], dtype=np.float64)
        operator = Space(points, fitted).operator
        return operator.unit.convert(
            np.asarray(operator.block(operator.indices, operator.indices), dtype=np.float64)
        )

    def triangle(points: Array) -> tuple[float, float]:
        direct = D(points)
        through = (direct[:, :, None] + direct).min(axis=1)
        worst = (direct - through).argmax()
        return direct.flat[worst], through.flat[worst]

    def scale(M: Array) -> float:
        return tol * np.abs(M).max()

    examples = _named(points=point_sets() if points is None else points)
    laws: Laws = {
        "non-negativity": ("0 <= d(x, y)", lambda points: (0, D(points).min()), examples),
        "identity": ("|d(x, x)| <= 0", lambda points: (np.abs(D(points).diagonal()).max(), 0), examples),
        "separation": (
            "pairs with x != y and d(x, y) = 0 <= 0",
            lambda points: (np.triu(D(points) == 0, 1).sum(), 0),
            examples,
        ),
        "symmetry": (
            "|d(x, y) - d(y, x)| <= 0",
            lambda points: (np.abs((M := D(points)) - M.T).max(), scale(M)),
            examples,
        ),
        "triangle": ("d(x, z) <= d(x, y) + d(y, z)", triangle, examples),
        "invariance": (
            "the change from reversing the points <= 0",
            lambda points: (np.abs((M := D(points)) - D(points[::-1])[::-1, ::-1]).max(), scale(M)),
            examples,
        ),
    }
    return _report(laws, max_examples, tol, rng)


def _continuity(
    change: Callable[..., float], examples: Examples, modulus: Modulus
) -> tuple[str, Callable[..., tuple[float, float]], Examples]:
    if modulus:
        sizes = st.sampled_from([1.0, 0.1, 0.01, 1e-4])
        return (
            "the change under a perturbation of eps <= modulus(eps)",
            lambda eps, **rest: (change(eps, **rest), modulus(eps)),
            _with(examples, "noise", eps=lambda _: sizes),
        )
    return (
        "the change under a perturbation of 1e-8 <= half of that under 1e-4, or 1e-4",
        lambda **rest: (change(1e-8, **rest), np.clip(change(1e-4, **rest) / 2, 1e-4, 1e6)),
        examples,
    )


def _laws_on_spaces(D: Callable[..., float], spaces: st.SearchStrategy[Space], modulus: Modulus) -> Laws:
    def change(eps: float, X: Space, Y: Space, noise: Array) -> float:
        maker, data, weights = perturbed(X, eps, noise, weights=modulus is None)
        return _apart(
            D(Space(data, "euclidean", weights) if maker is Space else maker(data, weights), Y), D(X, Y)
        )

    one, two = _named(X=spaces), _named(X=spaces, Y=spaces)
    alike = two | _with(
        one, "X", Y=lambda X: measures(X, full_support=True).map(X.with_weights) | st.just(X.scaled(2))
    )
    return {
        "non-negativity": ("0 <= D(X, Y)", lambda X, Y: (0, D(X, Y)), two),
        "identity": (
            "|D(X, copy)| <= 0",
            lambda X, copy: (abs(D(X, copy)), 0),
            _with(one, "X", copy=isometric_copies),
        ),
        "separation": (
            "[D(X, Y) = 0] <= [X and Y are isomorphic]",
            lambda X, Y: (abs(D(X, Y)) < 1e-9, len(X) == len(Y) and gromov_monge(X, Y).value < 1e-9),
            alike,
        ),
        "invariance": (
            "|D(X, Y) - D(copy, Y)| <= 0",
            lambda X, Y, copy: (_apart(D(X, Y), D(copy, Y)), 0),
            _with(two, "X", copy=isometric_copies),
        ),
        "symmetry": ("|D(X, Y) - D(Y, X)| <= 0", lambda X, Y: (_apart(D(X, Y), D(Y, X)), 0), two),
        "triangle": (
            "D(X, Z) <= D(X, Y) + D(Y, Z)",
            lambda X, Y, Z: (D(X, Z), D(X, Y) + D(Y, Z)),
            _named(X=spaces, Y=spaces, Z=spaces),
        ),
        "continuity": _continuity(change, _with(alike, "X", noise=noises), modulus),
    }


def _laws_on_measures(D: Callable[..., float], spaces: st.SearchStrategy[Space], modulus: Modulus) -> Laws:
    def change(eps: float, X: Space, u: Array, v: Array, noise: Array) -> float:
        """When each atom of u moves by at most eps, to a new point of the space."""
        maker, data, _ = perturbed(X, 2 * eps, noise)
        if maker is Space:
            both = Space(np.vstack([X.points, data]), "euclidean")
        else:
            own = X.distances()
            both = Space.from_matrix(np.block([[own, own + eps], [own + eps, own]]))
        none = np.zeros(len(X))
        return _apart(
            D(both, np.append(none, u), np.append(v, none)), D(both, np.append(u, none), np.append(v, none))
        )

    def relabelled(X: Space, u: Array, v: Array, order: list[int]) -> tuple[float, float]:
        return _apart(D(X, u, v), D(X.subspace(order), u[order], v[order])), 0

    one = _with(_named(X=spaces), "X", u=measures)
    two = _with(one, "X", v=measures)
    return {
        "non-negativity": ("0 <= D(X, u, v)", lambda X, u, v: (0, D(X, u, v)), two),
        "identity": ("|D(X, u, u)| <= 0", lambda X, u: (abs(D(X, u, u)), 0), one),
        "separation": (
            "[D(X, u, v) = 0] <= [u = v]",
            lambda X, u, v: (abs(D(X, u, v)) < 1e-12, np.allclose(u, v)),
            two,
        ),
        "invariance": (
            "the change from putting the points in `order` <= 0",
            relabelled,
            _with(two, "X", order=lambda X: st.permutations(range(len(X)))),
        ),
        "symmetry": (
            "|D(X, u, v) - D(X, v, u)| <= 0",
            lambda X, u, v: (_apart(D(X, u, v), D(X, v, u)), 0),
            two,
        ),
        "triangle": (
            "D(X, u, w) <= D(X, u, v) + D(X, v, w)",
            lambda X, u, v, w: (D(X, u, w), D(X, u, v) + D(X, v, w)),
            _with(two, "X", w=measures),
        ),
        "continuity": _continuity(change, _with(two, "X", noise=noises), modulus),
    }


def check_divergence(
    divergence: Callable[..., Any],
    spaces: st.SearchStrategy[Space] | None = None,
    *,
    on: str = "spaces",
    modulus: Modulus = None,
    laws: list[str] | None = None,
    max_examples: int = 100,
    tol: float = 1e-6,
    rng: Seed = 0,
) -> Report:
    """Test a function of two spaces, or of two measures on one, against the axioms.

    The laws are ``"non-negativity"``; ``"identity"`` and ``"separation"``, that it is zero on isomorphic spaces
    and on no others; ``"invariance"``; ``"symmetry"``; ``"triangle"``; and ``"continuity"``.

    Parameters
    ----------
    divergence
        It returns a number, or a result with a `value`. An inexact solver will break laws that its minimum obeys.
    spaces
        A strategy. The default is `spaces` of up to 3 points, or 5 for measures.
    on
        ``"spaces"`` for ``divergence(X, Y)``, or ``"measures"`` for ``divergence(X, u, v)``.
    modulus
        A claimed bound on the change when the distances of X, or the atoms of u, move by eps. Without one, continuity
        asks only that the change vanish, and the masses of X move too.
    laws
        The names of those to test; all by default.
    max_examples, tol, rng
        As in `check_inequality`.

    Examples
    --------
    >>> from mmspace.testing import check_divergence
    >>> check_divergence(lambda X, Y: abs(X.diameter() - Y.diameter())).failed
    ['separation']
    """
    of_spaces = check_choice("on", on, ("spaces", "measures")) == "spaces"
    spaces = strategies.spaces(max_size=3 if of_spaces else 5) if spaces is None else spaces
    known = (_laws_on_spaces if of_spaces else _laws_on_measures)(
        lambda *arguments: value_of(divergence(*arguments)), spaces, modulus
    )
    return _report(
        {name: known[check_choice("Each of laws", name, known)] for name in laws or known},
        max_examples,
        tol,
        rng,
    )
