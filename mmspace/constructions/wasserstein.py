"""The Wasserstein distance between two measures on one space."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array, Weights
from mmspace.metrics.base import Operator
from mmspace.metrics.queries.sets import line_of
from mmspace.space import SpaceLike, as_masses, as_space
from mmspace.transport import exact
from mmspace.transport.bottleneck import bottleneck
from mmspace.transport.exact import Plan
from mmspace.transport.simplex import WHOLE

_DUST = 2e-15
"""A smaller mass in a plan is only the rounding of the two measures."""


@dataclass(frozen=True, eq=False)
class OptimalTransport:
    """A Wasserstein distance, and a coupling that attains it.

    Attributes
    ----------
    value : float
        The distance, rooted.
    plan : scipy.sparse.csr_array of shape (n, n)
        The mass that goes from each point to each. Its rows sum to the first measure, and its columns to the second.

    See Also
    --------
    wasserstein : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.wasserstein([0, 2], [1, 0], [1, 1], p=1)
    >>> r.value, r.plan.toarray()[0]
    (1.0, array([0.5, 0.5]))
    """

    value: float
    plan: sparse.csr_array = field(repr=False)


def _monotone(a: Array, b: Array) -> Plan:
    """The coupling that keeps the order. Sums are taken in whole numbers, so rounding does not build up."""
    first, second = (np.cumsum(np.rint(masses * WHOLE).astype(np.int64)) for masses in (a, b))
    levels = np.union1d(first, second)
    levels = levels[levels <= min(first[-1], second[-1])]
    masses = np.diff(levels, prepend=0) / WHOLE
    levels, masses = levels[masses > _DUST], masses[masses > _DUST]
    return Plan(np.searchsorted(first, levels), np.searchsorted(second, levels), masses)


def _on_line(line: Array, a: Array, b: Array, p: float) -> tuple[float, Plan]:
    order = np.argsort(line, kind="stable")
    rows, cols, masses = _monotone(a[order], b[order])
    lengths = np.abs(line[order[rows]] - line[order[cols]])
    value = lengths.max() if p == math.inf else power_mean(lengths, masses, p)
    return float(value), Plan(order[rows], order[cols], masses)


def _by_simplex(operator: Operator, a: Array, b: Array, p: float) -> tuple[float, Plan]:
    rows, cols = np.flatnonzero(a), np.flatnonzero(b)
    reserve(40 * len(rows) * len(cols), f"Transport between {len(rows)} and {len(cols)} points")
    problem = np.asarray(operator.block(rows, cols), dtype=np.float64), a[rows], b[cols]
    value, plan = bottleneck(*problem) if p == math.inf else exact.wasserstein(*problem, p)
    return value, Plan(rows[plan.rows], cols[plan.cols], plan.masses)


def wasserstein(X: SpaceLike, u: Weights, v: Weights, p: float = 2) -> OptimalTransport:
    """The least ``(sum T_ij d(x_i, x_j)^p)^(1/p)`` over the couplings T of two measures on a space.

    It is exact: by the network simplex between the two supports, or by sorting if the space is a line.

    Parameters
    ----------
    X : SpaceLike
        A space of n points. Its own weights play no part.
    u, v : array-like of shape (n,), mapping or None
        Masses of any positive sum; each measure is divided by its own. A mapping or a Series goes by the points'
        labels, and None is uniform. Shares below about 1e-15 are taken for rounding, and are not moved.
    p : float
        At least 1. With ``math.inf`` the value is the bottleneck distance: the least possible longest move.

    Returns
    -------
    OptimalTransport
        The `value`, and the sparse `plan`.

    See Also
    --------
    Wasserstein : The same distance as the metric of a space of many measures.
    gromov_wasserstein : For measures on different spaces.

    References
    ----------
    G. Peyré and M. Cuturi, Computational Optimal Transport (2019), chapters 2 and 3.

    Examples
    --------
    >>> import math, mmspace as mm
    >>> r = mm.wasserstein([0, 1, 5], [3, 1, 0], [0, 3, 1], p=1)
    >>> r.value, r.plan.toarray()[0]
    (1.75, array([0.  , 0.75, 0.  ]))
    >>> mm.wasserstein([0, 1, 5], [3, 1, 0], [0, 3, 1], p=math.inf).value
    4.0
    """
    X = as_space("X", X)
    a, b = as_masses("u", u, X), as_masses("v", v, X)
    p = math.inf if p == math.inf else check_number("p", p, 1)
    line = line_of(X.operator)
    value, plan = _by_simplex(X.operator, a, b, p) if line is None else _on_line(line, a, b, p)
    coupling = sparse.csr_array((plan.masses, (plan.rows, plan.cols)), (len(X), len(X)))
    return OptimalTransport(X.operator.unit.number(value), coupling)
