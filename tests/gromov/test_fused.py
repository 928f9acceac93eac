import itertools

import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import mmspace as mm

Space = mm.MetricMeasureSpace


def fused_loss(X, Y, cost, alpha, p, T):
    gaps = np.abs(X.distances()[:, None, :, None] - Y.distances()[None, :, None, :]) ** p
    return (1 - alpha) * np.vdot(cost, T) + alpha * np.einsum("ijkl,ij,kl", gaps, T, T)


@pytest.mark.parametrize(("alpha", "p"), [(0, 2), (0.3, 2), (0.9, 1), (0.5, 3), (1, 2)])
def test_value_is_that_of_the_coupling_and_copies_keep_their_own_costs(alpha, p, rng):
    x = rng.random((12, 2))
    X, Y = Space(np.vstack([x, x[:3]]), weights=np.arange(15)), Space(3 * rng.random((9, 3)))
    cost = rng.random((15, 9))
    r = mm.fused_gromov_wasserstein(X, Y, cost, alpha, p)
    assert r.lower <= r.value == pytest.approx(fused_loss(X, Y, cost, alpha, p, r.coupling) ** (1 / p))
    assert_allclose(r.plan.sum(axis=1), X.weights, atol=1e-14)
    assert_allclose(r.plan.sum(axis=0), Y.weights, atol=1e-14)
    if not alpha:
        assert r.is_exact
        assert r.value**2 == pytest.approx(ot.emd2(X.weights, Y.weights, cost))


def test_bounds_hold_the_best_permutation(rng):
    X, Y, cost = Space(rng.random((6, 2))), Space(rng.random((6, 2))), rng.random((6, 6)) / 5
    least = min(
        fused_loss(X, Y, cost, 0.5, 2, np.eye(6)[list(f)] / 6) for f in itertools.permutations(range(6))
    )
    r = mm.fused_gromov_wasserstein(X, Y, cost)
    assert r.lower**2 <= least == pytest.approx(r.value**2)


@pytest.mark.parametrize("n", [40, 300])
def test_no_worse_than_pot_in_any_unit(n, rng):
    x, y, cost = (
        rng.random((n, 2)),
        rng.random((n + 5, 3)),
        cdist(rng.random((n, 2)), rng.random((n + 5, 2))) / 9,
    )
    r = mm.fused_gromov_wasserstein(x, y, cost, 0.7)
    assert r.value**2 <= ot.gromov.fused_gromov_wasserstein2(cost, cdist(x, x), cdist(y, y), alpha=0.7) * (
        1 + 1e-5
    )
    unit = 2.0**100
    assert mm.fused_gromov_wasserstein(unit * x, unit * y, unit**2 * cost, 0.7).value == pytest.approx(
        unit * r.value
    )


@pytest.mark.parametrize(
    ("cost", "alpha", "message"),
    [(np.ones((2, 3)), 0.5, "shape"), (-np.eye(2), 0.5, "negative"), (np.eye(2), 1.5, "alpha")],
)
def test_bad_input(cost, alpha, message):
    with pytest.raises(ValueError, match=message):
        mm.fused_gromov_wasserstein([0, 1], [0, 2], cost, alpha)
