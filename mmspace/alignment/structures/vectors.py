"""Vectors in many dimensions, by their inner products.

Their distances are all much alike, and two models of one vocabulary stretch different directions. So both sets are
half whitened, and a plan is summed up by the cross-covariance that it induces, as in VecMap (Artetxe, Labaka and
Agirre, 2018).
"""

from functools import cached_property

import numpy as np

from mmspace._runtime.threads import parallel_map, spans, threaded_product
from mmspace._runtime.types import Array
from mmspace.alignment.side import Side, Subset
from mmspace.alignment.statistics import order_statistics
from mmspace.alignment.structures.base import (
    Candidate,
    Features,
    Level,
    Opening,
    Stage,
    Step,
    Structure,
)

FEWEST_DIMENSIONS = 16
"""In fewer dimensions, distances tell more than directions do."""

_LEVEL = 4096
"""The most points a side that the search holds."""
_CLOSEST, _CROWD = 10, 100
"""So many of a point's neighbours are its closest, and the crowd lies at so many."""
_FIRST_RANK, _DESCRIBING_RANK, _LAST_RANK = 160, 192, 256
"""The most principal axes in the opening, in the points' descriptions, and in the last step."""
_MOMENTUM = 0.7
"""The share of its last change by which the cross-covariance is extrapolated."""
_DESCRIPTION_WEIGHT = 6
"""How sharp the first scores are."""
_PAIR_WEIGHT = 10
"""In the cross-covariance, a known pair counts as so many points of the plan."""
_WHITENING, _REWEIGHTING = 1 / 3, 0.35
"""An axis is divided by its variance, and multiplied by the two sides' agreement along it, to these powers."""
_POINTS_PER_AXIS = 6
"""With fewer points than this for each axis, a linear map could fit any plan."""


def _unit(rows: Array) -> Array:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-20))


def _principal(side: Side, subset: Subset) -> tuple[Array, Array]:
    """The points' directions on the principal axes of a subset of them, and the axes' variances.

    Directions are taken from the mean, unless the points are all of one length and so are directions already.
    """
    assert side.vectors is not None
    lengths = np.linalg.norm(side.vectors, axis=1)
    are_directions = np.ptp(lengths) < 1e-3 * lengths.max() and len(subset.points) == len(side)
    origin = 0 if are_directions else subset.masses @ side.vectors[subset.points]
    rows = _unit((side.vectors - origin).astype(np.float32))
    weighted = rows[subset.points] * np.sqrt(subset.masses, dtype=np.float32)[:, None]
    wide = len(weighted) < rows.shape[1]
    variances, axes = np.linalg.eigh(weighted @ weighted.T if wide else weighted.T @ weighted)
    count = min(max(int((variances > 1e-5 * variances[-1]).sum()), 1), _LAST_RANK)
    variances, axes = np.maximum(variances[::-1][:count], 1e-20), axes[:, ::-1][:, :count]
    return threaded_product(rows, weighted.T @ axes / np.sqrt(variances) if wide else axes), variances


def _half_whitened(rows: Array, variances: Array) -> Array:
    return _unit(rows / variances**_WHITENING)


def _standing_out(side: Side) -> Subset:
    """The points whose closest neighbours stand out most from the crowd. A like space would choose many of the same.

    Two samples at random would share few points. Density alone would pick a few large clumps, such as a vocabulary's
    names, within which points are hard to tell apart.
    """
    if len(side) <= _LEVEL:
        return side.everyone
    coordinates = _half_whitened(*_principal(side, side.everyone))
    others = coordinates[:: -(-len(side) // (8 * _LEVEL))].T

    def contrast(rows: slice) -> Array:
        cosines = -np.sort(np.partition(-coordinates[rows] @ others, _CROWD)[:, : _CROWD + 1])
        return cosines[:, 1 : _CLOSEST + 1].mean(axis=1) - cosines[:, -1]

    points = np.sort(np.argsort(np.concatenate(parallel_map(contrast, spans(len(side), 128))))[-_LEVEL:])
    return Subset(points, side.masses[points] / side.masses[points].sum())


class Vectors(Structure):
    may_overfit = True
    sweeps = 1
    last_slack = 0.05

    def __init__(self, x: Side, y: Side, pairs: Array) -> None:
        super().__init__(x, y, partial=False)
        self.level, self._pairs = Level(_standing_out(x), _standing_out(y)), pairs
        self._principal = parallel_map(lambda k: _principal((x, y)[k], self.level[k]), (0, 1))
        self.coordinates = [_half_whitened(*principal) for principal in self._principal]
        self._most = min(
            *(rows.shape[1] for rows in self.coordinates), max(min(len(x), len(y)) // _POINTS_PER_AXIS, 1)
        )
        self.last_step = self._at(_LAST_RANK, 0.3)

    def _at(self, rank: int, temperature: float, likeness: float = 0.0) -> Step:
        # The cosine of two unrelated directions is about 1 / sqrt(rank).
        rank = min(rank, self._most)
        return Step(2 * temperature / rank**0.5, likeness=likeness, rank=rank)

    def openings(self) -> list[Opening]:
        start = Features.joined([(_DESCRIPTION_WEIGHT, self._descriptions)])
        steps = [self._at(_FIRST_RANK, 0.55, likeness) for likeness in np.linspace(3, 1.5, 30)]
        return [
            Opening(
                [start], Stage(self.level, [*steps, self._at(_FIRST_RANK, 0.4)], survivors=1, settled=0.45)
            )
        ]

    def stages(self) -> list[Stage]:
        return [Stage(self.level, [self.last_step], survivors=1)]

    @cached_property
    def _descriptions(self) -> Features:
        rank = min(_DESCRIBING_RANK, *(len(variances) for _, variances in self._principal))

        def describe(principal: tuple[Array, Array], subset: Subset) -> Array:
            rows = _unit(principal[0][subset.points, :rank] / np.sqrt(principal[1][:rank]))
            return order_statistics(threaded_product(-rows, rows.T), subset.masses)

        return Features(*map(describe, self._principal, self.level))

    def descriptions(self, level: Level) -> Features:
        return self._descriptions

    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Features:
        x, y = (coordinates[:, : step.rank] for coordinates in self.coordinates)
        held = candidate.level
        i, j = self._pairs.T
        cross = (
            x[held.x.points].T @ threaded_product(candidate.plan, y[held.y.points])
            + x[i].T @ y[j] / len(held.x.points) * _PAIR_WEIGHT
        )
        cross /= np.linalg.norm(cross) or 1
        if step.likeness:  # The plan creeps out of its first blur in a steady direction.
            before = candidate.memory[0] if candidate.memory else cross
            candidate.memory[:] = [cross]
            cross = cross + _MOMENTUM * (cross - before)
        left, agreement, right = np.linalg.svd(cross)
        weights = (agreement / (agreement[0] or 1)) ** _REWEIGHTING
        return Features(
            _unit(x[level.x.points] @ (left * weights)), _unit(y[level.y.points] @ (right.T * weights))
        )

    def positions(self, points: Array) -> Array:
        return self.coordinates[1][points, :16]
