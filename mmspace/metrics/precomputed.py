"""A metric given as its matrix."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import kernel
from mmspace._runtime.numerics.rows import Merged, Rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.inputs import as_floats, as_sparse_rows, plain, refuse_containers
from mmspace._runtime.reading.labels import Labels, is_counting, row_labels
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.operators.forms import Table
from mmspace.metrics.points.copies import copies_by_distances

_TILE = 64
"""The side of the squares in which a matrix is copied."""
_ASYMMETRY = 1e-6
"""An entry and its mirror image may differ by this share of their mean, besides rounding."""
_DIAGONAL_SLACK = 10
"""A diagonal entry may be this many times the rounding of a distance."""
_MOST_EXPONENT = 16
"""A matrix is rescaled if the binary exponent of its largest entry is farther than this from 0."""


@dataclass(frozen=True, eq=False)
class Precomputed(Metric):
    """The distances ``matrix * 2**exponent``. `checked_matrix` builds one."""

    matrix: Array = field(repr=False)
    exponent: int = field(default=0, repr=False)

    def fit(self, points: Rows) -> MatrixOperator:
        if len(points) != len(self.matrix):
            raise ValueError(
                f"points must have one row for each of the matrix's {len(self.matrix)}; got {len(points)}."
            )
        return MatrixOperator(points, self.matrix, Unit(exponent=self.exponent))

    def for_resample(self) -> None:
        return None


class MatrixOperator(Operator):
    def __init__(self, points: Array, matrix: Array, unit: Unit) -> None:
        super().__init__(points)
        self._matrix, self.unit = matrix, unit

    def block(self, rows: Array, cols: Array) -> Array:
        return self._matrix[rows] if cols is self.indices else self._matrix[rows[:, None], cols]

    def matrix_of(self, kept: Array) -> Array:
        return self._matrix.take(kept, axis=0).take(kept, axis=1)

    def form(self) -> Table:
        return Table(self._matrix)

    def _find_copies(self) -> Merged:
        # Rounding the sums to single precision removes the trace that the points' order leaves in them.
        sums = np.array(
            [np.einsum("ij,ij->i", self._matrix, self._matrix), self._matrix.sum(axis=1)], np.float32
        )
        order = np.lexsort(sums)
        apart = Merged(order, np.argsort(order))
        if np.count_nonzero(self._matrix) == len(self) * (len(self) - 1):
            return apart
        return copies_by_distances(self.block, apart, obeys_triangle=False)


@kernel
def _copy_strip(source: Array, start: int, stop: int, out: Array) -> tuple[float, float]:
    """Copy a strip of rows and its mirror image, averaged. Return the largest entry and the worst flaw."""
    largest, flaw = np.zeros(_TILE), np.zeros(_TILE)
    tile = np.empty((_TILE, _TILE + 8))
    for left in range(start, len(source), _TILE):
        width = min(_TILE, len(source) - left)
        for j in range(width):
            line = source[left + j, start:stop]
            for i in range(len(line)):
                tile[i, j] = line[i]
        for i in range(stop - start):
            upper, lower, row = source[start + i, left:], tile[i], out[start + i, left:]
            for j in range(width):
                a, b = np.float64(upper[j]), lower[j]
                mean = a if a == b else a / 2 + b / 2
                excess = max(abs(a - b) - _ASYMMETRY * mean, -mean)
                flaw[j] = max(flaw[j], excess if abs(a - b) < np.inf else np.inf)
                largest[j] = max(largest[j], mean)
                row[j] = lower[j] = max(mean, 0.0)
        for j in range(width):
            line = out[left + j, start:stop]
            for i in range(len(line)):
                line[i] = tile[i, j]
    return largest.max(), flaw.max()


def with_labels(data: Any) -> tuple[Any, Labels]:
    """A matrix whose columns are in the order of its rows, and the labels of those."""
    if not (hasattr(data, "iloc") and data.ndim == 2):
        return data, None
    rows, columns = row_labels(data), row_labels(data.T)
    # A file's header turns numbers into text.
    places = {str(label): k for k, label in enumerate(columns or ())}
    if rows and places.keys() == set(map(str, rows)):
        return data.iloc[:, [places[str(label)] for label in rows]], rows
    if (
        data.shape[0] == data.shape[1]
        and rows
        and columns
        and not (is_counting(data.index) or is_counting(data.columns))
    ):
        raise ValueError(
            f"matrix must have the same labels on its rows and columns, but only the rows have "
            f"{next(iter(set(rows) - set(columns)))!r}. To go by position, pass its to_numpy()."
        )
    return data, columns if is_counting(data.index) else rows


def _is_single(values: Array) -> bool:
    """Whether the values were computed in single precision, whatever type holds them now."""
    few = values[:: -(-len(values) // 4)]
    with np.errstate(over="ignore", invalid="ignore"):
        return bool((few.astype(np.float32) == few).all() and (few * 256 % 1).any())


def rounding_of(matrix: Array) -> float:
    """The share of the largest distance by which rounding may move one.

    Libraries take a distance as the root of a difference of squares, which halves its digits.
    """
    is_single = matrix.dtype == np.float32 or _is_single(matrix)
    epsilon = float(np.finfo(np.float32 if is_single else np.float64).eps)
    return 3 * epsilon**0.5


def _is_empty_above(matrix: Array) -> bool:
    return not any(np.nan_to_num(row[i + 1 :]).any() for i, row in enumerate(matrix))


def _completed(data: Any) -> Any:
    """The whole matrix, where only one triangle was given and the other is 0, NaN or absent."""
    if sparse.issparse(data) and data.ndim == 2 and data.shape[0] == data.shape[1]:
        entries, n = data.tocoo(), data.shape[0]
        low, high = np.sort(np.array([entries.row, entries.col], dtype=np.int64), axis=0)
        if len(np.unique((low * n + high)[low != high])) < n * (n - 1) // 2:
            raise ValueError(
                "matrix is sparse and lacks some pairs, which would be at distance 0. For the lengths of paths along "
                "its entries use from_graph, and otherwise pass its toarray()."
            )
        data = as_sparse_rows("matrix", data).toarray()
    with contextlib.suppress(ValueError, TypeError):
        array = np.asarray(data)
        if (
            array.dtype.kind in "fiu"
            and array.ndim == 2
            and array.shape[0] == array.shape[1] > 1
            and not np.ma.is_masked(data)
        ):
            for lower in array, array.T:
                if _is_empty_above(lower):
                    return (
                        np.tril(lower, -1) + np.tril(lower, -1).T + np.diag(np.nan_to_num(lower.diagonal()))
                    )
            return array if array.dtype.kind == "f" else data
    return data


def checked_matrix(data: Any) -> Precomputed:
    """Copy a distance matrix, mending flaws as small as rounding and naming any larger one."""
    refuse_containers("matrix", data)
    data = _completed(plain(data))
    is_ready = type(data) is np.ndarray and data.dtype in (np.float32, np.float64)
    source = data if is_ready else as_floats("matrix", data)
    if source.ndim != 2 or source.shape[0] != source.shape[1] or not source.size:
        raise ValueError(
            f"matrix must be square and not empty; got shape {source.shape}. Pass points to "
            "MetricMeasureSpace, and expand a condensed vector with scipy.spatial.distance.squareform."
        )
    n = len(source)
    reserve(8 * n * n, f"A {n} x {n} matrix")
    view = np.ascontiguousarray(source.T if source.flags.f_contiguous else source).view()
    view.flags.writeable = False
    out = np.empty((n, n))
    strips = parallel_map(lambda rows: _copy_strip(view, rows.start, rows.stop, out), spans(n, _TILE))
    largest, flaw = map(max, zip(*strips))
    slack = largest * rounding_of(source)
    if flaw == np.inf or flaw > slack:
        raise ValueError(_first_flaw(as_floats("matrix", source), slack))
    i = int(out.diagonal().argmax())
    if out[i, i] > _DIAGONAL_SLACK * slack:
        raise ValueError(
            f"matrix must have a zero diagonal, but entry ({i}, {i}) is {source[i, i]}. If it holds "
            "similarities, turn them into distances first."
        )
    np.fill_diagonal(out, 0)
    exponent = int(np.frexp(largest)[1])
    if abs(exponent) <= _MOST_EXPONENT:
        return Precomputed(out)
    return Precomputed(np.ldexp(out, -exponent, out=out), exponent)


def _first_flaw(matrix: Array, slack: float) -> str:
    if matrix.min() < -slack:
        i, j = np.unravel_index(matrix.argmin(), matrix.shape)
        return f"matrix must not be negative, but entry ({i}, {j}) is {matrix[i, j]}."
    excess = np.abs(matrix - matrix.T) - _ASYMMETRY * (matrix + matrix.T) / 2
    i, j = np.unravel_index(excess.argmax(), matrix.shape)
    return (
        f"matrix must be symmetric, but entry ({i}, {j}) is {matrix[i, j]} and entry ({j}, {i}) is "
        f"{matrix[j, i]}. Average it with its transpose if that is meant."
    )


def looks_like_distances(points: Any) -> bool:
    """Whether dense or sparse rows form a square, symmetric, non-negative matrix with a zero diagonal."""
    if points.shape[0] != points.shape[1]:
        return False
    top = points.max()
    if points.min() < -1e-3 * top or top <= 0:
        return False
    slack = top * rounding_of(points.data if sparse.issparse(points) else points)
    return bool(
        np.abs(points.diagonal()).max() <= _DIAGONAL_SLACK * slack and abs(points - points.T).max() <= slack
    )
