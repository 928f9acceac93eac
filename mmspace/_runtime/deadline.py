"""A solver's ``time_limit``."""

import math
import time

from mmspace._runtime.checks import check_number
from mmspace._runtime.threads import checkpoint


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
