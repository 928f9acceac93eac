"""Copies: points whose distances to all others are the same, and so are 0 to each other."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmspace._runtime.numerics.rows import Merged, merge_copies
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import TIE, Array

if TYPE_CHECKING:
    from mmspace.metrics.base import Operator

_PROBES = np.sqrt([2.0, 3.0, 5.0])
"""Weights for the distances to a few points. Being irrational, they seldom give two sums that tie by chance."""


def regrouped(classes: Array, order: Array) -> Merged:
    """The groups of equal `classes`, numbered as they are met in `order`."""
    _, met, inverse = np.unique(classes[order], return_index=True, return_inverse=True)
    groups = np.empty_like(order)
    groups[order] = np.argsort(np.argsort(met))[inverse]
    return Merged(np.unique(groups, return_index=True)[1], groups)


def _agree(first: Array, second: Array) -> bool:
    return bool((np.abs(first - second) <= TIE * second).all())


def copies_by_distances(
    block: Callable[[Array, Array], Array], equal: Merged, *, obeys_triangle: bool
) -> Merged:
    """Merge the groups of `equal` that are copies. Only those that a few probes cannot tell apart are compared."""
    points = equal.first
    keys = _PROBES @ block(points[[0, len(points) // 2, -1]], points)
    order = np.argsort(keys, kind="stable")
    alike = np.diff(keys[order]) <= TIE * keys[order[1:]]
    classes = np.arange(len(points))
    for start, stop in np.flatnonzero(np.diff(alike, prepend=False, append=False)).reshape(-1, 2):
        run = order[start : stop + 1]
        zeros = (block(points[run[rows]], points[run]) == 0 for rows in row_spans(len(run), len(run), 2**20))
        twins = run[np.concatenate([strip.argmax(axis=1) for strip in zeros])]
        for point, twin in zip(run[twins != run], twins[twins != run]):
            # Without the triangle inequality, points at distance 0 may still differ towards others.
            if obeys_triangle or _agree(*block(points[[point, twin]], points)):
                classes[point] = classes[twin]
    if not alike.any():
        return equal
    return regrouped(classes[equal.inverse], np.argsort(equal.inverse, kind="stable"))


class Distinct(NamedTuple):
    """The points that are left when copies are merged, in an order that does not depend on theirs."""

    points: Array
    """The lowest index in each group of copies."""
    positions: Array
    """For each of the operator's points, the position of its group in `points`, or -1 if it was left out."""
    masses: Array

    @classmethod
    def of(cls, operator: Operator, weights: Array, *, massless: bool, tags: Array | None = None) -> Distinct:
        """Points of no mass are left out unless `massless`. Copies whose rows of `tags` differ stay apart."""
        merged = operator.copies()
        if tags is None and (massless or weights.all()):
            return cls(merged.first, merged.inverse, merged.total(weights))
        kept = operator.indices if massless else np.flatnonzero(weights)
        rows = merged.inverse[:, None] if tags is None else np.column_stack([merged.inverse, tags])
        merged = merge_copies(rows[kept])
        positions = np.full(len(weights), -1)
        positions[kept] = merged.inverse
        return cls(kept[merged.first], positions, merged.total(weights[kept]))


def own_order(operator: Operator) -> Array:
    """The points in an order that does not depend on the given one, except among copies and symmetric points."""
    return np.argsort(operator.copies().inverse, kind="stable")
