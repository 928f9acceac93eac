"""Numbers that sum up all the distances of a space."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import TIE, Array
from mmspace.metrics.base import Operator
from mmspace.metrics.operators.min_plus import relax
from mmspace.metrics.queries.sets import line_of, strips, whole_matrix

_MOST_CHECKED = 2000
"""On more points, a metric that is known to obey the triangle inequality is not put to the test."""

_ROWS = 128
"""The rows that `triangle_defect` tests at a time."""


class TriangleDefect(NamedTuple):
    """The worst violation of the triangle inequality.

    Attributes
    ----------
    value : float
        ``d(i, k) - d(i, j) - d(j, k)``, which is 0 for a metric.
    points : tuple of three ints
        The positions (i, j, k), so the shortcut goes through the middle one. For a metric they are (0, 0, 0).

    See Also
    --------
    MetricMeasureSpace.triangle_defect : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> value, points = mm.MetricMeasureSpace([0, 1, 3], "sqeuclidean").triangle_defect()
    >>> value, points
    (4.0, (0, 1, 2))
    """

    value: float
    points: tuple[int, int, int]


def mean_distance(operator: Operator, weights: Array) -> float:
    """``sum_ij w_i w_j d_ij`` in the operator's unit, with memory linear in the number of points."""
    if (line := line_of(operator)) is not None:
        # A gap counts for the pairs that have a point on each side of it.
        order = np.argsort(line)
        before, after = np.cumsum(weights[order]), np.cumsum(weights[order[::-1]])[::-1]
        return float(2 * (np.diff(line[order]) * before[:-1] * after[1:]).sum())
    support = np.flatnonzero(weights)
    masses = weights[support]

    def strip(rows: slice) -> float:
        sums = np.einsum("i,ij->j", masses[rows], operator.block(support[rows], support[rows.start :]))
        sums[rows.stop - rows.start :] *= 2  # These pairs stand for their mirror images too.
        return float((sums * masses[rows.start :]).sum())

    return sum(parallel_map(strip, spans(len(support), strips(len(support), len(support)))))


def triangle_defect(operator: Operator) -> TriangleDefect:
    """Compare each distance with the shortest detour through one other point, and return the worst excess."""
    worst = TriangleDefect(0.0, (0, 0, 0))
    if operator.obeys_triangle and len(operator) > _MOST_CHECKED:
        return worst
    D = whole_matrix(operator)
    for rows in spans(len(D), _ROWS):
        direct = D[rows, rows.start :]
        excess = direct - relax(direct, D[rows], D[:, rows.start :])
        excess[excess <= TIE * direct] = 0
        if excess.max() > worst.value:
            i, k = (rows.start + int(index) for index in np.unravel_index(excess.argmax(), excess.shape))
            worst = TriangleDefect(float(excess.max()), (i, int((D[i] + D[k]).argmin()), k))
    return worst._replace(value=operator.unit.number(worst.value))
