"""What a space's points are: how the user's become the rows that an operator holds, and how they are shown again."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Items, Rows
from mmspace._runtime.reading.inputs import (
    LARGEST_EXACT_INTEGER,
    Columns,
    as_new_points,
    as_points,
    as_sparse_rows,
    column_names,
    frozen,
    plain,
)
from mmspace._runtime.reading.labels import Labels, holds_labels, look_up
from mmspace._runtime.types import Array

_SMALL = 2**20
"""Sparse rows with no more entries than this, zeros included, are held dense. That makes them faster."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reader(ABC):
    """Reads new points of the kind that a space holds. `labels` name the points that its metric was fitted to."""

    labels: Labels = field(default=None, repr=False)
    columns: Columns = None

    are_vectors: ClassVar[bool] = True
    """Whether the points, as they are shown, can be averaged."""

    @abstractmethod
    def read(self, name: str, data: Any) -> Rows:
        """A user's new points, as the operator takes them."""

    @abstractmethod
    def show(self, points: Rows) -> Any:
        """The operator's points, as the user knows them."""

    def nodes(self, points: Rows, kept: Array) -> tuple[Any, ...]:
        """The labels of `points`, which are those at `kept` of the fitted ones."""
        return tuple(self.labels[i] for i in kept.tolist()) if self.labels else tuple(range(len(kept)))

    def refitted(self, kept: Array) -> Self:
        """The reader for a metric that is fitted anew to the points at `kept`."""
        return replace(self, labels=self.labels and tuple(self.labels[i] for i in kept.tolist()))


@dataclass(frozen=True, eq=False)
class Coordinates(Reader):
    """Points of R^dim, held as a dense array."""

    dim: int
    shown_sparse: bool = False

    def read(self, name: str, data: Any) -> Array:
        return as_new_points(name, data, self.dim, self.columns)

    def show(self, points: Array) -> Any:
        return sparse.csr_array(points) if self.shown_sparse else frozen(points.view())


@dataclass(frozen=True, eq=False)
class SparseCoordinates(Reader):
    """Points of R^dim, held as sparse rows."""

    dim: int

    def read(self, name: str, data: Any) -> Items:
        data = plain(data)
        rows = as_sparse_rows(name, data if sparse.issparse(data) else as_new_points(name, data, self.dim))
        if rows.shape[1] != self.dim:
            raise ValueError(
                f"{name} must have {self.dim} columns, as the sample has; got shape {rows.shape}."
            )
        return Items.of_sparse(rows)

    def show(self, points: Items) -> Any:
        return points.items.copy()


@dataclass(frozen=True, eq=False)
class Indices(Reader):
    """Points that have no coordinates. Each is its index among the fitted ones, in a column of floats."""

    are_vectors = False

    @shared_property
    def _positions(self) -> dict[Any, int]:
        return {label: i for i, label in enumerate(self.labels or ())}

    def read(self, name: str, data: Any) -> Array:
        data = plain(data)
        if self.labels and holds_labels(data):
            data = look_up(name, data, self._positions)
        return as_new_points(name, np.atleast_1d(data), 1)

    def show(self, points: Array) -> Array:
        return frozen(points[:, 0].astype(np.int64))

    def nodes(self, points: Array, kept: Array) -> tuple[Any, ...]:
        indices = self.show(points).tolist()
        return tuple(self.labels[i] for i in indices) if self.labels else tuple(indices)

    def refitted(self, kept: Array) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Objects(Reader):
    """Points that are any Python objects."""

    are_vectors = False

    def read(self, name: str, data: Any) -> Items:
        if isinstance(data, str | bytes | dict | set | frozenset) or not np.iterable(data):
            raise ValueError(
                f"{name} must be a list of points; got a {type(data).__name__}. For one point, pass [it]."
            )
        return Items.of_objects(list(np.asarray(data) if hasattr(data, "columns") else data))

    def show(self, points: Items) -> Array:
        return frozen(points.items.view())


def read_dense(name: str, data: Any) -> tuple[Reader, Rows]:
    points = frozen(as_points(name, data))
    return Coordinates(points.shape[1], columns=column_names(data)), points


def read_vectors(name: str, data: Any) -> tuple[Reader, Rows]:
    """As `read_dense`, but sparse rows stay sparse."""
    data = plain(data)
    if not sparse.issparse(data) or data.ndim != 2:
        return read_dense(name, data)
    if data.shape[0] * data.shape[1] <= max(_SMALL, 3 * data.nnz):
        return Coordinates(data.shape[1], shown_sparse=True), read_dense(name, data)[1]
    return SparseCoordinates(data.shape[1]), Items.of_sparse(as_sparse_rows(name, data))


def read_anything(name: str, data: Any) -> tuple[Reader, Rows]:
    """Rows of numbers are coordinates. Anything else is a list of objects."""
    data = plain(data)
    if is_table(data):
        return read_vectors(name, data)
    points = Objects().read(name, data)
    if not len(points):
        raise ValueError(f"{name} has no rows; give at least one.")
    return Objects(), points


def is_table(data: Any) -> bool:
    """Whether `data` is numbers, or rows of numbers, that lose nothing as an array of floats."""
    if sparse.issparse(data):
        return True
    if hasattr(data, "iloc") and data.ndim == 1:
        data = data.tolist()
    rows = numbers.Real, np.generic, np.ndarray, list, tuple, range
    if isinstance(data, Sequence) and not all(isinstance(row, rows) for row in data):
        return False
    try:
        array = np.asarray(data)
    except ValueError:
        return False
    if array.dtype.kind in "iu" and array.size and np.abs(array).max() > LARGEST_EXACT_INTEGER:
        return False
    numeric = array.dtype.kind in "biuf" or all(isinstance(entry, numbers.Real) for entry in array.flat)
    return array.ndim in (1, 2) and numeric
