"""From a plan between cells to one between their points, by the north-west corner rule."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.types import Array
from mmspace.transport.exact import Plan

_DUST = 1e-8
"""What is left of a point's mass, as a share of it, when that is only rounding."""


@kernel
def _north_west(a: Array, a_groups: Array, b: Array, b_groups: Array) -> tuple[Array, Array, Array]:
    """Pair off two lists of masses in their order, within each group."""
    size = len(a) + len(b)
    rows, cols, masses = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    i = j = count = 0
    left, room = a[0], b[0]
    while i < len(a) and j < len(b):
        a_is_behind, b_is_behind = a_groups[i] < b_groups[j], b_groups[j] < a_groups[i]
        if not (a_is_behind or b_is_behind):
            # A mass that is whole but for rounding stays whole, or later solves would breed slivers from the error.
            is_whole = min(left, room) >= (1 - _DUST) * a[i]
            rows[count], cols[count], masses[count] = i, j, a[i] if is_whole else min(left, room)
            left, room = left - masses[count], room - masses[count]
            count += 1
            a_is_behind, b_is_behind = left <= _DUST * a[i], room <= _DUST * b[j]
        if a_is_behind and (i := i + 1) < len(a):
            left = a[i]
        if b_is_behind and (j := j + 1) < len(b):
            room = b[j]
    return rows[:count], cols[:count], masses[:count]


def split_plan(
    coarse: Plan, cells: tuple[Array, Array], masses: tuple[Array, Array], keys: tuple[Array, Array]
) -> Plan:
    """A sparse coupling of `masses` that moves between `cells` what `coarse` does. Points go in the order of `keys`."""

    def pieces(side: int) -> tuple[Array, Array, Array]:
        """Each point's mass, cut among the arcs of its cell: the points, the arcs and the masses, by arc."""
        points, arcs = np.lexsort((keys[side], cells[side])), np.lexsort((coarse[1 - side], coarse[side]))
        points = points[masses[side][points] > 0]
        i, k, parts = _north_west(
            masses[side][points],
            cells[side][points],
            coarse.masses[arcs],
            coarse[side][arcs].astype(np.int64),
        )
        order = np.argsort(arcs[k], kind="stable")
        return points[i[order]], arcs[k[order]], parts[order]

    (x, x_arcs, a), (y, y_arcs, b) = pieces(0), pieces(1)
    i, j, moved = _north_west(a, x_arcs, b, y_arcs)
    return Plan(x[i], y[j], moved)


def any_coupling(a: Array, b: Array) -> Plan:
    """The north-west corner plan between two probability vectors."""
    rows, cols = np.flatnonzero(a), np.flatnonzero(b)
    i, j, masses = _north_west(a[rows], np.zeros_like(rows), b[cols], np.zeros_like(cols))
    return Plan(rows[i], cols[j], masses)
