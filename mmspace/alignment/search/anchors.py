"""The anchor search: distinct rough correspondences between two distance matrices.

A few far-apart *anchors* of X are matched into Y one at a time, by a beam search on the distortion among
them. Every other point is then placed by its distances to the anchors.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.queries.landmarks import farthest_points

_CHILDREN = 4
"""How many images of the next anchor each matching in the beam tries."""
# Matchings that roughly agree on the first few anchors are one family. A quota on each family keeps a
# near-symmetry in the beam beside the variants of the current best.
_FAMILY_DEPTH = 5
_FAMILY_QUOTA = 4

_RATIOS = 1.04, 1.13, 1.23, 1.34, 1.47, 1.65, 1.9
"""The ratios of a whole's mean distance to its part's that are tried."""
_LIGHT = 0.25
"""A point with less than this share of the median mass is never an anchor."""


class Anchoring(NamedTuple):
    """Anchor ``sources[s]`` of X goes to ``images[s]`` of Y, whose distances are multiplied by `scale`."""

    sources: Array
    images: Array
    cost: float
    """The summed squared error of the distances among the anchors."""
    scale: float = 1.0


class Anchors(NamedTuple):
    """Far-apart points of X, their distances and profiles, and half the distance at which the last was chosen."""

    points: Array
    distances: Array
    profiles: Array
    radius: float

    @classmethod
    def of(cls, A: Array, a: Array, own_profiles: Array, count: int) -> Anchors:
        # A light point is often an outlier, with no counterpart in Y.
        heavy = np.flatnonzero(a >= _LIGHT * np.median(a))
        chosen, rows = farthest_points(
            lambda i: A[heavy[i], heavy], int(own_profiles[heavy, 2].argmax()), count
        )
        points = heavy[chosen]
        radius = 0.5 * float(rows[:-1, chosen[-1]].min()) if len(chosen) > 1 else 0.0
        return cls(points, A[np.ix_(points, points)], own_profiles[points], radius)

    def match(self, B: Array, y_profiles: Array | None, count: int, width: int) -> list[Anchoring]:
        """Up to `count` anchorings that differ, best first. With `y_profiles`, an anchor must resemble its image."""
        priors = (
            np.zeros((len(self.points), len(B)))
            if y_profiles is None
            else cdist(self.profiles, y_profiles, "sqeuclidean")
        )
        images, costs = _beam_search(
            self.distances, np.ascontiguousarray(B), priors, self.radius, width, count
        )
        return [Anchoring(self.points, row, cost) for row, cost in zip(images, costs.tolist())]


def search_anchors(
    A: Array,
    a: Array,
    B: Array,
    b: Array,
    count: int,
    *,
    n_anchors: int = 16,
    width: int = 256,
    whole: bool = True,
) -> list[Anchoring]:
    """Up to `count` anchorings that differ from each other, best first.

    `A` and `B` are float64 distance matrices on a common scale, and `a` and `b` their measures. Unless
    X is to match the `whole` of Y, a point need not resemble its image.
    """
    return Anchors.of(A, a, profiles(A, a), n_anchors).match(
        B, profiles(B, b) if whole else None, count, width
    )


def search_overlaps(
    A: Array,
    a: Array,
    B: Array,
    b: Array,
    count: int,
    *,
    n_anchors: int = 16,
    width: int = 256,
    parts: Sequence[int] = (0, 1),
) -> list[Anchoring]:
    """`search_anchors` where one space may be a part of the other, so that their ratio of scales is unknown.

    `parts` says which of the two may be the part.
    """
    search = functools.partial(search_anchors, n_anchors=n_anchors, width=width)

    def inside(scale: float) -> list[Anchoring]:
        if scale >= 1:
            found = search(A, a, scale * B, b, count, whole=False)
            return [Anchoring(f.sources, f.images, f.cost, scale) for f in found]
        found = search(B, b, A / scale, a, count, whole=False)
        return [Anchoring(f.images, f.sources, f.cost, scale) for f in found]

    # A part fits loosely into a far larger whole in many ways, so each ratio keeps its best few in any case.
    by_ratio = parallel_map(inside, [1 / ratio if part else ratio for ratio in _RATIOS for part in parts])
    best = [found for ranked in by_ratio for found in ranked[:2]]
    rest = sorted((found for ranked in by_ratio for found in ranked[2:]), key=lambda found: found.cost)
    return [*search(A, a, B, b, count // 2 + 1), *best, *rest[: 2 * count]]


def profiles(D: Array, weights: Array) -> Array:
    """Power means of each row, of orders 1/2, 1, 2, 4 and 8. An isometry of measures keeps them."""

    def means(rows: slice) -> Array:
        power, columns = np.sqrt(D[rows]), []
        for order in (0.5, 1, 2, 4, 8):
            columns.append((power @ weights) ** (1 / order))
            power *= power
        return np.column_stack(columns)

    return np.concatenate(parallel_map(means, row_spans(*D.shape)))


@helper
def _extend(
    B: Array,
    images: Array,
    cost: float,
    wanted: Array,
    prior: Array,
    radius: float,
    error: Array,
    children: Array,
    totals: Array,
) -> None:
    """For one partial matching, the best few images of the next anchor that lie `radius` apart."""
    for j in range(len(B)):
        error[j] = prior[j]
    for s in range(len(wanted)):
        row, target = B[images[s]], wanted[s]
        for j in range(len(B)):
            error[j] += (row[j] - target) ** 2
    for c in range(_CHILDREN):
        best, least = 0, np.inf
        for j in range(len(B)):
            if error[j] < least:
                best, least = j, error[j]
        children[c], totals[c] = best, cost + least
        row = B[best]
        for j in range(len(B)):
            error[j] = np.inf if row[j] <= radius else error[j]


@helper
def _sort_by(costs: Array, order: Array) -> None:
    """Shell's sort, with ties by position. numba's own takes seconds to compile."""
    gap = 1
    for k in range(len(order)):
        order[k] = k
        if 9 * gap < k:
            gap = 3 * gap + 1
    while gap:
        for k in range(gap, len(order)):
            item, place = order[k], k
            while place >= gap and (
                costs[order[place - gap]] > costs[item]
                or (costs[order[place - gap]] == costs[item] and order[place - gap] > item)
            ):
                order[place], place = order[place - gap], place - gap
            order[place] = item
        gap //= 3


@helper
def _has_room(B: Array, images: Array, kept: Array, depth: int, radius: float, quota: int) -> bool:
    """Whether fewer than `quota` of the `kept` matchings agree with `images` on the first `depth` anchors."""
    for other in kept:
        s = 0
        while s < depth and B[images[s], other[s]] <= radius:
            s += 1
        quota -= s == depth
        if not quota:
            return False
    return True


@kernel
def _beam_search(
    among: Array, B: Array, priors: Array, radius: float, width: int, count: int
) -> tuple[Array, Array]:
    """The images of the anchors, whose distances are `among`, in up to `count` matchings; and their costs."""
    depth, room = len(among), _CHILDREN * width + len(B)
    beams, costs = np.empty((2, width, depth), np.int64), np.empty((2, width))
    children = np.empty(room, np.int64)
    order = np.empty(room, np.int64)
    totals = np.empty(room)
    error = np.empty(len(B))
    size = 0
    for t in range(depth + 1):
        old, new = beams[t % 2], beams[1 - t % 2]
        tried = size * _CHILDREN
        # The first anchor may go anywhere. The last pass only picks the matchings that differ.
        if t == 0 or t == depth:
            tried = size if t else len(B)
            for k in range(tried):
                children[k] = k
                totals[k] = costs[t % 2, k] if t else priors[0, k]
        else:
            for k in range(size):
                _extend(
                    B,
                    old[k],
                    costs[t % 2, k],
                    among[t, :t],
                    priors[t],
                    radius / 2,
                    error,
                    children[k * _CHILDREN :],
                    totals[k * _CHILDREN :],
                )
        _sort_by(totals, order[:tried])
        size = 0
        for c in order[:tried]:
            if size == (min(count, width) if t == depth else width) or totals[c] == np.inf:
                break
            for s in range(t):
                new[size, s] = old[c if t == depth else c // _CHILDREN, s]
            if t < depth:
                new[size, t] = children[c]
            rule = (
                (depth, 2 * radius * (1 - 1e-9), 1)
                if t == depth
                else (min(t + 1, _FAMILY_DEPTH), radius, _FAMILY_QUOTA)
            )
            costs[1 - t % 2, size] = totals[c]
            size += _has_room(B, new[size], new[:size], *rule)
    return beams[1 - depth % 2, :size], costs[1 - depth % 2, :size]
