import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mmspace as mm
from mmspace.estimators import FrechetKMeans, GMMDAligner


@parametrize_with_checks([FrechetKMeans()])
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "data",
    [make_moons(400, noise=0.06, random_state=0), make_circles(400, noise=0.04, factor=0.5, random_state=0)],
)
def test_curved_clusters_need_no_tuning(data):
    x, truth = data
    model = make_pipeline(StandardScaler(), FrechetKMeans(2, random_state=0)).fit(x[:300])
    assert adjusted_rand_score(truth, model.predict(x)) == 1


def with_outliers(x, kind, rng):
    far = 30 * np.ptp(x) * rng.normal(size=(len(x) // 50, x.shape[1]))
    return np.r_[x, far if kind == "scattered" else far[0] + 0.01 * rng.normal(size=far.shape)]


@pytest.mark.parametrize("kind", ["scattered", "clumped"])
def test_outliers_take_no_centre(kind, rng):
    x, truth = make_moons(500, noise=0.05, random_state=0)
    points = with_outliers(x, kind, rng)
    plain = FrechetKMeans(2, random_state=0).fit(points)
    assert adjusted_rand_score(truth, plain.labels_[:500]) == 1
    assert plain.labels_.min() == 0
    marking = FrechetKMeans(2, outliers="auto", random_state=0).fit(points)
    assert marking.labels_.tolist() == [*plain.labels_[:500], *[-1] * 10] == marking.predict(points).tolist()


@pytest.mark.parametrize("metric", [None, "euclidean", "precomputed"])
def test_a_share_of_outliers(metric, rng):
    x = with_outliers(make_blobs(200, centers=[[0, 0], [9, 0]], random_state=0)[0], "scattered", rng)
    data = cdist(x, x) if metric == "precomputed" else x
    model = FrechetKMeans(2, metric=metric, outliers=0.05, random_state=0).fit(data)
    assert (model.labels_ == -1).sum() == 10
    assert (model.labels_[200:] == -1).all()
    assert np.array_equal(model.predict(data), model.labels_)


def test_a_small_far_cluster_is_found_if_a_centre_is_left():
    x, truth = make_blobs(
        [400, 400, 12], centers=[[0, 0], [12, 0], [60, 0]], cluster_std=[1, 1, 0.2], random_state=0
    )
    assert adjusted_rand_score(truth, FrechetKMeans(3, random_state=0).fit_predict(x)) == 1


def test_real_data(rng):
    x, truth = load_breast_cancer(return_X_y=True)
    points = with_outliers(StandardScaler().fit_transform(x), "scattered", rng)
    assert adjusted_rand_score(truth, FrechetKMeans(2, random_state=0).fit_predict(points)[:569]) > 0.7
    x, truth = load_digits(return_X_y=True)
    model = FrechetKMeans(10, n_init=2, random_state=0).fit(x[::2])
    assert adjusted_rand_score(truth[1::2], model.predict(x[1::2])) > 0.7


def test_weights_are_copies(rng):
    x, counts = rng.normal(size=(120, 8)), rng.integers(4, size=120)
    weighted = FrechetKMeans(3, random_state=0).fit(x, sample_weight=counts)
    repeated = FrechetKMeans(3, random_state=0).fit(x.repeat(counts, axis=0))
    assert np.array_equal(weighted.labels_, repeated.predict(x))


def test_sparse_rows_and_objects():
    x, truth = make_blobs(90, n_features=12, centers=3, random_state=0)
    wide = sparse.hstack([sparse.csr_array(x), sparse.csr_array((90, 20_000))], format="csr")
    model = FrechetKMeans(3, outliers="auto", random_state=0).fit(wide)
    assert adjusted_rand_score(truth, model.predict(1.01 * wide)) == 1
    words = ["a" * n for n in (1, 2, 3, 20, 21, 22)]
    model = FrechetKMeans(2, metric=mm.Fermat(base=lambda a, b: abs(len(a) - len(b)))).fit(words)
    assert sorted(model.cluster_centers_) == [words[1], words[4]]


def test_neighbours_stand_in_for_an_exact_fermat_metric(rng):
    with mm.configure(memory_budget=2**24), pytest.warns(UserWarning, match="n_neighbors=20"):
        model = FrechetKMeans(2, metric=mm.Fermat(1.5), n_init=1).fit(rng.normal(size=(900, 30)))
    assert model.metric_ == mm.Fermat(1.5, n_neighbors=20, connect=True)


@pytest.mark.parametrize("outliers", [-0.1, 1, "some", True, None])
def test_bad_outliers(outliers):
    with pytest.raises(ValueError, match="outliers"):
        FrechetKMeans(2, outliers=outliers).fit([[0], [1], [5]])


def test_precomputed_distances(rng):
    x, new = rng.random((50, 2)), rng.random((9, 2))
    given = FrechetKMeans(3, metric="precomputed", exact=True).fit(cdist(x, x))
    plain = FrechetKMeans(3, metric="euclidean", exact=True).fit(x)
    assert set(given.center_indices_) == set(plain.center_indices_)
    np.testing.assert_allclose(plain.transform(new), cdist(new, plain.cluster_centers_))
    assert given.score(cdist(new, x)) == pytest.approx(plain.score(new))


def test_grid_search_over_metrics():
    x, truth = make_moons(300, noise=0.05, random_state=0)
    grid = {"metric": [mm.Euclidean(), mm.Fermat(6)]}
    search = GridSearchCV(FrechetKMeans(2, random_state=0), grid, scoring="adjusted_rand_score", cv=2).fit(
        x, truth
    )
    assert search.best_params_ == {"metric": mm.Fermat(6)}


def test_aligner_in_a_pipeline(rng):
    x = rng.exponential(size=(150, 2))
    y = 5 * StandardScaler().fit_transform(x)[:, ::-1] + 3
    model = clone(
        make_pipeline(StandardScaler(), GMMDAligner(y[::-1], metric="euclidean", random_state=0))
    ).fit(x)
    np.testing.assert_allclose(model.transform(x), y, atol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(y), x, atol=1e-6)
    assert model.predict(x[:2]).tolist() == [149, 148]
    assert model.score(x) > -1e-5


@pytest.mark.parametrize(("sizes", "dim"), [((1000, 40), 10), ((1000, 25), 10), ((300, 8, 8), 2)])
def test_a_small_far_cluster_gets_a_centre_before_a_blob_is_cut(sizes, dim, rng):
    truth = np.repeat(range(len(sizes)), sizes)
    x = rng.normal(size=(len(truth), dim)) + 30 * truth[:, None] * np.eye(1, dim)
    assert adjusted_rand_score(truth, FrechetKMeans(len(sizes), random_state=0).fit_predict(x)) == 1


def test_outliers_add_nothing_to_the_cost(rng):
    x = rng.normal(size=(100, 2))
    fitted = FrechetKMeans(2, outliers=0.2, random_state=0).fit(x)
    assert fitted.cost_ == pytest.approx(
        np.mean(fitted.transform(x).min(axis=1) ** 2 * (fitted.labels_ >= 0))
    )


def test_rounding_moves_the_density_into_the_copies():
    x, labels = make_moons(3000, noise=0.1, random_state=0)
    assert adjusted_rand_score(labels, FrechetKMeans(2, random_state=0).fit_predict(x.round(1))) > 0.95


def test_a_block_of_zeros_keeps_to_itself():
    labels = np.repeat(range(3), 500)
    x = np.random.default_rng(2).normal(100 * np.eye(3, 5)[labels]) * (labels > 0)[:, None]
    assert adjusted_rand_score(labels, FrechetKMeans(3, random_state=0).fit_predict(x)) == 1


def test_weights_of_any_range_leave_blobs_whole(rng):
    labels = np.repeat(range(3), 100)
    x, weights = rng.normal(30 * np.eye(3, 6)[labels]), np.where(np.arange(300) % 5, 1e-200, 1)
    found = FrechetKMeans(3, random_state=0).fit(x, sample_weight=weights).labels_
    assert adjusted_rand_score(labels, found) == 1
