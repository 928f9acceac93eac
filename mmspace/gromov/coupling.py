"""The result of the Gromov-Wasserstein solvers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.space import MetricMeasureSpace


@dataclass(frozen=True, eq=False)
class Coupling:
    """Bounds on a distance over couplings, and the coupling that attains the upper one.

    Attributes
    ----------
    value, lower
        The objective of `plan`, rooted and without any entropy term, and a lower bound on its minimum.
    is_exact
        Whether they meet.
    converged
        Whether the descent met its stopping rule.
    plan
        The coupling, as a sparse (n, m) array of masses.
    """

    value: float
    lower: float
    is_exact: bool
    converged: bool
    plan: sparse.csr_array = field(repr=False)
    X: MetricMeasureSpace = field(repr=False)
    Y: MetricMeasureSpace = field(repr=False)

    @cached_property
    def coupling(self) -> Array:
        """`plan` as a dense array, which is built when first read."""
        reserve(8 * len(self.X) * len(self.Y), f"A dense {len(self.X)} x {len(self.Y)} coupling")
        return self.plan.toarray()

    def barycentric_maps(self) -> tuple[Array, Array]:
        """For each point of X the mean of the points of Y that it is coupled with, and the reverse.

        A space that has no points of its own lends its `coordinates`. A point without mass follows its nearest
        neighbour.
        """
        return _means(self.plan, self.X, self.Y), _means(self.plan.T, self.Y, self.X)


def _means(coupling: sparse.sparray, source: MetricMeasureSpace, target: MetricMeasureSpace) -> Array:
    masses = coupling.sum(axis=1)
    rows = np.arange(len(masses))
    if not masses.all():
        coupled = np.flatnonzero(masses)
        rows = np.where(masses > 0, rows, coupled[source.operator.nearest(coupled)[0]])
    sums = coupling @ (target.points if target.reader.are_vectors else target.coordinates())
    return sums[rows] / masses[rows, None]
