import pickle
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score

import mmspace as mm
from benchmarks.align import foscttm
from benchmarks.public_data import rewired, scgem, shuffled_graphs
from benchmarks.shapes import SHAPES, creature
from mmspace.alignment.side import Side
from mmspace.datasets import heart, random_isometry

Space = mm.MetricMeasureSpace


def assert_couples(a):
    assert_allclose(a.plan.sum(axis=1), a.X.weights, atol=1e-12)
    assert_allclose(a.plan.sum(axis=0), a.Y.weights, atol=1e-12)
    assert a.plan.data.min() >= 0


@pytest.mark.parametrize(
    ("n", "dim", "noise"),
    [
        (1, 2, 0),
        (3, 1, 0),
        (50, 1, 0),
        (3000, 2, 0),
        (300, 6, 0.1),
        (2500, 10, 0.05),
        (200, 20, 0.3),
        (40, 100, 0.1),
    ],
)
def test_a_moved_copy_is_matched_point_for_point(n, dim, noise, rng):
    x, order = rng.normal(size=(n, dim)), rng.permutation(n)
    a = mm.align(x, 1e-30 * (rng.normal(x, noise)[order] @ random_isometry(dim, dim + 1, rng) - 3))
    assert_array_equal(a.g, order)
    assert_array_equal(a.f, np.argsort(order))
    assert not a.is_ambiguous
    assert np.median(a.confidence) > 0.8
    assert_couples(a)


@pytest.mark.parametrize(
    "x", [np.arange(500.0) ** 2, np.random.default_rng(0).exponential(size=4000), load_wine().data]
)
def test_crowded_copies_are_matched_exactly(x, rng):
    order = rng.permutation(len(x))
    assert_array_equal(mm.align(x, 3 * x[order]).g, order)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kept", [297, 280])
def test_a_few_missing_points_do_not_move_the_rest(kept, seed):
    x = np.random.default_rng(seed).normal(size=(300, 3)) * [1, 2, 3]
    assert (mm.align(x[:kept], x[::-1]).f == 299 - np.arange(kept)).mean() > 0.97


def test_a_series_goes_by_a_frames_default_index_and_may_have_gaps(rng):
    x = pd.DataFrame(rng.random((30, 3)))
    a = mm.align(x, x)
    assert_allclose(a.transfer(x[0].sort_values()), x[0])
    kinds = pd.Series(list("abc") * 10, dtype="category")
    pd.testing.assert_series_equal(a.transfer(kinds[5:]), kinds.where(kinds.index >= 5))
    assert_allclose(a.transfer(np.ma.masked_less(x[0].to_numpy(), 0.5)), x[0].where(x[0] >= 0.5))


def test_points_that_cannot_be_told_apart_are_doubtful(rng):
    club = nx.Graph(nx.karate_club_graph().edges)
    confidence = dict(zip(club, mm.align(club, club).confidence))
    assert [confidence[node] for node in (0, 14, 15, 17)] == [1, 0.2, 0.2, 0.5]
    assert mm.align(nx.balanced_tree(2, 6), nx.balanced_tree(2, 6)).is_ambiguous
    x = rng.random((20, 2))
    assert_array_equal(mm.align(Space(x, weights=np.arange(20)), x[1:]).confidence > 0, np.arange(20) > 0)


def test_two_models_of_a_partly_shared_vocabulary(rng):
    meanings = rng.normal(size=(40, 60))[rng.integers(40, size=1500)] + rng.normal(size=(1500, 60))
    x, y = (
        rng.normal(meanings, 0.3) * rng.uniform(0.7, 1.4, 60) @ random_isometry(60, d, rng) for d in (60, 90)
    )
    a = mm.align(x[:1250], y[:249:-1], partial=True)
    truth = np.where(np.arange(1250) < 250, -1, 1499 - np.arange(1250))
    assert (a.f == truth)[250:].mean() > 0.98
    assert (a.f == truth)[:250].mean() > 0.8
    whole = mm.align(x[:1250], y[:249:-1])
    assert roc_auc_score(whole.f == truth, whole.confidence) > 0.95


@pytest.mark.parametrize(("shape", "ambiguous"), [("heart", True), ("letter F", False), ("tripod", False)])
def test_independent_samples_and_their_rivals(shape, ambiguous, rng):
    sample, mirror = SHAPES[shape]
    x, y = sample(1500, rng), sample(1200, rng)
    a = mm.align(x, 5 * y @ random_isometry(x.shape[1], rng=rng))
    assert a.is_ambiguous == ambiguous == ("ambiguous" in repr(a))
    for signs in {(1,) * x.shape[1], tuple(mirror or [1] * x.shape[1])}:
        errors = [np.linalg.norm(b.transfer(y) - x * signs, axis=1).mean() for b in (a, *a.rivals)]
        assert min(errors) < 0.035 * Space(x).diameter()
    assert_couples(a)


def test_points_on_which_rivals_disagree_are_doubtful(rng):
    x = heart(800, rng)
    a = mm.align(x, heart(800, rng))
    assert a.confidence[np.abs(x[:, 0]) < 0.05].mean() > 1.3 * a.confidence[np.abs(x[:, 0]) > 0.3].mean()


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("hint", ["pairs", "labels", "features"])
def test_what_is_known_settles_a_flip(hint, mirror, rng):
    x, y = heart(500, rng), heart(600, rng)
    images, few = x * [mirror, 1], [x[:, 0].argmax(), x[:, 0].argmin(), x[:, 1].argmin()]
    pairs = np.c_[few, cdist(images[few], y).argmin(axis=1)]
    known = {
        "pairs": pairs,
        "labels": [
            [("right" if p[0] > 0 else "left") if k < 12 else None for k, p in enumerate(z)]
            for z in (images, y)
        ],
        "features": [1e6 * rng.normal(z[:, 0], 0.5) for z in (images, y)],
    }
    a = mm.align(x, y, **{hint: known[hint]})
    assert np.linalg.norm(y[a.f] - images, axis=1).mean() < 0.13
    assert not a.is_ambiguous
    if hint == "pairs":
        assert_array_equal([a.f[pairs[:, 0]], a.g[pairs[:, 1]]], pairs.T[::-1])


def test_a_missing_cluster_gets_no_partner(rng):
    centres = np.array([[0, 0], [9, 0], [2, 6], [12, 9]])
    first, second = np.repeat(range(4), [60, 150, 90, 70]), np.repeat(range(3), [140, 60, 100])
    x, y = rng.normal(centres[first], 0.6), 3 * rng.normal(centres[second], 0.6)
    for known in {"pairs": [[0, 0], [60, 140], [210, 200]]}, {"labels": (first, second)}:
        a = mm.align(x, y, partial=True, **known)
        assert (np.append(second, 3)[a.f] == first).mean() > 0.95
        assert_allclose(a.plan.sum(axis=1), (a.f >= 0) / len(x))
        assert_array_equal(np.isnan(a.transfer(y[:, 0])), a.f < 0)
        assert_array_equal([label is None for label in a.transfer(second)], a.f < 0)
        assert len(a.to_dict()) == (a.f >= 0).sum()


def test_order_copies_types_and_massless_points_change_nothing(rng):
    x, y = (np.round(50 * SHAPES["letter F"][0](300, rng)) for _ in "xy")
    expected, order = y[mm.align(x, y).f], rng.permutation(300)
    assert_array_equal(y[mm.align(np.int16(x[order]), np.float32(y)).f], expected[order])
    padded = Space(np.vstack([y, [[900, 900]]]), weights=[1] * 300 + [0])
    a = mm.align(pd.DataFrame(np.vstack([x, x])), padded)
    assert_array_equal(y[a.f], np.vstack([expected, expected]))
    assert_couples(a)


def test_answers_come_in_the_users_labels(rng):
    x = pd.DataFrame(rng.random((30, 3)), index=[f"x{k}" for k in range(30)])
    y = (2 * x).rename(index=lambda name: "y" + name[1:]).sample(frac=1, random_state=0)
    a = pickle.loads(pickle.dumps(mm.align(x, y, pairs={"x3": "y3"})))
    assert a.to_dict() == {f"x{k}": f"y{k}" for k in range(30)}
    assert a.inverse().to_dict() == {f"y{k}": f"x{k}" for k in range(30)}
    table = pd.DataFrame(
        {"size": np.arange(30.0), "kind": list("abc") * 10}, index=[f"y{k}" for k in range(30)]
    )
    pd.testing.assert_frame_equal(a.transfer(table), table.set_axis(x.index), atol=1e-4)


@pytest.mark.parametrize(
    "graph",
    [
        nx.gnm_random_graph(300, 1500, seed=1),
        nx.barabasi_albert_graph(300, 4, seed=1),
        nx.gnp_random_graph(100, 0.3, seed=1),
    ],
)
def test_rewired_graphs(graph, rng):
    first, second, truth = rewired(graph, 0.15, rng)
    a = mm.align(*map(nx.from_scipy_sparse_array, (first, second)))
    assert (a.f == truth).mean() >= 0.95
    assert sorted(a.f) == list(range(len(truth)))
    assert_couples(a)


@pytest.mark.parametrize(
    ("graph", "ambiguous"),
    [
        (nx.cycle_graph(70), True),
        (nx.grid_2d_graph(9, 12), True),
        (nx.petersen_graph(), True),
        (nx.disjoint_union(nx.gnm_random_graph(80, 300, seed=0), nx.empty_graph(3)), False),
    ],
)
def test_isomorphic_graphs_are_matched_exactly(graph, ambiguous, rng):
    nodes = list(graph)
    other = nx.Graph()
    other.add_nodes_from(str(nodes[k]) for k in rng.permutation(len(nodes)))
    other.add_edges_from((str(u), str(v)) for u, v in graph.edges)
    a = mm.align(graph, other)
    assert nx.utils.graphs_equal(nx.relabel_nodes(nx.Graph(graph.edges), a.to_dict()), nx.Graph(other.edges))
    assert a.is_ambiguous == ambiguous


def test_yeast(data_folder, rng):
    edges = np.load(data_folder / "graphs" / "yeast.npz")
    first, second, truth = shuffled_graphs(edges["e0"], edges["e25"], rng)
    a = mm.align(*(Space.from_graph(graph, connect=True) for graph in (first, second)))
    assert (a.f == truth).mean() > 0.7
    assert roc_auc_score(a.f == truth, a.confidence) > 0.85


def test_branches_that_can_be_exchanged_are_doubtful():
    G = nx.gnm_random_graph(60, 240, seed=0)
    G.add_edges_from([(0, 60), (60, 61), (0, 62), (62, 63)])
    H = G.copy()
    H.remove_edges_from(list(G.edges)[20:200:20])
    confidence = mm.align(H, G).confidence
    assert confidence[60:].max() <= 0.5
    assert confidence[:60].min() > 0.9


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("dim", [16, 100])
def test_one_pair_a_type_outweighs_opposite_proportions(rng, dim, partial):
    centres = rng.normal(scale=1.2, size=(5, dim))
    first, second = np.repeat(range(5), [200, 100, 50, 30, 20]), np.repeat(range(5), [20, 40, 60, 100, 230])
    pairs = np.searchsorted(first, range(5)), np.searchsorted(second, range(5))
    x, y = rng.normal(centres[first]), rng.normal(centres[second]) @ random_isometry(dim, rng=rng)
    assert (mm.align(x, y, np.transpose(pairs), partial=partial).transfer(second) == first).mean() > 0.9


def test_a_speck_changes_nothing():
    rest, bent = creature(), creature(bend=0.7)
    speck = bent.vertices.max() * (4 + np.eye(3) / 100)
    faces = np.vstack([bent.faces, len(bent.vertices) + np.arange(3)])
    a = mm.align(SimpleNamespace(vertices=np.vstack([bent.vertices, speck]), faces=faces), rest)
    assert (a.f[:-3] == mm.align(bent, rest).f).mean() > 0.95
    assert not a.confidence[-3:].any()


def test_an_induced_subgraph_is_found_with_partial(rng):
    G, kept = nx.random_regular_graph(6, 400, seed=0), rng.permutation(400)[:340].tolist()
    found = mm.align(G, G.subgraph(kept), partial=True).to_dict()
    assert np.mean([found.get(node) == node for node in kept]) > 0.95


@pytest.mark.parametrize("n", [10, 31, 100])
def test_a_path_is_ambiguous_in_any_order(rng, n):
    assert mm.align(
        nx.path_graph(n), nx.relabel_nodes(nx.path_graph(rng.permutation(n).tolist()), str)
    ).is_ambiguous


def test_scgem(data_folder):
    x, y, _ = scgem(data_folder)
    assert foscttm(mm.align(x, y).transfer(y), y) < 0.22
    X, Y = Space(x, mm.Isomap()), Space(y, mm.Isomap())
    assert mm.align(X, Y).is_ambiguous
    assert foscttm(mm.align(X, Y, pairs=[[k, k] for k in (5, 90, 170)]).transfer(y), y) < 0.3


def test_tied_neighbours_are_averaged_alike_in_any_frame(rng):
    x = np.unique(rng.random((150, 14)) < 0.3, axis=0).astype(float)
    sides = [Side.of(Space(z)).denoised() for z in (x, 0.3 * x @ random_isometry(14, rng=rng))]
    plain, turned = (pdist(side.vectors[side.positions]) for side in sides)
    np.testing.assert_allclose(turned, plain, atol=1e-4)


def disguised(mesh, rng):
    order = rng.permutation(len(mesh.vertices))
    turn = random_isometry(3, rng=rng)
    vertices = 40 * mesh.vertices[order] @ (turn * np.linalg.det(turn))
    return SimpleNamespace(vertices=vertices, faces=np.argsort(order)[mesh.faces]), order


@pytest.mark.parametrize("winding", ["outward", "inward", "mixed"])
def test_a_bent_mesh_is_not_mirrored(winding, rng):
    rest, (bent, order) = creature(), disguised(creature(bend=0.7), rng)
    flipped = rng.random((len(bent.faces), 1)) < {"outward": 0, "inward": 1, "mixed": 0.5}[winding]
    bent.faces = np.where(flipped, bent.faces[:, ::-1], bent.faces)
    found = [mm.align(rest, bent).f]
    if winding == "outward":
        found.append(
            mm.gmmd(
                *(Space.from_mesh(m.vertices, m.faces, "area").normalized() for m in (rest, bent)), rng=0
            ).match()
        )
    for f in found:
        assert np.linalg.norm(rest.vertices[order[f]] - rest.vertices, axis=1).mean() < 0.2


@pytest.mark.parametrize("way", [1, -1])
def test_an_open_sheet_keeps_its_winding(way, rng):
    flat = rng.random((300, 2)) ** [1, 1.5] * [2, 1]
    flat = flat[flat[:, 1] < 1.1 - flat[:, 0] / 3]
    faces, (s, t) = Delaunay(flat).simplices, flat.T
    meshes = (
        SimpleNamespace(vertices=v, faces=faces)
        for v in (np.c_[s, t, 0 * s], np.c_[np.sin(s), t, way * np.cos(s)])
    )
    assert np.linalg.norm(flat[mm.align(*meshes).f] - flat, axis=1).mean() < 0.03


def test_a_mesh_beside_a_scan_is_a_cloud(rng):
    mesh = creature()
    mesh.vertices += rng.normal(0, 0.01, mesh.vertices.shape) + 0.2 * mesh.vertices[:, [1, 0, 0]] ** 2
    assert_array_equal(mm.align(mesh, mesh.vertices[::-1]).f, np.arange(len(mesh.vertices))[::-1])


def test_a_part_of_a_mesh_finds_its_place(rng):
    rest, (whole, order) = creature(), disguised(creature(), rng)
    kept = rest.vertices @ [1, 0.3, 0.2] > -0.3
    part = SimpleNamespace(
        vertices=rest.vertices[kept], faces=(np.cumsum(kept) - 1)[rest.faces[kept[rest.faces].all(axis=1)]]
    )
    a = mm.align(part, whole, partial=True)
    assert (a.f >= 0).mean() > 0.95
    assert np.linalg.norm(rest.vertices[order[a.f]] - part.vertices, axis=1)[a.f >= 0].mean() < 0.08
    assert ((a.g >= 0) == kept[order]).mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [[0, 5]]}, "Y has 3 points"),
        ({"pairs": [[0, 1], [0, 2]]}, "both 1 and 2"),
        ({"pairs": [0, 1]}, r"\(k, 2\)"),
        ({"pairs": {"a": 0}}, "'a'"),
        ({"labels": [0, 1, 2]}, "must be a pair"),
        ({"labels": ([0, 1], [0, 1, 2])}, "each of the 3"),
        ({"labels": ([0, 1, 1], ["0", "1", "1"])}, "no value in common"),
        ({"features": (np.ones((3, 2)), np.ones((3, 3)))}, "2 columns"),
        ({"features": ([0, 1, np.nan], [0, 1, 2])}, "finite"),
        ({"partial": "yes"}, "True or False"),
    ],
)
def test_bad_hints_are_named(options, message):
    for solver in mm.align, mm.gmmd:
        with pytest.raises(ValueError, match=message):
            solver([0, 1, 3], [0, 2, 3], **options)


@pytest.mark.parametrize("seed", range(3))
def test_known_pairs_are_not_overruled_where_like_clusters_differ_in_share(seed):
    rng, arms = np.random.default_rng(seed), np.vstack([np.zeros(8), 3 * np.eye(4, 8)])
    first, second = (
        rng.choice(5, 400, p=p) for p in ([0.15, 0.15, 0.2, 0.2, 0.3], [0.1, 0.35, 0.25, 0.2, 0.1])
    )
    x, y = (rng.normal(rng.uniform(0.4, 1, (400, 1)) * arms[kinds], 0.25) for kinds in (first, second))
    pairs = [[np.argmax(first == kind), np.argmax(second == kind)] for kind in range(5)]
    assert (mm.align(x, y, pairs=pairs, partial=True).transfer(second) == first).mean() > 0.9
