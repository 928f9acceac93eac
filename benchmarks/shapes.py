"""Shapes for the matching benchmarks: a sampler and the symmetries of each."""

from types import SimpleNamespace

import numpy as np
import trimesh

from mmspace import datasets


def _boxes(*boxes):
    boxes = np.array(boxes, dtype=float)

    def inside(p):
        return ((p[:, None] >= boxes[:, 0]) & (p[:, None] <= boxes[:, 1])).all(axis=2).any(axis=1)

    return lambda n, rng: datasets.uniform_on(
        inside, boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0), n, rng
    )


def _spiral(n, rng):
    t = rng.uniform(1, 11, n)
    return t[:, None] * np.c_[np.cos(t), np.sin(t)] + rng.normal(0, 0.4, (n, 2))


def _bitten_disc(n, rng):
    def inside(p):
        bites = (np.hypot(p[:, 0] - 0.9, p[:, 1]) > 0.35) & (np.hypot(p[:, 0] + 0.1, p[:, 1] - 0.55) > 0.22)
        return (np.hypot(*p.T) < 1) & bites

    return datasets.uniform_on(inside, [-1, -1], [1, 1], n, rng)


def _conical_helix(n, rng):
    t = rng.uniform(0, 1, n)
    return np.c_[(1 + t) * np.cos(12 * t), (1 + t) * np.sin(12 * t), 3 * t] + rng.normal(0, 0.08, (n, 3))


def _bumpy_sphere(n, rng):
    p = rng.normal(size=(n, 3))
    p /= np.linalg.norm(p, axis=1, keepdims=True)
    bumps = np.exp(6 * (p @ np.array([[1, 0, 0], [0, 1, 0], [-0.6, 0, 0.8]]).T - 1)) @ [0.7, 0.45, 0.3]
    return p * (1 + bumps[:, None])


def _mixture(dim, seed):
    centres = np.random.default_rng(seed).normal(size=(16, dim))
    return lambda n, rng: centres[rng.choice(16, n, p=np.arange(5, 21) / 200)] + rng.normal(0, 0.25, (n, dim))


def biplane(n, rng, span=1.0, sweep=0.0, length=1.0, gap=0.25):
    """Two wings, a fuselage, a tailplane and a fin. The parameters give similar but not isometric planes."""
    parts = [
        [[0.15, -span, gap / 2], [0.45, span, gap / 2 + 0.02]],
        [[0.1, -0.85 * span, -gap / 2], [0.4, 0.85 * span, -gap / 2 + 0.02]],
        [[-length, -0.07, -0.08], [0.7, 0.07, 0.08]],
        [[-length, -0.35, 0], [0.2 - length, 0.35, 0.02]],
        [[-length, -0.01, 0], [0.2 - length, 0.01, 0.35]],
    ]
    boxes = np.array(parts)[rng.choice(5, n, p=[0.3, 0.26, 0.3, 0.09, 0.05])]
    points = rng.uniform(boxes[:, 0], boxes[:, 1])
    points[:, 0] -= sweep * np.abs(points[:, 1])
    return points


# name: (sampler, the signs of the mirror through the origin, if it has one)
SHAPES = {
    "heart": (datasets.heart, [-1, 1]),
    "letter F": (_boxes([[0, 0], [1, 5]], [[0, 4], [3, 5]], [[0, 2], [2.2, 3]]), None),
    "near-even L": (_boxes([[0, 0], [1, 4]], [[0, 0], [3.5, 1]]), None),
    "spiral": (_spiral, None),
    "bitten disc": (_bitten_disc, None),
    "conical helix": (_conical_helix, None),
    "bumpy sphere": (_bumpy_sphere, None),
    "tripod": (_boxes([[0, 0, 0], [4, 1, 1]], [[0, 0, 0], [1, 3.3, 1]], [[0, 0, 0], [1, 1, 2.6]]), None),
    "biplane": (biplane, [1, -1, 1]),
    "mixture in 10-D": (_mixture(10, 1), None),
}


def creature(bend=0.0, subdivisions=3):
    """A mesh with a head, a tail, a hump and two fins, and one mirror. `bend` curls it sideways."""
    sphere = trimesh.creation.icosphere(subdivisions)
    directions = np.array([[1, 0, 0], [-1, 0, 0], [-0.3, 0, 0.95], [0.4, 0.85, -0.35], [0.4, -0.85, -0.35]])
    bumps = np.exp([6, 25, 14, 22, 22] * (sphere.vertices @ directions.T - 1)) @ [0.5, 1.1, 0.5, 1.0, 1.0]
    x, y, z = (sphere.vertices * (1 + bumps[:, None]) * [1, 0.55, 0.5]).T
    if bend:
        angle, radius = bend * x / 2, 2 / bend - y
        x, y = radius * np.sin(angle), 2 / bend - radius * np.cos(angle)
    return SimpleNamespace(vertices=np.column_stack([x, y, z]), faces=np.array(sphere.faces))
