"""The finder for Euclidean points in many dimensions."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import squareform

from mmspace._runtime.memo import shared_property
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.threads import checkpoint, parallel_map, serial_blas, spans
from mmspace._runtime.types import TIE, Array
from mmspace.kernels.squared import Targets
from mmspace.neighbours.finders import BlockFinder, Locate, Measure, Table
from mmspace.neighbours.tiles import TILE, Side, as_rows, lift, rounded_up, search

_FEWEST_PAIRS = 2**22
"""Below this many pairs, measuring them all is quick, and spares a compilation."""
_MOST_NEIGHBOURS = 128
"""Beyond this, keeping the neighbours in order costs more than the tiles save."""
_MOST_LANDMARKS = 512
"""About the most landmarks by which the members are ordered."""
_PIECE = 2**31
"""The multiplications in one piece of work, which then lasts a small part of a second."""


class ProductFinder(BlockFinder):
    """For the Euclidean distance between ``locate(queries)``, by the search of `tiles`.

    The search among the members themselves meets each pair once. It also leaves a lower bound for each tile, so that
    `nearest_across` has to open only a few of them again.
    """

    def __init__(self, measure: Measure, members: Array, locate: Locate) -> None:
        super().__init__(measure, members)
        self.locate = locate
        self._floors: Array | None = None

    def among(self, members: Array) -> ProductFinder:
        return ProductFinder(self.measure, members, self.locate)

    def _tiles_pay(self, n_queries: int, k: int) -> bool:
        return len(self) > 2 * TILE and k <= _MOST_NEIGHBOURS and n_queries * len(self) >= _FEWEST_PAIRS

    @property
    def _n_tiles(self) -> int:
        return -(-len(self) // TILE)

    @shared_property
    def _landmarks(self) -> Array:
        return self.locate(self.members[:: max(TILE // 2, len(self) // _MOST_LANDMARKS)])

    @shared_property
    def _order(self) -> Array:
        """The members by their nearest landmark, with those in single-linkage order, so that few tiles mix clusters."""
        from scipy.cluster.hierarchy import leaves_list, linkage  # It is slow to import, and seldom needed.

        distances = Targets(self._landmarks).distances(self._landmarks)
        ranks = np.argsort(leaves_list(linkage(squareform(distances, checks=False), "single")))
        landmarks = as_rows(self._lift(self._landmarks)).T

        def nearest(piece: slice) -> Array:
            with np.errstate(all="ignore"):
                return (self._lift(self.locate(self.members[piece])) @ landmarks).argmin(axis=1)

        cells = np.concatenate(parallel_map(nearest, spans(len(self), TILE)))
        return np.argsort(ranks[cells], kind="stable")

    @shared_property
    def _centre(self) -> Array:
        """The origin of the lifted points. Bounds are tight near it, so a far point must not move it."""
        return np.median(self._landmarks, axis=0)

    def _lift(self, points: Array) -> Array:
        return lift(points, self._centre)

    def _columns(self, members: Array, labels: Array) -> Side:
        """A side that is only searched, and takes no neighbours."""
        points = self.locate(members)
        cols = Side.of(points, self._lift(points), labels, 0)
        cols.limits[:] = -np.inf
        return cols

    def nearest(self, queries: Array, k: int) -> Table:
        if not self._tiles_pay(len(queries), k):
            return super().nearest(queries, k)
        cols = self._columns(self.members, np.arange(len(self)))
        points = np.ascontiguousarray(self.locate(queries))
        rows = Side.of(points, as_rows(self._lift(points)), np.full(len(points), -1), k)
        _search_rows(rows, cols, np.ones((-(-len(points) // TILE), self._n_tiles), dtype=bool))
        return Table(np.sqrt(rows.squares), rows.found)

    def own_nearest(self, k: int) -> Table:
        if not self._tiles_pay(len(self), k):
            return super().own_nearest(k)
        order, count = self._order, self._n_tiles
        cols = self._columns(self.members[order], np.arange(len(self)))
        rows = Side.of(cols.points, as_rows(cols.lifted), cols.labels, k)
        rows.squares[:, 0], rows.found[:, 0] = 0, rows.labels
        cols = rows._replace(lifted=cols.lifted)  # The columns share the rows' neighbours.
        floors = np.zeros((count, count), dtype=np.float32)
        size = _tiles_a_piece(rows)

        def run(tiles: Array) -> None:
            floors[tiles[:, 0], tiles[:, 1]] = floors[tiles[:, 1], tiles[:, 0]] = _search(rows, cols, tiles)

        with serial_blas(), progress_bar(count * (count + 1) // 2, "neighbours", None) as bar:
            for tiles in _rounds(count):
                parallel_map(run, [tiles[piece] for piece in spans(len(tiles), min(size, count // 8))])
                bar.update(len(tiles))
        self._floors = floors
        back = np.argsort(order)
        return Table(np.sqrt(rows.squares[back]), order[rows.found[back]])

    def nearest_across(self, labels: Array, asking: Array) -> tuple[Array, Array]:
        if not self._tiles_pay(int(asking.sum()), 1):
            return super().nearest_across(labels, asking)
        order, count = self._order, self._n_tiles
        labels, asking = labels[order], asking[order]
        cols = self._columns(self.members[order], labels)
        rows = Side.of(cols.points, as_rows(cols.lifted), labels, 1)
        floors = np.zeros((count, count)) if self._floors is None else self._floors
        starts = np.arange(count) * TILE
        low, high = np.minimum.reduceat(labels, starts), np.maximum.reduceat(labels, starts)
        pending = (low[:, None] != high) | (high[:, None] != low)  # Else one label fills the tile.
        shortest = np.full(labels.max() + 1, np.inf)
        width = 1
        while True:
            rows.limits[:] = np.where(asking, rounded_up(shortest[labels] * (1 + 4 * TIE)), -np.inf)
            pending &= floors <= np.maximum.reduceat(rows.limits, starts)[:, None]
            if not pending.any():
                break
            lowest = np.argsort(np.where(pending, floors, np.inf), axis=1, kind="stable")[:, :width]
            chosen = np.zeros_like(pending)
            np.put_along_axis(chosen, lowest, True, axis=1)
            _search_rows(rows, cols, chosen & pending)
            np.minimum.at(shortest, labels, rows.squares[:, 0])
            pending &= ~chosen
            width *= 4
        back = np.argsort(order)
        return np.sqrt(rows.squares[back, 0]), order[rows.found[back, 0]]


def _tiles_a_piece(rows: Side) -> int:
    return max(_PIECE // (TILE**2 * rows.lifted.shape[1]), 1)


def _search(rows: Side, cols: Side, tiles: Array) -> Array:
    """Search the tiles, and return a lower bound on the squared distances of each."""
    floors = np.empty(len(tiles), dtype=np.int32)
    search(rows, cols, np.ascontiguousarray(tiles), floors)
    return floors.view(np.float32)


def _search_rows(rows: Side, cols: Side, wanted: Array) -> None:
    """Search the tiles that a mask names. One thread takes all those of a row."""

    def run(row: int) -> None:
        tiles = np.argwhere(wanted[row : row + 1]) + np.array([row, 0])
        for piece in spans(len(tiles), _tiles_a_piece(rows)):
            checkpoint()
            _search(rows, cols, tiles[piece])
        bar.update(len(tiles))

    with serial_blas(), progress_bar(int(wanted.sum()), "neighbours", None) as bar:
        parallel_map(run, np.flatnonzero(wanted.any(axis=1)).tolist())


def _rounds(count: int) -> Iterator[Array]:
    """The tiles on and above the diagonal, nearest to it first, in rounds whose tiles share no point."""
    for offset in range(count):
        first = np.arange(count - offset)
        for parity in 0, 1:
            chosen = first[first // max(offset, 1) % 2 == parity]
            if len(chosen):
                yield np.column_stack([chosen, chosen + offset])
