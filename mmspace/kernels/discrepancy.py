"""The maximum mean discrepancy between two weighted samples."""

import math
from typing import Any

import numpy as np

from mmspace._runtime.device import device_entries, on_device, place, uses_cuda
from mmspace._runtime.inputs import as_new_points, as_points, as_weights, column_names
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.rows import merge_copies
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel, KernelLike, checked_square
from mmspace.kernels.radial import check_device_kernel, kernel_or_default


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
        Points in one R^d, or spaces, whose points and weights are then used.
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
    cuda = uses_cuda(device, x, y)
    (x, x_weights), (y, y_weights) = _unpack(x, x_weights), _unpack(y, y_weights)
    columns, x = column_names(x), as_points("x", x)
    y = as_new_points("y", y, x.shape[1], columns)
    if not len(y):
        raise ValueError("y has no rows; give at least one.")
    a, b = as_weights("x_weights", x_weights, len(x)), as_weights("y_weights", y_weights, len(y))
    pooled = np.concatenate([x[a > 0], y[b > 0]])
    merged = merge_copies(pooled)
    # Shared points cancel here, exactly, rather than under the root.
    points, signed = pooled[merged.first], merged.total(np.concatenate([a[a > 0], -b[b > 0]]))
    fitted = kernel_or_default(kernel).fit(points)
    if cuda:
        check_device_kernel(fitted)
    return signed_norm(place(points, cuda), place(signed, cuda), fitted, progress)


def _unpack(data: Any, weights: Any) -> tuple[Any, Any]:
    if hasattr(data, "pushforward"):
        return data.points, data.weights if weights is None else weights
    return data, weights


def signed_norm(points: Array, signed: Array, kernel: Kernel, progress: bool | None = False) -> float:
    """``sqrt(s' K s)`` for masses s that sum to 0, for which it equals ``sqrt(-s' gap s)``."""
    cuda = on_device(points)
    height, width = (math.isqrt(device_entries(32)),) * 2 if cuda else (128, 512)

    def strip(rows: slice) -> tuple[float, float]:
        total = scale = 0.0
        for cols in [rows, *spans(len(points), width, rows.stop)]:
            gap = kernel.gap(points[rows], points[cols])
            total -= (1 if cols is rows else 2) * float(signed[rows] @ gap @ signed[cols])
            scale = max(scale, float(np.abs(gap[0]).max()))
        bar.update((rows.stop - rows.start) * (2 * len(points) - rows.stop - rows.start))
        return total, scale

    with serial_blas(), progress_bar(len(points) ** 2, "mmd", progress) as bar:
        totals, scales = zip(*parallel_map(strip, spans(len(points), height), threaded=not cuda))
    return float(np.sqrt(checked_square(sum(totals), max(scales), kernel)))
