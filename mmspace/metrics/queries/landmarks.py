"""Euclidean coordinates for any metric, by landmark multidimensional scaling (de Silva and Tenenbaum)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mmspace._runtime.numerics.rows import Merged
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import TIE, Array

N_LANDMARKS = 256
"""The most landmarks of an embedding."""
_ROUNDING = 1e-9
"""The landmarks are Euclidean if no eigenvalue is negative by more than this share of the largest."""
_REPEATED = 1e-6
"""Eigenvalues that differ by less than this share count as one."""
_LEAST_SHARE = 0.1
"""An embedding merges two landmarks if it keeps less than this share of their distance."""
_COINCIDENT, _SEPARATION = 1e-11, 0.05
"""As shares of an embedding's size: how near two points fall together, and how far such points are spread."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """The coordinates of a sample, and the rule that places a point from its distances to the landmarks."""

    landmarks: Array
    mean_squares: Array
    projection: Array
    coordinates: Array

    def place(self, to_landmarks: Array) -> Array:
        return (self.mean_squares - to_landmarks**2) @ self.projection


def farthest_points(row: Callable[[int], Array], start: int, count: int) -> tuple[Array, Array]:
    """Up to `count` distinct points, each the farthest from those before it, and their rows."""
    chosen, rows = [start], [row(start)]
    nearest = rows[0].copy()
    while len(chosen) < count and nearest.max() > 0:
        chosen.append(int(np.argmax(nearest >= nearest.max() * (1 - TIE))))
        rows.append(row(chosen[-1]))
        np.minimum(nearest, rows[-1], out=nearest)
        nearest[chosen[-1]] = 0
    return np.array(chosen), np.array(rows)


def embed(block: Callable[[Array, Array], Array], copies: Merged) -> Embedding:
    """Only copies get the same coordinates. They are exact for a Euclidean metric of under 256 dimensions."""
    indices = copies.first
    n = len(indices)
    reserve(24 * n * min(n, N_LANDMARKS), f"Embedding {n} points")
    table = block(indices, indices) if n <= 4 * N_LANDMARKS else None

    def row(i: int) -> Array:
        return block(indices[i : i + 1], indices)[0] if table is None else table[i]

    start = row(int(row(0).argmax())).argmax() if table is None else table.sum(axis=1).argmax()
    chosen, rows = farthest_points(row, int(start), N_LANDMARKS)
    squares = rows[:, chosen] ** 2
    means = squares.mean(axis=0)
    with serial_blas():
        values, vectors = np.linalg.eigh((means[:, None] + means - means.mean() - squares) / 2)
        values, vectors = values[::-1], vectors[:, ::-1]
        rank = _useful_rank(values, vectors, rows[:, chosen])
        projection = vectors[:, :rank] / (2 * np.sqrt(values[:rank])) if rank else np.zeros((len(chosen), 1))
        coordinates = (means - rows.T**2) @ projection
    return separated(Embedding(indices[chosen], means, projection, coordinates[copies.inverse]), copies)


def separated(embedding: Embedding, copies: Merged) -> Embedding:
    """The embedding with one more axis, if points that are not copies have fallen together, as the leaves of a star do.

    Of those, the lowest index stays where it was. New points have 0 on that axis.
    """
    points = embedding.coordinates[copies.first]
    size = np.abs(points).max()
    order = np.argsort(points @ np.sqrt(np.arange(2, points.shape[1] + 2) + np.pi))
    together = np.abs(np.diff(points[order], axis=0)).max(axis=1) <= _COINCIDENT * size
    if not together.any():
        return embedding
    groups = np.cumsum([0, *~together])
    order = order[np.lexsort((copies.first[order], groups))]
    ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
    offsets = np.empty(len(groups))
    offsets[order] = _SEPARATION * (size or 1) * ranks / np.bincount(groups)[groups]
    coordinates = np.column_stack([embedding.coordinates, offsets[copies.inverse]])
    return replace(
        embedding, projection=np.pad(embedding.projection, ((0, 0), (0, 1))), coordinates=coordinates
    )


def _useful_rank(values: Array, vectors: Array, distances: Array) -> int:
    """The number of axes with least stress, among cuts that split no eigenspace and merge no landmarks."""
    positive = int((values > TIE * values[0]).sum())
    if values[-1] >= -_ROUNDING * values[0]:
        return positive
    squares = np.zeros_like(distances)
    best, least = positive, np.inf
    for k in range(positive):
        squares += values[k] * (vectors[:, k, None] - vectors[:, k]) ** 2
        embedded = np.sqrt(squares)
        if values[k + 1] < values[k] * (1 - _REPEATED) and (embedded >= _LEAST_SHARE * distances).all():
            stress = ((embedded - distances) ** 2).sum()
            if stress >= least:
                break
            best, least = k + 1, stress
    return best
