"""Diffusion on a neighbour graph, with the local scaling of Zelnik-Manor and Perona (2004)."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.rows import Rows
from mmspace._runtime.types import Array
from mmspace.kernels.spectrum import graph_eigenpairs
from mmspace.metrics.operators.diffusion_operator import (
    MOST_AUTOMATIC,
    REPEATED,
    DiffusionOperator,
    Solution,
    automatic_count,
    gains,
    whole_eigenspaces,
)
from mmspace.neighbours.finders import Finder
from mmspace.neighbours.graphs import MOST_TIED, NEAR_TIE, SPARE_FOR_TIES, neighbours, own_table
from mmspace.neighbours.survey import Skeleton
from mmspace.paths.graph import Links

if TYPE_CHECKING:
    from mmspace.metrics.diffusion import Diffusion


class _Regime(NamedTuple):
    """The kernel for samples of an intrinsic dimension below `dimension`. benchmarks/estimator.py scores it."""

    dimension: float
    most_neighbours: int
    """The default grows as the root of n up to this, since large samples have wider gaps by chance."""
    width: float
    """The Gaussian's width, in distances to a near neighbour."""
    shyness: float
    """A point whose width is over the median has its weights lowered by the ratio, to this power."""


NEIGHBOURS = 20
"""The default number of neighbours, on a sample that is neither small nor large."""
# On a curve the density is mostly chance. On a surface its valleys part clusters, and the points that stray into them
# must carry little. In many dimensions it cannot be told at all.
_REGIMES = _Regime(1.2, 64, 1.5, 0), _Regime(2.75, 40, 0.8, 4), _Regime(math.inf, NEIGHBOURS, 1.5, 0)
_NEAR_RANK = 5
"""The least rank of the neighbour whose distance sets a point's width."""
_RANK_OFFSET = 2
"""The weight of the r-th neighbour is divided by r plus this."""
_NEGLIGIBLE = 1e-8
"""Smaller weights are dropped."""
_LEAST_RATIO = 0.25
"""Shyness stops at this ratio, which keeps the degrees within a few decades of each other."""

_MOST_SLOW = 512
"""The most eigenvectors that are computed in search of the end of the bottlenecks."""
_BOTTLENECK = 6.0
"""A rate of decay this many times the one before shows a bottleneck. On a uniform shape, the ratio is at most 4."""
_SHAPE_DECAY, _CLUSTER_DECAY = 0.4, 1.25
"""At the default time, the slowest motion within clusters has decayed by exp(-this); the second is for `n_clusters`."""
_MOST_DECAY = 6.0
"""A wide bottleneck raises `_CLUSTER_DECAY` up to this."""
SPARE_COMPONENTS = 8
"""The eigenvectors that are kept beyond `n_clusters`."""
_INTERPOLATED = 5
"""A new point is interpolated among this many of its nearest."""


class GraphDiffusion(DiffusionOperator):
    """The diffusion of the kernel that `Diffusion` documents under `n_neighbors`."""

    def _solve(self) -> Solution:
        metric, finder = self._metric, self._nodes.finder
        skeleton = Skeleton.of(finder)
        regime = next(regime for regime in _REGIMES if skeleton.dimension <= regime.dimension)
        k = metric.n_neighbors or _default_neighbours(len(skeleton.kept), regime)
        masses = (
            None if metric.masses is None else np.bincount(self._nodes.of_point, np.asarray(metric.masses))
        )
        weights = _weights(skeleton.finder, k, regime, None if masses is None else skeleton.counts(masses))
        usual = metric.n_clusters + SPARE_COMPONENTS if metric.n_clusters else MOST_AUTOMATIC
        values, vectors = _eigenpairs(weights, usual, is_automatic=not metric.n_clusters)
        t = _default_time(values, metric.n_clusters) if metric.t is None else metric.t
        if metric.n_components:
            wanted = metric.n_components
        elif metric.n_clusters:
            wanted = usual
        else:
            wanted = automatic_count(values, t, max(len(values) - 2, MOST_AUTOMATIC))
        if wanted >= len(values) and len(values) < len(vectors):
            values, vectors = _eigenpairs(weights, wanted, is_automatic=False)
        kept = whole_eigenspaces(values, wanted, t)
        on_skeleton = _normalised(vectors[:, :kept], weights.sum(axis=1), metric) * values[:kept] ** t
        place = partial(_interpolate, skeleton.finder, on_skeleton)
        coordinates = np.empty((len(finder), kept))
        coordinates[skeleton.kept] = on_skeleton
        replicates = np.delete(np.arange(len(finder)), skeleton.kept)
        if len(replicates):
            coordinates[replicates] = place(finder.members[replicates])
        return Solution(
            self._space(coordinates), place, replace(metric, t=t, n_components=wanted, n_neighbors=k)
        )


def _normalised(vectors: Array, degrees: Array, metric: Diffusion) -> Array:
    if metric.normalization:
        return vectors * gains(metric, np.ones(len(vectors)), degrees)[:, None]
    phi = vectors / np.sqrt(degrees)[:, None]
    return phi / np.sqrt((phi**2).mean(axis=0))


def _interpolate(finder: Finder, coordinates: Array, queries: Rows) -> Array:
    """Shepard's interpolation among the nearest members, with Franke and Little's continuous weights."""
    distances, positions = finder.nearest(queries, _INTERPOLATED + 1)
    closeness = np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0)
    weights = (closeness - closeness[:, -1:]) ** 2
    weights[weights[:, 0] == 0] = 1  # They all tie.
    total = sum(weight[:, None] * coordinates[column] for weight, column in zip(weights.T, positions.T))
    return total / weights.sum(axis=1, keepdims=True)


def _default_neighbours(n: int, regime: _Regime) -> int:
    return max(min(max(math.isqrt(n), NEIGHBOURS), regime.most_neighbours, n // 6), _NEAR_RANK)


def _weights(finder: Finder, k: int, regime: _Regime, counts: Array | None) -> sparse.csr_array:
    """The lazy walk's kernel on the graph of k neighbours. Each member stands for its `counts` of points, if given.

    In few dimensions the Gaussian parts near neighbours from far ones. In many, their distances hardly differ, and
    their ranks do that.
    """
    n, k = len(finder), min(k, len(finder) - 1)
    if not k:
        return sparse.csr_array(np.ones((1, 1)))
    table = own_table(finder, k + 1 + SPARE_FOR_TIES)
    links = neighbours(finder, finder.members, k + 1, table=table, tie=NEAR_TIE, most=k + MOST_TIED)
    links = links.where(links.targets != links.owners)
    owners = links.owners
    widths = regime.width * table.distances[:, min(max(k // 4, _NEAR_RANK), k)]
    widths = np.maximum(widths, np.finfo(float).tiny)
    if (
        counts is not None
    ):  # A point with more copies than it has neighbours is no stray, however far it lies.
        widths = np.where(counts > k, np.minimum(widths, np.median(widths)), widths)
    with np.errstate(over="ignore", under="ignore"):
        values = np.exp(-((links.lengths / widths[owners]) ** 2)) * _by_rank(links, k)
        values[values < _NEGLIGIBLE] = 0
        values *= (np.clip(np.median(widths) / widths, _LEAST_RATIO, 1) ** regime.shyness)[owners]
    weights = sparse.csr_array((values, links.targets.astype(np.int64), links.starts), shape=(n, n))
    weights = weights + weights.T
    if counts is not None:
        scale, among_copies = sparse.diags_array(counts), counts * np.maximum(counts - 1, 0) / _RANK_OFFSET
        weights = scale @ weights @ scale + sparse.diags_array(among_copies)
    weights.eliminate_zeros()
    return sparse.csr_array(weights + sparse.diags_array(weights.sum(axis=1)))


def _by_rank(links: Links, k: int) -> Array:
    """The weight for each link's rank in its row. Links that tie take the lowest, and share the last places."""
    places, firsts = np.arange(len(links.lengths)), links.starts[links.owners]
    fresh = places == firsts
    fresh[1:] |= links.lengths[1:] > links.lengths[:-1] * (1 + NEAR_TIE)
    ties = np.cumsum(fresh) - 1
    nearer = places[fresh][ties] - firsts
    return np.clip((k - nearer) / np.bincount(ties)[ties], 0, 1) / (nearer + 1 + _RANK_OFFSET)


def _eigenpairs(weights: sparse.csr_array, count: int, *, is_automatic: bool) -> tuple[Array, Array]:
    """More than `count` eigenpairs. If `is_automatic`, they go on past those that only tell clusters apart.

    On a curve of n points, which mixes slowest of all shapes, eigenvector m decays faster than ``(m / n)^2 / 2``.
    """
    while True:
        values, vectors = graph_eigenpairs(weights, count + 1)
        is_slow = 1 - values[-1] < (count / len(vectors)) ** 2 / 2 and count < len(vectors) / _NEAR_RANK
        if not (is_automatic and is_slow and count < _MOST_SLOW):
            return np.maximum(values, 0), vectors
        count *= 4


def _default_time(values: Array, n_clusters: int | None) -> float:
    """The time at which motion within the clusters starts to fade, while that between them has not."""
    rates = -np.log(np.maximum(values, REPEATED))
    moving = np.flatnonzero(rates > REPEATED)
    if not len(moving):
        return 1.0
    if n_clusters:
        first = np.clip(n_clusters, moving[0], moving[-1])
        # Past a bottleneck there is time for each cluster to shrink to a point, so that a small one stands out too.
        room = rates[first] / max(_BOTTLENECK * rates[first - 1], REPEATED) if first == n_clusters else 1
        return float(np.clip(_CLUSTER_DECAY * room**0.5, _CLUSTER_DECAY, _MOST_DECAY) / rates[first])
    after_gaps = moving[rates[moving] > _BOTTLENECK * rates[moving - 1]]
    return _SHAPE_DECAY / float(rates[after_gaps.max(initial=moving[0])])
