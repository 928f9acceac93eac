"""How a clustering moves when the sample is redrawn and the metric is learned again."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import TIE, Array, Seed
from mmspace.clustering.cells import hausdorff_of
from mmspace.clustering.outliers import Isolated
from mmspace.clustering.solve import Clustering, kmeans
from mmspace.clustering.valleys import base_components, follows_gaps, valley_depth
from mmspace.medoids.local.sites import MATRIX_UP_TO
from mmspace.metrics.points.copies import own_order
from mmspace.metrics.queries.sets import distances_to_set, finder_of, graph_form
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space, relearned

_LEAST_SEPARATION = 1 / 3
"""A shallower valley may be no more than the neck between two round cells."""
_ALLOWED_IF_EMPTY, _ALLOWED_IF_FULL = 0.08, 0.8
"""The instability that is allowed with an empty valley, and how it grows with the square of the valley's floor."""
_ALLOWED_AT_GAPS = 0.5
"""Beyond this instability, Hennig calls a cluster dissolved."""
_RIVAL_MASS, _RIVAL_CELL_SHARE, _RIVAL_RADIUS = 0.08, 0.3, 1.1
"""A rival moves this mass, or this share of an average cell, and has at most this many times the best radius."""
_STARTS_A_RESAMPLE = 3
"""The swap searches for a resample that is small enough for a matrix. A larger one gets one."""
_THREADS_FROM = 300
"""With more points than this, resamples run side by side."""


@dataclass(frozen=True, eq=False)
class StabilityAt:
    """Estimates for one number of clusters, as means over the resamples. Distances are the whole space's.

    Attributes
    ----------
    n_clusters : int
        The number asked for.
    clustering : Clustering
        That of the whole space.
    center_shift : float
        The Hausdorff distance from its centres to a resample's.
    cell_shift : float
        The farthest that a point of a resample's cell lies from the matching cell.
    instability : float
        The Jaccard distance, by mass, between the cell that changes most and its match.
    separation : float
        How much the measure thins out between neighbouring cells: 1 if nothing lies between them, and 0 if chance may
        explain it.
    is_stable : bool
        Whether valleys part the cells, and the cells move no more than the points in those valleys explain. Under a
        learned metric, an instability of up to 1/2 is allowed if the base metric too shows gaps between the cells.
    confidence : ndarray of shape (n,)
        For each point, the share of resamples that keep it in its cell.
    rivals : list of ndarray of int
        Sets of centres with other cells, whose cost is within two standard errors of the best.

    See Also
    --------
    stability : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> level = mm.stability([*range(10), *range(90, 100)], [2, 3], rng=0).by_k[2]
    >>> level.instability, level.separation
    (0.0, 1.0)
    """

    n_clusters: int
    center_shift: float
    cell_shift: float
    instability: float
    separation: float
    is_stable: bool
    clustering: Clustering = field(repr=False)
    confidence: Array = field(repr=False)
    rivals: list[Array] = field(repr=False)

    @property
    def is_unique(self) -> bool:
        """Whether no rival was found."""
        return not self.rivals


@dataclass(frozen=True, eq=False)
class Stability(StabilityAt):
    """The `StabilityAt` of the suggested number of clusters, and those of all that were tried.

    The suggestion is the largest k that `is_stable`. If none is, it is 1, which is then added to `by_k`. A number that
    was asked for alone is kept.

    Attributes
    ----------
    by_k : dict of int to StabilityAt
        The estimates for each number of clusters.

    See Also
    --------
    stability : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> s = mm.stability([*range(10), *range(90, 100)], [2, 3], rng=0)
    >>> s.n_clusters, list(s.by_k)
    (2, [2, 3])
    """

    by_k: dict[int, StabilityAt] = field(repr=False)


class _Draw(NamedTuple):
    centers: Array
    labels: Array


def _redraw(X: MetricMeasureSpace, ks: list[int], p: float, seed: int) -> list[_Draw]:
    """Cluster a bootstrap sample. A point left out takes the label of the nearest one drawn."""
    rng = np.random.default_rng(seed)
    order = own_order(X.operator)
    counts = rng.multinomial(np.count_nonzero(X.weights), X.weights[order])
    drawn = order[counts > 0]
    metric = X.metric.for_resample()
    sample = X.subspace(drawn) if metric is None else relearned(X, metric, drawn, None)
    sample = sample.with_weights(counts[counts > 0])
    operator = X.operator
    nearest = (
        operator.nearest(drawn)[0]
        if graph_form(operator)
        else finder_of(operator, drawn).nearest(operator.indices, 1)[1][:, 0]
    )
    starts = _STARTS_A_RESAMPLE if len(sample) <= MATRIX_UP_TO else 1
    found = (kmeans(sample, k, p=p, n_init=starts, rng=rng, progress=False) for k in ks)
    return [_Draw(drawn[c.centers], c.labels[nearest]) for c in found]


def _matched(labels: Array, others: Array, weights: Array) -> tuple[Array, float]:
    """`others` renamed to agree with `labels` on the most mass, and the worst cell's Jaccard distance."""
    from scipy.optimize import linear_sum_assignment

    k = int(max(labels.max(), others.max())) + 1
    overlap = np.bincount(others * k + labels, weights, k * k).reshape(k, k)
    rows, names = linear_sum_assignment(overlap, maximize=True)
    common = overlap[rows, names]
    union = overlap.sum(axis=1) + overlap.sum(axis=0)[names] - common
    return names[others], float(1 - (common[union > 0] / union[union > 0]).min())


def _rivals(c: Clustering, draws: list[_Draw]) -> list[Array]:
    X, k = c.X, len(c.centers)
    weights = X.weights
    own = X.operator.nearest(c.centers)[1]
    radius = power_mean(own, weights, c.p)
    if not radius:
        return []

    def differ(first: _Draw, second: _Draw) -> bool:
        if k == 1:
            return hausdorff_of(X, first.centers, second.centers) > radius / 2
        moved = _matched(first.labels, second.labels, weights)[0] != first.labels
        return bool(weights @ moved > min(_RIVAL_MASS, _RIVAL_CELL_SHARE / k))

    kept = [_Draw(c.centers, c.labels)]
    for draw in draws:
        labels, distances = X.operator.nearest(draw.centers)
        top = max(distances[weights > 0].max(), own[weights > 0].max())
        change = np.minimum(distances / top, 1) ** c.p - np.minimum(own / top, 1) ** c.p
        mean = weights @ change
        error = np.sqrt(weights @ (change - mean) ** 2 / np.count_nonzero(weights))
        # A far costlier solution has a large error too, so the cost itself must also be near.
        near = mean <= 2 * error + TIE and power_mean(distances, weights, c.p) <= _RIVAL_RADIUS * radius
        if near and all(differ(other, _Draw(draw.centers, labels)) for other in kept):
            kept.append(_Draw(np.sort(draw.centers), labels))
    return [draw.centers for draw in kept[1:]]


def _is_stable(instability: float, separation: float, at_gaps: bool) -> bool:
    # Neither number is enough alone. The cut across an elongated Gaussian hardly moves, and a learned metric makes a
    # valley of every chance gap.
    allowed = _ALLOWED_AT_GAPS if at_gaps else _ALLOWED_IF_EMPTY + _ALLOWED_IF_FULL * (1 - separation) ** 2
    return separation >= _LEAST_SEPARATION and instability <= allowed


def _summarise(
    X: MetricMeasureSpace, k: int, p: float, draws: list[_Draw], components: Array | None, seed: int
) -> StabilityAt:
    c = kmeans(X, k, p=p, rng=seed, progress=False)
    operator = X.operator
    renamed, changes = zip(*(_matched(c.labels, draw.labels, X.weights) for draw in draws))
    labels = np.array(renamed)
    moved = labels != c.labels
    strays = np.zeros(len(draws))
    for cell in range(len(c.centers)):
        joined = moved & (labels == cell)
        if len(points := np.flatnonzero(joined.any(axis=0))):
            gaps = distances_to_set(operator, points, np.flatnonzero(c.labels == cell))
            strays = np.maximum(strays, (joined[:, points] * gaps).max(axis=1))
    shifts = [hausdorff_of(X, c.centers, draw.centers) for draw in draws]
    center_shift, cell_shift = (operator.unit.number(float(np.mean(values))) for values in (shifts, strays))
    instability = float(np.mean(changes))
    separation = valley_depth(c)
    return StabilityAt(
        n_clusters=k,
        center_shift=center_shift,
        cell_shift=cell_shift,
        instability=instability,
        separation=separation,
        is_stable=_is_stable(instability, separation, follows_gaps(c, components)),
        clustering=c,
        confidence=1 - moved.mean(axis=0),
        rivals=_rivals(c, draws),
    )


def stability(
    X: SpaceLike,
    n_clusters: int | Iterable[int],
    *,
    p: float = 2,
    n_resamples: int = 20,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Stability:
    """Resample the space, learn its metric again, recluster, and report how far centres and cells move.

    Cells are compared by Hennig's cluster-wise Jaccard index [1]_.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    n_clusters : int, or iterable of int
        One number, or several to choose among. If none of several is stable, the choice is 1. Far outliers, which
        would take a centre in one resample and not in the next, have no mass in a choice.
    p : float, default 2
        The exponent, at least 1.
    n_resamples : int, default 20
        The number of bootstrap samples.
    rng : int or numpy.random.Generator, optional
        A seed or a generator.
    executor : concurrent.futures.Executor, optional
        Where to run the resamples. The result does not depend on it.
    progress : bool, optional
        As in `kmeans`.

    Returns
    -------
    Stability
        The estimates for the suggested number of clusters, and in `by_k` those for each.

    See Also
    --------
    kmeans : The clustering itself.
    compare_kmeans : How centres and cells differ between two given spaces.

    References
    ----------
    .. [1] Hennig, "Cluster-wise assessment of cluster stability", Computational Statistics & Data Analysis 52, 2007.

    Examples
    --------
    >>> import numpy as np, mmspace as mm
    >>> x = np.random.default_rng(0).normal(size=(90, 2)) + 20 * np.eye(3, 2).repeat(30, axis=0)
    >>> s = mm.stability(x, range(2, 6), rng=0)
    >>> s.n_clusters, s.is_unique, s.by_k[4].instability > 0.1
    (3, True, True)
    >>> mm.stability(x[:30], range(2, 6), rng=0).n_clusters
    1
    """
    X = as_space("X", X)
    p = check_number("p", p, 1)
    asked = n_clusters if isinstance(n_clusters, Iterable) else [n_clusters]
    ks = sorted({check_integer("n_clusters", k) for k in asked})
    if not ks:
        raise ValueError("n_clusters is empty; give at least one number.")
    if len(ks) > 1 and not (core := Isolated(X, ks[-1]).cores[0]).all():
        X = X.with_weights(X.weights * core)
    first, *seeds = task_seeds(rng, 1 + check_integer("n_resamples", n_resamples))
    drawn_ks = ks if len(ks) == 1 or ks[0] == 1 else [*ks, 1]
    tasks = {f"resample {r}": (X, drawn_ks, p, seed) for r, seed in enumerate(seeds)}
    resamples = run_tasks(_redraw, tasks, executor, "stability", progress, threaded=len(X) > _THREADS_FROM)
    draws = dict(zip(drawn_ks, map(list, zip(*resamples.values()))))
    components = base_components(X)
    by_k = {k: _summarise(X, k, p, draws[k], components, first) for k in ks}
    stable = [level for level in by_k.values() if level.is_stable or len(ks) == 1]
    best = max(stable, key=lambda level: len(level.clustering.centers), default=by_k.get(1))
    if best is None:
        best = _summarise(X, 1, p, draws[1], None, first)
        by_k = {1: best, **by_k}
    return Stability(**vars(best), by_k=by_k)
