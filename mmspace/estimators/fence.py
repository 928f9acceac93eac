"""Which points `FrechetKMeans` marks as outliers under its default metric.

A diffusion brings every point near to some cluster, so the marking goes by Euclidean distances.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.types import Array
from mmspace.clustering.outliers import FAR
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.finders import Finder
from mmspace.neighbours.survey import Skeleton
from mmspace.space import MetricMeasureSpace, SpaceLike, as_new_points

_RANK_FOR_FAR, _RANK_FOR_SHARE = 3, 8
"""A small cluster must not look far from itself, while a ranking of the bulk needs a steadier measure."""
_ROUNDING = 1e-9
"""The share by which a mass or a distance must pass its limit."""


class Fence(NamedTuple):
    """A point is an outlier if its `rank`-th nearest among the members of `finder` is farther than `reach`."""

    X: MetricMeasureSpace
    finder: Finder
    rank: int
    reach: float

    @classmethod
    def around(cls, X: MetricMeasureSpace, kept: Array, outliers: float | str) -> Fence | None:
        """The fence around the points of X at `kept` that the argument `outliers` asks for, if any."""
        if outliers != "auto" and not check_number("outliers, unless it is 'auto',", outliers, 0):
            return None
        copies = X.operator.copies()
        skeleton = Skeleton.of(finder_of(X.operator, copies.first[np.unique(copies.inverse[kept])]))
        rank = _RANK_FOR_FAR if outliers == "auto" else _RANK_FOR_SHARE
        radii = skeleton.finder.nearest(X.operator.indices, rank).distances[:, -1]
        if isinstance(outliers, str):
            reach = max(radii[kept].max(), FAR * skeleton.usual_reach)
        elif outliers < 1:
            order = np.argsort(-radii)
            reach = radii[order[np.argmax(np.cumsum(X.weights[order]) > outliers * (1 + _ROUNDING))]]
        else:
            raise ValueError(f"outliers must be 'auto', or a share of the mass below 1; got {outliers!r}.")
        return cls(X, skeleton.finder, rank, float(reach) * (1 + _ROUNDING))

    def excludes(self, points: SpaceLike) -> Array:
        """A mask of the outliers among some points."""
        new = as_new_points("X", points, self.X)
        return self.finder.nearest(new, self.rank).distances[:, -1] > self.reach
