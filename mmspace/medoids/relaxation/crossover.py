"""Partition crossover: the better half of two solutions, region by region.

Join two centres if they are a client's nearest in the first solution and in the second, and neither is in both. Each
connected region can then be taken from either solution, whatever is done in the others.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mmspace._runtime.types import Array
from mmspace.medoids.relaxation.costs import Costs


def _balanced_choice(changes: Array, surpluses: Array) -> Array:
    """The mask of regions whose `changes` have the least sum, among those whose `surpluses` of centres cancel."""
    chosen = (surpluses == 0) & (changes < 0)
    uneven = np.flatnonzero(surpluses)
    # A knapsack. Entry s is the least change with a surplus of s, and negative ones count from the end.
    least = np.full(np.abs(surpluses).sum() + 1, np.inf)
    least[0] = 0.0
    taken = []
    for region in uneven:
        with_it = np.roll(least, surpluses[region]) + changes[region]
        taken.append(with_it < least)
        least = np.minimum(least, with_it)
    surplus = 0
    for region, is_taken in zip(uneven[::-1], taken[::-1]):
        chosen[region] = is_taken[surplus]
        surplus -= surpluses[region] * chosen[region]
    return chosen


def crossover(costs: Costs, first: Array, second: Array) -> Array:
    """As many centres as each of two solutions has, which cost no more than either."""
    n = len(costs)
    owners, paid, _ = costs.served(first)
    other_owners, other_paid, _ = costs.served(second)
    surplus = np.bincount(second, minlength=n) - np.bincount(first, minlength=n)
    differs = surplus != 0
    joined = differs[owners] & differs[other_owners]
    links = sparse.coo_array((np.ones(joined.sum()), (owners[joined], other_owners[joined])), (n, n))
    count, regions = connected_components(links, directed=False)
    client_regions = regions[np.where(differs[owners], owners, other_owners)]
    changes = np.bincount(client_regions, other_paid - paid, count)
    from_second = _balanced_choice(changes, np.bincount(regions, surplus, count).astype(np.int64))[regions]
    return np.union1d(first[~from_second[first]], second[from_second[second]])
