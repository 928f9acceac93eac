"""What the user knows, as scores for the search.

A known pair, or the points of one label, is a landmark on both sides, so the distances to it describe the points.
Shared features describe them directly. Each column counts by how well it agrees under the last plan.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.known import Known
from mmspace.alignment.side import Side, Subset, thinned
from mmspace.alignment.statistics import standardised
from mmspace.alignment.structures.base import Candidate, Features, Level

FORBIDDEN = -1e4
"""The score of a pair that goes against labels or known pairs, below the best of its row."""

_MOST_LANDMARKS = 48
"""Of more known pairs and labels than this, an evenly spaced few serve as landmarks."""
_MEMBERS = 16
"""The points that stand for a label."""

_FIRST_COST = 0.3
"""What a standardised column is taken to cost before there is a plan. Between unrelated points it costs 2."""

_LEAST_FOR_PAIRS, _LEAST_FOR_LABELS, _LEAST_FOR_FEATURES = 0.05, 0.5, 1e-3
"""The least cost at which a column is believed. The points of one label lie differently on the two sides."""
_SURPRISING_COST = 0.1
"""A mean cost of this much on one kind of hint doubles a candidate's misfit."""
_IMBALANCE = 0.15
"""The total variation, between the masses of the landmarks' cells on the two sides, from which they are evened out."""
_FARTHEST = 4
"""Distances to landmarks are capped at this many times their median."""


class _Columns(NamedTuple):
    features: Features
    least: Array | float
    most: int
    """The columns say much the same, so together they count as this many at most."""


class Hints:
    """Known pairs, labels and features, on the points of two sides."""

    def __init__(self, known: Known, x: Side, y: Side) -> None:
        self.partial, self._sides = known.partial, (x, y)
        self.pairs = known.positions(x, y)
        self.labels = known.labels and (known.labels[0][x.points], known.labels[1][y.points])
        self.proportions_may_differ = known.partial or bool(self.labels)
        self._landmarks = self._to_landmarks()
        self._features = known.features and _pooled(
            known.features[0][x.points], known.features[1][y.points], x, y
        )

    @property
    def say_something(self) -> bool:
        return bool(self._landmarks or self._features)

    def _to_landmarks(self) -> tuple[Features, Array] | None:
        """The distances to the landmarks, and the least cost at which each is believed."""
        groups = [[Subset(np.array([point]), np.ones(1)) for point in pair] for pair in self.pairs]
        for label in np.intersect1d(*self.labels) if self.labels else ():
            if label >= 0:
                groups.append(
                    [_members(side, codes == label) for side, codes in zip(self._sides, self.labels or ())]
                )
        if not groups:
            return None

        def mean_distances(side: Side, subsets: tuple[Subset, ...]) -> Array:
            points, masses = map(np.concatenate, zip(*subsets))
            starts = np.cumsum([0, *(len(subset.points) for subset in subsets[:-1])])
            means = np.add.reduceat(masses[:, None] * side.distances(points, side.everyone.points), starts).T
            # Far outliers would take all of a column's variance.
            return np.minimum(means, _FARTHEST * np.median(means) or np.inf)

        kept = slice(None, None, -(-len(groups) // _MOST_LANDMARKS))
        least = np.where(np.arange(len(groups)) < len(self.pairs), _LEAST_FOR_PAIRS, _LEAST_FOR_LABELS)
        return Features(*map(mean_distances, self._sides, zip(*groups[kept]))), least[kept]

    def rebalanced(self) -> tuple[Side, Side] | None:
        """The sides, reweighted so that each landmark's Voronoi cell has one mass in both. None if it nearly has."""
        if not self._landmarks:
            return None
        distances = self._landmarks[0]
        cells = [table.argmin(axis=1) for table in distances]
        shares = np.array(
            [np.bincount(c, s.masses, distances.x.shape[1]) for c, s in zip(cells, self._sides)]
        )
        if np.abs(shares[0] - shares[1]).sum() / 2 < _IMBALANCE:
            return None
        # A cell that one side lacks keeps its mass.
        common = np.where(shares.min(axis=0) > 0, np.sqrt(shares.prod(axis=0)), shares.max(axis=0))
        x, y = (s.reweighted(s.masses * common[c] / own[c]) for s, c, own in zip(self._sides, cells, shares))
        return x, y

    def _columns(self, level: Level, candidate: Candidate | None) -> list[_Columns]:
        kinds = []
        if self._landmarks:
            # Standardised on the points that the plan pairs, the columns agree even where proportions differ.
            held = candidate.level if candidate else level
            distances, least = self._landmarks
            masses = candidate.marginals if candidate else (level.x.masses, level.y.masses)
            x, y = (
                standardised(distances[k][level[k].points], masses[k], distances[k][held[k].points])
                for k in (0, 1)
            )
            kinds.append(_Columns(Features(x.astype(np.float32), y.astype(np.float32)), least, most=2))
        if self._features:
            on_level = Features(self._features.x[level.x.points], self._features.y[level.y.points])
            kinds.append(_Columns(on_level, _LEAST_FOR_FEATURES, most=16))
        return kinds

    def features(self, level: Level, before: Candidate | None) -> list[tuple[float | Array, Features]]:
        """Weighted features whose cost is minus a log-likelihood."""
        kinds = self._columns(level, before)
        costs = self._costs(before) if before else [np.array(_FIRST_COST)] * len(kinds)
        return [
            (min(1.0, most / columns.x.shape[1]) / (2 * np.maximum(cost, least)), columns)
            for (columns, least, most), cost in zip(kinds, costs)
        ]

    def _costs(self, candidate: Candidate) -> list[Array]:
        return [
            kind.features.column_costs(candidate.plan) for kind in self._columns(candidate.level, candidate)
        ]

    def surprise(self, candidate: Candidate) -> float:
        """A factor that grows from 1 as a plan goes against the hints."""
        return float(np.prod([1 + np.mean(costs) / _SURPRISING_COST for costs in self._costs(candidate)]))

    def allow(self, f: Array) -> bool:
        """Whether a map of all the points keeps the known pairs and the labels."""
        if len(f) != len(self._sides[0]):
            return not (self.labels or len(self.pairs))
        own, other = (self.labels[0], self.labels[1][f]) if self.labels else (f, f)
        return bool(
            (f[self.pairs[:, 0]] == self.pairs[:, 1]).all()
            and ((own == other) | (own < 0) | (other < 0)).all()
        )

    def keep_labels(
        self, scores: Array, rows: Array, cols: Array, penalty: float = FORBIDDEN, side: int = 0
    ) -> None:
        """Add `penalty` where labels differ.

        The rows are points of space `side`. A point that would have no partner left is not held to its label.
        """
        if self.labels:
            own, other = self.labels[side][rows], self.labels[1 - side][cols]
            own = np.where(np.isin(own, other) | (other.min() < 0), own, -1)
            for strip in row_spans(*scores.shape):
                differ = (own[strip, None] != other) & (own[strip, None] >= 0) & (other >= 0)
                np.add(scores[strip], penalty, out=scores[strip], where=differ)

    def keep_pairs(self, scores: Array, rows: Array, cols: Array) -> None:
        """Raise each known pair far above the rest of its row."""
        if len(self.pairs):
            i, j = (
                _places(points, self.pairs[:, k], len(self._sides[k]))
                for k, points in enumerate((rows, cols))
            )
            i, j = i[(i >= 0) & (j >= 0)], j[(i >= 0) & (j >= 0)]
            scores[i, j] = scores[i].max(axis=1) - FORBIDDEN


def _places(points: Array, wanted: Array, size: int) -> Array:
    places = np.full(size, -1)
    places[points] = np.arange(len(points))
    return places[wanted]


def _members(side: Side, mask: Array) -> Subset:
    points = side.order[mask[side.order]]
    return thinned(Subset(points, side.masses[points] / side.masses[points].sum()), _MEMBERS)


def _pooled(first: Array, second: Array, x: Side, y: Side) -> Features:
    """Standardised over both spaces together, so that neither a column's unit nor its origin matters."""
    pooled = np.vstack([first, second])
    pooled -= np.median(pooled, axis=0)
    pooled = standardised(pooled / (np.abs(pooled).max(axis=0) + 1e-300), np.append(x.masses, y.masses))
    return Features(*np.split(pooled.astype(np.float32), [len(first)]))
