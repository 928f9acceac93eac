"""A lower bound on the Gromov-Hausdorff-Prokhorov distance, from each point's law of distances."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import ZERO
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.transport.bottleneck import most_within
from mmspace.transport.exact import Transport

_BISECTIONS = 10
"""How often the interval between the two bounds is halved."""
_LAW_WORK = 4_000_000
"""The work of comparing one side's laws at one trial value. On large spaces it reaches only some of the points."""


class _Laws(NamedTuple):
    """For each point, its distances in increasing order, and the masses at them."""

    distances: Array
    masses: Array

    @classmethod
    def of(cls, D: Array, masses: Array) -> _Laws:
        order = np.argsort(D)
        return cls(np.take_along_axis(D, order, axis=1), masses[order])


@helper
def _unmatched(x: Array, a: Array, y: Array, b: Array, reach: float, enough: float) -> float:
    """The mass of one law on the line that cannot move within `reach` into another. It stops above `enough`."""
    j, room, lost = 0, b[0], 0.0
    for i in range(len(x)):
        left = a[i]
        while left > 0 and j < len(y) and y[j] <= x[i] + reach:
            if y[j] >= x[i] - reach and room > left:
                room, left = room - left, 0.0
            else:
                if y[j] >= x[i] - reach:
                    left -= room
                j += 1
                room = b[min(j, len(y) - 1)]
        lost += left
        if lost > enough:
            break
    return lost


@kernel
def _alike(own: _Laws, points: Array, others: _Laws, reach: float, spare: float) -> Array:
    """Whether all but `spare` of the law of each of `points` can move within `reach` into each of the `others`."""
    out = np.empty((len(points), len(others.masses)), dtype=np.bool_)
    for s in range(len(points)):
        x, a = own.distances[points[s]], own.masses[points[s]]
        for j in range(out.shape[1]):
            out[s, j] = _unmatched(x, a, others.distances[j], others.masses[j], reach, spare) <= spare
    return out


def by_laws(problem: Problem, half_unit: float, lower: float, upper: float, deadline: Deadline) -> float:
    """At a distance e, partners have laws of distances that agree within 2 e on all but e of the mass.

    Pairs that pass this test must cover both spaces, and carry 1 - e of some coupling. `half_unit` turns a distortion
    in the problem's unit into a distance.
    """
    A, a, B, b = problem
    x, y = _Laws.of(A, a), _Laws.of(B, b)
    transport = Transport(a, b)

    def tested(D: Array, masses: Array, other: Array) -> Array:
        """Points from the most central to the most remote."""
        count = min(max(_LAW_WORK // (len(other) * (len(D) + len(other))), 2), len(D))
        return np.argsort(D @ masses, kind="stable")[
            np.linspace(0, len(D) - 1, count).round().astype(np.int64)
        ]

    rows, cols = tested(A, a, b), tested(B, b, a)

    def is_possible(value: float) -> bool:
        reach, spare = value / half_unit + ZERO, value + ZERO
        allowed = np.ones(problem.shape, dtype=bool)
        allowed[rows] = _alike(x, rows, y, reach, spare)
        if len(rows) < len(a):
            allowed[:, cols] &= _alike(y, cols, x, reach, spare).T
        covers = allowed.any(axis=0).all() and allowed.any(axis=1).all()
        return bool(covers and most_within(transport, allowed)[1] <= spare)

    if deadline.passed or is_possible(lower):
        return lower
    for _ in range(_BISECTIONS):
        if deadline.passed:
            break
        middle = (lower + upper) / 2
        lower, upper = (lower, middle) if is_possible(middle) else (middle, upper)
    return lower
