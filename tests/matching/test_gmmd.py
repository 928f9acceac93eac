import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import mmspace as mm
from benchmarks.gmmd_recovery import trial
from benchmarks.shapes import SHAPES, biplane
from mmspace.datasets import heart, random_isometry
from tests import reference as ref

Space = mm.MetricMeasureSpace


@pytest.fixture
def bent(rng):
    x, y = rng.gamma([2, 5], size=(2, 120, 2))
    return x, np.c_[y, 0.1 * y[:, 0] ** 2][:90]


@pytest.mark.parametrize("shape", ["heart", "near-even L", pytest.param("biplane", marks=pytest.mark.slow)])
def test_true_map_between_independent_samples(shape):
    _, error, distortion = trial(*SHAPES[shape], seed=1)
    assert error < 0.03
    assert distortion < 0.0056


@pytest.mark.parametrize(("n", "dim"), [(50, 1), (3000, 2), (400, 12), (500, 300)])
def test_a_moved_copy_is_matched_point_for_point(n, dim, rng):
    x, order = rng.normal(size=(n, dim)), rng.permutation(n)
    m = mm.gmmd(x, 7 * x[order] @ random_isometry(dim, dim + 1, rng) - 3, rng=0)
    assert_array_equal(order[m.match()], np.arange(n))
    assert_array_equal(m.inverse().match(), order)
    assert m.value < 1e-4
    assert m.cycle_error() < 1e-6


def test_far_outliers_do_not_spoil_the_match(rng):
    x, y = (SHAPES["letter F"][0](1500, rng) for _ in range(2))
    m = mm.gmmd(np.vstack([x, [1e5, 0]]), np.vstack([y, [300, -900]]), rng=0)
    assert np.linalg.norm(m.f(x) - x, axis=1).mean() < 0.03 * 5.8


def test_weights_decide_between_two_isometries(rng):
    x, y = rng.random(700), rng.random(900)
    m = mm.gmmd(Space(x, weights=x), Space(y, weights=1 - y), rng=0)
    assert_allclose(m.f([0.2, 0.9]).ravel(), [0.8, 0.1], atol=0.04)


def test_training_bends_similar_shapes_together(rng):
    x, y = biplane(1000, rng), biplane(1000, rng, span=1.25, sweep=0.25)
    m = mm.gmmd(x, y, objective=mm.Tables(), rng=0)
    assert m.converged
    assert m.value < 0.8 * m.history[0]
    assert np.linalg.norm(abs(m.f([0.3, 0.9, 0.13])) - [0.02, 1.125, 0.13]) < 0.15


def test_the_random_start_trains(bent):
    m = mm.gmmd(*bent, init="random", n_init=1, rng=0)
    assert m.value < m.history[0] / 4


def test_value_is_definition_10_on_all_the_data(bent, rng):
    (x, y), a = bent, rng.dirichlet(np.ones(120))
    m = mm.gmmd(Space(x, weights=a), Space(y).scaled(1.1), rng=0)
    kernels = ref.multiscale(ref.median(x)), ref.multiscale(ref.median(y))

    def expected(x, a, y):
        b = np.full(len(y), 1 / len(y))
        terms = ref.gmmd_terms(cdist, lambda u, v: 1.1 * cdist(u, v), *kernels, x, a, y, b, m.f(x), m.g(y))
        return terms @ [1, 1, 1, *m.penalty]

    assert m.penalty == pytest.approx([(a @ cdist(x, x) @ a + 1.1 * cdist(y, y).mean()) / 2] * 2)
    assert m.value == pytest.approx(expected(x, a, y), rel=1e-9)
    assert m.evaluate(x[:8] + 0.1, y[:5]).value == pytest.approx(
        expected(x[:8] + 0.1, np.full(8, 1 / 8), y[:5])
    )
    assert m.cycle_error(x[:8]) == pytest.approx(np.linalg.norm(m.g(m.f(x[:8])) - x[:8], axis=1).mean())
    with pytest.raises(dataclasses.FrozenInstanceError):
        m.value = 0


def test_value_uses_the_true_metric_of_an_embedded_space(bent):
    X, Y = Space(bent[0], "cityblock"), Space.from_matrix(cdist(bent[1], bent[1], "chebyshev"))
    m = mm.gmmd(X, Y, rng=0)
    f, g = m.f(X.points), cdist(m.g(Y.points), X.points).argmin(axis=1)
    A, B = X.distances(), Y.distances()
    expected = abs(A - B[np.ix_(f, f)]).mean() + abs(B - A[np.ix_(g, g)]).mean() + abs(A[:, g] - B[f]).mean()
    assert m.terms.distortion == pytest.approx(expected)
    assert m.cycle_error() == pytest.approx(A[np.arange(120), g[f]].mean())


@pytest.mark.parametrize("init", ["anchors", "random"])
@pytest.mark.parametrize("maps", ["linear", "orthogonal", mm.Orthogonal(shift=True), "affine"])
def test_maps_stay_in_their_class(maps, init, bent):
    m = mm.gmmd(*bent, maps=maps, init=init, n_init=1, rng=0)
    origin = m.f([0, 0])
    W = m.f(np.eye(2)) - origin
    assert_allclose(m.f(bent[0]), bent[0] @ W + origin, atol=1e-9)
    if maps in ("linear", "orthogonal"):
        assert_allclose(origin, 0, atol=1e-9)
    if "rthogonal" in str(maps):
        assert_allclose(W @ W.T, np.eye(2), atol=1e-9)
    assert min(m.history[1:]) < m.history[0]


@pytest.mark.parametrize("maps", ["linear", "orthogonal", "affine"])
def test_each_class_recovers_a_rotation(maps, rng):
    x, Q = rng.gamma(2, size=(300, 5)), random_isometry(5, rng=rng)
    assert_allclose(mm.gmmd(x, rng.permutation(x) @ Q, maps=maps, rng=0).f(np.eye(5)), Q, atol=1e-6)


@pytest.mark.slow
def test_a_users_kernel_trains_like_the_built_in_one(bent):
    own, built_in = (mm.gmmd(*bent, kernel=k, n_init=1, rng=0) for k in (ref.gaussian(2), mm.Gaussian(2)))
    assert own.value == pytest.approx(built_in.value, rel=0.02)
    assert own.value < 0.95 * own.history[0]


@pytest.mark.parametrize(
    "X",
    [Space(range(5)), Space(range(5), mm.KernelInduced()), Space.from_matrix(ref.cycle(4)), Space([3, 3])],
)
def test_self_distance(X, rng):
    Y = X.subspace(rng.permutation(len(X)))
    assert mm.gmmd(X, Y, rng=0).value <= 1e-3 * X.diameter()


@pytest.mark.parametrize("metric", [None, mm.KernelInduced(), "cityblock"])
@pytest.mark.parametrize("unit", [2.0**-27, 2.0**27])
@pytest.mark.slow
def test_units_do_not_change_the_maps(metric, unit, bent):
    x, y = bent
    plain, scaled = (mm.gmmd(Space(c * x, metric), Space(c * y, metric), n_init=1, rng=0) for c in (1, unit))
    assert_allclose(scaled.f(unit * x) / unit, plain.f(x), atol=1e-9)


def test_a_huge_offset_matches_as_well():
    x, y = heart(800, 0), heart(800, 1)
    plain, moved = mm.gmmd(x, y, rng=0), mm.gmmd(x + 1e9, y - 1e9, rng=0)
    assert_allclose(moved.f(x + 1e9) + 1e9, plain.f(x), atol=1e-3)


def test_order_copies_types_and_massless_points_change_nothing(bent, rng):
    x, y = (np.round(20 * z) for z in bent)
    expected = mm.gmmd(Space(x), Space(y), rng=0).f(x)
    padded = Space(np.vstack([y, [[99, -99, 0]]]), weights=[1] * len(y) + [0])
    for X, Y in (
        (Space(np.int16(rng.permutation(x))), Space(np.float32(y))),
        (Space(pd.DataFrame(np.vstack([x, x]))), padded),
    ):
        assert_allclose(mm.gmmd(X, Y, rng=0).f(x), expected, atol=1e-3 * pdist(y).max())


@pytest.mark.parametrize("y", [[5.0], [[1, 1], [1, 1]], [0, 1], [[0, 7], [1, 7], [5, 7]]])
@pytest.mark.parametrize("maps", ["mlp", "linear", "orthogonal"])
def test_degenerate_spaces(y, maps):
    m = mm.gmmd([0, 1, 3], y, maps=maps, rng=0)
    assert m.value == pytest.approx(mm.gmmd_loss([0, 1, 3], y, m.f(), m.g()).value, abs=1e-6)


def test_stopping_early_warns(bent):
    with pytest.warns(mm.ConvergenceWarning, match="max_iter=7"):
        m = mm.gmmd(*bent, max_iter=7, rng=0)
    assert (m.converged, m.n_iter, len(m.history)) == (False, 7, 2)


@pytest.mark.parametrize(
    "option",
    [
        {"penalty": -1},
        {"penalty": (1, 2, 3)},
        {"maps": "cubic"},
        {"init": "pca"},
        {"n_init": 0},
        {"batch_size": 2.5},
        {"tol": np.nan},
        {"rng": "seed"},
        {"objective": "tables"},
        {"penalty": 1, "objective": mm.Tables()},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mm.gmmd([0, 1], [0, 1], **option)


def test_a_network_past_the_budget_is_refused():
    with pytest.raises(MemoryError, match="GiB"):
        mm.gmmd([0, 1], [0, 2], maps=mm.MLP(10**6, 10**6))
