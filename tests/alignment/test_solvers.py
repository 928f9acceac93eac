"""The solvers that start from the search, on inputs where anchors alone commit too soon."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import mmspace as mm
from benchmarks.public_data import rewired, scgem
from mmspace.datasets import heart, random_isometry

Space = mm.MetricMeasureSpace


def loss(A, B, T):
    return T.sum(1) @ A**2 @ T.sum(1) + T.sum(0) @ B**2 @ T.sum(0) - 2 * np.vdot(A @ T @ B, T)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_gmmd_sends_half_of_the_digits_to_their_own(seed):
    x, digit = load_digits(return_X_y=True)
    i, j = np.array_split(np.random.default_rng(seed).permutation(len(x)), 2)
    assert (digit[j][mm.gmmd(x[i], x[j], rng=0).match()] == digit[i]).mean() > 0.9


@pytest.mark.parametrize(("strays", "dim"), [(30, 2), (30, 5), (100, 3)])
def test_gmmd_matches_clusters_among_far_outliers(strays, dim, rng):
    centres = 6 * rng.normal(size=(4, dim))[np.repeat(range(4), [50, 100, 150, 200])]
    x, y = (np.vstack([rng.normal(centres, 0.5), rng.normal(0, 200, (strays, dim))]) for _ in "xy")
    m = mm.gmmd(x, y, rng=0)
    assert np.linalg.norm(m.f(centres) - centres, axis=1).max() < 0.5
    assert m.value <= 1.1 * mm.gmmd_loss(x, y, x, y).value


def test_gmmd_finds_the_identity_on_a_subset(rng):
    x = rng.normal(size=(600, 10))
    m = mm.gmmd(x, x[:540], rng=0)
    assert_array_equal(m.match(x[:540]), np.arange(540))
    assert m.value <= 1.01 * mm.gmmd_loss(x, x[:540], x, x[:540]).value


def test_gw_bears_noise_in_many_dimensions(rng):
    x = rng.normal(size=(200, 20))
    y = rng.normal(x, 0.3) @ random_isometry(20, rng=rng)
    planted = np.sqrt(((cdist(x, x) - cdist(y, y)) ** 2).mean())
    for Y in y[::-1], Space.from_matrix(cdist(y, y)[::-1, ::-1]):
        assert mm.gromov_wasserstein(x, Y).value <= planted * (1 + 1e-9)


@pytest.mark.parametrize(
    "graph", [nx.barabasi_albert_graph(150, 4, seed=0), nx.gnm_random_graph(200, 1200, seed=0)]
)
def test_gw_on_rewired_graphs_is_no_worse_than_planted(graph, rng):
    first, second, truth = rewired(graph, 0.15, rng)
    X, Y = Space.from_graph(first), Space.from_graph(second)
    planted = mm.distortion(X, Y, truth, p=2)
    assert mm.gromov_wasserstein(X, Y).value <= planted * (1 + 1e-9)
    assert mm.gromov_monge(X, Y).value <= planted * (1 + 1e-9)


def test_gw_from_the_middle_of_a_geodesic_given_its_coupling():
    X, Y = mm.datasets.circle(40), mm.datasets.sphere(50)
    r = mm.gromov_wasserstein(X, Y)
    plan = r.plan.tocoo()
    halfway = (X.distances(plan.row, plan.row) + Y.distances(plan.col, plan.col)) / 2
    middle = Space.from_matrix(halfway, plan.data)
    assert mm.gromov_wasserstein(middle, Y, init=plan.col).value <= r.value / 2 * (1 + 1e-9)


def test_ugw_transfers_types_about_as_well_as_gw(data_folder):
    x, y, types = scgem(data_folder)
    X, Y = Space(x).normalized(), Space(y).normalized()
    balanced, unbalanced = (
        (types[solver(X, Y).coupling.argmax(axis=1)] == types).mean()
        for solver in (mm.gromov_wasserstein, mm.unbalanced_gromov_wasserstein)
    )
    assert unbalanced > max(balanced - 0.1, 0.4)


@pytest.mark.parametrize("factor", [10, 1e20])
def test_gmmd_warns_of_unlike_scales(factor, rng):
    x, y = rng.random((2, 40, 2))
    with pytest.warns(UserWarning, match=r"normalized\(\)"):
        m = mm.gmmd(Space(x), Space(factor * y), rng=0)
    assert np.isfinite(m.value)


def test_a_matching_says_whether_it_was_trained_and_is_ambiguous(rng):
    m = mm.gmmd(heart(1500, rng), heart(1500, rng), rng=0)
    assert (m.is_trained, m.alignment.is_ambiguous, m.inverse().alignment.is_ambiguous) == (False, True, True)
    assert "the untrained start, ambiguous" in repr(m)
    assert np.linalg.norm(m.f() - m.Y.points[m.alignment.f], axis=1).mean() < 0.1
    other = mm.gmmd(m.X, m.Y, init=m.alignment.rivals[0], rng=0)
    assert np.linalg.norm(other.f() - m.f() * [-1, 1], axis=1).mean() < 0.1
    bent = mm.gmmd(rng.random((100, 2)), rng.random((100, 2)) ** 3, rng=0)
    assert bent.is_trained
    assert ", trained" in repr(bent)


@pytest.mark.parametrize("mirror", [1, -1])
def test_training_keeps_to_known_pairs(mirror, rng):
    x, y = heart(600, rng), heart(700, rng) * [1.3, 1]
    i = np.array([x[:, 0].argmax(), x[:, 0].argmin(), x[:, 1].argmin()])
    j = cdist(x[i] * [1.3 * mirror, 1], y).argmin(axis=1)
    m = mm.gmmd(x, y, pairs=np.c_[i, j], rng=0)
    assert_array_equal(m.match()[i], j)
    assert_array_equal(m.inverse().match()[j], i)
    assert np.linalg.norm(m.f() - x * [1.3 * mirror, 1], axis=1).mean() < 0.15
    assert not m.alignment.is_ambiguous


@pytest.mark.slow
def test_training_keeps_to_labels_whose_shares_differ(rng):
    corners = np.array([[0, 0], [6, 0], [3, 5]])
    first, second = np.repeat(range(3), [250, 100, 50]), np.repeat(range(3), [50, 100, 250])
    x, y = rng.normal(corners[first], 0.6), rng.normal(corners[second], 0.6)
    assert (second[mm.gmmd(x, y, labels=(first, second), rng=0).match()] == first).mean() > 0.97


SOLVERS = [
    mm.gromov_wasserstein,
    mm.unbalanced_gromov_wasserstein,
    mm.gromov_hausdorff,
    mm.gromov_monge,
    mm.bgm,
    mm.ubgm,
]


@pytest.fixture
def hidden_copy(rng, monkeypatch):
    """A noisy copy, with the search blinded, so that only `init` can lead a solver to it."""
    from mmspace.alignment.starts.plans import Starts
    from mmspace.alignment.starts.summary import Summary

    monkeypatch.setattr(Starts, "searched", [])
    monkeypatch.setattr(Summary, "laws", property(lambda z: np.zeros((len(z), 16))))
    monkeypatch.setattr(Summary, "axes", property(lambda z: np.zeros((len(z), 3))))
    x, order = rng.normal(size=(70, 30)), rng.permutation(70)
    return Space(x), Space(rng.normal(x, 0.45)[order]), np.argsort(order)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_takes_a_start_and_is_no_worse(solver, hidden_copy):
    X, Y, f = hidden_copy
    g = np.argsort(f)
    planted = {
        mm.gromov_hausdorff: mm.distortion(X, Y, f, p=np.inf) / 2,
        mm.bgm: mm.distortion(X, Y, f, g),
        mm.ubgm: mm.distortion(X, Y, f, g),
    }.get(solver, mm.distortion(X, Y, f, p=2))
    assert solver(X, Y).value > planted or solver in (mm.unbalanced_gromov_wasserstein, mm.gromov_monge)
    for init in f, (f, g), np.eye(70)[f] / 70, mm.align(X, Y, pairs=np.c_[range(70), f]):
        r = solver(X, Y, init=init)
        assert r.value <= planted * (1 + 1e-9)
    assert solver(X, Y, init=r).value <= r.value * (1 + 1e-9)


def test_gmmd_goes_on_from_a_matching(rng):
    x, y = rng.random((100, 2)), rng.random((90, 2)) ** 2
    first = mm.gmmd(x, y, rng=0)
    assert mm.gmmd(x, y, init=first, learning_rate=0.1, rng=1).value <= first.value


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ([0, 1], "each of 3"),
        ([0, 1, 7], "index 7"),
        (np.ones((2, 3)), "shape"),
        (-np.ones((3, 3)), "negative"),
        (3, "must be"),
    ],
)
def test_bad_starts_are_named(init, message):
    with pytest.raises(ValueError, match=message):
        mm.gromov_wasserstein([0, 1, 3], [0, 2, 3], init=init)
