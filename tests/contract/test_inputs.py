"""Matrices, graphs, meshes, labels and points, as users really hold them."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import mmspace as mm
from mmspace.estimators import FrechetKMeans, GMMDAligner
from tests import reference as ref

Space = mm.MetricMeasureSpace
FRAME = pd.DataFrame({"a": [0, 3, 6, 1], "b": [0, 4, 8, 7]}, index=list("pqrs"))
D = cdist(FRAME, FRAME)


def test_a_networkx_graph_is_a_graph():
    assert mm.gromov_hausdorff(nx.complete_graph(6), nx.path_graph(6)).upper == 2
    with pytest.raises(ValueError, match="from_graph"):
        Space(nx.path_graph(6))


def test_a_matrix_may_be_points_if_the_metric_is_named():
    assert_allclose(Space(D, "euclidean").distances(), cdist(D, D))


@pytest.mark.parametrize(
    "given",
    [
        np.triu(D),
        np.tril(D).tolist(),
        np.where(np.tri(4, k=-1), D, np.nan),
        sparse.csr_array(np.triu(D)),
        sparse.coo_array(D),
        pd.DataFrame(D, FRAME.index, FRAME.index)[list("srpq")],
        pd.DataFrame(D, [5, 6, 7, 8], list("5678"))[list("8567")],
    ],
)
def test_forms_of_a_matrix(given):
    assert_allclose(Space.from_matrix(given).distances(), D)


def test_a_matrix_with_absent_pairs_or_other_labels():
    with pytest.raises(ValueError, match="from_graph"):
        Space.from_matrix(sparse.csr_array(D * (D < 6)))
    with pytest.raises(ValueError, match="same labels"):
        Space.from_matrix(pd.DataFrame(D, list("pqrs"), list("pqrt")))


def test_matrices_from_single_precision(rng):
    torch = pytest.importorskip("torch")
    x = rng.normal(3, size=(60, 20)).astype(np.float32)
    rounded, unlike = torch.cdist(*[torch.tensor(x)] * 2), 1 - pairwise.cosine_similarity(x)
    assert rounded.diagonal().max() > 1e-4
    for given in rounded, rounded.numpy(), rounded.tolist():
        assert_allclose(Space.from_matrix(given).distances(), cdist(x, x), atol=1e-4)
    for given in pd.DataFrame(unlike), torch.tensor(unlike):
        assert_allclose(Space.from_matrix(given).distances(), cdist(x, x, "cosine"), atol=1e-6)


@pytest.mark.parametrize("metric", [mm.Fermat(2), mm.Isomap(2), mm.Diffusion(bandwidth=3)])
def test_a_metric_learned_on_a_matrix(metric):
    X = Space.from_matrix(pd.DataFrame(D, FRAME.index, FRAME.index), metric=metric)
    assert_allclose(X.distances(), Space(FRAME, metric).distances(), atol=1e-9)
    assert mm.stability(X, 2, n_resamples=2, rng=0).clustering.predict(["r"]).shape == (1,)


def test_sparse_formats_of_a_graph():
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(3, 3))
    grid = sparse.kron(path, sparse.eye_array(3), "bsr") + sparse.kron(sparse.eye_array(3), path, "bsr")
    grid = sparse.bsr_array(grid.toarray(), blocksize=(3, 3))
    cells = np.indices((3, 3)).reshape(2, -1).T
    assert_array_equal(Space.from_graph(grid).distances(), cdist(cells, cells, "cityblock"))


def test_edge_lengths():
    graph = nx.Graph([(0, 1, {"length": 2}), (1, 2, {"length": 5})])
    assert Space.from_graph(graph, length=lambda u, v, data: 2 * data["length"]).diameter() == 14
    with pytest.raises(ValueError, match=r"'lenght'.*\['length'\]"):
        Space.from_graph(graph, length="lenght")


def test_weights_go_by_label():
    masses = pd.Series({"s": 4, "p": 1, "r": 3, "q": 2})
    labelled = pd.DataFrame(D, FRAME.index, FRAME.index)
    for X in (
        Space(FRAME, weights=masses),
        Space.from_matrix(labelled, dict(masses)),
        Space(FRAME).with_weights(masses),
    ):
        assert_allclose(X.weights, [0.1, 0.2, 0.3, 0.4])
    assert mm.mmd(FRAME, FRAME[::-1], x_weights=masses, y_weights=masses) == 0
    assert_allclose(FrechetKMeans(1).fit(FRAME, sample_weight=masses).space_.weights, [0.1, 0.2, 0.3, 0.4])
    with pytest.raises(ValueError, match="lacks the point 'p'"):
        Space(FRAME, weights=masses.rename({"p": "t"}))


def test_columns_go_by_name():
    X, swapped = Space(FRAME), Space(FRAME[["b", "a"]])
    assert mm.mmd(X, swapped) == mm.check_isometry(X, swapped).epsilon == 0
    m = mm.gmmd(FRAME, FRAME * 2, maps="affine", rng=0)
    assert m.evaluate(swapped).value == pytest.approx(m.value, abs=1e-6)


@pytest.mark.parametrize("X", [Space(FRAME), Space.from_matrix(pd.DataFrame(D, FRAME.index, FRAME.index))])
def test_labels_name_points(X):
    assert X.distances("p", ["r", "q"]).tolist() == [[10, 5]]
    assert (X.subspace(["s", "q"]).nodes, X.geodesic("q", "r").length) == (("s", "q"), 5)
    assert X.subspace(FRAME["a"][::-1] > 2).nodes == ("q", "r")
    assert (mm.hausdorff(X, ["p"], {"r"}), mm.voronoi(X, FRAME.index[:1]).distances[2]) == (10, 10)
    assert mm.kmeans_cost(X, ["q"], p=1) == pytest.approx(D[1].mean())
    Y = X.subspace([3, 2, 1, 0])
    for h in dict(zip("pqrs", "pqrs")), list("pqrs"), pd.Series(list("srqp"), list("srqp")):
        assert mm.distortion(X, Y, h) == mm.gromov_wasserstein(X, Y, init=h).value == 0
    assert mm.align(X, Y, pairs=[("p", "q")]).to_dict()["p"] == "q"
    with pytest.raises(ValueError, match=r"'t'.*such as"):
        X.distances(["t"])


def test_one_graph_in_two_orders():
    graph = nx.grid_2d_graph(3, 4)
    other = nx.Graph(list(graph.edges)[::-1])
    assert list(graph) != list(other)
    assert mm.check_isometry(graph, other).epsilon == mm.mmd(graph, other) == 0
    X = Space.from_graph(graph)
    assert X.geodesic((0, 0), (2, 3)).length == X.distances_to([(0, 0)]).max() == 5


def test_mmd_on_a_graph_is_under_its_metric():
    X = Space.from_graph(nx.balanced_tree(2, 2))
    Y, z = X.with_weights(np.arange(7)), X.coordinates()
    assert mm.mmd(X, Y, mm.Gaussian(1)) == pytest.approx(ref.mmd(ref.gaussian(1), z, X.weights, z, Y.weights))
    with pytest.raises(ValueError, match="one space"):
        mm.mmd(X, nx.path_graph(7))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_seam_that_differs_by_rounding(dtype):
    angles = np.linspace(0, 2 * np.pi, 13, dtype=dtype)
    vertices = [[np.cos(t), np.sin(t), z] for z in (0, 1) for t in angles]
    faces = [[k, k + 1, k + 14, k + 13] for k in range(12)]
    assert Space.from_mesh(vertices, faces).distances([0], [11]) == pytest.approx(2 * np.sin(np.pi / 12))


def test_faces_in_other_layouts(rng):
    vertices, faces = rng.random((12, 3)), np.arange(10)[:, None] + [0, 1, 2]
    for given, way_out in (faces.T, "transpose"), (np.c_[np.full(10, 3), faces], r"faces\[:, 1:\]"):
        with pytest.raises(ValueError, match=way_out):
            Space.from_mesh(vertices, given)
    with_unused = Space.from_mesh([*vertices, [5, 5, 5]], faces, "area")
    assert_allclose(with_unused.distances(range(12), range(12)), Space.from_mesh(vertices, faces).distances())


def test_names_of_metrics(rng):
    places = np.radians(rng.uniform(-1, 1, (9, 2)) * [90, 180])
    for name in "haversine", "manhattan", "l1", "l2":
        assert_allclose(
            Space(places, name).distances(), pairwise.pairwise_distances(places, metric=name), atol=1e-7
        )
    for metric, way_out in ("haversine", "radians"), (mm.Spherical(), "haversine"):
        with pytest.raises(ValueError, match=way_out):
            Space([[10, 0], [50, 0]], metric)
    assert Space([[1, 2, 3], [0.1, 0.2, 0.3]], "jensenshannon").diameter() == 0


def unshared(first, second):
    return len(set(np.ravel(list(first)).tolist()) ^ set(np.ravel(list(second)).tolist()))


@pytest.mark.parametrize(
    "points",
    [
        ["ab", "abc", "xy", "xyz", "ab"],
        pd.Series(["ab", "abc", "xy", "xyz", "ab"], list("vwxyz")),
        [[1, 2], [1, 2, 3], [7, 8], [7, 8, 9], [1, 2]],
        [{1, 2}, {1, 2, 3}, {7, 8}, {7, 8, 9}, {2, 1}],
        [
            np.reshape(m, (2, 2))
            for m in ([1, 2, 2, 2], [1, 2, 3, 3], [7, 8, 8, 8], [7, 8, 9, 9], [1, 2, 2, 2])
        ],
    ],
)
def test_objects_under_a_function(points):
    X, items = Space(points, unshared), list(points)
    assert_array_equal(
        pickle.loads(pickle.dumps(X)).distances(), [[unshared(x, y) for y in items] for x in items]
    )
    assert mm.kmeans(X, 2).predict(items[3:]).tolist() == [1, 0]
    labels = FrechetKMeans(2, metric=unshared).fit(points).predict(items)
    assert (labels == labels[0]).tolist() == [True, True, False, False, True]
    assert Space(points, mm.Fermat(2, base=unshared)).distances([1], [3]) == 18
    mm.gmmd(X, X, rng=0).save("saved")
    loaded = mm.load_matching("saved", metric=unshared)
    assert loaded.evaluate().value == pytest.approx(0, abs=1e-6)
    assert loaded.match(items).tolist() == loaded.match().tolist()


@pytest.fixture
def wide(rng):
    rows = (
        sparse.random_array((40, 30), density=0.3, rng=rng).toarray()
        + np.eye(40, 30, -5)
        + np.eye(40, 30)[::-1]
    )
    rows[:5, 0], rows[1] = 1, rows[0] * (1 + 1e-9)
    rows[35:, 3] = 2
    return rows, sparse.hstack([sparse.csr_array(rows), sparse.csr_array((40, 10**5))])


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "sqeuclidean",
        "cosine",
        "cityblock",
        "jaccard",
        "chebyshev",
        mm.KernelInduced(),
        mm.Isomap(5),
        mm.Fermat(2, base="cityblock"),
        mm.Diffusion(bandwidth=1),
    ],
    ids=str,
)
def test_sparse_rows_stay_sparse(wide, metric):
    dense, rows = wide
    with mm.configure(memory_budget=2**24):
        X = Space(rows, metric)
        assert sparse.issparse(X.points)
        assert_allclose(
            X.distances(),
            Space(dense, metric).distances(),
            rtol=1e-5,
            atol=1e-14 + 1e-7 * isinstance(metric, mm.Diffusion),
        )
        assert_allclose(
            X.distances_to(2 * rows.tocsr()[:3]), Space(dense, metric).distances_to(2 * dense[:3]), atol=1e-7
        )


def test_sparse_rows_in_solvers(wide):
    dense, rows = wide
    with mm.configure(memory_budget=2**24):
        assert mm.mmd(rows, 2 * rows) == pytest.approx(mm.mmd(dense, 2 * dense))
        assert mm.gromov_wasserstein(rows, dense).value < 1e-9
        assert mm.check_isometry(rows, rows.tocsr()[::-1]).epsilon < 1e-9
        assert_array_equal(mm.gmmd(rows, rows, rng=0).match()[2:], np.arange(2, 40))
        model = FrechetKMeans(3, metric="cosine", random_state=0).fit(rows)
        assert_allclose(
            model.transform(rows), cdist(dense, dense[model.center_indices_], "cosine"), atol=1e-12
        )


def test_estimators_with_frames():
    table = pd.DataFrame(D, FRAME.index, FRAME.index)
    model = FrechetKMeans(2, metric="precomputed").fit(table[list("srqp")])
    assert_allclose(model.transform(table), D[:, model.center_indices_])
    aligner = GMMDAligner(2 * FRAME, random_state=0).set_output(transform="pandas").fit(FRAME)
    assert_allclose(aligner.inverse_transform(aligner.transform(FRAME)), FRAME, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"max_iter": -5}, {"rng": "zz"}, {"exact": "no"}, {"n_init": 0}, {"time_limit": -1}]
)
def test_options_are_checked_even_where_they_are_not_used(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mm.ubgm([0, 1], [0, 2], **options)


def test_a_function_gets_objects_whole_though_their_lengths_are_equal():
    series = [pd.Series({"u": 1, "v": 3}), pd.Series({"v": 3, "u": 1})]
    assert Space(series, lambda a, b: abs(a - b).sum()).distances()[0, 1] == 0
    graphs = [nx.path_graph(3), nx.cycle_graph(3)]
    assert Space(graphs, lambda a, b: abs(len(a.edges) - len(b.edges))).distances()[0, 1] == 1
    assert Space([[2**60, 5], [2**60 + 1, 5]], lambda a, b: len(set(a) ^ set(b))).distances()[0, 1] == 2
    assert Space(np.fromiter([(1, 2), (1, 3)], object), lambda a, b: a != b).distances()[0, 1] == 1


def test_series_in_a_list_go_by_their_index():
    row = pd.Series({"u": 1, "v": 3})
    assert Space(row.to_frame().T).distances_to([row[["v", "u"]]]) == 0
    with pytest.raises(ValueError, match="different indexes"):
        Space([row, row[["v", "u"]]])


def test_a_map_in_a_series_is_the_map_in_its_dict():
    frame, identity = pd.DataFrame({"x": [0, 1, 5.0]}, index=[2, 0, 1]), {2: 2, 0: 0, 1: 1}
    assert mm.distortion(frame, frame, pd.Series(identity)) == 0


def test_a_tuple_that_is_a_node_is_that_node():
    assert Space.from_graph(nx.grid_2d_graph(3, 3)).distances((0, 0), (2, 2)).tolist() == [[4]]


def test_powers_out_of_range_give_no_wrong_number():
    with pytest.raises(ValueError, match="Lower p"):
        mm.unbalanced_gromov_wasserstein([0, 11, 106], [0], 40, penalty=0.5)
    bounds = mm.memoli_bounds([0, 1, 100], [0, 1.001, 100], 60)
    assert bounds.third == pytest.approx(0.001, rel=0.03)


def test_what_would_be_misread_is_refused():
    with pytest.raises(ValueError, match="Subtract the least"):
        Space(2**60 + np.array([0, 1, 3]))
    frame = pd.DataFrame({"x": [0, 1, 2, 3]}, index=list("abcc"))
    with pytest.raises(ValueError, match="repeats labels"):
        Space(frame, weights=pd.Series([1, 2, 3, 4], index=list("bacc")))
    assert_allclose(Space(frame, weights=frame["x"]).weights, np.arange(4) / 6)
