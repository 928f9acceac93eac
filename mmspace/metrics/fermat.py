"""The sample Fermat metric."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial

import numpy as np

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.choose import Learned, MetricLike, as_metric, fit_metric
from mmspace.metrics.isomap import connected
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.metrics.operators.tiers import CAP, Tiers, powered, tier_scales
from mmspace.metrics.points.sample import Nodes
from mmspace.neighbours.finders import TreeFinder
from mmspace.neighbours.graphs import neighbour_graph, neighbours
from mmspace.paths.detours import graph_by_certificate, graph_by_tree, undetoured
from mmspace.paths.graph import Links

# Where many edges survive, the tree prunes too little to beat n^2 vectorised comparisons.
_TREE_DIM_BELOW_2, _TREE_DIM_FROM_2 = 3, 6
"""The most dimensions in which the k-d tree finds the edges, for alpha below 2 and from 2 on."""
_TREE_FROM = 20_000
"""Beyond this many points, the k-d tree is used whenever the nodes have one."""


@dataclass(frozen=True)
class Fermat(Learned):
    """The least ``sum(d(x_k, x_k+1) ** alpha)`` over chains of sample points, which favours dense regions.

    The result is that of the complete graph, though only the edges that can matter are kept. A new point
    may step to any sample point, and no chain passes through it.

    Parameters
    ----------
    alpha : float, default 3
        At least 1. Larger values shun sparse regions more, and tend to single linkage.
    rooted : bool, default False
        Whether to take the alpha-th root, which gives distances in the points' own unit.
    intrinsic_dim : float, optional
        If given as l, sums are multiplied by ``n ** ((alpha - 1) / l)``, so that they converge as n grows.
    n_neighbors : int, optional
        If given, chains may use only the edges of this neighbour graph, which gives an upper bound.
    base : Metric, str or callable, optional
        The metric d; Euclidean by default.
    connect : bool, default False
        Whether to join the components of the neighbour graph by their shortest bridges, as in `Isomap`.

    Raises
    ------
    ValueError
        At once, if the exact graph would be too large, as it is for many points in many dimensions. Give
        `n_neighbors` then. The error is a `MemoryError` too.

    See Also
    --------
    PopulationFermat : The limit of this distance as the sample grows.
    Isomap : Shortest paths that ignore the density.

    References
    ----------
    Groisman, Jonckheere and Sapienza (2022), Nonhomogeneous Euclidean first-passage percolation and distance learning.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MetricMeasureSpace([0, 1, 3], metric=mm.Fermat(alpha=2)).distances([0])
    array([[0., 1., 5.]])
    """

    alpha: float = 3
    rooted: bool = False
    intrinsic_dim: float | None = None
    n_neighbors: int | None = None
    base: MetricLike | None = None
    _: KW_ONLY
    connect: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 1)
        if self.intrinsic_dim is not None:
            check_number("intrinsic_dim", self.intrinsic_dim)
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors)
        as_metric("base", self.base)

    def fit(self, points: Array) -> Operator:
        alpha = float(self.alpha)
        if alpha == 1 and self.n_neighbors is None:
            base = fit_metric(as_metric("base", self.base), points)
            if base.obeys_triangle:  # No detour can win.
                return base
        nodes = Nodes.fit(points, self.base)
        graph, link = self._graph(nodes, alpha)
        gain = Unit(len(points)) ** ((alpha - 1) / self.intrinsic_dim) if self.intrinsic_dim else Unit()

        def tier(scale: float, rooted: bool) -> PathOperator:
            unit = nodes.base.unit * Unit(scale)
            unit = unit * gain ** (1 / alpha) if rooted else unit**alpha * gain
            linker = partial(_linked, link, scale, alpha, scale == scales[0])
            power = 1 / alpha if rooted else 1
            operator = PathOperator(points, powered(graph, scale, alpha), nodes.of_point, unit, linker, power)
            operator.links_densely = not (nodes.tree or self.n_neighbors)
            return operator

        scales = tier_scales(graph, alpha)
        operator: Operator = tier(scales[0], bool(self.rooted))
        if len(scales) > 1:
            tiers = [tier(scale, True) for scale in scales]
            operator = Tiers(tiers, scales, alpha, 1 if self.rooted else alpha, operator.unit)
        operator.resolved = replace(self, base=nodes.base_metric)
        return operator

    def for_resample(self) -> Metric | None:
        # A part of the sample may not connect.
        return replace(self, connect=True) if super().for_resample() else None

    def _graph(self, nodes: Nodes, alpha: float) -> tuple[Links, Callable[[Array], Links]]:
        """A sufficient graph with base lengths, and the rule that links new points to it."""
        finder = nodes.finder
        if k := self.n_neighbors:
            graph = connected(nodes, neighbour_graph(finder, k), self.connect, k)
            return graph, partial(neighbours, finder, k=k)
        link = partial(_link_by_tree, nodes, alpha) if nodes.tree else nodes.link_all
        most_dimensions = _TREE_DIM_BELOW_2 if alpha < 2 else _TREE_DIM_FROM_2
        if nodes.tree and (len(nodes) > _TREE_FROM or nodes.tree.points.shape[1] <= most_dimensions):
            return graph_by_tree(nodes.tree, alpha), link
        return graph_by_certificate(finder, alpha), link


def _link_by_tree(nodes: Nodes, alpha: float, new_points: Array) -> Links:
    assert nodes.tree
    assert isinstance(nodes.finder, TreeFinder)
    return undetoured(nodes.tree, nodes.finder.locate(new_points), alpha)


def _linked(
    link: Callable[[Array], Links], scale: float, alpha: float, top: bool, new_points: Array
) -> Links:
    """The links of new points in one tier. In the `top` tier, a point whose links are all capped is refused."""
    links = powered(link(new_points), scale, alpha)
    far = np.minimum.reduceat(links.lengths, links.starts[:-1]) >= CAP
    if top and far.any():
        raise ValueError(
            f"New point {far.argmax()} is so far out that its distance to the power alpha={alpha:g} "
            "does not fit in float64."
        )
    return links
