"""Several samples as measures on their pooled points, or on a few that stand for those."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.numerics.rows import merge_copies
from mmspace._runtime.reading.inputs import Columns, as_new_points, as_points, column_names
from mmspace._runtime.types import Array
from mmspace.medoids.local.search import quick_centers
from mmspace.metrics.base import Operator


class Pool(NamedTuple):
    """Sample s holds the ``points[members[s]]``."""

    points: Array
    columns: Columns
    members: list[Array]

    @classmethod
    def of(cls, samples: Any) -> Pool:
        is_sequence = not hasattr(samples, "keys") and np.iterable(samples)
        if is_sequence:
            samples = list(samples)
        if not is_sequence or not samples:
            raise ValueError(
                f"samples must be a list of at least one array of points; got {type(samples).__name__}."
            )
        dim, columns = as_points("samples[0]", samples[0]).shape[1], column_names(samples[0])
        arrays = [as_new_points(f"samples[{s}]", sample, dim, columns) for s, sample in enumerate(samples)]
        sizes = [len(array) for array in arrays]
        if not all(sizes):
            raise ValueError(f"samples[{sizes.index(0)}] has no points; give at least one.")
        points = np.concatenate(arrays)
        first, inverse = merge_copies(points)
        return cls(points[first], columns, np.split(inverse, np.cumsum(sizes)[:-1]))

    @property
    def rows(self) -> sparse.csr_array:
        """How often each sample holds each point."""
        starts = np.cumsum([0, *map(len, self.members)])
        return sparse.csr_array(
            (np.ones(starts[-1]), np.concatenate(self.members), starts),
            shape=(len(self.members), len(self.points)),
        )

    @property
    def masses(self) -> Array:
        """The sum of the samples' measures."""
        return (1 / np.array([len(members) for members in self.members])) @ self.rows

    def quantized(self, ground: Operator, size: int, p: float) -> tuple[Array, Pool, float]:
        """The points kept, the samples moved to the nearest of those, and the farthest that one moves in W_p."""
        centers = quick_centers(ground, self.masses / len(self.members), size, p, np.random.default_rng(0))
        labels, distances = ground.nearest(centers)
        error = max(
            power_mean(distances[members], np.full(len(members), 1 / len(members)), p)
            for members in self.members
        )
        moved = Pool(self.points[centers], self.columns, [labels[members] for members in self.members])
        return centers, moved, ground.unit.number(error)
