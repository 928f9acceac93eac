"""Exact Euclidean neighbours in many dimensions, by matrix products in single precision.

Each point is lifted to a float32 row, such that the product of two rows is a lower bound on their squared distance.
Bounds are computed a tile at a time, and the few pairs that they cannot rule out are measured in float64. So rounding
can cost time, but never a neighbour.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.types import Array
from mmspace.kernels.squared import squared_distance

TILE = 256
"""The points on a side of a tile, whose bounds then stay in the processor's second-level cache."""

_EPSILON = float(np.finfo(np.float32).eps)
_LARGEST = 1e37
"""Squared norms are capped at this, which is within float32's range."""
_UNDERFLOW = 1e-30
"""More than all that float32 can lose to underflow in one product of rows."""


class Side(NamedTuple):
    """Points, their lifted rows, and the neighbours found so far. Points of one label are not each other's neighbours.

    Row i of `squares` and `found` holds squared distances, in order, and the positions that they lead to. A pair is of
    interest to point i while its bound is at most ``limits[i]``.
    """

    points: Array
    lifted: Array
    labels: Array
    squares: Array
    found: Array
    limits: Array

    @classmethod
    def of(cls, points: Array, lifted: Array, labels: Array, k: int) -> Side:
        n = len(points)
        limits = np.full(n, np.inf, dtype=np.float32)
        return cls(points, lifted, labels, np.full((n, k), np.inf), np.zeros((n, k), dtype=np.int64), limits)


def lift(points: Array, centre: Array) -> Array:
    """``(y, 1, |y|^2)`` for each point y, taken about `centre`: the columns of a tile.

    The squared norms are lowered by the most that rounding can add to a product of this length.
    """
    n, dim = points.shape
    lifted = np.ones((n, dim + 2), dtype=np.float32)
    coordinates = lifted[:, :dim]
    with np.errstate(over="ignore", under="ignore"):
        np.subtract(points, centre, out=coordinates, casting="same_kind")
        norms = np.einsum("ij,ij->i", coordinates, coordinates)
        lifted[:, -1] = np.minimum(norms, _LARGEST) * (1 - 2 * (dim + 8) * _EPSILON) - _UNDERFLOW
    return lifted


def as_rows(lifted: Array) -> Array:
    """``(-2 x, |x|^2, 1)``: the rows of a tile, whose product with a column is then about ``|x - y|^2``."""
    with np.errstate(over="ignore"):
        rows = -2 * lifted
    rows[:, -2], rows[:, -1] = lifted[:, -1], 1
    return rows


def rounded_up(squares: Array) -> Array:
    """Float32 limits that rule out nothing at or below `squares`."""
    with np.errstate(over="ignore"):
        return np.nextafter(squares.astype(np.float32), np.float32(np.inf))


@helper
def _offer(side: Side, i: int, j: int, square: float) -> None:
    """Insert j among the neighbours of i, if it is nearer than the last."""
    squares, found, last = side.squares, side.found, side.squares.shape[1] - 1
    if square < squares[i, last]:
        place = last
        while place and squares[i, place - 1] > square:
            squares[i, place], found[i, place] = squares[i, place - 1], found[i, place - 1]
            place -= 1
        squares[i, place], found[i, place] = square, j
        side.limits[i] = min(side.limits[i], squares[i, last] * (1 + 1e-6))


@helper
def _mark(bounds: Array, limit: float, limits: Array, marks: Array) -> None:
    for j in range(len(bounds)):
        marks[j] = not ((bounds[j] > limit) & (bounds[j] > limits[j]))  # A NaN rules nothing out.


@helper
def _least(bits: Array) -> int:
    """The least of some floats, or 0 if that is more, by their bits. Integers' minima vectorise, and floats' do not."""
    least = bits[0]
    for j in range(len(bits)):
        least = min(least, bits[j])
    return max(least, 0)


@kernel
def search(rows: Side, cols: Side, tiles: Array, floors: Array) -> None:
    """Offer the pairs of each tile (a, b) to its rows, and to its columns if those have room for neighbours.

    ``floors[t]`` gets the int32 bits of a float32 lower bound on all the squared distances of tile t.
    """
    buffer, marks = np.empty(TILE * TILE, dtype=np.float32), np.empty(TILE, dtype=np.uint8)
    words, bits = marks.view(np.uint64), buffer.view(np.int32)
    both_ways = cols.squares.shape[1] > 0
    for t in range(len(tiles)):
        top, left = tiles[t, 0] * TILE, tiles[t, 1] * TILE
        x, y = rows.lifted[top : top + TILE], cols.lifted[left : left + TILE]
        bounds = buffer[: len(x) * len(y)].reshape((len(x), len(y)))
        np.dot(x, y.T, bounds)
        floors[t] = _least(bits[: bounds.size])
        marks[:] = 0
        _confirm(rows, cols, top, left, bounds, marks, words, both_ways and top != left)


@helper
def _confirm(
    rows: Side, cols: Side, top: int, left: int, bounds: Array, marks: Array, words: Array, both_ways: bool
) -> None:
    """Measure the pairs that `bounds` leave open. `words` are the `marks`, eight at a time."""
    limits = cols.limits[left : left + TILE]
    for i in range(top, top + len(bounds)):
        row = bounds[i - top]
        _mark(row, rows.limits[i], limits, marks)
        for w in range(len(words)):
            if not words[w]:
                continue
            for place in range(8 * w, 8 * w + 8):
                j = left + place
                if not marks[place] or rows.labels[i] == cols.labels[j]:
                    continue
                if row[place] > rows.limits[i] and (row[place] > limits[place] or not both_ways):
                    continue
                square = squared_distance(rows.points[i], cols.points[j])
                _offer(rows, i, j, square)
                if both_ways:
                    _offer(cols, j, i, square)
