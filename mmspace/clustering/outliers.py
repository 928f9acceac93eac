"""Which points a clustering leaves out.

A point is left out when it is farther than some *reach* from every centre. A rule says which points the first centres
are fitted to, and what the reach is once there are centres. The first choice goes by *isolation*, the radius at which
the ball around a point holds more than a tiny mass, so it cannot be swayed by a centre that sits on an outlier.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import TIE, Array
from mmspace.clustering.cells import MASS_ROUNDING, weighted_quantile
from mmspace.metrics.base import Operator
from mmspace.metrics.operators.forms import GraphForm
from mmspace.metrics.points.copies import Distinct
from mmspace.metrics.queries.sets import distances_to_set, graph_form
from mmspace.space import MetricMeasureSpace

_TINY = 0.03
"""A group with more of the mass than this, or than a quarter of an average cluster, is never made of outliers."""
FAR = 3.0
"""How many times the usual distance is far."""
_DRAWS, _MOST_FOR_DRAWS = 24, 100
"""In a small sample, trimming has many local optima, so it also starts from centres drawn at random."""
_FEWEST_LANDMARKS, _MOST_LANDMARKS, _LANDMARKS_IN_A_BALL = 384, 4096, 8
"""Isolation is measured on enough landmarks to put so many in a ball of the given mass, within these limits."""
_BULK_QUANTILE, _USUAL_QUANTILE = 0.75, 0.9
"""The quantile of the spacings that marks out the bulk, and the quantile that counts as the usual distance."""


class Rule(Protocol):
    cores: list[Array]
    """Masks of the points that first centres are fitted to. Each begins one search."""

    def reach(self, distances: Array) -> float:
        """How far a member can be from its centre, given each point's distance to the nearest."""


def _through_cells(form: GraphForm, landmarks: Array) -> Callable[[slice], Array]:
    """Rows of distances among landmarks, along paths that visit the landmark of each cell that they cross.

    This is Mehlhorn's graph of Voronoi cells. It takes one search of the whole graph, where exact rows take one each.
    """
    links, nodes = form.graph, form.nodes[landmarks]
    graph = sparse.csr_array(
        (links.lengths, links.targets.astype(np.int32), links.starts.astype(np.int32)),
        shape=(links.size, links.size),
    )
    depths, _, sources = dijkstra(graph, indices=nodes, min_only=True, return_predecessors=True)
    cell_of = np.zeros(links.size, dtype=np.int64)
    cell_of[nodes] = np.arange(len(nodes))
    cells = cell_of[sources]
    edges = graph.tocoo()
    shortest = np.full((len(nodes), len(nodes)), np.inf)
    np.minimum.at(
        shortest, (cells[edges.row], cells[edges.col]), depths[edges.row] + edges.data + depths[edges.col]
    )
    joined = np.nonzero(np.isfinite(shortest))
    quotient = sparse.csr_array((shortest[joined], joined), shape=shortest.shape)
    return lambda rows: dijkstra(quotient, indices=np.arange(rows.start, rows.stop)) ** form.power


class Isolation(NamedTuple):
    """For each point, the radius of the least ball that holds more than some mass, and a positive stand-in for it.

    `spacings` differ from `radii` at points that have the mass alone, where they are the distance to the next point.
    """

    radii: Array
    spacings: Array

    @classmethod
    def of(cls, operator: Operator, distinct: Distinct, weights: Array, mass: float) -> Isolation:
        """Exact on a few hundred points. More are moved to the nearest of some landmarks, which are drawn by mass."""
        landmarks = distinct.points
        count = min(max(_FEWEST_LANDMARKS, math.ceil(_LANDMARKS_IN_A_BALL / mass)), _MOST_LANDMARKS)
        form = None
        if len(landmarks) > count:
            levels = (np.arange(count) + 0.5) / count * distinct.masses.sum()
            landmarks = landmarks[np.unique(np.searchsorted(np.cumsum(distinct.masses), levels))]
            form = graph_form(operator)
        rows_of = (
            _through_cells(form, landmarks)
            if form
            else lambda rows: operator.block(landmarks[rows], landmarks)
        )
        cells, depths = operator.nearest(landmarks)
        masses = np.bincount(cells, weights, len(landmarks))
        radii, gaps = np.empty(len(landmarks)), np.empty(len(landmarks))
        for rows in row_spans(len(landmarks), len(landmarks), 2**20):
            block = rows_of(rows)
            order = np.argsort(block, axis=1)
            block = np.take_along_axis(block, order, axis=1)
            enough = np.cumsum(masses[order], axis=1) > mass * (1 + MASS_ROUNDING)
            radii[rows] = block[np.arange(len(block)), enough.argmax(axis=1)]
            gaps[rows] = block[:, min(1, len(landmarks) - 1)]
        radii = np.maximum(radii[cells], depths)
        return cls(radii, np.where(radii > 0, radii, gaps[cells]))


class Trimmed:
    """The farthest share of the mass is left out: the trimmed k-means of Cuesta-Albertos, Gordaliza and Matrán."""

    def __init__(self, X: MetricMeasureSpace, k: int, share: float, given: Sequence[Array]) -> None:
        self._weights, self._kept = X.weights, 1 - share
        distinct = Distinct.of(X.operator, X.weights, massless=False)
        radii = Isolation.of(X.operator, distinct, X.weights, min(share, self._kept / (2 * k))).radii
        rng = np.random.default_rng(0)
        n = len(distinct.points)
        drawn = [rng.permutation(distinct.points)[:k] for _ in range(_DRAWS if n <= _MOST_FOR_DRAWS else 0)]
        from_centers = [X.operator.nearest(centers)[1] for centers in (*given, *drawn)]
        cores = [distances <= self.reach(distances) for distances in (radii, *from_centers)]
        self.cores = list({core.tobytes(): core for core in cores}.values())

    def reach(self, distances: Array) -> float:
        return weighted_quantile(distances, self._weights, self._kept) * (1 + TIE)


class Isolated:
    """Points and tiny groups are left out if they are far both from any real mass and from every centre."""

    def __init__(self, X: MetricMeasureSpace, k: int) -> None:
        operator, weights = X.operator, X.weights
        distinct = Distinct.of(operator, weights, massless=False)
        # In a small sample, one point alone is a tiny group.
        tiny = min(max(min(_TINY, 1 / (4 * k)), float(distinct.masses.min())), 1 / (2 * k))
        radii, spacings = Isolation.of(operator, distinct, weights, tiny)
        # A quartile withstands many outliers. A higher quantile of the rest then allows for sparser clusters.
        bulk = spacings <= FAR * weighted_quantile(spacings, weights, _BULK_QUANTILE) * (1 + TIE)
        self._spacing = weighted_quantile(spacings[bulk], weights[bulk], _USUAL_QUANTILE)
        core = radii <= FAR * self._spacing * (1 + TIE)
        if not core.all():
            # A sparse group that is much farther from the rest than its points are from each other is a cluster.
            rest = np.flatnonzero(~core)
            gaps = distances_to_set(operator, rest, np.flatnonzero(core & (weights > 0)))
            core[rest] = FAR * radii[rest] < gaps
        self.cores = [core]
        self._weights = weights * core

    def reach(self, distances: Array) -> float:
        usual = max(weighted_quantile(distances, self._weights, _USUAL_QUANTILE), self._spacing)
        return max(FAR * usual, float(distances[self._weights > 0].max()) + self._spacing) * (1 + TIE)


def rule_for(outliers: object, X: MetricMeasureSpace, k: int, given: Sequence[Array]) -> Rule | None:
    """The rule that the argument `outliers` asks for, if any."""
    if isinstance(outliers, str) and outliers == "auto":
        return Isolated(X, k)
    if isinstance(outliers, bool) or not isinstance(outliers, numbers.Real) or not 0 <= float(outliers) < 1:
        raise ValueError(
            f"outliers must be 'auto', or a share of the mass from 0 to below 1; got {outliers!r}."
        )
    return Trimmed(X, k, float(outliers), given) if outliers else None
