"""The compiled and geometric parts of the search, against plain formulas."""

import networkx as nx
import numpy as np
import ot
import pytest
import trimesh
from numpy.testing import assert_allclose

import mmspace as mm
from mmspace.alignment.search.assignment import assign
from mmspace.alignment.side import Side
from mmspace.alignment.structures.base import Candidate, Step
from mmspace.alignment.structures.geometry import Surface
from mmspace.alignment.structures.graphs import Graphs


@pytest.mark.parametrize("strictness", [1, 0.5])
def test_assignment_is_sinkhorns(strictness, rng):
    scores, a, b = rng.normal(size=(700, 500)), rng.dirichlet(np.ones(700)), rng.dirichlet(np.ones(500))
    kernel, v = np.exp(scores) * b, np.ones(500)
    for _ in range(50):
        v = (b / ((a / (kernel @ v)) @ kernel)) ** strictness
    expected = (a / (kernel @ v))[:, None] * kernel * v
    if strictness == 1:
        assert_allclose(expected, ot.sinkhorn(a, b, -scores, 1.0), rtol=1e-5)
    found = assign(scores.astype(np.float32), a, b, np.zeros(500, np.float32), strictness, 30)
    assert_allclose(found, expected, rtol=1e-4)


def test_graph_scores_are_the_mean_field_messages(rng):
    graphs = nx.powerlaw_cluster_graph(140, 3, 0.5, seed=0), nx.powerlaw_cluster_graph(150, 2, 0.5, seed=1)
    sides = [Side.of(mm.MetricMeasureSpace.from_graph(graph)) for graph in graphs]
    structure = Graphs(*sides)
    plan = rng.dirichlet(np.ones(150), 140) / 140

    def matrices(graph, side):
        A = nx.to_numpy_array(graph, side.points.tolist())
        W, degrees = A * (1 + A @ A) ** -0.4, A.sum(axis=1, keepdims=True)
        strengths = W.sum(axis=1)
        chances = (strengths + 0.3) / (strengths + 0.3).sum()
        return W * ((degrees + 1) / (degrees.mean() + 1)) ** -0.33, W / strengths[:, None] / chances

    (votes_x, odds_x), (votes_y, odds_y) = map(matrices, graphs, sides)
    expected = (
        votes_x @ np.log(0.1 + 0.9 * 140 * plan @ odds_y.T)
        + np.log(0.1 + 0.9 * 150 * odds_x @ plan) @ votes_y.T
    )
    candidate = Candidate(structure.level, plan.astype(np.float32), np.empty(0))
    assert_allclose(structure.rescore(candidate, structure.level, Step(1)), expected, atol=1e-3)


@pytest.mark.parametrize("subdivisions", [2, 3])
def test_a_spheres_eigenfunctions_are_its_harmonics(subdivisions):
    sphere = trimesh.creation.icosphere(subdivisions)
    surface = Surface(sphere.vertices, sphere.faces[:, ::-1], outward=True)
    basis = surface.eigenfunctions(40)[:, :9]
    eigenvalues = np.einsum("ij,ij->j", basis, surface.stiffness @ basis) / (4 * np.pi)
    assert_allclose(eigenvalues, [0] + [2] * 3 + [6] * 5, rtol=0.05, atol=1e-6)
    assert_allclose(surface.normals, sphere.vertices, atol=0.03)


def test_area_weights_are_trimeshs():
    box = trimesh.creation.box([1, 2, 3]).subdivide()
    expected = np.bincount(box.faces.ravel(), box.area_faces.repeat(3)) / (3 * box.area)
    assert_allclose(mm.MetricMeasureSpace.from_mesh(box.vertices, box.faces, "area").weights, expected)
    assert_allclose(mm.gromov_wasserstein(box, [0]).X.weights, expected)
