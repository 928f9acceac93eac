"""What a search for counterexamples reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace.space import MetricMeasureSpace
from mmspace.testing.blueprint import Blueprint


def _as_code(value: Any) -> str:
    if isinstance(value, MetricMeasureSpace):
        return Blueprint.of(value).code()
    return f"np.array({value.tolist()})" if isinstance(value, np.ndarray) else repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What a search found about one law. It is true if the law held, which is evidence and no proof.

    Attributes
    ----------
    law : str
        The law, written as ``left <= right``.
    example : dict
        The least counterexample found, by name; empty if there was none.
    sides : (float, float) or None
        There, the values of the two sides.
    n_cases : int
        The cases tried, up to the first counterexample.
    n_informative : int
        Those of them that put the law to a test. A triangle with two equal corners does not, for example.
    n_undefined : int
        Those of them that were passed over, as outside the function's domain.

    See Also
    --------
    Report : A finding for each of several laws.

    Examples
    --------
    >>> from mmspace.testing import check_metric
    >>> finding = check_metric("cityblock", laws=["triangle"], max_examples=50)["triangle"]
    >>> finding.holds, finding.n_cases, finding.n_informative > 25
    (True, 50, True)
    """

    law: str
    example: dict[str, Any]
    sides: tuple[float, float] | None
    n_cases: int
    n_informative: int
    n_undefined: int

    @property
    def holds(self) -> bool:
        """Whether no counterexample was found."""
        return self.sides is None

    def __bool__(self) -> bool:
        return self.holds

    @property
    def code(self) -> str:
        """The counterexample, to paste after ``import numpy as np, mmspace as mm``."""
        return "\n".join(f"{name} = {_as_code(value)}" for name, value in self.example.items())

    def __repr__(self) -> str:
        if self.sides is not None:
            example = self.code.replace("\n", "\n    ")
            return f"{self.law}: FAILED, as {self.sides[0]:.6g} > {self.sides[1]:.6g} for\n    {example}"
        verdict = "held" if self.n_informative else "UNTESTED"
        undefined = f" ({self.n_undefined} outside the domain)" if self.n_undefined else ""
        return (
            f"{self.law}: {verdict}, with {self.n_informative} informative cases of {self.n_cases}{undefined}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, Finding]):
    """A `Finding` for each law, by its short name. It is true if all held.

    See Also
    --------
    check_metric, check_divergence : They return one.

    Examples
    --------
    >>> from mmspace.testing import check_metric
    >>> check_metric("chebyshev", laws=["symmetry"], max_examples=20)
    symmetry, |d(x, y) - d(y, x)| <= 0: held, with ... informative cases of 20
    """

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
        """The names of the laws that were refuted."""
        return [name for name, finding in self.items() if not finding]

    def __repr__(self) -> str:
        return "\n".join(f"{name}, {finding!r}" for name, finding in self.items())
