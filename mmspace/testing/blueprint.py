"""A small space as plain arrays, from which near and similar spaces are made."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import Array
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.queries.sets import ambient_of
from mmspace.space import MetricMeasureSpace


def symmetric(n: int, values: Array) -> Array:
    """The (..., n, n) matrices with a zero diagonal whose lower triangles are the last axis of `values`."""
    lower = np.zeros((*np.shape(values)[:-1], n, n))
    rows, cols = np.tril_indices(n, -1)
    lower[..., rows, cols] = values
    return lower + lower.swapaxes(-1, -2)


def _is_plain_euclidean(space: MetricMeasureSpace) -> bool:
    ambient = ambient_of(space.operator)
    return isinstance(space.metric, Euclidean) and ambient is not None and ambient.factor == 1


class Blueprint(NamedTuple):
    """`data` holds coordinates if the space `is_euclidean`, and otherwise its distances."""

    data: Array
    weights: Array
    is_euclidean: bool

    @classmethod
    def of(cls, space: MetricMeasureSpace) -> Blueprint:
        if _is_plain_euclidean(space):
            return cls(space.operator.points, space.weights, True)
        return cls(space.distances(), space.weights, False)

    def build(self) -> MetricMeasureSpace:
        if self.is_euclidean:
            return MetricMeasureSpace(self.data, "euclidean", self.weights)
        return MetricMeasureSpace.from_matrix(self.data, self.weights)

    def code(self) -> str:
        """Python for `build`, given ``import mmspace as mm``."""
        weights = f", weights={self.weights.tolist()}" if np.ptp(self.weights) else ""
        if self.is_euclidean:
            return f"mm.MetricMeasureSpace({self.data.tolist()}, 'euclidean'{weights})"
        return f"mm.MetricMeasureSpace.from_matrix({self.data.tolist()}{weights})"

    def take(self, indices: Array) -> Blueprint:
        data = self.data[indices] if self.is_euclidean else self.data[np.ix_(indices, indices)]
        return Blueprint(data, self.weights[indices], self.is_euclidean)

    def scaled(self, factor: float) -> Blueprint:
        """Unlike a space's `scaled`, this moves the points."""
        return self._replace(data=factor * self.data)

    def shaken(self, eps: float, seed: int) -> Blueprint:
        """Each distance changes by at most eps. One seed gives one direction, whatever eps is."""
        rng, n = np.random.default_rng(seed), len(self.data)
        if self.is_euclidean:
            steps = rng.choice([-1, -0.5, 0.5, 1], self.data.shape) / self.data.shape[1] ** 0.5
            return self._replace(data=self.data + eps / 2 * steps)
        # Any additions between eps / 2 and eps form a metric themselves.
        additions = symmetric(n, rng.choice([0.5, 0.75, 1], n * (n - 1) // 2))
        return self._replace(data=self.data + eps * additions)

    def split(self, atoms: Array, eps: float, seed: int) -> Blueprint:
        """Each of `atoms` gives half its mass to a new point within eps of it. The others do not move."""
        n = len(self.data)
        weights = np.append(self.weights, self.weights[atoms] / 2)
        weights[atoms] /= 2
        if self.is_euclidean:
            return Blueprint(np.vstack([self.data, self.shaken(2 * eps, seed).data[atoms]]), weights, True)
        is_new = np.arange(len(weights)) >= n
        doubled = self.take(np.append(np.arange(n), atoms)).data
        return Blueprint(doubled + eps * (is_new[:, None] != is_new), weights, False)
