"""The search for k centres: swaps, then annealing that a relaxation guides, then a proof."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.powers import power_mean
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.medoids.annealing import Annealer
from mmspace.medoids.branching import Brancher
from mmspace.medoids.costs import Costs
from mmspace.medoids.crossover import crossover
from mmspace.medoids.effort import effort_for, is_worth_relaxing
from mmspace.medoids.program import Program
from mmspace.medoids.search import Search, common_scale
from mmspace.medoids.sites import MatrixSites, Sites
from mmspace.medoids.swaps import Assignment

_LARGEST_TOTAL = 1e20
"""Distances are scaled to keep a solution's cost between this and its inverse."""
_SAFE_EXPONENT = 2
"""Up to this power, the operator's own unit keeps costs in range."""

_CORE = 10
"""Annealing moves among this many sites a centre: those of least reduced cost."""
_TEMPERATURES = (0.03, 0.06, 0.015, 0.1)
"""The first temperatures of successive runs, as shares of what one more centre is worth."""
_SWEEPS = 30
_FIRST_ROUNDS, _LATER_ROUNDS = 6, 8
_LONGEST_TURN = 4
"""Work doubles with each turn of a patient search, up to this turn."""
_TURN_WORK = 1e8

_HIGHS_FROM_K, _HIGHS_GAP, _HIGHS_ROWS, _HIGHS_SECONDS = 15, 0.005, 200_000, 300.0
"""HiGHS beats plain branching where there are many centres and the relaxation is nearly tight."""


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
        self.sites, self._k, self._p = sites, min(k, len(sites)), p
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
            brancher = Brancher(Costs(self.sites, self._scale, self._p), best.centers, self._deadline, within)
            run(brancher)
            if not brancher.is_stale:
                return brancher
            best = self._in_range(self._descended(brancher.best))
        return best

    def by_swaps(self, count: int, given: Sequence[Array] = ()) -> Solution:
        return Solution(self.sites.points[self.best_of(count, 0, given).centers])

    def solve(self, given: Sequence[Array] = (), *, patient: bool = False) -> Solution:
        """Work as hard as suits the size or, if `patient`, until there is a proof or no time."""
        effort, can_relax = self._effort, isinstance(self.sites, MatrixSites)
        relaxes = can_relax and is_worth_relaxing(len(self.sites), self._k)
        best = self.best_of(effort.starts, 0 if relaxes else effort.perturbations, given)
        if relaxes or (can_relax and patient):
            found = self.branch(best, self._persevere if patient else self._improve)
            if isinstance(found, Brancher):
                return Solution(self.sites.points[found.best], found.finished, found.lower / found.upper)
            best = found
        while patient and best.total[0] and not self._deadline.passed:
            best = self._in_range(self.search().perturbed(best, 1))
            self._tick()
        return Solution(self.sites.points[best.centers])

    def relax(self, brancher: Brancher) -> None:
        """Bound the root, and search from the relaxation's centres."""
        brancher.tighten_root(_FIRST_ROUNDS)
        if brancher.is_open:
            brancher.offer(self._descended(brancher.rounded).centers)

    def _improve(self, brancher: Brancher) -> None:
        effort = self._effort
        self.relax(brancher)
        brancher.tighten_root(effort.more_rounds)
        if effort.anneals:
            self._anneal(brancher, effort.anneals, _SWEEPS, _CORE)
        if brancher.is_open:
            brancher.offer(self._descended(brancher.best).centers)
        self._branch_for(brancher, effort.branching_work)

    def _persevere(self, brancher: Brancher) -> None:
        self._improve(brancher)
        tried_at = np.inf
        for turn in itertools.count():
            if not brancher.is_open:
                return
            growth = 2 ** min(turn, _LONGEST_TURN)
            brancher.tighten_root(_LATER_ROUNDS if turn < 2 else 1)
            self._branch_for(brancher, growth * _TURN_WORK)
            self._anneal(brancher, 16, growth * _SWEEPS, _CORE * (1 + turn % 3))
            if turn and brancher.upper < tried_at and brancher.is_open and self._try_highs(brancher):
                tried_at = brancher.upper

    def _branch_for(self, brancher: Brancher, work: float) -> None:
        limit = brancher.work + work
        while brancher.work < limit and brancher.is_open:
            brancher.advance()
            self._tick()

    def _anneal(self, brancher: Brancher, runs: int, sweeps: int, core_size: int) -> None:
        """Anneal from the relaxation's centres several times, and keep the best regions of each outcome."""
        if not brancher.is_open:
            return
        costs, start, k = brancher.costs, brancher.rounded, len(brancher.best)
        order = np.argsort(brancher.root_reduced, kind="stable")
        worth = -brancher.root_reduced[order[k - 1]]
        annealer = Annealer(
            costs, np.union1d(order[: core_size * k], start), brancher.caps(brancher.root.dual.prices, 3)
        )

        def run(task: tuple[float, np.random.Generator]) -> Array | None:
            temperature, rng = task
            return None if self._deadline.passed else annealer.run(start, temperature * worth, sweeps, rng)

        tasks = [(temperature, self._stream()) for temperature in np.resize(_TEMPERATURES, runs)]
        best = brancher.best
        for centers in parallel_map(run, tasks, threaded=self._effort.threaded):
            if centers is not None:
                best = crossover(costs, best, centers)
        brancher.offer(best)
        self._tick()

    def _try_highs(self, brancher: Brancher) -> bool:
        """Hand what is left to HiGHS, if it suits. Return whether it did."""
        brancher.tighten_root(1)
        wanted = len(brancher.best) - len(brancher.root.opened)
        if (
            not brancher.is_open
            or wanted < _HIGHS_FROM_K
            or brancher.lower < (1 - _HIGHS_GAP) * brancher.upper
        ):
            return False
        program = Program(brancher)
        if 0 < len(program) <= _HIGHS_ROWS:
            program.solve(Deadline(min(self._deadline.left, _HIGHS_SECONDS)))
        return True
