"""The metrics that measure each pair directly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

import mmspace as mm
from tests import reference

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize("dim", [1, 3, 17, 300])
def test_euclidean(dim, rng):
    x = rng.normal(size=(300, dim)) + 1e6
    x[1], x[2] = x[0], x[0] + 1e-7
    D = Space(x).distances()
    assert_allclose(D, cdist(x, x), rtol=1e-12)
    assert_array_equal(D, D.T)
    assert_allclose(Space(x[:200]).distances_to(x[150:]), D[150:, :200], rtol=1e-12)
    assert Space(x).diameter() == pytest.approx(D.max(), rel=1e-12)


@pytest.mark.parametrize("x", [np.float32([4096, 4097]), [1e9, 1e9 + 1], np.uint8([255, 254]), [True, False]])
def test_no_cancellation(x):
    assert Space(x).distances()[0, 1] == 1


@pytest.mark.parametrize("unit", [1e-300, 2.0**-27, 2.0**27, 1e300])
def test_units(unit, rng):
    x = rng.normal(size=(20, 2))
    assert_allclose(Space(x * unit).distances(), unit * cdist(x, x), rtol=1e-13)
    assert_allclose(Space.from_matrix(unit * cdist(x, x)).distances(), unit * cdist(x, x), rtol=1e-15)
    assert_allclose(Space(x * unit, mm.KernelInduced()).distances(), Space(x, mm.KernelInduced()).distances())


def test_a_distance_beyond_float64_is_an_error():
    X = Space([-1.5e308, 1.5e308])
    with pytest.raises(ValueError, match="do not fit in float64"):
        X.distances()
    assert X.normalized().diameter() == pytest.approx(1)


def test_kernel_induced(rng):
    x, new = rng.normal(size=(150, 2)), rng.normal(size=(9, 2))
    for kernel, formula in (None, reference.multiscale(reference.median(x))), (reference.polynomial,) * 2:
        X = Space(x, mm.KernelInduced(kernel))
        assert_allclose(X.distances(), reference.induced(formula)(x, x), atol=1e-7)
        assert_allclose(X.distances_to(new), reference.induced(formula)(new, x), atol=1e-7)


def test_tiny_kernel_distance():
    assert Space([0, 1e-9], mm.KernelInduced(mm.Gaussian(1))).diameter() == pytest.approx(
        1e-9, rel=1e-12, abs=0
    )


def test_zero_median():
    assert Space([0, 0, 0, 0, 5], mm.KernelInduced(mm.Gaussian())).fitted_metric.kernel.bandwidth == 5


@pytest.mark.parametrize(
    "metric",
    ["cityblock", "cosine", "correlation", "seuclidean", "mahalanobis", lambda u, v: abs(u - v).max()],
)
def test_named_and_callable(metric, rng):
    x = rng.normal(size=(140, 4))
    X, expected = Space(x, metric), squareform(pdist(x, metric))
    assert_allclose(X.distances(), expected, atol=1e-14)
    assert_allclose(X.distances([5, 2], [2, 9]), expected[np.ix_([5, 2], [2, 9])], atol=1e-14)
    assert_allclose(X.distances_to(x[:3]), expected[:3], atol=1e-14)
    assert X.diameter() == pytest.approx(expected.max())


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("correlation", "row 2, which is constant"),
        ("manhatan", "manhatan"),
        ("precomputed", "from_matrix"),
        (mm.Gaussian(), "KernelInduced"),
        (mm.Euclidean, "must be a Metric"),
        (lambda u, v: u @ v, "0 between a point and itself"),
        (lambda u, v: max(u[0] - v[0], 0), "symmetric"),
        (lambda u, v: -abs(u - v).sum(), "not negative"),
    ],
)
def test_bad_metrics(metric, message):
    with pytest.raises(ValueError, match=message):
        Space([[1, 2, 3], [3, 1, 1], [0.1, 0.1, 0.1]], metric)


@pytest.mark.parametrize(
    ("entry", "value", "message"),
    [
        ((70, 3), np.nan, "row 70, column 3 is nan"),
        ((3, 70), np.inf, "row 3, column 70 is inf"),
        (([3, 70], [70, 3]), np.inf, "row 3, column 70 is inf"),
        (([3, 70], [70, 3]), -1, r"negative.*\(3, 70\)"),
        ((70, 3), 5.5, r"symmetric.*\(3, 70\).*5.5"),
        ((9, 9), 1, r"zero diagonal.*\(9, 9\)"),
    ],
)
def test_not_a_distance_matrix(entry, value, message):
    D = reference.cycle(100).astype(float)
    D[entry] = value
    with pytest.raises(ValueError, match=message):
        Space.from_matrix(D)


@pytest.mark.parametrize("D", [np.zeros((2, 3)), np.ones(3), np.zeros((0, 0))])
def test_not_square(D):
    with pytest.raises(ValueError, match="square"):
        Space.from_matrix(D)


def test_rounding_asymmetry_is_mended():
    D = Space.from_matrix([[0, 0.1 + 0.2 + 0.3], [0.3 + 0.2 + 0.1, 1e-17]]).distances()
    assert D[0, 1] == D[1, 0] == pytest.approx(0.6)
    assert D[1, 1] == 0


@pytest.mark.parametrize(
    "form",
    [np.float32, np.uint8, np.asfortranarray, np.ndarray.tolist, lambda D: pd.DataFrame(D).iloc[:, ::-1]],
)
def test_matrix_forms(form):
    X = Space.from_matrix(form(reference.cycle(131)))
    assert_array_equal(X.distances(), reference.cycle(131))
    assert_array_equal(X.points, np.arange(131))
    assert_array_equal(X.distances_to([7, 0]), reference.cycle(131)[[7, 0]])


def test_a_matrix_knows_only_its_own_points():
    X = Space.from_matrix([[0, 2], [2, 0]], points=[10, 20])
    assert_array_equal(X.distances_to([20]), [[2, 0]])
    with pytest.raises(ValueError, match=r"row 1, \[15.\], is not in it"):
        X.distances_to([20, 15])


@pytest.mark.parametrize("n", [1, 2, 40, 1500])
def test_coordinates_of_a_euclidean_matrix_are_exact(n, rng):
    x = rng.normal(size=(n, 3))
    found = Space.from_matrix(cdist(x, x)).coordinates()
    assert found.shape == (n, max(1, min(3, n - 1)))
    assert_allclose(cdist(found, found), cdist(x, x), atol=1e-9)
