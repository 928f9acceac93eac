"""Finding an isometry between two spaces that have one, however symmetric they are.

Points are coloured by what any isometry must keep. Where that leaves several alike, one is matched to each
candidate in turn, and the colours are refined again. This is individualisation-refinement, with the colour refinement
of Weisfeiler and Leman.
"""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.threads import checkpoint
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem

_TOL = 1e-10
"""Distances, and logarithms of masses, that differ by no more than this are equal."""
_MIX = np.uint64(0x9E3779B97F4A7C15)
"""The multiplier of the hash: 2^64 over the golden ratio."""
_MOST_ENTRIES, _MOST_BRANCHES = 10**9, 20_000
"""The search ends after reading so many entries or trying so many branches, but may always try 4 a point."""


def _classes(values: Array) -> Array:
    """Whole numbers that are equal where the values are equal up to rounding."""
    levels = np.unique(values)
    return np.searchsorted(levels[1:][np.diff(levels) > _TOL], values, side="right").astype(np.uint64)


@kernel
def _recoloured(classes: Array, colours: Array) -> Array:
    """A hash of each point's colour and of the multiset of its (distance, colour) pairs."""
    out = colours * _MIX
    for i in range(len(out)):
        total = np.uint64(0)
        for k in range(len(out)):
            bits = (classes[i, k] * _MIX + np.uint64(1) ^ colours[k]) * _MIX
            total += (bits ^ bits >> np.uint64(29)) * _MIX ^ bits >> np.uint64(41)
        out[i] ^= total
    return out


def _in_order(problem: Problem, colours: Array) -> Array | None:
    """The map that pairs the points of each colour as they come, if that is an isometry."""
    f = np.argsort(colours[1], kind="stable")[np.argsort(np.argsort(colours[0], kind="stable"))]
    A, a, B, b = problem
    for rows in slice(0, None, max(len(f) // 8, 1)), slice(None):
        if np.abs(A[rows] - B[f[rows]].take(f, axis=1)).max() > 10 * _TOL:
            return None
    return f if np.allclose(a, b[f], rtol=1e-9, atol=0) else None


def count_alike(D: Array, masses: Array) -> Array:
    """For each point, how many points of its space the colours cannot tell from it."""
    classes = _classes(D)
    colours = _classes(np.log(masses))
    count = 0
    while (refined := len(np.unique(colours))) > count:
        count = refined
        colours = _recoloured(classes, colours)
    _, groups, sizes = np.unique(colours, return_inverse=True, return_counts=True)
    return sizes[groups]


def find_isometry(problem: Problem) -> Array | None:
    """A bijection that keeps distances and masses up to rounding, or None if none is found with limited work."""
    A, a, B, b = problem
    if len(a) != len(b):
        return None
    means = np.array([A @ a, B @ b])
    if np.abs(np.diff(np.sort(means), axis=0)).max() > _TOL:
        return None
    colours = _classes(means) * _MIX + _classes(np.log([a, b]))
    if (f := _in_order(problem, colours)) is not None:
        return f
    classes = _classes(np.array([A, B]))
    stack = [(colours, -1, -1)]
    for _ in range(max(4 * len(a), min(_MOST_ENTRIES // A.size, _MOST_BRANCHES))):
        checkpoint()
        if not stack:
            break
        colours, i, j = stack.pop()
        if i >= 0:
            colours = colours.copy()
            colours[0, i] = colours[1, j] = ~colours[0, i]
        count = 0
        while alike := np.array_equal(*np.sort(colours)):
            before, count = count, len(np.unique(colours[0]))
            if count <= before:
                break
            colours = np.array([_recoloured(classes[0], colours[0]), _recoloured(classes[1], colours[1])])
        if not alike:
            continue
        if (f := _in_order(problem, colours)) is not None:
            return f
        _, first, sizes = np.unique(colours[0], return_index=True, return_counts=True)
        if sizes.max() > 1:
            i = int(first[sizes.argmax()])
            stack += [(colours, i, int(j)) for j in np.flatnonzero(colours[1] == colours[0, i])[::-1]]
    return None
