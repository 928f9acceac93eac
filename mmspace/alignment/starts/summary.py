"""What the solvers ask of one matrix of distances. It is found once, however many others the space is compared with."""

import numpy as np

from mmspace._runtime.memo import remembered, shared_property
from mmspace._runtime.types import Array
from mmspace.alignment.search.anchors import Anchors, profiles
from mmspace.alignment.statistics import doubly_centred, is_low_dimensional, principal_axes, quantiles
from mmspace.metrics.queries.landmarks import farthest_points

_QUANTILES = (np.arange(16) + 0.5) / 16


class Summary:
    """`distances` are at most 1, and `masses` are positive. Nobody writes to either."""

    def __init__(self, distances: Array, masses: Array) -> None:
        self.distances, self.masses = distances, masses

    def __len__(self) -> int:
        return len(self.masses)

    @shared_property
    def eccentricities(self) -> Array:
        """Each point's mean distance."""
        return self.distances @ self.masses

    @shared_property
    def signature(self) -> float:
        """A number that isometric spaces share."""
        return float(self.masses @ self.eccentricities**2)

    @shared_property
    def laws(self) -> Array:
        """Quantiles of each point's distances, one row a point."""
        return quantiles(self.distances, self.masses, _QUANTILES)

    @shared_property
    def axes(self) -> Array:
        """The points on the three longest axes, weighted as they weigh in the gradient of the loss."""
        lengths, axes = principal_axes(self.distances, self.masses)
        return axes * np.sqrt(lengths[0])

    @shared_property
    def spectrum(self) -> Array:
        """The eigenvalues of the doubly centred distances, in increasing order."""
        return np.linalg.eigvalsh(doubly_centred(self.distances, self.masses))

    @shared_property
    def profiles(self) -> Array:
        return profiles(self.distances, self.masses)

    @shared_property
    def is_low_dimensional(self) -> bool:
        return is_low_dimensional(self.distances[:: -(-len(self) // 64)], self.masses)

    @remembered
    def anchors(self, count: int) -> Anchors:
        return Anchors.of(self.distances, self.masses, self.profiles, count)

    @remembered
    def coarse(self, size: int) -> tuple[Array, Summary]:
        """Up to `size` far-apart points, and their summary under the masses of their Voronoi cells."""
        chosen, rows = farthest_points(lambda i: self.distances[i], int(self.eccentricities.argmax()), size)
        cells = rows.argmin(axis=0)
        cells[chosen] = np.arange(len(chosen))
        return chosen, Summary(self.distances[np.ix_(chosen, chosen)], np.bincount(cells, self.masses))
