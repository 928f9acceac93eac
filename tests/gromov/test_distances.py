"""GH, GW, GM and BGM against brute force, closed forms and POT."""

import networkx as nx
import numpy as np
import ot
import pytest
from scipy.special import kl_div

import mmspace as mm
from mmspace import datasets
from tests import reference

Space = mm.MetricMeasureSpace
SOLVERS = [
    mm.gromov_hausdorff,
    mm.gromov_wasserstein,
    mm.gromov_monge,
    mm.bgm,
    mm.unbalanced_gromov_wasserstein,
]


def small(rng, n, weights=None):
    """Distinct points of a plane, or a metric with many ties."""
    if rng.random() < 0.5:
        return Space(rng.random((n, 2)) * rng.uniform(1, 3), weights=weights)
    D = np.triu(rng.integers(2, 5, size=(n, n)), 1)
    return Space.from_matrix(D + D.T, weights)


def parts(X, Y):
    return X.distances(), X.weights, Y.distances(), Y.weights


@pytest.mark.parametrize("seed", range(30))
def test_gromov_hausdorff_is_the_least_over_all_maps(seed):
    rng = np.random.default_rng(seed)
    X, Y = small(rng, rng.integers(1, 5)), small(rng, rng.integers(1, 5))
    r, (A, _, B, _) = mm.gromov_hausdorff(X, Y, exact=True), parts(X, Y)
    assert r.lower == r.upper == pytest.approx(reference.gromov_hausdorff(A, B))
    assert max(
        abs(A - B[r.f][:, r.f]).max(), abs(B - A[r.g][:, r.g]).max(), abs(A[:, r.g] - B[r.f]).max()
    ) == pytest.approx(2 * r.upper)


@pytest.mark.parametrize(
    ("n", "m", "value"), [*((m, m + 1, 1 / (m + 1)) for m in range(2, 9)), (4, 7, 3 / 14), (5, 8, 7 / 40)]
)
def test_polygons(n, m, value):
    r = mm.gromov_hausdorff(datasets.circle(n), datasets.circle(m), exact=True)
    assert r.lower == r.upper == pytest.approx(np.pi * value)


@pytest.mark.parametrize(
    ("x", "y", "value"), [([0, 1], [0, 3], 1), ([0, 1, 2], [0, 2], 0.5), ([0, 0, 1], [0, 1], 0)]
)
def test_small_lines(x, y, value):
    assert mm.gromov_hausdorff(x, y).upper == value


@pytest.mark.parametrize(("n", "dim", "noise"), [(30, 2, 0.05), (60, 6, 0.1), (200, 3, 0.01), (300, 2, 0.03)])
def test_no_worse_than_a_planted_correspondence(rng, n, dim, noise):
    x, order = rng.random((n, dim)), rng.permutation(n)
    y = x + rng.normal(0, noise, x.shape)
    r = mm.gromov_hausdorff(x, y[order])
    assert 0 < r.lower <= r.upper <= mm.check_isometry(x, y, np.arange(n)).distortion / 2 * (1 + 1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_monge_distances_are_the_least_over_all_maps(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 6), rng.choice([1, 1.5, 2, 3])
    masses = rng.integers(1, 3, size=n)
    X = small(rng, n, masses)
    for other in rng.permutation(masses), np.r_[masses[:-2], masses[-2:].sum()], rng.integers(1, 4, size=3):
        Y = small(rng, len(other), other)
        A, a, B, b = parts(X, Y)
        F, G = reference.preserving(a, b), reference.preserving(b, a)
        one, two = mm.gromov_monge(X, Y, p, exact=True), mm.bgm(X, Y, p, exact=True)
        assert (
            one.lower
            == one.value
            == pytest.approx(reference.own_distortions(A, a, B, F, p).min(initial=np.inf))
        )
        assert (
            two.lower
            == two.value
            == pytest.approx(reference.pair_objective(A, a, B, b, F, G, p).min(initial=np.inf))
        )
        if two.f is not None:
            assert mm.distortion(X, Y, two.f, two.g, p) == pytest.approx(two.value)


@pytest.mark.parametrize(("p", "value", "with_inverse"), [(1, 0.045259, 0.045814), (2, 0.388280, 0.390431)])
def test_the_inverse_is_not_always_the_best_partner(p, value, with_inverse):
    k, eye = np.arange(6), np.eye(6)
    odd = (k[:, None] + k) % 2

    def space(core, cross):
        return Space.from_matrix(
            np.block([[core * (1 - eye), 2 + cross], [2 + cross.T, 2 - 2 * eye]]), [1] * 6 + list(21 + k)
        )

    X, Y = space(1 + 2 * odd, eye), space(2 - odd, eye + np.roll(eye, 1, axis=0))
    assert mm.bgm(X, Y, p, exact=True).value == pytest.approx(value, abs=1e-6)
    assert 3 * mm.gromov_monge(X, Y, p, exact=True).value == pytest.approx(with_inverse, abs=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_exact_gw_is_the_least_over_all_faces(seed):
    rng = np.random.default_rng(seed)
    X, Y = (small(rng, n, rng.integers(1, 5, size=n) if seed % 3 else None) for n in (3, rng.integers(1, 4)))
    p = rng.choice([1, 2, 3])
    r, bounds = mm.gromov_wasserstein(X, Y, p, exact=True), mm.memoli_bounds(X, Y, p)
    assert r.lower == r.value == pytest.approx(reference.gw_minimum(*parts(X, Y), p), abs=1e-7)
    assert bounds.size - 1e-9 <= min(bounds.first, bounds.second)
    assert max(bounds.first, bounds.second) - 1e-9 <= bounds.third <= r.value + 1e-9


@pytest.mark.parametrize("p", [1, 2, 2.5])
@pytest.mark.parametrize("regularization", [0, 0.01])
def test_the_value_is_that_of_the_coupling(rng, p, regularization):
    X, Y = (
        Space(rng.integers(6, size=(30, 2)), weights=rng.integers(3, size=30)),
        Space(rng.random((25, 3)) * 5),
    )
    r, (A, a, B, b) = mm.gromov_wasserstein(X, Y, p, regularization), parts(X, Y)
    np.testing.assert_allclose(np.r_[r.coupling.sum(axis=1), r.coupling.sum(axis=0)], np.r_[a, b], atol=1e-12)
    assert 0 < r.lower < r.value == pytest.approx(reference.gw_loss(A, B, r.coupling, p) ** (1 / p))
    np.testing.assert_allclose(r.barycentric_maps()[1], r.coupling.T @ X.points * 25)
    assert np.isfinite(r.barycentric_maps()[0]).all()


def test_beside_pot(rng):
    X, Y = Space(datasets.heart(260, rng), mm.Isomap()), Space(datasets.heart(240, rng), mm.Isomap())
    A, a, B, b = parts(X, Y)
    assert mm.gromov_wasserstein(X, Y).value ** 2 <= ot.gromov.gromov_wasserstein2(A, B, a, b) * (1 + 1e-6)
    T = mm.gromov_wasserstein(X, Y, regularization=0.05, tol=1e-12).coupling
    assert abs(T - ot.gromov.entropic_gromov_wasserstein(A, B, a, b, epsilon=0.05, G0=T)).sum() < 1e-4


@pytest.mark.parametrize("solver", [*SOLVERS, mm.ubgm, mm.gmmd])
@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(5),
        nx.cycle_graph(4),
        nx.petersen_graph(),
        nx.hypercube_graph(6),
        nx.balanced_tree(3, 4),
        nx.star_graph(80),
        nx.paley_graph(29).to_undirected(),
        nx.grid_2d_graph(17, 18, periodic=True),
        nx.random_regular_graph(3, 100, seed=0),
    ],
)
def test_a_space_is_at_zero_from_its_shuffled_self(rng, solver, graph):
    X = Space.from_graph(graph)
    r = solver(X, Space.from_matrix(X.subspace(rng.permutation(len(X))).distances()))
    assert (r.value, r.is_exact) == (
        pytest.approx(0, abs=1e-5 if solver is mm.gmmd else 1e-7),
        solver is not mm.gmmd,
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_units_and_order_change_nothing(rng, solver):
    x, y, order = rng.random((20, 2)), rng.random((20, 3)), rng.permutation(20)
    for factor in 2.0**27, 2.0**-27:
        assert solver(factor * x[order], factor * y).value == pytest.approx(
            factor * solver(x, y).value, rel=1e-12
        )


def test_hard_rows():
    assert mm.bgm([0, 0, 1], Space([0, 1], weights=[2, 1])).value == 0
    r = mm.gromov_wasserstein(
        *(Space.from_matrix(abs(x[:, None] - x)) for x in (np.arange(3), 2 * np.arange(3)))
    )
    assert (r.value, r.coupling.sum()) == pytest.approx((np.sqrt(4 / 3), 1))
    for regularization in 1, 1e-3, 1e-300:
        r = mm.gromov_wasserstein([0, 100, 300], [0, 100, 400], regularization=regularization)
        np.testing.assert_allclose(r.coupling, np.eye(3) / 3, atol=1e-9)
        assert r.value**2 == pytest.approx(40000 / 9)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("regularization", [0, 1e-3])
def test_unbalanced_value_and_outliers(rng, p, regularization):
    x = rng.exponential(size=(30, 2))
    X, Y = Space(x), Space(np.vstack([x[:, ::-1], rng.normal(40, 10, size=(3, 2))]))
    r, (A, a, B, b) = mm.unbalanced_gromov_wasserstein(X, Y, p, regularization, penalty=0.3), parts(X, Y)
    T = r.coupling
    penalties = sum(
        kl_div(np.outer(u, u), np.outer(w, w)).sum() for u, w in ((T.sum(axis=1), a), (T.sum(axis=0), b))
    )
    assert r.value**p == pytest.approx(reference.gw_loss(A, B, T, p) + 0.3 * penalties)
    assert T[:, 30:].sum() < 1e-4
    assert (T.argmax(axis=1) == np.arange(30)).all()


@pytest.mark.parametrize("solver", SOLVERS[:4])
def test_limits_are_told(rng, solver):
    with pytest.raises(ValueError, match="exact=True takes"):
        solver(rng.random((101, 2)), rng.random((101, 2)), exact=True)
    x, y = rng.random((2, 30, 5))
    with pytest.warns(mm.ConvergenceWarning, match="time_limit"):
        r = solver(x, y, exact=True, time_limit=0)
    assert r.lower <= solver(x, y).value
    assert r.lower < r.value
    with mm.configure(memory_budget=2**24), pytest.raises(MemoryError, match="1000"):
        solver(range(1000), np.sqrt(range(1000)))


def test_ordinary_weights_are_proved():
    rng = np.random.default_rng(14)
    X, Y = (Space(rng.random((3, 3)), weights=rng.random(3)) for _ in "XY")
    r = mm.gromov_wasserstein(X, Y, 1, exact=True)
    assert r.is_exact
    assert r.value == pytest.approx(
        reference.gw_minimum(X.distances(), X.weights, Y.distances(), Y.weights, 1)
    )
