"""Diffusion distances and Laplacian eigenmaps."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_choice, check_integer, check_number
from mmspace._runtime.rows import Rows, find_rows
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.kernels.base import KernelLike, as_kernel
from mmspace.kernels.spectrum import KernelMatrix, leading_eigenpairs
from mmspace.metrics.affinity import Affinity, GaussianAffinity, KernelAffinity, default_bandwidth
from mmspace.metrics.base import Operator
from mmspace.metrics.choose import Learned, MetricLike, as_metric
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.readers import Reader, read_dense
from mmspace.metrics.sample import Nodes

_REPEATED = 1e-10
_MOST_AUTOMATIC = 32


@dataclass(frozen=True)
class Diffusion(Learned):
    """The distance between points' diffusion coordinates.

    Let eta be the kernel matrix, D its row sums, and (mu_m, u_m) the eigenpairs of ``D^-1/2 eta D^-1/2``,
    from mu_1 = 1 down. Then ``d(i, j)^2 = sum_m mu_m^(2 t) (phi_m[i] - phi_m[j])^2`` over the first
    `n_components`. New points are placed by Nystrom's formula.

    Parameters
    ----------
    t
        The time, at least 0. With 0, the coordinates are Laplacian eigenmaps.
    n_components
        The eigenvectors kept, the first included. It is raised to keep a repeated eigenvalue whole. By
        default, those are kept whose weight is over 1% of the second's, up to 32.
    bandwidth
        The sigma in ``eta = exp(-d^2 / (2 sigma^2))``. The default is half the distance from a typical point
        to its k-th neighbour, with k = n / 100 held between 8 and 64, and more where that would cut a point
        off. Up to 16 points, it is their median distance.
    normalization
        ``"symmetric"`` takes ``phi = sqrt(n) u``, as Groisman, Jonckheere, Serres and Sued (2026) do, with the
        factor that makes it converge. ``"random_walk"`` takes ``phi = u / sqrt(D / sum(D))``, as Coifman and
        Lafon do.
    base
        The metric d in the Gaussian; Euclidean by default.
    kernel
        Any non-negative kernel on the points, in place of that Gaussian.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([0, 1, 100, 101], metric=mm.Diffusion(bandwidth=1))
    >>> X.distances([0], [1, 2]).round(4)
    array([[0.6927, 2.0591]])
    """

    t: float = 1
    n_components: int | None = None
    bandwidth: float | None = None
    normalization: str = "symmetric"
    base: MetricLike | None = None
    _: KW_ONLY
    kernel: KernelLike | None = None

    def __post_init__(self) -> None:
        check_number("t", self.t, 0)
        check_choice("normalization", self.normalization, ("symmetric", "random_walk"))
        if self.n_components is not None:
            check_integer("n_components", self.n_components)
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth)
        as_metric("base", self.base)
        if self.kernel is not None:
            as_kernel(self.kernel)
            if self.bandwidth is not None or self.base is not None:
                raise ValueError(
                    "kernel replaces the Gaussian that bandwidth and base describe; leave those out."
                )

    def read(self, name: str, data: Any) -> tuple[Reader, Rows]:
        return super().read(name, data) if self.kernel is None else read_dense(name, data)

    def fit(self, points: Array) -> "DiffusionOperator":
        nodes = Nodes.fit(points, self.base)
        if self.kernel is not None:
            kernel = as_kernel(self.kernel).fit(points)
            return DiffusionOperator(nodes, KernelAffinity(nodes, kernel), replace(self, kernel=kernel))
        bandwidth = self.bandwidth or nodes.base.unit.number(default_bandwidth(nodes.finder))
        affinity = GaussianAffinity(nodes, float(Unit(bandwidth) / nodes.base.unit))
        return DiffusionOperator(nodes, affinity, replace(self, bandwidth=bandwidth, base=nodes.base_metric))


@dataclass(frozen=True, eq=False)
class _Solution:
    """``coordinates = eta @ extension / degree^power`` holds for sample points, and defines it for new ones."""

    space: EuclideanOperator
    extension: Array


class DiffusionOperator(Operator):
    obeys_triangle = True

    def __init__(self, nodes: Nodes, affinity: Affinity, metric: Diffusion) -> None:
        super().__init__(nodes.base.points)
        self._nodes, self._affinity, self._metric = nodes, affinity, metric
        self._copies = np.bincount(nodes.of_point).astype(np.float64)

    @property
    def resolved(self) -> Diffusion:  # type: ignore[override]
        return replace(
            self._metric, n_components=self._metric.n_components or self._solution.extension.shape[1]
        )

    @property
    def unit(self) -> Unit:  # type: ignore[override]
        return self._solution.space.unit

    @cached_property
    def _solution(self) -> _Solution:
        t, copies = self._metric.t, self._copies
        matrix = KernelMatrix(len(copies), self._affinity.strip)
        degrees = (matrix @ copies[:, None])[:, 0]
        if degrees.min() <= 0:
            raise ValueError(
                f"kernel is 0 between row {self._nodes.finder.members[degrees.argmin()]} and every point."
            )
        values, vectors = self._spectrum(matrix, np.sqrt(copies / degrees))
        if values[-1] < -_REPEATED and t % 1:
            raise ValueError(
                f"The kernel is not positive definite: it has the eigenvalue {values[-1]:.3g}, of which t={t} is no "
                f"real power. Use a whole t, or n_components={(values > -_REPEATED).sum()}."
            )
        values[np.abs(values) < 1e-14] = 0
        values = np.clip(values, -1 if t % 1 == 0 else 0, 1)
        phi = vectors / np.sqrt(copies)[:, None]
        extension = phi * (copies / np.sqrt(degrees))[:, None]
        if self._metric.normalization == "symmetric":
            gain = math.sqrt(len(self))
        else:
            gain, phi = math.sqrt(copies @ degrees), phi / np.sqrt(degrees)[:, None]
        stable = np.abs(values) > 1e-12  # Dividing by less would only magnify rounding.
        extension *= gain * np.power(values, t - 1, out=np.zeros_like(values), where=stable)
        return _Solution(EuclideanOperator((gain * phi * values**t)[self._nodes.of_point]), extension)

    def _spectrum(self, matrix: KernelMatrix, scale: Array) -> tuple[Array, Array]:
        """The eigenpairs to keep. More are found until the last eigenspace is seen to end."""
        asked, t = self._metric.n_components, self._metric.t
        count = (asked or _MOST_AUTOMATIC) + 2
        while True:
            values, vectors = leading_eigenpairs(matrix, scale, count, self._affinity.floor)
            kept = min(asked or _automatic_count(values, t), len(values))
            # Components of no weight cannot depend on the basis.
            while (
                kept < len(values)
                and values[kept - 1] - values[kept] < _REPEATED
                and abs(values[kept]) ** t > _REPEATED
            ):
                kept += 1
            if kept < len(values) or len(values) == matrix.size:
                return values[:kept].copy(), vectors[:, :kept]
            count *= 3

    def block(self, rows: Array, cols: Array) -> Array:
        space = self._solution.space
        return space.block(rows, space.indices if cols is self.indices else cols)

    def matrix_of(self, kept: Array) -> Array:
        return self._solution.space.matrix_of(kept)

    def coordinates(self) -> Array:
        return self._solution.space.coordinates()

    def block_to(self, new_points: Array, cols: Array) -> Array:
        solution, power = self._solution, 0.5 if self._metric.normalization == "symmetric" else 1.0

        def place(rows: slice) -> Array:
            eta, log_scale = self._affinity.rows(new_points[rows])
            degrees = eta @ self._copies
            if degrees.min() <= 0:
                raise ValueError(
                    f"kernel is 0 between new point {rows.start + degrees.argmin()} and the whole sample."
                )
            return eta @ solution.extension * (np.exp((1 - power) * log_scale) / degrees**power)[:, None]

        placed = np.concatenate(parallel_map(place, row_spans(len(new_points), len(self._copies), 2**19)))
        known = find_rows(self.points, new_points)
        placed[known >= 0] = solution.space.points[known[known >= 0]]
        return solution.space.block_to(placed, cols)


def _automatic_count(values: Array, t: float) -> int:
    """Those that weigh in the distance. Where they are too many, the cut falls at a wide gap."""
    if len(values) < 3:
        return len(values)
    count = max(int((values >= values[1] * 0.01 ** (1 / max(t, 1))).sum()), 2)
    if count <= _MOST_AUTOMATIC:
        return count
    least = _MOST_AUTOMATIC // 2
    return least + int(np.diff(values[least - 1 : _MOST_AUTOMATIC + 1]).argmin())
