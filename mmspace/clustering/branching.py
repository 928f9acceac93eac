"""Branch and bound over which sites are centres."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.types import TIE, Array
from mmspace.clustering.lagrangian import ascend

GAP = 1e-10
"""A solution is proved optimal when no other can cost less by more than this share."""


class _Node(NamedTuple):
    """The choices that include all of `opened`, and otherwise only sites of `free`."""

    bound: float
    opened: Array
    free: Array
    prices: Array


class Brancher:
    """Finds the best centres or, given `within`, lists all that cost at most ``1 + within`` times the best.

    `improve` is a local search, which is run from the relaxation's choices.
    """

    def __init__(
        self,
        costs: Array,
        start: Array,
        improve: Callable[[Array], Array],
        deadline: Deadline,
        within: float | None = None,
    ) -> None:
        self._improve, self._deadline, self._within = improve, deadline, within
        self.best, self._k = np.sort(start), len(start)
        paid = costs[start].min(axis=0)
        self.upper = float(paid.sum())
        self._first_upper = self.upper
        self._grain = _grain(costs)
        # An entry that alone rules a solution out may as well be small, which keeps the sums accurate.
        self._costs = np.minimum(costs, 4 * self.upper * (1 + (within or 0)), out=costs)
        self._floor = np.full(costs.shape[1], 0.2 * self.upper / costs.shape[1])
        self._stack = [_Node(0.0, start[:0], np.arange(len(costs)), paid)]
        self.found = {tuple(self.best.tolist()): self.upper}
        self.n_nodes = 0

    @property
    def _enough(self) -> float:
        """Choices that are sure to cost more than this are of no interest."""
        if self._within is not None:
            return self.upper * (1 + self._within + GAP)
        return min(self.upper * (1 - GAP), self.upper * (1 + GAP) - self._grain)

    @property
    def finished(self) -> bool:
        return all(node.bound > self._enough for node in self._stack)

    @property
    def is_stale(self) -> bool:
        """Whether the best cost has fallen so far that the rounding of the first one could pass for a bound."""
        return self.upper < 1e-3 * self._first_upper

    @property
    def lower(self) -> float:
        return (
            self.upper
            if self.finished
            else max(min(self.upper, *(node.bound for node in self._stack)) * (1 - TIE), 0.0)
        )

    def listed(self) -> list[tuple[tuple[int, ...], float]]:
        """The solutions within tolerance of the best, each with its cost."""
        limit = self.upper * (1 + (self._within or 0) + TIE)
        return [(centers, cost) for centers, cost in self.found.items() if cost <= limit]

    def offer(self, centers: Array, cost: float | None = None) -> None:
        cost = float(self._costs[centers].min(axis=0).sum()) if cost is None else cost
        if cost < self.upper * (1 - TIE):
            self.best, self.upper = np.sort(centers), cost
        if self._within is not None and cost <= self._enough:
            self.found[tuple(sorted(centers.tolist()))] = cost

    def advance(self) -> bool:
        """Work on one node. Return whether there is more to do, and time to do it."""
        node = self._stack.pop()
        if node.bound <= self._enough:
            self._stack += self._split(node, root=self.n_nodes == 0)
            self.n_nodes += 1
        return bool(self._stack) and not (self._deadline.passed or self.is_stale)

    def _split(self, node: _Node, root: bool) -> list[_Node]:
        bound, opened, free, prices = node._replace(prices=node.prices.copy())
        rate, rounds = (1.0, 40) if root else (0.5, 2)
        for _ in range(rounds):
            if self._settle(opened, free):
                return []
            rows, wanted = np.concatenate([opened, free]), self._k - len(opened)
            steps = int(np.clip(4e8 / (len(rows) * len(prices)), 3, 50 if root else 30))
            target = max(self._enough, self.upper) * (1 + 1e-9)
            value, reduced, usage, rate = ascend(
                self._costs,
                rows,
                len(opened),
                self._k,
                prices,
                self._floor,
                target,
                self._enough,
                rate,
                steps,
                15 if root else 5,
            )
            reduced, usage, bound = reduced[len(opened) :], usage[len(opened) :], max(bound, value)
            order = np.argsort(reduced, kind="stable")
            choice = np.concatenate([opened, free[order[:wanted]]])
            self.offer(choice)
            if (
                bound <= self._enough
                and (root or self.n_nodes % 16 == 0)
                and len(better := self._improve(choice)) == self._k
            ):
                self.offer(better)
            if bound > self._enough:
                return []
            # Swapping a site into the relaxed choice, or out of it, raises the bound by a known amount.
            room = self._enough - value
            needed = reduced[order[wanted]] - reduced > room
            kept = ~needed & (reduced - reduced[order[wanted - 1]] <= room)
            opened, free, usage = np.concatenate([opened, free[needed]]), free[kept], usage[kept]
            if not rate or self._deadline.passed:
                break
        if self._settle(opened, free):
            return []
        pick = int(np.argmin(np.abs(usage - 0.55)))
        rest = np.delete(free, pick)
        return [_Node(bound, opened, rest, prices), _Node(bound, np.append(opened, free[pick]), rest, prices)]

    def _settle(self, opened: Array, free: Array) -> bool:
        """Finish a node that leaves at most one real choice."""
        wanted = self._k - len(opened)
        if wanted == 1 and len(free):
            totals = np.minimum(self._costs[free], self._costs[opened].min(axis=0, initial=np.inf)).sum(
                axis=1
            )
            for r in np.argsort(totals, kind="stable"):
                if totals[r] > self._enough:
                    break
                self.offer(np.append(opened, free[r]), float(totals[r]))
        elif wanted in (0, len(free)):
            self.offer(np.concatenate([opened, free[:wanted]]))
        return wanted <= 1 or wanted >= len(free)


def _grain(costs: Array) -> float:
    """A number of which every cost is a multiple, as with whole distances and equal weights; or else 0."""
    levels = np.unique(costs[:: max(len(costs) // 8, 1)])
    if len(levels) < 2:
        return 0.0
    grain = levels[1] / max(np.rint(levels[1] / np.diff(levels).min()), 1)
    if not costs.max() < 1e7 * grain:
        return 0.0
    whole = all((np.abs(row / grain - np.rint(row / grain)) <= 1e-14 * row / grain).all() for row in costs)
    return float(grain) if whole else 0.0
