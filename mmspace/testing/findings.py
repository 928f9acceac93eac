"""The search for a least counterexample, and its report."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.tasks import task_seeds
from mmspace._runtime.types import Seed
from mmspace.metrics.precomputed import looks_like_distances
from mmspace.space import MetricMeasureSpace
from mmspace.testing.strategies import is_plain_euclidean


def as_code(value: Any) -> str:
    """Python that rebuilds a value, given ``import numpy as np, mmspace as mm``."""
    if isinstance(value, MetricMeasureSpace):
        weights = f", weights={value.weights.tolist()}" if np.ptp(value.weights) else ""
        if is_plain_euclidean(value):
            named = ", 'euclidean'" * looks_like_distances(value.points)
            return f"mm.MetricMeasureSpace({value.points.tolist()}{named}{weights})"
        return f"mm.MetricMeasureSpace.from_matrix({value.distances().tolist()}{weights})"
    return f"np.array({value.tolist()})" if isinstance(value, np.ndarray) else repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What a search found about one law. It is true if the law held, which is evidence and no proof.

    Attributes
    ----------
    example
        The least counterexample, by name; empty if there was none.
    sides
        There, the values of the two sides of the law ``left <= right``.
    """

    law: str
    example: dict[str, Any]
    sides: tuple[float, float] | None

    @property
    def holds(self) -> bool:
        return self.sides is None

    def __bool__(self) -> bool:
        return self.holds

    @property
    def code(self) -> str:
        """The counterexample, to paste after ``import numpy as np, mmspace as mm``."""
        return "\n".join(f"{name} = {as_code(value)}" for name, value in self.example.items())

    def __repr__(self) -> str:
        if self.sides is None:
            return f"{self.law}: held"
        return (
            f"{self.law}: FAILED, as {self.sides[0]:.6g} > {self.sides[1]:.6g} for\n    "
            + self.code.replace("\n", "\n    ")
        )


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, Finding]):
    """A `Finding` for each law, by its short name. It is true if all held."""

    _findings: dict[str, Finding]

    def __getitem__(self, name: str) -> Finding:
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    def __bool__(self) -> bool:
        return not self.failed

    @property
    def failed(self) -> list[str]:
        return [name for name, finding in self.items() if not finding]

    def __repr__(self) -> str:
        return "\n".join(f"{name}, {finding!r}" for name, finding in self.items())


def check_inequality(
    sides: Callable[..., tuple[float, float]],
    examples: st.SearchStrategy[dict[str, Any]],
    *,
    law: str = "left <= right",
    max_examples: int = 200,
    tol: float = 1e-7,
    rng: Seed = 0,
) -> Finding:
    """Search for the least example at which ``left, right = sides(**example)`` breaks ``left <= right``.

    Parameters
    ----------
    examples
        A strategy for dictionaries of arguments.
    tol
        The excess, times ``1 + |right|``, that is put down to rounding. A NaN breaks any law.

    Examples
    --------
    >>> from hypothesis import strategies as st
    >>> from mmspace.testing import check_inequality, spaces
    >>> check_inequality(lambda X: (X.diameter(), 0.5), st.fixed_dictionaries({"X": spaces("tied")}))
    left <= right: FAILED, as 1 > 0.5 for
        X = mm.MetricMeasureSpace.from_matrix([[0.0, 1.0], [1.0, 0.0]])
    """
    check_number("tol", tol, 0)

    def breaks(example: dict[str, Any]) -> bool:
        left, right = map(float, sides(**example))
        return not (left <= right or left <= right + tol * (1 + abs(right)))

    search = settings(
        max_examples=check_integer("max_examples", max_examples),
        deadline=None,
        database=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    try:
        example = find(examples, breaks, settings=search, random=random.Random(task_seeds(rng, 1)[0]))
    except NoSuchExample:
        return Finding(law, {}, None)
    left, right = map(float, sides(**example))
    return Finding(law, example, (left, right))
