"""The search for a least counterexample: random cases, hill climbing by hypothesis' `target`, then shrinking."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, find, settings, target
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from mmspace._runtime.reading.checks import check_choice, check_integer, check_number
from mmspace._runtime.tasks import task_seeds
from mmspace._runtime.types import Seed
from mmspace.testing.findings import Finding, Report

type Example = dict[str, Any]
type Examples = st.SearchStrategy[Example]

_PILOT_CASES = 30
"""The cases from which a function's typical size is judged."""
_ROUND = 10
"""Hypothesis draws this many cases afresh, and then mostly varies old ones. So it is restarted after as many."""
_CLIMBING_SHARE = 1 / 3
"""The share of the cases that go to one long run, which climbs, if the law offers a slope."""
_MOST_SHRINKS = 300
"""The cases spent on making a counterexample smaller."""


class Undefined(Exception):
    """The case lies outside the domain of the function under test."""


class _ShrunkEnough(BaseException):
    """Ends a search. Hypothesis would take an `Exception` for another counterexample."""


class Outcome(NamedTuple):
    """The sides of ``left <= right`` in one case, and the excess that is put down to rounding."""

    left: float
    right: float
    slack: float
    is_informative: bool

    @property
    def breaks(self) -> bool:
        return not self.left <= self.right + self.slack  # So a NaN breaks any law.

    @property
    def closeness(self) -> float | None:
        """What to raise on the way to a violation. Exact equalities are plateaus that lead nowhere."""
        has_slope = self.slack < min(self.left, self.right - self.left) and math.isfinite(self.right)
        return self.left / self.right if self.is_informative and has_slope else None


class Law(NamedTuple):
    """A statement, the function that evaluates it in one case, and the cases to try."""

    statement: str
    evaluate: Callable[..., Outcome]
    examples: Examples


class Rounding(NamedTuple):
    """Rounding is `tol` times the values compared, or times the function's `typical` value if that is more."""

    tol: float
    typical: float

    def slack(self, *values: float) -> float:
        return self.tol * max([self.typical, *(abs(value) for value in values if math.isfinite(value))])


def typical_size(values: Iterable[float]) -> float:
    """The upper quartile of the sizes that are neither 0 nor infinite, or 1 if there are none."""
    sizes = [abs(value) for value in values if 0 < abs(value) < math.inf]
    return float(np.quantile(sizes, 0.75)) if sizes else 1.0


@dataclass
class _Tally:
    """Judges the cases of one law as hypothesis offers them, and keeps the latest counterexample."""

    law: Law
    n_cases: int = 0
    n_informative: int = 0
    n_undefined: int = 0
    n_shrinks: int = 0
    has_slope: bool = False
    counterexample: tuple[Example, Outcome] | None = None

    def breaks(self, example: Example) -> bool:
        try:
            outcome = self.law.evaluate(**example)
        except Undefined:
            outcome = None
        if self.counterexample is None:
            self._count(outcome)
        else:
            self.n_shrinks += 1
        if outcome is not None and outcome.breaks:
            self.counterexample = example, outcome
        if self.n_shrinks >= _MOST_SHRINKS:
            raise _ShrunkEnough
        return outcome is not None and outcome.breaks

    def _count(self, outcome: Outcome | None) -> None:
        self.n_cases += 1
        if outcome is None:
            self.n_undefined += 1
            return
        self.n_informative += bool(outcome.is_informative or outcome.breaks)
        if (closeness := outcome.closeness) is not None:
            self.has_slope = True
            target(float(closeness))

    def finding(self) -> Finding:
        counts = self.n_cases, self.n_informative, self.n_undefined
        if self.counterexample is None:
            return Finding(self.law.statement, {}, None, *counts)
        example, outcome = self.counterexample
        return Finding(self.law.statement, example, (float(outcome.left), float(outcome.right)), *counts)


class Search:
    """Searches that share a seed and a budget. No law's finding depends on which others are tried."""

    def __init__(self, max_examples: int, rng: Seed) -> None:
        self._max_examples = check_integer("max_examples", max_examples)
        self._seed = task_seeds(rng, 1)[0]

    def _run(
        self, strategy: st.SearchStrategy[Any], condition: Callable[[Any], bool], n_cases: int, start: int
    ) -> None:
        """Offer `n_cases` more after the first `start`. Each run opens with the simplest, which is offered once."""
        calls = itertools.count()
        n_skipped = int(start > 0)
        options = settings(
            max_examples=n_cases + n_skipped,
            deadline=None,
            database=None,
            derandomize=False,
            phases=(Phase.generate, Phase.target, Phase.shrink),
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        with contextlib.suppress(NoSuchExample, _ShrunkEnough):
            find(
                strategy,
                lambda value: next(calls) >= n_skipped and condition(value),
                settings=options,
                random=random.Random(self._seed + start),
            )

    def pilot(self, strategy: st.SearchStrategy[Any]) -> list[Any]:
        """A few of a strategy's values."""
        drawn: list[Any] = []

        def keep(value: Any) -> bool:
            drawn.append(value)
            return False

        for start in range(0, _PILOT_CASES, _ROUND):
            self._run(strategy, keep, _ROUND, start)
        return drawn

    def refute(self, law: Law) -> Finding:
        tally = _Tally(law)
        for start in range(0, self._max_examples, _ROUND):
            left = self._max_examples - start
            climbs = tally.has_slope and left - _ROUND < _CLIMBING_SHARE * self._max_examples
            self._run(law.examples, tally.breaks, left if climbs else min(left, _ROUND), start)
            if climbs or tally.counterexample:
                break
        return tally.finding()

    def report(self, laws: Mapping[str, Law], names: Iterable[str] | None) -> Report:
        chosen = [names] if isinstance(names, str) else names or laws
        checked = [check_choice("Each of laws", name, laws) for name in chosen]
        return Report({name: self.refute(laws[name]) for name in checked})


def check_strategy(name: str, value: Any, example: str) -> st.SearchStrategy[Any]:
    if not isinstance(value, st.SearchStrategy):
        raise ValueError(f"{name} must be a hypothesis strategy, such as {example}; got {value!r}.")
    return value


def check_inequality(
    sides: Callable[..., tuple[float, float]],
    examples: Examples,
    *,
    law: str = "left <= right",
    max_examples: int = 200,
    tol: float = 1e-7,
    scale: float = 1,
    rng: Seed = 0,
) -> Finding:
    """Search for the least example at which ``left, right = sides(**example)`` breaks ``left <= right``.

    Where both sides are positive, the search climbs towards a larger ``left / right``. A NaN breaks any law.

    Parameters
    ----------
    sides : callable
        From an example's entries, as keywords, to two numbers.
    examples : hypothesis strategy
        It draws dictionaries of arguments.
    law : str
        How the finding states the law.
    max_examples : int
        The cases to try.
    tol, scale : float
        An excess of up to ``tol * (scale + |right|)`` is put down to rounding. So `scale` is the size of the
        numbers from which the sides are computed.
    rng : int, Generator or None
        The seed of the search.

    Returns
    -------
    Finding
        A case counts as informative if its sides are finite and not both 0.

    See Also
    --------
    check_metric, check_divergence : The usual axioms, with cases made to break them.

    Examples
    --------
    >>> from hypothesis import strategies as st
    >>> from mmspace.testing import check_inequality, spaces
    >>> check_inequality(lambda X: (X.diameter(), 0.5), st.fixed_dictionaries({"X": spaces("tied")}))
    left <= right: FAILED, as 1 > 0.5 for
        X = mm.MetricMeasureSpace.from_matrix([[0.0, 1.0], [1.0, 0.0]])
    """
    check_number("tol", tol, 0)
    check_number("scale", scale, 0)
    check_strategy("examples", examples, "st.fixed_dictionaries({'X': spaces()})")

    def evaluate(**example: Any) -> Outcome:
        left, right = map(float, sides(**example))
        slack = tol * (scale + abs(right)) if math.isfinite(right) else 0.0
        return Outcome(left, right, slack, 0 < abs(left) + abs(right) < math.inf)

    return Search(max_examples, rng).refute(Law(law, evaluate, examples))
