"""What all diffusion distances share, and those whose kernel is a formula."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Rows, find_rows
from mmspace._runtime.numerics.ties import first_least
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.inputs import as_weights
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.kernels.spectrum import KernelMatrix, leading_eigenpairs
from mmspace.metrics.base import Operator
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.operators.affinity import Affinity
from mmspace.metrics.points.sample import Nodes

if TYPE_CHECKING:
    from mmspace.metrics.diffusion import Diffusion

REPEATED = 1e-10
"""Eigenvalues that differ by less than this count as equal."""
MOST_AUTOMATIC = 32
"""About the most eigenvectors that are kept by default."""
_ZERO = 1e-14
"""An eigenvalue of smaller size is set to 0."""
_LEAST_DIVISOR = 1e-12
"""Nystrom's formula skips eigenvalues of smaller size, since dividing by them would only magnify rounding."""
_WEIGHTLESS = 0.01
"""An eigenvector is left out if its weight is under this share of the second's."""
_LIGHT = 1e-8
"""At a point with less than this share of the largest mass, an eigenvector has too few digits to be used as it is."""


class Solution(NamedTuple):
    """The points at their coordinates, the rule that places new points, and the metric with every choice filled in."""

    space: EuclideanOperator
    place: Callable[[Rows], Array]
    metric: Diffusion


class DiffusionOperator(Operator, ABC):
    """Euclidean distances between coordinates, which are computed when they are first needed."""

    obeys_triangle = True

    def __init__(self, nodes: Nodes, metric: Diffusion) -> None:
        super().__init__(nodes.base.points)
        self._nodes, self._metric = nodes, metric

    @abstractmethod
    def _solve(self) -> Solution: ...

    @shared_property
    def _solution(self) -> Solution:
        return self._solve()

    def _space(self, coordinates: Array) -> EuclideanOperator:
        """The points, from the coordinates of their nodes."""
        return EuclideanOperator(self._finished(coordinates)[self._nodes.of_point])

    def _finished(self, coordinates: Array) -> Array:
        if self._metric.normalization != "unit":
            return coordinates
        lengths = np.linalg.norm(coordinates, axis=1, keepdims=True)
        return coordinates / np.where(lengths > 0, lengths, 1)

    @property
    def resolved(self) -> Diffusion:  # type: ignore[override]
        return self._solution.metric

    @property
    def unit(self) -> Unit:  # type: ignore[override]
        return self._solution.space.unit

    def block(self, rows: Array, cols: Array) -> Array:
        space = self._solution.space
        return space.block(rows, space.indices if cols is self.indices else cols)

    def matrix_of(self, kept: Array) -> Array:
        return self._solution.space.matrix_of(kept)

    def coordinates(self) -> Array:
        return self._solution.space.coordinates()

    def block_to(self, new_points: Rows, cols: Array) -> Array:
        space = self._solution.space
        known = find_rows(self.points, new_points)
        placed = space.points[known]
        unknown = np.flatnonzero(known < 0)
        if len(unknown):
            placed[unknown] = self._finished(self._solution.place(new_points[unknown]))
        return space.block_to(placed, cols)

    def nearest(self, centers: Array, new_points: Rows | None = None) -> tuple[Array, Array]:
        if new_points is None:
            return super().nearest(centers)
        # Each piece is a search of the whole sample.
        pieces = row_spans(len(new_points), len(centers), 2**24)
        labels, distances = zip(*(first_least(self.block_to(new_points[piece], centers)) for piece in pieces))
        return np.concatenate(labels), np.concatenate(distances)


class KernelDiffusion(DiffusionOperator):
    """The diffusion of a kernel that is a formula."""

    def __init__(self, nodes: Nodes, affinity: Affinity, metric: Diffusion) -> None:
        super().__init__(nodes, metric)
        self._affinity = affinity
        self._t = 1 if metric.t is None else metric.t
        shares = as_weights("masses", metric.masses, len(self))
        counts = None if metric.masses is None else len(self) * shares
        self._masses = np.bincount(nodes.of_point, counts).astype(float)
        self._degree_power = 1.0 if metric.normalization == "random_walk" else 0.5

    def _solve(self) -> Solution:
        t, masses = self._t, self._masses
        matrix = KernelMatrix(len(masses), self._affinity.strip)
        degrees = (matrix @ masses[:, None])[:, 0]
        light = masses < _LIGHT * masses.max()
        if (lost := (degrees <= 0) & (masses > 0)).any():
            raise ValueError(
                f"kernel is 0 between row {self._nodes.finder.members[lost.argmax()]} and every point."
            )
        degrees[degrees <= 0] = 1
        values, vectors = self._spectrum(matrix, np.sqrt(masses / degrees))
        if values[-1] < -REPEATED and t % 1:
            raise ValueError(
                f"The kernel is not positive definite: it has the eigenvalue {values[-1]:.3g}, of which t={t} is no "
                f"real power. Use a whole t, or n_components={(values > -REPEATED).sum()}."
            )
        values[np.abs(values) < _ZERO] = 0
        values = np.clip(values, -1 if t % 1 == 0 else 0, 1)
        phi = vectors / np.sqrt(np.where(light, 1, masses))[:, None]
        coordinates = phi * values**t * gains(self._metric, masses, degrees)[:, None]
        # Nystrom: coordinates = eta @ extension / degree^power on the sample, and by definition off it.
        gain = math.sqrt(masses @ degrees if self._metric.normalization == "random_walk" else len(self))
        stable = np.abs(values) > _LEAST_DIVISOR
        extension = vectors * np.sqrt(masses / degrees)[:, None]
        extension *= gain * np.power(values, t - 1, out=np.zeros_like(values), where=stable)
        place = partial(self._extend, extension)
        if light.any():
            coordinates[light] = place(self.points[self._nodes.finder.members[light]])
        count = self._metric.n_components or len(values)
        normalization = self._metric.normalization or "symmetric"
        metric = replace(self._metric, t=t, n_components=count, normalization=normalization)
        return Solution(self._space(coordinates), place, metric)

    def _spectrum(self, matrix: KernelMatrix, scale: Array) -> tuple[Array, Array]:
        """The eigenpairs to keep. More are found until the last eigenspace is seen to end."""
        asked = self._metric.n_components
        count = (asked or MOST_AUTOMATIC) + 2
        while True:
            values, vectors = leading_eigenpairs(matrix, scale, count, self._affinity.floor)
            kept = whole_eigenspaces(values, asked or automatic_count(values, self._t), self._t)
            if kept < len(values) or len(values) == matrix.size:
                return values[:kept].copy(), vectors[:, :kept]
            count *= 3

    def _extend(self, extension: Array, new_points: Rows) -> Array:
        power = self._degree_power

        def place(rows: slice) -> Array:
            eta, log_scale = self._affinity.rows(new_points[rows])
            degrees = eta @ self._masses
            if degrees.min() <= 0:
                raise ValueError(
                    f"kernel is 0 between new point {rows.start + degrees.argmin()} and the whole sample."
                )
            factors = 1 if self._metric.normalization == "unit" else np.exp((1 - power) * log_scale)
            return eta @ extension * (factors / degrees**power)[:, None]

        return np.concatenate(parallel_map(place, row_spans(len(new_points), len(self._masses), 2**19)))


def gains(metric: Diffusion, masses: Array, degrees: Array) -> Array:
    """What the normalisation multiplies each point's row of unit eigenvectors by."""
    if metric.normalization == "random_walk":
        return np.sqrt(masses @ degrees / degrees)
    return np.full(len(masses), math.sqrt(masses.sum()))


def whole_eigenspaces(values: Array, count: int, t: float) -> int:
    """`count`, raised to the end of its eigenspace. Components of no weight cannot depend on the basis."""
    count = min(count, len(values))
    while count < len(values) and values[count - 1] - values[count] < REPEATED < abs(values[count]) ** t:
        count += 1
    return count


def automatic_count(values: Array, t: float, most: int = MOST_AUTOMATIC) -> int:
    """How many eigenvectors weigh in the distance. If more than `most` do, the cut falls at a wide spectral gap."""
    if len(values) < 3:
        return len(values)
    count = max(int((values >= values[1] * _WEIGHTLESS ** (1 / max(t, 1))).sum()), 2)
    if count <= most:
        return count
    least = most - MOST_AUTOMATIC // 2
    return least + int(np.diff(values[least - 1 : most + 1]).argmin())
