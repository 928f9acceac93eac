import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mmspace as mm
from mmspace.kernels import bandwidth, profiles
from tests import reference

KERNELS = [
    (mm.Gaussian, reference.gaussian),
    (mm.Laplace, reference.laplace),
    (mm.MultiscaleGaussian, reference.multiscale),
]


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("kind", [profiles.GAUSSIAN, profiles.MULTISCALE, profiles.LAPLACE])
def test_profiles_keep_relative_accuracy(kind, dtype, rtol):
    s = np.geomspace(1e-20, 1e8, 3000).astype(dtype)
    t = 0.75 * s.astype(float)
    gap, slope = {
        profiles.GAUSSIAN: (-np.expm1(-t / 2), np.exp(-t / 2) / 2),
        profiles.LAPLACE: (-np.expm1(-np.sqrt(t)), np.exp(-np.sqrt(t)) / (2 * np.sqrt(t))),
        profiles.MULTISCALE: np.mean(
            [(-np.expm1(-t / c), np.exp(-t / c) / c) for c in reference.SCALES], axis=0
        ),
    }[kind]
    found = profiles.gap_and_slope(s, profiles.Profile(kind, 0.75))
    assert_allclose(found[0], gap, rtol=rtol)
    assert_allclose(found[1], 0.75 * slope, rtol=100 * rtol, atol=rtol)


@pytest.mark.parametrize(("kernel", "formula"), KERNELS)
@pytest.mark.parametrize("dim", [1, 3, 40])
def test_kernels_and_weighted_mmd(kernel, formula, dim, rng):
    x, y = rng.normal(size=(700, dim)), rng.normal(0.3, size=(210, dim))
    a, b = rng.random(700), rng.random(210)
    k = formula(reference.median(np.vstack([x, y])))
    assert_allclose(kernel()(x, y), k(x, y), atol=1e-13)
    expected = reference.mmd(k, x, a / a.sum(), y, b / b.sum())
    assert mm.mmd(x, y, kernel(), x_weights=a, y_weights=b) == pytest.approx(expected, rel=1e-10)
    spaces = mm.MetricMeasureSpace(x, weights=a), mm.MetricMeasureSpace(y, weights=b)
    assert mm.mmd(*spaces, kernel()) == pytest.approx(expected, rel=1e-10)


def test_a_function_is_a_kernel(rng):
    x, y = rng.normal(size=(150, 2)), rng.normal(size=(90, 2))
    expected = reference.mmd(reference.polynomial, x, np.full(150, 1 / 150), y, np.full(90, 1 / 90))
    assert mm.mmd(x, y, reference.polynomial) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, y: abs(x - y.T), "positive definite"),
        (lambda x, y: 1.0, r"\(n, m\) matrix"),
        (lambda x, y: np.full((len(x), len(y)), np.nan), "finite"),
        (mm.Gaussian, "must be a Kernel"),
        ("rbf", "must be a Kernel"),
    ],
)
def test_bad_kernels(kernel, message):
    with pytest.raises(ValueError, match=message):
        mm.mmd([0, 1], [5], kernel)


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "1"])
def test_bad_bandwidths(value):
    with pytest.raises(ValueError, match="bandwidth"):
        mm.Gaussian(value)


def test_mmd_of_one_measure_is_zero():
    assert mm.mmd([0, 1], [1, 0]) == 0
    assert mm.mmd([0, 0, 1, 1], [1, 0, 7], y_weights=[3, 3, 0]) == 0


def test_mmd_ignores_units_offsets_and_column_order(rng):
    x, y = rng.integers(100, size=(2, 60, 2))
    expected = mm.mmd(x, y)
    for change in (lambda z: z * 1e-200, lambda z: z * 1e200, lambda z: z + 1e9, np.uint8):
        assert mm.mmd(change(x), change(y)) == pytest.approx(expected, rel=1e-12)
    assert (
        mm.mmd(pd.DataFrame(x, columns=["a", "b"]), pd.DataFrame(y[:, ::-1], columns=["b", "a"])) == expected
    )


def test_mmd_streams(rng):
    x, y = rng.normal(size=(2, 6000, 2))
    mm.mmd(x[:9], y[:9])
    tracemalloc.start()
    with mm.configure(n_threads=2):
        mm.mmd(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 5


@pytest.mark.parametrize("n", [2, 3, 50, 1001])
def test_median_is_exact(n, rng):
    x = rng.normal(size=(n, 3))
    assert mm.Gaussian().fit(np.vstack([x, x[:1]])).bandwidth == pytest.approx(reference.median(x), rel=1e-14)


def test_median_survives_a_wrong_bracket(rng, monkeypatch):
    x = rng.normal(size=(40, 3))
    monkeypatch.setattr(bandwidth, "_bracket", lambda points: (0, 1e-9))
    assert bandwidth.median_distance(x) == pytest.approx(reference.median(x))


def test_median_of_many_points_is_close_and_invariant(rng):
    x = rng.normal(size=(20_000, 2))
    found = bandwidth.median_distance(x)
    assert found == pytest.approx(2 * np.sqrt(np.log(2)), rel=0.01)
    assert bandwidth.median_distance(
        rng.permutation(x) @ mm.datasets.random_isometry(2, 3, rng)
    ) == pytest.approx(found)
