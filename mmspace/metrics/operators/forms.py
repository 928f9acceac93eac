"""The forms that a fitted metric may have, of which solvers take advantage."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel
from mmspace.paths.graph import Links


class Ambient(NamedTuple):
    """A distance on all of R^d: `factor` times the Euclidean one, or times the one that `kernel` induces.

    Without a kernel, the operator answers with the distances between the points times ``2**-exponent``.
    """

    kernel: Kernel | None
    factor: float
    exponent: int = 0

    def among(self, points: Array) -> Array:
        """The distances among any points, in the operator's unit."""
        if self.kernel is not None:
            return self.factor * np.sqrt(2 * np.maximum(self.kernel.gap(points, points), 0))
        scaled = np.ldexp(points, -self.exponent)
        return self.factor * cdist(scaled, scaled)


class GraphForm(NamedTuple):
    """Point i is node ``nodes[i]`` of `graph`, and a distance is a path length to the `power`."""

    graph: Links
    nodes: Array
    power: float


class Table(NamedTuple):
    """The whole matrix, which nobody writes to."""

    matrix: Array


type Form = Ambient | GraphForm | Table | None
