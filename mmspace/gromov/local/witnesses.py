"""Upper bounds on the Gromov-Hausdorff-Prokhorov distance: correspondences that carry most of a coupling."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, ZERO
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.transport.bottleneck import most_within
from mmspace.transport.exact import Plan, Transport

_BISECTIONS = 8
"""The most values that are tried in enlarging one correspondence."""
_PROBES = 256
"""About so many pairs of a correspondence rate the pairs that might join it."""
_PREFERENCE = 1e-3
"""The weight of a pair's fit in a transport problem, beside a cost of 1 for a pair that does not fit."""


@kernel
def _worst_distortions(A: Array, B: Array, rows: Array, cols: Array, pairs: Array) -> Array:
    """For each pair ``(rows[s], cols[s])``, the most that it distorts a distance to one of `pairs`."""
    out = np.zeros(len(rows))
    for s in range(len(rows)):
        x, y = A[rows[s]], B[cols[s]]
        for k in range(len(pairs)):
            out[s] = max(out[s], abs(x[pairs[k, 0]] - y[pairs[k, 1]]))
    return out


@kernel
def _distortion_table(P: Array, Q: Array) -> Array:
    """``out[i, j] = max_k |P[i, k] - Q[k, j]|``."""
    out = np.zeros((len(P), Q.shape[1]))
    for i in range(len(P)):
        row = out[i]
        for k in range(len(Q)):
            value, line = P[i, k], Q[k]
            for j in range(len(row)):
                row[j] = max(row[j], abs(value - line[j]))
    return out


@kernel
def _agreeing(A: Array, B: Array, rows: Array, cols: Array, reach: float) -> Array:
    """Take each pair in turn, unless it distorts a distance to one that was taken by more than `reach`."""
    taken = np.ones(len(rows), dtype=np.bool_)
    for s in range(len(rows)):
        x, y = A[rows[s]], B[cols[s]]
        for k in range(s + 1, len(rows) if taken[s] else 0):
            taken[k] &= abs(x[rows[k]] - y[cols[k]]) <= reach
    return taken


class Witness(NamedTuple):
    """A correspondence, as a boolean table, and a coupling."""

    value: float
    half_distortion: float
    related: Array
    plan: Plan


class Witnesses:
    """Rates correspondences, and enlarges them so that they carry more mass.

    `half_unit` turns a distortion in the problem's unit into a distance.
    """

    def __init__(self, problem: Problem, half_unit: float) -> None:
        self._problem, self._half_unit = problem, half_unit
        self._transport = Transport(problem.a, problem.b)

    def rate(self, related: Array, plan: Plan | None = None) -> Witness:
        """The value of a correspondence with this coupling, or else with its best one."""
        pairs = np.ascontiguousarray(np.argwhere(related))
        rows, cols = pairs.T.copy()
        distortion = _worst_distortions(self._problem.A, self._problem.B, rows, cols, pairs).max()
        half = float(self._half_unit * distortion) if distortion > ZERO else 0.0
        plan = plan or most_within(self._transport, related)[0]
        return Witness(max(half, plan.cost(~related)), half, related, plan)

    def _enlarged(self, related: Array, fits: Array, value: float) -> Witness:
        """With those pairs of a coupling that keep half the distortion within `value`, best fitting first."""
        A, B = self._problem.A, self._problem.B
        reach = value / self._half_unit + ZERO
        rows, cols, _ = self._transport.solve((fits > reach) + _PREFERENCE * fits**2)
        distortions = _worst_distortions(A, B, rows, cols, np.ascontiguousarray(np.argwhere(related)))
        order = np.argsort(distortions, kind="stable")[: np.count_nonzero(distortions <= reach)]
        joining = order[_agreeing(A, B, rows[order], cols[order], reach)]
        larger = related.copy()
        larger[rows[joining], cols[joining]] = True
        return self.rate(larger)

    def improve(self, start: Witness, best: Witness, deadline: Deadline) -> Witness:
        """Trade distortion for mass, by bisection on the value. The result is no worse than `best`."""
        low, high = start.half_distortion, best.value
        if low >= high or deadline.passed:
            return best
        probes = np.argwhere(start.related)
        rows, cols = probes[:: -(-len(probes) // _PROBES)].T
        P, Q = np.ascontiguousarray(self._problem.A[:, rows]), self._problem.B[cols]
        fits = np.vstack(parallel_map(lambda s: _distortion_table(P[s], Q), row_spans(len(P), Q.size, 2**24)))
        for step in range(_BISECTIONS):
            if deadline.passed or low >= high:
                break
            value = (low + high) / 2 if step else low
            found = self._enlarged(start.related, fits, value)
            best = min(best, found, key=lambda witness: witness.value)
            if found.value > value * (1 + GAP):
                low = value
            high = min(high, best.value)
        return best
