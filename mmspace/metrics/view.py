"""A fitted metric, restricted to some of its points or rescaled."""

import numpy as np

from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.base import Ambient, Operator


class View(Operator):
    """The distances of `parent` between the points at `kept`, read in another `unit`."""

    def __init__(self, parent: Operator, kept: Array, unit: Unit) -> None:
        self.whole = len(kept) == len(parent) and np.array_equal(kept, parent.indices)
        super().__init__(parent.points if self.whole else parent.points[kept])
        self.parent, self.unit = parent, unit
        self.kept = parent.indices if self.whole else kept
        self.obeys_triangle, self.resolved = parent.obeys_triangle, parent.resolved
        self.stored = parent.stored if self.whole else None

    @classmethod
    def of(cls, operator: Operator, kept: Array, unit: Unit) -> "View":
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

    def matrix(self) -> Array:
        return self.parent.matrix() if self.whole else super().matrix()

    @property
    def diameter(self) -> float:
        return self.parent.diameter if self.whole else super().diameter

    def coordinates(self) -> Array:
        return self.parent.coordinates()[self.kept]

    def ambient(self) -> Ambient | None:
        ambient = self.parent.ambient()
        return ambient and ambient._replace(factor=(self.unit / self.parent.unit).number(ambient.factor))
