"""A sample's estimate of the Laplace-Beltrami operator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.inputs import as_floats, as_new_points, as_points, column_names
from mmspace._runtime.threads import parallel_map, row_spans, serial_blas
from mmspace._runtime.types import Array
from mmspace.kernels.squared import Targets


def smoothed_laplacian(points: Any, function: Callable[[Array], Array], at: Any, eps: float) -> Array:
    """``(2 / eps) sum_i k(X_i, x) / sum_{j != i} k(X_i, X_j) (phi(X_i) - phi(x))`` at each point x of `at`.

    Here ``k = exp(-r^2 / (2 eps))``, and phi is `function`, from an (m, d) array to m values. This is equation 3.7 of
    Groisman, Jonckheere, Serres and Sued (2026), with the factor for which it tends to the Laplacian of phi.

    Examples
    --------
    >>> from mmspace import datasets, studies
    >>> studies.smoothed_laplacian(datasets.circle(5000).points, lambda x: x[:, 0], [[1, 0]], 1e-2).round(1)
    array([-1.])
    """
    from scipy.special import logsumexp

    x = as_points("points", points)
    at, width = (
        as_new_points("at", at, x.shape[1], column_names(points)),
        (2 * check_number("eps", eps)) ** 0.5,
    )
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
