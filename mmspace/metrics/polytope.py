"""The norm whose unit ball is a given polytope."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator


@dataclass(frozen=True, eq=False)
class PolytopeNorm(Metric):
    """The distance ``max |a . (x - y)|`` over the rows a of `facets`."""

    facets: Array = field(repr=False)

    @classmethod
    def around(cls, vertices: Array) -> PolytopeNorm:
        """The norm whose unit ball is the convex hull of these points and their opposites."""
        size = np.abs(vertices).max()
        if vertices.shape[1] == 1:
            return cls(np.array([[1 / size]]))
        planes = ConvexHull(np.vstack([vertices, -vertices]) / size).equations
        return cls(planes[:, :-1] / planes[:, -1:] / size)

    def of(self, vectors: Array) -> Array:
        return np.abs(vectors @ self.facets.T).max(axis=1)

    def fit(self, points: Array) -> Operator:
        return _PolytopeOperator(points, self.facets)


class _PolytopeOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, facets: Array) -> None:
        super().__init__(points)
        self._facets, self._heights = facets, points @ facets.T

    def block(self, rows: Array, cols: Array) -> Array:
        return cdist(self._heights[rows], self._heights[cols], "chebyshev")

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return cdist(new_points @ self._facets.T, self._heights[cols], "chebyshev")
