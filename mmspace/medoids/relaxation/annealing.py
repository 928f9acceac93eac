"""Simulated annealing over swaps, on shortlists, so that a move costs as much as the few clusters that it touches.

A client with no centre on its shortlist pays its cap. The cost is thus a little too low, and callers check it.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.medoids.relaxation.branching import Brancher
from mmspace.medoids.relaxation.costs import Costs, Shortlists, entries
from mmspace.medoids.relaxation.crossover import crossover

SWEEPS = 30
"""The times that a short run proposes each site."""

CORE = 10
"""Annealing moves among this many sites a centre: those of least reduced cost."""

_TEMPERATURES = (0.03, 0.06, 0.015, 0.1)
"""The first temperatures of successive runs, as shares of what one more centre is worth."""

_BOXES = 3
"""How far beyond its price a client's shortlist reaches. See `Brancher.caps`."""

_WINDOW = 512
"""The idlest centre is sought among so many at a time, so that a swap costs no more with more centres."""

_COOLING = 30.0
"""The first temperature of a run, over its last."""
_QUENCH = 0.1
"""The share of a run, at its end, in which only swaps that gain are made."""


class _Chain(NamedTuple):
    """Centres have places 0 to k - 1. Place k stands for the caps, and for the sites that are not centres."""

    centers: Array
    places: Array
    owners: Array
    runners_up: Array
    """The places of each client's two nearest centres, at which it pays `first` and `second`."""
    first: Array
    second: Array
    losses: Array
    """What removing each centre would cost."""


@formula
def _record(chain: _Chain, i: int, owner: int, first: float, runner_up: int, second: float) -> None:
    chain.losses[chain.owners[i]] -= chain.second[i] - chain.first[i]
    chain.owners[i], chain.first[i], chain.runners_up[i], chain.second[i] = owner, first, runner_up, second
    chain.losses[owner] += second - first


@formula
def _reassign(chain: _Chain, by_client: Shortlists, caps: Array, i: int) -> None:
    owner = runner_up = k = len(chain.centers)
    first = second = caps[i]
    for e in entries(by_client, i):
        place, cost = chain.places[by_client.members[e]], by_client.costs[e]
        if place < k and cost < first:
            owner, first, runner_up, second = place, cost, owner, first
        elif place < k and cost < second:
            runner_up, second = place, cost
    _record(chain, i, owner, first, runner_up, second)


@helper
def _best_swap(
    chain: _Chain, by_site: Shortlists, site: int, idlest: int, refunds: Array
) -> tuple[float, int]:
    """The least change in cost from making `site` a centre, and the place that it takes. `refunds` stays zero."""
    gain, k = 0.0, len(chain.centers)
    least, place = chain.losses[idlest], idlest
    for e in entries(by_site, site):
        i, cost = by_site.members[e], by_site.costs[e]
        owner, first = chain.owners[i], chain.first[i]
        gain += max(first - cost, 0.0)
        refunds[owner] += max(chain.second[i] - max(cost, first), 0.0)
        if chain.losses[owner] - refunds[owner] < least and owner < k:
            least, place = chain.losses[owner] - refunds[owner], owner
    if k < 8 * (by_site.starts[site + 1] - by_site.starts[site]):
        refunds[:] = 0
    else:
        for e in entries(by_site, site):
            refunds[chain.owners[by_site.members[e]]] = 0
    return least - gain, place


@helper
def _swap(
    chain: _Chain,
    by_site: Shortlists,
    by_client: Shortlists,
    caps: Array,
    site: int,
    place: int,
    served: Array,
) -> None:
    """Put `site` in `place`. `served` is where it notes the clients that need no search, and stays False."""
    leaving = chain.centers[place]
    chain.centers[place], chain.places[site], chain.places[leaving] = site, place, len(chain.centers)
    for e in entries(by_site, site):
        i, cost = by_site.members[e], by_site.costs[e]
        if cost <= chain.second[i]:
            served[i] = True
            other, paid = chain.owners[i], chain.first[i]
            if other == place:
                other, paid = chain.runners_up[i], chain.second[i]
            if cost <= paid:
                _record(chain, i, place, cost, other, paid)
            else:
                _record(chain, i, other, paid, place, cost)
    for e in entries(by_site, leaving):
        i = by_site.members[e]
        if not served[i] and (chain.owners[i] == place or chain.runners_up[i] == place):
            _reassign(chain, by_client, caps, i)
    for e in entries(by_site, site):
        served[by_site.members[e]] = False


@kernel
def _walk(
    chain: _Chain,
    by_site: Shortlists,
    by_client: Shortlists,
    caps: Array,
    proposals: Array,
    thresholds: Array,
) -> None:
    """Swap each proposed site in, if that raises the cost by less than its threshold."""
    k, idlest, next_place, is_stale = len(chain.centers), 0, 0, True
    refunds, served = np.zeros(k + 1), np.zeros(len(caps), dtype=np.bool_)
    for i in range(len(caps)):
        _reassign(chain, by_client, caps, i)
    for t in range(len(proposals)):
        site = proposals[t]
        if chain.places[site] < k:
            continue
        if is_stale or (k > _WINDOW and t % _WINDOW == 0):
            next_place = next_place + _WINDOW if next_place + _WINDOW < k else 0
            is_stale = False
            for m in range(next_place, min(next_place + _WINDOW, k)):
                idlest = m if chain.losses[m] < chain.losses[idlest] else idlest
        change, place = _best_swap(chain, by_site, site, idlest, refunds)
        if change < thresholds[t]:
            _swap(chain, by_site, by_client, caps, site, place, served)
            is_stale = True


class Annealer:
    """Runs among the `core` sites, which are in increasing order."""

    def __init__(self, costs: Costs, core: Array, caps: Array) -> None:
        self._core, self._caps = core, caps
        self._by_site = costs.below(core, caps)
        self._by_client = self._by_site.transposed(len(costs))

    def run(self, centers: Array, temperature: float, sweeps: int, rng: np.random.Generator) -> Array:
        """The centres that are reached from these, which are in the core, by cooling from `temperature`."""
        k, n, size = len(centers), len(self._caps), len(self._core)
        own = np.searchsorted(self._core, centers)
        places = np.full(size, k, dtype=np.uint32)
        places[own] = np.arange(k)
        owners = np.full(n, k, dtype=np.uint32)
        chain = _Chain(own, places, owners, owners.copy(), np.zeros(n), np.zeros(n), np.zeros(k + 1))
        temperatures = temperature * _COOLING ** -np.linspace(0, 1, sweeps)
        temperatures[-max(int(_QUENCH * sweeps), 2) :] = 0
        thresholds = temperatures[:, None] * rng.standard_exponential((sweeps, size))
        proposals = np.tile(rng.permutation(size), sweeps)
        _walk(chain, self._by_site, self._by_client, self._caps, proposals, thresholds.ravel())
        return self._core[chain.centers]


def anneal(
    brancher: Brancher,
    runs: int,
    sweeps: int,
    rng: np.random.Generator,
    deadline: Deadline,
    *,
    core: int = CORE,
    threaded: bool = True,
) -> None:
    """Anneal from the relaxation's centres several times, and offer the best regions of all the outcomes."""
    costs, start, k = brancher.costs, brancher.rounded, len(brancher.best)
    order = np.argsort(brancher.root_reduced, kind="stable")
    worth = -brancher.root_reduced[order[k - 1]]
    caps = brancher.caps(brancher.root.dual.prices, _BOXES)
    annealer = Annealer(costs, np.union1d(order[: core * k], start), caps)

    def run(task: tuple[float, int]) -> Array | None:
        temperature, seed = task
        if deadline.passed:
            return None
        return annealer.run(start, temperature * worth, sweeps, np.random.default_rng(seed))

    tasks = list(zip(np.resize(_TEMPERATURES, runs), rng.integers(2**63, size=runs)))
    best = brancher.best
    for centers in parallel_map(run, tasks, threaded=threaded):
        if centers is not None:
            best = crossover(costs, best, centers)
    brancher.offer(best)
