"""The Euclidean metric."""

from dataclasses import dataclass

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Items, Merged, Rows, merge_copies
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import TIE, Array
from mmspace.kernels.squared import BLAS_DIM, Targets, extent_exponent, halved
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.operators.forms import Ambient
from mmspace.metrics.points.readers import Reader, read_vectors
from mmspace.metrics.points.sparse_rows import SparseOperator
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.finders import TREE_DIM

_TREE_CENTRES = 512
"""From ``_TREE_CENTRES * 2**dim`` centres, a k-d tree finds the nearest sooner than measuring to all."""

_MOST_TIES = 6
"""A point with so many equally near centres is measured against all."""


@dataclass(frozen=True)
class Euclidean(Metric):
    """The straight-line distance. It keeps its relative accuracy at any offset and in any unit.

    See Also
    --------
    KernelInduced : A distance that does not depend on the points' unit.
    Isomap, Fermat, Diffusion : Distances that follow the shape of the sample.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([[0, 0], [3, 4]], metric=mm.Euclidean()).distances([0])
    array([[0., 5.]])
    """

    def read(self, name: str, data: object) -> tuple[Reader, Rows]:
        return read_vectors(name, data)

    def fit(self, points: Rows) -> Operator:
        return SparseOperator(points, "euclidean") if isinstance(points, Items) else EuclideanOperator(points)


class EuclideanOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array) -> None:
        super().__init__(points)
        self.unit = Unit(exponent=extent_exponent(points))
        self._scaled = self._rescale(points)

    def _rescale(self, points: Array) -> Array:
        """Points in the operator's unit."""
        return halved(points.copy(), self.unit.exponent)

    @shared_property
    def _everything(self) -> Targets:
        return Targets(self._scaled)

    def _targets(self, cols: Array) -> Targets:
        return self._everything if cols is self.indices else Targets(self._scaled.take(cols, axis=0))

    def block(self, rows: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self._scaled.take(rows, axis=0))

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self._targets(cols).distances(self._rescale(new_points))

    def nearest(self, centers: Array, new_points: Array | None = None) -> tuple[Array, Array]:
        dim = self.points.shape[1]
        if dim > TREE_DIM or len(centers) < _TREE_CENTRES * 2**dim:
            return super().nearest(centers, new_points)
        points = self.points if new_points is None else new_points
        distances, positions = finder_of(self, centers).nearest(points, _MOST_TIES)
        ties = distances <= distances[:, :1] * (1 + TIE)
        labels = np.where(ties, positions, len(centers)).min(axis=1)
        if (crowded := ties[:, -1]).any():
            labels[crowded] = super().nearest(centers, points[crowded])[0]
        return labels, distances[:, 0].copy()

    def matrix_of(self, kept: Array) -> Array:
        return super().matrix_of(kept) if self.points.shape[1] > BLAS_DIM else self.block(kept, kept)

    def coordinates(self) -> Array:
        return self._scaled.copy()

    def _find_copies(self) -> Merged:
        return merge_copies(self.points)

    def form(self) -> Ambient:
        return Ambient(None, 1.0, self.unit.exponent)
