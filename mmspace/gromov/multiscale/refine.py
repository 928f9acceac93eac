"""Gromov-Wasserstein couplings between large spaces, by conditional gradients on a sample of the gradient.

At p = 2 the gradient at a plan is, for the pair (i, j), the mean over the plan's pairs (k, l) of
``|d(i, k) - d(j, l)|^2``. On a few hundred *anchor* pairs that is a squared distance between two rows of features, so
a step is a transport between two clouds.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from mmspace._runtime.numerics.rows import stratified_sample
from mmspace._runtime.proofs import GAP
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans, threaded_product
from mmspace._runtime.types import Array
from mmspace.alignment.starts.plans import LargeStarts, Starts
from mmspace.gromov.costs import mismatch
from mmspace.gromov.local.descent import Effort, Loss, local_minima
from mmspace.gromov.multiscale.pair import Large, LargePair
from mmspace.gromov.multiscale.value import MOST_EXACT, estimate
from mmspace.metrics.queries.sets import graph_form
from mmspace.transport.exact import Plan
from mmspace.transport.sparse import Clouds
from mmspace.transport.splitting import split_plan

_ANCHORS, _FEWEST_ANCHORS, _FEATURE_ENTRIES = 512, 96, 2**25
"""As many anchors as fit in so many entries a side."""
_RANK, _VARIANCE_KEPT = 48, 0.9999
_LONGEST = 4
"""In choosing axes, no point counts as more than so many times as far out as the median one."""
_PATIENCE = 10
"""Sampled gradients can go round in circles. A descent ends after so many steps with no new least cost."""
_LEAST_GAIN = 1e-3
"""The gradient is sampled, so a step that gains a smaller share of the loss is noise."""
_MOST_IN_EVERY_STEP, _SAMPLED_PAIRS = 200_000, 50_000
"""With more points than the first, the gradient settles on a sample of the pairs, and only one step moves them all."""

_MOST_IN_EXACT_STEP = 4000**2

_RIVAL = 1.15
"""A coarse minimum is refined if its loss is within this factor of the best."""
_TWINS = 0.25
"""A start with this share of the coarse loss has found the points' own partners, and needs no search."""
_MOST_WITH_RIVALS = 20_000


class Found(NamedTuple):
    plan: Plan
    converged: bool


class Refinement:
    """Lowers ``share * loss + linear cost``, where `linear` is a table over the pair's points, or None."""

    def __init__(
        self, pair: LargePair, effort: Effort, bar: Any, share: float = 1.0, linear: Array | None = None
    ) -> None:
        self.pair, self.effort, self.bar, self.share = pair, effort, bar, share
        self.linear = np.empty((0, 0)) if linear is None else linear
        size = max(map(len, pair.sides))
        self._count = int(np.clip(_FEATURE_ENTRIES // size, _FEWEST_ANCHORS, _ANCHORS))
        reserve(
            8 * size * (self._count + _RANK + 24),
            f"Comparing spaces of {len(pair.x)} and {len(pair.y)} points",
        )
        self._ranks = np.argsort(pair.x.side.order)

    def _sample(self, plan: Plan, size: int) -> Plan:
        """A stratified sample of a plan. It follows the points of X, so that steps share their sampling error."""
        if len(plan.rows) <= size:
            return plan._replace(masses=plan.masses / plan.masses.sum())
        order = np.argsort(self._ranks[plan.rows], kind="stable")
        picks, shares = stratified_sample(plan.masses[order], size)
        return Plan(plan.rows[order[picks]], plan.cols[order[picks]], shares)

    def _clouds(self, anchors: Plan) -> tuple[Clouds, float]:
        """The features on their principal axes, and the cost that any coupling has from their means."""
        # The gradient of a quadratic form is twice its linearised cost.
        weights = np.sqrt(2 * self.share * anchors.masses)
        tables = [_weighted_rows(z, points, weights) for z, points in zip(self.pair.sides, anchors)]
        means = [table @ z.masses.astype(np.float32) for table, z in zip(tables, self.pair.sides)]
        for table, mean in zip(tables, means):
            table -= mean[:, None]
        sample = np.hstack([table[:, :: -(-table.shape[1] // 1024)] for table in tables]).astype(np.float64)
        # Points are taken from the median and capped in length, or a few far ones would claim every axis.
        sample -= np.median(sample[:, :: -(-sample.shape[1] // 128)], axis=1, keepdims=True)
        lengths = np.linalg.norm(sample, axis=0)
        if cap := _LONGEST * np.median(lengths):
            sample *= cap / np.maximum(lengths, cap)
        moments = sample @ sample.T
        variances, axes = eigh(moments, subset_by_index=(max(len(moments) - _RANK, 0), len(moments) - 1))
        rank = int(np.searchsorted(np.cumsum(variances[::-1]), _VARIANCE_KEPT * moments.trace())) + 1
        u, v = (threaded_product(table.T, axes[:, : -rank - 1 : -1].astype(np.float32)) for table in tables)
        return Clouds(u, v, self.linear), float(((means[0] - means[1]) ** 2).sum())

    @property
    def is_fused(self) -> bool:
        return len(self.linear) > 0

    def linear_cost(self, plan: Plan) -> float:
        return plan.cost(self.linear) if self.is_fused else 0.0

    def descend(self, anchors: Plan, plan: Plan) -> Found:
        """From the gradient at `anchors`. `plan` is any coupling, and the result has its marginals."""
        if max(map(len, self.pair.sides)) <= _MOST_IN_EVERY_STEP:
            return self._steps(anchors, plan, self.effort.max_iter)
        settled = self._steps(anchors, self._sample(plan, _SAMPLED_PAIRS), self.effort.max_iter)
        last = self._steps(settled.plan, plan, 1).plan
        return Found(last, settled.converged and not self.effort.deadline.passed)

    def _steps(self, anchors: Plan, plan: Plan, most: int) -> Found:
        rng = np.random.default_rng(0)

        def step() -> tuple[Plan, float, float]:
            clouds, offset = self._clouds(self._sample(anchors, self._count))
            better = clouds.improved(plan, rng)
            return better, offset + clouds.cost(plan), offset + clouds.cost(better)

        costs = []
        for turn in range(most):
            if not (found := self.effort.deadline.attempt(step, None)):
                break
            plan, before, after = found
            anchors = plan
            costs.append(after)
            self.bar.update()
            has_stalled = before - after <= before * max(self.effort.tol, _LEAST_GAIN) * turn
            if (turn and has_stalled) or turn - np.argmin(costs) >= _PATIENCE:
                return Found(plan, True)
        return Found(plan, False)

    def exact_step(self, plan: Plan) -> Plan | None:
        """One more step, solved whole, if there is a small table of fused costs. Groups of pairs assume smooth ones."""
        if not 0 < self.linear.size <= _MOST_IN_EXACT_STEP:
            return None
        clouds = self._clouds(self._sample(plan, self._count))[0]
        return clouds.optimal(self.pair.x.masses, self.pair.y.masses)


def _weighted_rows(z: Large, anchors: Array, weights: Array) -> Array:
    """The distances from each anchor to all points, times its weight, in single precision."""
    table, everyone = np.empty((len(anchors), len(z)), np.float32), np.arange(len(z))

    def fill(rows: slice) -> None:
        np.multiply(
            z.block(anchors[rows], everyone), weights[rows, None], out=table[rows], casting="same_kind"
        )

    on_graph = (
        graph_form(z.space.operator) is not None
    )  # Its searches go many at a time, on threads of their own.
    parallel_map(fill, row_spans(*table.shape, 2**25 if on_graph else 2**20), threaded=not on_graph)
    return table


def spread_over_points(pair: LargePair, between_cells: Plan, masses: tuple[Array, Array]) -> Plan:
    """A coupling of `masses` that moves between the cells what a plan does."""
    x, y = pair.cells
    return split_plan(between_cells, (x.labels, y.labels), masses, (x.distances, y.distances))


def _coarse_minima(refinement: Refinement) -> list[Plan]:
    """The best plan between the cells, and its rivals."""
    pair, linear = refinement.pair, None
    if refinement.is_fused:
        ends = (cells.centres[points] for cells, points in zip(pair.cells, pair.coarse.points))
        unit = max(refinement.share, 1e-100) * float((pair.coarse.unit / pair.unit) ** 2)
        linear = refinement.linear[np.ix_(*ends)] / unit
    best, *others = local_minima(Loss(pair.coarse.problem, 2, linear), Starts(pair.coarse), refinement.effort)
    rivals = [one for one in others if one.loss <= _RIVAL * best.loss and len(pair.x) <= _MOST_WITH_RIVALS]
    return [pair.between_cells(one.plan) for one in (best, *rivals)]


def _least(found: list[Found], refinement: Refinement, p: float, *, exactly: bool) -> Found:
    pair = refinement.pair

    def loss(one: Found) -> float:
        if exactly:
            value = mismatch(pair.x.block, pair.y.block, one.plan, one.plan, p)
        else:
            value = estimate(pair, one.plan, p, rough=True).value
        return (
            refinement.share * value**p + refinement.linear_cost(one.plan) if refinement.is_fused else value
        )

    return min(found, key=loss) if len(found) > 1 else found[0]


def large_coupling(refinement: Refinement, starts: LargeStarts, p: float) -> Found:
    """The best of a copy, the coarse spaces' minima, the search's candidates and `init`, each refined."""
    pair, deadline = refinement.pair, refinement.effort.deadline
    masses = pair.x.masses, pair.y.masses
    if not refinement.is_fused and (f := deadline.attempt(lambda: starts.copy, None)) is not None:
        return Found(Plan(np.arange(len(f)), f, masses[0]), True)
    coarse = _coarse_minima(refinement)
    first, plans = spread_over_points(pair, coarse[0], masses), list(map(pair.between_centres, coarse))

    def loss(anchors: Plan) -> float:
        return mismatch(pair.x.block, pair.y.block, anchors, anchors, 2) ** 2

    # A near copy is not among the coarse minima, as coarse spaces do not hold each other's points.
    framed = deadline.attempt(lambda: starts.in_one_frame(pair.cells[0].centres, pair.cells[0].masses), None)
    ratio = loss(framed) / (loss(plans[0]) or np.inf) if framed and not refinement.is_fused else np.inf
    if framed and ratio < _RIVAL:
        plans = [framed, *(plans if ratio > 1 / _RIVAL else [])]
    found = [refinement.descend(plans[0], first)]
    searched = [] if ratio < _TWINS else deadline.attempt(lambda: starts.searched, [])
    for plan in *plans[1:], *searched, *filter(None, [starts.given]):
        if is_coupling := plan.marginal_error(*masses) < GAP:
            found.append(Found(plan, True))
        if not deadline.passed:
            found.append(refinement.descend(plan, plan if is_coupling else first))
    # The result may be no worse than `init`, which an estimate could not promise.
    exactly = bool(starts.given) and max(len(one.plan.rows) for one in found) <= MOST_EXACT
    best = _least(found, refinement, p, exactly=exactly)
    if not (other := deadline.attempt(lambda: refinement.exact_step(best.plan), None)):
        return best
    return _least([best, best._replace(plan=other)], refinement, p, exactly=exactly)
