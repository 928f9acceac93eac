"""Results that depend on one immutable object alone."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, cast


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
