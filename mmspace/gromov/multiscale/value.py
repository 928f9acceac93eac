"""The loss of a sparse plan between large spaces, and lower bounds that need no table."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power_mean, power_means
from mmspace._runtime.numerics.rows import stratified
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.gromov.bounds import between_laws, lower_bound
from mmspace.gromov.costs import mismatch
from mmspace.gromov.coupling import Value
from mmspace.gromov.multiscale.pair import Large, LargePair
from mmspace.metrics.queries.sets import graph_form, strips
from mmspace.transport.exact import Plan

MOST_EXACT = 20_000
"""Sums over all pairs are taken for up to this many entries or points."""


class _Sampling(NamedTuple):
    batches: int
    rows: int
    cols: int


_SAMPLING = _Sampling(batches=1024, rows=128, cols=128)
_SAMPLING_ON_GRAPHS = _Sampling(batches=16, rows=256, cols=8192)
"""There a row costs a search however few columns it has."""
_HASTE = 8


def estimate(pair: LargePair, plan: Plan, p: float, *, rough: bool = False) -> Value:
    """From independent batches, each a stratified sample of the entries against another.

    The draws follow the points of X, so the estimates for two plans share most of their error.
    """
    sampling = _SAMPLING_ON_GRAPHS if any(graph_form(z.space.operator) for z in pair.sides) else _SAMPLING
    order = np.argsort(np.argsort(pair.x.side.order)[plan.rows], kind="stable")
    cumulative = np.cumsum(plan.masses[order])

    def batch(seed: int) -> float:
        rng = np.random.default_rng(seed)
        i, k = (order[stratified(cumulative, size, rng.random(size))] for size in sampling[1:])
        gaps = np.abs(
            pair.x.block(plan.rows[i], plan.rows[k]) - pair.y.block(plan.cols[i], plan.cols[k])
        ).ravel()
        return power_mean(gaps, np.full(len(gaps), 1 / len(gaps)), p)

    roots = np.array(parallel_map(batch, range(sampling.batches // (_HASTE if rough else 1))))
    if not (value := power_mean(roots, np.full(len(roots), 1 / len(roots)), p)):
        return Value(0.0, 0.0)
    return Value(value, float(value / p * ((roots / value) ** p).std(ddof=1) / np.sqrt(len(roots))))


def value_of(pair: LargePair, plan: Plan, p: float, deadline: Deadline) -> Value:
    """Exact where that is affordable and there is time."""

    def carefully() -> Value:
        if len(plan.rows) > MOST_EXACT:
            return estimate(pair, plan, p)
        return Value(mismatch(pair.x.block, pair.y.block, plan, plan, p))

    return deadline.attempt(carefully, None) or estimate(pair, plan, p, rough=True)


def _eccentricities(z: Large, p: float) -> Array:
    """The p-mean of each point's distances."""
    everyone = np.arange(len(z))

    def strip(rows: slice) -> Array:
        return power_means(z.block(everyone[rows], everyone), z.masses, p)

    return np.concatenate(parallel_map(strip, spans(len(z), strips(len(z), len(z)))))


def large_lower_bound(pair: LargePair, p: float, deadline: Deadline) -> float:
    """Mémoli's first bound where it is affordable; and the coarse spaces' bound, less their distance from these."""
    bound = 0.0
    if all(z.space.operator.obeys_triangle for z in pair.sides):
        errors = sum(power_mean(cells.distances, z.masses, p) for z, cells in zip(pair.sides, pair.cells))
        bound = max(
            (pair.coarse.unit / pair.unit).number(lower_bound(pair.coarse, p, deadline)) - 2 * errors, 0.0
        )
    if max(map(len, pair.sides)) > MOST_EXACT:
        return bound

    def first() -> float:
        return between_laws(
            _eccentricities(pair.x, p), pair.x.masses, _eccentricities(pair.y, p), pair.y.masses, p
        )

    return max(bound, deadline.attempt(first, 0.0))
