"""The Lagrangian bound of the k-median problem.

``costs[j, i]`` is what point i pays at centre j. For any prices, every choice of k centres costs at least

    sum(prices) + the sum over its centres j of  reduced[j] = sum_i min(0, costs[j, i] - prices[i]),

so the k least reduced costs give a lower bound. Subgradient steps raise it.
"""

import numpy as np

from mmspace._runtime.compile import kernel, vector_loop
from mmspace._runtime.types import Array


@vector_loop
def _reduced(row: Array, prices: Array) -> float:
    total = 0.0
    for i in range(len(row)):
        step = row[i] - prices[i]
        total += step if step < 0 else 0.0
    return total


@vector_loop
def _serve(row: Array, prices: Array, slack: Array) -> None:
    for i in range(len(row)):
        slack[i] -= row[i] < prices[i]


@vector_loop
def _step(prices: Array, slack: Array, direction: Array, floor: Array, length: float) -> bool:
    """Polyak's step along an average of subgradients, each price moving in proportion to its size."""
    norm = 0.0
    for i in range(len(prices)):
        direction[i] = slack[i] + 0.6 * direction[i]
        norm += (prices[i] + floor[i]) * slack[i] ** 2
    if norm == 0:
        return False
    for i in range(len(prices)):
        prices[i] = max(prices[i] + length / norm * (prices[i] + floor[i]) * direction[i], 0.0)
    return True


@kernel
def ascend(
    costs: Array,
    rows: Array,
    n_open: int,
    k: int,
    best_prices: Array,
    floor: Array,
    target: float,
    enough: float,
    rate: float,
    steps: int,
    patience: int,
) -> tuple[float, Array, Array, float]:
    """Raise the bound for choices among `rows` that include its first `n_open`. Stop once it passes `enough`.

    `best_prices` is improved in place. Returns the bound, its reduced costs, how often each row was chosen
    lately, and the rate to go on with.
    """
    prices, slack, direction = best_prices.copy(), np.empty(len(floor)), np.zeros(len(floor))
    reduced, best_reduced, usage = np.empty(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
    chosen, best, idle = np.empty(k, dtype=np.int64), -np.inf, 0
    for _ in range(steps):
        for r in range(len(rows)):
            reduced[r] = _reduced(costs[rows[r]], prices)
            usage[r] *= 0.95
            # The open rows come first, and the least of the others are kept in order behind them.
            place = min(r, k)
            while place > n_open and reduced[r] < reduced[chosen[place - 1]]:
                if place < k:
                    chosen[place] = chosen[place - 1]
                place -= 1
            if place < k:
                chosen[place] = r
        bound = 0.0
        for i in range(len(prices)):
            slack[i] = 1.0
            bound += prices[i]
        for pick in chosen:
            _serve(costs[rows[pick]], prices, slack)
            bound += reduced[pick]
            usage[pick] += 0.05
        idle += 1
        if bound > best:
            best, idle = bound, 0
            for i in range(len(prices)):
                best_prices[i] = prices[i]
            for r in range(len(rows)):
                best_reduced[r] = reduced[r]
        if idle >= patience:
            rate, idle = rate * 0.6, 0
        if (
            best > enough
            or rate < 1e-3
            or not _step(prices, slack, direction, floor, rate * (target - bound))
        ):
            return best, best_reduced, usage, 0.0
    return best, best_reduced, usage, rate
