"""Barycentres with a proof: a linear program for each possible cluster, and the best partition into them."""

import numpy as np

from mmspace._runtime.numerics.rows import merge_copies
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.clustering.barycenters.atoms import Atoms
from mmspace.clustering.barycenters.lloyd import Lloyd
from mmspace.metrics.points.measures import as_items
from mmspace.metrics.wasserstein import packed
from mmspace.transport.barycenter import by_linear_program

MOST_TO_PARTITION = 10
"""The most distinct measures whose partitions are all tried."""
_STALE = 0.01
"""HiGHS's tolerance is relative to the cost before. A proof is made again if it leaves only this share of that."""


def _best_partition(table: Atoms, k: int, radius: float) -> Array | None:
    """The best barycentres of all, or None if HiGHS fails. Each set of the measures is tried as one cluster."""
    massive = np.flatnonzero(table.weights)
    groups = merge_copies(as_items(table.rows[massive]))
    rows = massive[groups.first]
    weights = groups.total(table.weights[massive])
    n = len(groups.first)

    def solved(subset: int) -> tuple[float, list[Array]] | None:
        if table.deadline.passed:
            return None
        inside = np.array([subset >> i & 1 for i in range(n)], dtype=bool)
        members, masses = rows[inside], weights[inside]
        others = packed(table.rows[members])
        center = by_linear_program(
            table.distances, others, masses / masses.sum(), table.p, radius, table.deadline
        )
        if center is None:
            return None
        with np.errstate(over="ignore"):
            return float(masses @ (table.from_center(center, members) / radius) ** table.p), [center]

    subsets = range(1 if k > 1 else 2**n - 1, 2**n)
    clusters = {subset: found for subset, found in zip(subsets, parallel_map(solved, subsets)) if found}
    if len(clusters) < len(subsets):
        return None
    best = dict(clusters)
    for _ in range(k - 1):  # Each round allows one more cluster.
        for whole in reversed(subsets):
            splits = (
                (clusters[part][0] + best[whole ^ part][0], clusters[part][1] + best[whole ^ part][1])
                for part in range(1, whole)
                if part & whole == part
            )
            best[whole] = min([best[whole], *splits], key=lambda option: option[0])
    return np.array(best[subsets[-1]][1])


def proved(table: Atoms, k: int, best: Lloyd) -> tuple[Lloyd, bool]:
    """The better of `best` and the best partition, and whether that was found."""
    while radius := best.radius:
        if (centers := _best_partition(table, k, radius)) is None:
            return best, False
        if (run := Lloyd(table, centers)).radius < radius:
            run.history[:0] = best.history
            best = run
        if (best.radius / radius) ** table.p > _STALE:
            break
    return best, True
