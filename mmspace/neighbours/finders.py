"""Nearest-neighbour queries under any metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array

TREE_DIM = 8
"""Up to this many dimensions, a k-d tree beats measuring every pair."""


class Finder(ABC):
    """Finds neighbours among some `members` of a sample, and names them by their position there.

    Queries are a flat array of indices into the sample, or a 2-D array of new points. ``measure(queries,
    indices)`` gives their distances to points of the sample.
    """

    def __init__(self, measure: Callable[[Array, Array], Array], members: Array) -> None:
        self.measure, self.members = measure, members

    def __len__(self) -> int:
        return len(self.members)

    @abstractmethod
    def among(self, members: Array) -> "Finder":
        """The same kind of finder for other indices into the sample."""

    @abstractmethod
    def _nearest(self, queries: Array, k: int) -> tuple[Array, Array]: ...

    @abstractmethod
    def _pieces(self, count: int) -> list[slice]: ...

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """The distances and positions of the k nearest members, in order."""
        pieces = parallel_map(
            lambda s: self._nearest(queries[s], min(k, len(self))), self._pieces(len(queries))
        )
        distances, positions = zip(*pieces)
        return np.concatenate(distances), np.concatenate(positions)

    def around(self, queries: Array, radius: float) -> Array:
        """Positions, in order, that include those of all members within `radius` of any query."""
        return np.arange(len(self))


class BlockFinder(Finder):
    def among(self, members: Array) -> "BlockFinder":
        return BlockFinder(self.measure, members)

    def _pieces(self, count: int) -> list[slice]:
        return row_spans(count, len(self), max(2**19, min(128 * len(self), 2**23)))

    def _nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        block = self.measure(queries, self.members)
        positions = np.argpartition(block, k - 1)[:, :k]
        distances = np.take_along_axis(block, positions, axis=1)
        order = np.argsort(distances)
        return np.take_along_axis(distances, order, axis=1), np.take_along_axis(positions, order, axis=1)


class TreeFinder(Finder):
    """For the Euclidean distance between ``locate(queries)``."""

    def __init__(
        self, measure: Callable[[Array, Array], Array], members: Array, locate: Callable[[Array], Array]
    ) -> None:
        super().__init__(measure, members)
        self.locate = locate

    def among(self, members: Array) -> "TreeFinder":
        return TreeFinder(self.measure, members, self.locate)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.locate(self.members))

    def _pieces(self, count: int) -> list[slice]:
        assert self._tree  # Built here, before the threads start.
        return spans(count, 2048)

    def _nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        distances, positions = self._tree.query(self.locate(queries), k)
        return distances.reshape(-1, k), positions.reshape(-1, k)

    def around(self, queries: Array, radius: float) -> Array:
        points = self.locate(queries)
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        reach = radius + np.linalg.norm(points - centre, axis=1).max()
        if (np.linalg.norm(np.maximum(centre - self._tree.mins, self._tree.maxes - centre))) < 2 * reach:
            return super().around(queries, radius)
        return np.array(self._tree.query_ball_point(centre, reach, return_sorted=True), dtype=np.int64)
