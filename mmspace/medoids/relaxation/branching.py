"""Branch and bound over which sites are centres, with Lagrangian bounds and fixing by reduced cost."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import TIE, Array
from mmspace.medoids.relaxation.costs import Costs
from mmspace.medoids.relaxation.lagrangian import Dual, ascend, first_prices

GAP = 1e-10
"""A solution is proved optimal when no other can cost less by more than this share."""

_STALE = 1e-3
"""Once the best cost has fallen to this share of the first, the rounding of early bounds could pass for a proof."""
_OVERSHOOT = 1e-4
"""Steps aim this share above the bound that is needed, so that they reach it and do not just approach it."""
_BOX = 0.25
"""How far a price may rise in one round, relative to its scale."""
_FEW_COSTS = 10_000
"""With no more costs than this, all are kept, and the prices are not boxed."""
_BRANCHING_USAGE = 0.55
"""The site to branch on is the one whose usage is nearest to this."""
_ROUND_WORK, _FEWEST_STEPS = 5 * 10**8, 5
"""A round cannot be interrupted, so it reads only so many costs."""
_ROUND_OVERHEAD = 100_000
"""The work of a round outside its steps."""


class _Schedule(NamedTuple):
    """The arguments of `ascend` in one round. `rate` is the least that the round begins with."""

    steps: int
    patience: int
    memory: float
    rate: float


_AT_THE_ROOT = [
    _Schedule(50, 5, 0.3, 0.02),
    *(_Schedule(50, 5, 0.3 * 0.8**turn, 1e-3) for turn in range(1, 9)),
    _Schedule(100, 10, 0.05, 1e-3),
    _Schedule(200, 20, 0.03, 1e-3),
]
"""The last is repeated."""
_AT_A_NODE = [_Schedule(25, 4, 0.4, 0.1), _Schedule(25, 4, 0.25, 0.02)]


@dataclass
class Node:
    """The choices that include all of `opened`, and otherwise only sites of `free`. None costs less than `bound`."""

    opened: Array
    free: Array
    dual: Dual
    bound: float = 0.0
    rate: float = 0.0

    def child(self, opened: Array, free: Array) -> Node:
        dual = Dual(self.dual.prices.copy(), np.zeros_like(self.dual.prices), self.dual.usage.copy())
        return replace(self, opened=opened, free=free, dual=dual, rate=0.0)


class Brancher:
    """Finds the best centres or, given `within`, lists all that cost at most ``1 + within`` times the best.

    Attributes
    ----------
    best, upper
        The best centres so far, and their cost.
    root, root_value, root_reduced
        All the choices that are still of interest; the Lagrangian at their prices; and each site's last reduced cost.
    work
        The costs read so far.
    """

    def __init__(self, costs: Costs, start: Array, deadline: Deadline, within: float | None = None) -> None:
        self.costs, self._deadline, self._within = costs, deadline, within
        self.best, self._k = np.sort(start), len(start)
        self.upper = self._first_upper = float(costs.paid(start).sum())
        self.found = {tuple(self.best.tolist()): self.upper}
        prices, self._usual_prices, self._box = first_prices(costs, self.best)
        n = len(costs)
        self.root = Node(start[:0], np.arange(n), Dual(prices, np.zeros(n), np.zeros(n)))
        self.root_value, self.root_reduced = 0.0, np.zeros(n)
        self._stack = [self.root]
        self._floor = 0.0
        self.n_nodes = self.work = self._root_rounds = 0

    @property
    def enough(self) -> float:
        """Choices that are sure to cost more than this are of no interest."""
        if self._within is not None:
            return self.upper * (1 + self._within + GAP)
        return min(self.upper * (1 - GAP), self.upper * (1 + GAP) - self.costs.grain)

    @property
    def _bound(self) -> float:
        return max(self._floor, min((node.bound for node in self._stack), default=np.inf))

    @property
    def finished(self) -> bool:
        return self._bound > self.enough

    @property
    def is_stale(self) -> bool:
        """Whether the search must begin again from `best`."""
        return self.upper < _STALE * self._first_upper

    @property
    def is_open(self) -> bool:
        """Whether there is more to do, and time to do it."""
        return not (self.finished or self.is_stale or self._deadline.passed)

    @property
    def lower(self) -> float:
        return self.upper if self.finished else min(self.upper, self._bound) * (1 - TIE)

    @property
    def rounded(self) -> Array:
        """The k sites that the relaxation at the root uses most."""
        return np.argsort(-self.root.dual.usage, kind="stable")[: self._k]

    def listed(self) -> list[tuple[tuple[int, ...], float]]:
        """The solutions within tolerance of the best, each with its cost."""
        limit = self.upper * (1 + (self._within or 0) + TIE)
        return [(centers, cost) for centers, cost in self.found.items() if cost <= limit]

    def offer(self, centers: Array, cost: float | None = None) -> None:
        cost = float(self.costs.paid(centers).sum()) if cost is None else cost
        if cost < self.upper * (1 - TIE):
            self.best, self.upper = np.sort(centers), cost
        if self._within is not None and cost <= self.enough:
            self.found[tuple(sorted(centers.tolist()))] = cost

    def accept_bound(self, bound: float) -> None:
        """Take a lower bound on the choices at the root, which was found elsewhere."""
        self._floor = max(self._floor, bound)

    def tighten_root(self, rounds: int) -> None:
        """Raise the bound at the root, and fix the sites that it can."""
        for _ in range(rounds):
            if not self.is_open:
                return
            schedule = _AT_THE_ROOT[min(self._root_rounds, len(_AT_THE_ROOT) - 1)]
            self._root_rounds += 1
            if self._settle(self.root) or not self._tighten(self.root, schedule):
                self._stack.clear()
            self._floor = max(self._floor, self.root.bound)

    def advance(self) -> None:
        """Close one node, or split it in two."""
        node = self._stack.pop()
        self.n_nodes += 1
        for schedule in () if node is self.root else _AT_A_NODE:
            if node.bound > self.enough or self._settle(node) or not self._tighten(node, schedule):
                return
        if not self._settle(node):
            pick = int(np.argmin(np.abs(node.dual.usage[node.free] - _BRANCHING_USAGE)))
            rest = np.delete(node.free, pick)
            self._stack += [
                node.child(node.opened, rest),
                node.child(np.append(node.opened, node.free[pick]), rest),
            ]

    def caps(self, prices: Array, boxes: float = 1.0) -> Array:
        """Limits for prices near these. Few costs lie below them."""
        return prices + boxes * _BOX * self._box * self._scales(prices)

    def _scales(self, prices: Array) -> Array:
        return (prices + self._usual_prices) / 2

    def _tighten(self, node: Node, schedule: _Schedule) -> bool:
        """One round of ascent, and the fixing that it allows. Return whether the node is still of interest."""
        rows, n_open = np.concatenate([node.opened, node.free]), len(node.opened)
        prices = node.dual.prices
        target = max(self.enough, self.upper) * (1 + _OVERSHOOT)
        # No price need exceed what alone rules a choice out. That keeps the sums accurate.
        caps = np.where(self.costs.weights > 0, 2 * target, 0.0)
        if len(rows) * len(prices) > _FEW_COSTS:
            caps = np.minimum(caps, self.caps(prices))
        np.minimum(prices, caps, out=prices)
        lists = self.costs.below(rows, caps)
        dual = node.dual._replace(usage=node.dual.usage[rows])
        steps = min(schedule.steps, max(_ROUND_WORK // (len(lists.costs) + 1), _FEWEST_STEPS))
        value, reduced, node.rate = ascend(
            lists, n_open, self._k, dual, self._scales(prices), caps, target, self.enough,
            max(node.rate, schedule.rate), steps, schedule.patience, schedule.memory,
        )  # fmt: skip
        self.work += steps * (len(lists.costs) + 4 * len(prices)) + len(rows) * len(prices) + _ROUND_OVERHEAD
        node.dual.usage[:] = 0
        node.dual.usage[rows] = dual.usage
        node.bound = max(node.bound, value)
        if node is self.root:
            self.root_value, self.root_reduced[rows] = value, reduced
            self.offer(self.rounded)
        reduced = reduced[n_open:]
        wanted = self._k - n_open
        order = np.argsort(reduced, kind="stable")
        self.offer(np.concatenate([node.opened, node.free[order[:wanted]]]))
        if node.bound > self.enough:
            return False
        # Swapping a site into the relaxed choice, or out of it, raises the bound by a known amount.
        room = self.enough - value
        needed = reduced[order[wanted]] - reduced > room
        possible = reduced - reduced[order[wanted - 1]] <= room
        node.opened = np.concatenate([node.opened, node.free[needed]])
        node.free = node.free[possible & ~needed]
        return True

    def _settle(self, node: Node) -> bool:
        """Finish a node that leaves at most one real choice."""
        opened, free, wanted = node.opened, node.free, self._k - len(node.opened)
        if wanted == 1 and len(free):
            paid = self.costs.paid(opened)
            strips = (self.costs.rows(free[rows]) for rows in row_spans(len(free), len(paid)))
            totals = np.concatenate([np.minimum(strip, paid).sum(axis=1) for strip in strips])
            for r in np.argsort(totals, kind="stable"):
                if totals[r] > self.enough:
                    break
                self.offer(np.append(opened, free[r]), float(totals[r]))
        elif wanted in (0, len(free)):
            self.offer(np.concatenate([opened, free[:wanted]]))
        return wanted <= 1 or wanted >= len(free)
