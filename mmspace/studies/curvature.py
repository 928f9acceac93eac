"""The curvature of a density's Fermat metric."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mmspace._runtime.reading.checks import check_choice, check_number
from mmspace._runtime.reading.inputs import as_points
from mmspace._runtime.types import Array, ArrayLike
from mmspace.metrics.population import density_at

_STEP_SHARE = 1e-3
"""The default step of the differences, as a share of the points' spread or of the sphere's radius."""
_LOG_ROUNDING = 1e-14
"""The rounding that is allowed for in the logarithm of the density, relative to 1 plus its size."""


@dataclass(frozen=True, eq=False)
class Curvature:
    """Estimates, by finite differences, of the largest sectional curvature at each of some points.

    Attributes
    ----------
    is_nonpositive : bool
        Whether none is above 0 by more than the differences' error. On a complete, simply connected manifold, that
        at every point makes the population's Fréchet mean unique.
    value, point, plane : float, ndarray of shape (d,) and ndarray of shape (2, d)
        The largest, where it is, and two orthonormal rows that span its plane.
    values : ndarray of shape (n,)
        One for each point.

    See Also
    --------
    fermat_curvature : It returns one.

    Examples
    --------
    >>> from mmspace import studies
    >>> r = studies.fermat_curvature(lambda x: x[:, 1], [[0, 1]], alpha=3)
    >>> round(r.value, 6), r.point
    (-1.0, array([0., 1.]))
    """

    is_nonpositive: bool
    value: float
    point: Array
    plane: Array
    values: Array = field(repr=False)


def _derivatives(function: Callable[[Array], Array], dim: int, h: float) -> tuple[Array, Array]:
    """The gradients and Hessians at 0 of a function from one offset to many values."""
    steps = h * np.eye(dim)
    gradients = np.array([function(e) - function(-e) for e in steps]).T / (2 * h)
    hessians = np.empty((len(gradients), dim, dim))
    for (i, d), (j, e) in itertools.combinations_with_replacement(enumerate(steps), 2):
        hessians[:, i, j] = hessians[:, j, i] = (
            function(d + e) - function(d - e) - function(e - d) + function(-d - e)
        ) / (4 * h * h)
    return gradients, hessians


def fermat_curvature(
    density: Callable[[Array], Array],
    points: ArrayLike,
    alpha: float = 3,
    *,
    manifold: str = "flat",
    step: float | None = None,
) -> Curvature:
    """Test whether the metric with lengths ``f ** kappa ds``, kappa = (1 - alpha) / l, has no positive curvature.

    This is the criterion of Theorem 3.7 of Groisman, Jonckheere, Serres and Sued (2026), for the metric tensor
    ``f ** (2 kappa)`` that the sample distances converge to. With w and H the gradient and Hessian of log f, the
    curvature of the plane of orthonormal u and v is ``f ** (-2 kappa)`` times

        K - kappa (H(u, u) + H(v, v)) - kappa^2 (|w|^2 - (w.u)^2 - (w.v)^2).

    Parameters
    ----------
    density : callable
        A function from an (m, d) array of points to m positive values.
    points : array-like of shape (n, d)
        Where to look.
    alpha : float
        The Fermat exponent, at least 1.
    manifold : {"flat", "sphere"}
        ``"flat"``, with K = 0, or the unit ``"sphere"``, with K = 1.
    step : float, optional
        The step of the finite differences. The default is a thousandth of the points' spread.

    Returns
    -------
    Curvature
        The largest sectional curvature at each point, and the verdict.

    See Also
    --------
    mmspace.PopulationFermat : The distance itself.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, Theorem 3.7.

    Examples
    --------
    >>> import numpy as np
    >>> from mmspace import studies
    >>> r = studies.fermat_curvature(lambda x: x[:, 1], [[0, 1], [2, 3]], alpha=3)  # The hyperbolic plane.
    >>> r.is_nonpositive, r.values.round(6)
    (True, array([-1., -1.]))
    """
    x = as_points("points", points)
    on_sphere = check_choice("manifold", manifold, ("flat", "sphere")) == "sphere"
    K = 1 if on_sphere else 0
    frames = np.broadcast_to(np.eye(x.shape[1]), (len(x), x.shape[1], x.shape[1]))
    if on_sphere:
        if not np.allclose(norms := np.linalg.norm(x, axis=1), 1):
            raise ValueError(
                f"points must lie on the unit sphere, but row {np.abs(norms - 1).argmax()} does not."
            )
        frames = np.linalg.svd(x[:, None])[2][:, 1:]
    if (dim := frames.shape[1]) < 2:
        raise ValueError(f"Curvature needs at least two dimensions; points has shape {x.shape}.")
    kappa = (1 - check_number("alpha", alpha, 1)) / dim
    if step is None:
        spread = 1 if on_sphere else float(x.std(axis=0).max()) or 1
        h = _STEP_SHARE * spread
    else:
        h = check_number("step", step)

    def log_density(offset: Array) -> Array:
        length, direction = np.linalg.norm(offset), offset @ frames
        moved = np.cos(length) * x + np.sinc(length / np.pi) * direction if on_sphere else x + direction
        return np.log(density_at(density, moved, positive=True))

    def criterion(w: Array, H: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(kappa**2 * w[:, :, None] * w[:, None] - kappa * H)
        return K + values[:, -2:].sum(axis=1) - kappa**2 * (w**2).sum(axis=1), vectors[:, :, -2:]

    fine, coarse = _derivatives(log_density, dim, h), _derivatives(log_density, dim, 2 * h)
    sums, planes = criterion(*((4 * a - b) / 3 for a, b in zip(fine, coarse)))  # Richardson's extrapolation.
    logs = log_density(np.zeros(dim))
    errors = np.abs(sums - criterion(*fine)[0]) + _LOG_ROUNDING * (1 + np.abs(logs)) / h**2
    values = sums * np.exp(-2 * kappa * logs)
    worst = int(values.argmax())
    return Curvature(
        bool((sums <= errors).all()), float(values[worst]), x[worst], planes[worst].T @ frames[worst], values
    )
