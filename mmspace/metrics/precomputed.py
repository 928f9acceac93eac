"""A metric given as its matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.inputs import as_floats
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.base import Metric, Operator

_TILE = 64
_ASYMMETRY = 1e-6


@dataclass(frozen=True, eq=False)
class Precomputed(Metric):
    """The distances ``matrix * 2**exponent``. `checked_matrix` builds one."""

    matrix: Array = field(repr=False)
    exponent: int = field(default=0, repr=False)

    def fit(self, points: Array) -> "MatrixOperator":
        if len(points) != len(self.matrix):
            raise ValueError(
                f"points must have one row for each of the matrix's {len(self.matrix)}; got {len(points)}."
            )
        return MatrixOperator(points, self.matrix, Unit(exponent=self.exponent))

    def for_resample(self) -> None:
        return None


class MatrixOperator(Operator):
    stored: Array

    def __init__(self, points: Array, matrix: Array, unit: Unit) -> None:
        super().__init__(points)
        self.stored, self.unit = matrix, unit

    def block(self, rows: Array, cols: Array) -> Array:
        return self.stored[rows] if cols is self.indices else self.stored[rows[:, None], cols]

    def matrix_of(self, kept: Array) -> Array:
        return self.block(kept, kept)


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


def checked_matrix(data: Any) -> Precomputed:
    """Copy a distance matrix, mending flaws as small as rounding and naming any larger one."""
    if hasattr(data, "columns") and hasattr(data, "loc") and set(data.columns) == set(data.index):
        data = data.loc[:, data.index] if data.index.is_unique else data
    plain = type(data) is np.ndarray and data.dtype in (np.float32, np.float64)
    source = data if plain else as_floats("matrix", data)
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
    slack = largest * (1e-6 if source.dtype == np.float32 else 1e-12)
    if flaw == np.inf or flaw > slack:
        raise ValueError(_first_flaw(as_floats("matrix", source), slack))
    i = int(out.diagonal().argmax())
    if out[i, i] > max(slack, 1e-7 * largest):
        raise ValueError(
            f"matrix must have a zero diagonal, but entry ({i}, {i}) is {source[i, i]}. If it holds "
            "similarities, turn them into distances first."
        )
    np.fill_diagonal(out, 0)
    exponent = int(np.frexp(largest)[1])
    if abs(exponent) <= 16:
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
