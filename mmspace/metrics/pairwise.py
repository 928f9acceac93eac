"""Metrics that are evaluated pair by pair: those that SciPy and scikit-learn name, and users' functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mmspace._runtime.numerics.rows import Items, Rows, merge_copies
from mmspace._runtime.threads import checkpoint, parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.points import sparse_rows
from mmspace.metrics.points.readers import Reader, read_anything, read_dense, read_vectors

_ALIASES = {
    **dict.fromkeys(("l1", "manhattan", "cblock", "cb", "c"), "cityblock"),
    **dict.fromkeys(("l2", "p", "minkowski", "euclid", "eu", "e"), "euclidean"),
    **dict.fromkeys(("infinity", "chebychev", "cheby", "cheb", "ch"), "chebyshev"),
    **{"se": "seuclidean", "s": "seuclidean", "mahal": "mahalanobis", "mah": "mahalanobis"},
    **{"co": "correlation", "cos": "cosine", "js": "jensenshannon"},
}
_TRUE_METRICS = {
    "canberra",
    "chebyshev",
    "cityblock",
    "euclidean",
    "hamming",
    "haversine",
    "jaccard",
    "mahalanobis",
    "seuclidean",
}
_LEARNING = "seuclidean", "mahalanobis"
"""The metrics that take statistics from the sample."""
_AXIOM_POINTS = 8
"""Symmetry and the zero diagonal are checked on this many points."""
_LEAST_DISTANCE = -1e-12
"""A negative distance down to this is rounding, and counts as 0."""
_JENSEN_SHANNON_NOISE = 2e-8
"""Up to this the distance counts as 0: SciPy takes the root of a sum that rounding moves by 1e-16 either way."""


def standard_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


@dataclass(frozen=True)
class Pairwise(Metric):
    """A name that `scipy.spatial.distance.cdist` or scikit-learn knows, or a function of two points."""

    function: str | Callable[[Any, Any], float]

    def read(self, name: str, data: Any) -> tuple[Reader, Rows]:
        if not isinstance(self.function, str):
            return read_anything(name, data)
        return (read_dense if standard_name(self.function) in _LEARNING else read_vectors)(name, data)

    def fit(self, points: Rows) -> Operator:
        if not isinstance(self.function, str):
            return FunctionOperator(points, self.function)
        name = standard_name(self.function)
        if isinstance(points, Items) and name in sparse_rows.NAMES:
            return sparse_rows.SparseOperator(points, name)
        return NamedOperator(points, name)


class _PairwiseOperator(Operator):
    """An operator that checks every answer, since a formula may be undefined at some points."""

    threaded = True

    def __init__(self, points: Rows, function: Any) -> None:
        super().__init__(points)
        self._function, self._groups = function, merge_copies(points).inverse
        self._check_axioms(self.indices[:_AXIOM_POINTS])

    def _measure(self, x: Rows, y: Rows) -> Array:
        """A block for dense rows, or for arrays of objects."""
        raise NotImplementedError

    def _tiled(self, x: Rows, y: Rows) -> Array:
        """A block for rows of any kind. Sparse ones are made dense a few at a time."""
        if not isinstance(x, Items):
            return self._measure(x, y)
        if not sparse.issparse(x.items):
            return self._measure(x.items, y.items)
        rows, cols = (row_spans(len(side), side.items.shape[1], 2**20) for side in (x, y))
        return np.block(
            [[self._measure(x.items[i].toarray(), y.items[j].toarray()) for j in cols] for i in rows]
        )

    def _check_axioms(self, few: Array) -> None:
        """A similarity, or a one-way divergence, shows itself on the first few points."""
        block = self._tiled(self.points[few], self.points[few])
        slack = 1e-6 * np.nanmax(np.abs(block), initial=0) + 1e-7
        with np.errstate(invalid="ignore"):
            wrong = (np.abs(block - block.T) > slack) | np.diag(np.abs(block.diagonal()) > slack)
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            raise ValueError(
                f"metric must be symmetric, and 0 between a point and itself, but {self._function!r} gave "
                f"{block[i, j]} from row {i} to row {j}" + (f" and {block[j, i]} back." if i != j else ".")
            )
        self.block(few, few)

    def _checked(self, x: Rows, rows: Array, groups: Array, cols: Array) -> Array:
        out = np.empty((len(x), len(cols)))
        targets, target_groups = self.points[cols], self._groups[cols]

        def fill(piece: slice) -> None:
            block = self._tiled(x[piece], targets)
            block[groups[piece, None] == target_groups] = 0
            if not (block.min(initial=0) >= _LEAST_DISTANCE and block.max(initial=0) < np.inf):
                i, j = np.argwhere(~((block >= _LEAST_DISTANCE) & (block < np.inf)))[0]
                raise ValueError(
                    f"metric must be finite and not negative, but {self._function!r} gave {block[i, j]} "
                    f"between row {rows[piece][i]} and row {cols[j]}."
                )
            np.maximum(block, 0, out=out[piece])

        parallel_map(fill, row_spans(*out.shape) if len(cols) else [], threaded=self.threaded)
        return out

    def block(self, rows: Array, cols: Array) -> Array:
        return self._checked(self.points[rows], rows, self._groups[rows], cols)

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        return self._checked(new_points, np.arange(len(new_points)), np.full(len(new_points), -1), cols)


class FunctionOperator(_PairwiseOperator):
    threaded = False

    def _measure(self, x: Array, y: Array) -> Array:
        out = np.empty((len(x), len(y)))
        for i, first in enumerate(x):
            checkpoint()
            try:
                with np.errstate(all="ignore"):
                    out[i] = np.reshape([self._function(first, second) for second in y], len(y))
            except (TypeError, ValueError) as error:
                raise ValueError(f"metric {self._function!r} cannot measure these points: {error}") from error
        return out


class NamedOperator(_PairwiseOperator):
    def __init__(self, points: Rows, name: str) -> None:
        self._options = _learned_options(name, points) if name in _LEARNING else {}
        self.obeys_triangle = name in _TRUE_METRICS
        _check_rows(name, points)
        super().__init__(points, name)

    def _measure(self, x: Array, y: Array) -> Array:
        if self._function == "haversine":
            return _haversine(x, y)
        try:
            with np.errstate(all="ignore"):
                block = cdist(x, y, self._function, **self._options)
        except ValueError as error:
            raise ValueError(f"metric {self._function!r} cannot measure these points: {error}") from error
        if self._function == "jensenshannon":
            block[~(block > _JENSEN_SHANNON_NOISE)] = 0
        return block

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        _check_rows(self._function, new_points)
        return super().block_to(new_points, cols)


def _haversine(x: Array, y: Array) -> Array:
    """The arc between (latitude, longitude) in radians, in a form that is accurate at both ends."""
    up, around = (np.subtract.outer(x[:, k], y[:, k]) / 2 for k in (0, 1))
    widths = np.abs(np.outer(np.cos(x[:, 0]), np.cos(y[:, 0])))
    near = np.sin(up) ** 2 + widths * np.sin(around) ** 2
    far = np.sin(np.add.outer(x[:, 0], y[:, 0]) / 2) ** 2 + widths * np.cos(around) ** 2
    return 2 * np.arctan2(np.sqrt(near), np.sqrt(far))


def _learned_options(name: str, points: Array) -> dict[str, Array]:
    """The statistics that cdist would otherwise estimate anew from each block."""
    constant = np.ptp(points, axis=0) == 0
    if constant.any():
        raise ValueError(
            f"metric {name!r} divides by each column's spread, but column {constant.argmax()} has none."
        )
    if name == "seuclidean":
        return {"V": points.var(axis=0, ddof=1)}
    if np.linalg.matrix_rank(np.atleast_2d(np.corrcoef(points.T))) < points.shape[1]:
        raise ValueError(f"metric {name!r} needs independent columns; drop those that the others determine.")
    return {"VI": np.linalg.inv(np.atleast_2d(np.cov(points.T)))}


def _check_rows(name: str, points: Rows) -> None:
    if name not in ("correlation", "cosine", "jensenshannon", "haversine") or not len(points):
        return
    rows = points.items if isinstance(points, Items) else points
    if name == "haversine":
        if rows.shape[1] != 2 or (abs(rows).max(axis=0) > np.array([0.5, 2]) * np.pi * (1 + 1e-6)).any():
            raise ValueError(
                "metric 'haversine' takes rows of (latitude, longitude) in radians. Use np.radians."
            )
        return
    low, high = (
        end.toarray().ravel() if sparse.issparse(end) else end for end in (rows.min(axis=1), rows.max(axis=1))
    )
    undefined, cause = {
        "correlation": (low == high, "constant"),
        "cosine": ((low == 0) & (high == 0), "zero"),
        "jensenshannon": ((low < 0) | (high == 0), "zero or has a negative entry"),
    }[name]
    if undefined.any():
        raise ValueError(
            f"metric {name!r} is undefined at row {undefined.argmax()}, which is {cause}. Drop it."
        )
