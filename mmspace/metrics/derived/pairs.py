"""Points that are pairs: one point of a first space, and one of a second."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.rows import Items, Rows, digest, joined
from mmspace._runtime.reading.inputs import frozen, plain
from mmspace._runtime.types import Array
from mmspace.metrics.points.readers import Objects, Reader


def _objects(entries: Iterable[Any]) -> Array:
    return np.fromiter(entries, dtype=object)


def _key_bytes(points: Rows) -> Array:
    """A row of bytes for each point, which equal points share."""
    # Adding 0 turns -0.0 into 0.0.
    keys = (
        points.keys if isinstance(points, Items) else np.array([digest(row) for row in points + 0.0], "S16")
    )
    return np.ascontiguousarray(keys).view(np.uint8).reshape(len(keys), keys.itemsize)


def as_pairs(first: Rows, i: Array, second: Rows, j: Array) -> Items:
    """The pairs ``(first[i[k]], second[j[k]])``. Each part is held as `Rows` of length 1."""
    sides = (first, i), (second, j)
    parts = [_objects(points[k : k + 1] for k in range(len(points)))[picks] for points, picks in sides]
    keys = np.hstack([_key_bytes(points)[picks] for points, picks in sides])
    return Items(np.column_stack(parts), keys.view(f"S{keys.shape[1]}")[:, 0])


def parts_of(pairs: Items) -> list[Rows]:
    """The first points of one or more pairs, and the second."""
    return [joined(list(column)) for column in pairs.items.T]


def _one_by_one(shown: Any) -> Array:
    if sparse.issparse(shown):
        return _objects(shown[[k]] for k in range(shown.shape[0]))
    return _objects(shown.tolist() if shown.ndim == 1 else shown)


@dataclass(frozen=True, eq=False)
class Pairs(Objects):
    """Reads a list of pairs, each part as its own space would. They are shown as an (n, 2) array of objects."""

    first: Reader
    second: Reader

    def read(self, name: str, data: Any) -> Items:
        pairs = super().read(name, plain(data)).items
        if not len(pairs):
            return Items(np.empty((0, 2), dtype=object), np.empty(0, dtype="S1"))
        for k, pair in enumerate(pairs):
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise ValueError(
                    f"{name} must be a list of pairs (x, y), with one point of each space, but entry {k} is {pair!r}."
                )
        first, second = (
            reader.read(name, sparse.vstack(part) if sparse.issparse(part[0]) else list(part))
            for reader, part in zip((self.first, self.second), zip(*pairs))
        )
        if not len(first) == len(second) == len(pairs):
            raise ValueError(f"Each pair in {name} must hold one whole point of each space.")
        each = np.arange(len(pairs))
        return as_pairs(first, each, second, each)

    def show(self, points: Items) -> Array:
        if not len(points):
            return points.items
        readers = self.first, self.second
        shown = (reader.show(part) for reader, part in zip(readers, parts_of(points)))
        return frozen(np.column_stack([_one_by_one(part) for part in shown]))
