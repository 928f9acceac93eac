"""The metric that a kernel induces."""

from dataclasses import dataclass, replace

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Items, Merged, Rows, merge_copies
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.kernels.bandwidth import EXACT_UP_TO
from mmspace.kernels.base import Kernel, KernelLike, checked_square
from mmspace.kernels.profiles import gap_and_slope
from mmspace.kernels.radial import RadialKernel, kernel_or_default
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.operators.forms import Ambient
from mmspace.metrics.points.readers import Reader, read_dense, read_vectors
from mmspace.metrics.points.sparse_rows import SparseOperator


@dataclass(frozen=True)
class KernelInduced(Metric):
    """The distance between feature vectors, ``sqrt(k(x, x) + k(y, y) - 2 k(x, y))``.

    Parameters
    ----------
    kernel : Kernel or callable, optional
        The default is `MultiscaleGaussian`, whose bandwidth follows the sample, so that the distances do
        not depend on the points' unit.

    See Also
    --------
    Gaussian, Laplace, MultiscaleGaussian : Kernels to give it.
    gmmd : It takes bare points under this metric.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([0, 1e-9], metric=mm.KernelInduced(mm.Gaussian(1))).distances([0], [1])
    array([[1.e-09]])
    """

    kernel: KernelLike | None = None

    def __post_init__(self) -> None:
        kernel_or_default(self.kernel)

    def read(self, name: str, data: object) -> tuple[Reader, Rows]:
        return (read_vectors if isinstance(self.kernel, RadialKernel | None) else read_dense)(name, data)

    def fit(self, points: Rows) -> Operator:
        kernel = kernel_or_default(self.kernel)
        if isinstance(points, Items) and isinstance(kernel, RadialKernel):
            return SparseKernelOperator(points, kernel)
        return KernelOperator(points, kernel.fit(points))


class SparseKernelOperator(Operator):
    """A radial kernel, from the Euclidean distances of sparse rows."""

    obeys_triangle = True

    def __init__(self, points: Items, kernel: RadialKernel) -> None:
        super().__init__(points)
        self._squares = SparseOperator(points, "sqeuclidean")
        unit = float(self._squares.unit**0.5)
        if kernel.bandwidth is None:
            # The distinct rows are in the order of a hash, so the first of them are a fair sample.
            distinct = self.copies().first[:EXACT_UP_TO]
            squares = self._squares.block(distinct, distinct)[np.tri(len(distinct), k=-1, dtype=bool)]
            bandwidth = unit * float(np.median(np.sqrt(squares))) if len(squares) else 1.0
            kernel = replace(kernel, bandwidth=bandwidth)
        self._profile = kernel.profile(unit)
        self.resolved = KernelInduced(kernel)

    def _induced(self, squares: Array) -> Array:
        return np.sqrt(2 * gap_and_slope(squares, self._profile)[0])

    def block(self, rows: Array, cols: Array) -> Array:
        return self._induced(self._squares.block(rows, cols))

    def block_to(self, new_points: Items, cols: Array) -> Array:
        return self._induced(self._squares.block_to(new_points, cols))

    def _find_copies(self) -> Merged:
        return self._squares.copies()


class KernelOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, kernel: Kernel) -> None:
        super().__init__(points)
        self.kernel = kernel
        self.resolved = KernelInduced(kernel)

    @shared_property
    def _scale(self) -> float:
        return float(np.abs(self.kernel.gap(self.points[:1], self.points)).max())

    def block(self, rows: Array, cols: Array) -> Array:
        out = self.block_to(self.points[rows], cols)
        out[rows[:, None] == cols] = 0
        return out

    def block_to(self, new_points: Array, cols: Array) -> Array:
        out = np.empty((len(new_points), len(cols)))
        targets = self.points[cols]

        def fill(rows: slice) -> None:
            for piece in spans(len(cols), 2**16 // (rows.stop - rows.start)):
                gap = self.kernel.gap(new_points[rows], targets[piece])
                np.sqrt(2 * checked_square(gap, self._scale, self.kernel), out=out[rows, piece])

        parallel_map(fill, spans(len(new_points), 128))
        return out

    def _find_copies(self) -> Merged:
        return merge_copies(self.points) if isinstance(self.kernel, RadialKernel) else super()._find_copies()

    def form(self) -> Ambient:
        return Ambient(self.kernel, 1.0)
