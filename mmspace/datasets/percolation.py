"""The ball of first-passage percolation, and estimates of how it grows."""

import itertools
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.reading.inputs import as_points
from mmspace._runtime.settings import reserve
from mmspace._runtime.tasks import task_seeds
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import TIE, Array, ArrayLike, Seed
from mmspace.metrics.first_passage import FirstPassage, PassageTimes
from mmspace.metrics.polytope import PolytopeNorm
from mmspace.space import MetricMeasureSpace

_FLUCTUATION_EXPONENTS = {2: 1 / 3, 3: 0.24}
"""The mean of T(0, n x) exceeds n times its limit by about n to this power, that of the KPZ class in each dimension."""
_HIGHER_EXPONENT = 0.18
"""The exponent that is used in four or more dimensions."""
_SHARES = np.array([1 / 4, 1 / 2, 1])
"""The shares of the distance at which times are read, to extrapolate from."""
_FIRST_REACH = 1.25
"""The first search reaches this many times as far as the farthest site. It is redone if a path could leave it."""


def percolation_ball(
    t: float, passage_times: PassageTimes, dim: int = 2, rng: Seed = None
) -> MetricMeasureSpace:
    """The space (B(t) / t, T / t, uniform), where B(t) holds the sites of Z^dim reached before time `t`.

    Distances are those of the whole lattice, whose geodesics may leave the ball.

    Parameters
    ----------
    t : float
        The time.
    passage_times : frozen scipy.stats distribution or float
        The law of an edge's time, as in `FirstPassage`.
    dim : int
        The lattice's dimension.
    rng : int, Generator or None
        With one seed, the balls for all t grow in one environment.

    Returns
    -------
    MetricMeasureSpace
        Its points are the sites, divided by t.

    See Also
    --------
    mmspace.datasets.limit_shape : The limit as t grows.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, section 3.5.

    Examples
    --------
    >>> import mmspace as mm
    >>> len(mm.percolation_ball(3, passage_times=1))  # The sites with |x| + |y| < 3.
    13
    """
    limit = check_number("t", t) * (1 - TIE)
    metric = FirstPassage(passage_times, rng, spacing=1 / t)
    ball = metric.environment(check_integer("dim", dim)).ball(np.zeros(dim, dtype=np.int64), limit)
    return MetricMeasureSpace(ball.sites(np.flatnonzero(ball.times < limit)) / t, metric)


@dataclass(frozen=True)
class TimeConstant:
    """An estimate of the time per unit of distance, from independent environments.

    Attributes
    ----------
    value : float
        The estimate, extrapolated to an infinite distance.
    standard_error : float
        Its sampling error.

    See Also
    --------
    time_constant : It returns one.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.time_constant(3, direction=[1], distance=10)
    TimeConstant(value=3.0, standard_error=0.0)
    """

    value: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class LimitShape:
    """An estimate of the limit of B(t) / t.

    Attributes
    ----------
    directions : ndarray of shape (m, dim)
        Unit vectors.
    radii, standard_errors : ndarray of shape (m,)
        The shape's radius along each, and its sampling error.

    See Also
    --------
    limit_shape : It returns one.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.limit_shape(2, [[1, 0], [1, 1]], distance=10).boundary.round(6)
    array([[0.5 , 0.  ],
           [0.25, 0.25]])
    """

    directions: Array
    radii: Array
    standard_errors: Array

    @property
    def boundary(self) -> Array:
        """The (m, dim) points at which the directions leave the shape."""
        return self.directions * self.radii[:, None]

    def space(self, n: int = 1000) -> MetricMeasureSpace:
        """The limit of `percolation_ball`: the shape, with the norm whose unit ball it is, and the uniform measure.

        The shape is the convex hull of `boundary` and of its images under the lattice's symmetries.

        Parameters
        ----------
        n : int
            About how many points of a square grid stand for it. The origin is one of them.

        Returns
        -------
        MetricMeasureSpace
            It takes new points, in the shape or outside it.

        See Also
        --------
        mmspace.compare_kmeans, mmspace.check_convergence : They measure balls against it.

        Examples
        --------
        >>> import mmspace as mm
        >>> limit = mm.datasets.limit_shape(1, distance=10).space(200)
        >>> mm.compare_kmeans(mm.percolation_ball(6, passage_times=1), limit, n_clusters=1).center_error
        0.0
        """
        dim = self.directions.shape[1]
        reach = np.abs(self.boundary).max()
        norm = PolytopeNorm.around(_symmetric_images(self.boundary).reshape(-1, dim))

        def inside(steps: float) -> Array:
            """The shape's points on the grid with this many steps from the origin to its edge."""
            side = 2 * int(steps) + 1
            reserve(8 * side**dim * (dim + 2 * len(norm.facets)), f"A grid of {side}^{dim} points")
            grid = (np.indices((side,) * dim).reshape(dim, -1).T - int(steps)) * (reach / steps)
            return grid[norm.of(grid) <= 1 + TIE]

        steps = check_integer("n", n) ** (1 / dim) / 2  # Right for a cube. A first count corrects it.
        return MetricMeasureSpace(inside(steps * (n / len(inside(steps))) ** (1 / dim)), norm)


def _symmetric_images(vectors: Array) -> Array:
    """The (m, images, dim) images of m vectors under every reflection and exchange of the axes."""
    dim = vectors.shape[1]
    exchanged = vectors[:, list(itertools.permutations(range(dim)))]
    signs = np.array(list(itertools.product([1, -1], repeat=dim)))
    return (exchanged[:, :, None] * signs).reshape(len(vectors), -1, dim)


def _times_to(places: Array, passage_times: PassageTimes, seed: int) -> Array:
    """The times from the origin to (..., dim) places, interpolated between the sites around each."""
    dim = places.shape[-1]
    corners = np.floor(places)[..., None, :] + list(itertools.product([0, 1], repeat=dim))
    shares = (1 - np.abs(corners - places[..., None, :])).prod(axis=-1)
    sites = corners.reshape(-1, dim).astype(np.int64)
    origin = np.zeros(dim, dtype=np.int64)
    environment = FirstPassage(passage_times, seed).environment(dim)
    found = environment.search(origin, int(_FIRST_REACH * np.abs(sites).max()) + 2)
    if (latest := found.times[found.nodes(sites)].max()) > found.escape:
        found = environment.ball(origin, np.nextafter(latest, np.inf))
    return (shares * found.times[found.nodes(sites)].reshape(shares.shape)).sum(axis=-1)


def _paces(
    passage_times: PassageTimes, directions: Array, distance: int, n_repeats: int, rng: Seed
) -> tuple[Array, Array]:
    """For each unit direction x, the limit of T(0, n x) / n, and the standard error of that estimate."""
    dim = directions.shape[1]
    if dim == 1:  # A time is a sum of independent terms, so its mean has no bias to remove.
        images, lengths, coefficients = directions[:, None], np.array([distance]), np.ones(1)
    else:
        images = _symmetric_images(directions)
        lengths = distance * _SHARES
        biases = lengths ** (_FLUCTUATION_EXPONENTS.get(dim, _HIGHER_EXPONENT) - 1)
        # The intercept of the least-squares line through the points (bias, pace).
        coefficients = np.linalg.pinv(np.column_stack([np.ones(len(lengths)), biases]))[0]
    places = images[:, :, None] * lengths[:, None]

    def estimate(seed: int) -> Array:
        return (_times_to(places, passage_times, seed).mean(axis=1) / lengths) @ coefficients

    samples = np.array(parallel_map(estimate, task_seeds(rng, check_integer("n_repeats", n_repeats, 2))))
    if (paces := samples.mean(axis=0)).min() <= 0:
        raise ValueError(f"distance={distance} and n_repeats={n_repeats} are too small to extrapolate from.")
    return paces, samples.std(axis=0, ddof=1) / np.sqrt(n_repeats)


def _unit_rows(name: str, vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not lengths.all():
        raise ValueError(f"{name} must be non-zero, but row {lengths.argmin()} is not.")
    return vectors / lengths


def time_constant(
    passage_times: PassageTimes,
    direction: ArrayLike = (1, 0),
    *,
    distance: int = 100,
    n_repeats: int = 20,
    rng: Seed = None,
) -> TimeConstant:
    """Estimate the limit of T(0, n x) / n, the time constant of first-passage percolation.

    In the plane, the mean of that ratio lies above its limit by a multiple of ``n ** (-2 / 3)``, as the theory of
    Kardar, Parisi and Zhang predicts. So times are read at three distances and extrapolated, with that theory's
    exponent in each dimension. They are averaged over the lattice's symmetries.

    Parameters
    ----------
    passage_times : frozen scipy.stats distribution or float
        The law of an edge's time, as in `FirstPassage`.
    direction : array-like of shape (dim,)
        The vector x.
    distance : int
        The farthest distance, in steps of the lattice.
    n_repeats : int
        The independent environments, at least 2.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    TimeConstant
        The estimate, and its standard error.

    See Also
    --------
    limit_shape : Every direction at once.

    Examples
    --------
    >>> from mmspace import datasets
    >>> round(datasets.time_constant(2, direction=(1, 1), distance=10).value, 9)
    4.0
    """
    vector = as_points("direction", direction).reshape(1, -1)
    reach = check_integer("distance", distance, vector.shape[1])
    paces, errors = _paces(passage_times, _unit_rows("direction", vector), reach, n_repeats, rng)
    length = np.linalg.norm(vector)
    return TimeConstant(float(paces[0] * length), float(errors[0] * length))


def limit_shape(
    passage_times: PassageTimes,
    directions: ArrayLike | None = None,
    *,
    distance: int = 100,
    n_repeats: int = 20,
    rng: Seed = None,
) -> LimitShape:
    """Estimate the limit of the percolation ball B(t) / t, which is the unit ball of the time constant.

    Parameters
    ----------
    passage_times : frozen scipy.stats distribution or float
        The law of an edge's time, as in `FirstPassage`.
    directions : array-like of shape (m, dim), optional
        Where to measure its radius; by default, along 64 directions in the plane.
    distance : int
        The farthest distance, in steps of the lattice, as in `time_constant`.
    n_repeats : int
        The independent environments, at least 2.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    LimitShape
        The radii. Its `space` is the limit as a metric measure space.

    See Also
    --------
    percolation_ball : The spaces that tend to it.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, Theorem 3.17.

    Examples
    --------
    >>> from mmspace import datasets
    >>> float(datasets.limit_shape(2, distance=10).radii.max().round(9))
    0.5
    """
    if directions is None:
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
    units = _unit_rows("directions", as_points("directions", directions))
    reach = check_integer("distance", distance, units.shape[1])
    paces, errors = _paces(passage_times, units, reach, n_repeats, rng)
    return LimitShape(units, 1 / paces, errors / paces**2)
