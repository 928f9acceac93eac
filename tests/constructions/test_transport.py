"""Wasserstein distances against linear programs, and barycentres against closed forms and POT."""

import pickle

import networkx as nx
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace import datasets
from tests import reference

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_wasserstein_against_an_assignment(seed, dim, p):
    """Whole masses split into units, which an optimal plan moves one to one."""
    rng = np.random.default_rng(seed)
    X = Space(rng.random((12, dim)).round(1)).scaled(7)
    sources, targets = rng.integers(12, size=(2, 21))
    u, v, D = np.bincount(sources, minlength=12), np.bincount(targets, minlength=12), X.distances()
    units = D[np.ix_(sources, targets)]
    r = mm.wasserstein(X, u, 3 * v, p)
    plan = r.plan.toarray()
    if p == np.inf:
        expected = min(t for t in np.unique(units) if units[linear_sum_assignment(units > t)].max() <= t)
        attained = D[plan > 0].max()
    else:
        expected = np.mean(units[linear_sum_assignment(units**p)] ** p) ** (1 / p)
        attained = (plan * D**p).sum() ** (1 / p)
    assert_allclose([r.value, attained], expected)
    assert_allclose([plan.sum(axis=1), plan.sum(axis=0)], [u / 21, v / 21])


@pytest.mark.parametrize("dim", [1, 2])
def test_rounding_moves_no_mass_across_a_gap(rng, dim):
    x = np.vstack([rng.random((150, dim)), 1000 + rng.random((150, dim))])
    u = rng.random(300)
    v = np.append(rng.permutation(u[:150]), rng.permutation(u[150:]))
    assert mm.wasserstein(x, u, v, np.inf).value < dim**0.5
    assert mm.wasserstein(x, u, 3 * u, np.inf).value == 0


def test_wasserstein_by_labels_and_on_a_long_line():
    path = nx.path_graph("abc")
    assert mm.wasserstein(path, {"c": 0, "b": 0, "a": 1}, None, 1).value == pytest.approx(1)
    n = 100_000
    assert mm.wasserstein(np.arange(n), np.arange(n) < n - 5, np.arange(n) >= 5, np.inf).value == 5


def test_the_barycentre_of_rescaled_copies(rng):
    x, scales, weights = rng.random((30, 2)), np.array([1, 2, 4]), np.array([0.5, 0.2, 0.3])
    b = mm.barycenter([s * rng.permutation(x) for s in scales], 30, 10 * weights, rng=0)
    X, mean = Space(x), weights @ scales
    assert mm.gromov_wasserstein(b.space, X.scaled(mean)).value == pytest.approx(0, abs=1e-9)
    assert b.value == pytest.approx(np.sqrt(weights @ (scales - mean) ** 2 * np.mean(X.distances() ** 2)))
    assert mm.barycenter([x, x[::-1] + 1], 60, rng=0).value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("n_points", [1, 5, 20])
def test_a_barycentre_attains_its_value(rng, n_points):
    spaces = [
        Space(rng.integers(3, size=(12, 2)), weights=rng.integers(3, size=12)),
        Space.from_graph(nx.path_graph("abcde")),
        datasets.circle(9),
        Space([4]),
    ]
    weights = np.array([0.5, 0, 0.4, 0.1])
    b = pickle.loads(pickle.dumps(mm.barycenter(spaces, n_points, weights, rng=0)))
    plans = [plan.toarray() for plan in b.plans]
    losses = [reference.gw_loss(b.space.distances(), X.distances(), T, 2) for X, T in zip(spaces, plans)]
    assert_allclose([b.value**2, *b.distances**2], [weights @ losses, *losses])
    for X, T in zip(spaces, plans):
        assert_allclose(T.sum(axis=0), X.weights, atol=1e-12)
        assert_allclose(T.sum(axis=1), b.space.weights)
    assert b.space.triangle_defect().value == 0


def test_a_barycentre_ignores_order_and_units(rng):
    shapes = [rng.random((20 + k, 2)) for k in range(4)]
    value = mm.barycenter(shapes, 15, rng=0).value
    others = [1e-200 * rng.permutation(x) for x in shapes[::-1]]
    assert 1e200 * mm.barycenter(others, 15, rng=0).value == pytest.approx(value)


def test_a_barycentre_costs_no_more_than_that_of_pot(rng):
    matrices = [cdist(x, x) for x in (datasets.heart(25, rng) for _ in range(10))]
    C, log = ot.gromov.gromov_barycenters(20, matrices, max_iter=10, random_state=0, log=True)
    cost = np.mean([reference.gw_loss(C, D, T, 2) for D, T in zip(matrices, log["T"])])
    assert mm.barycenter(map(Space.from_matrix, matrices), 20, rng=0).value ** 2 <= cost


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: mm.wasserstein(X, [1, 1], None), "u must have one entry"),
        (lambda X: mm.wasserstein(X, None, [1, -1, 1]), "v must not be negative"),
        (lambda X: mm.wasserstein(X, None, None, 0.5), "at least 1"),
        (lambda X: mm.barycenter(X, 2), "list of spaces"),
        (lambda X: mm.barycenter(X.points, 2), "list of spaces"),
        (lambda X: mm.barycenter([], 2), "empty"),
        (lambda X: mm.barycenter([X], 0), "n_points"),
        (lambda X: mm.barycenter([X, X], 2, [1]), "each of the 2"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(Space([0, 1, 3]))
