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
_FIRST_RANK, _DESCRIBING_RANK, _LAST_RANK = 160, 192, 256
_MOMENTUM = 0.7
_POINTS_PER_AXIS = 6
"""With fewer points than this for each axis, a linear map could fit any plan."""


def _unit(rows: Array) -> Array:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-20))


def _principal(side: Side) -> tuple[Array, Array]:
    """The points' directions on their principal axes, and the axes' variances.

    Directions are taken from the mean, unless the points are all of one length and so are directions already.
    """
    assert side.vectors is not None
    lengths = np.linalg.norm(side.vectors, axis=1)
    origin = 0 if np.ptp(lengths) < 1e-3 * lengths.max() else side.masses @ side.vectors
    rows = _unit((side.vectors - origin).astype(np.float32))
    weighted = rows * np.sqrt(side.masses, dtype=np.float32)[:, None]
    wide = len(rows) < rows.shape[1]
    variances, axes = np.linalg.eigh(weighted @ weighted.T if wide else weighted.T @ weighted)
    count = min(max(int((variances > 1e-5 * variances[-1]).sum()), 1), _LAST_RANK)
    variances, axes = np.maximum(variances[::-1][:count], 1e-20), axes[:, ::-1][:, :count]
    return threaded_product(rows, weighted.T @ axes / np.sqrt(variances) if wide else axes), variances


def _densest(coordinates: Array, masses: Array) -> Subset:
    """Two samples at random would share few points, but their dense parts are much the same."""
    if len(masses) <= _LEVEL:
        return Subset(np.arange(len(masses)), masses)
    others = coordinates[:: -(-len(masses) // (8 * _LEVEL))].T

    def closeness(rows: slice) -> Array:
        return np.partition(coordinates[rows] @ others, -11)[:, -11:].sum(axis=1)

    points = np.sort(np.argsort(np.concatenate(parallel_map(closeness, spans(len(masses), 128))))[-_LEVEL:])
    return Subset(points, masses[points] / masses[points].sum())


class Vectors(Structure):
    sweeps = 1
    last_slack = 0.05

    def __init__(self, x: Side, y: Side, pairs: Array) -> None:
        super().__init__(x, y, partial=False)
        self._principal, self._pairs = parallel_map(_principal, (x, y)), pairs
        self.coordinates = [_unit(rows / variances ** (1 / 3)) for rows, variances in self._principal]
        self.level = Level(*map(_densest, self.coordinates, (x.masses, y.masses)))
        self._most = min(
            *(rows.shape[1] for rows in self.coordinates), max(min(len(x), len(y)) // _POINTS_PER_AXIS, 1)
        )
        self.last_step = self._at(_LAST_RANK, 0.3)

    def _at(self, rank: int, temperature: float, likeness: float = 0.0) -> Step:
        # The cosine of two unrelated directions is about 1 / sqrt(rank).
        rank = min(rank, self._most)
        return Step(2 * temperature / rank**0.5, likeness=likeness, rank=rank)

    def openings(self) -> list[Opening]:
        start = Features.joined([(6, self._descriptions)])
        steps = [self._at(_FIRST_RANK, 0.55, likeness) for likeness in np.linspace(3, 1.5, 30)]
        return [Opening([start], Stage(self.level, [*steps, self._at(_FIRST_RANK, 0.4)], 1, settled=0.45))]

    def stages(self) -> list[Stage]:
        return [Stage(self.level, [self.last_step], 1)]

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
        held, (i, j) = candidate.level, self._pairs.T
        cross = (
            x[held.x.points].T @ threaded_product(candidate.plan, y[held.y.points])
            + x[i].T @ y[j] / len(held.x.points) * 10
        )
        cross /= np.linalg.norm(cross) or 1
        if step.likeness:  # The plan creeps out of its first blur in a steady direction.
            cross, candidate.memory[:] = (
                cross + _MOMENTUM * (cross - (candidate.memory or [cross])[0]),
                [cross],
            )
        left, agreement, right = np.linalg.svd(cross)
        weights = (agreement / (agreement[0] or 1)) ** 0.35
        return Features(
            _unit(x[level.x.points] @ (left * weights)), _unit(y[level.y.points] @ (right.T * weights))
        )

    def positions(self, points: Array) -> Array:
        return self.coordinates[1][points, :16]
