"""Closed forms D1 to D11 of docs/papers.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import erfi, gamma, gammaln, iv

import mmspace as mm
from mmspace import datasets, studies
from mmspace.testing import spaces
from tests import reference
from tests.laws.test_gromov_laws import W, powers

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize("alpha", [2, 3])
def test_d1_fermat_on_a_line_and_a_lattice(rng, alpha):
    x = np.sort(rng.random(50))
    assert Space(x, mm.Fermat(alpha)).diameter() == pytest.approx((np.diff(x) ** alpha).sum())
    study = studies.convergence(
        lambda n, rng: Space(rng.random(n), mm.Fermat(alpha)).diameter(), [40], 300, confidence=0.999, rng=0
    )
    assert study.low[0] < 39 * gamma(1 + alpha) * np.exp(gammaln(41) - gammaln(41 + alpha)) < study.high[0]
    grid = 0.1 * np.indices((5, 5)).reshape(2, -1).T
    np.testing.assert_allclose(
        Space(grid, mm.Fermat(alpha)).distances(), 0.1 ** (alpha - 1) * Space(grid, "cityblock").distances()
    )


def test_d2_population_fermat_of_a_gaussian():
    b, X = 0.3, datasets.interval(4001, length=16, density=lambda x: stats.norm.pdf(x[:, 0] - 8), alpha=1.3)
    y, row = X.points[:, 0] - 8, X.distances([2000])[0]
    np.testing.assert_allclose(
        row,
        (2 * np.pi) ** (b / 2) * np.sqrt(np.pi / (2 * b)) * erfi(abs(y) * np.sqrt(b / 2)),
        rtol=1e-4,
        atol=1e-12,
    )
    assert X.weights @ row == pytest.approx(
        (2 * np.pi) ** (b / 2) * np.sqrt(2 / np.pi) * np.arctanh(b**0.5) / b**0.5, rel=1e-4
    )
    assert mm.frechet_means(X, p=1).tolist() == [2000]


@pytest.mark.parametrize("p", [1, 2, 3])
def test_d3_uniform_interval_circle_and_cycle(p):
    c = mm.kmeans(datasets.interval(303, length=6), 3, p=p, exact=True)
    np.testing.assert_allclose(c.X.points[c.centers, 0], [1, 3, 5])
    assert c.cost == pytest.approx(1 / (p + 1), rel=1e-3)
    assert mm.kmeans(datasets.circle(300), 3, p=p).cost == pytest.approx((np.pi / 3) ** p / (p + 1), rel=1e-3)
    assert mm.kmeans(Space.from_matrix(reference.cycle(2 * (p + 4))), 2).cost == pytest.approx(
        ((p + 4) ** 2 + (-1 if p % 2 else 2)) / 12
    )


def test_d4_spheres():
    X = datasets.sphere(3000)
    assert (mm.kmeans(X, 1, p=1).cost, mm.kmeans(X, 1).cost) == pytest.approx(
        (np.pi / 2, (np.pi**2 - 4) / 2), rel=1e-3
    )
    points = np.vstack([np.c_[datasets.circle(40).points, np.zeros(40)], [[0, 0, 1], [0, 0, -1]]])
    equator = Space(points, mm.Spherical(), [1] * 40 + [0, 0])
    assert (mm.frechet_means(equator).tolist(), mm.kmeans(equator, 1).cost) == (
        [40, 41],
        pytest.approx(np.pi**2 / 4),
    )
    poles = equator.with_weights([0] * 40 + [1, 1])
    assert (len(mm.frechet_means(poles)), len(mm.frechet_means(poles, p=1))) == (40, 42)


@pytest.mark.parametrize("p", [1, 2])
def test_d5_percolation_with_constant_times(p):
    ball = mm.percolation_ball(80, passage_times=2)
    assert len(ball) == 2 * 39**2 + 2 * 39 + 1
    assert ball.points[mm.frechet_means(ball, p)].tolist() == [[0, 0]]
    assert mm.kmeans(ball, 1, p=p).cost == pytest.approx(2 / (2 + p), rel=0.03)


def test_d6_wasserstein_barycentres():
    rows = [np.bincount(sample, minlength=11) for sample in ([0, 2, 6], [4, 4, 10])]
    b = mm.wasserstein_kmeans(Space(rows, mm.Wasserstein(Space(range(11)))), 1)
    assert (np.flatnonzero(b.barycenters[0]).tolist(), b.cost) == ([2, 3, 8], pytest.approx(3))
    two = Space([0, 5])
    assert W(two, [0.1, 0.9], [0.5, 0.5], 3) == pytest.approx(5 * 0.4 ** (1 / 3))
    b = mm.wasserstein_kmeans(Space([[u, 1 - u] for u in (0, 0.1, 0.8)], mm.Wasserstein(two)), 1)
    assert b.barycenters[0, 0] == pytest.approx(0.1)


def test_d7_diffusion_on_a_polygon(rng):
    x, mu = datasets.circle(60).points, iv(1, 4) / iv(0, 4)
    np.testing.assert_allclose(
        Space(x, mm.Diffusion(2, 3, 0.5)).distances(), 2**0.5 * mu**2 * Space(x).distances(), atol=1e-9
    )
    np.testing.assert_allclose(
        Space(rng.random((6, 3)), mm.Diffusion(0, 6, 0.3)).distances(), 12**0.5 * (1 - np.eye(6))
    )


@pytest.mark.parametrize("q", [1, 3])
def test_d8_zador(q):
    centres = mm.quantize(datasets.interval(1000, density=lambda x: x[:, 0] ** q), 40, rng=0).space.points
    assert centres.mean() == pytest.approx((q + 3) / (q + 6), abs=0.015)


def size(X, p):
    return (X.weights @ X.distances() ** p @ X.weights) ** (1 / p)


@given(spaces(), st.sampled_from([0.3, 2]), powers)
def test_d9_rescaling(X, c, p):
    Y = X.scaled(c)
    assert mm.gromov_hausdorff(X, Y, exact=True).upper == pytest.approx(abs(1 - c) * X.diameter() / 2)
    values = [
        solver(X, Y, p, exact=True).value for solver in (mm.gromov_wasserstein, mm.gromov_monge, mm.bgm)
    ]
    assert values == pytest.approx(abs(1 - c) * size(X, p) * np.array([1, 1, 3]))


@given(spaces("euclidean"), powers)
def test_d10_against_one_point(X, p):
    point, kernel = Space([0]), mm.Laplace(1)
    assert mm.gromov_hausdorff(X, point).upper == pytest.approx(X.diameter() / 2)
    assert mm.gromov_wasserstein(X, point, p).value == pytest.approx(size(X, p))
    assert mm.bgm(X, point, p).value == (np.inf if len(X) > 1 else 0)
    options = [
        mm.kmeans_cost(X, [i], p) ** (1 / p) + 0.7 * mm.mmd(X.points[[i]], X, kernel) for i in range(len(X))
    ]
    assert mm.ubgm(X, point, p, penalty=0.7, kernel=kernel).value == pytest.approx(size(X, p) + min(options))
    assert mm.ubgm(X, point, p, penalty=0).g[0] in mm.frechet_means(X, p)


@pytest.mark.parametrize("kernel", [mm.Gaussian(2), mm.Laplace(2), mm.MultiscaleGaussian(2)])
def test_d11_mmd_between_diracs(kernel):
    assert (
        mm.mmd([0], [3], kernel)
        == pytest.approx(np.sqrt(2 - 2 * kernel([0], [3]).item()))
        == Space([0, 3], mm.KernelInduced(kernel)).diameter()
    )
