"""Rigid motions between two centred samples in one R^d, and local ways to improve them."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.numerics.rows import representatives
from mmspace._runtime.threads import parallel_map, row_spans, threaded_product
from mmspace._runtime.types import Array
from mmspace.matching.chart import Nearest
from mmspace.matching.models.maps import polar
from mmspace.matching.training.batches import Sample

_ICP_SIZE, _ICP_ROUNDS = 1024, 30
"""The most points of X that iterative closest points moves, and its most rounds."""
_ICP_PROGRESS, _ICP_EXACT = 0.98, 1e-28
"""Closest points stop unless the median squared error falls by this factor, or once it is only rounding."""

_CAUCHY_WIDTH = 4
"""A partner at this many times the median squared error counts half."""

_FLAT = 1e-12
"""An axis with this share of the largest variance has none but rounding."""

_LEAST_EXPONENT = -30
"""Kernel values below e to this power are negligible, and slow to compute."""

_PER_RADIAN, _PER_SHIFT, _LOSS_SIZE, _LEAST_OVERLAP = 10, 30, 4e3, 1e-6
"""The units of L-BFGS's variables and loss, in which its first step and `_LBFGS` suit any kernel."""

_LBFGS = {"maxls": 5, "ftol": 1e-3, "gtol": 0.02}


class Motion(NamedTuple):
    """The map ``x @ rotation + shift``. The rotation may reflect."""

    rotation: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.rotation + self.shift


def procrustes(x: Array, y: Array, weights: Array) -> Motion:
    """The motion that takes each row of `x` nearest to that of `y`, in least squares."""
    x_mean, y_mean = weights @ x / weights.sum(), weights @ y / weights.sum()
    rotation = polar(threaded_product((x - x_mean).T * weights, y - y_mean))
    return Motion(rotation, y_mean - x_mean @ rotation)


def spread(points: Array, weights: Array) -> float:
    """The root-mean-square distance from the mean."""
    weights = weights / weights.sum()
    return float(np.sqrt(weights @ ((points - weights @ points) ** 2).sum(axis=1)))


def within_span(motion: Motion, x: Sample, y: Sample) -> Motion:
    """The nearest motion that keeps X in any flat that holds Y, out of which a descent's rounding may tilt it."""
    centre = y.weights @ y.points
    variances, axes = np.linalg.eigh((y.points - centre).T * y.weights @ (y.points - centre))
    flat = axes[:, variances > _FLAT * variances[-1]]
    if not np.linalg.matrix_rank(x.points) <= flat.shape[1] < len(axes):
        return motion
    return procrustes(x.points, centre + (motion(x.points) - centre) @ flat @ flat.T, x.weights)


class ClosestPoints:
    """Iterative closest points (ICP) with Cauchy weights. It is exact when Y holds the very points of X."""

    def __init__(self, x: Sample, y: Array) -> None:
        chosen, self._masses = representatives(*x, _ICP_SIZE)
        self._x, self._y = x.points[chosen], y
        self._nearest = Nearest(y)

    def refine(self, motion: Motion) -> tuple[Motion, float]:
        """A motion, and the factor by which X is to be scaled first. Points without a near partner count little."""
        last, scale = np.inf, 1.0
        for _ in range(_ICP_ROUNDS):
            images = motion(scale * self._x)
            partners = self._y[self._nearest(images)]
            squares = ((images - partners) ** 2).sum(axis=1)
            typical = np.median(squares)
            if not _ICP_EXACT < typical < _ICP_PROGRESS * last:
                break
            last = typical
            weights = self._masses / (1 + squares / (_CAUCHY_WIDTH * typical))
            scale = spread(partners, weights) / (spread(self._x, weights) or np.inf) or 1.0
            motion = procrustes(scale * self._x, partners, weights)
        return motion, scale


class Overlap:
    """The part of the squared MMD that a motion changes, under the kernel ``exp(-rate r**2 / 2)``."""

    def __init__(self, x: Sample, y: Sample, rate: float) -> None:
        self._x, self._a = x
        self._rate = rate
        ones = np.ones(len(y.points))
        # With rows (x, |x|^2, 1) on its left, this gives the kernel's exponents in one product.
        targets = np.vstack([y.points.T, -ones / 2, -(y.points**2).sum(axis=1) / 2])
        self._targets = (rate * targets).astype(np.float32)
        self._moments = (np.column_stack([y.points, ones]) * y.weights[:, None]).astype(np.float32)

    def _cost_and_gradient(self, moved: Array) -> tuple[float, Array]:
        """Minus the mean kernel value between the two samples, and its gradient in the moved points."""
        sources = np.column_stack([moved, (moved**2).sum(axis=1), np.ones(len(moved))]).astype(np.float32)

        def strip(rows: slice) -> Array:
            exponents = sources[rows] @ self._targets
            return (
                np.exp(np.clip(exponents, _LEAST_EXPONENT, 0, out=exponents), out=exponents) @ self._moments
            )

        sums = np.concatenate(parallel_map(strip, row_spans(len(moved), len(self._moments))))
        return -self._a @ sums[:, -1], self._rate * self._a[:, None] * (moved * sums[:, -1:] - sums[:, :-1])

    def refine(self, motion: Motion, max_iter: int) -> Motion:
        """Descend by L-BFGS over the shift and the Cayley transform of a skew matrix."""
        from scipy.optimize import minimize

        dim = len(motion.shift)
        start = motion(self._x)
        identity, upper = np.eye(dim), np.triu_indices(dim, 1)

        def unpack(z: Array) -> tuple[Array, Array]:
            skew = np.zeros((dim, dim))
            skew[upper] = z[dim:] / _PER_RADIAN
            return np.linalg.inv(identity - skew + skew.T), z[:dim] / _PER_SHIFT

        def loss(z: Array) -> tuple[float, Array]:
            inverse, shift = unpack(z)
            cost, gradient = self._cost_and_gradient(start @ (2 * inverse - identity) + shift)
            in_skew = 2 * inverse.T @ (start.T @ gradient) @ inverse.T
            in_z = np.concatenate(
                [gradient.sum(axis=0) / _PER_SHIFT, (in_skew - in_skew.T)[upper] / _PER_RADIAN]
            )
            return gain * (cost - offset), gain * in_z

        offset = self._cost_and_gradient(start)[0]
        gain = _LOSS_SIZE / max(-offset, _LEAST_OVERLAP)
        options = {"maxiter": max_iter, "maxfun": 2 * max_iter, **_LBFGS}
        found = minimize(loss, np.zeros(dim + len(upper[0])), jac=True, method="L-BFGS-B", options=options)
        inverse, shift = unpack(found.x)
        turn = 2 * inverse - identity
        return Motion(motion.rotation @ turn, motion.shift @ turn + shift)
