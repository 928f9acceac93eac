"""The maximum mean discrepancy between two weighted samples."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from mmspace._runtime.gpu.device import (
    device_entries,
    on_device,
    on_their_gpu,
    place,
    uses_cuda,
    weighted_sum,
)
from mmspace._runtime.numerics.rows import Items, Rows, joined, merge_copies
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.inputs import plain
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import TIE, Array, Weights
from mmspace.gromov.measurements.isometry import check_isometry
from mmspace.kernels.base import Kernel, KernelLike, checked_square
from mmspace.kernels.radial import RadialKernel, check_device_kernel, kernel_or_default
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.operators.view import unviewed
from mmspace.metrics.points.readers import Coordinates, SparseCoordinates
from mmspace.space import MetricMeasureSpace, SpaceLike, as_masses, as_new_points, as_space

_TILE = 128, 512
"""The rows and columns of a block that stays in the cache."""

_BYTES_A_PAIR = 32


@on_their_gpu
def mmd(
    x: SpaceLike,
    y: SpaceLike,
    kernel: KernelLike | None = None,
    *,
    x_weights: Weights = None,
    y_weights: Weights = None,
    device: str | None = None,
    progress: bool | None = None,
) -> float:
    """The maximum mean discrepancy ``sqrt(s' K s)``, where s is the difference of the two measures.

    This is the exact distance between the two empirical measures (the V-statistic), not its square.
    It takes O(n + m) memory.

    Parameters
    ----------
    x, y : array_like of shapes (n, d) and (m, d), or MetricMeasureSpace
        Points in one R^d, or spaces, whose points and weights are then used. Spaces without coordinates must
        share their metric, and the kernel acts on its `coordinates`, as in `ubgm`.
    kernel : Kernel or callable, optional
        The default is `MultiscaleGaussian`. A free bandwidth is fitted to the pooled points.
    x_weights, y_weights : array_like of shapes (n,) and (m,), or mapping, optional
        Masses of any positive sum. The default is a space's own, or else uniform.
    device : {"cpu", "cuda"}, optional
        Where to compute. By default it is where the points are.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    float
        The discrepancy, which is 0 for equal measures.

    See Also
    --------
    gmmd : Compares measures on different spaces.

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola, "A Kernel Two-Sample Test", 2012.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.mmd([0, 1], [1, 0])
    0.0
    >>> round(mm.mmd([0], [1], kernel=mm.Laplace(1)) ** 2, 6)  # 2 - 2 / e
    1.264241
    """
    cuda = uses_cuda(device, x, y)
    chosen = kernel_or_default(kernel)
    X = as_space("x", x)
    is_one_point = (
        isinstance(X.reader, Coordinates) and X.reader.dim > 1 and np.shape(plain(y)) == (X.reader.dim,)
    )
    Y = as_space("y", X.reader.read("y", y) if is_one_point else y)
    a = X.weights if x_weights is None else as_masses("x_weights", x_weights, X)
    b = Y.weights if y_weights is None else as_masses("y_weights", y_weights, Y)
    first, second = _in_one_place(X, Y)
    pooled = joined([first[np.flatnonzero(a)], second[np.flatnonzero(b)]])
    merged = merge_copies(pooled)
    # Shared points cancel here, exactly, rather than under the root.
    points = pooled[merged.first]
    signed = merged.total(np.concatenate([a[a > 0], -b[b > 0]]))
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
            coordinates = X.coordinates()
            return coordinates, coordinates[h.h]
    raise ValueError(
        "mmd compares two measures on one space, but x and y have no coordinates in common, nor one metric. Make both "
        "from one space by with_weights or subspace, or compare different spaces by gmmd or gromov_wasserstein."
    )


def _signed_norm(
    gaps: Callable[[slice, slice], Array], signed: Array, kernel: Kernel, progress: bool | None
) -> float:
    """``sqrt(s' K s)`` for masses s that sum to 0, for which it equals ``sqrt(-s' gap s)``."""
    cuda = on_device(signed)
    height, width = (math.isqrt(device_entries(_BYTES_A_PAIR)),) * 2 if cuda else _TILE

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
