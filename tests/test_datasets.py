import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import erfi

import mmspace as mm
from mmspace import datasets
from tests import reference as ref

Space = mm.MetricMeasureSpace


def test_closed_forms():
    assert_allclose(datasets.interval(4, length=2).distances([0]), [[0, 0.5, 1, 1.5]])
    assert_allclose(datasets.circle(9).distances(), ref.cycle(9) * 2 * np.pi / 9)
    assert_allclose(
        datasets.flat_torus(5, period=5).distances(),
        np.hypot(ref.cycle(5)[:, None, :, None], ref.cycle(5)[:, None]).reshape(25, 25),
    )
    assert (datasets.sphere(2000).distances([7]) ** 2).mean() == pytest.approx((np.pi**2 - 4) / 2, rel=1e-3)


def test_population_fermat_of_a_gaussian():
    y, b = np.array([0, 0.3, 1, 2.5]), 0.5
    metric = mm.PopulationFermat(mm.Interval(16), lambda x: np.exp(-((x - 8) ** 2) / 2), alpha=1 + b)
    expected = (2 * np.pi) ** (b / 2) * np.sqrt(np.pi / (2 * b)) * erfi(y * np.sqrt(b / 2))
    assert_allclose(Space(8 + y, metric).distances([0])[0], expected, rtol=1e-8)


def test_population_fermat_on_the_circle_goes_the_dense_way_round():
    X = datasets.circle(4, density=lambda p: 1 + 0.6 * p[:, 0], alpha=2)
    assert_allclose(X.weights, [0.4, 0.25, 0.1, 0.25])
    assert X.distances()[1, 3] == pytest.approx(2 * np.pi * 2 * np.arccos(0.6) / 0.8)


def test_population_fermat_on_surfaces(rng):
    # A Mobius map pulls the round metric back to a conformal one, whose distances are those of the images.
    def moved(p):
        z = 2 * (p[:, 0] + 1j * p[:, 1]) / (1 - p[:, 2])
        return np.c_[2 * z.real, 2 * z.imag, abs(z) ** 2 - 1]

    def stretch(p):
        return 4 / (5 + 3 * p[:, 2])

    x = datasets.uniform_sphere(30, rng)
    X = Space(x[:25], mm.PopulationFermat(mm.Spherical(), lambda p: 1 / stretch(p), alpha=3))
    expected = Space(moved(x), mm.Spherical(directions=True)).distances()[:, :25] * 5 * np.pi
    assert_allclose(X.distances(), expected[:25], rtol=5e-3)
    assert_allclose(X.distances_to(x), expected, rtol=5e-3)
    flat = datasets.flat_torus(6, period=2, density=lambda p: 7.0, alpha=3)
    assert_allclose(flat.distances(), 4 * datasets.flat_torus(6, period=2).distances(), rtol=5e-3)


def test_the_swiss_roll_is_isometric_to_its_sheet():
    points, flat = datasets.swiss_roll(3000, 0)
    order = np.argsort(flat[:, 0])
    assert_allclose(
        np.linalg.norm(np.diff(points[order][:, [0, 2]], axis=0), axis=1), np.diff(flat[order, 0]), rtol=1e-3
    )


def test_the_nonuniform_circle_has_its_density():
    angles = np.arctan2(*datasets.nonuniform_circle(100_000, 0, amplitude=0.8, n_modes=3).T[::-1])
    assert_allclose([np.cos(k * angles).mean() for k in (1, 3, 6)], [0, 0.4, 0], atol=0.01)


@pytest.mark.parametrize("alpha", [1, 1.5, 3])
def test_the_gaussian_line_integrates_its_density(alpha):
    X = datasets.gaussian_line(5, alpha=alpha, reach=2.5)
    lengths = [integrate.quad(lambda x: stats.norm.pdf(x) ** (1 - alpha), -3, y)[0] for y in range(-2, 3)]
    assert_allclose(X.distances_to([-3])[0], lengths)
    assert_allclose(X.distances([0])[0], np.subtract(lengths, lengths[0]))
    with pytest.raises(ValueError, match="too large"):
        datasets.gaussian_line(5, alpha=alpha + 1, reach=100)


def test_the_gaussian_has_a_first_moment_only_below_alpha_2():
    def moment(alpha, reach):
        X = datasets.gaussian_line(4001, alpha=alpha, reach=reach)
        return X.distances([2000])[0] @ X.weights

    expected = (2 * np.pi) ** 0.25 * np.sqrt(2 / np.pi) * np.arctanh(0.5**0.5) / 0.5**0.5
    assert moment(1.5, 8) == pytest.approx(expected, rel=1e-4)
    # At alpha = 2 the integrand falls as 1 / |x|, on each side.
    assert moment(2, 24) - moment(2, 12) == pytest.approx(2 * np.log(2), rel=0.01)
