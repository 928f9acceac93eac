"""Nets, their graphs, and covering numbers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mmspace._runtime.checks import check_number
from mmspace._runtime.highs import highs
from mmspace._runtime.proofs import Request
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import spans
from mmspace._runtime.types import TIE, Array
from mmspace._runtime.units import Unit
from mmspace.metrics.copies import own_order
from mmspace.metrics.graph import checked_graph
from mmspace.metrics.sets import strips
from mmspace.space import MetricMeasureSpace, as_space, relearned


def _strictly_below(X: MetricMeasureSpace, name: str, distance: float) -> float:
    """The limit in the operator's unit, lowered so that a tie with it does not pass."""
    return float(Unit(check_number(name, distance)) / X.operator.unit) * (1 - TIE)


def _farthest_first(X: MetricMeasureSpace, limit: float) -> Array:
    """Points at least `limit` apart, with every other nearer than that to one of them."""
    operator, order = X.operator, own_order(X.operator)
    chosen, gaps = [order[0]], operator.nearest(order[:1])[1]
    while len(far := order[gaps[order] >= limit]):
        # Many of the farthest are thinned on their own matrix, so the whole space is measured once for them all.
        far = far[np.argsort(-gaps[far], kind="stable")]
        far = far[: max(len(far) // 4, 256)]
        far = far[:: -(-len(far) // 256)]
        matrix, left, batch = operator.matrix_of(far), gaps[far], []
        while left.max() >= limit:
            batch.append(far[k := left.argmax()])
            np.minimum(left, matrix[k], out=left)
        chosen += batch
        np.minimum(gaps, operator.nearest(np.array(batch))[1], out=gaps)
        gaps[batch] = 0
    return np.sort(chosen)


def _near_pairs(X: MetricMeasureSpace, limit: float) -> sparse.coo_array:
    operator, parts, count = X.operator, [], 0
    for rows in spans(len(X), strips(len(X), len(X))):
        block = operator.block(operator.indices[rows], operator.indices)
        i, j = np.nonzero(block < limit)
        parts.append((block[i, j], i + rows.start, j))
        reserve(64 * (count := count + len(i)), f"The near pairs among {len(X)} points")
    lengths, i, j = map(np.concatenate, zip(*parts))
    return sparse.coo_array((lengths, (i, j)), shape=(len(X), len(X)))


@dataclass(frozen=True, eq=False)
class Net:
    """Points at least delta apart, with every point of the space nearer than delta to one of them.

    Attributes
    ----------
    space
        The points at `centers`, under the same metric, with their Voronoi masses.
    centers, labels
        As in `Clustering`.
    covering_radius
        The farthest that a point lies from the net.
    """

    space: MetricMeasureSpace
    centers: Array = field(repr=False)
    labels: Array = field(repr=False)
    covering_radius: float

    def graph(self, eps: float) -> MetricMeasureSpace:
        """The net under path lengths, with an edge wherever the distance is below `eps`.

        In a length space with ``eps > 2 delta``, they exceed a distance d by at most
        ``2 delta floor(d / (eps - 2 delta))``.
        """
        X = self.space
        edges = _near_pairs(X, _strictly_below(X, "eps", eps))
        if (count := connected_components(edges, directed=False)[0]) > 1:
            raise ValueError(f"With eps={eps:g} the net's graph has {count} components. Raise eps.")
        X.operator.unit.convert(edges.data)
        return relearned(X, checked_graph(edges, "weight")[1], X.operator.indices, X.weights)


def delta_net(X: Any, delta: float) -> Net:
    """A delta-net of the space, massless points included, chosen farthest first.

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
    """Bounds on a covering number, and `centers` that attain the upper one, `value`."""

    value: int
    lower: int
    is_exact: bool
    centers: Array = field(repr=False)


def covering_number(X: Any, eps: float, *, exact: bool = False, time_limit: float | None = None) -> Covering:
    """The fewest points of the space that leave every point at a distance below `eps` from one of them.

    The bounds come from nets at eps and 2 eps. Up to 100 points, or with `exact`, SciPy's HiGHS then solves the
    integer program, for at most `time_limit` seconds, or five minutes by default.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.covering_number(range(9), eps=2)
    Covering(value=3, lower=3, is_exact=True)
    """
    from scipy.optimize import LinearConstraint, milp

    request, X = Request("covering_number", exact, time_limit), as_space("X", X)
    limit = _strictly_below(X, "eps", eps)
    centers = _farthest_first(X, limit)
    lower = len(_farthest_first(X, 2 * limit)) if X.operator.obeys_triangle else 1
    if lower < len(centers) and (exact or len(X) <= 100):
        balls, ones = _near_pairs(X, limit), np.ones(len(X))
        balls.data[:] = 1
        program = {
            "c": ones,
            "integrality": ones,
            "bounds": (0, 1),
            "constraints": LinearConstraint(balls, 1),
        }
        found = highs(milp, request.deadline_for_highs(), {"mip_rel_gap": 0}, **program)
        if found.x is not None:
            centers = min(centers, np.flatnonzero(found.x > 0.5), key=len)
            lower = max(lower, int(np.ceil(max(found.mip_dual_bound, 0) - 1e-6)))
    request.conclude(lower == len(centers))
    return Covering(len(centers), lower, lower == len(centers), centers)
