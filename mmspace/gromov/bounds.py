"""Lower bounds on the Gromov-Wasserstein distance: Mémoli's, and one from the spectra of the distances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power_mean, power_means
from mmspace._runtime.proofs import UNDERFLOW
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.summary import Summary
from mmspace.gromov.costs import by_products, power_costs
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space
from mmspace.transport.exact import Plan, wasserstein

_SLIVER = 1e-13
"""Less mass than this may be the rounding of a sum, so no lower bound rests on it."""


_MOST_FOR_SPECTRA = 1500
"""The most points a side for which the spectral bound is tried."""
_LOCAL_WORK = {1.0: 3e8, 2.0: 3e9}
"""By exponent, the most quantiles that `local_costs` compares over all pairs."""
_OTHER_LOCAL_WORK = 3e7
"""The most quantiles that it compares under any other exponent."""
_FEWEST_BINS, _MOST_BINS, _MOST_LEVELS = 32, 256, 4096
"""The range of the number of bins of quantiles, and the most levels that are compared without bins."""
_THREADED = 10**5
"""The two matrices are sorted on separate threads if the first has more entries than this."""


def _is_uniform(weights: Array) -> bool:
    return bool(weights.max() - weights.min() <= 1e-15 * weights[0])


def _laws(D: Array, weights: Array) -> tuple[Array, Array]:
    """Each row in increasing order, and the cumulative masses of its entries: one row of them if all are alike."""
    if _is_uniform(weights):
        return np.sort(D), np.arange(1, len(D) + 1)[None] / len(D)
    order = np.argsort(D)
    return np.take_along_axis(D, order, axis=1), np.cumsum(weights[order], axis=1)


def _bin_means(values: Array, levels: Array, edges: Array) -> Array:
    """The mean of each row's quantile function between consecutive `edges`, one column a row."""
    levels = np.broadcast_to(np.pad(levels, ((0, 0), (1, 0))), (len(values), values.shape[1] + 1))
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
    laws = parallel_map(
        lambda side: _laws(*side), (problem[:2], problem[2:]), threaded=problem.A.size > _THREADED
    )
    work = _LOCAL_WORK.get(p, _OTHER_LOCAL_WORK)
    most = max(int(work / np.prod(problem.shape)), _FEWEST_BINS)
    if laws[0][1].size + laws[1][1].size <= min(most, _MOST_LEVELS):
        middles, widths = _steps(laws[0][1], laws[1][1])
        P, Q = (_quantiles(*law, middles) for law in laws)
    else:
        edges = np.linspace(0, 1, min(most, _MOST_BINS) + 1)
        P, Q = (_bin_means(*law, edges) for law in laws)
        widths = np.diff(edges)
    costs = power_costs(P, Q, widths, p)
    if by_products(P, Q, p):  # They leave an error in proportion to the two rows' own sums.
        costs -= 1e-14 * ((widths @ P**2)[:, None] + widths @ Q**2)
    return np.maximum(costs, 0, out=costs)


def third_bound(problem: Problem, costs: Array, p: float) -> float:
    """The least mean of `local_costs` over couplings, rooted."""
    plan = wasserstein(costs, problem.a, problem.b, 1)[1]
    cost = Plan(*(part[plan.masses > _SLIVER / 10] for part in plan)).cost(costs)
    return cost ** (1 / p) if cost > UNDERFLOW else 0.0


def between_laws(x: Array, a: Array, y: Array, b: Array, p: float) -> float:
    """W_p between two measures on the line."""
    if len(a) == len(b) and _is_uniform(a) and _is_uniform(b):
        return power_mean(np.abs(np.sort(x) - np.sort(y)), a, p)
    laws = []
    for values, masses in (x, a), (y, b):
        values, where = np.unique(values, return_inverse=True)
        laws.append(
            (values[None], np.cumsum(np.bincount(where, masses), dtype=np.longdouble).astype(float)[None])
        )
    middles, widths = _steps(laws[0][1], laws[1][1])
    return power_mean(np.abs(_quantiles(*laws[0], middles) - _quantiles(*laws[1], middles))[:, 0], widths, p)


def _padded(z: Summary, size: int) -> Array:
    return np.sort(np.concatenate([z.spectrum, np.zeros(size - len(z))]))


def spectral_bound(x: Summary, y: Summary) -> float:
    """A bound on GW_2, and so on GW_p for p >= 2.

    The distances are the sum of their mean, their centred eccentricities and their doubly centred part. These are
    orthogonal under any coupling, and by Hoffman and Wielandt the last differ by at least their spectra do.
    """
    means = [float(z.masses @ z.eccentricities) for z in (x, y)]
    size = len(x) + len(y)
    spread = between_laws(x.eccentricities - means[0], x.masses, y.eccentricities - means[1], y.masses, 2)
    first, second = _padded(x, size), _padded(y, size)
    return max(
        math.hypot(means[0] - means[1], 2**0.5 * spread, float(np.linalg.norm(first - second))) - _SLIVER, 0.0
    )


def spectral_coordinates(spaces: Sequence[MetricMeasureSpace]) -> Array:
    """A row for each space, starting with its mean distance. Distances between rows are at most `spectral_bound`."""
    size = max(map(len, spaces))
    edges = np.linspace(0, 1, 33)
    rows = []
    for X in spaces:
        matrices = Matrices.of(X, X, tables=0)
        z = matrices.summaries[0]
        mean = z.masses @ z.eccentricities
        order = np.argsort(z.eccentricities)
        levels = np.cumsum(z.masses[order])[None]
        spread = _bin_means(z.eccentricities[None, order] - mean, levels, edges)[:, 0]
        row = np.concatenate([[mean], np.sqrt(2 * np.diff(edges)) * spread, _padded(z, 2 * size)])
        rows.append(matrices.unit.convert(row))
    return np.array(rows)


def lower_bound(matrices: Matrices, p: float, deadline: Deadline) -> float:
    """The best bound on GW_p that there is time for."""
    problem = matrices.problem
    x, y = matrices.summaries
    bounds = [abs(x.masses @ x.eccentricities - y.masses @ y.eccentricities) - _SLIVER, 0.0]
    bounds.append(deadline.attempt(lambda: third_bound(problem, local_costs(problem, p), p), 0.0))
    if p >= 2 and max(problem.shape) <= _MOST_FOR_SPECTRA:
        bounds.append(deadline.attempt(lambda: spectral_bound(x, y), 0.0))
    return float(max(bounds))


@dataclass(frozen=True)
class MemoliBounds:
    """Lower bounds on GW_p, and so on GM_p. `third` is the best.

    Attributes
    ----------
    size : float
        The difference between the p-means of the two spaces' distances.
    first : float
        W_p between the laws of the eccentricity, the p-mean of a point's distances.
    second : float
        W_p between the laws of the distance between two independent points.
    third : float
        The cheapest coupling, when a pair costs W_p between the laws of its points' distances.

    See Also
    --------
    memoli_bounds : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.memoli_bounds([0, 1], [0, 3], p=1).third
    1.0
    """

    size: float
    first: float
    second: float
    third: float


def memoli_bounds(X: SpaceLike, Y: SpaceLike, p: float = 2) -> MemoliBounds:
    """The lower bounds of Mémoli, in the convention of `gromov_wasserstein`.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    p : float
        The exponent, at least 1.

    Returns
    -------
    MemoliBounds
        The four bounds.

    See Also
    --------
    gromov_wasserstein : Its `lower` is the best of the third bound and one from the spectra of the distances.

    References
    ----------
    F. Mémoli, "Gromov-Wasserstein distances and the metric approach to object matching", 2011.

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
        x, y = power_means(A, a, p), power_means(B, b, p)
        size = abs(power_mean(x, a, p) - power_mean(y, b, p))
        first = between_laws(x, a, y, b, p)
        second = between_laws(A.ravel(), np.outer(a, a).ravel(), B.ravel(), np.outer(b, b).ravel(), p)
        third = third_bound(problem, local_costs(problem, p), p)
    # The third is at least the others, but at a high p its powers underflow.
    return MemoliBounds(*map(matrices.unit.number, (size, first, second, max(first, second, third))))
