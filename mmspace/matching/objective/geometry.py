"""What the pair passes need to know about a space, and how they lay out its points.

The n points of X and the m points of Y form one list of n + m *couples*. Couple i has a position ``u[:, i]``
in X and a position ``v[:, i]`` in Y: first come the couples (x, f(x)), then the couples (g(y), y). Every
term of the objective is a sum over pairs of couples, so one pass over the pairs gives them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmspace._runtime.gpu.device import on_device, to_host
from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel
from mmspace.kernels.profiles import Profile

LANES = 16
"""Each half of the list is padded with massless couples to a multiple of this, the widest vector."""


@dataclass(frozen=True, eq=False)
class UserGap:
    """The gap of a user's kernel, which takes the points ``centre + unit * coordinates``."""

    kernel: Kernel
    centre: Array
    unit: float

    def __call__(self, a: Array, b: Array) -> Array:
        a, b = (self.centre + self.unit * side.T.astype(np.float64) for side in (a, b))
        return self.kernel.gap(a, b)


class Geometry(NamedTuple):
    """The distance is ``gain * sqrt(2 metric)``, or ``gain * 2 metric`` if `squared`.

    `metric` and `kernel` are gaps, as in `mmspace.kernels.profiles`.
    """

    metric: Profile | UserGap
    kernel: Profile | UserGap
    gain: float
    squared: bool


class Tile(NamedTuple):
    """A rectangle of pairs. On the diagonal, only the pairs with i < j count.

    The gradient is that of ``distortion_weight * distortion + gap_weight * gap`` in the mapped positions:
    v for a couple of the first half, and u for one of the second. The distortion is the sum of
    ``|d_X - d_Y| ** exponent``, and its gradient is taken over the exponent.
    """

    row_start: int
    row_stop: int
    col_start: int
    col_stop: int
    rows_move_v: bool
    cols_move_v: bool
    distortion_weight: float
    gap_weight: float
    exponent: float


class Couples:
    """Buffers for the couples, one array a dimension. `x`, `fx`, `gy`, `y`, `a` and `b` are views to fill."""

    def __init__(self, n: int, m: int, x_dim: int, y_dim: int, like: Array) -> None:
        self.split = -(-n // LANES) * LANES
        self.size = self.split + -(-m // LANES) * LANES
        self.first, self.second = slice(0, n), slice(self.split, self.split + m)
        self.u = np.zeros_like(like, shape=(x_dim, self.size), order="C")
        self.v = np.zeros_like(like, shape=(y_dim, self.size), order="C")
        self.w = np.zeros_like(like, shape=self.size)
        self.x, self.gy = self.u[:, self.first], self.u[:, self.second]
        self.fx, self.y = self.v[:, self.first], self.v[:, self.second]
        self.a, self.b = self.w[self.first], self.w[self.second]
        self.true_distances: list[Callable[[slice | Array, slice | Array], Array] | None] = [None, None]
        """For a space whose coordinates only approximate it, its own distances between couples."""

    def on_host(self) -> Couples:
        parts = self.x.T, self.a, self.y.T, self.b, self.fx.T, self.gy.T
        return Couples.of(*map(to_host, parts)) if on_device(self.w) else self

    @classmethod
    def of(cls, x: Array, a: Array, y: Array, b: Array, fx: Array, gy: Array) -> Couples:
        """From arrays with one row a point, in the precision of `x`."""
        couples = cls(len(x), len(y), x.shape[1], y.shape[1], x)
        couples.x[:], couples.y[:], couples.fx[:], couples.gy[:] = x.T, y.T, fx.T, gy.T
        couples.a[:], couples.b[:] = a, b
        return couples
