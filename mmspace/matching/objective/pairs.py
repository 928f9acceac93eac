"""One threaded pass over all pairs of couples, in O(n + m) memory."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.gpu.device import on_device
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import Profile
from mmspace.matching.objective.geometry import LANES, Couples, Geometry, Tile
from mmspace.matching.objective.pair_blocks import blocked_tile
from mmspace.matching.objective.pair_device import fused_pairs
from mmspace.matching.objective.pair_kernel import fused_tile
from mmspace.matching.objective.pair_table import TabulatedTiles

FUSED_DIM = 48
"""The most dimensions, of both spaces together, at which the fused pass beats matrix products."""

TABULATED_FROM = 2**14
"""The least number of couples at which a value in double precision reads its kernels from a table."""

_EDGE, _DEVICE_EDGE = 512, 2048
"""The side of a tile. On the device, one takes a few hundred MiB in all."""

_LEAST_HEIGHT = 64
"""Tiles across the two halves are not halved below this many rows."""
_TILES_AT_ONCE = 64
"""How many tiles are summed before their results are added up."""
_THREADED_FROM = 257
"""The least number of couples that repays waking a thread."""

type _TilePass = Callable[[Tile, Array, Array], Any]


class PairSums(NamedTuple):
    """The three distortions and both squared MMDs, and their gradients. On the GPU all of them stay there.

    ``in_fx[0]`` is the gradient of the distortions' weighted sum, and
    ``in_fx[1]`` that of the squared MMD in Y. Both are (dim, n); `in_gy` is alike.
    """

    distortions: tuple[float, float, float]
    squared_mmds: tuple[float, float]
    in_fx: Array
    in_gy: Array


def _even_spans(start: int, stop: int, most: int) -> list[slice]:
    vectors = (stop - start) // LANES
    pieces = -(-(stop - start) // most)
    return spans(stop, -(-vectors // pieces) * LANES, start)


def _tiles(
    split: int, size: int, weights: tuple[float, float, float], exponent: float, edge: int
) -> Iterator[Tile]:
    first, second = _even_spans(0, split, edge), _even_spans(split, size, edge)
    for half, moves_v, weight in (first, True, weights[0]), (second, False, weights[1]):
        for i, j in itertools.combinations_with_replacement(half, 2):
            yield Tile(i.start, i.stop, j.start, j.stop, moves_v, moves_v, 2.0 * weight, -2.0, exponent)
    # Halved, these tiles cost as much as the diagonal ones, so that a minibatch splits evenly.
    height = max(min(edge, split + LANES) // 2, _LEAST_HEIGHT)
    for i, j in itertools.product(_even_spans(0, split, height), second):
        yield Tile(i.start, i.stop, j.start, j.stop, True, False, weights[2], 2.0, exponent)


def sum_pairs(
    couples: Couples,
    x: Geometry,
    y: Geometry,
    weights: tuple[float, float, float],
    *,
    gradient: bool,
    exponent: float = 1.0,
    report: Callable[[int], object] | None = None,
) -> PairSums:
    """Sum over all pairs, telling `report` how many of the ``size**2`` are done."""
    gaps = x.metric, x.kernel, y.metric, y.kernel
    fused = (
        exponent == 1
        and all(isinstance(gap, Profile) for gap in gaps)
        and len(couples.u) + len(couples.v) <= FUSED_DIM
        and not any(couples.true_distances)
    )
    if fused and on_device(couples.w):
        return _finished(couples, *fused_pairs(couples, x, y, weights, gradient, report))
    sum_tile: _TilePass
    if fused and not gradient and couples.w.dtype == np.float64 and couples.size >= TABULATED_FROM:
        sum_tile = TabulatedTiles(couples, x, y)
    else:
        sum_tile = functools.partial(fused_tile if fused else blocked_tile, couples, x, y)
    edge = _DEVICE_EDGE if on_device(couples.w) else _EDGE
    tiles = _tiles(couples.split, couples.size, weights, exponent, edge)
    return _sum_tiles(couples, sum_tile, tiles, gradient, report)


def _sum_tiles(
    couples: Couples,
    sum_tile: _TilePass,
    tiles: Iterator[Tile],
    gradient: bool,
    report: Callable[[int], object] | None,
) -> PairSums:
    """Each tile writes to arrays of its own, which are added in order, so threads do not change the result."""

    def zeros(moves_v: bool, size: int) -> Array:
        shape = (2 * gradient, len(couples.v if moves_v else couples.u), size)
        return np.zeros_like(couples.w, shape=shape)

    def run(tile: Tile) -> tuple[Any, Array, Array]:
        rows = zeros(tile.rows_move_v, tile.row_stop - tile.row_start)
        cols = zeros(tile.cols_move_v, tile.col_stop - tile.col_start)
        return sum_tile(tile, rows, cols), rows, cols

    in_v, in_u = zeros(True, couples.split), zeros(False, couples.size - couples.split)
    totals = {(True, True): [0.0] * 3, (False, False): [0.0] * 3, (True, False): [0.0] * 3}
    threaded = couples.size >= _THREADED_FROM and not on_device(couples.w)
    while wave := list(itertools.islice(tiles, _TILES_AT_ONCE)):
        for tile, (sums, rows, cols) in zip(wave, parallel_map(run, wave, threaded=threaded)):
            block = tile.rows_move_v, tile.cols_move_v
            totals[block] = [total + part for total, part in zip(totals[block], sums)]
            if gradient:
                for part, start in (rows, tile.row_start), (cols, tile.col_start):
                    target, start = (in_v, start) if start < couples.split else (in_u, start - couples.split)
                    target[:, :, start : start + part.shape[2]] += part
            if report:
                report(rows.shape[2] * cols.shape[2] * (1 if tile.row_start == tile.col_start else 2))
    xx, yy, xy = totals.values()
    return _finished(couples, xx, yy, xy, in_v, in_u)


def _finished(couples: Couples, xx: Any, yy: Any, xy: Any, in_v: Array, in_u: Array) -> PairSums:
    """From the sums over the pairs within the first half, within the second, and across."""
    mmd_x, mmd_y = (np.maximum(2 * (xy[k] - xx[k] - yy[k]), 0.0) for k in (1, 2))
    n, m = len(couples.a), len(couples.b)
    return PairSums((2 * xx[0], 2 * yy[0], xy[0]), (mmd_x, mmd_y), in_v[:, :, :n], in_u[:, :, :m])
