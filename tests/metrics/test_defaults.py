"""The learned metrics with no parameters, on the kinds of sample that mislead a plain neighbour graph."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import mmspace as mm

Space = mm.MetricMeasureSpace


def arc(angles):
    return np.c_[np.cos(angles), np.sin(angles)]


def rand_index(x, truth, k):
    return adjusted_rand_score(truth, mm.kmeans(Space(x, mm.Diffusion()), k, n_init=2, rng=0).labels)


@pytest.mark.parametrize("metric", [mm.Isomap(), mm.Diffusion()])
@pytest.mark.parametrize("counts", [[2], [5], [1, 3, 25]])
def test_replicates_are_as_copies(metric, counts, rng):
    x = mm.datasets.swiss_roll(200, 0).points.repeat(np.resize(counts, 200), axis=0)
    exact = Space(x, metric).distances(range(0, len(x), 7))
    noisy = Space(x + 1e-4 * rng.normal(size=x.shape), metric).distances(range(0, len(x), 7))
    assert abs(noisy - exact).mean() < 0.005 * exact.mean()


def test_a_few_points_with_many_replicates_make_no_cluster(rng):
    x, truth = make_moons(300, noise=0.04, random_state=0)
    rows = np.r_[np.arange(300), np.arange(3).repeat(30)]
    assert rand_index(x[rows] + 1e-6 * rng.normal(size=(len(rows), 2)), truth[rows], 2) == 1


@pytest.mark.parametrize(("n", "share"), [(100, 0.9), (60, 0.88), (1000, 0.98)])
def test_a_gap_in_a_curve_stays_open(n, share):
    length = 2 * np.pi * share
    X = Space(arc(np.linspace(0, length, n)), mm.Isomap())
    assert X.diameter() == pytest.approx(length, rel=0.01)
    assert X.distances_to(arc([0.001])).max() == pytest.approx(length, rel=0.01)


def test_chance_gaps_are_spanned(rng):
    for _ in range(10):
        assert Space(arc(2 * np.pi * rng.random(300)), mm.Isomap()).diameter() == pytest.approx(
            np.pi, rel=0.01
        )


def chain(n, width):
    return (abs(np.arange(n + width - 1) - np.arange(n)[:, None] - (width - 1) / 2) < width / 2).astype(float)


@pytest.mark.parametrize("width", [2, 10])
@pytest.mark.parametrize("strangers", [np.ones((1, 3)), np.eye(9), chain(70, 4)])
def test_disjoint_sets_are_no_hub(width, strangers):
    alone = Space(chain(60, width), mm.Isomap(base="jaccard")).distances([0], [59])
    both = block_diag(chain(60, width), strangers)
    assert Space(both, mm.Isomap(base="jaccard")).distances([0], [59]) == pytest.approx(alone, rel=0.1)
    assert alone > 8


def test_a_stray_point_is_no_short_cut():
    x = np.r_[arc(np.linspace(0, 2 * np.pi, 200, endpoint=False)), [[0, 0]]]
    assert Space(x, mm.Isomap()).distances([0], [100]) == pytest.approx(np.pi, rel=0.01)


@pytest.mark.parametrize(
    "data",
    [
        make_moons(200, noise=0.05, random_state=0),
        make_moons(900, noise=0.06, random_state=1),
        make_blobs([500, 30], centers=[[0, 0], [30, 0]], random_state=0),
        make_blobs([500, 30], centers=20 * np.eye(2, 40), random_state=0),
    ],
)
def test_diffusion_parts_clusters(data):
    assert rand_index(*data, 2) == 1


@pytest.mark.parametrize("spread", [2, 50])
def test_strays_leave_a_square_as_it_is(spread, rng):
    x = rng.random((700, 2))
    alone = pdist(Space(x, mm.Diffusion()).coordinates())
    found = pdist(Space(np.r_[x, rng.uniform(-spread, spread, (35, 2))], mm.Diffusion()).coordinates()[:700])
    assert np.corrcoef(found, pdist(x))[0, 1] > 0.85
    assert found.mean() == pytest.approx(alone.mean(), rel=0.2)


@pytest.mark.parametrize(("size", "spread"), [(17, 0.01), (17, 1), (70, 0.5)])
def test_many_separate_groups(size, spread):
    centres = 20.0 * np.indices((6, 10)).reshape(2, -1).T
    x, truth = make_blobs(60 * size, centers=centres, cluster_std=spread, random_state=0)
    coordinates = Space(x, mm.Diffusion()).coordinates()
    means = np.array([coordinates[truth == group].mean(axis=0) for group in range(60)])
    assert np.array_equal(cdist(coordinates, means).argmin(axis=1), truth)


@pytest.mark.parametrize(
    "metric", [mm.Isomap(), mm.Diffusion(), mm.Diffusion(normalization="unit", n_clusters=3)]
)
def test_order_units_and_the_fitted_metric_change_nothing(metric, rng):
    x, order = rng.normal(size=(150, 3)), rng.permutation(150)
    X = Space(x, metric)
    D = X.normalized().distances()
    for same in Space(x, X.fitted_metric), Space(2.54 * x, metric), pickle.loads(pickle.dumps(X)):
        assert_allclose(same.normalized().distances(), D, atol=1e-9)
    assert_allclose(Space(x[order], metric).normalized().distances(), D[np.ix_(order, order)], atol=1e-9)
    assert_allclose(X.distances_to(x[:9]), X.distances(range(9)), atol=1e-9)


@pytest.mark.parametrize("kind", [mm.Isomap, mm.Diffusion])
def test_sparse_rows_objects_and_matrices(kind, rng):
    x = rng.random((70, 3))
    expected = Space(x, kind()).distances()
    wide = sparse.hstack([sparse.csr_array(x), sparse.csr_array((70, 20_000))], format="csr")
    words = Space(list(map(str, range(70))), kind(base=lambda a, b: np.linalg.norm(x[int(a)] - x[int(b)])))
    for X in Space(wide, kind()), words, Space.from_matrix(cdist(x, x), metric=kind()):
        assert_allclose(X.distances(), expected, atol=1e-8)
    assert_allclose(
        Space(wide, kind()).distances_to(0.9 * wide[:3]),
        Space(x, kind()).distances_to(0.9 * x[:3]),
        atol=1e-8,
    )


@pytest.mark.parametrize("metric", [mm.Isomap(), mm.Diffusion()])
def test_counts_keep_their_ties_in_any_form(rng, metric):
    x = rng.poisson(1.5, (400, 6))
    expected = Space(x, metric).normalized().distances()
    for other in 3 * x[:, ::-1], (x / 10).astype(np.float32), x / 10 + 1000:
        np.testing.assert_allclose(Space(other, metric).normalized().distances(), expected, atol=1e-3)
