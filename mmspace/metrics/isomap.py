"""The Isomap metric."""

import functools
from dataclasses import KW_ONLY, dataclass, replace

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_flag, check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import Learned, MetricLike, as_metric
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.metrics.points.sample import Nodes
from mmspace.neighbours.adaptive import AdaptiveGraph
from mmspace.neighbours.graphs import bridged, connecting_neighbours, neighbour_graph, neighbours
from mmspace.paths.graph import Links, components


@dataclass(frozen=True)
class Isomap(Learned):
    """The length of a shortest path in a neighbour graph, which estimates the geodesic distance.

    Copies of a point count as one, and tied neighbours are all kept. A new point is joined to its own
    neighbours in the sample, or to the nearest point if `radius` reaches none.

    Parameters
    ----------
    n_neighbors : int, optional
        Two points are joined if either is among the other's this many nearest.
    radius : float, optional
        Or, two points are joined if they are at most this far apart. With neither given, the number of
        neighbours is about log2(n), twice that on a curve, and `adaptive` is on.
    base : Metric, str or callable, optional
        The metric that finds and measures neighbours; Euclidean by default.
    connect : bool, default False
        Whether to join the graph's components by their shortest bridges. Otherwise having several is an error.
    adaptive : bool, default False
        Whether to guard the graph of `n_neighbors` against what would bend its paths. Replicates, which are points far
        nearer to each other than to any other, count as one neighbour. A stray point keeps only its shortest edge.
        On a curve, a gap that is too wide to be chance stays open. Points are not joined for tying at the largest
        distance of a bounded metric. This implies `connect`.

    See Also
    --------
    Fermat : Shortest paths that favour dense regions.
    Diffusion : A distance that averages over all paths.

    References
    ----------
    Tenenbaum, de Silva and Langford (2000), A global geometric framework for nonlinear dimensionality reduction.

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
    adaptive: bool = False

    def __post_init__(self) -> None:
        if self.n_neighbors is not None and self.radius is not None:
            raise ValueError(
                f"Give n_neighbors or radius, not both; got {self.n_neighbors!r} and {self.radius!r}."
            )
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors)
        if self.radius is not None:
            check_number("radius", self.radius)
        if check_flag("adaptive", self.adaptive) and self.radius is not None:
            raise ValueError(f"adaptive goes with n_neighbors, not with radius={self.radius!r}.")
        as_metric("base", self.base)

    def fit(self, points: Array) -> PathOperator:
        nodes = Nodes.fit(points, self.base)
        chosen = replace(self, base=nodes.base_metric)
        if self.adaptive or (self.n_neighbors is None and self.radius is None):
            found = AdaptiveGraph.of(nodes.finder, self.n_neighbors)
            operator = PathOperator(points, found.graph, nodes.of_point, nodes.base.unit, found.link)
            chosen = replace(chosen, n_neighbors=found.k, connect=True, adaptive=True)
        else:
            k, unit = self.n_neighbors or 0, nodes.base.unit
            radius = float(Unit(self.radius) / unit) if self.radius else 0.0
            graph = connected(nodes, neighbour_graph(nodes.finder, k, radius), self.connect, k, self.radius)
            link = functools.partial(neighbours, nodes.finder, k=max(k, 1), radius=radius)
            operator = PathOperator(points, graph, nodes.of_point, unit, link)
        operator.resolved = chosen
        return operator

    def for_resample(self) -> Metric | None:
        return replace(self, connect=True) if super().for_resample() else None


def connected(nodes: Nodes, graph: Links, connect: bool, k: int, radius: float | None = None) -> Links:
    """The graph of k neighbours or of a radius, with bridges if those are allowed. Otherwise it must need none."""
    if connect:
        return bridged(nodes.finder, graph)[0]
    count = components(graph)[0]
    if count == 1:
        return graph
    if radius:
        longest_bridge = bridged(nodes.finder, graph)[1]
        given = f"radius={radius:g}"
        wanted = f"radius={nodes.base.unit.number(longest_bridge)!r}"
    else:
        given = f"n_neighbors={k}"
        wanted = connecting_neighbours(nodes.finder, k)
    raise ValueError(
        f"With {given} the graph has {count} components, so some distances are infinite. It takes {wanted} to "
        f"connect them. Or leave {given.split('=')[0]} out, which always connects."
    )
