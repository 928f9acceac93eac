"""Nets, their graphs, and covering numbers."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.highs import highs
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import spans
from mmspace._runtime.types import TIE, Array
from mmspace.clustering.set_cover import INTEGRALITY, dual_bound, small_cover
from mmspace.metrics.graph import checked_graph
from mmspace.metrics.points.copies import own_order
from mmspace.metrics.queries.sets import strips
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space, relearned

_BATCH = 256
"""So many far points are thinned to a net at a time."""
_MOST_PROVED = 100
"""Up to so many distinct points, a covering number is proved without being asked."""
_MOST_SEARCHED, _MOST_NEAR_PAIRS = 20_000, 1e7
"""Beyond so many distinct points, or pairs of them within a ball, a covering number is bounded by nets alone."""
_PROBED_BALLS = 64
"""About so many balls are listed to estimate the number of near pairs."""


def _strictly_below(X: MetricMeasureSpace, name: str, distance: float) -> float:
    """The limit in the operator's unit, lowered so that a tie with it does not pass."""
    return float(Unit(check_number(name, distance)) / X.operator.unit) * (1 - TIE)


def _farthest_first(X: MetricMeasureSpace, limit: float) -> Array:
    """Gonzalez's traversal: points at least `limit` apart, with every other nearer than that to one of them."""
    operator, order = X.operator, own_order(X.operator)
    chosen = [order[0]]
    gaps = operator.nearest(order[:1])[1]
    while len(far := order[gaps[order] >= limit]):
        # Many of the farthest are thinned on their own matrix, so the whole space is measured once for them all.
        far = far[np.argsort(-gaps[far], kind="stable")]
        far = far[: max(len(far) // 4, _BATCH)]
        far = far[:: math.ceil(len(far) / _BATCH)]
        matrix = operator.matrix_of(far)
        left = gaps[far]
        batch = []
        while left.max() >= limit:
            k = left.argmax()
            batch.append(far[k])
            np.minimum(left, matrix[k], out=left)
        chosen += batch
        np.minimum(gaps, operator.nearest(np.array(batch))[1], out=gaps)
        gaps[batch] = 0
    return np.sort(chosen)


def _near_pairs(X: MetricMeasureSpace, limit: float, deadline: Deadline) -> sparse.coo_array:
    """The distances below `limit`. Rows are left out once the deadline has passed."""
    operator, parts, count = X.operator, [], 0
    for rows in spans(len(X), strips(len(X), len(X))):
        block = operator.block(operator.indices[rows], operator.indices)
        i, j = np.nonzero(block < limit)
        parts.append((block[i, j], i + rows.start, j))
        count += len(i)
        reserve(64 * count, f"The near pairs among {len(X)} points")
        if deadline.passed:
            break
    lengths, i, j = map(np.concatenate, zip(*parts))
    return sparse.coo_array((lengths, (i, j)), shape=(len(X), len(X)))


@dataclass(frozen=True, eq=False)
class Net:
    """Points at least delta apart, with every point of the space nearer than delta to one of them.

    Attributes
    ----------
    space : MetricMeasureSpace
        The points at `centers`, under the same metric, with their Voronoi masses.
    centers : ndarray of shape (k,)
        The positions of the net's points, in increasing order.
    labels : ndarray of shape (n,)
        For each point, the place in `centers` of the nearest one.
    covering_radius : float
        The farthest that a point lies from the net.

    See Also
    --------
    delta_net : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> net = mm.delta_net([0, 1, 10], delta=3)
    >>> net.labels, net.covering_radius
    (array([0, 0, 1]), 1.0)
    """

    space: MetricMeasureSpace
    centers: Array = field(repr=False)
    labels: Array = field(repr=False)
    covering_radius: float

    def graph(self, eps: float) -> MetricMeasureSpace:
        """The net under path lengths, with an edge wherever the distance is below `eps`.

        In a length space with ``eps > 2 delta``, they exceed a distance d by at most
        ``2 delta floor(d / (eps - 2 delta))``.

        Parameters
        ----------
        eps : float
            It must be large enough to connect the net.

        Returns
        -------
        MetricMeasureSpace
            The points and the masses of `space`, under the graph's metric.

        See Also
        --------
        Isomap : Path lengths in a neighbour graph of all the points.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.delta_net([[0, 0], [3, 0], [3, 4]], delta=1).graph(eps=4.5).diameter()
        7.0
        """
        X = self.space
        edges = _near_pairs(X, _strictly_below(X, "eps", eps), Deadline())
        if (count := connected_components(edges, directed=False)[0]) > 1:
            raise ValueError(f"With eps={eps:g} the net's graph has {count} components. Raise eps.")
        X.operator.unit.convert(edges.data)
        return relearned(X, checked_graph(edges, "weight")[1], X.operator.indices, X.weights)


def delta_net(X: SpaceLike, delta: float) -> Net:
    """A delta-net of the space, massless points included, chosen farthest first.

    Parameters
    ----------
    X : SpaceLike
        The space.
    delta : float
        The net's points are at least this far apart, and every other point is nearer than this to one of them.

    Returns
    -------
    Net
        Its `centers`, and the `space` that they form.

    See Also
    --------
    covering_number : The fewest points that cover the space.
    quantize : A given number of points, chosen by the measure.

    References
    ----------
    T. F. Gonzalez, Clustering to minimize the maximum intercluster distance, Theoretical Computer Science 38 (1985).

    Examples
    --------
    >>> import mmspace as mm
    >>> net = mm.delta_net(range(9), delta=3)
    >>> net.centers, net.covering_radius, net.graph(eps=5).diameter()
    (array([0, 4, 8]), 2.0, 8.0)
    """
    X = as_space("X", X)
    centers = _farthest_first(X, _strictly_below(X, "delta", delta))
    labels, distances = X.operator.nearest(centers)
    space = X.with_weights(None).subspace(centers).with_weights(np.bincount(labels, X.weights, len(centers)))
    return Net(space, centers, labels, X.operator.unit.number(distances.max()))


@dataclass(frozen=True, eq=False)
class Covering:
    """Bounds on a covering number, and a cover that attains the upper one.

    Attributes
    ----------
    value, lower : int
        The size of the cover, and a size that no cover goes below.
    is_exact : bool
        Whether they are equal.
    centers : ndarray of shape (value,)
        The positions of the cover's centres, in increasing order.

    See Also
    --------
    covering_number : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> cover = mm.covering_number(range(9), eps=2)
    >>> cover.value, cover.centers
    (3, array([1, 4, 7]))
    """

    value: int
    lower: int
    is_exact: bool
    centers: Array = field(repr=False)


def _is_searchable(X: MetricMeasureSpace, limit: float) -> bool:
    """Whether all the balls can be listed, to judge by a few of them."""
    if len(X) > _MOST_SEARCHED:
        return False
    everyone = X.operator.indices
    share = (X.operator.block(everyone[:: math.ceil(len(X) / _PROBED_BALLS)], everyone) < limit).mean()
    return bool(share * len(X) ** 2 <= _MOST_NEAR_PAIRS)


def _balls(X: MetricMeasureSpace, limit: float, deadline: Deadline) -> sparse.csr_array | None:
    """A symmetric matrix with a 1 for each near pair, or None if the time ran out."""
    pairs = _near_pairs(X, limit, deadline)
    if deadline.passed:
        return None
    pairs.data[:] = 1
    return pairs.tocsr().maximum(pairs.T)


def _by_integer_program(
    balls: sparse.csr_array, cover: Array, lower: int, deadline: Deadline
) -> tuple[Array, int]:
    from scipy.optimize import LinearConstraint, milp

    ones = np.ones(balls.shape[0])
    program = {"c": ones, "integrality": ones, "bounds": (0, 1), "constraints": LinearConstraint(balls, 1)}
    found = highs(milp, deadline, {"mip_rel_gap": 0}, **program)
    if found.x is None:
        return cover, lower
    bound = math.ceil(max(found.mip_dual_bound, 0) - INTEGRALITY)
    return min(cover, np.flatnonzero(found.x > 0.5), key=len), max(lower, bound)


def _least_cover(X: MetricMeasureSpace, limit: float, request: Request) -> tuple[Array, int]:
    """The smallest cover found of a space without copies, and a lower bound on its size."""
    cover = _farthest_first(X, limit)
    deadline = request.deadline
    # Under the triangle inequality, no ball holds two points of a net at twice its radius.
    lower = len(_farthest_first(X, 2 * limit)) if X.operator.obeys_triangle else 1
    if lower == len(cover) or not (request.exact or _is_searchable(X, limit)):
        return cover, lower
    balls = _balls(X, limit, deadline)
    if balls is None:
        return cover, lower
    lower = max(lower, dual_bound(balls, len(cover), deadline))
    if lower < len(cover):
        cover = min(cover, small_cover(balls, lower, deadline), key=len)
    if lower < len(cover) and (request.exact or len(X) <= _MOST_PROVED) and not deadline.passed:
        return _by_integer_program(balls, cover, lower, request.deadline_for_highs())
    return cover, lower


def covering_number(
    X: SpaceLike, eps: float, *, exact: bool = False, time_limit: float | None = None
) -> Covering:
    """The fewest points of the space that leave every point at a distance below `eps` from one of them.

    The cover comes from a local search, and the lower bound from the dual of the linear program. Beyond 20,000
    points, or 1e7 pairs of them within `eps`, the bounds are those of nets at eps and 2 eps. Masses play no part.

    Parameters
    ----------
    X : SpaceLike
        The space.
    eps : float
        The radius of the open balls.
    exact : bool
        Whether to go on to a proof, by SciPy's HiGHS. Up to 100 points are proved in any case.
    time_limit : float, optional
        Seconds after which the bounds so far are returned, with a warning. By default HiGHS gets five minutes.

    Returns
    -------
    Covering
        The size of the cover as `value`, its `centers`, and a `lower` bound.

    See Also
    --------
    delta_net : A cover whose points are also far apart, at any size.

    References
    ----------
    C. Gao, X. Yao, T. Weise and J. Li, An efficient local search heuristic with row weighting for the unicost set
    covering problem, European Journal of Operational Research 246 (2015).

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.covering_number(range(9), eps=2)
    Covering(value=3, lower=3, is_exact=True)
    """
    request = Request("covering_number", exact, time_limit)
    X = as_space("X", X)
    limit = _strictly_below(X, "eps", eps)
    distinct = X.operator.copies().first
    cover, lower = _least_cover(X.with_weights(None).subspace(distinct), limit, request)
    request.conclude(lower == len(cover))
    return Covering(len(cover), lower, lower == len(cover), np.sort(distinct[cover]))
