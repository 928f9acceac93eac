"""The value of large matchings: from tables, and estimated."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mmspace as mm
from mmspace.kernels.profiles import frequencies
from mmspace.matching import result
from mmspace.matching.objective import pairs
from mmspace.matching.solve import build_objective
from tests import reference as ref
from tests.matching.test_loss import CASES, make, parts

Space = mm.MetricMeasureSpace


def terms_of(X, Y, fx, gy, kernel=None, tables=None):
    objective = build_objective(X, Y, None, kernel, tables)
    x, y = objective.charts
    measures = x.coordinates, x.space.weights, y.coordinates, y.space.weights
    return objective.terms(objective.true_couples(*measures, y.enter("fx", fx), x.enter("gy", gy)))


@pytest.mark.parametrize("case", [CASES[1], ("mixed", "euclidean", (33, 7), (40, 4))])
def test_tabulated_terms_are_those_of_the_formulas(monkeypatch, rng, case):
    monkeypatch.setattr(pairs, "TABULATED_FROM", 0)
    X, Y, fx, gy, kernels, formulas = make(case, rng)
    expected = ref.gmmd_terms(*formulas, X.points, X.weights, Y.points, Y.weights, fx, gy)
    assert_allclose(parts(terms_of(X, Y, fx, gy, kernels)), expected, rtol=1e-6)


@pytest.mark.parametrize("tables", [None, mm.Tables()])
@pytest.mark.parametrize("error", [0, 1e-7, 1e-4])
def test_tables_resolve_a_near_perfect_match(monkeypatch, rng, error, tables):
    x = np.vstack([rng.normal(size=(300, 2)), [[1e6, 0]]])
    fx, gy = x + error * rng.normal(size=(2, *x.shape))
    exact = terms_of(x, x, fx, gy, tables=tables)
    monkeypatch.setattr(pairs, "TABULATED_FROM", 0)
    tabulated = terms_of(x, x, fx, gy, tables=tables)
    assert tabulated.distortion == pytest.approx(exact.distortion, rel=1e-3, abs=1e-14)
    assert tabulated.value == pytest.approx(exact.value, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("kernel", [mm.Gaussian(2), mm.Laplace(2), mm.MultiscaleGaussian(2)])
def test_frequencies_give_their_kernel(rng, kernel):
    x = rng.normal(size=(5, 3))
    waves = np.cos(frequencies(kernel.profile(1), 100_000, 3, rng) @ x.T)
    assert_allclose(waves.mean(axis=0), kernel(np.zeros((1, 3)), x)[0], atol=0.01)


def _samples(rng):
    return mm.datasets.heart(1500, 1), mm.datasets.heart(1200, 2), {}


def _poor_maps(rng):
    return rng.normal(size=(900, 30)), rng.random((800, 25)), {"init": "random", "objective": mm.Tables()}


def _own_kernel(rng):
    X, Y = (Space(rng.random((400, 2)), weights=rng.random(400) ** 3) for _ in range(2))
    return X, Y, {"init": "random", "kernel": ref.polynomial}


def _graphs(rng):
    return nx.grid_2d_graph(20, 15), nx.grid_2d_graph(25, 10), {"init": "random"}


@pytest.mark.parametrize("case", [_samples, _poor_maps, _own_kernel, _graphs])
def test_the_estimate_is_within_its_error_of_the_value(monkeypatch, rng, case):
    monkeypatch.setattr(result, "_QUICK", 0)
    X, Y, options = case(rng)
    m = mm.gmmd(X, Y, max_iter=0, n_init=1, rng=0, **options)
    value, error = m.estimate
    assert f"value={value:.3g} +- {error:.1g} (estimate)" in repr(m)
    assert abs(value - m.value) < 4 * error < 0.2 * m.value
    assert m.estimate == (m.value, 0)
    assert "upper bound" in repr(m)


def test_the_estimate_of_a_copy_is_nil(monkeypatch, rng):
    monkeypatch.setattr(result, "_QUICK", 0)
    x = rng.exponential(size=(500, 2))
    assert max(mm.gmmd(x, 3 * x[::-1, ::-1], max_iter=0).estimate) < 1e-6


def test_a_matching_prints_without_its_kernel(monkeypatch, rng):
    monkeypatch.setattr(result, "_QUICK", 0)
    mm.gmmd(rng.random(9), rng.random(8), kernel=ref.polynomial, init="random", max_iter=0).save("m.npz")
    assert "value unknown without its kernel" in repr(mm.load_matching("m.npz"))
