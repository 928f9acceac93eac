"""Probability measures as the points of a space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.types import Array


@dataclass(frozen=True, order=True)
class Measure:
    """Positive `masses` at `atoms`: increasing indices into the ground, or a 2-D array of points outside it."""

    key: bytes = field(repr=False)
    atoms: Array = field(compare=False)
    masses: Array = field(compare=False)

    @classmethod
    def of(cls, atoms: Array, masses: Array) -> "Measure":
        return cls(atoms.tobytes() + masses.tobytes(), atoms, masses)

    @classmethod
    def counting(cls, indices: Array) -> "Measure":
        atoms, counts = np.unique(indices, return_counts=True)
        return cls.of(atoms.astype(np.int64), counts / len(indices))


def as_column(measures: Iterable[Measure]) -> Array:
    """An (n, 1) array, which can be sliced, sorted and merged as rows of coordinates are."""
    return np.fromiter(measures, dtype=object)[:, None]


def from_masses(name: str, rows: Any, size: int) -> Array:
    """The column of measures for rows of masses, dense or sparse, each of any positive sum."""
    matrix = sparse.csr_array(rows if rows.ndim == 2 else rows.reshape(1, -1), dtype=np.float64, copy=True)
    if matrix.shape[1] != size or not matrix.shape[0]:
        raise ValueError(
            f"{name} must have a row a measure, and a column for each of the ground's {size} points; got "
            f"shape {matrix.shape}."
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(bad := np.flatnonzero(~(np.isfinite(matrix.data) & (matrix.data > 0)))):
        row = np.searchsorted(matrix.indptr, bad[0], side="right") - 1
        raise ValueError(
            f"{name} must hold masses, finite and not negative, but row {row}, column "
            f"{matrix.indices[bad[0]]} is {matrix.data[bad[0]]}."
        )
    if not (sizes := np.diff(matrix.indptr)).all():
        raise ValueError(f"{name} must hold measures, but row {sizes.argmin()} has no mass. Drop it.")
    starts = matrix.indptr[:-1]
    masses = np.ldexp(matrix.data, -np.frexp(np.maximum.reduceat(matrix.data, starts))[1].repeat(sizes))
    masses /= np.add.reduceat(masses, starts).repeat(sizes)
    return as_column(
        map(Measure.of, np.split(matrix.indices.astype(np.int64), starts[1:]), np.split(masses, starts[1:]))
    )


def to_masses(measures: Sequence[Measure] | Array, size: int) -> sparse.csr_array:
    starts = np.cumsum([0, *(len(m.masses) for m in measures)])
    masses, atoms = (
        np.concatenate([[], *(m.masses for m in measures)]),
        np.concatenate([starts[:0], *(m.atoms for m in measures)]),
    )
    return sparse.csr_array((masses, atoms, starts), shape=(len(measures), size))
