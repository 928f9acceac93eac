"""Optimal quantisation of a space's measure."""

from dataclasses import dataclass, field

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.types import Array, Seed, Weights
from mmspace.clustering.cells import radius_of
from mmspace.clustering.solve import kmeans
from mmspace.metrics.queries.sets import finder_of
from mmspace.space import MetricMeasureSpace, SpaceLike, as_masses, as_space


@dataclass(frozen=True, eq=False)
class Quantization:
    """A few weighted points that stand for a space.

    Attributes
    ----------
    space : MetricMeasureSpace
        The points at `centers`, under the same metric.
    centers, labels : ndarray of int, shapes (k,) and (n,)
        As in `Clustering`.
    error : float
        ``(sum_i w_i d(x_i, centers)^p)^(1/p)``: the Wasserstein distance to the centres with their Voronoi masses.
    is_exact : bool
        Whether the centres are proved optimal, for the corrected measure if there is one.

    See Also
    --------
    quantize : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> q = mm.quantize([0, 1, 2, 10], 2, p=1)
    >>> q.centers, q.labels
    (array([1, 3]), array([0, 0, 0, 1]))
    """

    space: MetricMeasureSpace
    centers: Array = field(repr=False)
    labels: Array = field(repr=False)
    error: float
    is_exact: bool


def _neighbour_density(X: MetricMeasureSpace, dim: float) -> Array:
    """The mass of each point's nearest few, over their radius to the `dim`."""
    operator = X.operator
    count = max(int(len(X) ** 0.5), 2)
    distances, near = finder_of(operator, operator.indices).nearest(operator.indices, count)
    radii = distances[:, -1] / (distances.max() or 1)
    masses = np.maximum(X.weights[near].sum(axis=1), X.weights)
    return masses / np.maximum(radii, radii[radii > 0].min(initial=1)) ** dim


def quantize(
    X: SpaceLike,
    n_points: int,
    *,
    p: float = 2,
    intrinsic_dim: float | None = None,
    density: Weights = None,
    exact: bool = False,
    rng: Seed = None,
    progress: bool | None = None,
) -> Quantization:
    """The measure on at most `n_points` points of the space that is nearest to its own in W_p.

    These are the n-means, with their Voronoi masses. For a density rho in l dimensions they crowd like
    ``rho ** (l / (l + p))`` (Zador; see [1]_), so they are not themselves a sample of it.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    n_points : int
        The most points to keep.
    p : float, default 2
        The exponent, at least 1.
    intrinsic_dim : float, optional
        Give l to correct that: ``rho ** ((l + p) / l)`` is quantised, and the centres get equal masses.
    density : array-like of shape (n,), or mapping, optional
        The value of rho at each point, up to a factor. By default it is estimated from the sqrt(n) nearest
        neighbours.
    exact : bool, default False
        Whether to go on to a proof, as in `kmeans`.
    rng : int or numpy.random.Generator, optional
        The seed. One seed gives one answer on any number of threads.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Quantization
        The smaller space, and its distance from this one.

    See Also
    --------
    kmeans : The search for the points.
    delta_net : Points that cover the space, whatever its measure.

    References
    ----------
    .. [1] Graf and Luschgy, "Foundations of Quantization for Probability Distributions", Springer, 2000.

    Examples
    --------
    >>> import mmspace as mm
    >>> q = mm.quantize([0, 1, 2, 10], 2, p=1)
    >>> q.space.points.ravel(), q.space.weights, q.error
    (array([ 1., 10.]), array([0.75, 0.25]), 0.5)
    """
    X = as_space("X", X)
    p = check_number("p", p, 1)
    check_integer("n_points", n_points)
    target = X
    if intrinsic_dim is not None:
        dim = check_number("intrinsic_dim", intrinsic_dim)
        rho = _neighbour_density(X, dim) if density is None else as_masses("density", density, X)
        target = X.with_weights(X.weights * (rho / rho.max()) ** (p / dim))
    elif density is not None:
        raise ValueError("density serves Zador's correction, which needs intrinsic_dim too.")
    c = kmeans(target, n_points, p=p, exact=exact, rng=rng, progress=progress)
    masses = np.bincount(c.labels, X.weights, len(c.centers)) if target is X else None
    error = radius_of(X, c.centers, p)
    space = X.with_weights(None).subspace(c.centers).with_weights(masses)
    return Quantization(space, c.centers, c.labels, error, c.is_exact)
