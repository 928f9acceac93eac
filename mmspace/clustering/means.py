"""Fréchet means: the best single centres."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import TIE, Array
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space

_ALL_AT_ONCE_UP_TO = 256
"""Up to this many points, all the rows of distances are read in one block."""
_FIRST_ROWS, _MOST_ROWS, _MOST_ENTRIES = 8, 2048, 2**25
"""The rows that the first round reads, and the most rows and distances that later rounds grow to."""
_TASKS_A_ROUND = 4
_FEWEST_TO_PRUNE = 64
"""Lower bounds are computed only while more points than this are waiting."""
_BOUND_ROUNDING = 1e-11
"""A point is ruled out only if its lower bound exceeds the best radius by more than this share."""


class Means(NamedTuple):
    """The best centres found, and a lower bound on any centre's radius in the operator's unit."""

    indices: Array
    lower: float
    complete: bool


def search_means(X: MetricMeasureSpace, p: float, most_rows: float, deadline: Deadline) -> Means:
    """Read rows of distances until the triangle inequality rules the other points out.

    The radius ``R(y) = (sum_i w_i d(y, i)^p)^(1/p)`` is at least the p-norm of ``d(x, .) - d(x, y)``, for any x.
    """
    operator, weights, n = X.operator, X.weights, len(X)
    radii, lower = np.full(n, np.inf), np.zeros(n)
    waiting = np.random.default_rng(0).permutation(n)
    count, read = _FIRST_ROWS, 0
    is_small = n <= _ALL_AT_ONCE_UP_TO

    def measure(sources: Array) -> tuple[Array, Array]:
        rows = operator.block(sources, operator.indices)
        bound = np.zeros(len(waiting))
        found = np.array([power_mean(row, weights, p) for row in rows])
        if not operator.obeys_triangle or len(waiting) <= _FEWEST_TO_PRUNE:
            return found, bound
        for row, radius in zip(rows, found):
            t = row[waiting]
            np.maximum(bound, np.abs(t - radius), out=bound)
            if p >= 2:
                mean = weights @ row
                np.maximum(bound, np.sqrt((t - mean) ** 2 + weights @ (row - mean) ** 2), out=bound)
        return found, bound

    with serial_blas():
        while len(waiting) and not (read and (read >= most_rows or deadline.passed)):
            first = int(lower[waiting].argmin())
            waiting[[0, first]] = waiting[[first, 0]]
            sources, waiting = np.split(waiting, [len(waiting) if is_small else count])
            pieces = np.array_split(sources, 1 if is_small else min(_TASKS_A_ROUND, len(sources)))
            found, bounds = zip(*parallel_map(measure, pieces))
            radii[sources] = np.concatenate(found)
            read += len(sources)
            lower[waiting] = np.maximum(lower[waiting], np.max(bounds, axis=0))
            before = len(waiting)
            waiting = waiting[lower[waiting] <= radii.min() * (1 + _BOUND_ROUNDING)]
            if before - len(waiting) < count:  # Little is being pruned, so larger blocks are cheaper.
                count = min(2 * count, max(_MOST_ENTRIES // n, _FIRST_ROWS), _MOST_ROWS)
    bound = min(radii.min(), lower[waiting].min(initial=np.inf))
    return Means(np.flatnonzero(radii <= radii.min() * (1 + TIE / p + 1e-15)), float(bound), not len(waiting))


def frechet_means(X: SpaceLike, p: float = 2) -> Array:
    """The indices of every point y that minimises ``sum_i w_i d(y, i)^p``, copies included. It is exact.

    Where the metric is known to obey the triangle inequality, most points are ruled out unread.

    Parameters
    ----------
    X : MetricMeasureSpace, array-like of shape (n, d), graph or mesh
        A space, or bare points under the Euclidean metric.
    p : float, default 2
        The exponent, at least 1.

    Returns
    -------
    ndarray of int
        Positions in the space, in increasing order.

    See Also
    --------
    kmeans : Several centres.
    all_kmeans : Every best set of several.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.frechet_means([0, 1, 2, 3, 14], p=1), mm.frechet_means([0, 1, 2, 3], p=2)
    (array([2]), array([1, 2]))
    """
    return search_means(as_space("X", X), check_number("p", p, 1), np.inf, Deadline(None)).indices
