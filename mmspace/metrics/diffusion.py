"""Diffusion distances and Laplacian eigenmaps."""

from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from mmspace._runtime.numerics.rows import Rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_choice, check_integer, check_number
from mmspace._runtime.reading.inputs import as_floats, as_weights
from mmspace._runtime.types import Array, ArrayLike
from mmspace.kernels.base import KernelLike, as_kernel
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import Learned, MetricLike, as_metric
from mmspace.metrics.operators.affinity import GaussianAffinity, KernelAffinity
from mmspace.metrics.operators.diffusion_graph import GraphDiffusion
from mmspace.metrics.operators.diffusion_operator import DiffusionOperator, KernelDiffusion
from mmspace.metrics.points.readers import Reader, read_dense
from mmspace.metrics.points.sample import Nodes
from mmspace.neighbours.finders import Finder

_FEW = 16
"""Up to this many points, the default kernel is the Gaussian whose bandwidth is their median distance."""


@dataclass(frozen=True)
class Diffusion(Learned):
    """The distance between points' diffusion coordinates.

    Let eta be the kernel matrix, D its row sums, and (mu_m, u_m) the eigenpairs of ``D^-1/2 eta D^-1/2``,
    from mu_1 = 1 down. Then ``d(i, j)^2 = sum_m mu_m^(2 t) (phi_m[i] - phi_m[j])^2`` over the first
    `n_components`.

    With a `bandwidth` or a `kernel`, this is the papers' definition: every row of the sample counts, copies too, and
    new points are placed by Nystrom's formula. With neither, the kernel is that of `n_neighbors`, which suits itself to
    the local density, to stray points and to many dimensions.

    Parameters
    ----------
    t : float, optional
        The time, at least 0. With 0, the coordinates are Laplacian eigenmaps. With a `bandwidth` or a `kernel` the
        default is 1. Otherwise it is the time at which the walk begins to mix within clusters.
    n_components : int, optional
        The eigenvectors kept, the first included. It is raised to keep a repeated eigenvalue whole. By
        default, those are kept whose weight is over 1% of the second's, up to about 32.
    bandwidth : float, optional
        The sigma in ``eta = exp(-d^2 / (2 sigma^2))``. On 16 points or fewer, the default is their median distance.
    normalization : {"symmetric", "random_walk", "unit"}, optional
        ``"symmetric"`` takes ``phi = sqrt(n) u``, as Groisman, Jonckheere, Serres and Sued do, with the factor that
        makes it converge. ``"random_walk"`` takes ``phi = u / sqrt(D / sum(D))``, as Coifman and Lafon do. ``"unit"``
        scales each point's coordinates to length 1, as Ng, Jordan and Weiss do. With a `bandwidth` or a `kernel` the
        default is ``"symmetric"``. Otherwise it is the random walk's phi, scaled to a mean square of 1 over the points.
    base : Metric, str or callable, optional
        The metric d; Euclidean by default.
    kernel : Kernel or callable, optional
        Any non-negative kernel on the points, in place of the Gaussian.
    n_neighbors : int, optional
        With k neighbours, a point gives its r-th the weight ``exp(-(d / s)^2) / (r + 2)``, where s is 1.5 times the
        distance to neighbour number ``max(k // 4, 5)``. On a sample of about two dimensions, the factor is 0.8, and
        points in sparse places give less. The two directions are added, and the walk rests half of the time.
        Neighbours that tie take the lowest rank, and share the last places.
        Copies and replicates count as one point, and a new point is interpolated among its nearest. The default is 20;
        fewer on a small sample, and up to 64 on a large one of low dimension.
    n_clusters : int, optional
        The number of clusters that the default `t` and `n_components` should bring out, under the kernel of
        `n_neighbors`. By default it is read from the gaps in the spectrum.
    masses : array_like of shape (n,), optional
        The measure that the walk runs on, where that is not uniform on the rows. This gives the population distance of
        that measure (Groisman et al., equation 3.6): whole masses have the effect of so many copies. Under the kernel
        of `n_neighbors`, each edge is weighted by the masses at its ends, over the median one. A space's own `weights`
        never reach its metric, so give the masses to both.

    See Also
    --------
    Fermat : Shortest paths that favour dense regions.
    Isomap : Shortest paths that ignore the density.

    References
    ----------
    Coifman and Lafon (2006), Diffusion maps. Ng, Jordan and Weiss (2001), On spectral clustering. Groisman, Jonckheere,
    Serres and Sued (2026), section 3.3.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([0, 1, 100, 101], metric=mm.Diffusion(bandwidth=1))
    >>> X.distances([0], [1, 2]).round(4)
    array([[0.6927, 2.0591]])
    >>> copies = mm.MetricMeasureSpace([0, 1, 1, 1], mm.Diffusion(bandwidth=1))
    >>> measure = mm.MetricMeasureSpace([0, 1], mm.Diffusion(bandwidth=1, masses=[1, 3]), weights=[1, 3])
    >>> round(copies.diameter(), 9) == round(measure.diameter(), 9)
    True
    """

    t: float | None = None
    n_components: int | None = None
    bandwidth: float | None = None
    normalization: str | None = None
    base: MetricLike | None = None
    _: KW_ONLY
    kernel: KernelLike | None = None
    n_neighbors: int | None = None
    n_clusters: int | None = None
    masses: ArrayLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.t is not None:
            check_number("t", self.t, 0)
        if self.normalization is not None:
            check_choice("normalization", self.normalization, ("symmetric", "random_walk", "unit"))
        for name in "n_components", "n_neighbors", "n_clusters":
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth)
        as_metric("base", self.base)
        if self.kernel is not None:
            as_kernel(self.kernel)
            if self.bandwidth is not None or self.base is not None:
                raise ValueError(
                    "kernel replaces the Gaussian that bandwidth and base describe; leave those out."
                )
        if self._has_formula and (self.n_neighbors or self.n_clusters):
            raise ValueError(
                "n_neighbors and n_clusters describe the default kernel; leave out bandwidth and kernel."
            )
        if self.masses is not None:
            masses = as_floats("masses", self.masses)
            as_weights("masses", masses, masses.size)
            if not (self._has_formula or masses.all()):
                raise ValueError("masses must be positive, unless there is a bandwidth or a kernel.")
            object.__setattr__(self, "masses", tuple(masses.tolist()))  # So that metrics compare and hash.

    @property
    def _has_formula(self) -> bool:
        return self.bandwidth is not None or self.kernel is not None

    def for_resample(self) -> Metric | None:
        return super().for_resample() if self.masses is None else None

    def read(self, name: str, data: object) -> tuple[Reader, Rows]:
        return super().read(name, data) if self.kernel is None else read_dense(name, data)

    def fit(self, points: Array) -> DiffusionOperator:
        as_weights("masses", self.masses, len(points))
        nodes = Nodes.fit(points, self.base)
        chosen = replace(self, base=nodes.base_metric)
        if self.kernel is not None:
            kernel = as_kernel(self.kernel).fit(points)
            return KernelDiffusion(nodes, KernelAffinity(nodes, kernel), replace(chosen, kernel=kernel))
        if self.bandwidth is None and (len(nodes) > _FEW or self.n_neighbors or self.n_clusters):
            return GraphDiffusion(nodes, chosen)
        bandwidth = self.bandwidth or nodes.base.unit.number(_median_distance(nodes.finder))
        affinity = GaussianAffinity(nodes, float(Unit(bandwidth) / nodes.base.unit))
        return KernelDiffusion(nodes, affinity, replace(chosen, bandwidth=bandwidth))


def _median_distance(finder: Finder) -> float:
    distances = finder.measure(finder.members, finder.members)[np.triu_indices(len(finder), 1)]
    return float(np.median(distances)) if len(distances) else 1.0
