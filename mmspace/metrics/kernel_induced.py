"""The metric that a kernel induces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel, KernelLike, checked_square
from mmspace.kernels.radial import kernel_or_default
from mmspace.metrics.base import Ambient, Metric, Operator


@dataclass(frozen=True)
class KernelInduced(Metric):
    """The distance between feature vectors, ``sqrt(k(x, x) + k(y, y) - 2 k(x, y))``.

    Parameters
    ----------
    kernel
        The default is `MultiscaleGaussian`, whose bandwidth follows the sample, so that the distances do
        not depend on the points' unit.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([0, 1e-9], metric=mm.KernelInduced(mm.Gaussian(1))).distances([0], [1])
    array([[1.e-09]])
    """

    kernel: KernelLike | None = None

    def __post_init__(self) -> None:
        kernel_or_default(self.kernel)

    def fit(self, points: Array) -> "KernelOperator":
        return KernelOperator(points, kernel_or_default(self.kernel).fit(points))


class KernelOperator(Operator):
    obeys_triangle = True

    def __init__(self, points: Array, kernel: Kernel) -> None:
        super().__init__(points)
        self.kernel = kernel
        self.resolved = KernelInduced(kernel)

    @cached_property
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

    def ambient(self) -> Ambient:
        return Ambient(self.kernel, 1.0)
