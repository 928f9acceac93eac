"""What `exact`, `time_limit`, `converged` and `lower` mean, for every solver.

- `lower` never exceeds the optimum, and the value is that of the maps, coupling or centres returned.
- ``exact=True`` ends in one of three ways: a proof; a `ConvergenceWarning` when time runs out; or a `ValueError` that
  names what stands in the way.
- `time_limit` counts from the call. At it, the bounds so far come back with a `ConvergenceWarning`.
- `converged` is False, with the same warning, if `max_iter` or the time ran out before the stopping rule was met.
"""

import math
from collections.abc import Callable
from typing import NoReturn

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.reading.checks import check_flag, warn
from mmspace._runtime.types import ConvergenceWarning

ZERO = 1e-12
"""A value below this share of the diameter is rounding."""
GAP = 1e-9
"""Bounds that are this near, relative to their size, have met."""
UNDERFLOW = 1e-280
"""A sum of powers below this may have lost terms, so it proves nothing."""

_UNASKED_WORK = 3e7
"""The arithmetic spent on a proof that was not asked for."""
_HIGHS_SECONDS = 300.0
"""The time that HiGHS gets if the call has no `time_limit`."""
_SHORT_SEARCH = 200
"""The points of a space up to which any search takes well under a second."""


def bounds_meet(lower: float, upper: float) -> bool:
    return bool(upper <= lower * (1 + GAP) + ZERO)


class Budget:
    """Arithmetic and time for a proof. Once either is `spent`, the search that asked is not complete."""

    def __init__(self, work: float, deadline: Deadline) -> None:
        self._work = work
        self._deadline = deadline
        self.spent = False

    def allows(self, work: float) -> bool:
        self._work -= work
        self.spent = self.spent or self._work < 0 or self._deadline.passed
        return not self.spent


class Request:
    """What one call of the solver `name` asks for. Its clock starts when it is made."""

    def __init__(self, name: str, exact: bool = False, time_limit: float | None = None) -> None:
        self.name = name
        self.exact = check_flag("exact", exact)
        self.deadline = Deadline(time_limit)
        self._time_limit = time_limit

    def budget(self) -> Budget:
        return Budget(math.inf if self.exact else _UNASKED_WORK, self.deadline)

    def deadline_for_highs(self) -> Deadline:
        """An integer program can run for ever, so without a `time_limit` one begins now."""
        if self._time_limit is None:
            self.deadline, self._time_limit = Deadline(_HIGHS_SECONDS), _HIGHS_SECONDS
        return self.deadline

    def refuse(self, obstacle: str) -> NoReturn:
        raise ValueError(f"{self.name} with exact=True {obstacle}. Use exact=False for bounds.")

    def refuse_early(self, obstacle: str, *, size: int, fits: bool, is_easy: Callable[[], bool]) -> None:
        """Past a limit, bounds may still happen to meet. That is left to the search only if it is short."""
        if self.exact and not fits and size > _SHORT_SEARCH and not is_easy():
            self.refuse(obstacle)

    def conclude(self, is_exact: bool, obstacle: str = "found no proof", *, converged: bool = True) -> None:
        """Say why a result is only a bound, if more was asked for. `obstacle` goes on from "with exact=True"."""
        if is_exact:
            return
        if self.deadline.passed:
            message = (
                f"{self.name} stopped at time_limit={self._time_limit:g} without a proof. Its bounds hold."
            )
            warn(message, ConvergenceWarning)
        elif self.exact:
            self.refuse(obstacle)
        elif not converged:
            warn(
                f"{self.name} was still improving after max_iter steps. Raise max_iter or tol.",
                ConvergenceWarning,
            )
