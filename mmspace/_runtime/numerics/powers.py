"""Weighted sums of powers, with no power out of range."""

from typing import Any

import numpy as np

from mmspace._runtime.compile import formula
from mmspace._runtime.types import Array

_EXACT_SCALING_UP_TO = 100
"""Up to this exponent, distances are scaled by a power of two. Above it, they are scaled by the largest."""


@formula
def power(x: Any, p: float) -> Any:
    """``x ** p`` for x >= 0, with no call to libm at the usual exponents."""
    if p == 1:
        return x
    if p == 2:
        return x * x
    return x * x * x if p == 3 else x**p


def scaled_sum(distances: Array, weights: Array, p: float) -> tuple[float, float]:
    """s and t such that ``weights @ distances**p = s * t**p``."""
    if not weights.all():
        distances, weights = distances[weights > 0], weights[weights > 0]
    top = float(distances.max()) or 1.0
    if p <= _EXACT_SCALING_UP_TO:
        top = float(np.ldexp(1.0, np.frexp(top)[1]))  # A power of two divides exactly.
    with np.errstate(under="ignore"):
        return float((weights * (distances / top) ** p).sum()), top


def power_mean(distances: Array, weights: Array, p: float) -> float:
    share, top = scaled_sum(distances, weights, p)
    return top * share ** (1 / p)


def power_means(rows: Array, weights: Array, p: float) -> Array:
    """`power_mean` of each row, under positive weights."""
    tops = rows.max(axis=1)
    with np.errstate(under="ignore"):
        return tops * ((rows / np.where(tops, tops, 1)[:, None]) ** p @ weights) ** (1 / p)
