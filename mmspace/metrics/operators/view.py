"""A fitted metric, restricted to some of its points or rescaled."""

import numpy as np

from mmspace._runtime.numerics.rows import Merged, merge_copies
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.operators.forms import Ambient, Form, GraphForm


class View(Operator):
    """The distances of `parent` between the points at `kept`, read in another `unit`."""

    def __init__(self, parent: Operator, kept: Array, unit: Unit) -> None:
        self.whole = len(kept) == len(parent) and np.array_equal(kept, parent.indices)
        super().__init__(parent.points if self.whole else parent.points[kept])
        self.parent, self.unit = parent, unit
        self.kept = parent.indices if self.whole else kept
        self.obeys_triangle, self.resolved = parent.obeys_triangle, parent.resolved

    @classmethod
    def of(cls, operator: Operator, kept: Array, unit: Unit) -> View:
        """A view that looks straight at the fitted operator, however many views lie between."""
        if isinstance(operator, View):
            return cls(operator.parent, operator.kept[kept], unit)
        return cls(operator, kept, unit)

    def _lift(self, indices: Array) -> Array:
        return self.kept if indices is self.indices else self.kept[indices]

    def block(self, rows: Array, cols: Array) -> Array:
        return self.parent.block(self._lift(rows), self._lift(cols))

    def block_to(self, new_points: Array, cols: Array) -> Array:
        return self.parent.block_to(new_points, self._lift(cols))

    def matrix_of(self, kept: Array) -> Array:
        return self.parent.matrix_of(self._lift(kept))

    def coordinates(self) -> Array:
        are_exact = type(self.parent).coordinates is not Operator.coordinates
        return self.parent.coordinates()[self.kept] if are_exact or self.whole else super().coordinates()

    def _find_copies(self) -> Merged:
        copies = self.parent.copies()
        return copies if self.whole else merge_copies(copies.inverse[self.kept, None])

    def form(self) -> Form:
        match form := self.parent.form():
            case Ambient():
                return form._replace(factor=(self.unit / self.parent.unit).number(form.factor))
            case GraphForm():
                return form._replace(nodes=form.nodes[self.kept])
        return form if self.whole else None

    def geodesic(self, i: int, j: int) -> tuple[Array, Array] | None:
        found = self.parent.geodesic(self.kept[i], self.kept[j])
        if found is None:
            return None
        position = np.full(len(self.parent) + 1, -1)
        position[self.kept] = self.indices
        indices = position[found[0]]
        indices[[0, -1]] = i, j
        return indices, found[1]

    def nearest(self, centers: Array, new_points: Array | None = None) -> tuple[Array, Array]:
        if new_points is not None or self.whole:
            return self.parent.nearest(self.kept[centers], new_points)
        if not isinstance(self.parent.form(), GraphForm):
            return super().nearest(centers)
        labels, distances = self.parent.nearest(self.kept[centers])
        return labels[self.kept], distances[self.kept]


def unviewed(operator: Operator) -> tuple[Operator, Array]:
    """The operator that was fitted, and the indices in it of this one's points."""
    return (operator.parent, operator.kept) if isinstance(operator, View) else (operator, operator.indices)
