import numpy as np
import ot
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace.clustering.barycenters import atoms, lloyd, solve
from mmspace.metrics import wasserstein

Space = mm.MetricMeasureSpace


def masses(rng, n, size):
    rows = rng.integers(4, size=(n, size)) * (rng.random((n, size)) < 0.5)
    rows[np.arange(n), rng.integers(size, size=n)] += 1
    return rows


def by_pot(rows, others, D, p):
    return np.array([[ot.emd2(a / a.sum(), b / b.sum(), D**p) for b in others] for a in rows]) ** (1 / p)


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("table", [2**25, 40])
@pytest.mark.parametrize(("dim", "metric"), [(1, None), (2, None), (2, mm.Fermat(2))])
def test_against_pot(rng, monkeypatch, p, table, dim, metric):
    monkeypatch.setattr(wasserstein, "_TABLE", table)
    ground, rows, new = Space(rng.random((25, dim)), metric), masses(rng, 9, 25), masses(rng, 3, 25)
    for form in np.array, sparse.coo_matrix:
        X = Space(form(rows), mm.Wasserstein(ground, p))
        np.testing.assert_allclose(
            X.distances([4, 1], [1, 7]), by_pot(rows[[4, 1]], rows[[1, 7]], ground.distances(), p), atol=1e-9
        )
        np.testing.assert_allclose(X.distances(), by_pot(rows, rows, ground.distances(), p), atol=1e-9)
        np.testing.assert_allclose(X.distances_to(form(new)), by_pot(new, rows, ground.distances(), p))


@pytest.mark.parametrize("p", [1, 2, 40])
@pytest.mark.parametrize("scale", [1e-16, 1, 1e100])
def test_small_costs_beside_large_ones(rng, scale, p):
    x, y = np.sort(rng.random((2, 20))) * 1e-12
    ground = Space(scale * np.c_[np.r_[x, y, 1], np.zeros(41)])
    rows = np.c_[np.eye(2).repeat(20, axis=1), [1, 1]]
    expected = 1e-12 * scale * ((abs(x - y) * 1e12) ** p).sum() ** (1 / p) / 21 ** (1 / p)
    assert Space(rows, mm.Wasserstein(ground, p)).distances()[0, 1] == pytest.approx(
        expected, rel=1e-9, abs=0
    )


def test_debiased_sinkhorn(rng):
    ground, rows = Space(rng.random((12, 2))), rng.dirichlet(np.ones(12), 3)
    C = ground.distances() ** 2

    def cost(a, b):
        T = ot.sinkhorn(a, b, C, 0.05, numItermax=10**5, stopThr=1e-12)
        return (T * C).sum() + 0.05 * (T * np.log(T / np.outer(a, b))).sum()

    expected = [[cost(a, b) - (cost(a, a) + cost(b, b)) / 2 for b in rows] for a in rows]
    np.testing.assert_allclose(
        Space(rows, mm.Wasserstein(ground, regularization=0.05)).distances() ** 2, expected, atol=1e-9
    )
    np.testing.assert_allclose(
        Space(rows, mm.Wasserstein(ground, regularization=1e-14)).distances(),
        by_pot(rows, rows, C**0.5, 2),
        atol=1e-6,
    )


@pytest.mark.parametrize("metric", [mm.Euclidean(), mm.KernelInduced(mm.Gaussian(3.0))])
def test_debiased_sinkhorn_from_a_new_sample_is_as_if_the_ground_held_it(metric):
    held = Space(
        [[1, 1, 0, 0], [0, 0, 1, 1]], mm.Wasserstein(Space([0, 10, 4.9, 5.1], metric), regularization=1)
    )
    X = Space([[1, 1]], mm.Wasserstein(Space([0, 10], metric), regularization=1))
    assert X.distances_to([[[4.9], [5.1]]])[0, 0] == pytest.approx(held.distances()[0, 1])


def test_debiased_sinkhorn_moves_a_new_sample_onto_other_grounds():
    X = Space([[1, 1], [1, 0]], mm.Wasserstein(Space([0, 10], "cityblock"), regularization=1))
    np.testing.assert_allclose(X.distances_to([[[4.9], [5.1]]]), X.distances([0]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, -1]], "row 0, column 1"), ([[1, 0], [0, 0]], "row 1 has no mass"), ([[1, 2, 3]], "2 points")],
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_bad_masses(rows, message, form):
    with pytest.raises(ValueError, match=message):
        Space(form(rows), mm.Wasserstein(Space([0, 1])))


def test_samples_and_their_quantisation(rng):
    samples = [rng.normal(s, 1, (30 + s, 2)) for s in range(6)]
    X, new = Space.from_samples(samples, "euclidean"), rng.normal(size=(7, 2))
    expected = np.sqrt([[ot.emd2([], [], cdist(a, b) ** 2) for b in samples] for a in [*samples, new]])
    np.testing.assert_allclose(np.vstack([X.distances(), X.distances_to([new])]), expected, atol=1e-9)
    with pytest.raises(ValueError, match="list of samples"):
        X.distances_to(new)
    Q = Space.from_samples([pd.DataFrame(s, columns=["a", "b"]) for s in samples], "euclidean", n_support=40)
    assert len(Q.metric.ground) == 40
    assert 0 < abs(Q.distances() - X.distances()).max() <= 2 * Q.metric.quantization_error < 1
    np.testing.assert_allclose(
        Q.distances_to([pd.DataFrame(s[:, ::-1], columns=["b", "a"]) for s in samples]),
        Q.distances(),
        atol=1e-9,
    )


def test_a_matching_of_samples_is_saved(rng):
    X = Space.from_samples([rng.normal(s, 1, (8, 2)) for s in range(7)], n_support=20)
    m = mm.gmmd(X, Space(np.arange(7)), rng=0)
    m.save("m.npz")
    new = [rng.normal(2, 1, (5, 2))]
    np.testing.assert_array_equal(mm.load_matching("m.npz").f(new), m.f(new))


@pytest.mark.parametrize("seed", range(5))
def test_one_barycentre_solves_the_linear_program(seed):
    rng, p = np.random.default_rng(seed), 1 + seed % 2
    ground, rows = Space(rng.random((9, 2))), masses(rng, 5, 9)
    X = Space(rows, mm.Wasserstein(ground, p), rng.random(5))
    best = ot.lp.barycenter((rows.T / rows.sum(axis=1)), ground.distances() ** p, X.weights)
    b = mm.wasserstein_kmeans(X, 1)
    assert b.is_exact
    assert b.cost == pytest.approx((by_pot([abs(best)], rows, ground.distances(), p) ** p @ X.weights).item())


@pytest.mark.parametrize(
    "limits",
    [
        [],
        [(solve, "_MOST_LINEAR", 0)],
        [(solve, "_MOST_LINEAR", 0), (lloyd, "_MOST_PROXIMAL", 0)],
        [(solve, "_MOST_LINEAR", 0), (atoms, "MOST_DISTANCES", 100)],
    ],
)
def test_the_cost_is_exact_and_never_rises(rng, monkeypatch, limits):
    for limit in limits:
        monkeypatch.setattr(*limit)
    samples = [rng.normal(3 * (s % 3), 1, (8, 2)) for s in range(18)]
    X = Space.from_samples(samples, weights=rng.integers(4, size=18)).scaled(3)
    b = mm.wasserstein_kmeans(X, 3, rng=0)
    table = by_pot(X.points.toarray(), b.barycenters, 3 * X.metric.ground.distances(), 2) ** 2
    assert b.cost == pytest.approx(X.weights @ table.min(axis=1))
    assert b.cost < mm.kmeans(X, 3).cost
    assert (np.diff(b.history) <= 1e-12).all()
    assert (
        b.labels.tolist()
        == table.argmin(axis=1).tolist()
        == b.predict(samples).tolist()
        == b.predict(X.points).tolist()
    )


def test_fewer_measures_than_clusters():
    b = mm.wasserstein_kmeans(Space([[1, 0], [2, 0], [1, 1]], mm.Wasserstein(Space([0, 1]))), 3)
    assert (b.cost, b.is_exact, b.labels.tolist()) == (0, True, [0, 0, 1])
