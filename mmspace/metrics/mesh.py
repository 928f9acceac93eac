"""Path lengths along the edges of a mesh."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.types import Array
from mmspace.kernels.squared import extent_exponent
from mmspace.metrics.base import Metric
from mmspace.metrics.graph import check_connected
from mmspace.metrics.path_operator import PathOperator
from mmspace.metrics.sample import Nodes
from mmspace.paths.graph import undirected
from mmspace.paths.neighbours import bridged, neighbours


@dataclass(frozen=True, eq=False)
class MeshLength(Metric):
    """The length of a shortest path along the sides of polygons. Vertices at one place are one point."""

    faces: Array = field(repr=False)
    connect: bool = field(default=False, repr=False)
    """Whether to join separate parts by their shortest bridges."""

    def fit(self, points: Array) -> PathOperator:
        outside = (self.faces < 0) | (self.faces >= len(points))
        if outside.any():
            raise ValueError(
                f"faces must index the {len(points)} vertices from 0, but face {outside.any(axis=1).argmax()} "
                f"holds {self.faces[outside][0]}."
            )
        nodes = Nodes.fit(points, None)
        tails, heads = self.faces.reshape(-1), np.roll(self.faces, 1, axis=1).reshape(-1)
        scaled = np.ldexp(points, -extent_exponent(points))
        lengths = np.linalg.norm(scaled[tails] - scaled[heads], axis=1)
        graph = undirected(len(nodes), nodes.of_point[tails], nodes.of_point[heads], lengths)
        graph = bridged(nodes.finder, graph)[0] if self.connect else graph
        check_connected("The mesh", graph, nodes.of_point, "point")
        return PathOperator(
            points, graph, nodes.of_point, nodes.base.unit, functools.partial(neighbours, nodes.finder, k=1)
        )

    def for_resample(self) -> None:
        return None


def checked_faces(faces: Any) -> MeshLength:
    try:
        array = np.array(faces)
    except ValueError:  # Polygons of mixed sizes: repeating a corner adds no side.
        most = max(map(len, faces))
        array = np.array([[*face, *[face[-1]] * (most - len(face))] for face in faces])
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array == np.round(array)).all())
    if array.ndim != 2 or array.shape[1] < 2 or not whole:
        raise ValueError(
            f"faces must have one row of vertex indices a face; got shape {array.shape} and dtype {array.dtype}."
        )
    return MeshLength(array.astype(np.int64))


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
    """A third of the area of the triangles around each vertex, in any dimension and on any scale."""
    first, second, third = np.ldexp(vertices, -extent_exponent(vertices))[triangles.T]
    u, v = second - first, third - first
    areas = np.sqrt(np.maximum((u * u).sum(axis=1) * (v * v).sum(axis=1) - (u * v).sum(axis=1) ** 2, 0))
    return np.bincount(triangles.ravel(), areas.repeat(3), len(vertices))
