"""Where a space's points go in a picture, and the edges or faces that join them."""

from dataclasses import dataclass, field

import numpy as np

from mmspace._runtime.memo import remembered
from mmspace._runtime.types import Array
from mmspace.metrics.derived.quotient import Quotient
from mmspace.metrics.graph import PathLength
from mmspace.metrics.mesh import MeshLength, triangulated
from mmspace.metrics.operators.view import unviewed
from mmspace.metrics.points.readers import Coordinates
from mmspace.space import MetricMeasureSpace

_STRESS_UP_TO, _STRESS_ROUNDS = 2000, 60
"""The most nodes whose layout is refined on all their distances, and the rounds of that."""

_JITTER = 0.02
"""How far nodes are shaken, as a share of the layout's size, so that those at one place can part."""

_FLAT = 1e-9
"""A share of the variance that is only rounding."""


@dataclass(frozen=True, eq=False)
class Layout:
    """`positions` has 2 or 3 columns. `names` labels them, and is empty if they are the user's own coordinates.

    If the positions are a linear function of the points, `frame` is its matrix.
    """

    positions: Array
    names: tuple[str, ...] = ()
    frame: Array | None = None
    edges: Array = field(default_factory=lambda: np.empty((0, 2), int))
    triangles: Array = field(default_factory=lambda: np.empty((0, 3), int))


def _standardized(points: Array) -> Array:
    offsets = points - points.mean(axis=0)
    return offsets / (np.abs(offsets).max() or 1.0)


def principal_axes(points: Array) -> tuple[Array, Array]:
    """The axes as columns, longest first, and the share of the variance along each."""
    offsets = _standardized(points)
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    return axes[:, ::-1], variances[::-1].clip(0) / (variances.sum() or 1.0)


def best_turn(own: Array, partners: Array, *, may_reflect: bool) -> Array:
    """The orthogonal matrix Q for which ``own @ Q`` is most like `partners`, up to a shift: Procrustes' solution."""
    left, _, right = np.linalg.svd(_standardized(own).T @ _standardized(partners))
    if not may_reflect:
        left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def _projected(points: Array, what: str) -> Layout:
    """On two principal axes, whose names say how much they show."""
    points = np.pad(points, ((0, 0), (0, max(2 - points.shape[1], 0))))
    axes, shares = principal_axes(points)
    names = tuple(f"{what} {k + 1} ({shares[k]:.0%})" for k in range(2))
    return Layout(points @ axes[:, :2], names, axes[:, :2])


def _least_stress(positions: Array, distances: Array) -> Array:
    """Stress majorization with weights d^-2 (Gansner, Koren and North, 2004), moving all the nodes at once."""
    scale = distances.max()
    if not scale:
        return positions
    targets = (distances / scale).astype(np.float32)
    weights = np.divide(1, targets**2, out=np.zeros_like(targets), where=targets > _FLAT)
    shaken = positions / scale + _JITTER * np.random.default_rng(0).normal(size=positions.shape)
    z = (shaken[:, 0] + 1j * shaken[:, 1]).astype(np.complex64)
    for _ in range(_STRESS_ROUNDS):
        steps = z[:, None] - z
        wanted = z + steps * (targets / (np.abs(steps) + _FLAT))
        z = (weights * wanted).sum(axis=1) / weights.sum(axis=1)
    return scale * np.column_stack([z.real, z.imag]).astype(np.float64)


def _within(X: MetricMeasureSpace, cells: Array) -> Array:
    """The edges or faces whose corners all lie in a subspace, by its own indices."""
    whole, kept = unviewed(X.operator)
    position = np.full(len(whole), -1)
    position[kept] = np.arange(len(kept))
    cells = position[cells]
    return cells[(cells >= 0).all(axis=1)]


@remembered
def layout_of(X: MetricMeasureSpace) -> Layout:
    """Points as they are in up to three dimensions, and else projected. Other spaces go by their distances."""
    metric = X.metric
    if isinstance(metric, PathLength):
        positions = _projected(X.coordinates(), "").positions
        if len(X) <= _STRESS_UP_TO:
            positions = _least_stress(positions, X.distances(device="cpu"))
        edges = _within(X, np.column_stack([metric.tails, metric.heads]))
        return Layout(positions, ("layout by path lengths", ""), edges=edges)
    # The coordinates of a quotient's points do not show what has been glued.
    if not isinstance(X.reader, Coordinates) or isinstance(metric, Quotient):
        scaled = _projected(X.coordinates(), "scaled distances, axis")
        return Layout(scaled.positions, scaled.names)
    points = X.operator.points
    if points.shape[1] > 3:
        return _projected(points, "principal axis")
    frame = np.eye(points.shape[1], max(points.shape[1], 2))
    if isinstance(metric, MeshLength):
        return Layout(points @ frame, frame=frame, triangles=_within(X, triangulated(metric.faces)))
    return Layout(points @ frame, frame=frame)
