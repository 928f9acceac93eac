"""Triangle meshes, by their eigenfunctions, their curvature and the rigid motions of their patches.

The eigenfunctions give a functional map whose rank grows, as in ZoomOut (Melzi et al., 2019). They cannot tell left
from right, but the patches can, since each must go over by a rotation and keep its outside out.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from mmspace._runtime.threads import parallel_map, threaded_product
from mmspace._runtime.types import Array
from mmspace.alignment.search.anchors import Anchoring, search_anchors, search_overlaps
from mmspace.alignment.side import Side, Subset
from mmspace.alignment.structures.base import Candidate, Features, Level, Opening, Stage, Step, Structure
from mmspace.alignment.structures.geometry import Surface, boundary_length
from mmspace.kernels.squared import Targets, farthest_in_space

FEWEST_VERTICES = 40
"""Smaller meshes are not compared as surfaces."""

_CLOSED = 1.0
"""A surface of unit area with a shorter boundary than this is closed but for holes."""

_COARSE, _MIDDLE, _FINE = 400, 1000, 2000
"""The points of each level."""
_RANK = 100
"""The most eigenfunctions that are used."""
_ANCHORS, _ANCHORINGS = 8, 32
"""The anchors of one start, and how many starts the anchor search is asked for."""
_PATCHES, _PATCH_RADIUS = 100, 0.06
"""How many patches move rigidly, and their least radius on a surface of unit area."""

# What a unit of each counts for, on surfaces of unit area, beside eigenfunctions of total variance 1.
_CURVATURE, _POSITION, _NORMAL, _BEARING = 0.2, 12.0, 0.5, 0.1

_FIRST_WEIGHT = 125
"""How sharp the first scores are."""

_ROUGH_RANK, _ROUGH_BELIEF = 50, 0.25
"""Up to this rank a map is too rough to fit patches to, and they count for only this share."""

_DISTANCE, _REACH = 8, 0.4
"""Where eigenfunctions cannot serve: what distances count for, and the length over which they fade."""

_MOST_BOUNDARY_RATIO = 4
"""A cut leaves a boundary, so a surface with so many times less of one is not the part."""


class _Shape:
    """A surface, with three nested sets of evenly spread points."""

    def __init__(self, side: Side, outward: bool) -> None:
        assert side.triangles is not None
        self.surface = surface = Surface(side.space.points[side.points], side.triangles, outward=outward)
        self.vertices, self.normals = surface.vertices.astype(np.float32), surface.normals.astype(np.float32)
        self.basis = surface.eigenfunctions(min(_RANK, len(side) // 3))
        self.curvatures = surface.curvatures()
        # Near points are as far apart in space as along the surface, unless they face different ways.
        spread = np.hstack([self.vertices, 0.01 * self.normals, 0.02 * self.basis[:, :8]], dtype=np.float64)
        start = int(np.abs(self.basis[:, 1]).argmax())
        chosen = farthest_in_space(spread, start, min(_FINE, len(side)))
        self.subsets = {
            size: Subset(
                chosen[:size],
                np.bincount(
                    Targets(spread[chosen[:size]]).nearest(spread), surface.masses, len(chosen[:size])
                )
                + 1e-12,
            )
            for size in (_COARSE, _MIDDLE, _FINE)
        }
        points = self.subsets[_COARSE].points
        rows = side.distances(points, side.everyone.points)
        rows *= self._unit(side)
        self.distances = np.ascontiguousarray(rows[:, points])
        self.bearings = surface.bearings(points, rows)
        self.rows = rows.astype(np.float32)
        self.cells = rows.argmin(axis=0)
        radius = max(_PATCH_RADIUS, np.sqrt(4 / len(side)))
        self.patches = np.exp(-np.minimum((rows[:_PATCHES] / radius) ** 2, 18)).astype(np.float32)

    def _unit(self, side: Side) -> float:
        """What takes the side's distances to those on the surface of unit area."""
        tails, heads = self.surface.triangles[:16, :2].T
        lengths = np.linalg.norm(self.vertices[tails] - self.vertices[heads], axis=1)
        return float(lengths.sum() / side.distances(tails, heads).trace())

    def seen_from(self, anchors: Array, weight: float, scale: float = 1.0) -> Array:
        """The coarse points' distances to some of them, and the sines between the bearings, which a mirror negates."""
        bearings = self.bearings[:, anchors]
        i, j = np.triu_indices(len(anchors), 1)
        sines = (bearings[:, i].conj() * bearings[:, j]).imag
        return np.column_stack([scale * self.distances[:, anchors], weight * sines]).astype(np.float32)

    def moved(self, held: Subset, images: Array, normals: Array, points: Array) -> tuple[Array, Array]:
        """Where `points` and their normals go, if each patch moves rigidly as near as it can to its `images`."""
        weights, own = self.patches[:, held.points] * held.masses, self.vertices[held.points]
        weights /= weights.sum(axis=1, keepdims=True)
        centres, targets = weights @ own, weights @ images
        moments = (
            own[:, :, None] * images[:, None]
            + np.float32(1e-3) * self.normals[held.points, :, None] * normals[:, None]
        )
        left, _, right = np.linalg.svd(
            (weights @ moments.reshape(-1, 9)).reshape(-1, 3, 3) - centres[:, :, None] * targets[:, None]
        )
        left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]
        rotations = left @ right
        shares = self.patches[:, points].T ** 2
        shares /= shares.sum(axis=1, keepdims=True)
        blended = (shares @ rotations.reshape(-1, 9)).reshape(-1, 3, 3)
        shifts = shares @ (targets - np.einsum("ki,kij->kj", centres, rotations))
        positions = np.einsum("ni,nij->nj", self.vertices[points], blended) + shifts
        return positions, np.einsum("ni,nij->nj", self.normals[points], blended)


class Surfaces(Structure):
    is_oriented = True
    strictness = 0.5
    tolerance = 0.06
    last_step = Step(0.05, rank=_RANK)
    last_slack = 0.1

    def __init__(self, x: Side, y: Side, partial: bool) -> None:
        super().__init__(x, y, partial)
        assert x.triangles is not None
        assert y.triangles is not None
        self._boundaries = [
            boundary_length(s.space.points[s.points], t) for s, t in ((x, x.triangles), (y, y.triangles))
        ]
        # An open sheet has no outside, so its winding is all that there is to go by.
        self.shapes = parallel_map(lambda side: _Shape(side, max(self._boundaries) < _CLOSED), (x, y))
        self.levels = {
            size: Level(*(shape.subsets[size] for shape in self.shapes)) for size in (_COARSE, _MIDDLE, _FINE)
        }

    def _placed(self, found: Anchoring) -> Features:
        """First scores from an anchoring, refined twice with the best partners of a few points as anchors."""
        x, y = self.shapes
        features = Features(
            x.seen_from(found.sources, _BEARING), y.seen_from(found.images, _BEARING, found.scale)
        )
        first = np.arange(16)
        for _ in range(2):
            scores = features.scores()
            sources = np.append(first, scores[:, first].argmax(axis=0))
            images = np.append(scores[first].argmax(axis=1), first)
            halves = [
                Features(
                    x.seen_from(sources[half], _BEARING / 2),
                    y.seen_from(images[half], _BEARING / 2, found.scale),
                )
                for half in (first, first + len(first))
            ]
            features = Features.joined([(1, half) for half in halves])
        return Features.joined([(_FIRST_WEIGHT, features)])

    def openings(self) -> list[Opening]:
        x, y = self.shapes
        level = self.levels[_COARSE]
        search: Callable[..., list[Anchoring]] = search_anchors
        if self.partial:
            lengths = self._boundaries
            search = functools.partial(
                search_overlaps,
                parts=[k for k in (0, 1) if _MOST_BOUNDARY_RATIO * lengths[k] >= lengths[1 - k]],
            )
        found = search(
            x.distances,
            level.x.masses,
            y.distances,
            level.y.masses,
            _ANCHORINGS,
            n_anchors=_ANCHORS,
            width=512,
        )
        steps = [Step(0.15, rank=rank) for rank in (15, 20, 25)]
        return [
            Opening(
                parallel_map(self._placed, found),
                Stage(level, steps, _ANCHORINGS // (1 if self.partial else 3)),
            )
        ]

    def stages(self) -> list[Stage]:
        return [
            Stage(
                self.levels[_COARSE],
                [Step(0.15, rank=rank) for rank in range(30, _ROUGH_RANK + 1, 5)],
                survivors=4,
            ),
            Stage(
                self.levels[_MIDDLE],
                [Step(0.07, rank=rank) for rank in (55, 60, 70, 80, 90, _RANK)],
                survivors=2,
            ),
            Stage(self.levels[_FINE], [self.last_step] * 4, survivors=2),
        ]

    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Features:
        x, y = self.shapes
        held = candidate.level
        masses = candidate.marginals[0]
        rank = min(step.rank, x.basis.shape[1], y.basis.shape[1])
        known = np.hstack(
            [y.vertices[held.y.points], y.normals[held.y.points], y.basis[held.y.points, :rank]]
        )
        sums = threaded_product(candidate.plan, known)
        i, j = (subset.points for subset in level)
        if self.partial:
            intrinsic, scale = self._by_distances(candidate, level)
        else:  # The functional map, as a rotation of the eigenfunctions.
            left, agreement, right = np.linalg.svd(x.basis[held.x.points, :rank].T @ sums[:, 6:])
            weights, scale = np.sqrt(agreement / rank), 1.0
            intrinsic = Features(
                x.basis[i, :rank] @ (left * weights), y.basis[j, :rank] @ (right.T * weights)
            )
        means = sums[:, :6] / masses[:, None]
        positions, normals = x.moved(Subset(held.x.points, masses), scale * means[:, :3], means[:, 3:], i)
        belief = _ROUGH_BELIEF if step.rank <= _ROUGH_RANK else 1.0
        return Features.joined(
            [
                (1, intrinsic),
                (_CURVATURE**2, Features(x.curvatures[i], y.curvatures[j])),
                (belief * (_POSITION / min(scale, 1)) ** 2, Features(positions, scale * y.vertices[j])),
                (belief * _NORMAL**2, Features(normals, y.normals[j])),
            ]
        )

    def _by_distances(self, candidate: Candidate, level: Level) -> tuple[Features, float]:
        """Features from the distances to near points, which a cut does not change; and the factor on Y's distances."""
        x, y = self.shapes
        in_x, in_y = (
            sparse.csr_array(
                (np.ones(len(s.points), np.float32), (shape.cells[s.points], np.arange(len(s.points)))),
                (len(shape.rows), len(s.points)),
            )
            for shape, s in zip(self.shapes, candidate.level)
        )
        plan = in_x @ (in_y @ candidate.plan.T).T
        plan = plan.toarray() if sparse.issparse(plan) else plan
        on_x = x.patches[:, x.subsets[_COARSE].points] ** 2
        on_x, on_y = on_x * plan.sum(axis=1), on_x @ plan
        masses = on_x.sum(axis=1) + np.float32(1e-20)
        on_x, on_y, weights = on_x / masses[:, None], on_y / masses[:, None], masses / masses.sum()
        among_x, among_y = (on @ shape.distances @ on.T for on, shape in ((on_x, x), (on_y, y)))
        scale = float(weights @ among_x @ weights / (weights @ among_y @ weights))
        reach = np.float32(_REACH * min(scale, 1))
        u, v = (on_x @ x.rows[:, level.x.points]).T, scale * (on_y @ y.rows[:, level.y.points]).T
        return Features(*(_DISTANCE * np.sqrt(weights) * np.exp(-d / reach) for d in (u, v))), scale

    def positions(self, points: Array) -> Array:
        return self.shapes[1].basis[points, 1:12]
