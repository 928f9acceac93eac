"""Probability measures as the points of a space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.rows import Items, Rows, digest, joined
from mmspace._runtime.reading.inputs import as_floats, as_new_points, as_sparse_rows, frozen, plain
from mmspace._runtime.reading.labels import by_label
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.points.readers import Coordinates, Reader


@runtime_checkable
class Ground(Protocol):
    """A `MetricMeasureSpace`, as measures on it need it."""

    @property
    def operator(self) -> Operator: ...
    @property
    def reader(self) -> Reader: ...
    @property
    def nodes(self) -> tuple[Any, ...]: ...


@dataclass(frozen=True, eq=False)
class Measure:
    """Positive `masses` at `atoms`, which are increasing indices into the ground. `given` are those before scaling."""

    atoms: Array
    masses: Array
    given: Array

    @classmethod
    def counting(cls, indices: Array) -> Measure:
        atoms, counts = np.unique(indices, return_counts=True)
        return cls(atoms.astype(np.int64), counts / len(indices), counts / len(indices))

    @property
    def key(self) -> bytes:
        return digest(self.atoms, self.masses)


@dataclass(frozen=True, eq=False)
class OutsideMeasure(Measure):
    """A new sample, whose `atoms` are points that the ground need not hold."""

    atoms: Rows

    @property
    def key(self) -> bytes:
        return digest(self.atoms.keys if isinstance(self.atoms, Items) else self.atoms)


def as_items(measures: Iterable[Measure]) -> Items:
    items = np.fromiter(measures, dtype=object)
    return Items(items, np.array([measure.key for measure in items], dtype="S16"))


def moved_to(ground: Operator, samples: list[Rows]) -> Items:
    """The measures of samples whose points go to the nearest of the ground's."""
    labels = ground.nearest(ground.indices, joined(samples))[0]
    return as_items(map(Measure.counting, np.split(labels, np.cumsum([len(s) for s in samples])[:-1])))


def from_masses(name: str, rows: Any, size: int) -> Items:
    """The measures for rows of masses, dense or sparse, each of any positive sum."""
    matrix = as_sparse_rows(name, rows)
    if matrix.shape[1] != size:
        raise ValueError(
            f"{name} must have a row a measure, and a column for each of the ground's {size} points; got "
            f"shape {matrix.shape}."
        )
    bad = np.flatnonzero(matrix.data < 0)
    if len(bad):
        row = np.searchsorted(matrix.indptr, bad[0], side="right") - 1
        raise ValueError(
            f"{name} must hold masses, finite and not negative, but row {row}, column "
            f"{matrix.indices[bad[0]]} is {matrix.data[bad[0]]}."
        )
    starts, sizes = matrix.indptr[:-1], np.diff(matrix.indptr)
    if not sizes.all():
        raise ValueError(f"{name} must hold measures, but row {sizes.argmin()} has no mass. Drop it.")
    if not len(starts):
        return as_items([])
    # Scaling each row by a power of two keeps its sum in range.
    exponents = np.frexp(np.maximum.reduceat(matrix.data, starts))[1]
    masses = np.ldexp(matrix.data, -exponents.repeat(sizes))
    masses /= np.add.reduceat(masses, starts).repeat(sizes)
    parts = matrix.indices.astype(np.int64), masses, matrix.data
    return as_items(map(Measure, *(np.split(part, starts[1:]) for part in parts)))


def to_masses(measures: Sequence[Measure] | Array, size: int, *, as_given: bool = False) -> sparse.csr_array:
    starts = np.cumsum([0, *(len(m.masses) for m in measures)])
    masses = np.concatenate([[], *(m.given if as_given else m.masses for m in measures)])
    atoms = np.concatenate([starts[:0], *(m.atoms for m in measures)])
    return sparse.csr_array((masses, atoms, starts), shape=(len(measures), size))


@dataclass(frozen=True, eq=False)
class Masses(Reader):
    """Measures that came as rows of masses. A new one may also be a sample, with one row a point."""

    ground: Ground
    shown_dense: bool = False

    def read(self, name: str, data: Any) -> Items:
        data, size = plain(data), len(self.ground.operator)
        if sparse.issparse(data):
            return from_masses(name, data, size)
        if self._are_samples(name, data):
            return self._samples(
                [self.ground.reader.read(f"{name}[{k}]", sample) for k, sample in enumerate(data)], name
            )
        labels = self.ground.reader.labels
        if labels and hasattr(data, "columns") and set(data.columns) == set(self.ground.nodes):
            ordered = by_label(name, data.T, self.ground.nodes, named=True).T
            return from_masses(name, as_new_points(name, ordered, size), size)
        if np.shape(data)[1:] not in ((), (size,)):
            return from_masses(name, as_floats(name, data), size)  # This says what the columns should be.
        return from_masses(name, as_new_points(name, data, size, self.columns), size)

    def _are_samples(self, name: str, data: Any) -> bool:
        return isinstance(data, list | tuple | np.ndarray) and np.ndim(data[0] if len(data) else 0) == 2

    def _samples(self, samples: list[Rows], name: str) -> Items:
        sizes = [len(sample) for sample in samples]
        if not all(sizes):
            raise ValueError(f"{name}[{sizes.index(0)}] has no points; give at least one.")
        evenly = (np.full(size, 1 / size) for size in sizes)
        return as_items(OutsideMeasure(sample, masses, masses) for sample, masses in zip(samples, evenly))

    def show(self, points: Items) -> Any:
        rows = to_masses(points.items, len(self.ground.operator), as_given=self.shown_dense)
        return frozen(rows.toarray()) if self.shown_dense else rows


@dataclass(frozen=True, eq=False)
class Samples(Masses):
    """Measures that came as samples. If the pool was `quantized`, new ones move to its points as the old ones did."""

    quantized: bool = False

    def _are_samples(self, name: str, data: Any) -> bool:
        fits_ground = isinstance(data, np.ndarray) and data.shape[1:] == (len(self.ground.operator),)
        if fits_ground and (data >= 0).all() and np.allclose(data.sum(axis=1), 1):
            return False
        reader = self.ground.reader
        rank = 2 if isinstance(reader, Coordinates) and reader.dim > 1 else 1
        if hasattr(data, "keys") or not hasattr(data, "__len__") or (len(data) and np.ndim(data[0]) < rank):
            raise ValueError(
                f"{name} must be a list of samples, each with one row a point. For one, pass [sample]. Rows of masses "
                "must be a sparse matrix, or an array whose rows sum to 1."
            )
        return True

    def _samples(self, samples: list[Rows], name: str) -> Items:
        outside = super()._samples(samples, name)
        return moved_to(self.ground.operator, samples) if self.quantized and samples else outside
