"""Transport that counts only which pairs are used: the most mass within a relation, and the bottleneck distance."""

import numpy as np

from mmspace._runtime.types import Array
from mmspace.transport.exact import Plan, Transport


def most_within(transport: Transport, allowed: Array) -> tuple[Plan, float]:
    """A coupling that puts the most mass on the `allowed` pairs, which is a maximum flow, and the mass left outside.

    The costs are 0 and 1, so the simplex makes no rounding error.
    """
    outside = (~allowed).astype(np.float64)
    plan = transport.solve(outside)
    return plan, plan.cost(outside)


def bottleneck(distances: Array, a: Array, b: Array) -> tuple[float, Plan]:
    """The least longest move of a coupling between positive masses, and that coupling, by bisection on the length."""
    transport = Transport(a, b)
    best = transport.solve(distances)
    longest = distances[best.rows, best.cols].max()
    # Every point must move at least to its nearest partner, and often that is enough.
    trial = max(distances.min(axis=0).max(), distances.min(axis=1).max())
    undecided = distances[(distances >= trial) & (distances < longest)]
    while len(undecided):
        plan, outside = most_within(transport, distances <= trial)
        if outside:
            undecided = undecided[undecided > trial]
        else:
            best, longest = plan, distances[plan.rows, plan.cols].max()
            undecided = undecided[undecided < longest]
        if len(undecided):
            trial = np.quantile(undecided, 0.5, method="lower")
    return float(longest), best
