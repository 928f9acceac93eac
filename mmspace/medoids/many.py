"""The search for so many centres that a row of distances for each would be too dear. It works on neighbours alone."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.types import Array
from mmspace.medoids.effort import Goal
from mmspace.medoids.relaxation.annealing import SWEEPS, Annealer, anneal
from mmspace.medoids.relaxation.branching import Brancher
from mmspace.medoids.relaxation.neighbour_costs import NeighbourCosts, Neighbourhoods
from mmspace.medoids.solver import Solution
from mmspace.metrics.base import Operator
from mmspace.metrics.points.copies import Distinct

_SEEDING_ROUNDS = 12
"""The rounds in which the first centres are drawn."""

_CAP_RANK = 3
"""In a pass of swaps, a client's shortlist reaches as far as this many centres."""

_MOST_PASSES, _LEAST_GAIN = 6, 0.01
"""Passes of swaps end when one gains less than this share of the cost."""

_ROUNDS, _ANNEALS, _LONGEST_TURN = 8, 4, 4
"""A turn raises the bound and then anneals. Each anneals twice as long as the last, until the longest."""


class ManyCentresSolver:
    """As `Solver`, for a k that is a fair share of the points."""

    def __init__(
        self,
        operator: Operator,
        weights: Array,
        k: int,
        p: float,
        rng: np.random.Generator,
        deadline: Deadline,
        tick: Callable[[], Any],
    ) -> None:
        self._distinct = Distinct.of(operator, weights, massless=True)
        self._k, self._p = min(k, len(self._distinct.points)), p
        self._rng, self._deadline, self._tick = rng, deadline, tick
        cluster_size = math.ceil(len(self._distinct.points) / self._k)
        self._near = Neighbourhoods(operator, self._distinct, (_CAP_RANK + 1) * cluster_size)

    def _distances(self, centers: Array) -> Array:
        """From each client to the nearest centre; and 0 from the massless sites."""
        return self._near.nearest(centers, 1).distances[:, 0] * (self._near.weights > 0)

    def _radius(self, centers: Array) -> float:
        return power_mean(self._distances(centers), self._near.weights, self._p)

    def _seeded(self, centers: Array) -> Array:
        """Add centres in rounds, each drawn in proportion to the cost so far, as k-means|| does. At cost 0, stop."""
        for rounds_left in range(_SEEDING_ROUNDS, 0, -1):
            distances = self._distances(centers) if len(centers) else 1.0 * (self._near.weights > 0)
            unserved = np.flatnonzero(distances)
            if len(centers) + len(unserved) <= self._k:
                return np.append(centers, unserved)
            if len(centers) == self._k:
                break
            # The largest of the logarithms plus Gumbel noise are a weighted draw without replacement.
            keys = np.log(self._near.weights[unserved]) + self._p * np.log(distances[unserved])
            order = np.argsort(-keys - self._rng.gumbel(size=len(keys)))
            count = math.ceil((self._k - len(centers)) / rounds_left)
            centers = np.append(centers, unserved[order[:count]])
        return centers

    def _descended(self, centers: Array) -> Array:
        """Passes of gaining swaps, each at the scale of its start, so that high powers stay in range."""
        radius = self._radius(centers)
        for _ in range(_MOST_PASSES):
            if not radius or self._deadline.passed:
                break
            costs = NeighbourCosts(self._near, 1 / radius, self._p)
            annealer = Annealer(costs, np.arange(len(costs)), costs.paid_at_rank(centers, _CAP_RANK))
            swapped = annealer.run(centers, temperature=0.0, sweeps=2, rng=self._rng)
            before, after = radius, self._radius(swapped)
            if after < before:
                centers, radius = swapped, after
            self._tick()
            if (radius / before) ** self._p > 1 - _LEAST_GAIN:
                break
        return centers

    def _best_of(self, count: int, given: Sequence[Array]) -> Array:
        starts = [np.unique(self._distinct.positions[points]) for points in given] + [np.arange(0)] * count
        found: list[Array] = []
        for start in starts:
            if len(found) < max(len(given), 1) or not self._deadline.passed:
                found.append(self._descended(self._seeded(start)))
        return min(found, key=self._radius) if len(found) > 1 else found[0]

    def by_swaps(self, count: int, given: Sequence[Array] = ()) -> Solution:
        return Solution(self._near.points[self._best_of(count, given)])

    def solve(self, goal: Goal, given: Sequence[Array] = ()) -> Solution:
        best = self._best_of(1, given)
        while (radius := self._radius(best)) and not self._deadline.passed:
            brancher = Brancher(NeighbourCosts(self._near, 1 / radius, self._p), best, self._deadline)
            self._improve(brancher, goal)
            best = brancher.best
            if not brancher.is_stale:
                return Solution(self._near.points[best], brancher.finished, brancher.lower / brancher.upper)
        return Solution(self._near.points[best])

    def _improve(self, brancher: Brancher, goal: Goal) -> None:
        for turn in range(1) if goal is Goal.USUAL else itertools.count():
            brancher.tighten_root(_ROUNDS)
            if not brancher.is_open:
                return
            sweeps = SWEEPS * 2 ** min(turn, _LONGEST_TURN)
            anneal(brancher, _ANNEALS, sweeps, self._rng, self._deadline)
            self._tick()
