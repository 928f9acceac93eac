import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_circles, make_moons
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
