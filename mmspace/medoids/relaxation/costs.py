"""The k-median problem as a table: what each *client*, a site with mass, pays if a given site is its centre."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import formula, kernel
from mmspace._runtime.memo import shared_property
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import TIE, Array
from mmspace.medoids.local.sites import MatrixSites
from mmspace.medoids.local.swaps import HUGE, unit_cost

_STRIP = 2**21
"""The distances that one task reads."""
_MOST_GRAINS = 1e7
"""Among more multiples than this, rounding could pass for a common divisor."""
_GRAIN_ROUNDING = 1e-14
"""A cost within this share of a multiple of the grain counts as that multiple."""


class Shortlists(NamedTuple):
    """Sparse rows of costs. Row r has the columns ``members[starts[r]:starts[r + 1]]``."""

    starts: Array
    members: Array
    costs: Array

    def as_sparse(self, n_columns: int) -> sparse.csr_array:
        return sparse.csr_array((self.costs, self.members, self.starts), (len(self.starts) - 1, n_columns))

    def transposed(self, n_columns: int) -> Shortlists:
        columns = self.as_sparse(n_columns).tocsc()
        return Shortlists(columns.indptr.astype(np.int64), columns.indices.astype(np.uint32), columns.data)


@formula
def entries(lists: Shortlists, row: int) -> range:
    """The positions of a row's entries. Being unsigned, they spare each access the test for a negative index."""
    return range(np.uint64(lists.starts[row]), np.uint64(lists.starts[row + 1]))


@kernel
def _within(
    matrix: Array, sites: Array, radii: Array, weights: Array, scale: float, p: float
) -> tuple[Array, Array, Array]:
    """For each site, how many clients have it within their radius; then all those clients, and their costs."""
    counts = np.empty(len(sites), dtype=np.int64)
    members = np.empty(len(sites) * len(radii) + 1, dtype=np.uint32)
    end = np.uint64(0)
    for r in range(len(sites)):
        row, start = matrix[sites[r]], end
        for i in range(len(radii)):
            members[end] = i
            end += np.uint64(row[i] <= radii[i])
        counts[r] = end - start
    kept, costs, e = np.empty(end, dtype=np.uint32), np.empty(end), 0
    for r in range(len(sites)):
        for _ in range(counts[r]):
            i = kept[e] = members[e]
            costs[e] = weights[i] * unit_cost(matrix[sites[r], i], scale, p)
            e += 1
    return counts, kept, costs


@kernel
def _two_nearest(matrix: Array, centers: Array) -> tuple[Array, Array, Array]:
    n = len(matrix)
    owners, first, second = np.empty(n, dtype=np.int64), np.empty(n), np.empty(n)
    for i in range(n):
        owners[i], first[i], second[i] = -1, np.inf, np.inf
    for center in centers:
        for i in range(n):
            distance = matrix[center, i]
            owners[i] = center if distance < first[i] else owners[i]
            first[i], second[i] = min(first[i], distance), min(second[i], max(first[i], distance))
    return owners, first, second


class Costs(ABC):
    """Client i pays ``weights[i] * (scale * distance) ** p``. Costs are worked out from the distances as needed."""

    def __init__(self, weights: Array, scale: float, p: float) -> None:
        self.weights, self._scale, self._p = weights, scale, p

    def __len__(self) -> int:
        return len(self.weights)

    @abstractmethod
    def _distances_from(self, sites: Array) -> Array:
        """A row for each of these sites."""

    @abstractmethod
    def _two_nearest(self, centers: Array) -> tuple[Array, Array, Array]:
        """Each client's nearest centre, as a site, and its distances to the nearest two."""

    @abstractmethod
    def below(self, sites: Array, caps: Array) -> Shortlists:
        """For each of `sites`, the clients that pay no more than their cap there, up to rounding."""

    @property
    def grain(self) -> float:
        """A number of which every cost is known to be a multiple, or else 0."""
        return 0.0

    def _at(self, distances: Array, clients: Array | slice = slice(None)) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return np.minimum((distances * self._scale) ** self._p, HUGE) * self.weights[clients]

    def _radii(self, caps: Array) -> Array:
        """The distance at which each client pays its cap; and -1 for the massless sites."""
        massive = self.weights > 0
        radii = np.full(len(self), -1.0)
        with np.errstate(over="ignore", under="ignore"):
            radii[massive] = (
                (caps[massive] / self.weights[massive]) ** (1 / self._p) / self._scale * (1 + TIE)
            )
        return radii

    def rows(self, sites: Array) -> Array:
        return self._at(self._distances_from(sites))

    def paid(self, centers: Array) -> Array:
        """What each client pays at the nearest of these centres."""
        return self._at(self._two_nearest(centers)[1])

    def served(self, centers: Array) -> tuple[Array, Array, Array]:
        """Each client's nearest centre, as a site, what it pays there, and what it would pay at the next."""
        owners, first, second = self._two_nearest(centers)
        return owners, self._at(first), self._at(second)


class MatrixCosts(Costs):
    def __init__(self, sites: MatrixSites, scale: float, p: float) -> None:
        super().__init__(sites.weights, scale, p)
        self._matrix = sites.matrix

    def _distances_from(self, sites: Array) -> Array:
        return self._matrix[sites]

    def _two_nearest(self, centers: Array) -> tuple[Array, Array, Array]:
        return _two_nearest(self._matrix, centers)

    def below(self, sites: Array, caps: Array) -> Shortlists:
        radii = self._radii(caps)
        strips = parallel_map(
            lambda s: _within(self._matrix, sites[s], radii, self.weights, self._scale, self._p),
            row_spans(len(sites), len(self), _STRIP),
        )
        reserve(24 * sum(len(strip[1]) for strip in strips), f"The costs of {len(sites)} possible centres")
        counts, members, costs = strips[0] if len(strips) == 1 else map(np.concatenate, zip(*strips))
        return Shortlists(np.append(0, np.cumsum(counts)), members, costs)

    @shared_property
    def grain(self) -> float:
        """A common divisor of all the costs, or 0. There is one where distances are whole and weights are equal."""
        sites = np.arange(len(self))
        levels = np.unique(self.rows(sites[:: max(len(self) // 8, 1)]))
        if len(levels) < 2:
            return 0.0
        step = np.diff(levels).min()
        if levels[-1] / _MOST_GRAINS > step:
            return 0.0
        grain = levels[-1] / np.rint(levels[-1] / step)
        for rows in row_spans(len(self), len(self), 2**15):
            multiples = np.minimum(self.rows(sites[rows]), 2 * _MOST_GRAINS * grain) / grain
            if (
                multiples.max() > _MOST_GRAINS
                or (np.abs(multiples - np.rint(multiples)) > _GRAIN_ROUNDING * multiples).any()
            ):
                return 0.0
        return float(grain)
