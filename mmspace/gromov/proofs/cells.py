"""Proofs that a few points have no map of small distortion into a space, however many points that has.

The space is cut into cells, and only the least and the largest distance between two cells are kept. A map into the
space gives one into its cells, so it is enough to rule those out. That is done by backtracking with forward checking
(Haralick and Elliott, 1980), with each point's remaining cells as a set of bits.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.proofs import ZERO, bounds_meet
from mmspace._runtime.types import Array

_LEVELS = 256
"""Distances between cells are rounded outwards to at most so many values."""
_STEPS = 1 / 8, 1 / 16, 1 / 32, 1 / 128, 0
"""The rises in the bound that are tried in turn, as shares of the way to the upper bound."""
_CALL = 20_000
"""The work that setting up a search counts as."""
_REFUTED, _FOUND, _UNDECIDED = range(3)


def _bits(mask: Array) -> Array:
    """The last axis of a boolean array as 64-bit words, lowest bit first."""
    padded = np.zeros((*mask.shape[:-1], -(-mask.shape[-1] // 64) * 64), dtype=bool)
    padded[..., : mask.shape[-1]] = mask
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


@kernel
def _extremes(D: Array, cells: Array, count: int) -> tuple[Array, Array]:
    """The least and the largest distance from each cell to each point."""
    least, largest = np.full((count, len(D)), np.inf), np.zeros((count, len(D)))
    for i in range(len(D)):
        row, low, high = D[i], least[cells[i]], largest[cells[i]]
        for j in range(len(row)):
            low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
    return least, largest


@kernel
def _at_most(ranks: Array, count: int) -> Array:
    """``out[c, r]`` holds the bits of the cells e with ``ranks[c, e] <= r``, for r below `count`."""
    out = np.zeros((len(ranks), count, (len(ranks) + 63) // 64), dtype=np.uint64)
    for c in range(len(ranks)):
        for e in range(len(ranks)):
            out[c, ranks[c, e], e // 64] |= np.uint64(1) << np.uint64(e % 64)
        for r in range(1, count):
            for w in range(out.shape[2]):
                out[c, r, w] |= out[c, r - 1, w]
    return out


class Cells(NamedTuple):
    """A partition of a space."""

    levels: Array
    """Increasing distances, from 0 to the diameter."""
    near: Array
    """``near[c, r]`` are the cells that may come as near to cell c as the r-th lowest level."""
    far: Array
    """``far[c, r]`` are the cells that may reach as far from cell c as the r-th highest level."""
    eccentricities: Array
    """The least in each cell and the largest, as two rows."""

    @classmethod
    def of(cls, D: Array, cells: Array, eccentricities: Array) -> Cells:
        _, cells, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        members, starts = np.argsort(cells, kind="stable"), np.cumsum(sizes) - sizes
        least, largest = _extremes(D, cells, len(sizes))
        least = np.minimum.reduceat(least[:, members], starts, axis=1)
        largest = np.maximum.reduceat(largest[:, members], starts, axis=1)
        levels = np.unique([least, largest])
        if len(levels) > _LEVELS:
            levels = np.linspace(0, levels[-1], _LEVELS)
        near = _at_most(np.searchsorted(levels, least, side="right") - 1, len(levels))
        far = _at_most(len(levels) - 1 - np.searchsorted(levels, largest), len(levels))
        ranges = [extreme.reduceat(eccentricities[members], starts) for extreme in (np.minimum, np.maximum)]
        return cls(levels, near, far, np.array(ranges))


@helper
def _count(word: np.uint64) -> int:
    """The number of bits that are set. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@helper
def _take(options: Array) -> int:
    """Remove the first cell from a set and return it, or -1 if there is none."""
    for w in range(len(options)):
        word = options[w]
        if word:
            options[w] = word & (word - np.uint64(1))
            return 64 * w + _count((word - np.uint64(1)) & ~word)
    return -1


@kernel
def _search(
    near: Array, far: Array, upto: Array, downto: Array, allowed: Array, work: int
) -> tuple[int, int]:
    """Whether each point i can have one of its `allowed` cells, and the work that is left.

    With point i in cell c, point k must be in ``near[c, upto[i, k]]`` and in ``far[c, downto[i, k]]``.
    """
    size, words = allowed.shape
    # At depth d, ``order[:d]`` are placed, ``order[d]`` is tried, and point k may still have ``options[d, k]``.
    options = np.empty((size, size, words), dtype=np.uint64)
    order, depth = np.arange(size), 0
    for k in range(size):
        for w in range(words):
            options[0, k, w] = allowed[k, w]
    while work > 0:
        i = order[depth]
        c = _take(options[depth, i])
        if c < 0:
            if depth == 0:
                return _REFUTED, work
            depth -= 1
            continue
        if depth == size - 1:
            return _FOUND, work
        fewest, hardest = 64 * words + 1, 0
        for s in range(depth + 1, size):
            k, count = order[s], 0
            for w in range(words):
                left = options[depth, k, w] & near[c, upto[i, k], w] & far[c, downto[i, k], w]
                options[depth + 1, k, w] = left
                count += _count(left)
            work -= words
            if count < fewest:
                fewest, hardest = count, s
                if count == 0:
                    break
        # The point with the fewest cells comes next. One that has none moves up too, since it may soon fail again.
        order[depth + 1], order[hardest] = order[hardest], order[depth + 1]
        if fewest:
            depth += 1
    return _UNDECIDED, work


def refute_maps(
    A: Array, eccentricities: Array, cells: Cells, bound: float, upper: float, work: int
) -> float:
    """Raise `bound` on the distortion while no map of the points with distances A stays within it.

    A point's eccentricity, which is that in its whole space, may change by no more than the distortion either.
    The `bound` must be at least the difference of the diameters.
    """
    levels = cells.levels
    least, largest = cells.eccentricities
    misfits = np.maximum(least - eccentricities[:, None], eccentricities[:, None] - largest)
    for step in _STEPS:
        outcome = _REFUTED
        while outcome == _REFUTED and work > 0 and not bounds_meet(bound, upper):
            t = bound + step * (upper - bound) + ZERO
            above, below = np.searchsorted(levels, A + t, side="right"), np.searchsorted(levels, A - t)
            share = work // 2 + 1
            outcome, left = _search(
                cells.near, cells.far, above - 1, len(levels) - 1 - below, _bits(misfits <= t), share
            )
            work -= share - left + _CALL
            if outcome == _REFUTED:
                # Nothing changes until the next level, or the next eccentricity, comes within reach.
                padded = np.concatenate([[-np.inf], levels, [np.inf]])
                rises = padded[above + 1] - A, A - padded[below], misfits[misfits > t]
                bound = min(float(rise.min(initial=upper)) for rise in rises)
    return bound
