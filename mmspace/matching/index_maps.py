"""The least distortion plus divergences, over all pairs of index maps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, Budget, Request, bounds_meet
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.plans import Starts
from mmspace.gromov.costs import completed, flipped, graph_of, linearised_cost, nearest_maps
from mmspace.gromov.local.descent import Effort, Loss, local_minima
from mmspace.gromov.local.moves import MovingMap
from mmspace.gromov.monge import pair_terms
from mmspace.gromov.proofs.enumeration import MOST_POINTS, Maps, MapSearch, best_pair, pushed
from mmspace.matching.objective.divergences import MMD, Divergence, Support
from mmspace.matching.objective.terms import Objective
from mmspace.matching.ubgm_result import UBGM

MOST_MAPS = 2 * 10**7
"""The most maps each way that a proof may list."""
TOO_LARGE = f"takes up to {MOST_MAPS:,} maps each way, unless its value is 0"
_UNASKED_MMD_MAPS, _UNASKED_MAPS = 5e4, 300
"""The most maps each way for a proof that was not asked for: under the MMD, and under any other divergence."""
_MOST_FOR_ALL_STARTS = 100
"""Up to this many points every start is kept, and otherwise only the best `n_init`."""


@dataclass(frozen=True, eq=False)
class Penalised:
    """``Delta_p(f, g) + penalties[0] D(g#b, a) + penalties[1] D(f#a, b)``."""

    problem: Problem
    p: float
    divergences: tuple[Divergence, Divergence]
    penalties: tuple[float, float]

    @property
    def swapped(self) -> Penalised:
        return Penalised(self.problem.swapped, self.p, self.divergences[::-1], self.penalties[::-1])

    def mismatch(self, f: Array) -> float:
        """D(f#a, b)."""
        return float(self.divergences[1].of_measures(pushed(f[None], self.problem.a, len(self.problem.b)))[0])

    def value(self, pair: tuple[Array, Array]) -> float:
        f, g = pair
        return (
            sum(pair_terms(self.problem, f, g, self.p))
            + self.penalties[0] * self.swapped.mismatch(g)
            + self.penalties[1] * self.mismatch(f)
        )

    def _rooted(self, losses: Array) -> Array:
        return np.maximum(losses, 0) ** (1 / self.p)

    def _sweep(self, moving: MovingMap, g: Array, deadline: Deadline) -> None:
        """Give each point in turn its best move or exchange, with g held."""
        _, a, _, b = self.problem
        f = moving.f
        crossing = a[:, None] * linearised_cost(self.problem, flipped(graph_of(g, b)), self.p)
        cross = crossing[np.arange(len(f)), f].sum()
        measure = np.bincount(f, a, len(b))
        for i in range(len(f)):
            if deadline.passed:
                return
            y = f[i]
            cross_if_moved = cross + crossing[i] - crossing[i, y]
            distortions = self._rooted(moving.after_move(i)) + self._rooted(cross_if_moved)
            others, losses = moving.after_exchange(i)
            changes = (
                crossing[i, f[others]] - crossing[i, y] + crossing[others, y] - crossing[others, f[others]]
            )
            exchanges = self._rooted(losses) + self._rooted(cross + changes) - distortions[y]
            divergences = self.divergences[1].after_move(measure, y, a[i], distortions)
            moves = np.zeros(len(b))
            tried = divergences < np.inf
            penalised = self.penalties[1] * (divergences[tried] - divergences[y])
            moves[tried] = distortions[tried] - distortions[y] + penalised
            if min(moves.min(), exchanges.min()) > -GAP * distortions[y] - 1e-14:
                continue
            points, images = np.array([i]), np.array([moves.argmin()])
            if exchanges.min() < moves.min():
                points = np.array([i, others[exchanges.argmin()]])
                images = f[points[::-1]]
            moving.send(points, images)
            cross = crossing[np.arange(len(f)), f].sum()
            measure = np.bincount(f, a, len(b))

    def improved(self, pair: tuple[Array, Array], deadline: Deadline) -> tuple[Array, Array]:
        """Sweep over f and g in turn, until a round gains too little."""
        other, value = self.swapped, self.value(pair)
        forward = MovingMap(self.problem, pair[0], self.p)
        backward = MovingMap(other.problem, pair[1], self.p)
        while True:
            self._sweep(forward, backward.f, deadline)
            other._sweep(backward, forward.f, deadline)
            before, value = value, self.value((forward.f, backward.f))
            if value < before:
                pair = forward.f.copy(), backward.f.copy()
            if value >= before * (1 - 1e-5 * len(pair[0]) ** 0.75):
                return pair

    def _first_pairs(self, starts: Starts, effort: Effort) -> Iterator[tuple[Array, Array]]:
        """Maps that keep the measures, maps that keep distances, and maps onto the Fréchet means."""
        A, a, B, b = problem = self.problem
        for local in local_minima(Loss(problem, 2), starts, effort):
            coupling = local.plan.dense(problem.shape)
            yield coupling.argmax(axis=1), coupling.argmax(axis=0)
        for plan in starts.anchored(effort.n_init):
            yield nearest_maps(problem, plan)
        if starts.given_maps:
            yield completed(problem, *starts.given_maps)
        yield np.full(len(a), (B**self.p @ b).argmin()), np.full(len(b), (A**self.p @ a).argmin())

    def searched(self, starts: Starts, effort: Effort, guide: Penalised) -> tuple[Array, Array]:
        """The best of several local searches. `guide` is a like objective that is quick to search."""
        if (f := starts.isometry) is not None and bounds_meet(0, self.value((f, np.argsort(f)))):
            return f, np.argsort(f)
        count = None if max(self.problem.shape) <= _MOST_FOR_ALL_STARTS else effort.n_init
        pairs = sorted(self._first_pairs(starts, effort), key=self.value)[:count]
        if guide is not self:
            guided = (guide.improved(pair, effort.deadline) for pair in pairs)
            pairs = sorted([*pairs, *guided], key=self.value)[: 2 if count else 4]
        return min((self.improved(pair, effort.deadline) for pair in pairs), key=self.value)

    def _listed(self, limit: float, budget: Budget) -> Maps:
        found = [Maps(np.empty((0, len(self.problem.a)), dtype=np.uint8), np.empty(0))]
        for maps, costs in MapSearch(self.problem, self.p, limit, budget, preserving=False):
            measures = pushed(maps, self.problem.a, len(self.problem.b))
            penalties = self.penalties[1] * self.divergences[1].of_measures(measures)
            found.append(Maps(maps, costs + penalties).sorted(limit))
        return Maps(*map(np.concatenate, zip(*found))).sorted()

    def proved(self, pair: tuple[Array, Array], budget: Budget) -> tuple[Array, Array]:
        """The best pair of all, unless the budget is spent."""
        limit = self.value(pair) * (1 - GAP)
        F = self._listed(limit, budget)
        G = self.swapped._listed(max(limit - F.costs.min(initial=limit), 0), budget)
        return best_pair(self.problem, self.p, F, G, limit, budget) or pair


def over_indices(objective: Objective, plain: Objective, init: Any, request: Request, effort: Effort) -> UBGM:
    """`plain` is the objective of GMMD, which is quick to search, and so guides the search for any other."""
    matrices = Matrices.of(*(chart.space for chart in objective.charts), tables=16)
    problem, unit, p = matrices.problem, float(matrices.unit), objective.p
    supports = [
        Support(chart, points, positions, masses, distances, objective.length / unit)
        for chart, points, positions, masses, distances in zip(
            objective.charts, matrices.points, matrices.positions, problem[1::2], problem[::2]
        )
    ]

    def penalised(objective: Objective) -> Penalised:
        x, y = (objective.divergence.on(support) for support in supports)
        first, second = (penalty / (1 if x.in_distances else unit) for penalty in objective.penalty)
        return Penalised(problem, p, (x, y), (first, second))

    solver = penalised(objective)
    is_mmd = isinstance(objective.divergence, MMD)
    guide = solver if is_mmd else penalised(plain)
    n, m = problem.shape
    log_count = max(n * math.log(m), m * math.log(n)) if max(n, m) <= MOST_POINTS else math.inf
    unasked = _UNASKED_MMD_MAPS if is_mmd else _UNASKED_MAPS
    provable = log_count <= math.log(MOST_MAPS if request.exact else unasked)
    starts = Starts(matrices, init)
    request.refuse_early(
        TOO_LARGE, size=max(n, m), fits=provable, is_easy=lambda: starts.isometry is not None
    )
    pair = solver.searched(starts, effort, guide)
    budget = Budget(np.inf, effort.deadline)
    if provable and not bounds_meet(0, solver.value(pair)):
        pair = solver.proved(pair, budget)
    f, g = pair
    gain = unit if objective.divergence.in_distances else 1.0
    value = solver.value(pair)
    first, second, cross = pair_terms(problem, f, g, p)
    return UBGM(
        value=unit * value,
        is_exact=(provable and not budget.spent) or bounds_meet(0, value),
        is_estimate=False,
        distortions=(unit * first, unit * second, unit * cross),
        divergences=(gain * solver.swapped.mismatch(g), gain * solver.mismatch(f)),
        penalty=objective.penalty,
        f=matrices.lift(f),
        g=matrices.lift(g, 1),
        matching=None,
    )
