"""One way to build a space of each kind, from points of the plane with coordinates 1 to 9."""

import networkx as nx
import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import mmspace as mm

Space = mm.MetricMeasureSpace


def _under(metric):
    return lambda points: Space(points, metric)


def _graph(points):
    graph = nx.Graph()
    graph.add_nodes_from(("node", i) for i in range(len(points)))
    for i, (a, b) in enumerate(points[1:], 1):
        graph.add_weighted_edges_from(
            [(("node", i), ("node", a % i), b - 1), (("node", i), ("node", i - 1), a)]
        )
    return Space.from_graph(graph)


def slope(points):
    return 2 + points[:, 0] / 10


SPACES = {
    "euclidean": Space,
    "cityblock": _under("cityblock"),
    "matrix": lambda points: Space.from_matrix(cdist(points, points, "chebyshev")),
    "kernel": _under(mm.KernelInduced()),
    "isomap": _under(mm.Isomap()),
    "isomap radius": _under(mm.Isomap(radius=2, base="cityblock", connect=True)),
    "fermat": _under(mm.Fermat()),
    "fermat rooted": _under(mm.Fermat(1.5, rooted=True, intrinsic_dim=2)),
    "fermat base": _under(mm.Fermat(2, base=mm.KernelInduced())),
    "fermat steep": _under(mm.Fermat(900, rooted=True)),
    "diffusion": _under(mm.Diffusion()),
    "eigenmaps": _under(mm.Diffusion(0, 3, 4, "random_walk")),
    "passage": _under(mm.FirstPassage(stats.uniform(0.5, scale=1), rng=3)),
    "graph": _graph,
    "mesh": lambda points: Space.from_mesh(
        points, (np.arange(len(points))[:, None] + [0, 1, 2]) % len(points)
    ),
    "wasserstein": lambda points: Space(
        np.c_[points, points.sum(axis=1) % 3], mm.Wasserstein(Space([[0, 0], [1, 2], [3, 0]]))
    ),
    "samples": lambda points: Space.from_samples([[[a, b], [b, 0], [0, 0]] for a, b in points], p=1),
    "sphere": _under(mm.Spherical(directions=True)),
    "torus": _under(mm.FlatTorus(7)),
    "population": _under(mm.PopulationFermat(mm.Spherical(directions=True), slope)),
}
