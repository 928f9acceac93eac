"""Questions that any operator can answer, each in the way that its form makes quickest."""

import functools
import math
from concurrent.futures import Executor

import numpy as np

from mmspace._runtime.memo import remembered
from mmspace._runtime.numerics.rows import Rows
from mmspace._runtime.settings import reserve
from mmspace._runtime.tasks import run_tasks
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array
from mmspace.kernels.squared import BLAS_DIM, farthest_from_set, halved
from mmspace.metrics.base import Operator, measure
from mmspace.metrics.operators.forms import Ambient, GraphForm, Table
from mmspace.metrics.operators.view import View
from mmspace.neighbours.finders import TREE_DIM, BlockFinder, Finder, TreeFinder
from mmspace.neighbours.products import ProductFinder

_FEW = 256
"""Among so few points, looking at every pair is quicker than ruling pairs out."""
_EARLY_BREAK_FROM = 64
"""From this many Euclidean targets, `farthest` searches them with an early break."""
_BOUNDING_ROWS = 64
"""The most rows that `diameter` reads to rule points out, before it measures among the rest."""
_MOST_TASKS = 64
"""The most tasks into which `spread_block` cuts a block."""


def ambient_of(operator: Operator) -> Ambient | None:
    return form if isinstance(form := operator.form(), Ambient) else None


def graph_form(operator: Operator) -> GraphForm | None:
    return form if isinstance(form := operator.form(), GraphForm) else None


def _flat(operator: Operator, most_dimensions: float = math.inf) -> Ambient | None:
    """The form, if the distance is the Euclidean one in at most so many dimensions."""
    form = ambient_of(operator)
    return form if form and not form.kernel and operator.points.shape[1] <= most_dimensions else None


def _in_unit(points: Array, exponent: int, queries: Array) -> Array:
    return halved(points.take(queries, axis=0) if queries.ndim == 1 else queries.copy(), exponent)


def line_of(operator: Operator) -> Array | None:
    """Positions whose differences are the distances, if the space is known to lie on a line."""
    return np.ldexp(operator.points[:, 0], -form.exponent) if (form := _flat(operator, 1)) else None


def finder_of(operator: Operator, members: Array) -> Finder:
    """Nearest-neighbour queries among the points at `members`."""
    between = functools.partial(measure, operator)
    if not (form := _flat(operator)):
        return BlockFinder(between, members)
    kind = TreeFinder if operator.points.shape[1] <= TREE_DIM else ProductFinder
    return kind(between, members, functools.partial(_in_unit, operator.points, form.exponent))


def distances_to_set(operator: Operator, S: Array, T: Array) -> Array:
    """From each point of S to the nearest of T."""
    if min(len(S), len(T)) > 2 and graph_form(operator):
        return operator.nearest(T)[1][S]
    return finder_of(operator, T).nearest(S, 1)[0][:, 0]


def farthest(operator: Operator, S: Array, T: Array) -> float:
    """The farthest that a point of S lies from the set T."""
    if len(T) >= _EARLY_BREAK_FROM and (form := _flat(operator, BLAS_DIM)):
        return farthest_from_set(*(_in_unit(operator.points, form.exponent, points) for points in (S, T)))
    return float(distances_to_set(operator, S, T).max())


def paired(operator: Operator, first: Array, second: Array) -> Array:
    """The distance from each point of `first` to the one at the same place in `second`."""
    if form := _flat(operator):
        return np.linalg.norm(
            np.ldexp(operator.points[first] - operator.points[second], -form.exponent), axis=1
        )
    pieces = parallel_map(
        lambda s: operator.block(first[s], second[s]).diagonal().copy(), spans(len(first), 256)
    )
    return np.concatenate([np.empty(0), *pieces])


def whole_matrix(operator: Operator) -> Array:
    """All distances, for reading only."""
    if isinstance(form := operator.form(), Table):
        return form.matrix
    reserve(8 * len(operator) ** 2, f"A {len(operator)} x {len(operator)} block of distances")
    return operator.matrix_of(operator.indices)


def _largest_among(operator: Operator, kept: Array) -> float:
    pieces = row_spans(len(kept), len(kept), max(2**19, min(256 * len(kept), 2**24)))
    return float(
        max(parallel_map(lambda s: operator.block(kept[s], kept[s.start :]).max(), pieces), default=0)
    )


@remembered
def diameter(operator: Operator) -> float:
    """The largest distance. Under the triangle inequality, the bounds of Takes and Kosters (2011) rule points out."""
    if isinstance(operator, View) and operator.whole:
        return diameter(operator.parent)
    n = len(operator)
    if not operator.obeys_triangle or n <= _FEW:
        return _largest_among(operator, operator.indices)
    # Each row bounds every eccentricity from both sides. Alternate between a point that may be extreme and a central
    # one, whose row rules out many others.
    lower, upper = np.zeros(n), np.full(n, np.inf)
    unread = np.ones(n, dtype=bool)
    best = 0.0
    for turn in range(_BOUNDING_ROWS):
        if not (upper > best).any():
            break
        source = np.where(unread, lower, np.inf).argmin() if turn % 2 else upper.argmax()
        row = operator.block(np.array([source]), operator.indices)[0]
        unread[source] = False
        eccentricity = row.max()
        best = max(best, eccentricity)
        lower = np.maximum(lower, np.maximum(row, eccentricity - row))
        upper = np.minimum(upper, eccentricity + row)
    return max(float(best), _largest_among(operator, np.flatnonzero(upper > best)))


def strips(n_rows: int, n_cols: int) -> int:
    """How many rows to ask for at a time: few enough for O(n) memory, and enough for a graph's sweeps."""
    return min(max(2**20 // n_cols, min(2**23 // n_cols, 256), 8), n_rows)


def spread_block(operator: Operator, rows: Rows, cols: Array, executor: Executor) -> Array:
    """`operator.block`, as tasks of an executor. Of a symmetric block, only half is computed."""
    is_symmetric = np.array_equal(rows, cols)
    out = np.zeros((len(rows), len(cols)))
    pieces = {f"rows {s.start} to {s.stop - 1}": s for s in spans(len(rows), -(-len(rows) // _MOST_TASKS))}
    first_col = {name: s.start if is_symmetric else 0 for name, s in pieces.items()}
    tasks = {name: (rows[s], cols[first_col[name] :]) for name, s in pieces.items()}
    for name, block in run_tasks(operator.block, tasks, executor, "distances", None).items():
        out[pieces[name], first_col[name] :] = block
    if is_symmetric:
        np.copyto(out, out.T, where=np.tri(len(out), k=-1, dtype=bool))
    return out
