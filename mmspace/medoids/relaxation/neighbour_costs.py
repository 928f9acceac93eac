"""The costs of a k-median problem from nearest-neighbour queries, with no row of distances for any centre."""

import numpy as np
from scipy import sparse

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.medoids.relaxation.costs import Costs, Shortlists
from mmspace.metrics.base import Operator
from mmspace.metrics.points.copies import Distinct
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.finders import Table

_BYTES_A_PAIR = 80
"""For a client and one of its neighbours: the distance, and the shortlists that are made from it."""


class Neighbourhoods:
    """Each site's nearest others: `count` at first, and more as they are asked for."""

    def __init__(self, operator: Operator, distinct: Distinct, count: int) -> None:
        self.operator, self.points, self.weights = operator, distinct.points, distinct.masses
        self._finder = finder_of(operator, self.points)
        n = len(self.points)
        self._next_counts = np.full(n, count)
        self._known_within = np.zeros(n)
        self._by_site = sparse.csr_array((n, n))

    def nearest(self, centers: Array, count: int) -> Table:
        """The nearest few of these sites to each site, as positions among them."""
        return self._finder.among(self.points[centers]).nearest(self.points, count)

    def within(self, radii: Array) -> sparse.csr_array:
        """A row of distances for each site, which includes every client that has it within its radius."""
        while (lacking := radii >= self._known_within).any():
            self._extend(lacking)
        return self._by_site

    def _extend(self, lacking: Array) -> None:
        n, known = len(self.points), self._by_site.tocoo()
        pairs = known.nnz + np.minimum(self._next_counts[lacking], n).sum()
        reserve(_BYTES_A_PAIR * pairs, f"The neighbours of {n} possible centres")
        parts = [tuple(part[~lacking[known.col]] for part in (known.data, known.row, known.col))]
        for count in np.unique(self._next_counts[lacking]).tolist():
            clients = np.flatnonzero(lacking & (self._next_counts == count))
            distances, sites = self._finder.nearest(self.points[clients], count)
            self._known_within[clients] = distances[:, -1] if count < n else np.nan
            parts.append((distances.ravel(), sites.ravel(), clients.repeat(sites.shape[1])))
        self._next_counts[lacking] *= 2
        distances, sites, clients = map(np.concatenate, zip(*parts))
        self._by_site = sparse.csr_array((distances, (sites, clients)), (n, n))


class NeighbourCosts(Costs):
    """Memory grows with the sites times the size of a cluster, so it suits many small clusters."""

    def __init__(self, neighbourhoods: Neighbourhoods, scale: float, p: float) -> None:
        super().__init__(neighbourhoods.weights, scale, p)
        self._near = neighbourhoods

    def _distances_from(self, sites: Array) -> Array:
        return self._near.operator.block(self._near.points[sites], self._near.points)

    def _two_nearest(self, centers: Array) -> tuple[Array, Array, Array]:
        distances, positions = self._near.nearest(centers, 2)
        return centers[positions[:, 0]], distances[:, 0], distances[:, 1]

    def paid_at_rank(self, centers: Array, rank: int) -> Array:
        """What each client would pay at its `rank`-th nearest centre."""
        return self._at(self._near.nearest(centers, rank).distances[:, -1])

    def below(self, sites: Array, caps: Array) -> Shortlists:
        radii = self._radii(caps)
        rows = self._near.within(radii)[sites]
        kept = np.flatnonzero(rows.data <= radii[rows.indices])
        clients = rows.indices[kept]
        costs = self._at(rows.data[kept], clients)
        return Shortlists(np.searchsorted(kept, rows.indptr), clients.astype(np.uint32), costs)
