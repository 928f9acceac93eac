"""The intrinsic geometry of a triangle mesh: orientation, gradients, eigenfunctions and curvature."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from mmspace._runtime.types import Array
from mmspace.metrics.euclidean import EuclideanOperator
from mmspace.metrics.mesh import area_vectors
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.graphs import bridged
from mmspace.paths.graph import undirected

_SMOOTHING_TIME = 1e-4
"""The duration of one step of heat flow, on a surface of unit area."""

_SMOOTHING_STEPS = 1, 4, 16
"""The numbers of steps after which curvature is measured."""
_SPECK, _ALL_SPECKS = 0.005, 0.05
"""The share of the area that one speck may have, and that all may have together."""
_DENSE_UP_TO = 600
"""Up to this many vertices, eigenfunctions come from a dense solver."""


def boundary_length(vertices: Array, triangles: Array) -> float:
    """The length of the sides that only one face has, over the root of the area."""
    vertices = EuclideanOperator(vertices).coordinates()
    sides = np.sort([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()], axis=0)
    keys, counts = np.unique(sides[0] * len(vertices) + sides[1], return_counts=True)
    tails, heads = np.divmod(keys[counts == 1], len(vertices))
    area = np.linalg.norm(area_vectors(vertices, triangles), axis=1).sum()
    return float(np.linalg.norm(vertices[tails] - vertices[heads], axis=1).sum() / np.sqrt(area or 1))


def outside_specks(vertices: Array, triangles: Array) -> Array:
    """A mask that leaves out separate parts of tiny area, unless together they are much of the surface."""
    sides = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    parts = connected_components(
        sparse.coo_array((np.ones(triangles.size), sides), (len(vertices),) * 2), False
    )[1]
    faces = np.linalg.norm(area_vectors(EuclideanOperator(vertices).coordinates(), triangles), axis=1)
    areas = np.bincount(parts[triangles[:, 0]], faces, parts.max() + 1)
    is_speck = areas < _SPECK * areas.sum()
    return ~is_speck[parts] | (areas[is_speck].sum() > _ALL_SPECKS * areas.sum())


def _wound(vertices: Array, triangles: Array, outward: bool) -> Array:
    """The triangles, wound so that neighbours agree: `outward`, or else as most of each part was."""
    count = len(triangles)
    tails, heads = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) * len(vertices) + np.maximum(tails, heads)
    order = np.argsort(keys, kind="stable")
    shared = keys[order[1:]] == keys[order[:-1]]
    first, second = order[:-1][shared], order[1:][shared]
    # Each face stands twice in this graph, once for each winding. Neighbours agree if they run their side oppositely.
    flip = count * (tails[first] == tails[second])
    ends = (
        np.append(first // 3, first // 3 + count),
        np.append(second // 3 + flip, second // 3 + count - flip),
    )
    sheets = connected_components(sparse.coo_array((np.ones(len(ends[0])), ends), (2 * count,) * 2), False)[1]
    parts = np.minimum(sheets[:count], sheets[count:])
    signs = np.where(sheets[:count] <= sheets[count:], 1, -1)
    normals, middles = area_vectors(vertices, triangles), vertices[triangles].mean(axis=1)
    sizes = np.maximum(np.bincount(parts), 1)
    middles -= np.column_stack([np.bincount(parts, axis) / sizes for axis in middles.T])[parts]
    volumes = np.bincount(parts, signs * (np.einsum("ij,ij->i", normals, middles) if outward else 1))
    return np.where((signs * np.where(volumes < 0, -1, 1)[parts] < 0)[:, None], triangles[:, ::-1], triangles)


class Surface:
    """A mesh, centred and scaled to unit area."""

    def __init__(self, vertices: Array, triangles: Array, *, outward: bool) -> None:
        vertices = EuclideanOperator(vertices).coordinates()
        vertices -= vertices.mean(axis=0)
        self.size = np.sqrt(np.linalg.norm(area_vectors(vertices, triangles), axis=1).sum())
        self.vertices, self.triangles = vertices / self.size, _wound(vertices, triangles, outward)
        self._normals = area_vectors(self.vertices, self.triangles)
        self._areas = np.linalg.norm(self._normals, axis=1) + 1e-6 / len(triangles)
        self.masses = self._at_corners(self._areas / 3) + 1e-3 / len(vertices)
        self.masses /= self.masses.sum()
        normals = np.column_stack([self._at_corners(axis) for axis in self._normals.T])
        self.normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)

    def _at_corners(self, values: Array) -> Array:
        return np.bincount(self.triangles.ravel(), values.repeat(3), len(self.vertices))

    @cached_property
    def _gradient(self) -> list[sparse.csr_array]:
        """For each axis, the matrix from values at the vertices to the derivative on each face."""
        corners = self.vertices[self.triangles]
        opposite = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
        slopes = np.cross((self._normals / (2 * self._areas[:, None] ** 2))[:, None], opposite)
        layout = self.triangles.ravel(), 3 * np.arange(len(corners) + 1)
        shape = len(corners), len(self.vertices)
        return [sparse.csr_array((slopes[:, :, axis].ravel(), *layout), shape) for axis in range(3)]

    def bearings(self, points: Array, functions: Array) -> Array:
        """The direction in which each row of `functions` rises at each of `points`, one row a point.

        It is a complex number in the tangent plane, as seen from outside. It is short where the function is flat.
        """
        faces = np.arange(len(self.triangles)).repeat(3)
        around = sparse.csr_array(
            (self._areas[faces], (self.triangles.ravel(), faces)), (len(self.vertices), len(self._areas))
        )
        ring = around[points] @ around.T.sign() @ around
        ring = sparse.diags_array(1 / (ring.sum(axis=1) + 1e-300)) @ ring
        normals = self.normals[points]
        across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
        across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-300
        frame = across + 1j * np.cross(normals, across)
        slopes = (
            sum(sparse.diags_array(frame[:, axis]) @ ring @ self._gradient[axis] for axis in range(3))
            @ functions.T
        )
        return (slopes / np.maximum(np.abs(slopes), np.median(np.abs(slopes)) / 2 + 1e-300)).astype(
            np.complex64
        )

    @cached_property
    def stiffness(self) -> sparse.csc_array:
        """The cotangent Laplacian, with a spring across the shortest bridge between separate parts."""
        n = len(self.vertices)
        tails, heads = self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()
        matrix = sum(axis.T @ sparse.diags_array(self._areas) @ axis for axis in self._gradient)
        sides = undirected(n, tails, heads, np.ones(len(tails)))
        springs = (
            bridged(finder_of(EuclideanOperator(self.vertices), np.arange(n)), sides)[0].pattern()
            - sides.pattern()
        )
        return sparse.csc_array(matrix + sparse.diags_array(springs.sum(axis=1)) - springs)

    def _resolvent(self, time: float) -> SuperLU:
        matrix = sparse.csc_array(sparse.diags_array(self.masses) + time * self.stiffness)
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def eigenfunctions(self, count: int) -> Array:
        """The Laplacian's `count` eigenfunctions of least eigenvalue, of unit mean square, one column each."""
        n, roots = len(self.masses), np.sqrt(self.masses)
        if n <= _DENSE_UP_TO:
            laplacian = self.stiffness.toarray() / roots / roots[:, None]
            vectors = eigh(laplacian, subset_by_index=(0, count - 1))[1]
        else:
            solve = self._resolvent(0.1).solve
            inverse = LinearOperator((n, n), lambda u: roots * solve(roots * u), dtype=np.float64)
            start = np.random.default_rng(0).random(n)
            vectors = eigsh(inverse, count, v0=start, ncv=count + count // 2, tol=1e-2)[1][:, ::-1]
        return (vectors / roots[:, None]).astype(np.float32)

    def curvatures(self) -> Array:
        """How far heat flow moves each vertex inwards: the mean curvature at several scales, standardised."""
        solve = self._resolvent(_SMOOTHING_TIME).solve
        smooth = self.vertices
        columns = []
        for step in range(1, max(_SMOOTHING_STEPS) + 1):
            smooth = solve(self.masses[:, None] * smooth)
            if step in _SMOOTHING_STEPS:
                columns.append(np.einsum("ij,ij->i", self.vertices - smooth, self.normals))
        bulges = np.column_stack(columns)
        bulges -= self.masses @ bulges
        # A sphere of unit area moves by 7 times the time. Far less variation than that is only the mesh's noise.
        spreads = np.maximum(
            np.sqrt(self.masses @ bulges**2), 3 * _SMOOTHING_TIME * np.array(_SMOOTHING_STEPS)
        )
        return np.clip(bulges / spreads, -4, 4).astype(np.float32)
