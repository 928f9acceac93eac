"""The fused pass over a tile of pairs, for built-in kernels in low dimension.

It goes row by row, over buffers small enough to stay in the first-level cache, in loops that vectorise.
"""

from typing import Any

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel_in_place, vector_loop
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import fill_profile, inverse_or_zero, like
from mmspace.kernels.squared import squares_from
from mmspace.matching.objective.geometry import LANES, Couples, Geometry, Tile

# The rows of a space's buffer. Slopes are derivatives in the squared Euclidean distance.
_DISTANCE, _DISTANCE_SLOPE, _GAP, _GAP_SLOPE, _SQUARE, _SCRATCH = range(6)


@formula
def rooted(gap: Any, slope: Any, gain: Any) -> tuple[Any, Any]:
    """``gain * sqrt(2 gap)`` and its slope."""
    root = np.sqrt(gap + gap)
    return gain * root, gain * slope * inverse_or_zero(root)


@formula
def distance_at(gap: Any, slope: Any, gain: Any, squared: bool) -> tuple[Any, Any]:
    if squared:
        return (gain + gain) * gap, (gain + gain) * slope
    return rooted(gap, slope, gain)


@formula
def sign(x: Any) -> Any:
    return like(x, x > 0) - like(x, x < 0)


@helper
def _measure(points: Array, i: int, start: int, size: int, geometry: Any, buffer: Array) -> None:
    """The distances and gaps from couple i to `size` others, in one space."""
    square, scratch = buffer[_SQUARE, :size], buffer[_SCRATCH, :size]
    gap, slope = buffer[_GAP, :size], buffer[_GAP_SLOPE, :size]
    distance, distance_slope = buffer[_DISTANCE, :size], buffer[_DISTANCE_SLOPE, :size]
    gain = like(points, geometry.gain)
    squares_from(points[:, i], points, start, square)
    fill_profile(square, geometry.metric, gap, slope, scratch)
    if geometry.squared:
        for j in range(size):
            distance[j], distance_slope[j] = distance_at(gap[j], slope[j], gain, True)
    else:
        for j in range(size):
            distance[j], distance_slope[j] = rooted(gap[j], slope[j], gain)
    if geometry.kernel.kind != geometry.metric.kind or geometry.kernel.rate != geometry.metric.rate:
        fill_profile(square, geometry.kernel, gap, slope, scratch)


@vector_loop
def _compare(in_x: Array, in_y: Array, w: Array, signs: Array) -> tuple[Any, Any, Any]:
    """The row's weighted distortion and gaps. `signs` gets the weighted sign of d_X - d_Y."""
    d_x, d_y, gap_x, gap_y = in_x[_DISTANCE], in_y[_DISTANCE], in_x[_GAP], in_y[_GAP]
    distortion = total_x = total_y = like(w, 0)
    for j in range(len(w)):
        difference = d_x[j] - d_y[j]
        signs[j] = w[j] * sign(difference)
        distortion += w[j] * abs(difference)
        total_x += w[j] * gap_x[j]
        total_y += w[j] * gap_y[j]
    return distortion, total_x, total_y


@vector_loop
def _row_gradient(points: Array, i: int, start: int, w: Array, slope: Array, factor: Any, out: Array) -> None:
    """``out = factor * sum_j w_j slope_j (p_i - p_j)``."""
    for k in range(len(points)):
        coordinate, line, total = points[k, i], points[k, start:], like(w, 0)
        for j in range(len(w)):
            total += w[j] * slope[j] * (coordinate - line[j])
        out[k] = factor * total


@vector_loop
def _column_gradients(
    points: Array, i: int, start: int, w: Array, slope: Array, factor: Any, out: Array, offset: int
) -> None:
    """``out_j += factor * w_j slope_j (p_j - p_i)``."""
    for k in range(len(points)):
        coordinate, line, target = points[k, i], points[k, start:], out[k, offset:]
        for j in range(len(w)):
            target[j] += w[j] * slope[j] * (line[j] - coordinate) * factor


@kernel_in_place
def _sweep(
    u: Array, v: Array, w: Array, x: Any, y: Any, tile: Tile, rows: Any, cols: Any, buffers: Array
) -> tuple[float, float, float]:
    in_x, in_y, masses = buffers[0], buffers[1], buffers[2, 0]
    for j in range(tile.col_stop - tile.col_start):
        masses[j] = w[tile.col_start + j] if tile.col_start + j > tile.row_start else 0
    row_points, row_buffer, row_sign = (v, in_y, -2) if tile.rows_move_v else (u, in_x, 2)
    col_points, col_buffer, col_sign = (v, in_y, -2) if tile.cols_move_v else (u, in_x, 2)
    distortion = gap_x = gap_y = 0.0
    for i in range(tile.row_start, tile.row_stop):
        if i >= tile.col_start:
            masses[i - tile.col_start] = 0
        if w[i] == 0:
            continue
        start = max(tile.col_start, (i + 1) // LANES * LANES)
        size, offset = tile.col_stop - start, start - tile.col_start
        mass, signs = masses[offset : offset + size], buffers[2, 1, :size]
        _measure(u, i, start, size, x, in_x)
        _measure(v, i, start, size, y, in_y)
        sums = _compare(in_x, in_y, mass, signs)
        distortion += np.float64(w[i]) * sums[0]
        gap_x += np.float64(w[i]) * sums[1]
        gap_y += np.float64(w[i]) * sums[2]
        if rows is not None and len(rows):
            on_rows = like(w, row_sign * w[i] * tile.distortion_weight)
            on_cols = like(w, col_sign * w[i] * tile.distortion_weight)
            on_gaps = like(w, 2 * w[i] * tile.gap_weight)
            r = i - tile.row_start
            _row_gradient(row_points, i, start, signs, row_buffer[_DISTANCE_SLOPE], on_rows, rows[0, :, r])
            _row_gradient(row_points, i, start, mass, row_buffer[_GAP_SLOPE], on_gaps, rows[1, :, r])
            _column_gradients(
                col_points, i, start, signs, col_buffer[_DISTANCE_SLOPE], on_cols, cols[0], offset
            )
            _column_gradients(col_points, i, start, mass, col_buffer[_GAP_SLOPE], on_gaps, cols[1], offset)
    return distortion, gap_x, gap_y


def fused_tile(
    couples: Couples, x: Geometry, y: Geometry, tile: Tile, rows: Array, cols: Array
) -> tuple[float, float, float]:
    """The tile's sums of ``w_i w_j`` times ``|d_X - d_Y|``, the gap in X and the gap in Y.

    `rows` and `cols` are zeroed (2, dim, size) arrays, which get the gradients of the distortion and of
    the gap. If they are empty, no gradient is taken.
    """
    # Training never takes gradients in double precision, and None spares compiling them.
    to_rows, to_cols = (rows, cols) if len(rows) or rows.dtype == np.float32 else (None, None)
    # The padding keeps the buffer's rows from sharing cache sets.
    buffers = np.empty((3, 6, tile.col_stop - tile.col_start + LANES), dtype=couples.w.dtype)
    return _sweep(couples.u, couples.v, couples.w, x, y, tile, to_rows, to_cols, buffers)
