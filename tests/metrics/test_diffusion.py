import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.special import iv

import mmspace as mm
from tests import reference as ref

Space = mm.MetricMeasureSpace


def test_against_matrix_powers(rng):
    x = rng.normal(size=(30, 2))[[*range(30), 0, 0, 5]]
    eta = ref.gaussian(0.7)(x, x)
    d = eta.sum(axis=1)
    S, P = (np.linalg.matrix_power(M, 2) for M in (eta / np.sqrt(np.outer(d, d)), eta / d[:, None]))
    for normalization, rows in ("symmetric", np.sqrt(33) * S), ("random_walk", P / np.sqrt(d / d.sum())):
        assert_allclose(
            Space(x, mm.Diffusion(2, 33, 0.7, normalization)).distances(), cdist(rows, rows), atol=1e-12
        )


def test_separated_clusters():
    for count in None, 4:
        assert_allclose(
            Space([0, 1, 100, 101], mm.Diffusion(1, count, 1)).distances()[0, 1:3],
            [0.692734, 2.059112],
            atol=1e-6,
        )


def test_zero_median():
    assert Space([0, 0, 0, 0, 5], mm.Diffusion()).fitted_metric.bandwidth == 5


@pytest.mark.parametrize("n", [4, 1500])
def test_a_repeated_eigenvalue_is_kept_whole(n, rng):
    x = rng.permutation(mm.datasets.circle(n).points)
    X = Space(x, mm.Diffusion(3, 2, 0.5))
    mu = iv(1, 4) / iv(0, 4) if n > 4 else np.tanh(2)
    assert_allclose(X.distances([0]), np.sqrt(2) * mu**3 * cdist(x[:1], x), atol=1e-7)


def test_eigenmaps_with_every_component(rng):
    assert_allclose(pdist(Space(rng.random((9, 2)), mm.Diffusion(0, 9, 0.3)).coordinates()), np.sqrt(2 * 9))


@pytest.mark.parametrize("budget", [2**30, 2**23])
@pytest.mark.parametrize(
    ("shape", "sigma", "count"),
    [("sheet", 0.03, 8), ("sheet", 1.5, 6), ("clumps", 0.3, 6), ("curve", 0.002, 4), ("wide", 3, 5)],
)
def test_the_iterative_solver(shape, sigma, count, budget, rng):
    x = {
        "sheet": rng.random((1100, 2)) * [1, 1.7],
        "clumps": rng.random((1100, 2)) + 50 * rng.integers(5, size=(1100, 1)),
        "curve": np.linspace(0, 1, 1100)[:, None] ** 1.2,
        "wide": rng.normal(size=(1100, 20)) * np.linspace(0.2, 2, 20),
    }[shape]
    with mm.configure(memory_budget=budget):
        found = Space(x, mm.Diffusion(1, count, sigma)).distances(range(20))
    expected = ref.diffusion(ref.gaussian(sigma)(x, x), 1, count)
    assert_allclose(found, cdist(expected[:20], expected), atol=1e-6)


@pytest.mark.parametrize("normalization", ["symmetric", "random_walk"])
def test_new_points_extend_the_sample_continuously(normalization, rng):
    x = rng.random((80, 2))[[*range(80), 1]]
    X = Space(x, mm.Diffusion(0.5, 6, 0.2, normalization))
    assert_allclose(X.distances_to(x + 1e-9), X.distances(), atol=1e-6)
    assert np.isfinite(X.distances_to([[1e3, 1e3]])).all()


def test_any_kernel_or_base(rng):
    x = rng.random((40, 2))
    for options, eta in [
        ({"kernel": mm.Laplace(0.4)}, ref.laplace(0.4)(x, x)),
        ({"kernel": ref.polynomial}, ref.polynomial(x, x)),
        ({"base": "cityblock", "bandwidth": 0.3}, np.exp(-(cdist(x, x, "cityblock") ** 2) / 0.18)),
    ]:
        X = Space(x, mm.Diffusion(1, 4, **options))
        assert_allclose(pdist(X.coordinates()), pdist(ref.diffusion(eta, 1, 4)), atol=1e-10)
        assert_allclose(X.distances_to(x[:3] + 1e-10), X.distances(range(3)), atol=1e-6)


def test_kernels_that_are_no_good():
    with pytest.raises(ValueError, match="not positive definite"):
        Space([0, 1], mm.Diffusion(0.5, 2, kernel=lambda x, y: 1 + 2 * abs(x - y.T))).distances()
    with pytest.raises(ValueError, match="negative"):
        Space([-1, 1], mm.Diffusion(kernel=lambda x, y: x @ y.T)).distances()


def test_the_default_follows_a_swiss_roll():
    roll = mm.datasets.swiss_roll(2000, 0)
    assert (
        abs(np.corrcoef(Space(roll.points, mm.Diffusion()).coordinates()[:, 1], roll.flat[:, 0])[0, 1]) > 0.95
    )


@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", "unit"])
def test_whole_masses_are_copies(normalization, rng):
    x, counts = rng.random((20, 2)), rng.integers(4, size=20)
    copies = Space(x.repeat(counts, axis=0), mm.Diffusion(2, 5, 0.3, normalization))
    measure = Space(x, mm.Diffusion(2, 5, 0.3, normalization, masses=counts))
    assert 0 in counts
    assert_allclose(measure.distances(cols=np.arange(20).repeat(counts)), copies.distances_to(x), atol=1e-9)


def test_the_population_distance_of_a_gaussian():
    """Under N(0, 1), the random walk of equation 3.6 is autoregressive, and its eigenfunctions are Hermite's."""
    x = np.linspace(-12, 12, 401)
    X = Space(x, mm.Diffusion(3, 2, 1.0, "random_walk", masses=np.exp(-(x**2) / 2)))
    # A step takes x to N(x / 2, 1 / 2), whose stationary variance is 2 / 3.
    assert_allclose(
        X.distances([200], range(100, 300))[0], 0.5**3 * abs(x[100:300]) / np.sqrt(2 / 3), atol=1e-6
    )


@pytest.mark.parametrize("parts", [1, 3])
def test_the_neighbour_kernel_is_as_documented(parts, rng):
    x = rng.normal(size=(1000, 6)) * np.linspace(1, 2, 6) + 100 * rng.integers(parts, size=(1000, 1))
    D, eta = cdist(x, x), np.zeros((1000, 1000))
    near = np.argsort(D)[:, 1:16]
    d = np.take_along_axis(D, near, axis=1)
    tied = np.isclose(d[:, :, None], d[:, None], rtol=1e-5, atol=0)
    nearer = tied.argmax(axis=2)
    shares = np.clip((12 - nearer) / tied.sum(axis=2), 0, 1)
    np.put_along_axis(eta, near, np.exp(-((d / (1.5 * d[:, 4:5])) ** 2)) * shares / (nearer + 3), axis=1)
    eta += eta.T + np.diag((eta + eta.T).sum(axis=1))
    X = Space(x, mm.Diffusion(4, 6, normalization="random_walk", n_neighbors=12))
    assert_allclose(pdist(X.coordinates()), pdist(ref.diffusion(eta, 4, 6, walk=True)), atol=1e-3)
    assert_allclose(X.distances_to(x[:5] + 1e-9), X.distances(range(5)), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"masses": [1, 0]},
        {"masses": [1, 2, 3]},
        {"masses": [1, -2], "bandwidth": 1},
        {"masses": [1, 2, 3], "bandwidth": 1},
        {"n_neighbors": 5, "bandwidth": 1},
        {"n_clusters": 0},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Space([0, 1], mm.Diffusion(**options))
