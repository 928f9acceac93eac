"""Exact nearest-neighbour queries: the interface, and the finders for any metric and for few dimensions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.memo import shared_property
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array

TREE_DIM = 8
"""Up to this many dimensions, a k-d tree beats measuring every pair."""

type Measure = Callable[[Array, Array], Array]
"""Gives the block of distances from queries to the points of the sample at some indices."""
type Locate = Callable[[Array], Array]
"""Gives the coordinates of queries."""


class Table(NamedTuple):
    """Row i holds the distances from query i to its nearest members, in order, and those members' positions."""

    distances: Array
    positions: Array


class Finder(ABC):
    """Finds neighbours among some `members` of a sample, and names them by their position there.

    Queries are a flat array of indices into the sample, or new points.
    """

    def __init__(self, measure: Measure, members: Array) -> None:
        self.measure, self.members = measure, members

    def __len__(self) -> int:
        return len(self.members)

    @abstractmethod
    def among(self, members: Array) -> Finder:
        """The same kind of finder for other indices into the sample."""

    @abstractmethod
    def nearest(self, queries: Array, k: int) -> Table:
        """The k nearest members of each query, or all if there are fewer."""

    def own_nearest(self, k: int) -> Table:
        """`nearest` for the members themselves. Each is the first of its own k."""
        return self.nearest(self.members, k)

    @abstractmethod
    def nearest_across(self, labels: Array, asking: Array) -> tuple[Array, Array]:
        """For the members in the mask `asking`, the distance and position of the nearest with another label.

        Only the least answers of each label must be right. The others may be too long, or infinite.
        """

    def around(self, queries: Array, radius: float) -> Array:
        """Positions, in order, that include those of all members within `radius` of any query."""
        return np.arange(len(self))


def _in_pieces(find: Callable[[slice], Table], pieces: list[slice]) -> Table:
    if len(pieces) == 1:
        return find(pieces[0])

    def run(piece: slice) -> Table:
        table = find(piece)
        bar.update()
        return table

    with progress_bar(len(pieces), "neighbours", None) as bar:
        return Table(*map(np.concatenate, zip(*parallel_map(run, pieces))))


def _least(block: Array, k: int) -> Table:
    """The k least entries of each row."""
    k = min(k, block.shape[1])
    positions = block.argmin(axis=1)[:, None] if k == 1 else np.argpartition(block, k - 1)[:, :k]
    distances = np.take_along_axis(block, positions, axis=1)
    order = np.argsort(distances)
    return Table(np.take_along_axis(distances, order, axis=1), np.take_along_axis(positions, order, axis=1))


class BlockFinder(Finder):
    """For any metric. It measures every pair, a strip of queries at a time."""

    def among(self, members: Array) -> BlockFinder:
        return BlockFinder(self.measure, members)

    def _strips(self, count: int) -> list[slice]:
        return row_spans(count, len(self), max(2**19, min(128 * len(self), 2**23)))

    def nearest(self, queries: Array, k: int) -> Table:
        return _in_pieces(
            lambda strip: _least(self.measure(queries[strip], self.members), k), self._strips(len(queries))
        )

    def nearest_across(self, labels: Array, asking: Array) -> tuple[Array, Array]:
        rows = np.flatnonzero(asking)

        def find(strip: slice) -> Table:
            block = self.measure(self.members[rows[strip]], self.members)
            block[labels[rows[strip], None] == labels] = np.inf
            return _least(block, 1)

        table = _in_pieces(find, self._strips(len(rows)))
        lengths, heads = np.full(len(self), np.inf), np.zeros(len(self), dtype=np.int64)
        lengths[rows], heads[rows] = table.distances[:, 0], table.positions[:, 0]
        return lengths, heads


class TreeFinder(Finder):
    """For the Euclidean distance between ``locate(queries)``, by a k-d tree."""

    def __init__(self, measure: Measure, members: Array, locate: Locate) -> None:
        super().__init__(measure, members)
        self.locate = locate

    def among(self, members: Array) -> TreeFinder:
        return TreeFinder(self.measure, members, self.locate)

    @shared_property
    def _tree(self) -> KDTree:
        return KDTree(self.locate(self.members))

    def nearest(self, queries: Array, k: int) -> Table:
        tree, k = self._tree, min(k, len(self))

        def find(piece: slice) -> Table:
            distances, positions = tree.query(self.locate(queries[piece]), k)
            return Table(distances.reshape(-1, k), positions.reshape(-1, k))

        return _in_pieces(find, spans(len(queries), 2048))

    def nearest_across(self, labels: Array, asking: Array) -> tuple[Array, Array]:
        lengths, heads = np.full(len(self), np.inf), np.zeros(len(self), dtype=np.int64)
        # Two different labels differ in some bit, so these splits part every pair of them.
        for bit in range(int(labels.max()).bit_length()):
            for side in 0, 1:
                here = (labels >> bit) & 1 == side
                rows, others = np.flatnonzero(here & asking), np.flatnonzero(~here)
                if len(rows):
                    distances, positions = self.among(self.members[others]).nearest(self.members[rows], 1)
                    better = distances[:, 0] < lengths[rows]
                    lengths[rows[better]] = distances[better, 0]
                    heads[rows[better]] = others[positions[better, 0]]
        return lengths, heads

    def around(self, queries: Array, radius: float) -> Array:
        points = self.locate(queries)
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        reach = radius + np.linalg.norm(points - centre, axis=1).max()
        to_far_corner = np.linalg.norm(np.maximum(centre - self._tree.mins, self._tree.maxes - centre))
        if to_far_corner < 2 * reach:
            return super().around(queries, radius)
        return np.array(self._tree.query_ball_point(centre, reach, return_sorted=True), dtype=np.int64)
