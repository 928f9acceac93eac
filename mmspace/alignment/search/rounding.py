"""From soft matches to maps and couplings."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array

_KEPT = 16
"""The entries of each row that a sparse plan keeps."""
_COST_LEVELS = 1000
"""For the one-to-one matching, masses are rounded to so many levels."""
_SWEEPS = 100
"""Sinkhorn's sweeps in balancing a plan."""


def largest_entries(plan: Array) -> sparse.csr_array:
    """The largest entries of each row. Of tied ones, each row takes others, so that twins can all find partners."""
    n, m = plan.shape
    count = min(_KEPT, m)
    jitter = 1 + np.random.default_rng(0).random(n + m, dtype=np.float32) / 1000
    tiebreaks = np.lib.stride_tricks.sliding_window_view(jitter, m)

    def strip(rows: slice) -> Array:
        return np.argpartition(plan[rows] * tiebreaks[rows], m - count)[:, m - count :].copy()

    cols = np.concatenate(parallel_map(strip, row_spans(n, m)))
    masses = np.take_along_axis(plan, cols, axis=1)
    return sparse.csr_array((masses.ravel(), cols.ravel(), count * np.arange(n + 1)), (n, m))


def one_to_one(plan: sparse.csr_array) -> Array:
    """The partner of each row in the matching of most mass within a plan, or -1."""
    n, m = plan.shape
    top = plan.data.max()
    # Whole costs, because SciPy's auction can crawl between floats that nearly tie. Each row may also stay alone.
    costs = _COST_LEVELS + 1 - np.ceil(_COST_LEVELS * (plan.data / top))
    costs = np.insert(costs, plan.indptr[1:], _COST_LEVELS + 2)
    cols = np.insert(plan.indices, plan.indptr[1:], m + np.arange(n)).astype(np.int32)
    graph = sparse.csr_array((costs, cols, (plan.indptr + np.arange(n + 1)).astype(np.int32)), (n, m + n))
    partners = min_weight_full_bipartite_matching(graph)[1].astype(np.int64)
    return np.where(partners < m, partners, -1)


def balanced(matches: sparse.csr_array, a: Array, b: Array, orders: tuple[Array, Array]) -> sparse.csr_array:
    """A coupling of `a` and `b` near `matches`, by Sinkhorn's scaling.

    The mass that their entries cannot carry is paired off in the `orders` of the rows and the columns.
    """
    v = np.ones(len(b))
    for _ in range(_SWEEPS):
        u = a / (matches @ v + 1e-100)
        v = np.minimum(b / (u @ matches + 1e-100), 1e100)
    plan = sparse.diags_array(u) @ matches @ sparse.diags_array(v)
    plan = sparse.diags_array(a / np.maximum(plan.sum(axis=1), np.maximum(a, 1e-300))) @ plan
    left, room = (np.cumsum(np.maximum(w - plan.sum(axis=1 - k), 0)[orders[k]]) for k, w in enumerate((a, b)))
    cuts = np.union1d(left, room)
    pieces = np.diff(cuts, prepend=0)
    kept = (pieces > 1e-15) & (cuts <= min(left[-1], room[-1]))
    rows, cols = (order[np.searchsorted(sums, cuts[kept])] for order, sums in zip(orders, (left, room)))
    return sparse.csr_array(plan + sparse.csr_array((pieces[kept], (rows, cols)), plan.shape))
