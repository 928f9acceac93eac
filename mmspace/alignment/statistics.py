"""What the rows of a table of distances say about their points."""

import numpy as np

from mmspace._runtime.numerics.rows import stratified
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array

_LOW_DIMENSION = 3.5
"""A space is low-dimensional if the mass of a ball grows at most as this power of its radius."""
FEW = 12
"""So few points have no dimension to speak of."""
_ISOLATION = 1.5
"""A point is an outlier if its neighbours are this many times as far as the median pair is."""


def standardised(columns: Array, masses: Array, reference: Array | None = None) -> Array:
    """Shifted and scaled so that `reference`, by default the columns themselves, has mean 0 and variance 1.

    A column that is constant but for rounding becomes 0.
    """
    reference = columns if reference is None else reference
    masses = masses / masses.sum()
    means = masses @ reference
    spreads = np.sqrt(masses @ (reference - means) ** 2)
    return (columns - means) / np.where(spreads > 1e-5 * np.abs(means), spreads, np.inf)


def quantiles(table: Array, masses: Array, shares: Array) -> Array:
    """For each row, the radii of the balls that hold these shares of the mass, and at least one other point."""
    cols = stratified(np.cumsum(masses), len(masses)) if np.ptp(masses) > 1e-9 * masses.max() else slice(None)
    ranks = np.minimum(np.maximum((shares * len(masses) + 1e-6).astype(int), 1), len(masses) - 1)
    return np.concatenate(parallel_map(lambda s: np.sort(table[s, cols])[:, ranks], row_spans(*table.shape)))


def order_statistics(table: Array, masses: Array) -> Array:
    """Standardised quantiles of each row of a square table: close together at both ends, where rows differ most."""
    shares = np.concatenate(
        [np.geomspace(1 / len(masses), 0.5, 24), 1 - np.geomspace(4 / len(masses), 0.5, 7)]
    )
    return standardised(quantiles(table, masses, shares), masses) / np.sqrt(len(shares))


def is_low_dimensional(table: Array, masses: Array) -> bool:
    """By the power of the radius with which the mass of a ball grows, between 2% and 16% of the whole."""
    if len(masses) <= FEW:
        return True
    near, far = quantiles(table, masses, np.array([0.02, 0.16])).T
    growth = min(8, int(0.16 * len(masses)))  # The smaller ball holds at least one other point.
    return bool(np.log(growth) <= _LOW_DIMENSION * np.median(np.log(far + 1e-300) - np.log(near + 1e-300)))


def doubly_centred(D: Array, masses: Array) -> Array:
    """Minus the distances, with their row and column means removed, as a symmetric operator on the measure."""
    roots, means = np.sqrt(masses), D @ masses
    return roots[:, None] * (means[:, None] + means - masses @ means - D) * roots


def principal_axes(D: Array, masses: Array) -> tuple[Array, Array]:
    """The variances of the three longest axes of classical scaling, and the points on them. Each skews upwards."""
    values, vectors = np.linalg.eigh(doubly_centred(D, masses))
    values = np.maximum(values[:-4:-1], 1e-9)
    means = D @ masses
    # Nystrom's formula, since dividing by the root of a tiny mass would magnify rounding.
    axes = (
        ((means[:, None] + means - masses @ means - D) * np.sqrt(masses))
        @ vectors[:, :-4:-1]
        / np.sqrt(values)
    )
    padded = np.zeros((len(D), 3))
    padded[:, : len(values)] = axes * np.where(masses @ axes**3 < 0, -1, 1)
    return values, padded


def inliers(table: Array, masses: Array) -> Array:
    """A mask that leaves out the rows' points that are far from everything, however many they are.

    A far point among others like it is part of the shape, and stays.
    """
    near, middle = quantiles(table, masses, np.array([0.02, 0.5])).T
    return near <= (_ISOLATION * np.median(middle) or np.inf)
