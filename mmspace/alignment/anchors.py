"""The anchor search: distinct rough correspondences between two distance matrices.

A few far-apart *anchors* of X are matched into Y one at a time, by a beam search on the distortion among
them. Every other point is then placed by its distances to the anchors.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.metrics.landmarks import farthest_points

_CHILDREN = 4
# Matchings that roughly agree on the first few anchors are one family. A quota on each family keeps a
# near-symmetry in the beam beside the variants of the current best.
_FAMILY_DEPTH = 5
_FAMILY_QUOTA = 4

_RATIOS = 1.04, 1.13, 1.23, 1.34, 1.47, 1.65, 1.9
"""The ratios of a whole's mean distance to its part's that are tried."""


@dataclass(frozen=True, eq=False)
class Anchoring:
    """Anchor ``sources[s]`` of X goes to ``images[s]`` of Y, whose distances are multiplied by `scale`."""

    sources: Array
    images: Array
    cost: float
    """The summed squared error of the distances among the anchors."""
    scale: float = 1.0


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
    x_profiles, y_profiles = _profiles(A, a), _profiles(B, b)
    # A light point is often an outlier, with no counterpart in Y.
    heavy = np.flatnonzero(a >= 0.25 * np.median(a))
    start = int(x_profiles[heavy, 2].argmax())
    chosen, rows = farthest_points(lambda i: A[heavy[i], heavy], start, n_anchors)
    sources = heavy[chosen]
    radius = 0.5 * float(rows[:-1, chosen[-1]].min()) if len(chosen) > 1 else 0.0
    priors = whole * ((x_profiles[sources, None] - y_profiles) ** 2).sum(axis=2)

    images, costs = np.arange(len(B))[:, None], priors[0]
    for t, source in enumerate(sources):
        if t:
            children, costs = _extend(B, images, costs, A[source, sources[:t]], priors[t], radius / 2)
            images = np.column_stack([images.repeat(_CHILDREN, axis=0), children])
        order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
        kept = order[_thin(B, images[order], radius, _FAMILY_DEPTH, _FAMILY_QUOTA, width)]
        images, costs = images[kept], costs[kept]
    distinct = _thin(B, images, 2 * radius * (1 - 1e-9), len(sources), 1, count)
    return [Anchoring(sources, images[k], float(costs[k])) for k in distinct]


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


def _profiles(D: Array, weights: Array) -> Array:
    """Power means of each row, of orders 1/2, 1, 2, 4 and 8. An isometry of measures keeps them."""

    def means(rows: slice) -> Array:
        power, columns = np.sqrt(D[rows]), []
        for order in (0.5, 1, 2, 4, 8):
            columns.append((power @ weights) ** (1 / order))
            power *= power
        return np.column_stack(columns)

    return np.concatenate(parallel_map(means, row_spans(*D.shape)))


@kernel
def _extend(
    B: Array, images: Array, costs: Array, wanted: Array, prior: Array, radius: float
) -> tuple[Array, Array]:
    """For each partial matching, the best few images of the next anchor that lie `radius` apart."""
    children = np.empty(len(images) * _CHILDREN, dtype=np.int64)
    totals, error = np.empty(len(children)), np.empty(len(B))
    for k in range(len(images)):
        for j in range(len(B)):
            error[j] = prior[j]
        for s in range(len(wanted)):
            row, target = B[images[k, s]], wanted[s]
            for j in range(len(B)):
                error[j] += (row[j] - target) ** 2
        for c in range(k * _CHILDREN, (k + 1) * _CHILDREN):
            best = 0
            for j in range(len(B)):
                if error[j] < error[best]:
                    best = j
            children[c], totals[c] = best, costs[k] + error[best]
            row = B[best]
            for j in range(len(B)):
                error[j] = np.inf if row[j] <= radius else error[j]
    return children, totals


@helper
def _agree(B: Array, first: Array, second: Array, radius: float) -> bool:
    s = 0
    while s < len(first) and B[first[s], second[s]] <= radius:
        s += 1
    return s == len(first)


@kernel
def _thin(B: Array, images: Array, radius: float, depth: int, quota: int, width: int) -> Array:
    """The first `width` matchings that agree, on `depth` anchors, with fewer than `quota` kept ones."""
    kept, size = np.empty(width, dtype=np.int64), 0
    for k in range(len(images)):
        alike = 0
        for other in kept[:size]:
            alike += _agree(B, images[k, :depth], images[other, :depth], radius)
        if alike < quota:
            kept[size] = k
            size += 1
            if size == width:
                break
    return kept[:size]
