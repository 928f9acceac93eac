"""Every reported number is that of the result's own maps, coupling or centres, on all the points."""

import warnings

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mmspace as mm
from tests import reference as ref
from tests.catalogue import SPACES

Space = mm.MetricMeasureSpace


def pair(kind, n, m, *, weighted=False):
    """Two spaces that are not isometric. Weighted ones have a copy of a point, and a massless point."""
    rng = np.random.default_rng(n)

    def one(size):
        side = max(9, int(3 * size**0.5))
        cells = rng.choice(side * side, size, replace=False)
        points = 1 + np.c_[cells // side, cells % side]
        X = SPACES[kind](points).normalized()
        return (
            X.subspace([*range(size - 1), 1]).with_weights(rng.random(size) * (np.arange(size) != 2))
            if weighted
            else X
        )

    return one(n), one(m)


def terms(X, Y, f, g, p):
    A, B, a, b = X.distances(), Y.distances(), X.weights, Y.weights
    return [
        ref.own_distortions(A, a, B, f[None], p)[0],
        ref.own_distortions(B, b, A, g[None], p)[0],
        ref.cross_distortions(A, a, B, b, f[None], g[None], p)[0, 0],
    ]


def loss(r, p):
    plan = r.plan.tocoo()
    gaps = r.X.distances(plan.row, plan.row) - r.Y.distances(plan.col, plan.col)
    return plan.data @ abs(gaps) ** p @ plan.data


def check_bounds(r, value):
    assert r.value == pytest.approx(value, rel=1e-7, abs=1e-9)
    assert r.lower <= r.value
    assert r.is_exact == (r.lower == r.value)


def check_gw(X, Y):
    for p in 2, 1:
        r = mm.gromov_wasserstein(X, Y, p)
        assert_allclose([*r.plan.sum(axis=1), *r.plan.sum(axis=0)], [*X.weights, *Y.weights], atol=1e-12)
        check_bounds(r, loss(r, p) ** (1 / p))
    cost = np.random.default_rng(0).random((len(X), len(Y)))
    r = mm.fused_gromov_wasserstein(X, Y, cost, 0.8)
    check_bounds(r, (0.8 * loss(r, 2) + 0.2 * (r.plan * cost).sum()) ** 0.5)


def check_ugw(X, Y):
    r = mm.unbalanced_gromov_wasserstein(X, Y, penalty=0.02)
    check_bounds(r, (loss(r, 2) + 0.02 * ref.marginal_penalties(r.coupling, X.weights, Y.weights)) ** 0.5)


def check_gh(X, Y):
    r = mm.gromov_hausdorff(X, Y)
    check_bounds(r, max(terms(X, Y, r.f, r.g, np.inf)) / 2)
    assert r.lower <= mm.check_isometry(X, Y, r.f).gh_upper * (1 + 1e-9)


def check_monge(X, Y):
    for r, p, count in (mm.gromov_monge(X, Y), 2, 1), (mm.bgm(X, Y), 1, 3):
        if r.f is None:
            assert r.value == np.inf
        else:
            assert_allclose(
                (Y.distances() == 0) @ (np.bincount(r.f, X.weights, len(Y)) - Y.weights), 0, atol=1e-9
            )
            check_bounds(r, sum(terms(X, Y, r.f, np.zeros(len(Y), int) if r.g is None else r.g, p)[:count]))


def discrepancy(Z, pushed):
    z = Z.points if isinstance(Z.metric, mm.Euclidean | mm.KernelInduced) else Z.coordinates()
    signed = pushed - Z.weights
    return np.sqrt(max(signed @ ref.gaussian(0.3)(z, z) @ signed, 0))


def check_matchings(X, Y):
    X, Y = X.with_weights(X.weights + 0.01), Y.with_weights(Y.weights + 0.01)
    r = mm.ubgm(X, Y, kernel=mm.Gaussian(0.3), penalty=2)
    found = [(r.f, r.g, [*r.distortions, *r.divergences], r.value)]
    if not isinstance(X.metric, mm.Euclidean | mm.KernelInduced):
        m = mm.gmmd(X, Y, kernel=mm.Gaussian(0.3), penalty=2, maps="affine", n_init=1, tol=0.5, rng=0)
        t = m.terms
        found.append(
            (
                m.match(),
                m.inverse().match(),
                [t.distortion_x, t.distortion_y, t.distortion_xy, t.mmd_x, t.mmd_y],
                m.value,
            )
        )
        assert m.cycle_error() == pytest.approx(
            X.weights @ X.distances()[np.arange(len(X)), found[1][1][found[1][0]]], abs=1e-9
        )
    for f, g, parts, value in found:
        mmds = (
            discrepancy(X, np.bincount(g, Y.weights, len(X))),
            discrepancy(Y, np.bincount(f, X.weights, len(Y))),
        )
        assert_allclose(parts, [*terms(X, Y, f, g, 1), *mmds], atol=1e-6)
        assert value == pytest.approx(np.dot(parts, [1, 1, 1, 2, 2]))


def check_clustering(X, _):
    for k in 1, 3:
        c = mm.kmeans(X, k, rng=0)
        rows = X.distances(c.centers)
        assert c.cost == pytest.approx(X.weights @ rows.min(axis=0) ** 2)
        assert_allclose(rows[c.labels, np.arange(len(X))], rows.min(axis=0), rtol=1e-9)
        assert c.lower <= c.cost
    q = mm.quantize(X, 3, rng=0)
    assert q.error**2 == pytest.approx(X.weights @ X.distances(q.centers).min(axis=0) ** 2)


CHECKS = [check_gw, check_ugw, check_gh, check_monge, check_matchings, check_clustering]


@pytest.fixture(autouse=True)
def _bounds_will_do():
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        yield


@pytest.mark.parametrize("kind", SPACES)
def test_every_kind_of_space(kind):
    for spaces in pair(kind, 7, 7), pair(kind, 18, 11, weighted=True):
        for check in CHECKS:
            check(*spaces)


@pytest.mark.parametrize(
    ("check", "sizes"),
    [
        (check_gw, [(8, 8), (9, 9), (15, 14), (33, 33), (73, 73), (101, 101), (310, 290)]),
        (check_ugw, [(60, 50), (110, 100)]),
        (check_gh, [(6, 6), (21, 21), (101, 100), (160, 160)]),
        (check_monge, [(8, 4), (65, 65), (230, 230)]),
        (check_matchings, [(4, 4), (101, 90), (270, 300)]),
        (check_clustering, [(29, 2), (300, 2), (1501, 2), (3001, 2)]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_both_sides_of_each_size_threshold(check, sizes):
    for k, size in enumerate(sizes):
        check(*pair(["graph", "euclidean", "isomap"][k % 3], *size))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "kind", "sizes"),
    [
        (check_gw, "euclidean", (1300, 1250)),
        (check_ugw, "isomap", (1300, 1250)),
        (check_gh, "euclidean", (1300, 1250)),
        (check_monge, "graph", (1300, 1300)),
    ],
)
def test_past_the_size_of_matrices(check, kind, sizes):
    check(*pair(kind, *sizes))


@pytest.mark.parametrize(
    "graph", [nx.star_graph(700), nx.random_labeled_tree(1000, seed=0)], ids=["star", "tree"]
)
@pytest.mark.slow
def test_siblings_are_not_merged(graph):
    X = Space.from_graph(graph)
    m = mm.gmmd(X, X, rng=0)
    assert mm.distortion(X, X, m.f(), m.g()) == mm.cycle_loss(X, X, m.f(), m.g()) == m.cycle_error() == 0
    assert m.value < 1e-6
    assert np.array_equal(m.f(range(len(X))), m.f())


def test_no_bound_rests_on_an_unknown_triangle_inequality():
    X, Y = Space([0], "sqeuclidean"), Space([-1, 0, 1], "sqeuclidean")
    assert mm.check_isometry(X, Y).gh_upper == mm.gromov_hausdorff(X, Y).upper == 2


def test_a_users_function_is_not_taken_to_be_symmetric():
    matrix = mm.pairwise([[0, 1, 2, 3], [0, 1]], lambda X, Y: mm.gromov_monge(X, Y))
    assert np.isfinite(matrix[0, 1])
    assert matrix[1, 0] == np.inf


def test_a_large_measure_gap_is_attained(rng):
    X = Space(rng.random((1500, 2)), "sqeuclidean")
    Y = X.with_weights(X.points[:, 0])
    exact = mm.check_isometry(X, Y)
    with mm.configure(memory_budget=2**25):
        bound = mm.check_isometry(X, Y)
        assert not bound.is_exact
    assert exact.measure_gap <= bound.measure_gap <= 1.2 * exact.measure_gap
