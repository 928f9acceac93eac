"""Metrics that SciPy evaluates pair by pair: its named ones, and users' functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from mmspace._runtime.rows import merge_copies
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator

_TRUE_METRICS = {"canberra", "chebyshev", "cityblock", "hamming", "mahalanobis", "minkowski", "seuclidean"}
_CORRELATION = {"correlation", "co"}


@dataclass(frozen=True)
class Pairwise(Metric):
    """A name that `scipy.spatial.distance.cdist` knows, or a function of two points."""

    function: str | Callable[[Array, Array], float]

    def fit(self, points: Array) -> "PairwiseOperator":
        return PairwiseOperator(points, self.function)


def _learned_options(name: str, points: Array) -> dict[str, Array]:
    """The statistics that cdist would otherwise estimate anew from each block."""
    if name not in {"seuclidean", "se", "s", "mahalanobis", "mahal", "mah"}:
        return {}
    constant = np.ptp(points, axis=0) == 0
    if constant.any():
        raise ValueError(
            f"metric {name!r} divides by each column's spread, but column {constant.argmax()} has none."
        )
    if name.startswith("s"):
        return {"V": points.var(axis=0, ddof=1)}
    if np.linalg.matrix_rank(np.atleast_2d(np.corrcoef(points.T))) < points.shape[1]:
        raise ValueError(f"metric {name!r} needs independent columns; drop those that the others determine.")
    return {"VI": np.linalg.inv(np.atleast_2d(np.cov(points.T)))}


class PairwiseOperator(Operator):
    def __init__(self, points: Array, function: str | Callable[[Array, Array], float]) -> None:
        super().__init__(points)
        self._function = function
        self._name = function.lower() if isinstance(function, str) else ""
        self._options = _learned_options(self._name, points)
        self._groups = merge_copies(points).inverse
        self.obeys_triangle = self._name in _TRUE_METRICS
        self._check_rows(points)
        self._check_axioms(points[:8])

    def _measure(self, x: Array, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return cdist(x, y, self._function, **self._options)

    def _check_rows(self, points: Array) -> None:
        if self._name in _CORRELATION:
            undefined, cause = np.ptp(points, axis=1) == 0, "constant"
        elif self._name in {"cosine", "cos"}:
            undefined, cause = ~points.any(axis=1), "zero"
        else:
            return
        if undefined.any():
            raise ValueError(
                f"metric {self._name!r} is undefined at row {undefined.argmax()}, which is {cause}. Drop it."
            )

    def _check_axioms(self, points: Array) -> None:
        """A similarity, or a one-way divergence, shows itself on the first few points."""
        try:
            block = self._measure(points, points)
        except ValueError as error:
            raise ValueError(f"metric {self._function!r} cannot measure these points: {error}") from error
        slack = 1e-6 * np.nanmax(np.abs(block), initial=0) + 1e-7
        with np.errstate(invalid="ignore"):
            wrong = (np.abs(block - block.T) > slack) | np.diag(np.abs(block.diagonal()) > slack)
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            raise ValueError(
                f"metric must be symmetric, and 0 between a point and itself, but {self._function!r} gave "
                f"{block[i, j]} from row {i} to row {j}" + (f" and {block[j, i]} back." if i != j else ".")
            )
        self.block(self.indices[: len(points)], self.indices[: len(points)])

    def _checked(self, x: Array, rows: Array, groups: Array, cols: Array) -> Array:
        out = np.empty((len(x), len(cols)))
        targets, target_groups = self.points[cols], self._groups[cols]

        def fill(piece: slice) -> None:
            block = self._measure(x[piece], targets)
            block[groups[piece, None] == target_groups] = 0
            if not (block.min(initial=0) >= -1e-12 and block.max(initial=0) < np.inf):
                i, j = np.argwhere(~((block >= -1e-12) & (block < np.inf)))[0]
                raise ValueError(
                    f"metric must be finite and not negative, but {self._function!r} gave {block[i, j]} "
                    f"between row {rows[piece][i]} and row {cols[j]}."
                )
            np.maximum(block, 0, out=out[piece])

        parallel_map(fill, row_spans(*out.shape), threaded=bool(self._name))
        return out

    def block(self, rows: Array, cols: Array) -> Array:
        return self._checked(self.points[rows], rows, self._groups[rows], cols)

    def block_to(self, new_points: Array, cols: Array) -> Array:
        self._check_rows(new_points)
        rows: Any = np.arange(len(new_points))
        return self._checked(new_points, rows, np.full(len(rows), -1), cols)
