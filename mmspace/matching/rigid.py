"""Rigid motions between two centred samples in one R^d, and local ways to improve them."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.rows import representatives
from mmspace._runtime.threads import parallel_map, row_spans, threaded_product
from mmspace._runtime.types import Array
from mmspace.matching.chart import Nearest
from mmspace.matching.models.maps import polar
from mmspace.matching.training.batches import Sample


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


class ClosestPoints:
    """Iterated closest points, which is exact when Y holds the very points of X."""

    def __init__(self, x: Sample, y: Array) -> None:
        chosen, self._masses = representatives(*x, 1024)
        self._x, self._y, self._nearest = x.points[chosen], y, Nearest(y)

    def refine(self, motion: Motion) -> tuple[Motion, float]:
        """A motion, and the factor by which X is to be scaled first. Points without a near partner count little."""
        last, scale = np.inf, 1.0
        for _ in range(30):
            partners = self._y[self._nearest(images := motion(scale * self._x))]
            squares = ((images - partners) ** 2).sum(axis=1)
            if not 1e-28 < (typical := np.median(squares)) < 0.98 * last:
                break
            last, weights = typical, self._masses / (1 + squares / (4 * typical))
            scale = spread(partners, weights) / (spread(self._x, weights) or np.inf) or 1.0
            motion = procrustes(scale * self._x, partners, weights)
        return motion, scale


class Overlap:
    """The part of the squared MMD that a motion changes, under the kernel ``exp(-rate r**2 / 2)``."""

    def __init__(self, x: Sample, y: Sample, rate: float) -> None:
        (self._x, self._a), self._rate, ones = x, rate, np.ones(len(y.points))
        self._targets = (rate * np.vstack([y.points.T, -ones / 2, -(y.points**2).sum(axis=1) / 2])).astype(
            np.float32
        )
        self._moments = (np.column_stack([y.points, ones]) * y.weights[:, None]).astype(np.float32)

    def _cost_and_pull(self, moved: Array) -> tuple[float, Array]:
        """Minus the mean kernel value between the two samples, and its gradient in the moved points."""
        sources = np.column_stack([moved, (moved**2).sum(axis=1), np.ones(len(moved))]).astype(np.float32)

        def strip(rows: slice) -> Array:
            exponents = sources[rows] @ self._targets
            return np.exp(np.clip(exponents, -30, 0, out=exponents), out=exponents) @ self._moments

        sums = np.concatenate(parallel_map(strip, row_spans(len(moved), len(self._moments))))
        return -self._a @ sums[:, -1], self._rate * self._a[:, None] * (moved * sums[:, -1:] - sums[:, :-1])

    def refine(self, motion: Motion, max_iter: int) -> Motion:
        """Descend by L-BFGS over the shift and the Cayley transform of a skew matrix."""
        from scipy.optimize import minimize

        dim = len(motion.shift)
        start, identity, upper = motion(self._x), np.eye(dim), np.triu_indices(dim, 1)

        def unpack(z: Array) -> tuple[Array, Array]:
            skew = np.zeros((dim, dim))
            skew[upper] = z[dim:] / 10
            return np.linalg.inv(identity - skew + skew.T), z[:dim] / 30

        def loss(z: Array) -> tuple[float, Array]:
            inverse, shift = unpack(z)
            cost, pull = self._cost_and_pull(start @ (2 * inverse - identity) + shift)
            turn = 2 * inverse.T @ (start.T @ pull) @ inverse.T
            return gain * (cost - offset), gain * np.concatenate(
                [pull.sum(axis=0) / 30, (turn - turn.T)[upper] / 10]
            )

        # In these units, L-BFGS's first step and its tolerances suit any kernel.
        offset = self._cost_and_pull(start)[0]
        gain = 4e3 / max(-offset, 1e-6)
        options = {"maxiter": max_iter, "maxfun": 2 * max_iter, "maxls": 5, "ftol": 1e-3, "gtol": 0.02}
        found = minimize(loss, np.zeros(dim + len(upper[0])), jac=True, method="L-BFGS-B", options=options)
        inverse, shift = unpack(found.x)
        turn = 2 * inverse - identity
        return Motion(motion.rotation @ turn, motion.shift @ turn + shift)
