"""The Isomap metric."""

import functools
from dataclasses import KW_ONLY, dataclass, replace

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import Learned, MetricLike, as_metric
from mmspace.metrics.path_operator import PathOperator
from mmspace.metrics.sample import Nodes
from mmspace.neighbours.graphs import (
    bridged,
    connecting_neighbours,
    default_neighbours,
    neighbour_graph,
    neighbours,
)
from mmspace.paths.graph import Links, components


@dataclass(frozen=True)
class Isomap(Learned):
    """The length of a shortest path in a neighbour graph, which estimates the geodesic distance.

    Copies of a point count as one, and tied neighbours are all kept. A new point is joined to its own
    neighbours in the sample, or to the nearest point if `radius` reaches none.

    Parameters
    ----------
    n_neighbors
        Two points are joined if either is among the other's this many nearest.
    radius
        Or, two points are joined if they are at most this far apart. With neither given, the number of
        neighbours is about log2(n), twice that on a curve, and `connect` is on.
    base
        The metric that finds and measures neighbours; Euclidean by default.
    connect
        Whether to join the graph's components by their shortest bridges. Otherwise having several is an error.

    Examples
    --------
    >>> import mmspace as mm
    >>> corner = [[0, 1], [0, 0], [1, 0]]
    >>> mm.MetricMeasureSpace(corner, metric=mm.Isomap(n_neighbors=1)).distances([0])
    array([[0., 1., 2.]])
    """

    n_neighbors: int | None = None
    radius: float | None = None
    base: MetricLike | None = None
    _: KW_ONLY
    connect: bool = False

    def __post_init__(self) -> None:
        if self.n_neighbors is not None and self.radius is not None:
            raise ValueError(
                f"Give n_neighbors or radius, not both; got {self.n_neighbors!r} and {self.radius!r}."
            )
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors)
        if self.radius is not None:
            check_number("radius", self.radius)
        as_metric("base", self.base)

    def fit(self, points: Array) -> PathOperator:
        nodes = Nodes.fit(points, self.base)
        chosen = replace(self, base=nodes.base_metric)
        if self.n_neighbors is None and self.radius is None:
            chosen = replace(chosen, n_neighbors=default_neighbours(nodes.finder), connect=True)
        k, unit = chosen.n_neighbors or 0, nodes.base.unit
        radius = float(Unit(self.radius) / unit) if self.radius else 0.0
        graph = neighbour_graph(nodes.finder, k, radius)
        graph = (
            bridged(nodes.finder, graph)[0]
            if chosen.connect
            else require_connected(nodes, graph, k, self.radius)
        )
        link = functools.partial(neighbours, nodes.finder, k=max(k, 1), radius=radius)
        operator = PathOperator(points, graph, nodes.of_point, unit, link)
        operator.resolved = chosen
        return operator

    def for_resample(self) -> Metric | None:
        return super().for_resample() and replace(self, connect=True)


def require_connected(nodes: Nodes, graph: Links, k: int, radius: float | None = None) -> Links:
    count = components(graph)[0]
    if count == 1:
        return graph
    if radius:
        given, wanted = (
            f"radius={radius:g}",
            f"radius={nodes.base.unit.number(bridged(nodes.finder, graph)[1])!r}",
        )
    else:
        given, wanted = f"n_neighbors={k}", connecting_neighbours(nodes.finder, k)
    raise ValueError(
        f"With {given} the graph has {count} components, so some distances are infinite. It takes {wanted} to "
        f"connect them. Or leave {given.split('=')[0]} out, which always connects."
    )
