"""The operator of every metric that is a shortest-path distance."""

from collections.abc import Callable

import numpy as np

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Merged, joined, sorted_order
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import TIE, Array
from mmspace.metrics.base import Operator, locate
from mmspace.metrics.operators.forms import GraphForm
from mmspace.metrics.points.copies import regrouped
from mmspace.paths.dijkstra import nearest_sources, shortest_path
from mmspace.paths.engine import Paths
from mmspace.paths.graph import Links, components, undirected


class PathOperator(Operator):
    """Point i is node ``nodes[i]`` of a connected graph, and a distance is a path length to the `power`.

    `link` joins new points to the graph. Without it, only the sample's points are known.
    """

    obeys_triangle = True
    links_densely = False
    """Whether a new point has a link to every node, so that only a few may go at a time."""

    def __init__(
        self,
        points: Array,
        graph: Links,
        nodes: Array,
        unit: Unit,
        link: Callable[[Array], Links] | None = None,
        power: float = 1.0,
    ) -> None:
        super().__init__(points)
        self.paths, self.nodes, self.link = Paths(graph), nodes, link
        self.unit, self.power = unit, power

    def _powered(self, lengths: Array) -> Array:
        if self.power != 1:
            flat = lengths.reshape(-1)
            parallel_map(lambda s: np.power(flat[s], self.power, out=flat[s]), row_spans(len(flat), 1))
        return lengths

    def block(self, rows: Array, cols: Array) -> Array:
        return self._powered(self.paths.between(self.nodes[rows], self.nodes[cols]))

    def block_to(self, new_points: Array, cols: Array) -> Array:
        if self.link is None:
            return super().block_to(new_points, cols)
        blocks = [
            self.paths.from_outside(self.link(new_points[s]), self.nodes[cols])
            for s in self._batches(len(new_points))
        ]
        return self._powered(blocks[0] if len(blocks) == 1 else np.concatenate(blocks))

    def _batches(self, count: int) -> list[slice]:
        return row_spans(count, len(self), 2**23) if self.links_densely else [slice(0, count)]

    def matrix_of(self, kept: Array) -> Array:
        return self._powered(self.paths.matrix(self.nodes[kept]))

    @shared_property
    def _point_at(self) -> Array:
        """The first point at each node, or -1."""
        found = np.full(self.paths.graph.size, -1)
        nodes, first = np.unique(self.nodes, return_index=True)
        found[nodes] = first
        return found

    def _node_points(self, nodes: Array) -> Array:
        """Where nodes lie. A graph with nodes besides the sample's overrides this."""
        return self.points[self._point_at[nodes]]

    def geodesic(self, i: int, j: int) -> tuple[Array, Array]:
        nodes = shortest_path(self.paths.graph, self.nodes[i], self.nodes[j])
        indices = self._point_at[nodes]
        if len(nodes) == 1 and i != j:
            return np.array([i, j]), self.points[[i, j]]
        indices[[0, -1]] = i, j
        inner = [self._node_points(nodes[1:-1]), self.points[[j]]] if len(nodes) > 1 else []
        return indices, joined([self.points[[i]], *inner])

    def _own_order(self) -> Array:
        return sorted_order(self.points)

    def _find_copies(self) -> Merged:
        graph, classes = self.paths.graph, self.nodes
        if (zero := graph.lengths == 0).any():
            zero_edges = undirected(graph.size, graph.owners[zero], graph.targets[zero], graph.lengths[zero])
            classes = components(zero_edges)[1][classes]
        return regrouped(classes, self._own_order())

    def form(self) -> GraphForm:
        return GraphForm(self.paths.graph, self.nodes, self.power)

    def nearest(self, centers: Array, new_points: Array | None = None) -> tuple[Array, Array]:
        tie = TIE / self.power
        labels, lengths = nearest_sources(self.paths.graph, self.nodes[centers], tie)
        if new_points is None or self.link is None:
            nodes = self.nodes if new_points is None else self.nodes[locate(self, new_points)]
            return labels[nodes], self._powered(lengths[nodes])

        def assign(rows: slice) -> tuple[Array, Array]:
            links = link(new_points[rows])
            through = links.lengths + lengths[links.targets]
            least = np.minimum.reduceat(through, links.starts[:-1])
            tied = np.where(through <= least[links.owners] * (1 + tie), labels[links.targets], len(centers))
            return np.minimum.reduceat(tied, links.starts[:-1]), least

        link = self.link
        found, least = zip(*map(assign, self._batches(len(new_points))))
        return np.concatenate(found), self._powered(np.concatenate(least))
