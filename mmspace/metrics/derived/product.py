"""The l^p combination of two spaces' distances, on all pairs of their points or on some."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mmspace._runtime.numerics.rows import Items, Merged, Rows, merge_copies
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.inputs import frozen
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Operator
from mmspace.metrics.derived.base import Derived
from mmspace.metrics.derived.pairs import Pairs, as_pairs, parts_of
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.points.measures import Ground
from mmspace.metrics.points.readers import Coordinates, Reader
from mmspace.metrics.queries.sets import ambient_of

_BYTES_A_PAIR = 128
"""What a pair takes beside its coordinates: indices, a mass, and a key or a label."""


@dataclass(frozen=True, eq=False)
class Product(Derived):
    """The p-norm of ``(scales[0] d_first, scales[1] d_second)``.

    The points are the rows (i, j) of `pairs`. By default they are all pairs, with j running fastest.
    """

    first: Ground
    second: Ground
    p: float = 2
    scales: tuple[float, float] = (1.0, 1.0)
    pairs: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.p != math.inf:
            check_number("p", self.p, 1)
        for scale in self.scales:
            check_number("A scale", scale, 0)

    def indices(self) -> tuple[Array, Array]:
        """For each point, the index of its part in the first space, and in the second."""
        if self.pairs is not None:
            return self.pairs[:, 0].astype(np.int64), self.pairs[:, 1].astype(np.int64)
        n, m = len(self.first.operator), len(self.second.operator)
        reserve(_BYTES_A_PAIR * n * m, f"The product of {n} and {m} points")
        return np.divmod(np.arange(n * m), m)

    def sample(self) -> tuple[Reader, Rows]:
        i, j = self.indices()
        first, second = self.first.reader, self.second.reader
        x, y = self.first.operator.points, self.second.operator.points
        if not (isinstance(first, Coordinates) and isinstance(second, Coordinates)):
            return Pairs(first, second), as_pairs(x, i, y, j)
        dim = first.dim + second.dim
        reserve(16 * len(i) * dim, f"The coordinates of {len(i)} pairs")
        names = (*(first.columns or ()), *(second.columns or ()))
        reader = Coordinates(dim, columns=names if len(set(names)) == dim else None)
        return reader, frozen(np.hstack([x[i], y[j]]))

    def operator_on(self, points: Rows) -> Operator:
        operators = self.first.operator, self.second.operator
        forms = map(ambient_of, operators)
        are_flat = all(form and not form.kernel and form.factor == 1 for form in forms)
        if are_flat and self.p == 2 and self.scales == (1, 1) and not isinstance(points, Items):
            return EuclideanOperator(points)
        return ProductOperator(points, operators, self.indices(), self.scales, float(self.p))


class _Factor(NamedTuple):
    """One of the two spaces. Point k of the product has its point ``picks[k]``."""

    side: int
    operator: Operator
    picks: Array
    unit: Unit


class ProductOperator(Operator):
    """Each distance of a factor is computed once a block, however many pairs share it."""

    def __init__(
        self,
        points: Rows,
        operators: tuple[Operator, Operator],
        indices: tuple[Array, Array],
        scales: tuple[float, float],
        p: float,
    ) -> None:
        super().__init__(points)
        self._p = p
        self._split = None if isinstance(points, Items) else operators[0].points.shape[1]
        self._factors = [
            _Factor(side, operator, picks, operator.unit * Unit(scale))
            for side, (operator, picks, scale) in enumerate(zip(operators, indices, scales))
            if scale
        ]
        # The unit of a single point says nothing about the size of the distances.
        self.unit = max(self._factors, key=lambda factor: (len(factor.operator) > 1, factor.unit.log2)).unit
        self.obeys_triangle = all(factor.operator.obeys_triangle for factor in self._factors)

    def _combined(self, ask: Callable[[_Factor, Array], tuple[Array, Array]], cols: Array) -> Array:
        """`ask` gives a table of a factor's distances to some of its points, and the row of each query in it."""
        tables = []
        for factor in self._factors:
            targets, places = np.unique(factor.picks[cols], return_inverse=True)
            table, rows = ask(factor, targets)
            tables.append((table * float(factor.unit / self.unit), rows, places))
        out = np.empty((len(rows), len(cols)))

        def fill(strip: slice) -> None:
            parts = [table[rows[strip]].take(places, axis=1) for table, rows, places in tables]
            out[strip] = parts[0] if len(parts) == 1 else _norm(parts[0], parts[1], self._p)

        parallel_map(fill, row_spans(*out.shape))
        return out

    def block(self, rows: Array, cols: Array) -> Array:
        def ask(factor: _Factor, targets: Array) -> tuple[Array, Array]:
            sources, places = np.unique(factor.picks[rows], return_inverse=True)
            return factor.operator.block(sources, targets), places

        return self._combined(ask, cols)

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        parts = parts_of(new_points) if self._split is None else np.hsplit(new_points, [self._split])

        def ask(factor: _Factor, targets: Array) -> tuple[Array, Array]:
            sources, places = merge_copies(parts[factor.side])
            return factor.operator.block_to(parts[factor.side][sources], targets), places

        return self._combined(ask, cols)

    def _find_copies(self) -> Merged:
        groups = [factor.operator.copies().inverse[factor.picks] for factor in self._factors]
        return merge_copies(np.column_stack(groups))


def _norm(first: Array, second: Array, p: float) -> Array:
    """``(first**p + second**p) ** (1 / p)``, with no power out of range."""
    if p == 1:
        return first + second
    if p == 2:
        return np.hypot(first, second)
    larger = np.maximum(first, second)
    if p == math.inf:
        return larger
    with np.errstate(under="ignore"):
        ratio = np.minimum(first, second) / np.where(larger > 0, larger, 1)
        return larger * (1 + ratio**p) ** (1 / p)
