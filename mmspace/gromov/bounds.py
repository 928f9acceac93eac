"""Mémoli's lower bounds on the Gromov-Wasserstein distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.gromov.costs import power_costs
from mmspace.space import as_space
from mmspace.transport.exact import wasserstein
from mmspace.transport.line import line_wasserstein


def _laws(D: Array, weights: Array) -> tuple[Array, Array]:
    """Each row in increasing order, and the cumulative masses of its entries: one row of them if all are alike."""
    if np.ptp(weights) <= 1e-15 * weights[0]:
        return np.sort(D), np.arange(1, len(D) + 1)[None] / len(D)
    order = np.argsort(D)
    return np.take_along_axis(D, order, axis=1), np.cumsum(weights[order], axis=1)


def _bin_means(values: Array, levels: Array, edges: Array) -> Array:
    """The mean of each row's quantile function between consecutive `edges`, one column a row."""
    levels = np.broadcast_to(np.pad(levels, ((0, 0), (1, 0))), (len(values), len(values) + 1))
    areas = np.pad(np.cumsum(values * np.diff(levels), axis=1), ((0, 0), (1, 0)))
    return np.diff([np.interp(edges, *row) for row in zip(levels, areas)]).T / np.diff(edges)[:, None]


def local_costs(problem: Problem, p: float) -> Array:
    """W_p^p between the distances from point i and those from point j.

    Where that is too much work, quantiles are averaged in bins, which by Jensen's inequality can only lower it.
    """
    laws = _laws(problem.A, problem.a), _laws(problem.B, problem.b)
    most = max(int((3e9 if p == 2 else 3e8 if p == 1 else 3e7) / np.prod(problem.shape)), 32)
    edges = np.linspace(0, 1, min(most, 256) + 1)
    if laws[0][1].size + laws[1][1].size <= min(most, 4096):
        edges = np.unique(np.concatenate([[0], laws[0][1].ravel(), laws[1][1].ravel()]))
        edges = edges[np.diff(edges, prepend=-1) > 1e-12]
    return power_costs(_bin_means(*laws[0], edges), _bin_means(*laws[1], edges), np.diff(edges), p)


def third_bound(problem: Problem, costs: Array, p: float) -> float:
    """The least mean of `local_costs` over couplings, rooted."""
    rounding = 1e-15 if p == 2 and costs.size > 100 else 0.0
    return max(wasserstein(np.maximum(costs, 0), problem.a, problem.b, 1)[0] - rounding, 0.0) ** (1 / p)


def _between_laws(x: Array, a: Array, y: Array, b: Array, p: float) -> float:
    (x, i), (y, j) = np.unique(x, return_inverse=True), np.unique(y, return_inverse=True)
    return line_wasserstein(x, np.bincount(i, a), y, np.bincount(j, b), p)


@dataclass(frozen=True)
class MemoliBounds:
    """Lower bounds on GW_p, and so on GM_p. Up to rounding, `third` is the best on small spaces.

    Attributes
    ----------
    size
        The difference between the p-means of the two spaces' distances.
    first
        W_p between the laws of the eccentricity, the p-mean of a point's distances.
    second
        W_p between the laws of the distance between two independent points.
    third
        The cheapest coupling, when a pair costs W_p between the laws of its points' distances.
    """

    size: float
    first: float
    second: float
    third: float


def memoli_bounds(X: Any, Y: Any, p: float = 2) -> MemoliBounds:
    """The lower bounds of Mémoli, in the convention of `gromov_wasserstein`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.memoli_bounds([0, 1], [0, 3], p=1)
    MemoliBounds(size=1.0, first=1.0, second=1.0, third=1.0)
    """
    p = check_number("p", p, 1)
    with serial_blas():
        matrices = Matrices.of(as_space("X", X), as_space("Y", Y), tables=12)
        A, a, B, b = problem = matrices.problem
        x, y = A**p @ a, B**p @ b
        values: tuple[Any, ...] = (
            abs((a @ x) ** (1 / p) - (b @ y) ** (1 / p)),
            _between_laws(x ** (1 / p), a, y ** (1 / p), b, p),
            _between_laws(A.ravel(), np.outer(a, a).ravel(), B.ravel(), np.outer(b, b).ravel(), p),
            third_bound(problem, local_costs(problem, p), p),
        )
    return MemoliBounds(*map(matrices.unit.number, values))
