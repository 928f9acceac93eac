"""From a candidate on some of the points to the partners of all of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.alignment.search.hints import Hints
from mmspace.alignment.side import Side
from mmspace.alignment.structures.base import Candidate, Features, Level, Structure

_SHORTLIST = 12
"""How many of its cheapest partners each point keeps."""
_TREE_AXES, _TREE_VARIANCE = 8, 0.98
"""A k-d tree finds the shortlists if so many principal axes hold this share of the features' variance."""
_MOST_WITHOUT_TREE = 2**23
"""Up to this many pairs, all are scored."""
_TINY = 1e-14

_KEPT_NEIGHBOURS = 0.2
"""Between independent samples about 0.1 of the nearest neighbours are kept, and 0.3 where half have twins."""
_REACH = 1.5
"""A point lies outside the other space if it costs this many times the span of its partner's shortlist."""

_NOISE = 10
"""In many dimensions it must also cost this many times as much as the best quarter of the points do."""
_TWIN_LEAD = 1.7
"""Points have twins if the best partner's lead over the next is this many times the nearest neighbour's."""
_LEAST_SHARE = 0.01
"""A denoised point's partner is chosen among those of more than this probability."""


class Partners(NamedTuple):
    """Maps between the points of two sides, with -1 for no partner."""

    f: Array
    g: Array
    matches: sparse.csr_array
    """Each row is a point's probabilities of partners."""
    confidence: Array


def has_twins(features: Features, stride: int = 1, lead: float = _TWIN_LEAD) -> bool:
    """Whether the points have partners of their own, as opposed to being independent samples of one law.

    Then a point's best partner stands out from the next far more than its nearest neighbour in X does. Only every
    `stride`-th point is asked.
    """
    x, y = features
    if min(len(x), len(y)) < 3:
        return False
    few = x[:: stride * -(-len(x) // (256 * stride))]
    across, within = (np.sort(-Features(few, others).scores())[:, :3].clip(1e-7) for others in (y, x))
    leads = np.median(np.log(across[:, 1] / across[:, 0])), np.median(np.log(within[:, 2] / within[:, 1]))
    return bool(leads[0] > lead * leads[1])


def keeps_neighbours(features: Features) -> bool:
    """Whether nearest neighbours often go to nearest neighbours. That shows twins even if most points lack one."""
    x, y = features
    few = np.arange(0, len(x), -(-len(x) // 512))

    def partners(points: Array) -> Array:
        return Features(x[points], y).scores().argmax(axis=1)

    def neighbours(rows: Array, points: Array) -> Array:
        scores = Features(rows[points], rows).scores()
        scores[np.arange(len(points)), points] = -np.inf
        return scores.argmax(axis=1)

    return bool((neighbours(y, partners(few)) == partners(neighbours(x, few))).mean() > _KEPT_NEIGHBOURS)


def _shortlists(features: Features, hints: Hints, side: int) -> tuple[Array, Array]:
    """The cheapest few partners of each point of space `side`, and their costs in double precision."""
    own, other = features[side], features[1 - side]
    count = min(_SHORTLIST, len(other))
    everyone = np.arange(len(other))
    tree = None
    if len(own) * len(other) > _MOST_WITHOUT_TREE and not hints.labels:
        variances, axes = np.linalg.eigh(
            np.cov(other[:: -(-len(other) // 2048)].T).reshape(other.shape[1], -1)
        )
        if variances[-_TREE_AXES:].sum() > _TREE_VARIANCE * variances.sum():
            axes = axes[:, -_TREE_AXES:].astype(np.float32)
            tree = KDTree(other @ axes)

    def strip(rows: slice) -> tuple[Array, Array]:
        allowed: Array | bool = True
        if tree:
            cols = tree.query(own[rows] @ axes, count, eps=0.1)[1].reshape(-1, count)
        else:
            scores = Features(own[rows], other).scores()
            hints.keep_labels(scores, np.arange(len(own))[rows], everyone, -np.inf, side)
            cols = np.argpartition(scores, -count)[:, -count:].copy()
            allowed = np.take_along_axis(scores, cols, axis=1) > -np.inf
        steps = own[rows, None] - other[cols]
        return cols, np.where(allowed, np.einsum("ijk,ijk->ij", steps, steps).astype(np.float64), np.inf)

    cols, costs = zip(*parallel_map(strip, spans(len(own), 256)))
    return np.concatenate(cols), np.concatenate(costs)


def _soft_least(costs: Array, masses: Array, temperature: float) -> tuple[Array, Array]:
    """Each row's soft minimum, and the probabilities that attain it."""
    least = costs.min(axis=1, keepdims=True)
    weights = masses * np.exp((least - costs) / temperature)
    totals = weights.sum(axis=1, keepdims=True)
    return (least - temperature * np.log(totals))[:, 0], weights / totals


def _central(cols: Array, shares: Array, target: Side) -> Array:
    """Of each row's partners, the one nearest to their mean. Denoising has hidden which of them are strays."""
    vectors = replace(target, coordinates=None).vectors
    assert vectors is not None

    def strip(rows: slice) -> Array:
        options = vectors[cols[rows]]
        squares = ((options - np.einsum("ij,ijk->ik", shares[rows], options)[:, None]) ** 2).sum(axis=2)
        return np.take_along_axis(
            cols[rows], np.where(shares[rows] > _LEAST_SHARE, squares, np.inf).argmin(axis=1)[:, None], 1
        )[:, 0]

    return np.concatenate(parallel_map(strip, spans(len(cols), 256)))


def _by_features(structure: Structure, hints: Hints, candidate: Candidate) -> Partners:
    level = Level(structure.x.everyone, structure.y.everyone)
    step = structure.last_step
    sizes = len(structure.x), len(structure.y)
    found = structure.rescore(candidate, level, step)
    assert isinstance(found, Features)
    temperature = step.temperature + step.slack * candidate.residual
    if known := hints.features(level, candidate):
        found = Features.joined([(1, found), *((temperature * weight, part) for weight, part in known)])
    lists = [_shortlists(found, hints, side) for side in (0, 1)]
    least = [costs.min(axis=1) for _, costs in lists]
    temperature = structure.last_slack * min(np.median(costs) for costs in least) + _TINY
    # Half of Sinkhorn's correction. It marks down the hubs that are near to everything, as CSLS does.
    potentials, shares = [np.zeros(size) for size in sizes], [np.empty(0)] * 2
    for side in 1, 0, 1, 0:
        cols, costs = lists[side]
        masses = level[1 - side].masses[cols] * sizes[1 - side]
        soft, shares[side] = _soft_least(costs - potentials[1 - side][cols], masses, temperature)
        potentials[side] = soft / 2
    best = [
        (costs - other[cols]).argmin(axis=1)[:, None] for (cols, costs), other in zip(lists, potentials[::-1])
    ]
    f, g = (np.take_along_axis(cols, k, axis=1)[:, 0] for (cols, _), k in zip(lists, best))
    if structure.y.is_denoised:
        f, g = (
            _central(lists[k][0], shares[k], target) for k, target in enumerate((structure.y, structure.x))
        )
    own = [np.take_along_axis(costs, k, axis=1)[:, 0] for (_, costs), k in zip(lists, best)]
    cols, costs = lists[0]
    # Lowe's ratio, against the rest of the shortlist.
    others = np.where(np.isfinite(costs) & (cols != f[:, None]), 1 / (costs + _TINY), 0)
    ratios = own[0] * others.sum(axis=1) / np.maximum((others > 0).sum(axis=1), 1)
    confidence = np.clip(1 - ratios**2, 0, 1)
    if hints.partial:
        twins = min(sizes) > 2 and has_twins(found) and not (hints.labels or structure.is_oriented)
        f, g = _within_overlap(
            (f, g), own, [costs for _, costs in lists], twins=twins, noisy=not structure.partial
        )
    rows = np.arange(sizes[0]).repeat(cols.shape[1])
    return Partners(f, g, sparse.csr_array((shares[0].ravel(), (rows, cols.ravel())), sizes), confidence)


def _within_overlap(
    maps: tuple[Array, Array], costs: list[Array], shortlists: list[Array], *, twins: bool, noisy: bool
) -> list[Array]:
    """The maps, with -1 for the points that lie outside the other space."""
    kept = []
    for side in 0, 1:
        h, back, around = maps[side], maps[1 - side], shortlists[1 - side]
        if twins:
            # A twin costs much less than a second choice does.
            mutual = back[h] == np.arange(len(h))
            second = np.median(np.sort(shortlists[side])[:, 1])
            inside = mutual & (costs[side] <= 0.3 * np.median(costs[side][mutual]) + 0.7 * second)
        else:  # A point outside is farther from its partner than that partner's own shortlist is.
            least, most = around.min(axis=1), np.where(np.isfinite(around), around, 0).max(axis=1)
            inside = costs[side] <= (least + _REACH * max(len(h) / len(back), 1) * (most - least))[h] + _TINY
            inside |= noisy & (costs[side] <= _NOISE * np.quantile(costs[side], 0.25))
        kept.append(np.where(inside, h, -1))
    return kept


def _by_plan(candidate: Candidate, partial: bool) -> Partners:
    """For a plan that is already on all points, each of which has one partner at most."""
    plan = candidate.plan
    n, m = plan.shape
    f = candidate.matching.copy()
    g = np.full(m, -1)
    g[f[f >= 0]] = np.flatnonzero(f >= 0)
    if not partial:
        lone, free = np.flatnonzero(f < 0), np.flatnonzero(g < 0)
        lone, free = lone[: len(free)], free[: len(lone)]
        f[lone], g[free] = free, lone
        f = np.where(f < 0, plan.argmax(axis=1), f) if n > m else f
        g = np.where(g < 0, plan.argmax(axis=0), g) if m > n else g
    matched, masses = np.flatnonzero(f >= 0), candidate.level.x.masses
    rows = np.arange(n).repeat(np.diff(plan.indptr))
    shares = plan.data / masses.repeat(np.diff(plan.indptr))
    confidence = np.minimum(np.bincount(rows, shares * (plan.indices == f[rows]), n), 1)
    # The rounded map has a share of its own, so that it is the likeliest of tied partners.
    rows, cols = np.append(rows, matched), np.append(plan.indices, f[matched])
    shares = np.append(shares, 1.01 - confidence[matched])
    matches = sparse.csr_array((shares / np.bincount(rows, shares)[rows], (rows, cols)), (n, m))
    return Partners(f, g, matches, confidence if candidate.certainty is None else candidate.certainty)


def find_partners(structure: Structure, hints: Hints, candidate: Candidate) -> Partners:
    if candidate.certainty is None and not structure.one_to_one:
        return _by_features(structure, hints, candidate)
    found = _by_plan(candidate, hints.partial)
    if candidate.certainty is not None or hints.say_something:
        return found
    # Annealing settles on one of the matches that a symmetry exchanges, and is then sure of it.
    return found._replace(confidence=np.minimum(found.confidence, 1 / structure.count_alike(found.f)))
