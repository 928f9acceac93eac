"""Correspondences between large spaces, from one between two nets, and their distortion."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.gromov.costs import mismatch
from mmspace.gromov.multiscale.pair import Cells, Large, LargePair
from mmspace.gromov.multiscale.value import MOST_EXACT
from mmspace.kernels.squared import farthest_in_space
from mmspace.metrics.queries.sets import strips
from mmspace.transport.exact import Plan

_CLUSTERS = 1024


def net_of(z: Large, size: int) -> Cells:
    """Points that are far apart by their distances to a few landmarks, with their cells."""
    return z.cells(np.unique(farthest_in_space(z.side.landmarks, 0, min(size, len(z)))))


def couples_of(f: Array, g: Array) -> Plan:
    """The graphs of two maps, with each couple once."""
    extra = np.flatnonzero(f[g] != np.arange(len(g)))
    return Plan(np.append(np.arange(len(f)), g[extra]), np.append(f, extra), np.ones(len(f) + len(extra)))


class Distortion(NamedTuple):
    value: float
    is_attained: bool
    """If not, `value` is only a bound on the distortion."""


def distortion_of(pair: LargePair, couples: Plan, deadline: Deadline) -> Distortion:
    """The largest ``|d(x, x') - d(y, y')|`` over two couples.

    Under the triangle inequality, couples are gathered round a few of them, whose rows rule most of the others out.
    """
    x, y = pair.sides

    def among(kept: Array) -> float:
        some = Plan(*(part[kept] for part in couples))
        return mismatch(x.block, y.block, some, some, np.inf) if len(kept) else 0.0

    everyone = np.arange(len(couples.rows))
    if not all(z.space.operator.obeys_triangle for z in pair.sides):
        return Distortion(among(everyone), True)
    places = np.hstack(
        [
            z.side.landmarks[points, :4] / (z.side.landmarks.max() or 1)
            for z, points in zip(pair.sides, couples)
        ]
    )
    centres = farthest_in_space(places, 0, min(_CLUSTERS, len(everyone) // 16 + 1))

    def rows(piece: slice) -> tuple[Array, Array]:
        return x.block(couples.rows[centres], couples.rows[piece]), y.block(
            couples.cols[centres], couples.cols[piece]
        )

    def nearest(piece: slice) -> tuple[Array, Array]:
        apart = np.add(*rows(piece))
        return apart.argmin(axis=0), apart.min(axis=0)

    pieces = spans(len(everyone), 8 * strips(len(everyone), len(centres)))
    clusters, offsets = map(np.concatenate, zip(*parallel_map(nearest, pieces)))
    radii = np.zeros(len(centres))
    np.maximum.at(radii, clusters, offsets)

    def limits(piece: slice) -> tuple[float, Array]:
        gaps = np.abs(np.subtract(*rows(piece)))
        return float(gaps.max()), (gaps + radii[:, None]).max(axis=0)

    seen, bounds = zip(*parallel_map(limits, pieces))
    worst, bound = max(seen), np.concatenate(bounds)
    suspects = np.flatnonzero(bound > worst)
    found = deadline.attempt(lambda: among(suspects), None) if len(suspects) <= 2 * MOST_EXACT else None
    return Distortion(float(bound.max()), False) if found is None else Distortion(max(worst, found), True)
