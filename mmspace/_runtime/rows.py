"""Merging and thinning the rows of a point set, whatever their order."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import Array


class Merged(NamedTuple):
    """``points[first]`` are the distinct rows, sorted, and ``points[first][inverse]`` are all of them."""

    first: Array
    inverse: Array

    def total(self, weights: Array) -> Array:
        """The summed weight of each distinct row."""
        return np.bincount(self.inverse, weights, len(self.first))


def merge_copies(points: Array) -> Merged:
    """Group equal rows. Each group is named by its lowest index."""
    order = np.argsort(points[:, 0], kind="stable")
    leading = points[order, 0]
    fresh = np.ones(len(points), dtype=bool)
    if (leading[1:] == leading[:-1]).any():
        order = np.lexsort(points.T[::-1])
        ordered = points[order]
        fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty_like(order)
    inverse[order] = np.cumsum(fresh) - 1
    return Merged(order[fresh], inverse)


def sorted_order(points: Array) -> Array:
    """The indices that sort the rows. Only among copies does the given order matter."""
    return np.argsort(merge_copies(points).inverse, kind="stable")


def stratified(cumulative: Array, size: int, offsets: Array | float = 0.5) -> Array:
    """One index from each of `size` runs of equal mass, given the cumulative masses."""
    levels = (np.arange(size) + offsets) * (cumulative[-1] / size)
    return np.minimum(np.searchsorted(cumulative, levels), len(cumulative) - 1)


def representatives(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The indices and masses of at most `size` rows that stand for the whole measure.

    They are spread evenly by distance from the mean, so congruent sets yield congruent choices.
    """
    if len(points) <= size:
        return np.arange(len(points)), weights
    offsets = points - weights @ points
    offsets /= np.abs(offsets).max() or 1.0
    order = np.argsort(np.einsum("ij,ij->i", offsets, offsets), kind="stable")
    # An irrational offset keeps the levels off the boundaries between equal masses.
    picks, counts = np.unique(stratified(np.cumsum(weights[order]), size, 0.5**0.5), return_counts=True)
    return order[picks], counts / size
