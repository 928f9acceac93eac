"""Distances between sparse rows, through an inverted index.

A sum over the columns of ``|x - y| ** p`` is the two rows' own sums, corrected where both have an entry.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Items, Merged, merge_copies
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.kernels.squared import CANCELLED
from mmspace.metrics.base import Operator

NAMES = "euclidean", "sqeuclidean", "cosine", "cityblock", "jaccard"


class _Compressed(NamedTuple):
    starts: Array
    places: Array
    values: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array | sparse.csc_array) -> _Compressed:
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


@formula
def _term(difference: float, squared: bool) -> float:
    return difference * difference if squared else abs(difference)


@helper
def _directly(x: _Compressed, i: int, y: _Compressed, j: int, squared: bool) -> float:
    s, t, total = x.starts[i], y.starts[j], 0.0
    while s < x.starts[i + 1] or t < y.starts[j + 1]:
        left = t == y.starts[j + 1] or (s < x.starts[i + 1] and x.places[s] <= y.places[t])
        right = s == x.starts[i + 1] or (t < y.starts[j + 1] and y.places[t] <= x.places[s])
        total += _term((x.values[s] if left else 0.0) - (y.values[t] if right else 0.0), squared)
        s, t = s + left, t + right
    return total


@kernel
def _sums(
    x: _Compressed, first: int, y: _Compressed, columns: _Compressed, sizes: Array, squared: bool, out: Array
) -> None:
    """``out[i, j] = sum_k |x[first + i, k] - y[j, k]| ** p``. `sizes` are the sums for the rows of y alone."""
    for i in range(first, first + len(out)):
        row, own = out[i - first], 0.0
        row[:] = 0
        for s in range(x.starts[i], x.starts[i + 1]):
            u, k = x.values[s], x.places[s]
            own += _term(u, squared)
            for t in range(columns.starts[k], columns.starts[k + 1]):
                v = columns.values[t]
                row[columns.places[t]] += -2 * u * v if squared else abs(u - v) - abs(u) - abs(v)
        for j in range(len(row)):
            row[j] += own + sizes[j]
        for j in range(len(row)):
            if row[j] < CANCELLED * own:
                row[j] = _directly(x, i, y, j, squared)


class SparseOperator(Operator):
    """The metric of one of `NAMES`."""

    def __init__(self, points: Items, name: str) -> None:
        super().__init__(points)
        self._name = name
        self.obeys_triangle = name in ("euclidean", "cityblock", "jaccard")
        has_unit = name not in ("cosine", "jaccard")
        self._exponent = int(np.frexp(np.abs(points.items.data).max(initial=0))[1]) if has_unit else 0
        self.unit = Unit(exponent=self._exponent * (2 if name == "sqeuclidean" else 1))
        self._rows = self._prepared(points.items)

    def _prepared(self, rows: sparse.csr_array) -> sparse.csr_array:
        values, counts = np.ldexp(rows.data, -self._exponent), np.diff(rows.indptr)
        if self._name == "jaccard":
            values = np.ones(len(values))
        elif self._name == "cosine" and len(counts):
            if not counts.all():
                raise ValueError(
                    f"metric 'cosine' is undefined at row {counts.argmin()}, which is zero. Drop it."
                )
            values /= np.maximum.reduceat(np.abs(values), rows.indptr[:-1]).repeat(counts)
            values /= np.sqrt(2 * np.add.reduceat(values**2, rows.indptr[:-1])).repeat(counts)
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)

    def _indexed(self, rows: sparse.csr_array) -> tuple[_Compressed, _Compressed, Array]:
        sizes = (abs(rows) if self._name == "cityblock" else rows.power(2)).sum(axis=1)
        return _Compressed.of(rows), _Compressed.of(rows.tocsc()), sizes

    @shared_property
    def _everything(self) -> tuple[_Compressed, _Compressed, Array]:
        return self._indexed(self._rows)

    def _between(self, rows: sparse.csr_array, cols: Array) -> Array:
        whole = len(cols) == len(self) and np.array_equal(cols, self.indices)
        x = _Compressed.of(rows)
        y, columns, sizes = self._everything if whole else self._indexed(self._rows[cols])
        out = np.empty((rows.shape[0], len(cols)))

        def fill(piece: slice) -> None:
            block = out[piece]
            _sums(x, piece.start, y, columns, sizes, self._name != "cityblock", block)
            if self._name == "euclidean":
                np.sqrt(block, out=block)
            elif self._name == "jaccard":  # The sum counts the columns that only one of the two rows has.
                block /= np.maximum((np.diff(x.starts)[piece, None] + sizes + block) / 2, 1)

        parallel_map(fill, row_spans(*out.shape))
        return out

    def block(self, rows: Array, cols: Array) -> Array:
        return self._between(self._rows[rows], cols)

    def block_to(self, new_points: Items, cols: Array) -> Array:
        return self._between(self._prepared(new_points.items), cols)

    def _find_copies(self) -> Merged:
        return merge_copies(Items.of_sparse(self._rows))
