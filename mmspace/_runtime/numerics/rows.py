"""Merging and thinning the rows of a point set, whatever their order."""

import hashlib
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.types import Array

type Rows = Any
"""Points as an operator holds them: an (n, d) float64 array, or `Items`."""


def digest(*parts: Array | bytes) -> bytes:
    return hashlib.blake2b(
        b"".join(p if isinstance(p, bytes) else p.tobytes() for p in parts), digest_size=16
    ).digest()


def _key(item: Any) -> bytes:
    """A digest of the contents of text, numbers, arrays and their containers. Other objects differ from all others."""
    kind = type(item).__name__.encode()
    if isinstance(item, str | bytes | numbers.Number):
        return digest(kind, repr(item).encode())
    if isinstance(item, np.ndarray) and item.dtype.kind != "O":
        return digest(repr((item.shape, item.dtype)).encode(), item)
    if isinstance(item, list | tuple | set | frozenset | np.ndarray):
        keys = list(map(_key, item))
        return digest(kind, *(sorted(keys) if isinstance(item, set | frozenset) else keys))
    return digest(kind, str(id(item)).encode())


@dataclass(frozen=True, eq=False)
class Items:
    """Points that are not the rows of a dense array: sparse rows, or objects. Equal ones have equal keys."""

    items: Any
    keys: Array

    @classmethod
    def of_sparse(cls, rows: sparse.csr_array) -> Items:
        pieces = (np.split(part, rows.indptr[1:-1]) for part in (rows.indices.astype(np.int64), rows.data))
        return cls(rows, np.array(list(map(digest, *pieces)), dtype="S16")[: rows.shape[0]])

    @classmethod
    def of_objects(cls, objects: Sequence[Any]) -> Items:
        return cls(np.fromiter(objects, dtype=object), np.array(list(map(_key, objects)), dtype="S16"))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, indices: Array | slice) -> Items:
        return Items(self.items[indices], self.keys[indices])


def joined(pieces: Sequence[Rows]) -> Rows:
    if not isinstance(pieces[0], Items):
        return np.concatenate(pieces)
    stack = sparse.vstack if sparse.issparse(pieces[0].items) else np.concatenate
    return Items(stack([piece.items for piece in pieces]), np.concatenate([piece.keys for piece in pieces]))


class Merged(NamedTuple):
    """``points[first]`` are the distinct rows, sorted, and ``points[first][inverse]`` are all of them."""

    first: Array
    inverse: Array

    def total(self, weights: Array) -> Array:
        """The summed weight of each distinct row."""
        return np.bincount(self.inverse, weights, len(self.first))


def merge_copies(points: Rows) -> Merged:
    """Group equal rows. Each group is named by its lowest index."""
    if isinstance(points, Items):
        return Merged(*np.unique(points.keys, return_index=True, return_inverse=True)[1:])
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


def find_rows(sample: Rows, new: Rows) -> Array:
    """The index in `sample` of each row of `new`, or -1."""
    merged = merge_copies(joined([sample, new]))
    found = merged.first[merged.inverse[len(sample) :]]
    return np.where(found < len(sample), found, -1)


def sorted_order(points: Array) -> Array:
    """The indices that sort the rows. Only among copies does the given order matter."""
    return np.argsort(merge_copies(points).inverse, kind="stable")


def stratified(cumulative: Array, size: int, offsets: Array | float = 0.5) -> Array:
    """One index from each of `size` runs of equal mass, given the cumulative masses."""
    levels = (np.arange(size) + offsets) * (cumulative[-1] / size)
    return np.minimum(np.searchsorted(cumulative, levels), len(cumulative) - 1)


def stratified_sample(masses: Array, size: int) -> tuple[Array, Array]:
    """The distinct indices of a repeatable `stratified` draw, and the share of the draw that each has."""
    # An irrational offset keeps the levels off the boundaries between equal masses.
    picks, counts = np.unique(stratified(np.cumsum(masses), size, 0.5**0.5), return_counts=True)
    return picks, counts / size


def representatives(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The indices and masses of at most `size` rows that stand for the whole measure.

    They are spread evenly by distance from the mean, so congruent sets yield congruent choices.
    """
    if len(points) <= size:
        return np.arange(len(points)), weights
    offsets = points - weights @ points
    offsets /= np.abs(offsets).max() or 1.0
    order = np.argsort(np.einsum("ij,ij->i", offsets, offsets), kind="stable")
    picks, shares = stratified_sample(weights[order], size)
    return order[picks], shares
