"""The median distance, from which bandwidths are chosen."""

import numpy as np

from mmspace._runtime.numerics.rows import merge_copies, representatives
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.kernels.squared import extent_exponent, squared_distances

EXACT_UP_TO = 5000
"""Up to this many distinct points, the median is taken over all their pairs."""
_BRACKET_FROM = 300
"""From this many points, the median is first bracketed on a random sample of pairs."""


def median_distance(points: Array) -> float:
    """The median distance between distinct points, or 1 if there is only one.

    Past `EXACT_UP_TO` distinct points, it is that of as many representatives.
    """
    points = points[merge_copies(points).first]
    n = len(points)
    if n == 1:
        return 1.0
    exponent = extent_exponent(points)
    points = np.ldexp(points, -exponent)
    points = points[representatives(points, np.full(n, 1 / n), EXACT_UP_TO)[0]]
    middle = _middle_squares(points, *_bracket(points))
    if middle is None:
        middle = _middle_squares(points, 0, np.inf)
    assert middle is not None
    return float(np.ldexp(np.sqrt(middle).mean(), exponent)) or 1.0


def _bracket(points: Array) -> tuple[float, float]:
    """Bounds that very probably hold the median. They save time and never change the answer."""
    if len(points) < _BRACKET_FROM:
        return 0, np.inf
    i, j = np.random.default_rng(0).integers(len(points), size=(2, 10_000))
    steps = points[i] - points[j]
    low, high = np.quantile(np.einsum("ij,ij->i", steps, steps), [0.475, 0.525])
    return low * (1 - 1e-9), high * (1 + 1e-9)


def _middle_squares(points: Array, low: float, high: float) -> Array | None:
    """The two middle squared distances, if both lie in [low, high]."""

    def sift(rows: slice) -> tuple[int, Array]:
        block = squared_distances(points[rows], points[rows.start :])
        block[:, : len(block)][np.tri(len(block), dtype=bool)] = np.nan
        return int(np.count_nonzero(block < low)), block[(block >= low) & (block <= high)]

    below, kept = zip(*parallel_map(sift, spans(len(points), 128)))
    values = np.concatenate(kept)
    pairs = len(points) * (len(points) - 1) // 2
    ranks = np.array([(pairs - 1) // 2, pairs // 2]) - sum(below)
    if ranks[0] < 0 or ranks[1] >= len(values):
        return None
    return np.partition(values, ranks)[ranks]
