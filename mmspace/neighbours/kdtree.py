"""A balanced k-d tree held in arrays, for compiled searches of our own."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.types import Array

LEAF = 8
"""The most points in a leaf."""


class Tree(NamedTuple):
    """Node k has the children 2k + 1 and 2k + 2, and holds ``points[spans[k, 0]:spans[k, 1]]``.

    Those lie in the box from ``low[k]`` to ``high[k]``. Point i is row ``order[i]`` of the input.
    """

    points: Array
    order: Array
    spans: Array
    low: Array
    high: Array


def build_tree(points: Array, leaf: int = LEAF) -> Tree:
    size = 2 ** (((len(points) - 1) // leaf).bit_length() + 1) - 1
    low, high = np.empty((2, size, points.shape[1]))
    tree = Tree(points.copy(), np.arange(len(points)), np.empty((size, 2), dtype=np.int64), low, high)
    _split(tree)
    return tree


@helper
def _select(points: Array, order: Array, axis: int, left: int, right: int, middle: int) -> None:
    """Hoare's selection: no row before `middle` is greater along `axis` than one from there on."""
    state = 1
    while left < right:
        state = state * 48271 % 2147483647  # Park and Miller's generator picks the pivot.
        pivot, i, j = points[left + state % (right - left + 1), axis], left, right
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                for k in range(points.shape[1]):
                    points[i, k], points[j, k] = points[j, k], points[i, k]
                i, j = i + 1, j - 1
        if j < middle:
            left = i
        if middle < i:
            right = j


@kernel
def _split(tree: Tree) -> None:
    points, order, spans, low, high = tree
    spans[0, 0], spans[0, 1] = 0, len(points)
    for node in range(len(spans)):
        start, stop, widest = spans[node, 0], spans[node, 1], 0
        for k in range(points.shape[1]):
            least, most = np.inf, -np.inf
            for i in range(start, stop):
                least, most = min(least, points[i, k]), max(most, points[i, k])
            low[node, k], high[node, k] = least, most
            if most - least > high[node, widest] - low[node, widest]:
                widest = k
        if 2 * node + 1 < len(spans):
            middle = (start + stop) // 2
            _select(points, order, widest, start, stop - 1, middle)
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop
