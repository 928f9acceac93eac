"""A solver's ``time_limit``."""

import math
import time
from collections.abc import Callable

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import checkpoint, unless


class _Alarm:
    """A flag that is true once the monotonic clock has passed `moment`."""

    def __init__(self, moment: float) -> None:
        self._moment = moment

    def __bool__(self) -> bool:
        return time.monotonic() > self._moment


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + check_number("time_limit", seconds, 0)

    @property
    def passed(self) -> bool:
        checkpoint()
        return time.monotonic() > self._end

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0.0)

    def attempt[T, R](self, work: Callable[[], R], default: T) -> R | T:
        """The result of work that the solver can do without, or `default` if time runs out before it ends."""
        return work() if self._end == math.inf else unless(_Alarm(self._end), work, default)
