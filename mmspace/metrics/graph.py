"""Path lengths in a graph that the user gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.inputs import plain
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.metrics.queries.sets import graph_form
from mmspace.paths.graph import Links, components, undirected, with_edges

type Length = str | Callable[[Any, Any, Any], float] | None


@dataclass(frozen=True, eq=False)
class PathLength(Metric):
    """The length of a shortest path along undirected edges between points, given by their indices."""

    tails: Array = field(repr=False)
    heads: Array = field(repr=False)
    lengths: Array = field(repr=False)
    connect: bool = field(default=False, repr=False)
    """Whether to join separate parts, each by one long edge between its best connected node and the largest part's."""

    def fit(self, points: Array) -> PathOperator:
        ends = np.array([self.tails, self.heads])
        if (
            ends.shape != (2, len(self.lengths))
            or not ((ends >= 0) & (ends < len(points)) & (self.lengths >= 0)).all()
        ):
            raise ValueError(
                f"Each edge must join two of the {len(points)} nodes, and have a length of at least 0."
            )
        exponent = int(np.frexp(self.lengths.max(initial=0))[1])
        graph = undirected(len(points), self.tails, self.heads, np.ldexp(self.lengths, -exponent))
        nodes = np.arange(len(points))
        graph = _joined(graph) if self.connect else graph
        check_connected("graph", graph, nodes, "node")
        return _GraphOperator(points, graph, nodes, Unit(exponent=exponent))

    def for_resample(self) -> None:
        return None


class _GraphOperator(PathOperator):
    def _own_order(self) -> Array:
        """Order the nodes whatever their numbers, by sums over ever wider neighbourhoods, as in Weisfeiler-Leman."""
        graph = self.paths.graph
        owners = graph.owners
        sums = np.ones(len(self))
        for _ in range(4):
            sums = np.sqrt(sums + np.bincount(owners, (1 + graph.lengths) * sums[graph.targets], len(self)))
        return np.argsort(sums.astype(np.float32), kind="stable")


def _joined(graph: Links) -> Links:
    count, labels = components(graph)
    if count == 1:
        return graph
    order = np.lexsort((-np.diff(graph.starts), labels))
    hubs = order[np.searchsorted(labels[order], np.arange(count))]
    centre = hubs[np.bincount(labels).argmax()]
    length = 2 * graph.lengths.max(initial=0) or 1.0
    return with_edges(graph, hubs, np.full(count, centre), np.full(count, length))


def check_connected(name: str, graph: Links, nodes: Array, noun: str) -> None:
    count, labels = components(graph)
    if count > 1:
        labels = labels[nodes]
        largest = np.bincount(labels).argmax()
        raise ValueError(
            f"{name} has {count} components: no path joins the {noun}s at positions {np.argmax(labels == largest)} "
            f"and {np.argmax(labels != largest)}. Pass connect=True to join them, or keep the largest, which has "
            f"{np.sum(labels == largest)} of the {len(nodes)} {noun}s."
        )


def checked_graph(graph: Any, length: Length) -> tuple[int, PathLength, tuple[Any, ...] | None]:
    """The size, the metric and the node labels of a networkx graph or a SciPy sparse matrix."""
    graph = plain(graph)
    labels = None
    if sparse.issparse(graph):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1] or graph.dtype.kind not in "biuf":
            raise ValueError(f"graph must be a square matrix of real lengths; got {graph!r}.")
        if length not in ("weight", None):
            raise ValueError(f"length={length!r} is for networkx graphs. A matrix's entries are its lengths.")
        # SciPy adds up repeated entries, and pads blocks and diagonals with zeros that nobody stored.
        rows = sparse.csr_array(graph, copy=True)
        rows.sum_duplicates()
        if graph.format in ("bsr", "dia"):
            rows.eliminate_zeros()
        size = graph.shape[0]
        entries = rows.tocoo()
        tails, heads = entries.row, entries.col
        values = entries.data if length else np.ones(entries.nnz)
    elif hasattr(graph, "is_directed"):
        if graph.is_directed():
            raise ValueError("graph is directed, but a metric is symmetric. Pass graph.to_undirected().")
        labels, size = tuple(graph), len(graph)
        position = {label: k for k, label in enumerate(labels)}
        of_edge = length if callable(length) else lambda u, v, data: data.get(length, 1)
        edges = [(position[u], position[v], of_edge(u, v, data)) for u, v, data in graph.edges(data=True)]
        if edges and isinstance(length, str) and length != "weight":
            known = {name for *_, data in graph.edges(data=True) for name in data}
            if length not in known:
                raise ValueError(
                    f"No edge has the attribute {length!r}; they have {sorted(map(str, known))}. "
                    "To count steps, pass length=None."
                )
        tails, heads, values = zip(*edges) if edges else ((), (), ())
    else:
        raise ValueError(
            f"graph must be a networkx graph or a SciPy sparse matrix; got {type(graph).__name__}. Wrap an "
            "adjacency matrix in scipy.sparse.csr_array, or pass a matrix of distances to from_matrix."
        )
    if not size:
        raise ValueError("graph has no nodes; give at least one.")
    lengths = np.array(values if labels is None else [_number(value) for value in values], dtype=np.float64)
    bad = ~((lengths >= 0) & (lengths < np.inf))
    if bad.any():
        e = int(bad.argmax())
        u, v = (labels[end[e]] if labels else int(end[e]) for end in (tails, heads))
        raise ValueError(
            f"graph must have finite lengths of at least 0, but edge ({u!r}, {v!r}) has {values[e]!r}."
        )
    return size, PathLength(np.array(tails, dtype=np.int64), np.array(heads, dtype=np.int64), lengths), labels


def _number(value: Any) -> float:
    return float(value) if hasattr(value, "__float__") else np.nan


def export_graph(operator: Operator, labels: tuple[Any, ...], masses: Array) -> Any:
    """The operator's graph for networkx. A copy of a point hangs from the first by an edge of length 0."""
    import networkx as nx

    form = graph_form(operator)
    if form is None or len(first := np.unique(form.nodes, return_index=True)[1]) < form.graph.size:
        raise ValueError(
            "This space has no graph of its own: its metric uses none, or its paths leave its points. Use "
            "networkx.from_numpy_array(X.distances()) for the complete graph."
        )
    tails, heads = first[form.graph.owners], first[form.graph.targets]
    lengths = (operator.unit ** (1 / form.power)).convert(form.graph.lengths.copy()).tolist()
    graph = nx.Graph()
    graph.add_nodes_from((label, {"mass": mass}) for label, mass in zip(labels, masses.tolist()))
    graph.add_weighted_edges_from(
        (labels[i], labels[j], w) for i, j, w in zip(tails, heads, lengths) if i < j
    )
    graph.add_weighted_edges_from(
        (labels[i], labels[j], 0.0) for i, j in enumerate(first[form.nodes]) if i != j
    )
    return graph
