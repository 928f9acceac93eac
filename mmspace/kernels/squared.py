"""Blocks of squared Euclidean distances that keep their relative accuracy."""

import numpy as np

from mmspace._runtime.compile import every, helper, kernel, vector_loop
from mmspace._runtime.gpu.cuda import launch
from mmspace._runtime.gpu.device import on_device
from mmspace._runtime.threads import parallel_map, row_spans, serial_blas, spans
from mmspace._runtime.types import Array

BLAS_DIM = 16
"""Above this many dimensions, matrix products are faster than differences."""

CANCELLED = 2e-3
"""A difference under this share of one of its terms has lost about three digits, and is computed again directly."""


@helper
def squares_from(point: Array, columns: Array, start: int, out: Array) -> None:
    """``out[j] = |point - columns[:, start + j]|^2``."""
    out[:] = 0
    for k in range(len(point)):
        coordinate, line = point[k], columns[k, start:]
        for j in range(len(out)):
            step = line[j] - coordinate
            out[j] += step * step


@vector_loop
def squared_distance(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) ** 2
    return total


@helper
def _take_roots(values: Array) -> None:
    for j in range(len(values)):
        values[j] = np.sqrt(values[j])


@kernel
def _by_differences(x: Array, columns: Array, root: bool, out: Array) -> None:
    for start in range(0, out.shape[1], 1024):
        for i in range(len(x)):
            piece = out[i, start : start + 1024]
            squares_from(x[i], columns, start, piece)
            if root:
                _take_roots(piece)


@kernel
def _from_products(x: Array, y: Array, x_norms: Array, y_norms: Array, root: bool, out: Array) -> None:
    for i in range(len(x)):
        row = out[i]
        for j in range(len(y)):
            row[j] = x_norms[i] + y_norms[j] - 2 * row[j]
        for j in range(len(y)):
            if row[j] < CANCELLED * x_norms[i]:
                row[j] = squared_distance(x[i], y[j])
        if root:
            _take_roots(row)


class Targets:
    """Points laid out for measuring many distances to them."""

    def __init__(self, points: Array) -> None:
        self._points = np.ascontiguousarray(points)
        if points.shape[1] <= BLAS_DIM:
            self._columns = points.T.copy()
        else:
            self._centre = points.sum(axis=0) / max(len(points), 1)
            self._columns = (points - self._centre).T
            self._norms = np.einsum("ij,ij->j", self._columns, self._columns)

    def distances(self, x: Array, *, squared: bool = False) -> Array:
        """The (len(x), len(points)) block of distances."""
        x = np.ascontiguousarray(x)
        out = np.empty((len(x), len(self._points)), dtype=x.dtype)

        def by_differences(rows: slice) -> None:
            _by_differences(x[rows], self._columns, not squared, out[rows])

        def by_products(rows: slice) -> None:
            centred = x[rows] - self._centre
            np.matmul(centred, self._columns, out=out[rows])
            norms = np.einsum("ij,ij->i", centred, centred)
            _from_products(x[rows], self._points, norms, self._norms, not squared, out[rows])

        if x.shape[1] <= BLAS_DIM:
            parallel_map(by_differences, row_spans(*out.shape, 2**19))
        else:
            with serial_blas():
                parallel_map(by_products, spans(len(x), 256))
        return out

    def nearest(self, x: Array) -> Array:
        """The index of the point nearest to each row of `x`."""
        pieces = parallel_map(
            lambda rows: self.distances(x[rows], squared=True).argmin(axis=1),
            row_spans(len(x), len(self._points), 2**19),
        )
        return np.concatenate([np.empty(0, dtype=np.intp), *pieces])


@kernel
def _farthest_first(points: Array, columns: Array, chosen: Array) -> None:
    nearest, squares = np.full(len(points), np.inf), np.empty(len(points))
    for k in range(1, len(chosen)):
        squares_from(points[chosen[k - 1]], columns, 0, squares)
        squares[chosen[k - 1]] = -1
        best = 0
        for j in range(len(points)):
            nearest[j] = min(nearest[j], squares[j])
        for j in range(len(points)):
            best = j if nearest[j] > nearest[best] else best
        chosen[k] = best


def farthest_in_space(points: Array, start: int, count: int) -> Array:
    """`count` rows of `points`, each the farthest from those before it."""
    chosen = np.full(count, start)
    _farthest_first(points, points.T.copy(), chosen)
    return chosen


@kernel
def _farthest(sources: Array, targets: Array, axis: int, worst: float) -> float:
    """The larger of `worst` and the squared directed Hausdorff distance from `sources` to `targets`.

    A source is dropped at the first target that is nearer than `worst`.
    The targets are sorted along `axis`, and are tried outwards from the source's place among them.
    """
    for k in range(len(sources)):
        # A prime stride visits the sources out of order, so that `worst` grows early.
        x = sources[k * 7919 % len(sources) if len(sources) % 7919 else k]
        place, high, least = 0, len(targets), np.inf
        while place < high:
            middle = (place + high) // 2
            place, high = (middle + 1, high) if targets[middle, axis] < x[axis] else (place, middle)
        for step in range(max(place, len(targets) - place)):
            going = False
            for j in place + step, place - 1 - step:
                if 0 <= j < len(targets) and (targets[j, axis] - x[axis]) ** 2 < least:
                    least, going = min(least, squared_distance(x, targets[j])), True
            if least <= worst or not going:
                break
        worst = max(worst, least)
    return worst


def farthest_from_set(sources: Array, targets: Array) -> float:
    """The directed Hausdorff distance, with the early break of Taha and Hanbury (2015)."""
    axis = int(np.ptp(targets[:: -(-len(targets) // 32)], axis=0).argmax())
    targets = targets.take(np.argsort(targets[:, axis]), axis=0)
    worst = 0.0
    for piece in row_spans(len(sources), targets.size, 2**30):
        worst = _farthest(np.ascontiguousarray(sources[piece]), targets, axis, worst)
    return float(np.sqrt(worst))


def _on_device(out: Array, x: Array, columns: Array) -> None:
    for entry in every(out):
        i, j = entry // columns.shape[1], entry % columns.shape[1]
        total = 0.0
        for k in range(len(columns)):
            step = x[i, k] - columns[k, j]
            total += step * step
        out[entry] = total


def squared_distances(x: Array, y: Array) -> Array:
    if not on_device(x):
        return Targets(y).distances(x, squared=True)
    out = np.empty_like(x, shape=(len(x), len(y)), order="C")
    launch(_on_device, out.reshape(-1), x, y.T.copy())
    return out


def extent_exponent(points: Array) -> int:
    """The k for which ``ldexp(points, -k)`` spans about 1, so that its squares stay in range."""
    # Short rows reduce slowly.
    columns = np.asfortranarray(points) if points.shape[1] <= BLAS_DIM else points
    high, low = columns.max(axis=0) / 2, columns.min(axis=0) / 2
    extent, size = float((high - low).max()), float(np.maximum(high, -low).max())
    return int(np.frexp(max(extent, size * 2.0**-900) if extent else size)[1]) + 1


def halved(values: Array, times: int) -> Array:
    """``ldexp(values, -times)`` in place. Multiplying is several times faster, where the factor is in range."""
    if abs(times) < -np.finfo(values.dtype).minexp:
        return np.multiply(values, 2.0**-times, out=values)
    return np.ldexp(values, -times, out=values)
