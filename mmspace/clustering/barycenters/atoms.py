"""The atoms that barycentres may use, and transport from measures on them."""

import functools

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import TIE, Array
from mmspace.medoids.local.search import quick_centers
from mmspace.metrics.operators.view import unviewed
from mmspace.metrics.points.measures import to_masses
from mmspace.metrics.wasserstein import WassersteinOperator, in_batches, packed
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Measures, wasserstein_pairs

MOST_DISTANCES = 6 * 10**7
"""The size of the table from the atoms to the ground. On a larger ground, only some points are atoms."""
_FEWEST_ATOMS = 128
_MOST_TO_CHECK = 256
"""On a ground this small, the triangle inequality is checked if it is not known."""


def operator_of(X: MetricMeasureSpace) -> tuple[WassersteinOperator, Array]:
    operator, kept = unviewed(X.operator)
    if not isinstance(operator, WassersteinOperator):
        raise ValueError(
            f"X must have a Wasserstein metric; got {X.metric!r}. Use from_samples, or mm.kmeans."
        )
    return operator, kept


class Atoms:
    """The measures, the atoms that barycentres may use, and the ground distances from those to all points."""

    def __init__(self, X: MetricMeasureSpace, rng: np.random.Generator, deadline: Deadline) -> None:
        self.deadline = deadline
        operator, kept = operator_of(X)
        ground = operator.ground
        self.p = operator.p
        self.weights = X.weights
        self.rows = operator.measures[kept]
        self.measures = packed(operator.measures[kept])
        self.atoms = self.snap = ground.indices
        if len(ground) ** 2 > MOST_DISTANCES:
            pooled = X.weights @ to_masses(self.rows, len(ground))
            half_uniform = pooled / 2 + 0.5 / len(ground)
            n_atoms = max(MOST_DISTANCES // len(ground), _FEWEST_ATOMS)
            self.atoms = quick_centers(ground, half_uniform, n_atoms, self.p, rng)
            self.snap = ground.nearest(self.atoms)[0]
            reserve(
                8 * len(self.atoms) * len(ground),
                f"The distances from {len(self.atoms)} atoms to {len(ground)} points",
            )
        self.distances = (
            operator.ground_matrix
            if self.atoms is ground.indices
            else np.ascontiguousarray(ground.block(self.atoms, ground.indices), dtype=np.float64)
        )
        self.prunes = ground.obeys_triangle or _obeys_triangle(self.distances)

    @property
    def is_whole(self) -> bool:
        """Whether every point of the ground is an atom."""
        return len(self.atoms) == len(self.snap)

    def snapped(self, i: int) -> Array:
        """Measure i as masses on the atoms, with each of its points moved to the nearest atom."""
        places, masses = self.measures.row(i)
        return np.bincount(self.snap[places], masses, len(self.atoms))

    def between(self, centers: Array, first: Array, second: Array, others: Measures | None = None) -> Array:
        solve = functools.partial(wasserstein_pairs, self.distances)
        return in_batches(solve, Measures.of(centers), first, others or self.measures, second, self.p)

    def from_center(self, center: Array, members: Array) -> Array:
        return self.between(center[None], np.zeros_like(members), members)

    def shifts(self, before: Array, after: Array) -> Array:
        """The Wasserstein distance that each centre has moved."""
        moved = Measures.of(after)
        each = np.arange(len(after))
        return self.between(before, each, each, moved._replace(atoms=self.atoms[moved.atoms]))


def _obeys_triangle(D: Array) -> bool:
    is_checkable = len(D) == D.shape[1] <= _MOST_TO_CHECK
    return is_checkable and all((row[:, None] + row >= D * (1 - TIE)).all() for row in D)
