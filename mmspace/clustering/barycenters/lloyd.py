"""Lloyd's method for barycentres, with Elkan's bounds to spare transport problems."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.numerics.ties import first_least
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.clustering.barycenters.atoms import Atoms
from mmspace.metrics.wasserstein import packed
from mmspace.transport.barycenter import by_linear_program, by_moving, by_proximal_steps

_MOST_PROXIMAL = 4 * 10**6
"""A cluster whose plans have more entries than this is recentred by moving atoms, not by proximal steps."""
_FULL_STEPS_UP_TO, _FEWEST_STEPS = 500_000, 20
"""Larger plans get fewer proximal steps, in proportion."""
_BOUND_ROUNDING = 1e-9
"""A centre is ruled out only if its bound exceeds a measure's own distance by more than this share."""


class _Improvement(NamedTuple):
    """A cheaper centre for a cluster, its distances to the `members`, and the share of their cost that is `saved`."""

    center: Array
    members: Array
    distances: Array
    saved: float


class Lloyd:
    """``bounds[i, c]`` is at most the distance from measure i to centre c, and equal to it where `known`."""

    def __init__(self, table: Atoms, centers: Array) -> None:
        self.table, self.centers = table, centers
        n = len(table.weights)
        self.bounds = np.zeros((n, len(centers)))
        self.known = np.zeros((n, len(centers)), dtype=bool)
        self.labels = np.zeros(n, dtype=np.int64)
        self.stale = np.ones(len(centers), dtype=bool)
        self._assign()
        self.history = [self.own]

    @property
    def own(self) -> Array:
        """The distance from each measure to its own centre."""
        return self.bounds[np.arange(len(self.labels)), self.labels]

    @property
    def radius(self) -> float:
        return power_mean(self.own, self.table.weights, self.table.p)

    def _learn(self, rows: Array, cols: Array) -> None:
        self.bounds[rows, cols] = self.table.between(self.centers, cols, rows)
        self.known[rows, cols] = True

    def _assign(self) -> None:
        rows = np.flatnonzero(~self.known[np.arange(len(self.labels)), self.labels])
        self._learn(rows, self.labels[rows])
        self._learn(*np.nonzero(~self.known & (self.bounds <= self.own[:, None] * (1 + _BOUND_ROUNDING))))
        before = self.labels
        self.labels = first_least(np.where(self.known, self.bounds, np.inf))[0]
        changed = before != self.labels
        self.stale[before[changed]] = self.stale[self.labels[changed]] = True

    def _better_center(self, c: int, steps: int, linear: bool) -> _Improvement | None:
        """A centre for cluster c that costs less, if one is found."""
        table, p = self.table, self.table.p
        members = np.flatnonzero((self.labels == c) & (table.weights > 0))
        if not self.bounds[members, c].any():
            return None
        weights = table.weights[members] / table.weights[members].sum()
        others = packed(table.rows[members])
        radius = power_mean(self.bounds[members, c], weights, p)
        arguments = table.distances, others, weights, p, radius
        entries = len(others.atoms) * len(table.atoms)
        center = None
        if len(members) == 1:
            center = table.snapped(members[0])
        elif linear:
            center = by_linear_program(*arguments, table.deadline)
        if center is None and entries <= _MOST_PROXIMAL:
            affordable = steps * _FULL_STEPS_UP_TO // entries + _FEWEST_STEPS
            center = by_proximal_steps(*arguments, min(steps, affordable))
        elif center is None:
            center = by_moving(*arguments, self.centers[c])
        distances = table.from_center(center, members)
        saved = 1 - min(power_mean(distances, weights, p) / radius, 1) ** p
        return _Improvement(center, members, distances, saved) if saved > 0 else None

    def advance(self, steps: int, linear: bool, tol: float) -> None:
        """Recentre the clusters that have changed, and reassign."""
        table = self.table
        before = self.centers.copy()
        todo = np.flatnonzero(self.stale)
        found = dict(zip(todo, parallel_map(lambda c: self._better_center(c, steps, linear), todo.tolist())))
        self.stale[:] = False
        for c, better in found.items():
            if better:
                self.centers[c] = better.center
                entries = table.measures.sizes[better.members].sum() * len(table.atoms)
                self.stale[c] = better.saved > tol and entries > _MOST_PROXIMAL
        costs = table.weights * (self.own / (self.own.max() or 1)) ** table.p
        for c in np.flatnonzero(np.bincount(self.labels, table.weights, len(before)) == 0):
            costliest = int(costs.argmax())
            self.centers[c] = table.snapped(costliest)
            costs[costliest] = 0
        moved = np.flatnonzero((before != self.centers).any(axis=1))
        if len(moved):
            shifts = table.shifts(before[moved], self.centers[moved]) if table.prunes else np.inf
            self.bounds[:, moved] = np.maximum(self.bounds[:, moved] - shifts, 0)
            self.known[:, moved] = False
        for c, better in found.items():
            if better:
                self.bounds[better.members, c] = better.distances
                self.known[better.members, c] = True
        self._assign()
        self.history.append(self.own)


def seeded(table: Atoms, k: int, rng: np.random.Generator) -> Array:
    """k-means++, taking the best of three draws each time."""
    everyone = np.arange(len(table.weights))
    centers: list[Array] = []
    nearest = np.full(len(everyone), np.inf)
    chances = table.weights
    while len(centers) < k and chances.any():
        options = [table.snapped(i) for i in np.unique(rng.choice(everyone, 3, p=chances / chances.sum()))]
        outcomes = ((center, np.minimum(nearest, table.from_center(center, everyone))) for center in options)
        center, nearest = min(outcomes, key=lambda outcome: power_mean(outcome[1], table.weights, table.p))
        centers.append(center)
        chances = table.weights * (nearest / (nearest.max() or 1)) ** table.p
    return np.array(centers)
