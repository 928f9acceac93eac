"""Mémoli's lower bounds on the Gromov-Wasserstein distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_number
from mmspace._runtime.powers import power_mean
from mmspace._runtime.proofs import UNDERFLOW
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Matrices, Problem
from mmspace.gromov.costs import by_products, power_costs
from mmspace.space import as_space
from mmspace.transport.exact import Plan, wasserstein

_SLIVER = 1e-13
"""Less mass than this may be the rounding of a sum, so no lower bound rests on it."""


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


def _quantiles(values: Array, levels: Array, shares: Array) -> Array:
    """Each row's quantile function at `shares`, one column a row."""
    if len(levels) == 1:
        return np.ascontiguousarray(values[:, np.searchsorted(levels[0, :-1], shares)].T)
    return np.column_stack([row[np.searchsorted(own[:-1], shares)] for row, own in zip(values, levels)])


def _steps(*levels: Array) -> tuple[Array, Array]:
    """The middles and widths of the intervals between all `levels`, without those that are only their rounding."""
    edges = np.unique(np.concatenate([[0], *(part.ravel() for part in levels)]))
    widths = np.diff(edges)
    return (edges[1:] - widths / 2)[widths > _SLIVER], widths[widths > _SLIVER]


def local_costs(problem: Problem, p: float) -> Array:
    """W_p^p between the distances from point i and those from point j.

    Where that is too much work, quantiles are averaged in bins, which by Jensen's inequality can only lower it.
    """
    laws = _laws(problem.A, problem.a), _laws(problem.B, problem.b)
    most = max(int((3e9 if p == 2 else 3e8 if p == 1 else 3e7) / np.prod(problem.shape)), 32)
    if laws[0][1].size + laws[1][1].size <= min(most, 4096):
        middles, widths = _steps(laws[0][1], laws[1][1])
        P, Q = (_quantiles(*law, middles) for law in laws)
    else:
        edges = np.linspace(0, 1, min(most, 256) + 1)
        (P, Q), widths = (_bin_means(*law, edges) for law in laws), np.diff(edges)
    costs = power_costs(P, Q, widths, p)
    if by_products(P, Q, p):  # They leave an error in proportion to the two rows' own sums.
        costs -= 1e-14 * ((widths @ P**2)[:, None] + widths @ Q**2)
    return np.maximum(costs, 0, out=costs)


def third_bound(problem: Problem, costs: Array, p: float) -> float:
    """The least mean of `local_costs` over couplings, rooted."""
    plan = wasserstein(costs, problem.a, problem.b, 1)[1]
    cost = Plan(*(part[plan.masses > _SLIVER / 10] for part in plan)).cost(costs)
    return cost ** (1 / p) if cost > UNDERFLOW else 0.0


def _between_laws(x: Array, a: Array, y: Array, b: Array, p: float) -> float:
    laws = []
    for values, masses in (x, a), (y, b):
        values, where = np.unique(values, return_inverse=True)
        laws.append(
            (values[None], np.cumsum(np.bincount(where, masses), dtype=np.longdouble).astype(float)[None])
        )
    middles, widths = _steps(laws[0][1], laws[1][1])
    return power_mean(np.abs(_quantiles(*laws[0], middles) - _quantiles(*laws[1], middles))[:, 0], widths, p)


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
        x, y = (np.array([power_mean(row, masses, p) for row in D]) for D, masses in ((A, a), (B, b)))
        values: tuple[Any, ...] = (
            abs(power_mean(x, a, p) - power_mean(y, b, p)),
            _between_laws(x, a, y, b, p),
            _between_laws(A.ravel(), np.outer(a, a).ravel(), B.ravel(), np.outer(b, b).ravel(), p),
            third_bound(problem, local_costs(problem, p), p),
        )
    return MemoliBounds(*map(matrices.unit.number, values))
