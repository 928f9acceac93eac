"""The metric measure space, and the one door through which a user's object becomes one."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from mmspace._runtime.gpu.device import gpu_of, on_device, on_their_gpu, place, present, uses_cuda
from mmspace._runtime.memo import remembered, without_memo
from mmspace._runtime.numerics.rows import Items, Rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_choice, check_flag, check_integer, check_number
from mmspace._runtime.reading.inputs import (
    Columns,
    as_indices,
    as_points,
    as_weights,
    frozen,
    plain,
    refuse_containers,
)
from mmspace._runtime.reading.labels import (
    Labels,
    by_label,
    holds_labels,
    look_up,
    refuse_unmatched,
    row_labels,
)
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array, ArrayLike, Weights
from mmspace.medoids.pool import Pool
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.choose import Learned, MetricLike, as_metric, fit_metric
from mmspace.metrics.derived.base import Derived
from mmspace.metrics.derived.snowflake import Snowflake
from mmspace.metrics.graph import Length, checked_graph, export_graph
from mmspace.metrics.isomap import Isomap
from mmspace.metrics.mesh import mesh_metric, triangulated, vertex_areas
from mmspace.metrics.operators.device import DeviceBlocks
from mmspace.metrics.operators.tiers import Tiers
from mmspace.metrics.operators.view import View, unviewed
from mmspace.metrics.points.measures import Samples, from_masses
from mmspace.metrics.points.readers import Coordinates, Indices, Reader, SparseCoordinates
from mmspace.metrics.precomputed import checked_matrix, looks_like_distances, with_labels
from mmspace.metrics.queries.sets import ambient_of, diameter, spread_block
from mmspace.metrics.queries.summaries import TriangleDefect, mean_distance, triangle_defect
from mmspace.metrics.wasserstein import Wasserstein

if TYPE_CHECKING:
    import networkx

_ISOMAP = Isomap()

type Points = ArrayLike | Sequence[Any]
"""Rows of numbers, or a list of the objects that a metric measures."""
type Selection = ArrayLike | Iterable[Hashable] | slice
"""Some points of a space: positions, labels, a boolean mask or a slice."""


@dataclass(frozen=True, eq=False)
class Geodesic:
    """A shortest path.

    Attributes
    ----------
    indices : ndarray of shape (k,)
        Its steps, ends included, as indices into the space; -1 where it leaves the space's points.
    points : ndarray of shape (k, d)
        Its steps as points.
    length : float
        The distance between its ends.

    See Also
    --------
    MetricMeasureSpace.geodesic : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> path = mm.MetricMeasureSpace([0, 1, 3], mm.Fermat(2)).geodesic(0, 2)
    >>> path.indices, path.points.ravel()
    (array([0, 1, 2]), array([0., 1., 3.]))
    """

    indices: Array
    points: Array
    length: float


class MetricMeasureSpace:
    """A finite set of points with a metric and a probability measure. It is immutable.

    Building a space copies and checks its input. Distances are computed when they are asked for.

    Parameters
    ----------
    points : array-like of shape (n, d), or list
        An array, list, DataFrame, tensor or sparse matrix of numbers. A flat array is a set of points on a line.
        Under a function, the points may also be a list of any objects.
    metric : Metric, str or callable, optional
        A `Metric`, a name that SciPy's `cdist` or scikit-learn knows, or a function of two points. The default is
        `Euclidean`, but what looks like a matrix of distances is then refused.
    weights : array-like of shape (n,), or mapping, optional
        Masses of any positive sum; uniform by default. A mapping or a Series goes by the points' labels. The metric
        never sees them.

    See Also
    --------
    from_matrix, from_graph, from_mesh, from_samples : Spaces from other kinds of data.
    mmspace.product, mmspace.quotient : Spaces made from spaces.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([[0, 0], [3, 4], [6, 8]], weights=[2, 1, 1])
    >>> X.distances([0])
    array([[ 0.,  5., 10.]])
    >>> X.weights, X.normalized().diameter()
    (array([0.5 , 0.25, 0.25]), 1.0)
    """

    def __init__(self, points: Points, metric: MetricLike | None = None, weights: Weights = None) -> None:
        refuse_unmatched("weights", weights, points)
        chosen = as_metric("metric", metric)
        reader, rows = _read("points", points, chosen, is_named=metric is not None)
        self._fit(reader, rows, chosen, weights, gpu_of(points))

    def _fit(self, reader: Reader, points: Rows, metric: Metric, weights: Any, gpu: int | None) -> None:
        self._reader, self._metric, self._gpu = reader, metric, gpu
        n = len(points)
        nodes = reader.nodes(points, np.arange(n)) if _may_have_labels(weights) else range(n)
        self._weights = _weights("weights", weights, nodes, named=reader.labels is not None)
        self._operator = fit_metric(metric, points)

    @classmethod
    def _of(cls, reader: Reader, points: Rows, metric: Metric, weights: Any, gpu: int | None = None) -> Self:
        """The space on points that a reader has already checked."""
        space = cls.__new__(cls)
        space._fit(reader, points, metric, weights, gpu)
        return space

    @classmethod
    def _derived(
        cls, metric: Derived, reader: Reader, points: Rows, weights: Array, gpu: int | None = None
    ) -> Self:
        """The space on a derived metric's own `sample`, with a probability vector as its weights."""
        space = cls.__new__(cls)
        space._reader, space._metric, space._gpu = reader, metric, gpu
        space._operator, space._weights = metric.operator_on(points), weights
        return space

    @classmethod
    def _on_indices(cls, size: int, labels: Labels, metric: Metric, weights: Any) -> Self:
        return cls._of(Indices(labels=labels), frozen(np.arange(float(size))[:, None]), metric, weights)

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike,
        weights: Weights = None,
        points: Points | None = None,
        *,
        metric: Metric | None = None,
    ) -> Self:
        """The space with these distances.

        The triangle inequality is neither checked nor assumed.

        Parameters
        ----------
        matrix : array-like of shape (n, n)
            Finite, non-negative and symmetric, with a zero diagonal, all up to rounding. One triangle is enough if the
            other is 0 or NaN. A DataFrame's labels are kept.
        weights : array-like of shape (n,), or mapping, optional
            The points' masses; uniform by default.
        points : array-like of shape (n, d), optional
            Their coordinates, if they have any. Otherwise the points are the indices 0, ..., n - 1.
        metric : Metric, optional
            `Fermat`, `Isomap` or `Diffusion`, to be learned on these distances.

        Returns
        -------
        MetricMeasureSpace
            The space, which holds its own copy of the matrix.

        See Also
        --------
        triangle_defect : Check the triangle inequality.
        from_graph : For a sparse matrix that holds the lengths of edges.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace.from_matrix([[0, 1, 3], [0, 0, 2], [0, 0, 0]], metric=mm.Fermat(2)).distances([2])
        array([[5., 4., 0.]])
        """
        matrix, labels = with_labels(matrix)
        given = checked_matrix(matrix)
        chosen: Metric = given
        if metric is not None:
            if not isinstance(metric, Learned) or metric.base is not None:
                raise ValueError(
                    f"metric must be mm.Fermat(), mm.Isomap() or mm.Diffusion(), with no base; got {metric!r}."
                )
            chosen = replace(metric, base=given)  # type: ignore[type-var]
        if points is None:
            return cls._on_indices(len(given.matrix), labels, chosen, weights)
        points = by_label("points", points, labels, named=True) if labels else points
        reader, rows = _read("points", points, chosen)
        return cls._of(replace(reader, labels=labels or reader.labels), rows, chosen, weights)

    @classmethod
    def from_graph(
        cls,
        graph: Graph | sparse.sparray | sparse.spmatrix,
        weights: Weights = None,
        *,
        length: Length = "weight",
        connect: bool = False,
    ) -> Self:
        """The nodes of a connected, undirected graph, with the lengths of shortest paths.

        The points are the indices 0, ..., n - 1, and `nodes` keeps the labels. Of parallel edges, the
        shortest counts.

        Parameters
        ----------
        graph : networkx.Graph, or sparse matrix of shape (n, n)
            A networkx graph, or a SciPy sparse matrix in which each stored entry, even 0, is an edge both ways.
            Repeated entries are added up, as SciPy does.
        weights : array-like of shape (n,), or mapping, optional
            The nodes' masses: in the graph's order, or a mapping from label to mass.
        length : str, callable or None
            The networkx edge attribute that holds lengths; 1 where an edge lacks it. None counts steps. A
            function takes an edge's two nodes and its attributes, and sees parallel edges one at a time.
        connect : bool
            Whether to take a graph in several parts. Each part's best connected node is then joined to that of the
            largest part, by an edge twice as long as any other.

        Returns
        -------
        MetricMeasureSpace
            One point a node, in the graph's order.

        See Also
        --------
        to_networkx : The way back.
        geodesic : A shortest path.

        Examples
        --------
        >>> import mmspace as mm, networkx as nx
        >>> X = mm.MetricMeasureSpace.from_graph(nx.path_graph("abc"))
        >>> X.nodes, X.distances([0])
        (('a', 'b', 'c'), array([[0., 1., 2.]]))
        """
        size, metric, labels = checked_graph(graph, length)
        return cls._on_indices(size, labels, replace(metric, connect=check_flag("connect", connect)), weights)

    @classmethod
    def from_mesh(
        cls,
        vertices: ArrayLike,
        faces: ArrayLike,
        weights: Weights | Literal["area"] = None,
        *,
        connect: bool = False,
    ) -> Self:
        """The vertices of a connected mesh, with the lengths of shortest paths along its edges.

        Vertices that differ only by rounding, as at seams, are at distance 0. A new point, or a vertex that no face
        uses, is joined to the nearest vertex.

        Parameters
        ----------
        vertices : array-like of shape (n, d)
            The coordinates of the vertices.
        faces : array-like of shape (f, k)
            One row of vertex indices a polygon.
        weights : array-like of shape (n,), mapping or "area", optional
            The vertices' masses, or ``"area"`` for each one's share of the surface.
        connect : bool
            Whether to join separate parts by their shortest bridges.

        Returns
        -------
        MetricMeasureSpace
            One point a vertex.

        See Also
        --------
        mmspace.align : Match the vertices of two meshes.

        Examples
        --------
        >>> import mmspace as mm
        >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
        >>> 6 * mm.MetricMeasureSpace.from_mesh(square, [[0, 1, 2], [0, 2, 3]], "area").weights
        array([2., 1., 2., 1.])
        """
        metric = mesh_metric(as_points("vertices", vertices), faces, check_flag("connect", connect))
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
        samples: Iterable[Points],
        ground: MetricLike | None = _ISOMAP,
        n_support: int | None = None,
        *,
        p: float = 2,
        weights: Weights = None,
    ) -> Self:
        """One point for each sample, under the `Wasserstein` metric of a ground that is learned on their pool.

        The `points` are sparse rows of masses on ``metric.ground``. New points are lists of samples.

        Parameters
        ----------
        samples : sequence of n array-likes, each of shape (n_i, d)
            Arrays or DataFrames of points, of any lengths.
        ground : Metric, str, callable or None
            The metric to learn on the pool.
        n_support : int, optional
            If given, the pool is then quantised to this many points, which makes every transport smaller.
            ``metric.quantization_error`` says what that costs.
        p : float
            The order of the Wasserstein distance, at least 1.
        weights : array-like of shape (n,), or mapping, optional
            The samples' masses; uniform by default.

        Returns
        -------
        MetricMeasureSpace
            One point a sample.

        See Also
        --------
        mmspace.wasserstein_kmeans : Cluster the samples around barycentres.

        Examples
        --------
        >>> import mmspace as mm
        >>> X = mm.MetricMeasureSpace.from_samples([[0, 1], [2, 3], [0, 1, 2, 3]], p=1)
        >>> X.distances([0]), X.distances_to([[1, 2]])
        (array([[0., 2., 1.]]), array([[1. , 1. , 0.5]]))
        """
        p = check_number("p", p, 1)
        pool = Pool.of(samples)
        metric = as_metric("ground", ground)
        error = 0.0
        reader, points = metric.read("samples", pool.points)
        space = cls._of(replace(reader, columns=pool.columns), points, metric, pool.masses)
        if n_support is not None and check_integer("n_support", n_support) < len(space):
            centers, pool, error = pool.quantized(space.operator, n_support, p)
            space = space.subspace(centers).with_weights(pool.masses)
        reader = Samples(space, quantized=error > 0, labels=row_labels(samples))
        measures = from_masses("samples", pool.rows, len(space))
        return cls._of(reader, measures, Wasserstein(space, p, quantization_error=error), weights)

    def __getstate__(self) -> dict[str, Any]:
        return without_memo(self)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        where = (
            f" in R^{self._reader.dim}" if isinstance(self._reader, Coordinates | SparseCoordinates) else ""
        )
        return f"<MetricMeasureSpace: {len(self)} points{where}, {self._metric!r}>"

    @property
    def points(self) -> Array:
        """The points as they came: rows of shape (n, d), sparse rows or objects. Read-only.

        A space without coordinates has n indices in their place.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([[0, 1], [2, 3]]).points[1]
        array([2., 3.])
        """
        return self._reader.show(self._operator.points)

    @property
    def weights(self) -> Array:
        """The masses, of shape (n,), which sum to 1. Read-only.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1], weights=[1, 3]).weights
        array([0.25, 0.75])
        """
        return frozen(self._weights.view())

    @property
    def nodes(self) -> tuple[Any, ...]:
        """The label of each point: its node in a networkx graph, its label in a DataFrame's index, or its position.

        An index that repeats a label is not kept.

        Examples
        --------
        >>> import mmspace as mm
        >>> import networkx as nx
        >>> mm.MetricMeasureSpace.from_graph(nx.path_graph("abc")).nodes
        ('a', 'b', 'c')
        """
        return _nodes(self)

    @property
    def has_labels(self) -> bool:
        """Whether `nodes` are the user's own labels, and not just positions.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1]).has_labels
        False
        """
        return self._reader.labels is not None

    @property
    def columns(self) -> Columns:
        """The column names as strings, if the points came in a DataFrame, and otherwise None.

        Examples
        --------
        >>> import mmspace as mm
        >>> import pandas as pd
        >>> mm.MetricMeasureSpace(pd.DataFrame({"x": [0, 1], "y": [2, 5]})).columns
        ('x', 'y')
        """
        return self._reader.columns

    @property
    def metric(self) -> Metric:
        """The metric as it was given, before it made any automatic choice.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1]).metric
        Euclidean()
        """
        return self._metric

    @property
    def fitted_metric(self) -> Metric:
        """The metric with its automatic choices, such as a bandwidth, filled in.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 2], mm.KernelInduced(mm.Gaussian())).fitted_metric.kernel.bandwidth
        2.0
        """
        return self._operator.resolved or self._metric

    @property
    def operator(self) -> Operator:
        """The fitted metric, as solvers see it. It answers in its own `unit`.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1]).operator.obeys_triangle
        True
        """
        return self._operator

    @property
    def reader(self) -> Reader:
        """The object that turns a user's new points into the operator's, and back. Solvers use it."""
        return self._reader

    @property
    def cuda_device(self) -> int | None:
        """The number of the GPU that the points came from, or None if they did not or this machine lacks it.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1]).cuda_device is None
        True
        """
        return None if self._gpu is None else present(self._gpu)

    def locate(self, labels: Hashable | Iterable[Hashable]) -> Array:
        """The positions of the points with these `nodes`.

        Other labels can be given wherever points are named, but whole numbers are taken for positions there.

        Parameters
        ----------
        labels : label, or sequence of k labels
            Entries of `nodes`.

        Returns
        -------
        ndarray of shape (k,)
            Their positions.

        See Also
        --------
        nodes : The label at each position.

        Examples
        --------
        >>> import mmspace as mm
        >>> import networkx as nx
        >>> mm.MetricMeasureSpace.from_graph(nx.path_graph([30, 10, 20])).locate([10, 30])
        array([1, 0])
        """
        return look_up("labels", labels, _positions(self))

    @on_their_gpu
    def distances(
        self,
        rows: Selection | None = None,
        cols: Selection | None = None,
        *,
        executor: Executor | None = None,
        device: str | None = None,
    ) -> Array:
        """A block of the matrix of distances.

        Parameters
        ----------
        rows, cols : positions, labels, mask or slice, optional
            The points to measure from, and to. By default all.
        executor : concurrent.futures.Executor, optional
            It takes the block in strips, which pays where each distance is slow, as under `Wasserstein`.
        device : {"cpu", "cuda"}, optional
            Where to compute. By default, where the points came from.

        Returns
        -------
        ndarray of shape (len(rows), len(cols))
            A new float64 array; CuPy's if the points came from a GPU.

        See Also
        --------
        distances_to : The distances from points outside the space.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3]).distances([0, 1], [2])
        array([[3.],
               [2.]])
        """
        operator = self._operator
        i = operator.indices if rows is None else as_positions("rows", rows, self)
        j = operator.indices if cols is None else as_positions("cols", cols, self)

        def on_host() -> Array:
            if executor is not None:
                return spread_block(operator, i, j, executor)
            return operator.matrix_of(i) if rows is None and cols is None else operator.block(i, j)

        return self._block(i, j, on_host, uses_cuda(device, self), self.cuda_device is not None)

    @on_their_gpu
    def distances_to(self, new_points: Points | MetricMeasureSpace, *, device: str | None = None) -> Array:
        """The distances from new points to the space's, whose own distances do not change.

        Parameters
        ----------
        new_points : array-like of shape (m, d), list or MetricMeasureSpace
            Points of the kind that the space holds.
        device : {"cpu", "cuda"}, optional
            Where to compute. By default, where the points came from.

        Returns
        -------
        ndarray of shape (m, n)
            A new float64 array; CuPy's if the new points came from a GPU.

        See Also
        --------
        distances : The distances among the space's own points.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3]).distances_to([2])
        array([[2., 1., 1.]])
        """
        new = as_new_points("new_points", new_points, self)
        cols = self._operator.indices
        cuda = uses_cuda(device, self, new_points)
        return self._block(new, cols, lambda: self._operator.block_to(new, cols), cuda, on_device(new_points))

    def _block(
        self, queries: Array, cols: Array, on_host: Callable[[], Array], cuda: bool, to_device: bool
    ) -> Array:
        shape = (len(queries), len(cols))
        cuda = cuda and ambient_of(self._operator) is not None
        host_bytes = 0 if cuda and to_device else 8 * shape[0] * shape[1]
        reserve(host_bytes, f"A {shape[0]} x {shape[1]} block of distances")
        if not all(shape):
            return place(np.empty(shape), to_device)
        block = (
            self._operator.unit.convert(DeviceBlocks(self._operator)(queries, cols))
            if cuda
            else as_numbers(self._operator, on_host())
        )
        return place(block, to_device)

    def diameter(self) -> float:
        """The largest distance, massless points included.

        Returns
        -------
        float
            It is 0 for a single point.

        See Also
        --------
        mean_distance : A size that follows the measure.
        normalized : The space at diameter 1.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3]).diameter()
        3.0
        """
        return self._operator.unit.number(diameter(self._operator))

    def mean_distance(self) -> float:
        """The mean distance between two independent points, ``sum_ij w_i w_j d(x_i, x_j)``.

        The two may be the same point. Every pair is read, in O(n) memory; on a line, a sort is enough.

        Returns
        -------
        float
            The exact mean, which is also the Gromov-Wasserstein distance to a single point at p = 1.

        See Also
        --------
        diameter : The largest distance.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 4], weights=[1, 3]).mean_distance()
        1.5
        """
        return self._operator.unit.number(mean_distance(self._operator, self._weights))

    def triangle_defect(self) -> TriangleDefect:
        """The largest ``d(i, k) - d(i, j) - d(j, k)``, with its three points. Massless points count.

        All triples are tried, in O(n^3) time, and an excess below 1e-12 of ``d(i, k)`` is rounding. Above 2000 points,
        a metric that is known to obey the triangle inequality gives 0 at once.

        Returns
        -------
        TriangleDefect
            The named tuple ``(value, points)``. The value is 0 for a metric.

        See Also
        --------
        mmspace.testing.check_metric : Search for points on which a metric breaks an axiom.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3], "sqeuclidean").triangle_defect()
        TriangleDefect(value=4.0, points=(0, 1, 2))
        """
        return triangle_defect(self._operator)

    def coordinates(self) -> Array:
        """Points whose Euclidean distances are the space's: exactly where that can be, else roughly.

        Metrics with no coordinates of their own are embedded by scaling on 256 landmarks.

        Returns
        -------
        ndarray of shape (n, k)
            A new array, with as many columns as the metric needs.

        See Also
        --------
        points : The points as they came.

        Examples
        --------
        >>> import mmspace as mm
        >>> line = mm.MetricMeasureSpace.from_matrix([[0, 2], [2, 0]])
        >>> abs(line.coordinates()).round(6).ravel()
        array([1., 1.])
        """
        return self._operator.unit.convert(self._operator.coordinates())

    def geodesic(self, i: Hashable, j: Hashable) -> Geodesic:
        """A shortest path between two points in the metric's graph. With no graph, it is one step.

        Parameters
        ----------
        i, j : position or label
            Its two ends.

        Returns
        -------
        Geodesic
            Its `indices`, its `points` and its `length`.

        See Also
        --------
        to_networkx : The whole graph.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3], mm.Fermat(2)).geodesic(0, 2).indices
        array([0, 1, 2])
        """
        ends = as_positions("i and j", [i, j], self)
        steps = ends[:1] if ends[0] == ends[1] else ends[:2]
        indices, points = self._operator.geodesic(*ends) or (steps, self._operator.points[steps])
        return Geodesic(
            indices,
            self._reader.show(points),
            float(as_numbers(self._operator, self._operator.block(ends[:1], ends[1:]))[0, 0]),
        )

    def to_networkx(self) -> "networkx.Graph":  # noqa: UP037 (for inspect.signature)
        """The graph whose path lengths are the distances (for a rooted Fermat metric, their powers).

        Returns
        -------
        networkx.Graph
            Its nodes are `nodes`, each with its ``mass``, and an edge's length is its ``weight``.

        See Also
        --------
        from_graph : The way back.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3], mm.Fermat(2)).to_networkx().edges[1, 2]["weight"]
        4.0
        """
        return export_graph(self._operator, self.nodes, self._weights)

    def subspace(self, indices: Selection) -> Self:
        """Some of the points, under the metric that was learned on the whole space.

        Parameters
        ----------
        indices : positions, labels, mask or slice
            The points to keep, in this order. They must have some mass.

        Returns
        -------
        MetricMeasureSpace
            A view that shares the fitted metric. Its weights are rescaled to sum to 1.

        See Also
        --------
        mmspace.quantize, mmspace.delta_net : Points that stand for the whole space.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 3], mm.Fermat(2)).subspace([0, 2]).diameter()
        5.0
        """
        kept = as_positions("indices", indices, self)
        if not len(kept):
            raise ValueError("indices selects no points; a space needs at least one.")
        weights = as_weights("The weights at indices", self._weights[kept], len(kept))
        return self._replace(View.of(self._operator, kept, self._operator.unit), weights)

    def with_weights(self, weights: Weights) -> Self:
        """The same points and metric under another measure.

        Parameters
        ----------
        weights : array-like of shape (n,), mapping or None
            Masses of any positive sum. None is uniform.

        Returns
        -------
        MetricMeasureSpace
            A space that shares the fitted metric.

        See Also
        --------
        pushforward : The measure that a map carries over from another space.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1]).with_weights([3, 1]).weights
        array([0.75, 0.25])
        """
        return self._replace(self._operator, as_masses("weights", weights, self))

    def scaled(self, factor: float) -> Self:
        """The space with every distance multiplied by a factor. The points do not move.

        Parameters
        ----------
        factor : float
            Above 0.

        Returns
        -------
        MetricMeasureSpace
            A view that shares the fitted metric.

        See Also
        --------
        normalized : The scale at which the diameter is 1.
        snowflake : A power of the distances.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 3]).scaled(2).diameter()
        6.0
        """
        return self._rescaled(self._operator.unit * Unit(check_number("factor", factor)))

    def normalized(self) -> Self:
        """The space scaled to diameter 1.

        Returns
        -------
        MetricMeasureSpace
            A view that shares the fitted metric; or the space itself, if all its points coincide.

        See Also
        --------
        scaled : Any other scale.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 4]).normalized().distances([0])
        array([[0.  , 0.25, 1.  ]])
        """
        largest = diameter(self._operator)
        return self._rescaled(Unit(divisor=largest)) if largest else self

    def snowflake(self, exponent: float = 0.5) -> Self:
        """The space with every distance raised to a power. Small distances grow beside large ones.

        Parameters
        ----------
        exponent : float
            Above 0 and at most 1, so that a metric stays a metric.

        Returns
        -------
        MetricMeasureSpace
            The same points, labels and weights. It shares the fitted metric, and takes the same new points.

        See Also
        --------
        scaled : A multiple of the distances.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 4, 9]).snowflake(0.5).distances([0])
        array([[0., 2., 3.]])
        """
        metric = Snowflake(self, exponent)
        return self._derived(metric, *metric.sample(), self._weights, self._gpu)

    def pushforward(self, h: Selection | Mapping[Any, Hashable], Y: SpaceLike) -> MetricMeasureSpace:
        """Another space, carrying the image of this one's measure under a map.

        Parameters
        ----------
        h : array-like of shape (n,), or mapping
            Point i goes to the point ``h[i]`` of Y. A mapping goes from labels to labels.
        Y : SpaceLike
            The space that the map goes into.

        Returns
        -------
        MetricMeasureSpace
            The points and the metric of Y. Each weighs as much as the points that go to it.

        See Also
        --------
        mmspace.quotient : Glue the points that share an image.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.MetricMeasureSpace([0, 1, 2, 3]).pushforward([0, 0, 0, 1], [5, 6]).weights
        array([0.75, 0.25])
        """
        Y = as_space("Y", Y)
        image = as_index_map("h", h, self, Y)
        return Y.with_weights(np.bincount(image, self._weights, len(Y)))

    def _rescaled(self, unit: Unit) -> Self:
        return self._replace(View.of(self._operator, self._operator.indices, unit), self._weights)

    def _replace(self, operator: Operator, weights: Array) -> Self:
        space = copy.copy(self)
        space._operator, space._weights = operator, weights
        return space


class Graph(Protocol):
    """A networkx graph."""

    def is_directed(self) -> bool: ...


class Mesh(Protocol):
    """An object such as trimesh's."""

    vertices: ArrayLike
    faces: ArrayLike


type SpaceLike = MetricMeasureSpace | ArrayLike | Graph | Mesh
"""A space, or what `as_space` makes one of."""


def _read(name: str, data: Any, metric: Metric, *, is_named: bool = True) -> tuple[Reader, Rows]:
    """A user's points. Unless the metric `is_named` by the user, what may be meant as distances is refused."""
    refuse_containers(name, data)
    reader, points = metric.read(name, data)
    if not is_named and looks_like_distances(points.items if isinstance(points, Items) else points):
        way = (
            "from_graph if it holds a graph's edges, or from_matrix"
            if sparse.issparse(data)
            else "from_matrix"
        )
        raise ValueError(
            f"{name} is square and symmetric with a zero diagonal, like a matrix of distances. Use "
            f"MetricMeasureSpace.{way}. If its rows are points, pass MetricMeasureSpace({name}, metric='euclidean')."
        )
    return replace(reader, labels=row_labels(data)), points


def _may_have_labels(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "iloc")


def _weights(name: str, data: Any, nodes: Any, *, named: bool) -> Array:
    if _may_have_labels(data):
        data = by_label(name, data, nodes, named=named)
        if isinstance(data, list) and any(missing := [mass is None for mass in data]):
            raise ValueError(f"{name} has no entry for the node {nodes[missing.index(True)]!r}.")
    return as_weights(name, data, len(nodes))


@remembered
def _nodes(X: MetricMeasureSpace) -> tuple[Any, ...]:
    return X.reader.nodes(X.operator.points, unviewed(X.operator)[1])


@remembered
def _positions(X: MetricMeasureSpace) -> dict[Any, int]:
    return {node: i for i, node in reversed(list(enumerate(X.nodes)))}


def as_space(
    name: str, data: Any, metric: Metric | None = None, *, connect: bool = False
) -> MetricMeasureSpace:
    """A space as it is; a networkx graph; a mesh, with area weights; or bare points under `metric`."""
    if isinstance(data, MetricMeasureSpace):
        return data
    if hasattr(data, "is_directed") and not hasattr(data, "iloc"):
        return MetricMeasureSpace.from_graph(data, connect=connect)
    if hasattr(data, "vertices") and hasattr(data, "faces") and not hasattr(data, "iloc"):
        return MetricMeasureSpace.from_mesh(data.vertices, data.faces, "area", connect=connect)
    chosen = as_metric("metric", metric)
    return MetricMeasureSpace._of(*_read(name, data, chosen, is_named=False), chosen, None, gpu_of(data))


def in_order(name: str, data: Any, X: MetricMeasureSpace) -> Any:
    """An entry for each point of X, from data that go by position or by label."""
    if isinstance(data, Mapping) and (strangers := data.keys() - _positions(X).keys()):
        raise ValueError(f"{name} names {next(iter(strangers))!r}, which is not a point of its space.")
    if isinstance(data, Mapping) and not data:
        return [None] * len(X)
    return by_label(name, data, X.nodes if _may_have_labels(data) else range(len(X)), named=X.has_labels)


def as_masses(name: str, data: Any, X: MetricMeasureSpace) -> Array:
    """A probability vector on X; uniform for None."""
    return _weights(name, data, X.nodes if _may_have_labels(data) else range(len(X)), named=X.has_labels)


def _is_node(data: Any, X: MetricMeasureSpace) -> bool:
    """Whether `data` is a tuple that names one point, as (0, 1) does in a grid graph."""
    return isinstance(data, tuple) and all(map(np.isscalar, data)) and data in _positions(X)


def as_positions(name: str, data: Any, X: MetricMeasureSpace) -> Array:
    """Points of X that are named by positions, labels, a mask or a slice; or None for all."""
    data = list(data) if isinstance(data, set | frozenset) else plain(data)
    if hasattr(data, "iloc") and data.ndim == 1 and data.dtype == bool:
        data = in_order(name, data, X)
    if (
        X.has_labels
        and data is not None
        and not isinstance(data, slice)
        and (holds_labels(data) or _is_node(data, X))
    ):
        return look_up(name, data, _positions(X))
    return as_indices(name, data, len(X))


def as_some_points(name: str, data: Any, X: MetricMeasureSpace) -> Array:
    """`as_positions`, where there must be at least one."""
    if data is None or not len(positions := as_positions(name, data, X)):
        raise ValueError(f"{name} is empty; give at least one index.")
    return positions


def as_index_map(name: str, h: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    """A point of Y for each point of X. A mapping or a Series goes from labels to labels."""
    if isinstance(h, Mapping):
        if missing := [node for node in X.nodes if node not in h]:
            raise ValueError(f"{name} has no image for the point {missing[0]!r}.")
        return look_up(name, [h[node] for node in X.nodes], _positions(Y))
    if hasattr(h, "iloc"):
        h = in_order(name, h, X)
        if Y.has_labels and h.ndim == 1 and h.isin(Y.nodes).any():
            return look_up(name, h.tolist(), _positions(Y))
    image = as_some_points(name, h, Y)
    if len(image) != len(X):
        raise ValueError(f"{name} must hold one index for each of the {len(X)} points; got {len(image)}.")
    return image


def as_new_points(name: str, data: Any, X: MetricMeasureSpace) -> Rows:
    """New points for the operator of X, which may come as another space's."""
    if not isinstance(data, MetricMeasureSpace):
        return X.reader.read(name, data)
    if isinstance(data.reader, Indices):
        if X.has_labels:
            return X.operator.points[X.locate(list(data.nodes))]
        return X.reader.read(name, data.points)
    points = data.points
    if X.columns and data.columns and X.columns != data.columns:
        if sorted(X.columns) != sorted(set(data.columns)):
            raise ValueError(f"{name} must have the columns {list(X.columns)}; got {list(data.columns)}.")
        points = points[:, [data.columns.index(column) for column in X.columns]]
    return X.reader.read(name, points)


def as_numbers(operator: Operator, block: Array) -> Array:
    """An operator's answers as plain numbers, in place."""
    block = np.asarray(block, dtype=np.float64)
    if isinstance(fitted := unviewed(operator)[0], Tiers):
        fitted.check_range(block)
    return operator.unit.convert(block)


def relearned(X: MetricMeasureSpace, metric: Metric, kept: Array, weights: Any) -> MetricMeasureSpace:
    """The points of X at `kept`, with their labels, under a metric that is fitted to them alone."""
    reader = X.reader.refitted(unviewed(X.operator)[1][kept])
    return MetricMeasureSpace._of(reader, X.operator.points[kept], metric, weights)


def derived_space(metric: Derived, masses: Array, labels: Labels) -> MetricMeasureSpace:
    """The space that a metric makes from other spaces, with a mass and perhaps a label for each of its points."""
    reader, points = metric.sample()
    weights = as_weights("The masses", masses, len(points))
    return MetricMeasureSpace._derived(metric, replace(reader, labels=labels), points, weights)


class Recipe(NamedTuple):
    """What a space can be built from again. `kept` and `unit` are those of a view, or None."""

    reader: Reader
    points: Rows
    metric: Metric
    kept: Array | None
    unit: Unit | None
    weights: Array

    @classmethod
    def of(cls, X: MetricMeasureSpace) -> Recipe:
        fitted, kept = unviewed(X.operator)
        if fitted is X.operator:
            return cls(X.reader, fitted.points, X.fitted_metric, None, None, X.weights)
        return cls(X.reader, fitted.points, X.fitted_metric, kept, X.operator.unit, X.weights)

    def build(self) -> MetricMeasureSpace:
        space = MetricMeasureSpace._of(self.reader, self.points, self.metric, None)
        if self.kept is None or self.unit is None:
            return space._replace(space.operator, self.weights)
        return space._replace(View(space.operator, self.kept, self.unit), self.weights)
