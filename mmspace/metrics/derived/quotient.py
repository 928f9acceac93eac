"""The quotient metric: the shortest chain of steps, when a move within a class is free."""

from dataclasses import dataclass, field, replace

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Rows
from mmspace._runtime.reading.inputs import frozen
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.derived.base import Derived
from mmspace.metrics.operators.min_plus import close, relax
from mmspace.metrics.points.copies import own_order
from mmspace.metrics.points.measures import Ground
from mmspace.metrics.points.readers import Indices, Reader
from mmspace.metrics.queries.sets import distances_to_set

_FEWEST_FOR_SEARCH = 32
"""The distance to a smaller class is found sooner from all of its points than by a search tree."""


@dataclass(frozen=True, eq=False)
class Quotient(Derived):
    """Point i of `space` lies in class ``classes[i]``. These are 0, ..., k - 1, and none is empty.

    A class is shown as one of its points; or as its index, if the space has only indices.
    """

    space: Ground
    classes: Array = field(repr=False)

    def _members(self) -> tuple[Array, Array]:
        """The points, class by class, and where each class starts among them."""
        order = own_order(self.space.operator)
        members = order[np.argsort(self.classes[order], kind="stable")]
        return members, np.flatnonzero(np.diff(self.classes[members], prepend=-1))

    def sample(self) -> tuple[Reader, Rows]:
        members, starts = self._members()
        if isinstance(self.space.reader, Indices):
            return Indices(), frozen(np.arange(float(len(starts)))[:, None])
        return replace(self.space.reader, labels=None), self.space.operator.points[members[starts]]

    def operator_on(self, points: Rows) -> Operator:
        takes_new_points = not isinstance(self.space.reader, Indices)
        return QuotientOperator(points, self.space.operator, *self._members(), takes_new_points)


class QuotientOperator(Operator):
    """A *hub* is a class through which a chain can be shorter than a step.

    Under the triangle inequality only classes of several points are hubs, so gluing a few points of a large space
    is cheap. Otherwise every class is one. The distances to the hubs are computed once, when first needed.
    """

    obeys_triangle = True

    def __init__(
        self, points: Rows, base: Operator, members: Array, starts: Array, takes_new_points: bool
    ) -> None:
        super().__init__(points)
        self._base, self.unit = base, base.unit
        self._takes_new_points = takes_new_points
        self._members, self._starts = members, starts
        self._sizes = np.diff(starts, append=len(members))
        self._is_hub = (self._sizes > 1) | (not base.obeys_triangle)
        self._hubs = np.flatnonzero(self._is_hub)

    def _step_from(self, hub: int) -> Array:
        """The least distance from a point of the hub to one of each class."""
        base = self._base
        members = self._members[self._starts[hub] :][: self._sizes[hub]]
        if len(members) < _FEWEST_FOR_SEARCH:
            to_hub = base.block(members, base.indices).min(axis=0)
        else:
            to_hub = distances_to_set(base, base.indices, members)
        return np.minimum.reduceat(to_hub[self._members], self._starts)

    @shared_property
    def _from_hubs(self) -> Array:
        """The quotient's distances from each hub to every class."""
        hubs, others = self._hubs, np.flatnonzero(~self._is_hub)
        reserve(32 * len(hubs) * len(self), f"The distances from {len(hubs)} classes to {len(self)}")
        out = np.reshape(parallel_map(self._step_from, hubs.tolist()), (len(hubs), len(self)))
        among = close(np.minimum(out[:, hubs], out[:, hubs].T))
        out[:, hubs] = among
        out[:, others] = relax(out[:, others], among, out[:, others])
        return out

    def _finished(self, to_hubs: Array, direct: Array, cols: Array) -> Array:
        """The distances to `cols`, from those to all hubs and the single steps to the `cols` that are not hubs."""
        out = np.empty((len(to_hubs), len(cols)))
        is_hub = self._is_hub[cols]
        out[:, is_hub] = to_hubs[:, np.searchsorted(self._hubs, cols[is_hub])]
        out[:, ~is_hub] = relax(direct, to_hubs, self._from_hubs[:, cols[~is_hub]])
        return out

    def _lone_points(self, cols: Array) -> Array:
        """The one point of each class in `cols` that is not a hub."""
        return self._members[self._starts[cols[~self._is_hub[cols]]]]

    def block(self, rows: Array, cols: Array) -> Array:
        sources, targets = self._members[self._starts[rows]], self._lone_points(cols)
        direct = self._base.block(sources, targets) if len(targets) else np.empty((len(rows), 0))
        return self._finished(self._from_hubs[:, rows].T, direct, cols)

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        if not self._takes_new_points:
            return super().block_to(new_points, cols)
        in_hubs = self._members[self._is_hub.repeat(self._sizes)]
        sizes = self._sizes[self._hubs]
        targets = np.append(in_hubs, self._lone_points(cols))
        among = self._from_hubs[:, self._hubs]

        def strip(rows: slice) -> Array:
            to_members, direct = np.hsplit(self._base.block_to(new_points[rows], targets), [len(in_hubs)])
            steps = np.minimum.reduceat(to_members, np.cumsum(sizes) - sizes, axis=1)
            return self._finished(relax(steps, steps, among), direct, cols)

        return np.vstack(parallel_map(strip, row_spans(len(new_points), len(targets), 2**21)))
