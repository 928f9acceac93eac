"""The pass over a tile of pairs as array code, for high dimension and for users' own kernels."""

import functools
from typing import Any

import numpy as np

from mmspace._runtime.compile import every, pointwise
from mmspace._runtime.gpu.cuda import product
from mmspace._runtime.types import Array
from mmspace.kernels.base import checked_square
from mmspace.kernels.profiles import Profile, gap_and_slope, like
from mmspace.matching.objective.geometry import Couples, Geometry, Tile, UserGap
from mmspace.matching.objective.pair_kernel import rooted

_STEP = 1e-5
"""The step of the central differences that give a user's kernel its gradient."""

_ROUNDINGS = 16
"""A squared distance within so many roundings of 0 is a coincidence of points."""

_LEAST_SCALE = 1e-6
"""The least scale against which a negative gap is taken for rounding."""


@pointwise
def _finish_squares(products: Array, norms: Array, noise: float) -> None:
    for j in every(products):
        square = norms[j] - (products[j] + products[j])
        products[j] = square * like(square, square > like(square, noise) * norms[j])


@pointwise
def _take_root(gap: Array, gain: float, distance: Array, slope: Array) -> None:
    for j in every(gap):
        distance[j], slope[j] = rooted(gap[j], like(gap, 1), like(gap, gain))


class Block:
    """The pairs of row points `a` and column points `b` in one space. Both have one array a dimension."""

    def __init__(self, a: Array, b: Array, geometry: Geometry) -> None:
        self.a, self.b, self.geometry = a, b, geometry
        self._gaps: dict[Profile | UserGap, tuple[Array, Array]] = {}

    @functools.cached_property
    def _squares(self) -> Array:
        norms = (self.a * self.a).sum(axis=0)[:, None] + (self.b * self.b).sum(axis=0)
        squares = product(self.a.T, self.b)
        noise = _ROUNDINGS * float(np.finfo(squares.dtype).eps)
        _finish_squares(squares.reshape(-1), norms.reshape(-1), noise)
        return squares

    def gap(self, function: Profile | UserGap) -> Array:
        if function not in self._gaps:
            if isinstance(function, UserGap):
                gap = function(self.a, self.b)
                gap = checked_square(gap, np.abs(gap).max() + _LEAST_SCALE, function.kernel)
                gap = gap.astype(self.a.dtype, order="C")
                self._gaps[function] = gap, gap
            else:
                self._gaps[function] = gap_and_slope(self._squares, function)
        return self._gaps[function][0]

    @functools.cached_property
    def distances(self) -> tuple[Array, Array | float]:
        """The distances, and their derivative in the metric's gap."""
        gap, gain = self.gap(self.geometry.metric), self.geometry.gain
        if self.geometry.squared:
            return 2 * gain * gap, 2 * gain
        distance, slope = np.empty_like(gap), np.empty_like(gap)
        _take_root(gap.reshape(-1), float(gain), distance.reshape(-1), slope.reshape(-1))
        return distance, slope

    def gradient(self, function: Profile | UserGap, weights: Array, of_rows: bool) -> Array:
        """The gradient of ``sum(weights * gap)`` in the row points, or in the column points."""
        own, other = (self.a, self.b) if of_rows else (self.b, self.a)
        if isinstance(function, UserGap):
            weights = weights if of_rows else weights.T
            steps = _STEP * np.eye(len(own))[:, :, None]
            changes = ((function(own + h, other) - function(own - h, other)) * weights for h in steps)
            return np.array([change.sum(axis=1) for change in changes]) / (2 * _STEP)
        slopes = weights * self._gaps[function][1]
        slopes = slopes.T if of_rows else slopes
        return 2 * (own * slopes.sum(axis=0) - product(other, slopes))


def distances_in(block: Block, couples: Couples, side: int, rows: Any, cols: Any) -> Array:
    """The distances of a block of couples: the space's own if the couples carry them, and else its formula's."""
    true = couples.true_distances[side]
    return block.distances[0] if true is None else true(rows, cols)


def blocked_tile(
    couples: Couples, x: Geometry, y: Geometry, tile: Tile, rows: Array, cols: Array
) -> tuple[Any, ...]:
    """`fused_tile`, by matrix products."""
    i, j = slice(tile.row_start, tile.row_stop), slice(tile.col_start, tile.col_stop)
    in_x, in_y = Block(couples.u[:, i], couples.u[:, j], x), Block(couples.v[:, i], couples.v[:, j], y)
    masses = couples.w[i, None] * couples.w[j]
    if tile.col_start < tile.row_stop:
        masses = np.triu(masses, tile.row_start - tile.col_start + 1)
    difference = distances_in(in_x, couples, 0, i, j) - distances_in(in_y, couples, 1, i, j)
    derivative = masses * np.sign(difference)
    if tile.exponent != 1:
        derivative *= np.abs(difference) ** (tile.exponent - 1)
    sums = (
        np.vdot(derivative, difference),
        np.vdot(masses, in_x.gap(x.kernel)),
        np.vdot(masses, in_y.gap(y.kernel)),
    )
    if len(rows):
        for out, of_rows, moves_v in (rows, True, tile.rows_move_v), (cols, False, tile.cols_move_v):
            block, weight = (in_y, -tile.distortion_weight) if moves_v else (in_x, tile.distortion_weight)
            out[0] = weight * block.gradient(block.geometry.metric, derivative * block.distances[1], of_rows)
            out[1] = tile.gap_weight * block.gradient(block.geometry.kernel, masses, of_rows)
    return tuple(total.astype(np.float64) for total in sums)
