"""The maximum mean discrepancy between two weighted samples."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mmspace._runtime.device import device_entries, on_device, on_their_gpu, place, uses_cuda, weighted_sum
from mmspace._runtime.inputs import plain
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.rows import Items, Rows, joined, merge_copies
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import TIE, Array
from mmspace.gromov.measurements.isometry import check_isometry
from mmspace.kernels.base import Kernel, KernelLike, checked_square
from mmspace.kernels.radial import RadialKernel, check_device_kernel, kernel_or_default
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.readers import Coordinates, SparseCoordinates
from mmspace.metrics.view import unviewed
from mmspace.space import MetricMeasureSpace, as_masses, as_new_points, as_space


@on_their_gpu
def mmd(
    x: Any,
    y: Any,
    kernel: KernelLike | None = None,
    *,
    x_weights: Any = None,
    y_weights: Any = None,
    device: str | None = None,
    progress: bool | None = None,
) -> float:
    """The maximum mean discrepancy ``sqrt(s' K s)``, where s is the difference of the two measures.

    This is the exact distance between the two empirical measures (the V-statistic), not its square.
    It takes O(n + m) memory.

    Parameters
    ----------
    x, y
        Points in one R^d, or spaces, whose points and weights are then used. Spaces without coordinates must
        share their metric, and the kernel acts on its `coordinates`, as in `ubgm`.
    kernel
        The default is `MultiscaleGaussian`. A free bandwidth is fitted to the pooled points.
    x_weights, y_weights
        Masses of any positive sum. The default is a space's own, or else uniform.
    device
        ``"cpu"`` or ``"cuda"``. By default it is where the points are.
    progress
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.mmd([0, 1], [1, 0])
    0.0
    >>> round(mm.mmd([0], [1], kernel=mm.Laplace(1)) ** 2, 6)  # 2 - 2 / e
    1.264241
    """
    cuda, chosen = uses_cuda(device, x, y), kernel_or_default(kernel)
    X, Y = as_space("x", x), y
    if isinstance(X.reader, Coordinates) and X.reader.dim > 1 and np.shape(plain(y)) == (X.reader.dim,):
        Y = X.reader.read("y", y)  # One point.
    Y = as_space("y", Y)
    a, b = (
        Z.weights if own is None else as_masses(name, own, Z)
        for name, own, Z in (("x_weights", x_weights, X), ("y_weights", y_weights, Y))
    )
    first, second = _in_one_place(X, Y)
    pooled = joined([first[np.flatnonzero(a)], second[np.flatnonzero(b)]])
    merged = merge_copies(pooled)
    # Shared points cancel here, exactly, rather than under the root.
    points, signed = pooled[merged.first], merged.total(np.concatenate([a[a > 0], -b[b > 0]]))
    if isinstance(points, Items):
        if not isinstance(chosen, RadialKernel):
            raise ValueError(
                f"Wide sparse rows take only the built-in kernels; got {chosen!r}. Pass their toarray()."
            )
        operator = KernelInduced(chosen).fit(points)
        return _signed_norm(
            lambda i, j: operator.block(operator.indices[i], operator.indices[j]) ** 2 / 2,
            signed,
            chosen,
            progress,
        )
    fitted = chosen.fit(points)
    if cuda:
        check_device_kernel(fitted)
    points = place(points, cuda)
    return _signed_norm(lambda i, j: fitted.gap(points[i], points[j]), place(signed, cuda), fitted, progress)


def _in_one_place(X: MetricMeasureSpace, Y: MetricMeasureSpace) -> tuple[Rows, Rows]:
    """The points of both, in the same coordinates."""
    if all(isinstance(Z.reader, Coordinates | SparseCoordinates) for Z in (X, Y)):
        return X.operator.points, as_new_points("y", Y, X)
    (x, in_x), (y, in_y) = unviewed(X.operator), unviewed(Y.operator)
    if x is y and X.operator.unit == Y.operator.unit:
        coordinates = X.operator.unit.convert(x.coordinates())
        return coordinates[in_x], coordinates[in_y]
    with contextlib.suppress(ValueError):
        if (h := check_isometry(Y, X)).distortion <= TIE * X.diameter():
            return (coordinates := X.coordinates()), coordinates[h.h]
    raise ValueError(
        "mmd compares two measures on one space, but x and y have no coordinates in common, nor one metric. Make both "
        "from one space by with_weights or subspace, or compare different spaces by gmmd or gromov_wasserstein."
    )


def _signed_norm(
    gaps: Callable[[slice, slice], Array], signed: Array, kernel: Kernel, progress: bool | None
) -> float:
    """``sqrt(s' K s)`` for masses s that sum to 0, for which it equals ``sqrt(-s' gap s)``."""
    cuda = on_device(signed)
    height, width = (math.isqrt(device_entries(32)),) * 2 if cuda else (128, 512)

    def strip(rows: slice) -> tuple[float, float]:
        total = scale = 0.0
        for cols in [rows, *spans(len(signed), width, rows.stop)]:
            gap = gaps(rows, cols)
            total -= (1 if cols is rows else 2) * weighted_sum(signed[rows], gap, signed[cols])
            scale = max(scale, float(np.abs(gap[0]).max()))
        bar.update((rows.stop - rows.start) * (2 * len(signed) - rows.stop - rows.start))
        return total, scale

    with serial_blas(), progress_bar(len(signed) ** 2, "mmd", progress) as bar:
        totals, scales = zip(*parallel_map(strip, spans(len(signed), height), threaded=not cuda))
    return float(np.sqrt(checked_square(sum(totals), max(scales), kernel)))
