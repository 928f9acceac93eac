"""The axioms of a divergence between spaces, or between measures on one space."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.proofs import GAP
from mmspace._runtime.reading.checks import check_choice, check_number
from mmspace._runtime.types import Array, Seed
from mmspace.gromov.monge import gromov_monge
from mmspace.space import MetricMeasureSpace
from mmspace.studies.pairs import value_of
from mmspace.testing import cases, strategies
from mmspace.testing.findings import Report
from mmspace.testing.search import (
    Example,
    Law,
    Outcome,
    Rounding,
    Search,
    Undefined,
    check_strategy,
    typical_size,
)

Space = MetricMeasureSpace
type Modulus = Callable[[float], float] | None

_DEFAULT_SPACES = {
    # Exact solvers between spaces are slow, so few of these have four points.
    "spaces": strategies.spaces(min_size=2, max_size=3) | strategies.spaces(max_size=4),
    "measures": strategies.spaces(max_size=8),
}
_TIED_FIVES = strategies.spaces("tied", min_size=5, max_size=5, weighted=False)
"""The smallest uniform spaces that the lists of their points' distances do not tell apart."""

_ZERO = 1e-13
"""A value below this share of the typical one is 0."""
_RESOLUTION = 1 / 200
"""Between points nearer than this share of the typical diameter, a smooth divergence may round to 0."""
_JUMP_SLACKS = 100
"""A jump must be this many times the rounding of one value."""


def _apart(first: float, second: float) -> float:
    return 0.0 if first == second else abs(first - second)


@dataclass(frozen=True)
class _Judge:
    """Turns a divergence's values into the outcome of each kind of law."""

    rounding: Rounding
    typical_diameter: float

    def non_negative(self, value: float) -> Outcome:
        return Outcome(0, value, self.rounding.slack(), self._is_sizeable(value))

    def zero(self, value: float, X: Space) -> Outcome:
        return Outcome(abs(value), 0, self.rounding.slack(), len(X) > 1)

    def equal(self, first: float, second: float) -> Outcome:
        slack = self.rounding.slack(first, second)
        return Outcome(_apart(first, second), 0, slack, self._is_sizeable(first))

    def separated(self, value: float, spaces: list[Space], differ: Callable[[], bool]) -> Outcome:
        if not abs(value) <= _ZERO * self.rounding.typical:
            return Outcome(0, 0, abs(value) / 2, True)
        distances = np.concatenate([X.distances().ravel() for X in spaces])
        is_resolved = distances[distances > 0].min(initial=np.inf) >= _RESOLUTION * self.typical_diameter
        return Outcome(1, not (is_resolved and differ()), 0, False)

    def triangle(self, direct: float, first: float, second: float) -> Outcome:
        is_informative = direct > 0 and self._is_sizeable(first) and self._is_sizeable(second)
        return Outcome(direct, first + second, self.rounding.slack(first, second), is_informative)

    def continuous(self, limit: float, near: float, nearer: float) -> Outcome:
        before, after = _apart(near, limit), _apart(nearer, limit)
        allowed = before / 2 if math.isfinite(before) else 0
        return Outcome(after, allowed, _JUMP_SLACKS * self.rounding.slack(limit), math.isfinite(limit))

    def within(self, limit: float, near: float, bound: float) -> Outcome:
        return Outcome(_apart(near, limit), bound, self.rounding.slack(limit), math.isfinite(limit))

    def _is_sizeable(self, value: float) -> bool:
        return self.rounding.slack() < abs(value) < math.inf


@dataclass
class _Divergence:
    """The user's function. It adds up how far its results say that they may lie above their minima."""

    function: Callable[..., Any]
    doubt: float = 0.0

    def __call__(self, *arguments: Any) -> float:
        try:
            # Copies, so that a function that writes to its measures spoils no other call.
            result = self.function(*(a.copy() if isinstance(a, np.ndarray) else a for a in arguments))
        except ValueError as error:
            raise Undefined(error) from error
        value = value_of(result)
        if not getattr(result, "is_exact", True):
            self.doubt += _apart(value, getattr(result, "lower", value))
        return value

    def given_the_doubt(self, law: Law) -> Law:
        """The law, broken only by more than the solver's own bounds can explain."""

        def evaluate(**example: Any) -> Outcome:
            self.doubt = 0.0
            left, right, slack, is_informative = law.evaluate(**example)
            # One value may stand on both sides.
            return Outcome(left, right, slack + 2 * self.doubt, is_informative and self.doubt <= slack)

        return law._replace(evaluate=evaluate)


def _are_not_isomorphic(X: Space, Y: Space) -> bool:
    return gromov_monge(X, Y).lower > GAP * max(X.diameter(), Y.diameter())


def _laws_on_spaces(
    D: Callable[..., float], judge: _Judge, spaces: cases.Spaces, modulus: Modulus
) -> dict[str, Law]:
    pairs = cases.pairs(spaces)
    lookalikes = pairs | cases.related_pairs(spaces) | cases.homometric_pairs(spaces)
    if spaces is _DEFAULT_SPACES["spaces"]:
        lookalikes |= cases.homometric_pairs(_TIED_FIVES)
    if modulus is None:
        continuity = Law(
            "|D(nearer, Y) - D(X, Y)| <= |D(near, Y) - D(X, Y)| / 2",
            lambda X, Y, near, nearer: judge.continuous(D(X, Y), D(near, Y), D(nearer, Y)),
            cases.limits(spaces),
        )
    else:
        continuity = Law(
            "|D(near, Y) - D(X, Y)| <= modulus(eps)",
            lambda X, Y, near, eps: judge.within(D(X, Y), D(near, Y), modulus(eps)),
            cases.steps(spaces),
        )
    return {
        "non-negativity": Law("0 <= D(X, Y)", lambda X, Y: judge.non_negative(D(X, Y)), pairs),
        "identity": Law(
            "|D(X, X_copy)| <= 0",
            lambda X, X_copy: judge.zero(D(X, X_copy), X),
            cases.with_copies(st.fixed_dictionaries({"X": spaces})),
        ),
        "separation": Law(
            "[D(X, Y) = 0] <= [X and Y are isomorphic]",
            lambda X, Y: judge.separated(D(X, Y), [X, Y], lambda: _are_not_isomorphic(X, Y)),
            lookalikes,
        ),
        "invariance": Law(
            "|D(X, Y) - D(X_copy, Y_copy)| <= 0",
            lambda X, Y, X_copy, Y_copy: judge.equal(D(X, Y), D(X_copy, Y_copy)),
            cases.with_copies(pairs),
        ),
        "symmetry": Law("|D(X, Y) - D(Y, X)| <= 0", lambda X, Y: judge.equal(D(X, Y), D(Y, X)), pairs),
        "triangle": Law(
            "D(X, Z) <= D(X, Y) + D(Y, Z)",
            lambda X, Y, Z: judge.triangle(D(X, Z), D(X, Y), D(Y, Z)),
            cases.triangles(spaces),
        ),
        "continuity": continuity,
    }


def _laws_on_measures(
    D: Callable[..., float], judge: _Judge, spaces: cases.Spaces, modulus: Modulus
) -> dict[str, Law]:
    def invariance(X: Space, u: Array, v: Array, X_copy: Space, order: Array) -> Outcome:
        return judge.equal(D(X, u, v), D(X_copy, u[order], v[order]))

    def separation(X: Space, u: Array, v: Array) -> Outcome:
        merged = X.operator.copies()
        return judge.separated(D(X, u, v), [X], lambda: not np.allclose(merged.total(u), merged.total(v)))

    pairs = cases.measure_pairs(spaces)
    if modulus is None:
        continuity = Law(
            "|D(X, nearer, v) - D(X, u, v)| <= |D(X, near, v) - D(X, u, v)| / 2",
            lambda X, u, v, near, nearer: judge.continuous(D(X, u, v), D(X, near, v), D(X, nearer, v)),
            cases.measure_limits(spaces),
        )
    else:
        continuity = Law(
            "|D(X, near, v) - D(X, u, v)| <= modulus(eps)",
            lambda X, u, v, near, eps: judge.within(D(X, u, v), D(X, near, v), modulus(eps)),
            cases.measure_steps(spaces),
        )
    return {
        "non-negativity": Law(
            "0 <= D(X, u, v)",
            lambda X, u, v: judge.non_negative(D(X, u, v)),
            pairs | cases.indefinite_measures(spaces),
        ),
        "identity": Law(
            "|D(X, u, u)| <= 0",
            lambda X, u: judge.zero(D(X, u, u), X),
            pairs.map(lambda pair: {"X": pair["X"], "u": pair["u"]}),
        ),
        "separation": Law("[D(X, u, v) = 0] <= [u = v]", separation, pairs | cases.alike_measures(spaces)),
        "invariance": Law(
            "|D(X, u, v) - D(X_copy, u[order], v[order])| <= 0", invariance, cases.with_copy_in_order(pairs)
        ),
        "symmetry": Law(
            "|D(X, u, v) - D(X, v, u)| <= 0", lambda X, u, v: judge.equal(D(X, u, v), D(X, v, u)), pairs
        ),
        "triangle": Law(
            "D(X, u, w) <= D(X, u, v) + D(X, v, w)",
            lambda X, u, v, w: judge.triangle(D(X, u, w), D(X, u, v), D(X, v, w)),
            cases.measure_triangles(spaces),
        ),
        "continuity": continuity,
    }


def _calibrated(D: Callable[..., float], pilot: list[Example], tol: float) -> _Judge:
    values, refusal = [], None
    for example in pilot:
        try:
            values.append(D(*example.values()))
        except Undefined as error:
            refusal = error
    if not values:
        raise ValueError(
            f"divergence refused all of {len(pilot)} cases, the last with: {refusal} Pass spaces=, a strategy for "
            "its domain."
        ) from refusal
    diameters = (example["X"].diameter() for example in pilot)
    return _Judge(Rounding(tol, typical_size(values)), typical_size(diameters))


def check_divergence(
    divergence: Callable[..., Any],
    spaces: st.SearchStrategy[Space] | None = None,
    *,
    on: str = "spaces",
    modulus: Modulus = None,
    laws: Iterable[str] | None = None,
    max_examples: int = 100,
    tol: float = 1e-6,
    rng: Seed = 0,
) -> Report:
    """Test a function of two spaces, or of two measures on one, against the axioms.

    The laws are ``"non-negativity"``; ``"identity"`` and ``"separation"``, that it is zero on isomorphic spaces
    and on no others; ``"invariance"`` under isometries; ``"symmetry"``; ``"triangle"``; and ``"continuity"``.

    Continuity is for measured Gromov-Hausdorff convergence of spaces, and weak convergence of measures: points move,
    atoms split, and masses shift or vanish. A point whose mass has vanished stays in its space.

    Parameters
    ----------
    divergence : callable
        It returns a number, or a result with a `value`. A case for which it raises `ValueError` is passed over, and
        counted. A result that is not exact is given the benefit of its `lower` bound. A bare number is not, so
        that of an inexact solver will break laws that its minimum obeys.
    spaces : hypothesis strategy, optional
        The spaces from which cases are made, by rescaling, reweighting and adding or removing points. By default the
        cases have up to 5 points, and measures are put on spaces of up to 8.
    on : {"spaces", "measures"}
        Whether the call is ``divergence(X, Y)``, or ``divergence(X, u, v)`` with probability vectors u and v.
    modulus : callable, optional
        A claimed bound on the change when the distances of X, or the atoms of u, move by eps. Continuity then tests
        that claim alone.
    laws : list of str, optional
        The names of those to test; all by default.
    max_examples : int
        The cases to try for each law.
    tol : float
        The excess that is put down to rounding, as a share of the values compared or of the divergence's typical
        value, whichever is more. So a change of units changes no verdict.
    rng : int, Generator or None
        The seed of the search.

    Returns
    -------
    Report
        For each law, a counterexample or the number of informative cases in which it held.

    See Also
    --------
    check_metric : For a distance between points.
    check_inequality : For any other law.

    Examples
    --------
    >>> from mmspace.testing import check_divergence
    >>> check_divergence(lambda X, Y: abs(X.diameter() - Y.diameter()), max_examples=30).failed
    ['separation']
    """
    on_spaces = check_choice("on", on, _DEFAULT_SPACES) == "spaces"
    spaces = _DEFAULT_SPACES[on] if spaces is None else check_strategy("spaces", spaces, "spaces('tree')")
    if not callable(divergence) or not (modulus is None or callable(modulus)):
        raise ValueError(f"divergence and modulus must be functions; got {divergence!r} and {modulus!r}.")
    check_number("tol", tol, 0)

    D = _Divergence(divergence)
    search = Search(max_examples, rng)
    pairs = cases.pairs(spaces) if on_spaces else cases.measure_pairs(spaces)
    judge = _calibrated(D, search.pilot(pairs), tol)
    known = (_laws_on_spaces if on_spaces else _laws_on_measures)(D, judge, spaces, modulus)
    return search.report({name: D.given_the_doubt(law) for name, law in known.items()}, laws)
