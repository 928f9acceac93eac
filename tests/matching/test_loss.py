"""The objective against its formula, and its gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace.matching.models.network import Layout, Network
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.solve import build_objective
from tests import reference as ref

# Each is the library's metric and kernel, then the formulas for both, at a median distance h.
SETTINGS = {
    "default": lambda h: (mm.KernelInduced(), None, ref.induced(ref.multiscale(h)), ref.multiscale(h)),
    "euclidean": lambda h: (None, mm.Gaussian(), cdist, ref.gaussian(h)),
    "mixed": lambda h: (
        mm.KernelInduced(mm.Gaussian(2)),
        mm.Laplace(),
        ref.induced(ref.gaussian(2)),
        ref.laplace(h),
    ),
    "own": lambda h: (mm.KernelInduced(ref.polynomial), None, ref.induced(ref.polynomial), ref.polynomial),
}
CASES = [
    ("default", "default", (37, 2), (21, 3)),
    ("default", "euclidean", (600, 1), (530, 2)),
    ("mixed", "default", (33, 300), (40, 5)),
    ("euclidean", "mixed", (16, 4), (2, 1)),
    ("euclidean", "default", (530, 30), (20, 30)),
    ("own", "euclidean", (25, 2), (30, 2)),
]


def make(case, rng):
    (n, d), (m, e) = case[2:]
    x, y, fx, gy = (rng.normal(0.5, size=shape) for shape in [(n, d), (m, e), (n, e), (m, d)])
    sx, sy = SETTINGS[case[0]](ref.median(x)), SETTINGS[case[1]](ref.median(y))
    X, Y = mm.MetricMeasureSpace(x, sx[0], rng.random(n)), mm.MetricMeasureSpace(y, sy[0], rng.random(m))
    return X, Y, fx, gy, (sx[1], sy[1]), (sx[2], sy[2], sx[3], sy[3])


def parts(terms):
    return [terms.distortion_x, terms.distortion_y, terms.distortion_xy, terms.mmd_x, terms.mmd_y]


@pytest.mark.parametrize("case", CASES)
def test_definition_10(case, rng):
    X, Y, fx, gy, kernels, formulas = make(case, rng)
    loss = mm.gmmd_loss(X, Y, fx, gy, kernel=kernels, penalty=(2, 0.3))
    expected = ref.gmmd_terms(*formulas, X.points, X.weights, Y.points, Y.weights, fx, gy)
    assert_allclose(parts(loss.terms), expected, rtol=1e-9)
    assert loss.value == pytest.approx(expected @ [1, 1, 1, 2, 0.3])


def test_tables(rng):
    X, Y, fx, gy, _, (dx, dy, kx, ky) = make(CASES[0], rng)
    rho_x, rho_y = (lambda a, b: 10 * dx(a, b) ** 2), (lambda a, b: 10 * dy(a, b) ** 2)
    expected = ref.gmmd_terms(rho_x, rho_y, kx, ky, X.points, X.weights, Y.points, Y.weights, fx, gy)
    expected[3:] = 10 * expected[3:] ** 2
    loss = mm.gmmd_loss(X, Y, fx, gy, objective=mm.Tables(0.1))
    assert_allclose(parts(loss.terms), expected)
    assert loss.value == pytest.approx(expected @ [0.1, 0.1, 0.2, 1, 1])


def test_the_published_figures_for_collapsed_maps():
    """Tables 7 and 12 of Zhang et al. give 5.0 and 25.8, for a heart of slightly different outline."""
    x = mm.datasets.heart(1500, 0)
    centre = np.tile(x.mean(axis=0), (len(x), 1))
    terms = mm.gmmd_loss(x, x, centre, centre, objective=mm.Tables()).terms
    assert (terms.mmd_x, terms.distortion) == pytest.approx((5.0, 25.8), rel=0.03)


@pytest.mark.parametrize("objective", [None, mm.Tables()])
@pytest.mark.parametrize("case", CASES)
def test_gradients(case, objective, rng):
    X, Y, fx, gy, kernels, _ = make(case, rng)

    def loss(fx, gy):
        return mm.gmmd_loss(
            X, Y, fx, gy, kernel=kernels, objective=objective, penalty=None if objective else (2, 0.3)
        )

    found, h = loss(fx, gy), 1e-7
    for u, v in (rng.normal(size=fx.shape), 0), (0, rng.normal(size=gy.shape)):
        slope = (loss(fx + h * u, gy + h * v).value - loss(fx - h * u, gy - h * v).value) / (2 * h)
        assert (found.grad_fx * u).sum() + (found.grad_gy * v).sum() == pytest.approx(
            slope, rel=1e-4, abs=1e-7
        )


@pytest.mark.parametrize("case", CASES)
def test_single_precision_agrees(case, rng):
    X, Y, fx, gy, kernels, _ = make(case, rng)
    objective = build_objective(X, Y, None, kernels, None)
    x, y = objective.charts
    rest = X.weights, y.coordinates, Y.weights, y.enter("fx", fx), x.enter("gy", gy)
    single, double = (
        objective.terms_and_gradients(Couples.of(x.coordinates.astype(t), *rest))
        for t in (np.float32, np.float64)
    )
    assert single[0].value == pytest.approx(double[0].value, rel=1e-4)
    for found, expected in zip(single[1:], double[1:]):
        assert found.dtype == np.float32
        assert np.linalg.norm(found - expected) < 5e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("dim", [2, 60])
@pytest.mark.parametrize("kernel", [None, mm.Laplace()])
def test_gradients_are_finite_where_points_coincide(dim, kernel, rng):
    x = rng.normal(size=(6, dim))[[0, 0, 1, 2, 3]]
    assert mm.gmmd_loss(x, x, x, x, kernel=kernel).value < 1e-7
    for images in x, np.tile(x[0], (5, 1)):
        loss = mm.gmmd_loss(x, x, images, images, kernel=kernel)
        assert abs(loss.grad_fx).max() < 100
        assert abs(loss.grad_gy).max() < 100


def test_bad_images():
    with pytest.raises(ValueError, match="fx must have a row for each of 3"):
        mm.gmmd_loss([0, 1, 2], [0, 1], [0, 1], [0, 1])
    with pytest.raises(ValueError, match="no gradient"):
        mm.gmmd_loss(mm.MetricMeasureSpace([0, 1], "cityblock"), [0, 1], [0, 1], [0, 1])


@pytest.mark.parametrize("widths", [(), (5,), (7, 4, 6)])
def test_backpropagation(widths, rng):
    layout = Layout(3, widths, 2)
    network, gradient = (Network(layout, rng.normal(size=layout.size)) for _ in range(2))
    points, delta = rng.normal(size=(9, 3)), rng.normal(size=(2, 9))
    activations = network.buffers(9)
    activations[0][:-1] = points.T
    network.forward(activations)
    network.backward(activations, delta, network.buffers(9), gradient)

    def value(parameters):
        return (Network(layout, parameters)(points) * delta.T).sum()

    slopes = [
        (value(network.parameters + h) - value(network.parameters - h)) / 2e-6
        for h in 1e-6 * np.eye(layout.size)
    ]
    assert_allclose(gradient.parameters, slopes, atol=1e-6)
