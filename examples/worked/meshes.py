"""Match two meshes of one creature, in two poses and with different vertices, and carry its parts across.

The meshes are made here. It needs ``pip install "mmspace[plot]"``.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import mmspace as mm
from mmspace import plot

# Each part's direction, its length, and how narrow it is.
PARTS = {
    "head": ([0, 0.2, 1], 0.9, 14),
    "left arm": ([1, 0, 0.35], 1.5, 30),
    "right arm": ([-1, 0, 0.35], 1.5, 30),
    "left leg": ([0.5, 0, -1], 2.0, 26),
    "right leg": ([-0.5, 0, -1], 2.0, 26),
    "tail": ([0, -1, -0.3], 0.8, 30),
}


def creature(n, seed):
    """The vertices, faces and parts of a sphere from which limbs are drawn out."""
    directions = mm.datasets.uniform_sphere(20 * n, seed)
    axes, lengths, narrowness = (np.array(column) for column in zip(*PARTS.values()))
    bumps = lengths * np.exp(narrowness * (directions @ axes.T / np.linalg.norm(axes, axis=1) - 1))
    surface = directions * (1 + bumps.sum(axis=1, keepdims=True)) * [1, 0.7, 1]
    kept = mm.delta_net(surface, (15 / n) ** 0.5).centers
    faces = ConvexHull(directions[kept]).simplices
    inward = np.linalg.det(directions[kept][faces]) < 0
    faces[inward] = faces[inward, ::-1]
    parts = np.where(bumps.max(axis=1) > 0.2, np.array(list(PARTS))[bumps.argmax(axis=1)], "body")
    return surface[kept], faces, parts[kept]


def posed(vertices):
    """Swing the limbs, the more the farther out, and then turn the whole."""
    reach = np.maximum(np.linalg.norm(vertices, axis=1, keepdims=True) - 1, 0)
    swing = reach * (0.35 * np.tanh(3 * vertices[:, 2:]) * [0, 1, 0] + 0.1 * vertices[:, :1] * [1, 0, 0])
    return Rotation.from_rotvec([1, 2, 0.5]).apply(Rotation.from_rotvec(swing).apply(vertices))


def main(n, out):
    at_rest, x_faces, true_parts = creature(n, seed=1)
    y_vertices, y_faces, y_parts = creature(n, seed=2)
    x_vertices = posed(at_rest)

    X = mm.MetricMeasureSpace.from_mesh(x_vertices, x_faces, "area")
    Y = mm.MetricMeasureSpace.from_mesh(y_vertices, y_faces, "area")
    a = mm.align(X, Y)
    x_parts = a.transfer(y_parts)

    errors = np.linalg.norm(y_vertices[a.f] - at_rest, axis=1) / Y.diameter()
    print(a)
    print(f"Right part: {X.weights @ (x_parts == true_parts):.0%} of the area")
    print(f"Mean error: {X.weights @ errors:.1%} of the diameter")

    figure, axes = plt.subplots(1, 4, figsize=(11, 3), layout="constrained", subplot_kw={"projection": "3d"})
    plot.alignment(a, axes=axes[:2])
    plot.alignment(a, color=y_parts, axes=axes[2:])
    figure.savefig(out, dpi=76)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=3000, help="about how many vertices each mesh has")
    parser.add_argument("--out", default="meshes.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
