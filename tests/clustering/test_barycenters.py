import itertools

import numpy as np
import ot
import pytest

import mmspace as mm
from mmspace.clustering.barycenters import solve

Space = mm.MetricMeasureSpace


def measures(rng, n=5, size=7, p=2, **options):
    return Space(
        rng.dirichlet(np.ones(size) / 2, n),
        mm.Wasserstein(Space(rng.random((size, 2))), p, **options),
        rng.random(n),
    )


def cluster_cost(X, members):
    """The least cost of one barycentre, by POT."""
    rows, weights = X.points[members], X.weights[members]
    C = X.metric.ground.distances() ** X.metric.p
    center = abs(ot.lp.barycenter(rows.T, C, weights / weights.sum()))
    return sum(w * ot.emd2(center / center.sum(), row, C) for w, row in zip(weights, rows))


@pytest.mark.parametrize("p", [1, 2])
def test_exact_finds_the_best_partition(rng, p):
    X = measures(rng, p=p)
    sides = (np.array([True, *rest]) for rest in itertools.product([False, True], repeat=4) if not all(rest))
    least = min(cluster_cost(X, side) + cluster_cost(X, ~side) for side in sides)
    b = mm.wasserstein_kmeans(X, 2, exact=True, max_iter=1, rng=0)
    assert (b.is_exact, b.cost, b.lower) == (True, pytest.approx(least), pytest.approx(least))
    assert (np.diff(b.history) <= 1e-12).all()


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("p", [2, 40, 300])
def test_the_barycentres_of_point_masses_are_medoids(rng, k, p):
    ground = Space(np.r_[rng.random(11) * 2, 6])
    X = Space(np.eye(12)[7:], mm.Wasserstein(ground, p), 10.0 ** -rng.integers(0, 6, 5))
    table = ground.distances()[:, 7:] ** p
    least = min(table[list(S)].min(axis=0) @ X.weights for S in itertools.combinations(range(12), k))
    b = mm.wasserstein_kmeans(X, k, exact=True, max_iter=1, rng=0)
    assert (b.is_exact, b.cost) == (True, pytest.approx(least, rel=1e-6, abs=0))


def test_linear_programs_centre_each_cluster_but_prove_nothing(rng, monkeypatch):
    monkeypatch.setattr(solve, "_MOST_LINEAR", 0)
    X = measures(rng, 12)
    b = mm.wasserstein_kmeans(X, 2, linear_programs=True, rng=0)
    assert (b.is_exact, b.lower) == (False, 0)
    assert b.cost == pytest.approx(sum(cluster_cost(X, b.labels == m) for m in range(2)))
    with pytest.raises(ValueError, match="up to 10 measures"):
        mm.wasserstein_kmeans(X, 2, exact=True)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"linear_programs": True}])
@pytest.mark.parametrize("k", [1, 2])
def test_out_of_time_the_cost_is_still_true(rng, k, options):
    X = measures(rng)
    with pytest.warns(mm.ConvergenceWarning, match="time_limit=0"):
        b = mm.wasserstein_kmeans(X, k, time_limit=0, rng=0, **options)
    C = X.metric.ground.distances() ** 2
    costs = [min(ot.emd2(center, row, C) for center in b.barycenters) for row in X.points]
    assert (b.is_exact, b.converged, b.cost) == (False, False, pytest.approx(X.weights @ costs))


def test_barycentres_on_a_line_predict_themselves(rng):
    X = Space.from_samples([rng.normal(9 * (s % 2), 1, 5) for s in range(6)])
    b = mm.wasserstein_kmeans(X, 2, rng=0)
    assert b.predict(b.barycenters).tolist() == [0, 1]


def test_predict_ignores_the_regularization_as_the_labels_do(rng):
    X = measures(rng, 40, regularization=0.5)
    b = mm.wasserstein_kmeans(X, 4, n_init=1, rng=0)
    np.testing.assert_array_equal(b.predict(X.points), b.labels)
