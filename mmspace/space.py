"""The metric measure space."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mmspace._runtime.checks import check_choice, check_integer, check_number
from mmspace._runtime.device import on_device, place, to_host, uses_cuda
from mmspace._runtime.inputs import (
    Columns,
    as_indices,
    as_points,
    as_weights,
    column_names,
    frozen,
    row_labels,
)
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace._runtime.units import Unit
from mmspace.medoids.pool import Pool
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.choose import MetricLike, as_metric, fit_metric
from mmspace.metrics.device import DeviceBlocks
from mmspace.metrics.graph import checked_graph, export_graph
from mmspace.metrics.isomap import Isomap
from mmspace.metrics.mesh import checked_faces, triangulated, vertex_areas
from mmspace.metrics.precomputed import checked_matrix
from mmspace.metrics.sets import spread_block
from mmspace.metrics.view import View
from mmspace.metrics.wasserstein import Wasserstein

_ISOMAP = Isomap()


@dataclass(frozen=True, eq=False)
class Geodesic:
    """A shortest path.

    Attributes
    ----------
    indices
        Its steps, ends included, as indices into the space; -1 where it leaves the space's points.
    points
        Its steps as points.
    length
        The distance between its ends.
    """

    indices: Array
    points: Array
    length: float


class MetricMeasureSpace:
    """A finite set of points with a metric and a probability measure. It is immutable.

    Building a space copies and checks its input. Distances are computed when they are asked for.

    Parameters
    ----------
    points
        An (n, d) array, list or DataFrame of numbers. A flat array is a set of points on a line.
    metric
        A `Metric`, a name that `scipy.spatial.distance.cdist` knows, or a function of two points. The
        default is `Euclidean`.
    weights
        Masses of any positive sum; uniform by default. The metric never sees them.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([[0, 0], [3, 4], [6, 8]], weights=[2, 1, 1])
    >>> X.distances([0])
    array([[ 0.,  5., 10.]])
    >>> X.weights, X.normalized().diameter()
    (array([0.5 , 0.25, 0.25]), 1.0)
    """

    def __init__(self, points: Any, metric: MetricLike | None = None, weights: Any = None) -> None:
        self._metric = as_metric("metric", metric)
        sample = frozen(self._metric.read(points))
        self._columns = column_names(points)
        self._indexed, self._from_device = False, on_device(points)
        self._labels = row_labels(points)
        self._weights = as_weights("weights", weights, len(sample))
        self._operator = fit_metric(self._metric, sample)

    @classmethod
    def from_matrix(cls, matrix: Any, weights: Any = None, points: Any = None) -> Self:
        """The space with these distances.

        The matrix must be finite, non-negative and symmetric, with a zero diagonal, all up to rounding.
        The triangle inequality is neither checked nor assumed. Without `points`, the points are the
        indices 0, ..., n - 1.
        """
        metric = checked_matrix(matrix)
        space = (
            cls._on_indices(len(metric.matrix), metric, weights)
            if points is None
            else cls(points, metric, weights)
        )
        space._labels = space._labels or row_labels(matrix)
        return space

    @classmethod
    def from_graph(
        cls, graph: Any, weights: Any = None, *, length: str | None = "weight", connect: bool = False
    ) -> Self:
        """The nodes of a connected, undirected graph, with the lengths of shortest paths.

        The points are the indices 0, ..., n - 1, and `nodes` keeps the labels. Of parallel edges, the
        shortest counts.

        Parameters
        ----------
        graph
            A networkx graph, or a SciPy sparse matrix in which each stored entry, even 0, is an edge both ways.
        weights
            The nodes' masses: in the graph's order, or a mapping from label to mass.
        length
            The networkx edge attribute that holds lengths; 1 where it is missing. None counts steps.
        connect
            Whether to take a graph in several parts. Each part's best connected node is then joined to that of the
            largest part, by an edge twice as long as any other.

        Examples
        --------
        >>> import mmspace as mm, networkx as nx
        >>> X = mm.MetricMeasureSpace.from_graph(nx.path_graph("abc"))
        >>> X.nodes, X.distances([0])
        (('a', 'b', 'c'), array([[0., 1., 2.]]))
        """
        size, metric, labels = checked_graph(graph, length)
        if hasattr(weights, "keys") and labels:
            if missing := [label for label in labels if label not in weights]:
                raise ValueError(f"weights has no entry for the node {missing[0]!r}.")
            weights = [weights[label] for label in labels]
        space = cls._on_indices(size, replace(metric, connect=connect), weights)
        space._labels = labels
        return space

    @classmethod
    def from_mesh(cls, vertices: Any, faces: Any, weights: Any = None, *, connect: bool = False) -> Self:
        """The vertices of a connected mesh, with the lengths of shortest paths along its edges.

        Repeated vertices, as at texture seams, are at distance 0. A new point is joined to its nearest vertex.

        Parameters
        ----------
        faces
            One row of vertex indices a polygon.
        weights
            The vertices' masses, or ``"area"`` for each one's share of the surface.
        connect
            Whether to join separate parts, and vertices that no face uses, by their shortest bridges.

        Examples
        --------
        >>> import mmspace as mm
        >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
        >>> 6 * mm.MetricMeasureSpace.from_mesh(square, [[0, 1, 2], [0, 2, 3]], "area").weights
        array([2., 1., 2., 1.])
        """
        metric = replace(checked_faces(faces), connect=connect)
        if not isinstance(weights, str):
            return cls(vertices, metric, weights)
        check_choice("weights, unless they are numbers,", weights, ["area"])
        space = cls(vertices, metric)
        areas = vertex_areas(space.points, triangulated(metric.faces))
        if not areas.any():
            raise ValueError("weights='area' needs faces that have some area, but all of these are flat.")
        return space.with_weights(areas)

    @classmethod
    def from_samples(
        cls,
        samples: Any,
        ground: MetricLike | None = _ISOMAP,
        n_support: int | None = None,
        *,
        p: float = 2,
        weights: Any = None,
    ) -> Self:
        """One point for each sample, under the `Wasserstein` metric of a ground that is learned on their pool.

        The `points` are sparse rows of masses on ``metric.ground``. New points are lists of samples.

        Parameters
        ----------
        samples
            Arrays or DataFrames of points, of any lengths.
        ground
            The metric to learn on the pool.
        n_support
            If given, the pool is then quantised to this many points, which makes every transport smaller.
            ``metric.quantization_error`` says what that costs.

        Examples
        --------
        >>> import mmspace as mm
        >>> X = mm.MetricMeasureSpace.from_samples([[0, 1], [2, 3], [0, 1, 2, 3]], p=1)
        >>> X.distances([0]), X.distances_to([[1, 2]])
        (array([[0., 2., 1.]]), array([[1. , 1. , 0.5]]))
        """
        p, pool = check_number("p", p, 1), Pool.of(samples)
        space = cls(pool.points, ground, pool.masses)
        space._columns, error = pool.columns, 0.0
        if n_support is not None and check_integer("n_support", n_support) < len(space):
            centers, pool, error = pool.quantized(space.operator, n_support, p)
            space = space.subspace(centers).with_weights(pool.masses)
        return cls(pool.rows, Wasserstein(space, p, quantization_error=error), weights)

    @classmethod
    def _on_indices(cls, size: int, metric: Metric, weights: Any) -> Self:
        space = cls(np.arange(size), metric, weights)
        space._indexed = True
        return space

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        where = (
            ""
            if self._indexed or self._operator.points.dtype == object
            else f" in R^{self._operator.points.shape[1]}"
        )
        return f"<MetricMeasureSpace: {len(self)} points{where}, {self._metric!r}>"

    @property
    def points(self) -> Array:
        """The (n, d) points, or n indices if the space has no coordinates. Read-only."""
        points = self._as_given(self._operator.points)
        return frozen(points.view()) if isinstance(points, np.ndarray) else points

    @property
    def weights(self) -> Array:
        """The masses, which sum to 1. Read-only."""
        return frozen(self._weights.view())

    @property
    def nodes(self) -> tuple[Any, ...]:
        """The label of each point: its node in a networkx graph, its label in a DataFrame's index, or its position.

        An index that repeats a label is not kept.
        """
        operator = self._operator
        if not (self._labels or self._indexed):
            return tuple(range(len(self)))
        kept = operator.kept if isinstance(operator, View) else operator.indices
        indices = (self.points if self._indexed else kept).tolist()
        return tuple(self._labels[i] for i in indices) if self._labels else tuple(indices)

    @property
    def has_labels(self) -> bool:
        """Whether `nodes` are the user's own labels."""
        return self._labels is not None

    @property
    def columns(self) -> Columns:
        """The column names, if the points came in a DataFrame."""
        return self._columns

    @property
    def metric(self) -> Metric:
        """The metric as it was given."""
        return self._metric

    @property
    def fitted_metric(self) -> Metric:
        """The metric with its automatic choices, such as a bandwidth, filled in."""
        return self._operator.resolved or self._metric

    @property
    def operator(self) -> Operator:
        """The fitted metric, as solvers see it."""
        return self._operator

    def distances(
        self,
        rows: Any = None,
        cols: Any = None,
        *,
        executor: Executor | None = None,
        device: str | None = None,
    ) -> Array:
        """A new float64 block of distances. `rows` and `cols` are indices, masks or slices; None is all.

        An `executor` takes the block in strips, which pays where each distance is slow, as under `Wasserstein`. The
        `device`, ``"cpu"`` or ``"cuda"``, is by default where the points came from. The block is their kind of array.
        """
        operator = self._operator
        i = operator.indices if rows is None else as_indices("rows", rows, len(self))
        j = operator.indices if cols is None else as_indices("cols", cols, len(self))

        def on_host() -> Array:
            if executor is not None:
                return spread_block(operator, i, j, executor)
            return operator.matrix() if rows is None and cols is None else operator.block(i, j)

        return self._block(i, j, on_host, uses_cuda(device, self), self._from_device)

    def distances_to(self, new_points: Any, *, device: str | None = None) -> Array:
        """The (m, n) distances from m new points to the sample, whose own distances do not change."""
        new = self._checked_points("new_points", new_points)
        cols, cuda = self._operator.indices, uses_cuda(device, self, new_points)
        return self._block(new, cols, lambda: self._operator.block_to(new, cols), cuda, on_device(new_points))

    def _block(
        self, queries: Array, cols: Array, on_host: Callable[[], Array], cuda: bool, to_device: bool
    ) -> Array:
        shape, cuda = (len(queries), len(cols)), cuda and self._operator.ambient() is not None
        reserve(
            8 * shape[0] * shape[1] * (not (cuda and to_device)),
            f"A {shape[0]} x {shape[1]} block of distances",
        )
        if not all(shape):
            return place(np.empty(shape), to_device)
        block = (
            self._operator.unit.convert(DeviceBlocks(self._operator)(queries, cols))
            if cuda
            else self._read(on_host())
        )
        return place(block, to_device)

    def diameter(self) -> float:
        """The largest distance, massless points included."""
        return self._operator.unit.number(self._operator.diameter)

    def coordinates(self) -> Array:
        """Points whose Euclidean distances are the space's: exactly where that can be, else roughly.

        Metrics with no coordinates of their own are embedded by scaling on 256 landmarks.
        """
        return self._operator.unit.convert(self._operator.coordinates())

    def geodesic(self, i: int, j: int) -> "Geodesic":
        """A shortest path from point i to point j in the metric's graph. With no graph, it is one step."""
        ends = as_indices("i and j", [i, j], len(self))
        steps = ends[: 1 + (ends[0] != ends[1])]
        indices, points = self._operator.geodesic(*ends) or (steps, self._operator.points[steps])
        return Geodesic(
            indices, self._as_given(points), float(self._read(self._operator.block(ends[:1], ends[1:]))[0, 0])
        )

    def to_networkx(self) -> Any:
        """The graph whose path lengths are the distances (for a rooted Fermat metric, their powers).

        Its nodes are `nodes`, each with its ``mass``, and an edge's length is its ``weight``.
        """
        return export_graph(self._operator, self.nodes, self._weights)

    def subspace(self, indices: Any) -> Self:
        """The points at `indices`, with the metric learned on the whole space and the weights rescaled."""
        kept = as_indices("indices", indices, len(self))
        if not len(kept):
            raise ValueError("indices selects no points; a space needs at least one.")
        weights = as_weights("The weights at indices", self._weights[kept], len(kept))
        return self._replace(View.of(self._operator, kept, self._operator.unit), weights)

    def with_weights(self, weights: Any) -> Self:
        """The same points and metric under another measure."""
        return self._replace(self._operator, as_weights("weights", weights, len(self)))

    def scaled(self, factor: float) -> Self:
        """The space with every distance multiplied by `factor`. The points do not move."""
        return self._rescaled(self._operator.unit * Unit(check_number("factor", factor)))

    def normalized(self) -> Self:
        """The space scaled to diameter 1, or itself if all its points coincide."""
        diameter = self._operator.diameter
        return self._rescaled(Unit(divisor=diameter)) if diameter else self

    def pushforward(self, h: Any, Y: "MetricMeasureSpace") -> "MetricMeasureSpace":
        """`Y` carrying the image of this measure under the map that sends point i to point ``h[i]``."""
        image = as_index_map("h", h, self, check_space("Y", Y))
        return Y.with_weights(np.bincount(image, self._weights, len(Y)))

    def _read(self, block: Array) -> Array:
        """The operator's answers as plain numbers."""
        block = np.asarray(block, dtype=np.float64)
        if self._operator.may_underflow and ((block > 0) & (block < np.finfo(float).tiny)).any():
            raise ValueError(
                "Some of these distances are under 1e-308 of the space's longest, and do not fit in float64. "
                "Use rooted=True, or a smaller alpha."
            )
        return self._operator.unit.convert(block)

    def _rescaled(self, unit: Unit) -> Self:
        return self._replace(View.of(self._operator, self._operator.indices, unit), self._weights)

    def _replace(self, operator: Operator, weights: Array) -> Self:
        space = copy.copy(self)
        space._operator, space._weights = operator, weights
        return space

    def _checked_points(self, name: str, data: Any) -> Array:
        """A user's new points, as the operator takes them."""
        return self._metric.read_new(name, data, self._operator.points.shape[1], self._columns)

    def _as_given(self, points: Array) -> Array:
        """The operator's points, as the user knows them."""
        return points[:, 0].astype(np.int64) if self._indexed else self._metric.show(points)


def check_space(name: str, space: Any) -> MetricMeasureSpace:
    if not isinstance(space, MetricMeasureSpace):
        raise ValueError(f"{name} must be a MetricMeasureSpace; got {type(space).__name__}.")
    return space


def as_space(
    name: str, data: Any, metric: Metric | None = None, *, connect: bool = False
) -> MetricMeasureSpace:
    """A space as it is; a networkx graph; a mesh, with area weights; or bare points under `metric`."""
    if isinstance(data, MetricMeasureSpace):
        return data
    if hasattr(data, "is_directed"):
        return MetricMeasureSpace.from_graph(data, connect=connect)
    if hasattr(data, "vertices") and hasattr(data, "faces"):
        return MetricMeasureSpace.from_mesh(data.vertices, data.faces, "area", connect=connect)
    try:
        return MetricMeasureSpace(data, metric)
    except ValueError:
        as_points(name, data)  # To say it under the argument's own name.
        raise


def as_index_map(name: str, h: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    image = as_indices(name, np.asarray(to_host(h)), len(Y))
    if len(image) != len(X):
        raise ValueError(f"{name} must hold one index for each of the {len(X)} points; got {len(image)}.")
    return image
