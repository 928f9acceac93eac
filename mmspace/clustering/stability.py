"""How a clustering moves when the sample is redrawn and the metric is learned again."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.powers import power_mean
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import TIE, Array, Seed
from mmspace.clustering.cells import hausdorff_of
from mmspace.clustering.solve import Clustering, kmeans
from mmspace.metrics.copies import own_order
from mmspace.metrics.sets import distances_to_set, finder_of, graph_form
from mmspace.space import MetricMeasureSpace, as_space, relearned


@dataclass(frozen=True, eq=False)
class StabilityAt:
    """Estimates for one number of clusters, as means over the resamples. Distances are the whole space's.

    Attributes
    ----------
    clustering
        That of the whole space.
    center_shift
        The Hausdorff distance from its centres to a resample's.
    cell_shift
        The farthest that a point of a resample's cell lies from the matching cell.
    instability
        The Jaccard distance, by mass, between the cell that changes most and its match.
    confidence
        For each point, the share of resamples that keep it in its cell.
    rivals
        Sets of centres with other cells, whose cost is within two standard errors of the best.
    """

    n_clusters: int
    center_shift: float
    cell_shift: float
    instability: float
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

    The suggestion is the largest k whose instability exceeds the least by under ``0.4 sqrt(k / n)``. A cut
    through the bulk of a cluster moves by several times that.

    Attributes
    ----------
    by_k
        The estimates for each number of clusters.
    """

    by_k: dict[int, StabilityAt] = field(repr=False)


class _Draw(NamedTuple):
    centers: Array
    labels: Array


def _redraw(X: MetricMeasureSpace, ks: list[int], p: float, seed: int) -> list[_Draw]:
    """Cluster a bootstrap sample. A point left out takes the label of the nearest one drawn."""
    rng, order = np.random.default_rng(seed), own_order(X.operator)
    counts = rng.multinomial(np.count_nonzero(X.weights), X.weights[order])
    drawn, metric = order[counts > 0], X.metric.for_resample()
    sample = (X.subspace(drawn) if metric is None else relearned(X, metric, drawn, None)).with_weights(
        counts[counts > 0]
    )
    operator = X.operator
    nearest = (
        operator.nearest(drawn)[0]
        if graph_form(operator)
        else finder_of(operator, drawn).nearest(operator.indices, 1)[1][:, 0]
    )
    found = (
        kmeans(sample, k, p=p, n_init=3 if len(sample) <= 3000 else 1, rng=rng, progress=False) for k in ks
    )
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
    weights, own = X.weights, X.operator.nearest(c.centers)[1]
    radius = power_mean(own, weights, c.p)

    def differ(first: _Draw, second: _Draw) -> bool:
        if k == 1:
            return hausdorff_of(X, first.centers, second.centers) > radius / 2
        return bool(
            weights @ (_matched(first.labels, second.labels, weights)[0] != first.labels) > min(0.08, 0.3 / k)
        )

    kept = [_Draw(c.centers, c.labels)]
    for draw in draws if radius else ():
        labels, distances = X.operator.nearest(draw.centers)
        top = max(distances[weights > 0].max(), own[weights > 0].max())
        change = np.minimum(distances / top, 1) ** c.p - np.minimum(own / top, 1) ** c.p
        mean = weights @ change
        error = np.sqrt(weights @ (change - mean) ** 2 / np.count_nonzero(weights))
        # A far costlier solution has a large error too, so the cost itself must also be near.
        near = mean <= 2 * error + TIE and power_mean(distances, weights, c.p) <= 1.1 * radius
        if near and all(differ(other, _Draw(draw.centers, labels)) for other in kept):
            kept.append(_Draw(np.sort(draw.centers), labels))
    return [draw.centers for draw in kept[1:]]


def _summarise(X: MetricMeasureSpace, k: int, p: float, draws: list[_Draw], seed: int) -> StabilityAt:
    c, operator = kmeans(X, k, p=p, rng=seed, progress=False), X.operator
    renamed, changes = zip(*(_matched(c.labels, draw.labels, X.weights) for draw in draws))
    labels = np.array(renamed)
    moved, strays = labels != c.labels, np.zeros(len(draws))
    for cell in range(len(c.centers)):
        joined = moved & (labels == cell)
        if len(points := np.flatnonzero(joined.any(axis=0))):
            gaps = distances_to_set(operator, points, np.flatnonzero(c.labels == cell))
            strays = np.maximum(strays, (joined[:, points] * gaps).max(axis=1))
    shifts = [hausdorff_of(X, c.centers, draw.centers) for draw in draws]
    center_shift, cell_shift = (operator.unit.number(float(np.mean(values))) for values in (shifts, strays))
    return StabilityAt(
        k, center_shift, cell_shift, float(np.mean(changes)), c, 1 - moved.mean(axis=0), _rivals(c, draws)
    )


def stability(
    X: Any,
    n_clusters: int | Iterable[int],
    *,
    p: float = 2,
    n_resamples: int = 20,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Stability:
    """Resample the space, learn its metric again, recluster, and report how far centres and cells move.

    Parameters
    ----------
    n_clusters
        One number, or several to choose among.
    n_resamples
        The number of bootstrap samples.
    executor
        Where to run them. The result does not depend on it.

    Examples
    --------
    >>> import numpy as np, mmspace as mm
    >>> x = np.random.default_rng(0).normal(size=(90, 2)) + 20 * np.eye(3, 2).repeat(30, axis=0)
    >>> s = mm.stability(x, range(2, 6), rng=0)
    >>> s.n_clusters, s.is_unique, s.by_k[4].instability > 0.1
    (3, True, True)
    """
    X, p = as_space("X", X), check_number("p", p, 1)
    ks = sorted(
        {
            check_integer("n_clusters", k)
            for k in (n_clusters if isinstance(n_clusters, Iterable) else [n_clusters])
        }
    )
    if not ks:
        raise ValueError("n_clusters is empty; give at least one number.")
    first, *seeds = task_seeds(rng, 1 + check_integer("n_resamples", n_resamples))
    tasks = {f"resample {r}": (X, ks, p, seed) for r, seed in enumerate(seeds)}
    draws = run_tasks(_redraw, tasks, executor, "stability", progress, threaded=len(X) > 300).values()
    by_k = {k: _summarise(X, k, p, list(found), first) for k, found in zip(ks, zip(*draws))}
    least, n = min(level.instability for level in by_k.values()), np.count_nonzero(X.weights)
    stable = [level for k, level in by_k.items() if level.instability <= least + 0.4 * (k / n) ** 0.5]
    best = max(stable, key=lambda level: len(level.clustering.centers))
    return Stability(**vars(best), by_k=by_k)
