"""A power of another space's distances."""

from dataclasses import dataclass

import numpy as np

from mmspace._runtime.numerics.rows import Merged, Rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.derived.base import Derived
from mmspace.metrics.operators.view import unviewed
from mmspace.metrics.points.measures import Ground
from mmspace.metrics.points.readers import Reader


@dataclass(frozen=True, eq=False)
class Snowflake(Derived):
    """The distances of `space` to the power `exponent`."""

    space: Ground
    exponent: float

    def __post_init__(self) -> None:
        if check_number("exponent", self.exponent) > 1:
            raise ValueError(
                f"exponent must be at most 1, or the triangle inequality would be lost; got {self.exponent!r}."
            )

    def sample(self) -> tuple[Reader, Rows]:
        operator = self.space.operator
        return self.space.reader.refitted(unviewed(operator)[1]), operator.points

    def operator_on(self, points: Rows) -> Operator:
        return SnowflakeOperator(self.space.operator, float(self.exponent))


class SnowflakeOperator(Operator):
    def __init__(self, base: Operator, exponent: float) -> None:
        super().__init__(base.points)
        self._base, self._exponent = base, exponent
        self.indices = base.indices  # Operators have quicker ways when they are handed their own.
        # A power of two for a unit keeps whole roots whole. The rest of the base's unit goes under the root.
        self.unit = Unit(exponent=int(base.unit.log2 * exponent))
        self._rest = float(base.unit / self.unit ** (1 / exponent))
        self.obeys_triangle = base.obeys_triangle

    def _raised(self, distances: Array) -> Array:
        distances = np.asarray(distances, dtype=np.float64)
        distances *= self._rest
        distances **= self._exponent
        return distances

    def block(self, rows: Array, cols: Array) -> Array:
        return self._raised(self._base.block(rows, cols))

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        return self._raised(self._base.block_to(new_points, cols))

    def matrix_of(self, kept: Array) -> Array:
        return self._raised(self._base.matrix_of(kept))

    def nearest(self, centers: Array, new_points: Rows | None = None) -> tuple[Array, Array]:
        labels, distances = self._base.nearest(centers, new_points)
        return labels, self._raised(distances)

    def _find_copies(self) -> Merged:
        return self._base.copies()
