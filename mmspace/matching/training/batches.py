"""Stratified samples of a measure."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.numerics.rows import stratified
from mmspace._runtime.types import Array
from mmspace.matching.chart import Chart


class Sample(NamedTuple):
    points: Array
    weights: Array


class Sampler:
    """A chart's support, ordered so that near points are near in the list.

    Drawing one point from each run of equal mass then covers the space evenly. The MMD between two such
    batches is far less noisy than between independent draws, and weights need no further handling.
    """

    def __init__(self, chart: Chart, measure: tuple[Array, Array] | None = None) -> None:
        indices, weights = measure or chart.support
        order = KDTree(chart.coordinates[indices], leafsize=2).indices
        self.whole = Sample(chart.coordinates[indices[order]], weights[order])
        self._cumulative = np.cumsum(self.whole.weights)

    def __len__(self) -> int:
        return len(self._cumulative)

    def draw(self, size: int, count: int, rng: np.random.Generator) -> Array:
        """The indices of `count` batches, whose points weigh alike."""
        return stratified(self._cumulative, size, rng.random((count, size)))

    def fixed(self, size: int) -> Sample:
        """The whole measure, or a repeatable sample of it if it has more than `size` points."""
        if len(self) <= size:
            return self.whole
        picks, counts = np.unique(self.draw(size, 1, np.random.default_rng(0)), return_counts=True)
        return Sample(self.whole.points[picks], counts / size)
