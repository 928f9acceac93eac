"""Path lengths along the edges of a mesh."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mmspace._runtime.numerics.rows import merge_copies
from mmspace._runtime.reading.inputs import plain
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.kernels.squared import extent_exponent
from mmspace.metrics.base import Metric
from mmspace.metrics.graph import check_connected
from mmspace.metrics.operators.path_operator import PathOperator
from mmspace.metrics.points.sample import Nodes
from mmspace.neighbours.graphs import bridged, neighbours
from mmspace.paths.graph import components, undirected, with_edges

_MOST_CORNERS = 7
"""Three or four rows that are longer than this are taken for faces in columns."""
_WELD_OF_COORDINATE, _WELD_OF_SIDE = 1e-6, 1e-4
"""Vertices are welded within the lesser of these shares, of the largest coordinate and of the median side."""


@dataclass(frozen=True, eq=False)
class MeshLength(Metric):
    """The length of a shortest path along the sides of polygons. Vertices at one place are one point."""

    faces: Array = field(repr=False)
    connect: bool = field(default=False, repr=False)
    """Whether to join separate parts by their shortest bridges."""
    weld: float = field(default=0.0, repr=False)
    """Vertices that are nearer than this are at one place."""

    def fit(self, points: Array) -> PathOperator:
        outside = (self.faces < 0) | (self.faces >= len(points))
        if outside.any():
            raise ValueError(
                f"faces must index the {len(points)} vertices from 0, but face {outside.any(axis=1).argmax()} "
                f"holds {self.faces[outside][0]}."
            )
        nodes = Nodes.fit(_welded(points, self.weld), None)
        tails, heads = self.faces.reshape(-1), np.roll(self.faces, 1, axis=1).reshape(-1)
        scaled = np.ldexp(nodes.base.points, -nodes.base.unit.exponent)
        lengths = np.linalg.norm(scaled[tails] - scaled[heads], axis=1)
        graph = undirected(len(nodes), nodes.of_point[tails], nodes.of_point[heads], lengths)
        unused = np.setdiff1d(np.arange(len(nodes)), nodes.of_point[self.faces])
        if len(unused) and self.faces.size:  # Each hangs from the nearest vertex of a face.
            used = np.unique(nodes.of_point[self.faces])
            members = nodes.finder.members
            distances, nearest = nodes.finder.among(members[used]).nearest(members[unused], 1)
            graph = with_edges(graph, unused, used[nearest[:, 0]], distances[:, 0])
        graph = bridged(nodes.finder, graph)[0] if self.connect else graph
        check_connected("The mesh", graph, nodes.of_point, "point")
        link = functools.partial(neighbours, nodes.finder, k=1)
        return PathOperator(points, graph, nodes.of_point, nodes.base.unit, link)

    def for_resample(self) -> None:
        return None


def _welded(points: Array, radius: float) -> Array:
    """Each vertex, moved to the first of those that lie within `radius` of it."""
    if not radius:
        return points
    first, inverse = merge_copies(points)
    tree = KDTree(points[first] / radius)
    reserve(16 * tree.count_neighbors(tree, 1), "Joining the mesh's seams")
    tails, heads = tree.query_pairs(1, output_type="ndarray").T
    groups = components(undirected(len(first), tails, heads, np.zeros(len(tails))))[1]
    return points[first[np.unique(groups, return_index=True)[1]][groups[inverse]]]


def _polygons(faces: Any) -> Array:
    try:
        array = np.array(faces)
    except ValueError:  # Polygons of mixed sizes: repeating a corner adds no side.
        # VTK and OFF start each face with its number of corners.
        start = 1 if all(face[0] == len(face) - 1 for face in faces) else 0
        most = max(map(len, faces))
        return np.array([[*face, *[face[-1]] * (most - len(face))][start:] for face in faces])
    if array.ndim == 2 and len(array) in (3, 4) and array.shape[1] > _MOST_CORNERS:
        raise ValueError(f"faces has shape {array.shape}, but must have one row a face. Pass its transpose.")
    if array.ndim == 2 and array.shape[1] > 3 and (array[:, 0] == array.shape[1] - 1).all():
        raise ValueError(
            f"Every row of faces starts with {array.shape[1] - 1}, as in the formats of VTK and OFF, which put the "
            "number of corners first. Pass faces[:, 1:]. If it is a vertex, start one of the faces at another corner."
        )
    return array


def mesh_metric(vertices: Array, faces: Any, connect: bool) -> MeshLength:
    """The metric for a user's faces. Seams are closed where they are rounding, and far narrower than a side."""
    array = _polygons(plain(faces))
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array == np.round(array)).all())
    if array.ndim != 2 or array.shape[1] < 2 or not whole:
        raise ValueError(
            f"faces must have one row of vertex indices a face; got shape {array.shape} and dtype {array.dtype}."
        )
    array = array.astype(np.int64)
    corners = vertices[array[:, :2].clip(0, len(vertices) - 1)]
    side = np.median(np.abs(corners[:, 0] - corners[:, 1]).max(axis=1)) if len(array) else 0.0
    weld = min(_WELD_OF_COORDINATE * np.abs(vertices).max(), _WELD_OF_SIDE * side)
    return MeshLength(array, connect, float(weld))


def triangulated(faces: Array) -> Array:
    """Each polygon as a fan of triangles."""
    return np.concatenate(
        [faces[:, [0, k, k + 1]] for k in range(1, faces.shape[1] - 1)] or [np.empty((0, 3), int)]
    )


def area_vectors(vertices: Array, triangles: Array) -> Array:
    """Each triangle's normal, as long as its area, for vertices in 3-D."""
    first, second, third = vertices[triangles.T]
    return np.cross(second - first, third - first) / 2


def vertex_areas(vertices: Array, triangles: Array) -> Array:
    """The area of the triangles around each vertex, up to a common factor, in any dimension and on any scale."""
    first, second, third = np.ldexp(vertices, -extent_exponent(vertices))[triangles.T]
    u, v = second - first, third - first
    areas = np.sqrt(np.maximum((u * u).sum(axis=1) * (v * v).sum(axis=1) - (u * v).sum(axis=1) ** 2, 0))
    return np.bincount(triangles.ravel(), areas.repeat(3), len(vertices))
