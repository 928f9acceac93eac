"""The leading eigenpairs of a large normalised kernel matrix, by Chebyshev-filtered subspace iteration.

The matrix is sparse, or held in strips, or not held at all.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mmspace._runtime.compile import kernel
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import warn
from mmspace._runtime.settings import reserve, settings
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import Array, ConvergenceWarning

STRIP = 32
"""The rows in one strip of a `KernelMatrix`."""
_GROUP = 16
"""The most strips in one piece of work."""
_DENSE_UP_TO = 800
"""A matrix of up to this many rows is diagonalised whole."""
_ROUGH = 1e-4
"""The rough matrix drops entries under this share of the largest in the first strip."""
_MAX_PRODUCTS = 20_000
"""After this many products with the matrix, the iteration stops with a warning."""
_LEAST_RESIDUAL = 1e-13
"""A residual this small is accepted, however narrow the spectral gap."""
_ROUGH_LEAST_GAP, _ROUGH_LEAST_VALUE = 1e-5, 0.01
"""The rough matrix is given up if the spectral gap, or the last wanted eigenvalue, is under these."""
_MOST_GAIN = 3e3
"""The largest factor by which one round aims to shrink the residual."""


class Matrix(Protocol):
    """A symmetric matrix that multiplies blocks of vectors."""

    size: int
    tolerance: float
    """The residual at which eigenvectors are accepted, as a share of the gap to the eigenvalues that are left out."""

    def __matmul__(self, x: Array) -> Array: ...

    def rough(self) -> Matrix:
        """An approximation in single precision."""

    def dense(self) -> Array: ...


class _Strips(NamedTuple):
    """Strip k is a dense block of `STRIP` rows by the columns ``columns[starts[k]:starts[k + 1]]``, transposed."""

    starts: Array
    columns: Array
    values: Array


@kernel
def _multiply(strips: _Strips, x: Array, out: Array) -> None:
    gathered, product = np.empty((256, x.shape[1]), x.dtype), np.empty((STRIP, x.shape[1]), x.dtype)
    for k in range(len(strips.starts) - 1):
        rows = out[k * STRIP : (k + 1) * STRIP]
        rows[:] = 0
        for first in range(strips.starts[k], strips.starts[k + 1], len(gathered)):
            count = min(len(gathered), strips.starts[k + 1] - first)
            for j in range(count):
                source, target = x[strips.columns[first + j]], gathered[j]
                for b in range(len(target)):
                    target[b] = source[b]
            np.dot(strips.values[first : first + count].T, gathered[:count], product)
            for i in range(len(rows)):
                for b in range(rows.shape[1]):
                    rows[i, b] += product[i, b]


class KernelMatrix:
    """A symmetric matrix, from ``entries(rows) -> (columns, values[columns, rows])`` that omits the negligible.

    If near points have near numbers, a narrow kernel leaves each strip of rows few columns. Strips are kept
    while they fit in a quarter of the memory budget, and the rest are computed anew for every product.
    """

    tolerance = 1e-7

    def __init__(self, size: int, entries: Callable[[slice], tuple[Array, Array]]) -> None:
        self.size, self._entries = size, entries
        self._groups = spans(size, STRIP * max(1, min(_GROUP, 2**19 // size)))
        self._kept: dict[int, _Strips] = {}
        self._room = settings.memory_budget / 4

    def _strips(self, group: slice) -> _Strips:
        if group.start in self._kept:
            return self._kept[group.start]
        columns, values = zip(*map(self._entries, spans(group.stop, STRIP, group.start)))
        padded = [*values[:-1], np.pad(values[-1], ((0, 0), (0, STRIP - values[-1].shape[1])))]
        starts = np.cumsum([0, *map(len, columns)])
        strips = _Strips(
            starts, np.concatenate(columns).astype(np.uint32), np.ascontiguousarray(np.concatenate(padded))
        )
        if strips.values.nbytes < self._room:
            self._room -= strips.values.nbytes
            self._kept[group.start] = strips
        return strips

    def __matmul__(self, x: Array) -> Array:
        x, out = np.ascontiguousarray(x), np.empty(x.shape, x.dtype)
        parallel_map(lambda group: _multiply(self._strips(group), x, out[group]), self._groups)
        return out

    def _strip(self, rows: slice) -> tuple[Array, Array]:
        k = rows.start % self._groups[0].stop // STRIP
        if strips := self._kept.get(rows.start - k * STRIP):
            span = slice(strips.starts[k], strips.starts[k + 1])
            return strips.columns[span], strips.values[span, : rows.stop - rows.start]
        return self._entries(rows)

    def rough(self) -> KernelMatrix:
        """This matrix in single precision and without its small entries, which multiplies several times faster."""
        least = _ROUGH * self._strip(slice(0, STRIP))[1].max()

        def entries(rows: slice) -> tuple[Array, Array]:
            columns, values = self._strip(rows)
            kept = (values > least).any(axis=1)
            return columns[kept], np.where(values[kept] > least, values[kept], 0).astype(np.float32)

        return KernelMatrix(self.size, entries)

    def dense(self) -> Array:
        reserve(32 * self.size**2, f"The whole spectrum of {self.size} points")
        out = np.zeros((self.size, self.size))
        for rows in spans(self.size, STRIP):
            columns, values = self._entries(rows)
            out[columns, rows] = values
        return out


@kernel
def _multiply_rows(starts: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    for i in range(len(out)):
        row = out[i]
        row[:] = 0
        for e in range(starts[i], starts[i + 1]):
            value, source = values[e], x[columns[e]]
            for b in range(len(row)):
                row[b] += value * source[b]


class SparseMatrix:
    """The weights of a graph."""

    tolerance = 1e-4

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.size, self._matrix = matrix.shape[0], matrix
        self._starts, self._columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)

    def __matmul__(self, x: Array) -> Array:
        x, out = np.ascontiguousarray(x), np.empty(x.shape, x.dtype)

        def multiply(rows: slice) -> None:
            _multiply_rows(self._starts[rows.start :], self._columns, self._matrix.data, x, out[rows])

        parallel_map(multiply, spans(self.size, 2048))
        return out

    def rough(self) -> SparseMatrix:
        return SparseMatrix(self._matrix.astype(np.float32))

    def dense(self) -> Array:
        reserve(32 * self.size**2, f"The whole spectrum of {self.size} points")
        return self._matrix.toarray()


def graph_eigenpairs(weights: sparse.csr_array, count: int) -> tuple[Array, Array]:
    """`leading_eigenpairs` for the positive semidefinite weights of a graph, normalised by its degrees.

    Each component is solved alone. The eigenvalue 1, which each has once, is returned whole, and `count` more.
    """
    n_parts, labels = connected_components(weights, directed=False)
    n, scale = len(labels), 1 / np.sqrt(weights.sum(axis=1))
    reserve(32 * n * (n_parts + count), f"The eigenvectors of a graph of {n} points in {n_parts} parts")
    parts = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

    def solve(part: Array) -> tuple[Array, Array]:
        values, vectors = leading_eigenpairs(
            SparseMatrix(weights[part][:, part]), scale[part], count + 1, 0.0
        )
        values[0] = 1
        return np.minimum(values[: count + 1], 1), vectors[:, : count + 1].copy()

    solved = parallel_map(solve, parts)
    pairs = [
        (value, part, vector)
        for part, (values, vectors) in zip(parts, solved)
        for value, vector in zip(values, vectors.T)
    ]
    pairs = sorted(pairs, key=lambda pair: -pair[0])[: n_parts + count]
    vectors = np.zeros((n, len(pairs)))
    for column, (_, part, vector) in enumerate(pairs):
        vectors[part, column] = vector
    return np.array([pair[0] for pair in pairs]), vectors


def leading_eigenpairs(matrix: Matrix, scale: Array, count: int, floor: float) -> tuple[Array, Array]:
    """At least the `count` largest eigenvalues of ``scale[:, None] * matrix * scale``, with their vectors.

    The spectrum must lie in [floor, 1]. A block of vectors is iterated under Chebyshev filters. Unlike
    Lanczos's method, that finds every copy of a repeated eigenvalue.
    """
    n = matrix.size
    spare = max(count // 2, 10)
    width = -(-(count + spare) // 8) * 8  # Rounded up to a multiple of 8.
    with serial_blas():
        if n <= max(_DENSE_UP_TO, 8 * width):
            values, vectors = np.linalg.eigh(scale[:, None] * matrix.dense() * scale)
            return values[::-1], vectors[:, ::-1]
        reserve(64 * n * width, f"{count} eigenvectors of {n} points")
        with progress_bar(None, "eigenvectors", None) as bar:
            return _iterate(matrix, scale[:, None], count, width, floor, bar)


def _iterate(
    matrix: Matrix, scale: Array, count: int, width: int, floor: float, bar: Any
) -> tuple[Array, Array]:
    """Alternate a Rayleigh-Ritz step with a Chebyshev filter, on a block of `width` vectors."""
    block = np.random.default_rng(0).normal(size=(matrix.size, width))
    products = degree = 0
    exact, rough = _Filter(matrix, scale, np.float64), _Filter(matrix.rough(), scale, np.float32)
    rough.compensate(matrix)
    hoped = math.inf
    while True:
        block = scipy.linalg.qr(block, mode="economic", check_finite=False)[0]
        image = scale * (matrix @ (scale * block))
        values, rotation = np.linalg.eigh(block.T @ image)
        values, block, image = values[::-1], block @ rotation[:, ::-1], image @ rotation[:, ::-1]
        residuals = image - block * values
        residual = np.linalg.norm(residuals[:, :count], axis=0).max()
        gap = values[count - 1] - values[-1]
        wanted = max(matrix.tolerance * gap, _LEAST_RESIDUAL)
        if residual <= wanted or products > _MAX_PRODUCTS:
            break
        is_fine = gap < _ROUGH_LEAST_GAP or values[count - 1] < _ROUGH_LEAST_VALUE
        if residual > hoped or (products and is_fine):
            rough = exact  # The spectrum is finer than the rough matrix's error.
        # Damp [floor, edge]. The degree is what the residual calls for, but a round can gain only as much as
        # the filter's own accuracy, and the leading vector must not swamp the others in rounding.
        edge = max(values[-1], floor + 1e-14)
        centre, radius = (edge + floor) / 2, (edge - floor) / 2
        fastest, slowest = (
            math.acosh(max((value - centre) / radius, 1 + 1e-12)) for value in (1, values[count - 1])
        )
        gain = math.log(min(4 * residual / wanted, _MOST_GAIN))
        degree = math.ceil(
            min(gain / slowest, 10 / max(fastest - slowest, 1e-9), 20 / fastest, 3 * degree + 16)
        )
        hoped = residual if degree * slowest > 5 and residual < gap / 10 else math.inf
        block = rough.apply(block, residuals / radius, (values - centre) / radius, centre, radius, degree)
        products += degree
        bar.update(degree)
    if residual > wanted:
        message = f"The kernel's eigenvectors are still off by {residual:.0e}. Use a larger bandwidth or n_neighbors."
        warn(message, ConvergenceWarning)
    return values[:count], block[:, :count]


@kernel
def _recur(
    product: Array,
    gains: Array,
    shifts: Array,
    forcing: Array,
    levels: Array,
    current: Array,
    previous: Array,
) -> None:
    for i in range(len(current)):
        gain, shift, p, f, now, before = gains[i], shifts[i], product[i], forcing[i], current[i], previous[i]
        for b in range(len(now)):
            before[b] = gain * p[b] + shift * now[b] + f[b] * levels[b] - before[b]


class _Filter:
    """Chebyshev polynomials of the normalised matrix, applied through residuals.

    If S x = theta x + r, then T(S) x = T(theta) x + e, where e obeys T's own recurrence driven by r. Only e
    meets the matrix, so an inexact one slows convergence a little and does not move its limit.
    """

    def __init__(self, matrix: Matrix, scale: Array, dtype: type) -> None:
        self._matrix, self._scale, self._dtype = matrix, scale, dtype
        self._diagonal = np.zeros(len(scale))

    def compensate(self, whole: Matrix) -> None:
        """Put what each row has lost on the diagonal, so that smooth vectors hardly notice."""
        ones = np.ones((whole.size, 1))
        self._diagonal = (whole @ ones - self._matrix @ ones.astype(self._dtype))[:, 0]

    def apply(
        self, block: Array, residuals: Array, thetas: Array, centre: float, radius: float, degree: int
    ) -> Array:
        """``T_degree((S - centre) / radius) @ block``. `residuals` and `thetas` are those of that shifted matrix."""
        # Working on scale * e spares a scaling a step.
        gains = 2 * self._scale[:, 0] ** 2 / radius
        shifts = (gains * self._diagonal - 2 * centre / radius).astype(self._dtype)
        sizes = np.linalg.norm(residuals, axis=0) + 1e-300
        forcing: Array = np.ascontiguousarray(self._scale * residuals / sizes, dtype=self._dtype)
        gains = gains.astype(self._dtype)
        previous, current = np.zeros_like(forcing), forcing.copy()
        before, level = np.ones_like(thetas), thetas
        for _ in range(degree - 1):
            _recur(
                self._matrix @ current,
                gains,
                shifts,
                forcing,
                (2 * level).astype(self._dtype),
                current,
                previous,
            )
            previous, current = current, previous
            before, level = level, 2 * thetas * level - before
        return block * level + current * sizes / self._scale
