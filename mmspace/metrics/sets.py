"""Questions about sets of points that any operator can answer."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from mmspace._runtime.rows import sorted_order
from mmspace._runtime.tasks import run_tasks
from mmspace._runtime.threads import spans
from mmspace._runtime.types import TIE, Array
from mmspace.metrics.base import Operator


def strips(n_rows: int, n_cols: int) -> int:
    """How many rows to ask for at a time: few enough for O(n) memory, and enough for a graph's sweeps."""
    return min(max(2**20 // n_cols, min(2**23 // n_cols, 256), 8), n_rows)


def spread_block(operator: Operator, rows: Array, cols: Array, executor: Executor) -> Array:
    """`block`, as up to 64 tasks. Of a symmetric one, only half is computed."""
    half, out = np.array_equal(rows, cols), np.zeros((len(rows), len(cols)))
    pieces = {f"rows {s.start} to {s.stop - 1}": s for s in spans(len(rows), -(-len(rows) // 64))}
    tasks = {name: (rows[s], cols[s.start * half :]) for name, s in pieces.items()}
    for name, block in run_tasks(operator.block, tasks, executor, "distances", None).items():
        out[pieces[name], pieces[name].start * half :] = block
    if half:
        np.copyto(out, out.T, where=np.tri(len(out), k=-1, dtype=bool))
    return out


class Distinct(NamedTuple):
    """The points that are left when those at distance zero are merged."""

    points: Array
    """The lowest index of each."""
    position: Array
    """Which of them each of the operator's points is, or -1 if it was left out."""
    weights: Array
    matrix: Array

    @classmethod
    def of(
        cls, operator: Operator, weights: Array, *, massless: bool = True, merge: bool = True
    ) -> "Distinct":
        """In an order that does not depend on that of the points."""
        order = sorted_order(operator.points)
        order = order if massless else order[weights[order] > 0]
        matrix, n = operator.matrix_of(order), len(order)
        twins = (matrix == 0).argmax(axis=1) if merge else np.arange(n)
        for i in np.flatnonzero(twins != np.arange(n)):
            twins[i] = twins[twins[i]] if np.allclose(matrix[i], matrix[twins[i]], rtol=TIE, atol=0) else i
        kept, site = np.unique(twins, return_inverse=True)
        points, position = np.full(len(kept), len(weights)), np.full(len(weights), -1)
        np.minimum.at(points, site, order)
        position[order] = site
        return cls(
            points,
            position,
            np.bincount(site, weights[order]),
            matrix if len(kept) == n else matrix[np.ix_(kept, kept)],
        )
