"""The Lagrangian bound of the k-median problem, raised by the volume algorithm of Barahona and Anbil (2000).

Client i pays ``costs[j, i]`` at centre j. Its *price* is the Lagrange multiplier of the constraint that it be served
once. For any prices, every choice of k centres costs at least

    sum(prices) + the sum over its centres j of  reduced[j] = sum_i min(0, costs[j, i] - prices[i]),

so the k least reduced costs give a lower bound. While the prices stay below some caps, only the costs below those caps
matter, and they are few.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import helper, kernel, vector_loop
from mmspace._runtime.types import Array
from mmspace.medoids.relaxation.costs import Costs, Shortlists, entries

_LEAST_SCALE = 0.05
"""The floor on a price's scale, as a share of the mean cost, and on the relative width of its box."""
_FIRST_WORTH = 0.55
"""The first guess at what a centre is worth, as a share of what removing one costs."""
_GROWTH, _SHRINKAGE, _LARGEST_RATE = 1.1, 0.66, 2.0
"""The factors by which the rate of `ascend` changes after a gain and after a stall, and its limit."""


class Dual(NamedTuple):
    """The state of the ascent, which `ascend` changes in place."""

    prices: Array
    """The multipliers that gave the best bound so far."""
    direction: Array
    """A running mean of the subgradients."""
    usage: Array
    """A running mean of how often each site was chosen. It tends to a solution of the linear relaxation."""


def first_prices(costs: Costs, centers: Array) -> tuple[Array, Array, float]:
    """Prices at which the centres of a good solution have equal reduced costs, as they have at the optimum.

    Also returns what is usual in each client's cluster, and how far apart the two nearest centres are for most clients,
    relative to their cost and at most 1. That is small in high dimension.
    """
    owners, paid, second_paid = costs.served(centers)
    total, massive = paid.sum(), costs.weights > 0
    regrets = np.minimum(second_paid - paid, total)
    usual_regrets = np.minimum(regrets, 2 * total / massive.sum()).sum()
    # One more centre could serve the costliest client. That is what counts when nearly every site is a centre.
    worth = _FIRST_WORTH * max(usual_regrets / len(centers), paid.max())
    prices = paid + regrets * (worth / np.maximum(np.bincount(owners, regrets)[owners], worth or 1))
    shares = np.divide(
        costs.weights, np.bincount(owners, costs.weights)[owners], np.zeros(len(paid)), where=massive
    )
    usual = np.maximum(shares * np.bincount(owners, prices)[owners], _LEAST_SCALE * total / massive.sum())
    return prices, usual * massive, float(np.clip(2 * usual_regrets / total, _LEAST_SCALE, 1))


@vector_loop
def _reduced(lists: Shortlists, r: int, prices: Array) -> float:
    total = 0.0
    for e in entries(lists, r):
        step = lists.costs[e] - prices[lists.members[e]]
        total += step if step < 0 else 0.0
    return total


@helper
def _select(order: Array, values: Array, low: int, k: int) -> None:
    """Hoare's quickselect: rearrange ``order[low:]`` so that its least values come before position k."""
    high = len(order) - 1
    while low < high and low < k <= high:
        pivot, i, j = values[order[k]], low, high
        while i <= j:
            while values[order[i]] < pivot:
                i += 1
            while values[order[j]] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if k <= j:
            high = j
        else:
            low = max(i, low + 1)


@helper
def _evaluate(
    lists: Shortlists, n_open: int, k: int, prices: Array, order: Array, reduced: Array, subgradient: Array
) -> float:
    """The bound at these prices. It fills `reduced` and `subgradient`, and puts the chosen rows first in `order`."""
    for r in range(len(order)):
        reduced[r] = _reduced(lists, r, prices)
    _select(order, reduced, n_open, k)
    bound = 0.0
    for i in range(len(prices)):
        subgradient[i] = 1.0
        bound += prices[i]
    for r in order[:k]:
        bound += reduced[r]
        for e in entries(lists, r):
            subgradient[lists.members[e]] -= lists.costs[e] < prices[lists.members[e]]
    return bound


@vector_loop
def _inner(first: Array, second: Array, scales: Array) -> float:
    total = 0.0
    for i in range(len(scales)):
        total += first[i] * second[i] * scales[i]
    return total


@kernel
def ascend(
    lists: Shortlists,
    n_open: int,
    k: int,
    dual: Dual,
    scales: Array,
    caps: Array,
    target: float,
    enough: float,
    rate: float,
    steps: int,
    patience: int,
    memory: float,
) -> tuple[float, Array, float]:
    """Raise the bound for choices among the rows that include the first `n_open`. Stop once it passes `enough`.

    Each price moves in proportion to its scale, by `rate` times Polyak's step towards `target`. The rate falls after
    `patience` steps without a gain. Returns the bound, its reduced costs, and the rate to go on with.
    """
    n, size = len(caps), len(lists.starts) - 1
    prices, subgradient, order = dual.prices.copy(), np.empty(n), np.arange(size)
    reduced, best_reduced = np.empty(size), np.empty(size)
    best, idle, direction = -np.inf, 0, dual.direction
    for step in range(steps):
        bound = _evaluate(lists, n_open, k, prices, order, reduced, subgradient)
        old, new = _inner(direction, direction, scales), _inner(subgradient, subgradient, scales)
        both = _inner(direction, subgradient, scales)
        # The share of the new subgradient that makes the mean shortest, within limits.
        share = min(max((old - both) / (old - 2 * both + new + 1e-300), memory / 10), memory) if old else 1.0
        for i in range(n):
            direction[i] += share * (subgradient[i] - direction[i])
        for r in range(size):
            dual.usage[r] *= 1 - share
        for r in order[:k]:
            dual.usage[r] += share
        idle += 1
        if bound > best:
            if step and both >= 0:
                rate = min(rate * _GROWTH, _LARGEST_RATE)
            best, idle = bound, 0
            reduced, best_reduced = best_reduced, reduced
            for i in range(n):
                dual.prices[i] = prices[i]
        elif idle >= patience:
            rate, idle = rate * _SHRINKAGE, 0
        norm = _inner(direction, direction, scales)
        if best > enough or not new or not norm:
            return best, best_reduced, 0.0
        length = rate * (target - best) / norm
        for i in range(n):
            prices[i] = min(max(dual.prices[i] + length * scales[i] * direction[i], 0.0), caps[i])
    return best, best_reduced, rate
