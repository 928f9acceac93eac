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
from mmspace.paths.neighbours import neighbours


@dataclass(frozen=True, eq=False)
class MeshLength(Metric):
    """The length of a shortest path along the sides of polygons. Vertices at one place are one point."""

    faces: Array = field(repr=False)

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
