"""Soft assignment: from a table of scores to a plan, by Sinkhorn's sweeps in single precision."""

import numpy as np

from mmspace._runtime.compile import formula, kernel, vector_loop
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array

_LEAST = np.float32(1e-18)
"""No entry of a plan falls below this, so that products of two are never subnormal."""

_LIGHTEST = 1e-12
"""A lighter point is taken to weigh this much, which single precision can still scale."""

_EXP2 = tuple(map(np.float32, (0.69304401, 0.24128268, 0.05224090, 0.01342655)))
"""The coefficients of r to r^4 in a polynomial for ``2 ** r`` on [0, 1]."""


@formula
def _exp(x: np.float32) -> np.float32:
    """``exp(x)`` for x <= 0 to five digits, in a form that vectorises."""
    x = max(x, np.float32(-40)) * np.float32(1.442695041)
    whole = np.floor(x)
    r = x - whole
    fraction = np.float32(1) + r * (_EXP2[0] + r * (_EXP2[1] + r * (_EXP2[2] + r * _EXP2[3])))
    return fraction * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@vector_loop
def _exponentiate(row: Array, top: np.float32) -> None:
    for j in range(len(row)):
        row[j] = _exp(row[j] - top)


@vector_loop
def _rescale(row: Array, scalings: Array, mass: np.float32, column_sums: Array) -> None:
    total = np.float32(0)
    for j in range(len(row)):
        total += row[j] * scalings[j]
    factor = mass / total
    for j in range(len(row)):
        row[j] = max(row[j] * scalings[j] * factor, _LEAST)
        column_sums[j] += row[j]


@kernel
def _sweep(table: Array, tops: Array, scalings: Array, masses: Array, column_sums: Array) -> None:
    """Scale the columns, and then each row to its mass. If there are `tops`, the table still holds logarithms."""
    for i in range(len(table)):
        if len(tops):
            _exponentiate(table[i], tops[i])
        _rescale(table[i], scalings, masses[i], column_sums)


def assign(scores: Array, a: Array, b: Array, potentials: Array, strictness: float, sweeps: int) -> Array:
    """Turn `scores` in place into ``exp(scores + potentials)``, with rows that sum to `a` and columns near `b`.

    The columns' `potentials` are a start, and are updated. A `strictness` below 1 lets the columns give, as in
    unbalanced transport.
    """
    a = np.maximum(a, _LIGHTEST).astype(np.float32)
    log_b = np.log(np.maximum(b, _LIGHTEST)).astype(np.float32)
    strips = row_spans(len(a), len(b), 2**18)
    sums = np.empty((len(strips), len(b)), np.float32)
    scalings = np.ones_like(log_b)
    shifts = potentials + log_b

    def sweep(k: int) -> None:
        strip, tops = scores[strips[k]], shifts[:0]
        if not turn:
            strip += shifts
            tops = strip.max(axis=1)
        _sweep(strip, tops, scalings, a[strips[k]], sums[k])

    for turn in range(sweeps + 1):
        if turn:
            change = strictness * (log_b - np.log(sums.sum(axis=0)) + potentials) - potentials
            potentials += change
            np.exp(change, out=scalings)
        sums[:] = 0
        parallel_map(sweep, range(len(strips)))
    return scores
