"""Optimal quantisation of a space's measure."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.types import Array, Seed
from mmspace.clustering.cells import radius_of
from mmspace.clustering.solve import kmeans
from mmspace.metrics.sets import finder_of
from mmspace.space import MetricMeasureSpace, as_masses, as_space


@dataclass(frozen=True, eq=False)
class Quantization:
    """A few weighted points that stand for a space.

    Attributes
    ----------
    space
        The points at `centers`, under the same metric.
    centers, labels
        As in `Clustering`.
    error
        ``(sum_i w_i d(x_i, centers)^p)^(1/p)``: the Wasserstein distance to the centres with their Voronoi masses.
    is_exact
        Whether the centres are proved optimal, for the corrected measure if there is one.
    """

    space: MetricMeasureSpace
    centers: Array = field(repr=False)
    labels: Array = field(repr=False)
    error: float
    is_exact: bool


def _neighbour_density(X: MetricMeasureSpace, dim: float) -> Array:
    """The mass of each point's nearest few, over their radius to the `dim`."""
    operator = X.operator
    distances, near = finder_of(operator, operator.indices).nearest(
        operator.indices, max(int(len(X) ** 0.5), 2)
    )
    radii = distances[:, -1] / (distances.max() or 1)
    return (
        np.maximum(X.weights[near].sum(axis=1), X.weights)
        / np.maximum(radii, radii[radii > 0].min(initial=1)) ** dim
    )


def quantize(
    X: Any,
    n_points: int,
    *,
    p: float = 2,
    intrinsic_dim: float | None = None,
    density: Any = None,
    exact: bool = False,
    rng: Seed = None,
    progress: bool | None = None,
) -> Quantization:
    """The measure on at most `n_points` points of the space that is nearest to its own in W_p.

    These are the n-means, with their Voronoi masses. For a density rho in l dimensions they crowd like
    ``rho ** (l / (l + p))`` (Zador), so they are not themselves a sample of it.

    Parameters
    ----------
    intrinsic_dim
        Give l to correct that: ``rho ** ((l + p) / l)`` is quantised, and the centres get equal masses.
    density
        rho at each point, up to a factor. By default it is estimated from the sqrt(n) nearest neighbours.
    exact, rng, progress
        As in `kmeans`.

    Examples
    --------
    >>> import mmspace as mm
    >>> q = mm.quantize([0, 1, 2, 10], 2, p=1)
    >>> q.space.points.ravel(), q.space.weights, q.error
    (array([ 1., 10.]), array([0.75, 0.25]), 0.5)
    """
    X, p = as_space("X", X), check_number("p", p, 1)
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
    return Quantization(
        X.with_weights(None).subspace(c.centers).with_weights(masses), c.centers, c.labels, error, c.is_exact
    )
