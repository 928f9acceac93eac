"""A sample's estimate of the Laplace-Beltrami operator."""

from collections.abc import Callable

import numpy as np

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.inputs import as_floats, as_new_points, as_points, column_names
from mmspace._runtime.threads import parallel_map, row_spans, serial_blas
from mmspace._runtime.types import Array, ArrayLike
from mmspace.kernels.squared import Targets


def smoothed_laplacian(
    points: ArrayLike, function: Callable[[Array], Array], at: ArrayLike, eps: float
) -> Array:
    """``(2 / eps) sum_i k(X_i, x) / sum_{j != i} k(X_i, X_j) (phi(X_i) - phi(x))`` at each point x of `at`.

    Here ``k = exp(-r^2 / (2 eps))``. The factor is that for which the sum tends to the Laplacian of phi.

    Parameters
    ----------
    points : array-like of shape (n, d)
        The sample X.
    function : callable
        The function phi, from an (m, d) array to m values.
    at : array-like of shape (m, d)
        Where to estimate.
    eps : float
        The kernel's variance.

    Returns
    -------
    ndarray of shape (m,)
        The estimate at each point of `at`.

    See Also
    --------
    mmspace.Diffusion : The distance from a graph Laplacian's eigenvectors.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026, equation 3.7.

    Examples
    --------
    >>> from mmspace import datasets, studies
    >>> studies.smoothed_laplacian(datasets.circle(5000).points, lambda x: x[:, 0], [[1, 0]], 1e-2).round(1)
    array([-1.])
    """
    from scipy.special import logsumexp

    x = as_points("points", points)
    at = as_new_points("at", at, x.shape[1], column_names(points))
    width = (2 * check_number("eps", eps)) ** 0.5
    own, there = (as_floats("function's values", function(z)) for z in (x, at))
    if len(x) < 2 or own.shape != (len(x),):
        raise ValueError(
            f"There must be at least two points, and one value for each; got shapes {x.shape} and {own.shape}."
        )
    targets = Targets((x - x[0]) / width)

    def exponents(z: Array) -> Array:
        return -targets.distances((z - x[0]) / width, squared=True)

    def log_degrees(rows: slice) -> Array:
        block = exponents(x[rows])
        np.fill_diagonal(block[:, rows], -np.inf)
        return logsumexp(block, axis=1)

    with serial_blas():
        degrees = np.concatenate(parallel_map(log_degrees, row_spans(len(x), len(x))))
        sums = parallel_map(
            lambda s: (np.exp(exponents(at[s]) - degrees) * (own - there[s, None])).sum(axis=1),
            row_spans(len(at), len(x)),
        )
    return 2 / eps * np.concatenate([[], *sums])
