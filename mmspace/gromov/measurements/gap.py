"""The Wasserstein distance between two measures on one space, or a bound where that is too large."""

import numpy as np

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.settings import settings
from mmspace._runtime.types import Array
from mmspace.medoids.local.search import quick_centers
from mmspace.metrics.base import Operator
from mmspace.metrics.queries.sets import line_of, paired
from mmspace.transport.exact import wasserstein
from mmspace.transport.line import line_wasserstein
from mmspace.transport.splitting import split_plan

_EXACT_ENTRIES = 25 * 10**6
"""The most pairs of points between which transport is solved exactly."""
_COARSE = 1000
"""The number of centres through which larger measures are transported."""


def measure_gap(operator: Operator, u: Array, v: Array, p: float) -> tuple[float, bool]:
    """W_p(u, v) in the operator's unit, and whether that is exact rather than an upper bound."""
    if np.allclose(u, v, rtol=1e-14, atol=0):
        return 0.0, True
    if (positions := line_of(operator)) is not None:
        order = np.argsort(positions)
        return line_wasserstein(positions[order], u[order], positions[order], v[order], p), True
    share = 1.0
    if p == 1 and operator.obeys_triangle:  # The common mass need not move.
        u, v = np.maximum(u - v, 0), np.maximum(v - u, 0)
        if not (u.any() and v.any()):
            return 0.0, True
        share = float(u.sum())
        u, v = u / share, v / v.sum()
    rows, cols = np.flatnonzero(u), np.flatnonzero(v)
    if len(rows) * len(cols) <= min(_EXACT_ENTRIES, settings.memory_budget / 16):
        return share * wasserstein(operator.block(rows, cols), u[rows], v[cols], p)[0], True
    centers = quick_centers(operator, (u + v) / 2, _COARSE, p, np.random.default_rng(0))
    labels, distances = operator.nearest(centers)
    a, b = (np.bincount(labels, w, len(centers)) for w in (u, v))
    coarse = wasserstein(operator.block(centers, centers), a, b, p)[1]
    plan = split_plan(coarse, (labels, labels), (u, v), (distances, distances))
    return share * power_mean(paired(operator, plan.rows, plan.cols), plan.masses, p), False
