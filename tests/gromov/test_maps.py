"""Measurements of given maps."""

import numpy as np
import ot
import pytest
from scipy.optimize import linprog

import mmspace as mm
from mmspace.gromov.measurements import gap
from tests import reference

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(("dim", "metric"), [(1, None), (2, None), (2, mm.Fermat(2))])
def test_defects_against_their_formulas(rng, p, dim, metric):
    X, Y = Space(7 * rng.random((40, dim))), Space(rng.random((30, dim)), metric, rng.random(30))
    A, B, h = X.distances(), Y.distances(), rng.integers(30, size=40)
    r, change = mm.check_isometry(X, Y, h, p=p), abs(A - B[h][:, h])
    assert r.distortion == pytest.approx(change.max()) == change[r.worst_pair]
    assert r.covering_radius == pytest.approx(B[h].min(axis=0).max()) == B[h, r.farthest].min()
    assert r.measure_gap == pytest.approx(ot.emd2(X.weights, Y.weights, B[h] ** p) ** (1 / p))
    assert (r.is_exact, r.is_isometry(r.epsilon), r.is_isometry(r.epsilon * 1.01)) == (True, False, True)
    a, b = A.ravel(), B[h][:, h].ravel()
    best = linprog([0, 1], np.c_[np.r_[a, -a], -np.ones(2 * len(a))], np.r_[b, -b])
    scaled = mm.check_isometry(X, Y, h, rescale=True)
    assert (scaled.scale, scaled.distortion) == pytest.approx(best.x)


def test_a_large_gap_is_a_labelled_bound(rng, monkeypatch):
    x, y = rng.random((2, 500, 2))
    exact = mm.check_isometry(x, y, p=2).measure_gap
    monkeypatch.setattr(gap, "_EXACT_ENTRIES", 10)
    monkeypatch.setattr(gap, "_COARSE", 200)
    r = mm.check_isometry(x, y, p=2)
    assert not r.is_exact
    assert exact <= r.measure_gap <= 2 * exact


def test_coordinates_are_needed_without_a_map():
    with pytest.raises(ValueError, match="Pass h"):
        mm.check_isometry([[0, 1]], [0, 1])


@pytest.mark.parametrize("p", [1, 2.5, np.inf])
def test_distortion_cycle_loss_and_lipschitz(rng, p):
    X, Y = Space(rng.random((9, 2)), weights=rng.integers(3, size=9)), Space(1e3 * rng.random(7))
    A, a, B, b, f, g = (
        X.distances(),
        X.weights,
        Y.distances(),
        Y.weights,
        rng.integers(7, size=9),
        rng.integers(9, size=7),
    )
    assert mm.distortion(X, Y, f, g, p) == pytest.approx(
        reference.pair_objective(A, a, B, b, f[None], g[None], p).item()
    )
    assert mm.cycle_loss(X, Y, f, g) == pytest.approx(a @ A[np.arange(9), g[f]] + b @ B[np.arange(7), f[g]])
    assert mm.lipschitz_constant(X, Y, f) == pytest.approx((B[f][:, f] / (A + np.eye(9))).max())
    assert mm.lipschitz_constant([0, 0], [0, 1], [0, 1]) == np.inf
