"""Spaces of pairs: products, and Sturm's geodesics."""

import numpy as np

from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.labels import Labels
from mmspace.gromov.coupling import Coupling
from mmspace.metrics.derived.product import Product
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space, derived_space


def _labels(metric: Product) -> Labels:
    i, j = metric.indices()
    first, second = metric.first.nodes, metric.second.nodes
    return tuple((first[a], second[b]) for a, b in zip(i.tolist(), j.tolist()))


def product(X: SpaceLike, Y: SpaceLike, p: float = 2) -> MetricMeasureSpace:
    """All pairs (x, y), at the distance ``(d(x, x')^p + d(y, y')^p)^(1/p)``, with the product measure.

    Distances are computed from those of the two spaces when they are asked for.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points.
    p : float
        At least 1. With ``math.inf``, the larger of the two distances counts.

    Returns
    -------
    MetricMeasureSpace
        Its point ``i * m + j`` is the pair (i, j). If both spaces have coordinates, a point, old or new, is a row with
        those of x and then those of y. Otherwise it is a pair ``(x, y)``. If either space has labels, the `nodes` are
        pairs of labels.

    See Also
    --------
    interpolate : The pairs that a coupling uses, under a mean of the two distances.
    quotient : A space with some of its points glued together.

    Examples
    --------
    >>> import mmspace as mm
    >>> P = mm.product([0, 3], [0, 4], p=1)
    >>> P.distances([0]), P.distances_to([[1, 1]])
    (array([[0., 4., 3., 7.]]), array([[2., 4., 3., 5.]]))
    """
    X, Y = as_space("X", X), as_space("Y", Y)
    metric = Product(X, Y, p)
    i, j = metric.indices()
    labels = _labels(metric) if X.has_labels or Y.has_labels else None
    return derived_space(metric, X.weights[i] * Y.weights[j], labels)


def interpolate(result: Coupling, t: float) -> MetricMeasureSpace:
    """The space at time t on Sturm's geodesic: the coupled pairs, at the distance ``(1 - t) d_X + t d_Y``.

    If the coupling is optimal, the Gromov-Wasserstein distance between the spaces at times s and t is
    ``|s - t| * result.value``. For any coupling it is at most that.

    Parameters
    ----------
    result : Coupling
        What `gromov_wasserstein`, or its fused or unbalanced form, gave for X and Y.
    t : float
        From 0, where the space is X with some points split into copies, to 1, where it is Y.

    Returns
    -------
    MetricMeasureSpace
        One point for each positive entry of ``result.plan``, row by row, with that share of the mass. The `nodes`
        are the pairs of labels, or of positions. Points, old and new, are as in `product`.

    See Also
    --------
    barycenter : A mean of any number of spaces.

    References
    ----------
    K.-T. Sturm, The space of spaces: curvature bounds and gradient flows on the space of metric measure spaces,
    Memoirs of the AMS 290 (2023).

    Examples
    --------
    >>> import mmspace as mm
    >>> middle = mm.interpolate(mm.gromov_wasserstein([0, 1, 4], [0, 3, 8]), 0.5)
    >>> middle.nodes, middle.distances([0])
    (((0, 0), (1, 1), (2, 2)), array([[0., 2., 6.]]))
    """
    if not isinstance(result, Coupling):
        raise ValueError(
            f"result must come from gromov_wasserstein; got a {type(result).__name__}. Another result can be "
            "passed to that as init."
        )
    t = check_number("t", t, 0)
    if t > 1:
        raise ValueError(f"t must be between 0 and 1; got {t!r}.")
    entries = result.plan.sorted_indices().tocoo()
    used = entries.data > 0
    if not used.any():
        raise ValueError("result couples no points, so there is no space between the two. Raise its penalty.")
    pairs = np.column_stack([entries.row[used], entries.col[used]])
    metric = Product(result.X, result.Y, 1, (1 - t, t), pairs)
    return derived_space(metric, entries.data[used], _labels(metric))
