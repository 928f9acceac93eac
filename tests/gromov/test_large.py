"""From coarse to fine, at sizes where the plain formulas can still check it."""

import functools

import networkx as nx
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mmspace as mm
from benchmarks.many_pairs import branching_tree
from mmspace.transport.exact import Plan
from mmspace.transport.sparse import Clouds
from mmspace.transport.splitting import split_plan

Space = mm.MetricMeasureSpace


@pytest.fixture
def stretched(rng):
    x, order = rng.exponential(size=(1300, 3)), rng.permutation(1300)
    return x, (x * [1.2, 1, 1])[order], np.argsort(order)


@pytest.mark.parametrize("uniform", [True, False])
def test_sparse_transport_is_nearly_optimal(rng, uniform, monkeypatch):
    monkeypatch.setattr(Clouds, "group", 128)
    u, v = (
        rng.random((900, 2)).astype(np.float32),
        rng.normal(size=(900 if uniform else 700, 2)).astype(np.float32),
    )
    a, b = (np.full(len(z), 1 / len(z)) if uniform else rng.dirichlet(np.ones(len(z))) for z in (u, v))
    whole, cells = (
        Plan(np.zeros(1, int), np.zeros(1, int), np.ones(1)),
        (np.zeros(len(a), int), np.zeros(len(b), int)),
    )
    plan = Clouds(u, v, np.empty((0, 0))).improved(split_plan(whole, cells, (a, b), (a, b)), rng)
    T, costs = plan.dense((len(a), len(b))), cdist(u, v, "sqeuclidean")
    assert_allclose(np.r_[T.sum(axis=1), T.sum(axis=0)], np.r_[a, b], rtol=1e-8)
    assert plan.cost(costs) <= 1.01 * ot.emd2(a, b, costs)
    assert len(plan.rows) == 900 or not uniform


def test_a_stretched_copy_needs_no_table(stretched):
    x, y, truth = stretched
    r = mm.gromov_wasserstein(x, y)
    assert r.lower <= r.value <= 1.02 * mm.distortion(x, y, truth, p=2)
    assert (r.plan.nnz, r.is_estimate) == (1300, False)
    assert mm.gromov_wasserstein(x, y, 1, init=truth).value <= mm.distortion(x, y, truth) * (1 + 1e-9)
    assert mm.gromov_hausdorff(x, y, init=truth).upper <= mm.distortion(x, y, truth, p=np.inf) / 2 * (
        1 + 1e-9
    )


def test_an_estimate_lies_within_its_error(stretched, monkeypatch):
    monkeypatch.setattr("mmspace.gromov.multiscale.value.MOST_EXACT", 100)
    x, y, _ = stretched
    r = mm.gromov_wasserstein(x, y, n_init=1)
    assert (r.is_estimate, r.is_exact, "estimate" in repr(r)) == (True, False, True)
    assert (
        abs(r.value - mm.distortion(x, y, r.plan.argmax(axis=1), p=2)) < 4 * r.standard_error < 0.02 * r.value
    )


@pytest.mark.parametrize("solver", [mm.gromov_wasserstein, mm.gromov_hausdorff, mm.gromov_monge])
def test_large_copies_are_exact(solver, stretched, rng):
    for X in Space(stretched[0]), Space.from_graph(nx.grid_2d_graph(36, 36)):
        r = solver(X, X.subspace(rng.permutation(len(X))), exact=True)
        assert (r.value, r.is_exact) == (pytest.approx(0, abs=1e-9), True)


@pytest.mark.slow
def test_the_fused_cost_settles_a_mirror(rng):
    x, y = mm.datasets.heart(1300, rng), mm.datasets.heart(1250, rng)
    for sign in 1, -1:
        r = mm.fused_gromov_wasserstein(x, y, cdist(sign * x[:, :1], y[:, :1], "sqeuclidean"), 0.9)
        assert np.linalg.norm(r.barycentric_maps()[0] - x * [sign, 1], axis=1).mean() < 0.1


def test_ugw_leaves_outliers_out(stretched, rng):
    x = stretched[0]
    r = mm.unbalanced_gromov_wasserstein(x, np.vstack([x[::-1], rng.normal(60, 20, (50, 3))]))
    assert r.plan[:, 1300:].sum() < 1e-3 < 0.9 < r.plan.sum()


def test_the_spectral_bound_on_spheres():
    torus = mm.datasets.flat_torus(14, period=2 * np.pi / 2**0.5)
    for X, Y in (mm.datasets.circle(200), mm.datasets.sphere(200)), (mm.datasets.sphere(200), torus):
        r = mm.gromov_wasserstein(X, Y)
        assert 0.7 * r.value < r.lower < r.value


@pytest.mark.parametrize("distance", ["gw", "gh", functools.partial(mm.gromov_wasserstein, p=1)])
def test_the_nearest_few_are_those_of_the_whole_matrix(distance, rng):
    spaces = [Space.from_matrix(branching_tree(12, rng) * 1.2**k) for k in range(9)]
    whole, few = mm.pairwise(spaces, distance), mm.pairwise(spaces, distance, n_nearest=2)
    assert_array_equal(few.data.reshape(9, 2), np.sort(whole)[:, 1:3])
    assert_array_equal(whole[np.arange(9).repeat(2), few.indices], few.data)


def test_many_pairs_are_single_pairs_and_no_worse_than_pot(rng):
    matrices = [branching_tree(30, rng) for _ in range(4)]
    spaces = list(map(Space.from_matrix, matrices))
    for n_init in 1, 3:
        found = mm.pairwise(spaces, functools.partial(mm.gromov_wasserstein, n_init=n_init))
        for i, j in zip(*np.triu_indices(4, 1)):
            assert found[i, j] == mm.gromov_wasserstein(spaces[i], spaces[j], n_init=n_init).value
            assert found[i, j] ** 2 <= ot.gromov.gromov_wasserstein2(matrices[i], matrices[j]) * (1 + 1e-6)


def test_a_gradient_that_settles_on_a_sample_serves_all_points(stretched, monkeypatch):
    monkeypatch.setattr("mmspace.gromov.multiscale.refine._MOST_IN_EVERY_STEP", 1000)
    monkeypatch.setattr("mmspace.gromov.multiscale.refine._SAMPLED_PAIRS", 600)
    x, y, f = stretched
    r = mm.gromov_wasserstein(x, y)
    np.testing.assert_allclose([r.plan.sum(axis=0), r.plan.sum(axis=1)], 1 / 1300)
    assert r.value < 1.1 * mm.distortion(x, y, f, p=2)


def test_a_time_limit_does_not_lose_the_maps_that_were_given(stretched):
    x, y, f = stretched
    mm.gromov_hausdorff(x[:40], y[:40])
    with pytest.warns(mm.ConvergenceWarning):
        r = mm.gromov_hausdorff(x, y, init=(f, np.argsort(f)), time_limit=0.3)
    assert r.upper <= mm.check_isometry(x, y, f).distortion / 2 * (1 + 1e-9)


def _bent_sheet(n, rng):
    u, v = rng.random((2, n))
    return np.c_[2 * u**1.5, v * (1 + u), np.sin(3 * u) * v / 2]


@pytest.mark.slow
def test_a_few_far_points_do_not_hide_a_noisy_copy(rng):
    x = _bent_sheet(1300, rng)
    x[:3] *= 300
    y = rng.normal(x, 0.003) @ mm.datasets.random_isometry(3, rng=rng)
    assert mm.gromov_wasserstein(x, y).value < 1.02 * mm.distortion(x, y, np.arange(1300), p=2)


def test_ugw_drops_outliers_that_the_cells_hide(rng):
    x = _bent_sheet(1300, rng)
    y = np.vstack([x @ mm.datasets.random_isometry(3, rng=rng), rng.normal(scale=20, size=(65, 3))])
    # Dropping just the outliers costs 2 penalty (1 - exp(-KL)), with KL = log(1.05).
    assert mm.unbalanced_gromov_wasserstein(x, y, penalty=0.1).value < 1.05 * (0.2 * (1 - 1 / 1.05)) ** 0.5


def test_a_rough_fused_cost_is_solved_exactly(rng):
    cost = rng.random((1250, 1250))
    r = mm.fused_gromov_wasserstein(*rng.random((2, 1250, 2)), cost, alpha=0)
    assert r.value**2 == pytest.approx(cost[linear_sum_assignment(cost)].mean())
