"""The search for k centres: swaps, then annealing that a relaxation guides, then a proof."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.medoids.effort import Goal, effort_for, is_worth_relaxing
from mmspace.medoids.local.search import Search, common_scale
from mmspace.medoids.local.sites import MatrixSites, Sites
from mmspace.medoids.local.swaps import Assignment
from mmspace.medoids.relaxation.annealing import CORE, SWEEPS, anneal
from mmspace.medoids.relaxation.branching import Brancher
from mmspace.medoids.relaxation.costs import MatrixCosts
from mmspace.medoids.relaxation.program import Program

_LARGEST_TOTAL = 1e20
"""Distances are scaled to keep a solution's cost between this and its inverse."""
_SAFE_EXPONENT = 2
"""Up to this power, the operator's own unit keeps costs in range."""

_FIRST_ROUNDS = 6
"""The rounds of ascent at the root before the first search from the relaxation's centres."""
_FEW_CENTRES = 30
"""Up to this many centres, a search makes more starts, and branches for longer in each turn."""

# A long search takes turns. Each is twice as long as the last, until the longest.
_LONGEST_TURN = 4
_ROUNDS_A_TURN, _ANNEALS_A_TURN, _BRANCHING_A_TURN = 8, 16, 1e8
_BRANCHING_AMONG_FEW = 1e9

# HiGHS beats plain branching where the relaxation is nearly tight, and there are many centres with few rows each.
_HIGHS_GAP, _HIGHS_FROM_K, _HIGHS_ROWS_A_CENTRE, _HIGHS_ROWS = 0.005, 15, 600, 200_000
_HIGHS_SECONDS = 300.0


class Solution(NamedTuple):
    """Centres as points of the operator, and a lower bound on the least cost as a share of theirs."""

    centers: Array
    is_exact: bool = False
    lower_share: float = 0.0


class Solver:
    """Searches for k centres among `sites`. `tick` is called at each step of progress."""

    def __init__(
        self,
        sites: Sites,
        k: int,
        p: float,
        rng: np.random.Generator,
        deadline: Deadline,
        tick: Callable[[], Any] = lambda: None,
    ) -> None:
        self.sites = sites
        self._k = min(k, len(sites))
        self._p = p
        self._rng, self._deadline, self._tick = rng, deadline, tick
        self._effort = effort_for(sites)
        self._scale = common_scale(sites, self._k) if p * sites.power > _SAFE_EXPONENT else 1.0

    def _stream(self) -> np.random.Generator:
        return np.random.default_rng(self._rng.integers(2**63))

    def search(self) -> Search:
        return Search(self.sites, self._k, self._p, self._scale, self._stream(), self._deadline)

    def best_of(self, count: int, perturbations: int = 0, given: Sequence[Array] = ()) -> Assignment:
        """The best of the swap searches from each set of `given` points, and from `count` seedings."""
        starts = [np.unique(self.sites.site_of[points]) for points in given] + [np.arange(0)] * count
        searches = [self.search() for _ in starts]

        def run(position: int) -> Assignment | None:
            if position >= max(len(given), 1) and self._deadline.passed:
                return None
            search = searches[position]
            found = search.perturbed(search.descend(search.seeded(starts[position])), perturbations)
            self._tick()
            return found

        runs = parallel_map(run, range(len(starts)), threaded=self._effort.threaded)
        return self._in_range(min((a for a in runs if a is not None), key=lambda a: a.total[0]))

    def _in_range(self, a: Assignment) -> Assignment:
        """At high powers a cost may underflow or overflow. The search then goes on at the scale of its solution."""
        while not 1 / _LARGEST_TOTAL < a.total[0] < _LARGEST_TOTAL:
            radius = power_mean(a.distances[0], a.weights, a.exponent)
            if not radius or self._scale == 1 / radius:
                break
            self._scale = 1 / radius
            a = self._descended(a.centers)
        return a

    def _descended(self, centers: Array) -> Assignment:
        search = self.search()
        return search.descend(search.starting_from(centers))

    def branch(
        self, best: Assignment, run: Callable[[Brancher], None], within: float | None = None
    ) -> Brancher | Assignment:
        """A brancher after `run`, which begins again while it is stale; or a solution of no cost."""
        assert isinstance(self.sites, MatrixSites)
        while best.total[0]:
            brancher = Brancher(
                MatrixCosts(self.sites, self._scale, self._p), best.centers, self._deadline, within
            )
            run(brancher)
            if not brancher.is_stale:
                return brancher
            best = self._in_range(self._descended(brancher.best))
        return best

    def by_swaps(self, count: int, given: Sequence[Array] = ()) -> Solution:
        return Solution(self.sites.points[self.best_of(count, 0, given).centers])

    def solve(self, goal: Goal, given: Sequence[Array] = ()) -> Solution:
        effort = self._effort
        relaxes = isinstance(self.sites, MatrixSites) and is_worth_relaxing(len(self.sites), self._k, goal)
        # Among few centres a start is cheap beside the relaxation, and often ends at the optimum.
        starts = effort.starts * (2 if relaxes and effort.threaded and self._k <= _FEW_CENTRES else 1)
        best = self.best_of(starts, 0 if relaxes else effort.perturbations, given)
        if relaxes:
            found = self.branch(best, lambda brancher: self._improve(brancher, goal))
            if isinstance(found, Brancher):
                return Solution(self.sites.points[found.best], found.finished, found.lower / found.upper)
            best = found
        while goal is not Goal.USUAL and best.total[0] and not self._deadline.passed:
            best = self._in_range(self.search().perturbed(best, 1))
            self._tick()
        return Solution(self.sites.points[best.centers])

    def relax(self, brancher: Brancher) -> None:
        """Bound the root, and search from the relaxation's centres."""
        brancher.tighten_root(_FIRST_ROUNDS)
        if brancher.is_open:
            brancher.offer(self._descended(brancher.rounded).centers)

    def _improve(self, brancher: Brancher, goal: Goal) -> None:
        effort = self._effort
        self.relax(brancher)
        brancher.tighten_root(effort.more_rounds)
        if effort.anneals:
            self._anneal(brancher, effort.anneals, SWEEPS, CORE)
        if brancher.is_open:
            brancher.offer(self._descended(brancher.best).centers)
        self._branch_for(brancher, effort.branching_work)
        if goal is not Goal.USUAL:
            self._persevere(brancher, goal)

    def _persevere(self, brancher: Brancher, goal: Goal) -> None:
        """Branch and anneal in turn. When annealing stalls, try HiGHS, once for each best solution."""
        tried_at = np.inf
        branching = _BRANCHING_AMONG_FEW if self._k <= _FEW_CENTRES else _BRANCHING_A_TURN
        for turn in itertools.takewhile(lambda _: brancher.is_open, itertools.count()):
            growth = 2 ** min(turn, _LONGEST_TURN)
            brancher.tighten_root(_ROUNDS_A_TURN if turn < _LONGEST_TURN else 0)
            self._branch_for(brancher, growth * branching)
            before = brancher.upper
            self._anneal(brancher, _ANNEALS_A_TURN, growth * SWEEPS, CORE * (1 + turn % 3))
            has_stalled = turn > 0 and brancher.upper == before
            if has_stalled and brancher.upper < tried_at and self._try_highs(brancher, goal):
                tried_at = brancher.upper

    def _branch_for(self, brancher: Brancher, work: float) -> None:
        limit = brancher.work + work
        while brancher.work < limit and brancher.is_open:
            brancher.advance()
            self._tick()

    def _anneal(self, brancher: Brancher, runs: int, sweeps: int, core: int) -> None:
        if brancher.is_open:
            anneal(
                brancher, runs, sweeps, self._rng, self._deadline, core=core, threaded=self._effort.threaded
            )
            self._tick()

    def _try_highs(self, brancher: Brancher, goal: Goal) -> bool:
        """Hand what is left to HiGHS, if it suits. Return whether the program was built."""
        brancher.tighten_root(1)
        wanted = len(brancher.best) - len(brancher.root.opened)
        if (
            not brancher.is_open
            or wanted < _HIGHS_FROM_K
            or brancher.lower < (1 - _HIGHS_GAP) * brancher.upper
        ):
            return False
        program = Program(brancher)
        if 0 < len(program) <= min(_HIGHS_ROWS_A_CENTRE * wanted, _HIGHS_ROWS):
            seconds = self._deadline.left if goal is Goal.PROVE else self._deadline.left / 2
            program.solve(Deadline(min(seconds, _HIGHS_SECONDS)))
        return True
