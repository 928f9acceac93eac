"""The network simplex for a dense transport problem.

Nodes are the n rows and then the m columns. A basis is a spanning tree rooted at row 0. Masses are whole
numbers, so flows are exact, and every empty arc points towards the root, so pivots cannot cycle. A tree
stays feasible when the costs change, which makes a sequence of nearby problems cheap.
"""

from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.types import Array

WHOLE = 2**62
"""The whole number that stands for a mass of 1."""

_ROUNDING = 2e-14
"""The error of a reduced cost, as a share of the largest height."""
_CEILING = 4.0
"""More than any cost less its column's mean, since costs lie between -1 and 1."""


class Tree(NamedTuple):
    """`flow` is that between a node and its parent. `after` and `before` link the nodes in preorder.

    `height` holds the nodes' potentials: the reduced cost of an arc is ``cost[i, j] - height[i] + height[n + j]``,
    and 0 on the tree.
    """

    parent: Array
    depth: Array
    after: Array
    before: Array
    flow: Array
    height: Array


@helper
def _whole_masses(masses: Array, out: Array) -> None:
    """Positive whole numbers in the proportions of `masses`, with the sum `WHOLE`."""
    total, spare, heaviest = 0.0, WHOLE, 0
    for i in range(len(masses)):
        total += masses[i]
        heaviest = i if masses[i] > masses[heaviest] else heaviest
    for i in range(len(masses)):
        out[i] = max(int(masses[i] / total * WHOLE), 1)
        spare -= out[i]
    share = spare / WHOLE  # The sum's own rounding error is spread in proportion.
    for i in range(len(masses)):
        step = int(out[i] * share)
        out[i] += step
        spare -= step
    out[heaviest] += spare


@formula
def _link(tree: Tree, first: int, second: int) -> None:
    tree.after[first], tree.before[second] = second, first


@formula
def _steepest(row: Array, heights: Array, own: float, mask: np.uint64) -> np.uint64:
    """The least reduced cost in a row as its bits, with the column in those of `mask`.

    Negative floats are ordered in reverse as unsigned integers, and an integer maximum vectorises.
    """
    best = np.uint64(0)
    for j in range(len(row)):
        bits = np.float64(row[j] + heights[j] - own).view(np.uint64)
        best = max(best, (bits & ~mask) | np.uint64(j))
    return best


@formula
def _index_mask(size: int) -> np.uint64:
    mask = np.uint64(1)
    while mask < np.uint64(size):
        mask += mask + np.uint64(1)
    return mask


@helper
def _plant(cost: Array, left: Array, tree: Tree) -> None:
    """A first tree for the whole masses `left`, which are used up.

    Each row in turn fills its cheapest open columns, at prices from which the columns' means are taken. Of
    the two ends of an arc, the one that is used up hangs from the other.
    """
    n, m = cost.shape
    parent, flow, prices, mask = tree.parent, tree.flow, tree.height[n : n + m], _index_mask(m)
    order, count = tree.depth, 0
    prices[:] = 0
    for i in range(n):
        share = left[i] / WHOLE
        for j in range(m):
            prices[j] -= share * cost[i, j]
    for i in range(n - 1, -1, -1):
        parent[i], flow[i] = i, 0
        while left[i]:
            j = n + np.int64(_steepest(cost[i], prices, _CEILING, mask) & mask)
            moved = min(left[i], left[j])
            left[i], left[j] = left[i] - moved, left[j] - moved
            if left[j]:
                parent[i], flow[i] = j, moved
            else:
                parent[j], flow[j] = i, moved
                prices[j - n] = 2 * _CEILING  # This closes the column.
                order[count] = j
                count += 1
        order[count] = i
        count += 1
    # In reverse, parents come before their children. A row with no parent hangs by an empty arc.
    _link(tree, 0, 0)
    for k in range(n + m - 2, -1, -1):
        node = order[k]
        if node >= n:
            prices[node - n] = 0
        elif parent[node] == node:
            parent[node] = n + np.int64(_steepest(cost[node], prices, _CEILING, mask) & mask)
        _link(tree, node, tree.after[parent[node]])
        _link(tree, parent[node], node)


@kernel
def first_tree(cost: Array, a: Array, b: Array) -> tuple[Array, ...]:
    """The fields of a feasible `Tree` for positive masses."""
    size = len(a) + len(b)
    links, left = np.zeros((4, size), dtype=np.uint32), np.empty(size, dtype=np.int64)
    tree = Tree(links[0], links[1], links[2], links[3], np.zeros(size, dtype=np.int64), np.zeros(size))
    _whole_masses(a, left[: len(a)])
    _whole_masses(b, left[len(a) :])
    _plant(cost, left, tree)
    return tree.parent, tree.depth, tree.after, tree.before, tree.flow, tree.height


@helper
def _survey(cost: Array, tree: Tree) -> float:
    """Set the depths and heights afresh. Return the error that rounding may leave in a reduced cost."""
    n, node, tallest = len(cost), tree.after[0], 0.0
    tree.depth[0], tree.height[0] = 0, 0.0
    while node:
        above = tree.parent[node]
        rise = cost[node, above - n] if node < n else -cost[above, node - n]
        tree.depth[node], tree.height[node] = tree.depth[above] + 1, tree.height[above] + rise
        tallest = max(tallest, abs(tree.height[node]))
        node = tree.after[node]
    return _ROUNDING * tallest


@formula
def _rehang(tree: Tree, start: int, cut: int, onto: int, flow: int, lift: float) -> None:
    """Cut the arc above `cut`, and hang its subtree from `onto` by the node `start`.

    Each node of the stem from `start` to `cut` is then followed by its old descendants not yet moved.
    """
    parent, depth, after, before, height = tree.parent, tree.depth, tree.after, tree.before, tree.height
    stem, above, left_end, tail, resume = start, onto, start, start, after[start]
    while True:
        level, ahead, node = depth[stem], before[stem], stem
        sink = np.uint32(depth[above] + 1 - level)
        while True:
            depth[node] += sink
            height[node] += lift
            if node == left_end:
                break
            node = after[node]
        if stem != start:
            _link(tree, tail, stem)
        _link(tree, node, resume)
        while depth[resume] > level:
            depth[resume] += sink
            height[resume] += lift
            node, resume = resume, after[resume]
        tail, left_end, upper = node, ahead, parent[stem]
        parent[stem], tree.flow[stem], flow = above, flow, tree.flow[stem]
        if stem == cut:
            break
        stem, above = upper, stem
    _link(tree, left_end, resume)
    _link(tree, tail, after[onto])
    _link(tree, onto, start)


@formula
def _pivot(tree: Tree, n: int, row: Any, col: Any, reduced: float) -> None:
    """Send all that can go round the cycle that the arc from `row` to `col` closes."""
    parent, depth, flow = tree.parent, tree.depth, tree.flow
    u, v = row, col
    row_cut, col_cut = row, col
    row_room, col_room = 2 * (WHOLE - 1), 2 * (WHOLE - 1)
    while u != v:
        if depth[u] > depth[v]:
            if u < n and flow[u] < row_room:
                row_cut, row_room = u, flow[u]
            u = parent[u]
        else:
            if v >= n and flow[v] <= col_room:
                col_cut, col_room = v, flow[v]
            v = parent[v]
    moved, apex = min(row_room, col_room), u
    if moved:
        for node, change in (row, -moved), (col, -moved):
            while node != apex:
                flow[node] += change
                node, change = parent[node], -change
    if col_room <= row_room:
        start, cut, onto, lift = col, col_cut, row, -reduced
    else:
        start, cut, onto, lift = row, row_cut, col, reduced
    _rehang(tree, start, cut, onto, moved, lift)


@kernel
def improve(cost: Array, tree: Tree, budget: int) -> bool:
    """Pivot until the tree is optimal, or `budget` rows have been priced. Return whether it is optimal."""
    n, m = cost.shape
    heights, mask = tree.height[n : n + m], _index_mask(m)
    slack = _survey(cost, tree)
    i, idle, fresh = 0, 0, True
    for _ in range(budget):
        i = i + 1 if i + 1 < n else 0
        j = np.int64(_steepest(cost[i], heights, tree.height[i], mask) & mask)
        reduced = cost[i, j] + heights[j] - tree.height[i]
        if reduced < -slack:
            _pivot(tree, n, np.uint32(i), np.uint32(n + j), reduced)
            idle, fresh = 0, False
        elif (idle := idle + 1) >= n:
            if fresh:
                return True
            idle, fresh, slack = 0, True, _survey(cost, tree)
    return False
