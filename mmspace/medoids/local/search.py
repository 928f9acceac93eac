"""Local search for k centres: k-means++ seeding, the eager swaps of FasterPAM, and iterated local search."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import spans
from mmspace._runtime.types import TIE, Array
from mmspace.medoids.local.sites import Sites, sites_of
from mmspace.medoids.local.swaps import FORCE, IMPROVE, Assignment, unassigned
from mmspace.metrics.base import Operator

_SMALL = 1500
"""With more sites than this, samples of them are tried first, and candidates are priced on threads."""
_STALL = 3e-4
"""A sample of candidates has stalled if it gains less than this share of the cost."""
_TRIES = 32
"""The candidates in a sample, for each centre. Three quarters lie around it, and the rest are drawn by cost."""
_FEWEST_SAMPLED_CENTRES = 8
"""With fewer centres, a sample is about as large as for this many."""
_MOST_FORCED_SWAPS = 5
"""The most swaps in one perturbation."""
_QUICK_UNSCALED_UP_TO = 4
"""Up to this power, `quick_centers` leaves distances in the operator's own unit."""


def common_scale(sites: Sites, k: int) -> float:
    """The inverse of a distance near the best covering radius, which keeps high powers of the rest in range."""
    a = unassigned(sites.weights, 1.0, 1.0, k)
    support = np.flatnonzero(sites.weights)
    site, radius = support[0], 1.0
    for m in range(k):
        sites.visit(a, np.array([site]), m)
        site = support[a.distances[0, support].argmax()]
        if not a.distances[0, site]:
            break
        radius = a.distances[0, site]
    return 2.0 ** -max(math.frexp(radius)[1], -1000)


class Search:
    """Solutions are `Assignment`s, which each method changes in place."""

    def __init__(
        self, sites: Sites, k: int, p: float, scale: float, rng: np.random.Generator, deadline: Deadline
    ) -> None:
        self._sites, self._k, self._rng, self._deadline = sites, k, rng, deadline
        self._scale, self._exponent = scale, p * sites.power
        self._eligible = np.flatnonzero(sites.points >= 0)

    def _draw(self, masses: Array, count: int) -> Array:
        cumulative = np.cumsum(masses)
        drawn = np.searchsorted(cumulative, self._rng.random(count) * cumulative[-1], "right")
        return np.minimum(drawn, masses.nonzero()[0][-1])

    def starting_from(self, centers: Array) -> Assignment:
        a = unassigned(self._sites.weights, self._scale, self._exponent, len(centers))
        for m in range(len(centers)):
            self._sites.visit(a, centers[m : m + 1], m)
        return a

    def seeded(self, given: Sequence[int] | Array = ()) -> Assignment:
        """After the `given` centres, draw each in proportion to the cost so far, as k-means++ does. At cost 0, stop."""
        a = unassigned(self._sites.weights, self._scale, self._exponent, self._k)
        for m in range(self._k):
            if m < len(given):
                self._sites.visit(a, np.array([given[m]], dtype=np.int64), m)
                continue
            masses = a.costs[0] if a.total[0] else a.weights * (a.distances[0] > 0)
            if not masses.any():
                return self.starting_from(a.centers[:m])
            self._sites.visit(a, self._draw(masses, 1), m)
        return a

    def _try(self, a: Assignment, candidates: Array) -> bool:
        """Make the gaining swaps among some candidates. Return whether there were any."""
        before = a.total[0]
        if len(self._sites) > _SMALL:
            # Pricing changes nothing, so it can run on threads. The best few are then priced again in turn.
            prices = self._sites.prices(a, candidates)
            best = np.argsort(prices, kind="stable")[: min((prices < -TIE * before).sum(), 2 * self._k)]
            candidates = candidates[best]
        if len(candidates):
            self._sites.visit(a, candidates, IMPROVE)
        return bool(a.total[0] < before)

    def _likely(self, a: Assignment) -> Array:
        """Sites at every scale of distance around each centre, and some of the most costly."""
        order = self._eligible[np.argsort(a.distances[0, self._eligible])]
        owners = a.owners[0, order]
        order = order[np.argsort(owners.astype(np.min_scalar_type(self._k)), kind="stable")]
        sizes = np.bincount(owners)
        tries = _TRIES * 3 // 4 * max(1, _FEWEST_SAMPLED_CENTRES // self._k)
        ranks = sizes[:, None] ** ((np.arange(tries) + self._rng.random((len(sizes), tries))) / tries)
        starts = np.cumsum(sizes) - sizes
        near = order[np.minimum(starts[:, None] + ranks.astype(np.int64), len(order) - 1)]
        costly = self._draw(a.costs[0], _TRIES // 4 * max(self._k, _FEWEST_SAMPLED_CENTRES))
        return self._rng.permutation(np.union1d(near, costly))

    def settle(self, a: Assignment, tries: int) -> Assignment:
        """Try a few costly sites for each centre, once."""
        if a.total[0]:
            candidates = self._draw(a.costs[0], tries * self._k)
            for piece in spans(len(candidates), self._sites.batch):
                self._try(a, np.unique(candidates[piece]))
        return a

    def descend(self, a: Assignment) -> Assignment:
        """Swap until no swap gains: among all sites if that is affordable, else among fresh samples of them."""
        sites, stalls = self._sites, 0
        uses_samples = len(sites) > (_SMALL if sites.exhaustive else 0)
        most_stalls = 1 if sites.exhaustive else 2
        while uses_samples and a.total[0] and stalls < most_stalls:
            before = a.total[0]
            candidates = self._likely(a)
            for piece in spans(len(candidates), sites.batch):
                if self._deadline.passed:
                    return a
                self._try(a, candidates[piece])
            stalls = stalls + 1 if a.total[0] > before * (1 - _STALL) else 0
        if sites.exhaustive:
            order = self._rng.permutation(self._eligible)
            idle = turn = 0
            pieces = spans(len(order), sites.batch)
            while idle < len(pieces) and a.total[0] and not self._deadline.passed:
                idle = 0 if self._try(a, order[pieces[turn % len(pieces)]]) else idle + 1
                turn += 1
        return a

    def perturbed(self, best: Assignment, rounds: int) -> Assignment:
        """Iterated local search: force a few swaps, descend, and keep the outcome if it is no worse."""
        for _ in range(rounds):
            if not best.total[0] or self._deadline.passed:
                break
            a = copy.deepcopy(best)
            n_swaps = int(self._rng.integers(1, min(self._k, _MOST_FORCED_SWAPS) + 1))
            self._sites.visit(a, np.unique(self._draw(a.costs[0], n_swaps)), FORCE)
            if self.descend(a).total[0] <= best.total[0] * (1 + TIE):
                best = a
        return best


def quick_centers(operator: Operator, weights: Array, k: int, p: float, rng: np.random.Generator) -> Array:
    """Up to k points that stand for a measure, from a seeding and a few rounds of swaps."""
    sites = sites_of(operator, weights)
    k = min(k, len(sites))
    scale = common_scale(sites, k) if p * sites.power > _QUICK_UNSCALED_UP_TO else 1.0
    search = Search(sites, k, p, scale, rng, Deadline())
    return np.sort(sites.points[search.settle(search.seeded(), tries=4).centers])
