"""The default of `FrechetKMeans`: which metric to learn, and from which points.

No one metric serves. In few dimensions, Fermat's follows clusters of any shape up to the narrowest gap, but it
cannot cut where two touch. Diffusion can, and it alone withstands the noise of many dimensions. So each that may serve
is tried without the outliers, and the clustering with the least normalised cut is kept.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import Array
from mmspace.clustering.outliers import Isolated
from mmspace.clustering.solve import Clustering
from mmspace.metrics.diffusion import Diffusion
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.operators.diffusion_graph import NEIGHBOURS, SPARE_COMPONENTS
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.finders import Finder
from mmspace.neighbours.graphs import MOST_TIED, NEAR_TIE, neighbours, own_table
from mmspace.neighbours.survey import Skeleton
from mmspace.paths.graph import undirected
from mmspace.space import MetricMeasureSpace, relearned

_FERMAT = Fermat(alpha=8, rooted=True, n_neighbors=12, connect=True)
_FERMAT_DIMENSION = 4.0
"""Above this intrinsic dimension, the gaps between points are as wide as those between clusters."""
_FEWEST_TO_DIFFUSE, _FEWEST_NEIGHBOURS = 32, 5
"""The fewest points on which a diffusion is tried, and the fewest neighbours in its graph."""
_MOST_TO_TRY_BOTH = 400_000
"""Points times eigenvectors. In few dimensions, more would take far longer than Fermat's metric does."""

_EVEN = 0.7
"""Masses are even if their effective number is this share of the points. If not, as after rounding, they hold the
density, and a diffusion that sees them is tried too."""

_MUTUAL = 7
"""The neighbours in the graph that judges clusterings."""
_CRUMB = 0.1
"""A cluster with less than this share of the mean number of edges has to be isolated to count as clean."""
_GROUP, _GROUP_SPARSITY = 3, 16
"""So many points, at most so many times as sparse as the bulk, may be a cluster however far they lie."""
_GROUP_MARGIN = 0.02
"""Such groups get centres only if that lowers the normalised cut by this much."""

type Cluster = Callable[[MetricMeasureSpace], Clustering]


class Fit(NamedTuple):
    """A clustering of the points of a space at `rows`. Those of them that have no mass in it were set aside."""

    rows: Array
    clustering: Clustering

    @property
    def kept(self) -> Array:
        return self.rows[self.clustering.X.weights > 0]


def default_fit(X: MetricMeasureSpace, k: int, cluster: Cluster) -> Fit:
    """The best of the candidates, for a Euclidean space whose points all have mass."""
    distinct = finder_of(X.operator, X.operator.copies().first)
    skeleton = Skeleton.of(distinct)
    counts = skeleton.counts(X.operator.copies().total(X.weights))
    is_even = counts.mean() ** 2 >= _EVEN * (counts**2).mean()
    candidates = _candidates(X, k, skeleton, is_even=is_even)
    if len(candidates) == 1:
        return candidates[0].fit(cluster)
    judge = _Judge(skeleton.finder, candidates[0].kept, np.ones(len(counts)) if is_even else counts)
    best, least = None, np.inf
    for candidate in candidates:
        if candidate.margin < least:
            fit = candidate.fit(cluster)
            if (cut := judge.normalised_cut(fit, k) + candidate.margin) < least:
                best, least = fit, cut
    assert best
    return best


class _Candidate(NamedTuple):
    X: MetricMeasureSpace
    """The points under the metric, or under the Euclidean one if `diffusion` is still to be learned."""
    kept: Array
    """A mask of the points that are not set aside."""
    margin: float
    """A penalty that is added to the candidate's normalised cut."""
    diffusion: Diffusion | None = None
    sees_masses: bool = False

    def fit(self, cluster: Cluster) -> Fit:
        X = self.X
        if self.diffusion is None:
            return Fit(np.arange(len(X)), cluster(X.with_weights(X.weights * self.kept)))
        rows = np.flatnonzero(self.kept)
        diffusion = replace(self.diffusion, masses=X.weights[rows]) if self.sees_masses else self.diffusion
        return Fit(rows, cluster(relearned(X, diffusion, rows, X.weights[rows])))


def _candidates(X: MetricMeasureSpace, k: int, skeleton: Skeleton, *, is_even: bool) -> list[_Candidate]:
    n = len(skeleton.kept)
    is_tiny = n < max(_FEWEST_TO_DIFFUSE, _GROUP * k)
    is_low = is_tiny or skeleton.dimension < _FERMAT_DIMENSION
    paths = relearned(X, _FERMAT, np.arange(len(X)), X.weights) if is_low else None
    choices = list(_points_to_keep(X, paths or X, k, skeleton))
    candidates = [_Candidate(paths, *choice) for choice in choices] if paths else []
    if not is_tiny and (not is_low or n * (k + SPARE_COMPONENTS) <= _MOST_TO_TRY_BOTH):
        count = max(min(NEIGHBOURS, n // (2 * k)), _FEWEST_NEIGHBOURS)
        diffusion = Diffusion(normalization="unit", n_neighbors=count, n_clusters=k)
        candidates += [_Candidate(X, *choice, diffusion) for choice in choices]
        if not is_even:
            candidates += [_Candidate(X, *choice, diffusion, sees_masses=True) for choice in choices]
    return sorted(candidates, key=lambda candidate: candidate.margin)


def _points_to_keep(
    X: MetricMeasureSpace, screened: MetricMeasureSpace, k: int, skeleton: Skeleton
) -> Iterator[tuple[Array, float]]:
    """The points that are not isolated in the space `screened`; and then those with the small, dense groups."""
    core = Isolated(screened, k).cores[0]
    if len(np.unique(X.operator.copies().inverse[core])) <= k:
        core = np.ones(len(X), dtype=bool)
    yield core, 0.0
    if len(far := np.flatnonzero(~core)):
        grouped = core.copy()
        reach = skeleton.usual_reach * _GROUP_SPARSITY ** (1 / max(skeleton.dimension, 2))
        grouped[far] = skeleton.finder.nearest(far, _GROUP).distances[:, -1] <= reach
        if grouped[far].any():
            yield grouped, _GROUP_MARGIN


class _Judge:
    """Scores clusterings on the graph of mutual neighbours. `core` is a mask of the points that are not isolated."""

    def __init__(self, skeleton: Finder, core: Array, counts: Array) -> None:
        table = own_table(skeleton, _MUTUAL + 2)
        links = neighbours(skeleton, skeleton.members, _MUTUAL + 1, table=table, tie=NEAR_TIE, most=MOST_TIED)
        graph = undirected(len(skeleton), links.owners, links.targets, links.lengths, mutual=True)
        self._core = core
        # A member with a count of c stands for c points, which are also each other's neighbours.
        heavy = np.flatnonzero(counts > 1)
        ends = np.hstack([[graph.owners, graph.targets], [heavy, heavy]])
        self._ends = skeleton.members[ends]
        self._weights = counts[ends[0]] * (counts[ends[1]] - (ends[0] == ends[1]))

    def normalised_cut(self, fit: Fit, k: int) -> float:
        """The sum over the clusters of the share of their edges that leave them (Shi and Malik 2000); 1 for none."""
        labels = np.full(len(self._core), -1)
        labels[fit.kept] = fit.clustering.labels[fit.clustering.X.weights > 0]
        ends = labels[self._ends]
        labelled = (ends >= 0).all(axis=0)
        (tails, heads), weights = ends[:, labelled], self._weights[labelled]
        edges, cut = np.bincount(tails, weights, k), np.bincount(tails, weights * (tails != heads), k)
        # Where a cluster thins out, a few points may have no mutual neighbours but each other. They are no cluster.
        is_crumb = (edges < _CRUMB * edges.mean()) & np.isin(np.arange(k), labels[self._core])
        cut[is_crumb] += 1
        return float(np.where(edges > 0, cut / np.maximum(edges, 1), 1).sum())
