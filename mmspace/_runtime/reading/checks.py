"""Checks of scalar arguments."""

import math
import numbers
import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from mmspace._runtime.types import Seed


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, minimum: float | None = None) -> float:
    """A finite number: positive, or at least `minimum` where that is given."""
    if not isinstance(value, bool) and isinstance(value, numbers.Real):
        number = float(value)
        if math.isfinite(number) and (number > 0 if minimum is None else number >= minimum):
            return number
    wanted = "above 0" if minimum is None else f"of at least {minimum:g}"
    raise ValueError(f"{name} must be a finite number {wanted}; got {value!r}.")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the package this is."""
    frame, level = sys._getframe(1), 2
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mmspace."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_rng(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"rng must be None, a non-negative integer or a numpy.random.Generator; got {rng!r}."
        ) from error


def as_pair(name: str, value: Any) -> tuple[Any, Any]:
    """An option that is given once for both spaces, or once for each."""
    if not isinstance(value, tuple | list | np.ndarray):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one value, or a pair with one for each space; got {value!r}.")
    return value[0], value[1]
