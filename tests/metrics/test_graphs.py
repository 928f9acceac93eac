"""Isomap, and graphs and meshes that users give."""

import networkx as nx
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import mmspace as mm
from tests import reference as ref

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize(("dim", "base"), [(2, "euclidean"), (30, "euclidean"), (5, "correlation")])
def test_isomap(dim, base, rng):
    x, new = rng.normal(size=(200, dim)), rng.normal(size=(7, dim))
    D, to_new = cdist(x, x, base), cdist(new, x, base)
    radius = np.sort(D)[:, 4].max()
    for metric, edges, links in [
        (mm.Isomap(6, base=base), ref.neighbour_lengths(D, 6), to_new <= np.sort(to_new)[:, 5:6]),
        (
            mm.Isomap(radius=radius, base=base),
            np.where(radius * (1 + 1e-12) >= D, D, np.inf),
            to_new <= np.maximum(radius, to_new.min(axis=1))[:, None],
        ),
    ]:
        X, expected = Space(x, metric), ref.path_lengths(edges)
        assert_allclose(X.distances(), expected, rtol=1e-10)
        assert_allclose(
            X.distances_to(new), (np.where(links, to_new, np.inf)[:, :, None] + expected).min(axis=1)
        )


def test_copies_count_as_one_point():
    assert Space([0, 0, 0, 4, 4, 4], mm.Isomap(2)).distances()[0].tolist() == [0, 0, 0, 4, 4, 4]
    assert (
        Space([[1, 0], [2, 0], [4, 0], [0, 1], [0, 2], [0, 4]], mm.Isomap(2, base="cosine")).diameter() == 1
    )


def test_one_way_neighbours():
    D = Space([0, 1, 3], mm.Isomap(1)).distances()
    assert D[0, 2] == D[2, 0] == 3


def test_tied_neighbours(rng):
    x = rng.permutation(5) * 0.1
    assert_allclose(Space(x, mm.Isomap(1)).distances(), abs(x[:, None] - x))
    grid = rng.permutation(np.indices((6, 6, 6)).reshape(3, -1).T)
    assert_allclose(Space(grid, mm.Isomap(1)).distances(), cdist(grid, grid, "cityblock"))


def test_disconnected():
    x = [0, 1, 50, 52]
    for metric, message in (
        (mm.Isomap(1), "n_neighbors=2"),
        (mm.Fermat(n_neighbors=1), "n_neighbors=2"),
        (mm.Isomap(radius=3), "radius=49.0"),
    ):
        with pytest.raises(ValueError, match=f"2 components.*{message} to"):
            Space(x, metric)
    assert Space(x, mm.Isomap()).diameter() == 52
    with pytest.raises(ValueError, match="n_neighbors=37 to"):
        Space([*range(37), *range(1000, 1100)], mm.Isomap(3))


@pytest.mark.parametrize("base", [None, "cityblock"])
def test_the_default_bridges_many_clumps(base, rng):
    x = (100 * rng.integers(11, size=900) ** 2 + rng.random(900))[:, None]
    assert_allclose(Space(x, mm.Isomap(base=base)).distances(), abs(x - x.T), rtol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_finds_geodesics(seed):
    roll, ring = mm.datasets.swiss_roll(1500, seed), mm.datasets.nonuniform_circle(1000, seed)
    for x, truth in (
        (roll.points, cdist(roll.flat, roll.flat)),
        (ring, Space(ring, mm.Spherical()).distances()),
    ):
        assert abs(Space(x, mm.Isomap()).distances() - truth).mean() < 0.08 * truth.mean()


def test_an_undefined_base_distance_names_the_row():
    with pytest.raises(ValueError, match="row 1"):
        Space([[1, 2, 4], [5, 5, 5], [3, 1, 0]], mm.Isomap(base="correlation"))


def test_parallel_edges_and_labels():
    graph = nx.MultiGraph(
        [("a", "b", {"weight": 7}), ("a", "b", {"weight": 2}), ("b", (0, 1), {}), ("a", "a", {})]
    )
    X = Space.from_graph(graph, weights={(0, 1): 2, "a": 1, "b": 1})
    assert (X.nodes, X.distances()[0].tolist(), X.weights[2]) == (("a", "b", (0, 1)), [0, 2, 3], 0.5)
    assert X.subspace([2, 0]).nodes == ((0, 1), "a")
    assert Space.from_graph(graph, length=None).diameter() == 2
    entries = sparse.coo_array(([7, 2, 0], ([0, 0, 2], [1, 1, 1])), shape=(3, 3))
    assert Space.from_graph(entries).distances()[0].tolist() == [0, 9, 9]


def test_the_matrix_is_symmetric_to_the_bit():
    D = Space.from_graph(sparse.diags_array([0.1, 0.2, 0.3], offsets=1)).distances()
    assert_array_equal(D, D.T)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.Graph([(0, 1), (2, 3)]), "2 components"),
        (nx.DiGraph([(0, 1)]), "to_undirected"),
        (nx.Graph([("a", "b", {"weight": -1})]), r"\('a', 'b'\) has -1"),
        (nx.Graph([("a", "b", {"weight": "far"})]), "has 'far'"),
        (nx.Graph(), "no nodes"),
        (sparse.csr_array([[0, np.nan], [0, 0]]), r"\(0, 1\)"),
        (np.ones((2, 2)), "from_matrix"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(ValueError, match=message):
        Space.from_graph(graph)


def test_a_mesh_with_seams():
    mesh = trimesh.creation.icosphere(2)
    edges = sparse.csr_array((mesh.edges_unique_length, mesh.edges_unique.T), shape=(len(mesh.vertices),) * 2)
    corners = mesh.faces.ravel()
    X = Space.from_mesh(mesh.vertices[corners], np.arange(len(corners)).reshape(-1, 3))
    assert_allclose(X.distances(), sparse.csgraph.dijkstra(edges, directed=False)[np.ix_(corners, corners)])
    assert_allclose(X.distances_to(1.5 * X.points[:1]), X.distances([0]) + 0.5)


def test_spot(data_folder):
    mesh = trimesh.load_mesh(data_folder / "meshes" / "spot.obj")
    assert (
        Space.from_mesh(mesh.vertices, mesh.faces).distances([0]) < 2 * np.linalg.norm(mesh.extents)
    ).all()


def test_polygons_and_bad_faces():
    square = [[0, 0], [1, 0], [1, 1], [0, 1], [2, 1]]
    assert Space.from_mesh(square, [[0, 1, 2, 3], [1, 4, 2]]).distances()[0, 2] == 2
    for faces, message in (
        ([[1, 2, 5]], "face 0 holds 5"),
        ([[0, 1, 1], [2, 3, 4]], "2 components"),
        ([[0.5, 1, 2]], "indices"),
    ):
        with pytest.raises(ValueError, match=message):
            Space.from_mesh(square, faces)


@pytest.mark.parametrize(("metric", "alpha"), [(mm.Isomap(5), 1), (mm.Fermat(2), 2)])
def test_geodesics_and_export(metric, alpha, rng):
    x = 100 * rng.random((60, 2))[[*range(60), 3]]
    X = Space(x, metric)
    path = X.geodesic(60, 17)
    assert_array_equal(path.indices[[0, -1]], [60, 17])
    assert_array_equal(path.points, x[path.indices])
    assert (np.linalg.norm(np.diff(path.points, axis=0), axis=1) ** alpha).sum() == pytest.approx(path.length)
    assert set(X.subspace([17, 60]).geodesic(1, 0).indices[1:-1]) == {-1}
    assert_allclose(nx.floyd_warshall_numpy(X.scaled(2).to_networkx()), 2 * X.distances())
    with pytest.raises(ValueError, match="no graph"):
        Space(x).to_networkx()


def test_the_pruned_diameter_is_exact(rng):
    for x in rng.random((700, 2)), mm.datasets.uniform_sphere(700, rng):
        X = Space(x, mm.Isomap())
        assert X.diameter() == pytest.approx(X.distances().max(), rel=1e-13)
