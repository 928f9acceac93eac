"""Results that depend on one immutable object alone."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, cast

_LOCKS: weakref.WeakValueDictionary[tuple[int, str | None], Any] = weakref.WeakValueDictionary()
"""A lock for each property that is being computed. They are kept apart so that their owners can be pickled."""
_GUARD = threading.Lock()


class shared_property[T](functools.cached_property[T]):
    """A cached property that is computed once, even if several threads ask for it at the same time."""

    if not TYPE_CHECKING:

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            with _GUARD:
                lock = _LOCKS.setdefault((id(instance), self.attrname), threading.RLock())
            with lock:
                return super().__get__(instance, owner)


def remembered[F: Callable[..., Any]](function: F) -> F:
    """Keep each result on the first argument, so that it lives as long as that does. The others must be hashable."""

    @functools.wraps(function)
    def recall(owner: Any, *arguments: Hashable) -> Any:
        memo = vars(owner).setdefault("_memo", {})
        key = (function.__qualname__, *arguments)
        if key not in memo:
            memo[key] = function(owner, *arguments)
        return memo[key]

    return cast(F, recall)


def without_memo(owner: Any) -> dict[str, Any]:
    """The state to copy or to pickle."""
    return {name: value for name, value in vars(owner).items() if name != "_memo"}
