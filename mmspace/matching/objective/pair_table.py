"""The pass over a tile of pairs for the value alone, with the kernels read from a table.

The table holds ``sqrt(2 gap)`` at 256 squared distances in every octave of float64, so the leading bits of a
number say where to look, and the rest how far to interpolate. That is right to a relative 1e-6. Every pair sees
the same function, in double precision, so the terms of a near-perfect match still cancel.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel, vector_loop
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import LINEAR, Profile, gap_and_slope
from mmspace.matching.objective.geometry import LANES, Couples, Geometry, Tile, UserGap

_LOW_BITS = 52 - 8
"""The bits of a float64 that lie between two knots of the table."""

_N_KNOTS = 2 ** (63 - _LOW_BITS)
_BITS_OF_ONE = 1023 << 52


@functools.cache
def _root_table(kind: int) -> Array:
    """``sqrt(2 gap)`` at each knot, for a profile of rate 1."""
    # Knots stop short of overflow, and those past the last repeat it.
    largest = np.float64(np.finfo(np.float64).max / 4).view(np.int64) >> _LOW_BITS
    knots = (np.arange(_N_KNOTS + 1).clip(max=largest) << _LOW_BITS).view(np.float64)
    return np.sqrt(2 * gap_and_slope(knots, Profile(kind, 1.0))[0])


class _Lookup(NamedTuple):
    """A profile as the pass reads it. The Euclidean one needs no table. None is known at compile time, so is free."""

    rate: float
    table: Array | None

    @classmethod
    def of(cls, profile: Profile | UserGap) -> _Lookup:
        assert isinstance(profile, Profile)
        return cls(profile.rate, None if profile.kind == LINEAR else _root_table(profile.kind))


class _Ruler(NamedTuple):
    """A `Geometry` with lookups for its profiles. `metric` is None if the kernel induces it."""

    metric: _Lookup | None
    kernel: _Lookup
    gain: float
    squared: bool

    @classmethod
    def of(cls, geometry: Geometry) -> _Ruler:
        metric = None if geometry.metric == geometry.kernel else _Lookup.of(geometry.metric)
        return cls(metric, _Lookup.of(geometry.kernel), geometry.gain, geometry.squared)


@formula
def _root(square: float, rate: float, table: Array | None) -> float:
    """``sqrt(2 gap)`` at a squared Euclidean distance."""
    if table is None:
        return np.sqrt(rate * square)
    bits = np.float64(rate * square).view(np.int64)
    knot = np.uint64((bits >> _LOW_BITS) & (_N_KNOTS - 1))
    # The low bits, as the mantissa of a number in [1, 2).
    mantissa = (bits & (2**_LOW_BITS - 1)) << (52 - _LOW_BITS)
    fraction = np.int64(mantissa | _BITS_OF_ONE).view(np.float64) - 1
    below, above = table[knot], table[knot + np.uint64(1)]
    return below + fraction * (above - below)


@formula
def _measure(square: float, ruler: Any, metric: Any) -> tuple[float, float]:
    """The distance, and twice the kernel's gap. `metric` is the ruler's."""
    of_kernel = _root(square, ruler.kernel.rate, ruler.kernel.table)
    of_metric = of_kernel if metric is None else _root(square, metric.rate, metric.table)
    return ruler.gain * of_metric * (of_metric if ruler.squared else 1.0), of_kernel * of_kernel


@vector_loop
def _squares(points: Array, i: int, start: int, out: Array) -> None:
    """``out[j] = |p_i - p_(start + j)|^2``, three dimensions at a time."""
    for k in range(0, len(points), 3):
        a, b, c = points[k, i], points[k + 1, i], points[k + 2, i]
        A, B, C = points[k, start:], points[k + 1, start:], points[k + 2, start:]
        for j in range(len(out)):
            out[j] = (out[j] if k else 0.0) + (A[j] - a) ** 2 + (B[j] - b) ** 2 + (C[j] - c) ** 2


@vector_loop
def _row_sums(in_x: Array, in_y: Array, x: Any, y: Any, w: Array) -> tuple[float, float, float]:
    """The weighted distortion and gaps of one row, from its squared Euclidean distances in both spaces."""
    distortion = total_x = total_y = 0.0
    for j in range(len(w)):
        d_x, twice_gap_x = _measure(in_x[j], x, x.metric)
        d_y, twice_gap_y = _measure(in_y[j], y, y.metric)
        distortion += w[j] * abs(d_x - d_y)
        total_x += w[j] * twice_gap_x
        total_y += w[j] * twice_gap_y
    return distortion, total_x / 2, total_y / 2


@helper
def _sweep(u: Array, v: Array, w: Array, x: Any, y: Any, tile: Tile, buffers: Array) -> Any:
    distortion = gap_x = gap_y = 0.0
    for i in range(tile.row_start, tile.row_stop):
        start = max(tile.col_start, i + 1)
        size = tile.col_stop - start
        in_x, in_y = buffers[0, :size], buffers[1, :size]
        _squares(u, i, start, in_x)
        _squares(v, i, start, in_y)
        sums = _row_sums(in_x, in_y, x, y, w[start : tile.col_stop])
        distortion += w[i] * sums[0]
        gap_x += w[i] * sums[1]
        gap_y += w[i] * sums[2]
    return distortion, gap_x, gap_y


@kernel
def _tabulated(u: Array, v: Array, w: Array, x: Any, y: Any, tile: Tile) -> Any:
    # The padding keeps the two buffers from sharing cache sets.
    return _sweep(u, v, w, x, y, tile, np.empty((2, tile.col_stop - tile.col_start + LANES)))


class TabulatedTiles:
    """`fused_tile` without gradients, for couples in double precision on the host."""

    def __init__(self, couples: Couples, x: Geometry, y: Geometry) -> None:
        u, v = (np.pad(points, ((0, -len(points) % 3), (0, 0))) for points in (couples.u, couples.v))
        self._arguments = u, v, couples.w, _Ruler.of(x), _Ruler.of(y)

    def __call__(self, tile: Tile, rows: Array, cols: Array) -> tuple[float, float, float]:
        return _tabulated(*self._arguments, tile)
