import itertools
import pickle
import warnings

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import mmspace as mm
from benchmarks.public_data import pmed
from benchmarks.tsplib import cities
from mmspace.medoids.local import sites
from tests import reference
from tests.catalogue import SPACES

Space = mm.MetricMeasureSpace
grids = st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=3, max_size=9, unique=True).map(
    np.array
)


def all_costs(X, k, p):
    D = X.distances() ** p
    return {S: X.weights @ D[list(S)].min(axis=0) for S in itertools.combinations(range(len(X)), k)}


@pytest.mark.parametrize("kind", SPACES)
@given(points=grids, k=st.integers(1, 3), p=st.sampled_from([1, 1.5, 2, 3]), seed=st.integers(0, 99))
def test_exact_solvers_agree_with_brute_force(kind, points, k, p, seed):
    X = SPACES[kind](points).with_weights(
        np.random.default_rng(seed).integers(4, size=len(points)) + np.eye(len(points))[0]
    )
    least = min(all_costs(X, k, p).values())
    c = mm.kmeans(X, k, p=p, exact=True, rng=seed)
    assert c.is_exact
    assert c.cost == pytest.approx(least, rel=1e-9, abs=1e-300)
    assert mm.kmeans_cost(X, c.centers, p) == c.cost
    assert mm.kmeans(X, k, p=p, rng=seed).lower <= least * (1 + 1e-9)
    np.testing.assert_array_equal(c.predict(X.points), c.labels)


@given(points=grids, k=st.integers(1, 2), p=st.sampled_from([1, 2]), tol=st.sampled_from([0, 0.21]))
def test_every_minimiser_is_listed(points, k, p, tol):
    X = Space(points, "cityblock")
    costs = all_costs(X, k, p)
    expected = {S for S, cost in costs.items() if cost <= min(costs.values()) * (1 + tol + 1e-13)}
    found = mm.all_kmeans(X, k, p=p, tol=tol)
    assert found.is_complete
    assert {tuple(S) for S in found.centers} == expected


@pytest.mark.parametrize("p", [1, 2, 3.5])
@pytest.mark.parametrize("metric", [None, mm.Fermat(), "sqeuclidean"])
def test_pruned_means_are_exact(rng, metric, p):
    X = Space(rng.exponential(size=(700, 2)), metric, rng.random(700))
    assert mm.frechet_means(X, p).tolist() == [(X.distances() ** p @ X.weights).argmin()]


@pytest.mark.parametrize(
    ("points", "weights", "p", "centre"),
    [
        ([0, 1, 10], [2, 2, 5], 1, 10),
        ([0, 1, 2, 3, 14], None, 1, 2),
        ([0, 1, 2, 3, 14], None, 2, 3),
        ([0, 10, 100], [0.9, 0, 0.1], 2, 10),
        (range(100_001), None, 2, 50_000),
    ],
)
def test_one_centre(points, weights, p, centre):
    with mm.configure(memory_budget=2**28):
        c = mm.kmeans(Space(points, weights=weights), 1, p=p)
    assert (points[c.centers[0]], c.is_exact) == (centre, True)


def test_fewer_points_than_clusters():
    c = mm.kmeans([5, 5, 5, 8], 3)
    assert (c.cost, c.centers.tolist(), c.labels.tolist()) == (0, [0, 3], [0, 0, 0, 1])


@pytest.mark.parametrize("n_init", [1, "auto"])
def test_no_seed_stalls(n_init):
    assert {mm.kmeans([0, 1, 10, 11, 20, 21], 3, p=1, n_init=n_init, rng=s).cost for s in range(20)} == {0.5}


@pytest.mark.parametrize(("m", "count", "cost"), [(4, 28, 18 / 12), (5, 5, 24 / 12)])
def test_cycles(m, count, cost):
    found = mm.all_kmeans(Space.from_matrix(reference.cycle(3 * m)), 3)
    assert (len(found.centers), found.cost) == (count, pytest.approx(cost))


@pytest.mark.parametrize("metric", [None, mm.Fermat(10), mm.Isomap()])
def test_units_and_order_change_nothing(rng, metric):
    x, order = rng.normal(size=(300, 2)), rng.permutation(300)
    centers = mm.kmeans(Space(x, metric), 5, rng=0).centers
    for factor in 2.0**27, 1e-40, 1e40:
        assert (
            sorted(order[mm.kmeans(Space(factor * x[order], metric), 5, rng=0).centers]) == centers.tolist()
        )


@pytest.mark.parametrize("metric", [None, mm.Fermat(), mm.Fermat(8, rooted=True), mm.Isomap()])
def test_without_the_matrix_no_swap_gains_much(rng, monkeypatch, metric):
    monkeypatch.setattr(sites, "MATRIX_UP_TO", 0)
    X = Space(rng.exponential(size=(1600, 2)).round(2), metric, rng.random(1600))
    c = mm.kmeans(X, 6, rng=0)
    with mm.configure(n_threads=1):
        np.testing.assert_array_equal(mm.kmeans(X, 6, rng=0).centers, c.centers)
    D = X.distances() ** 2
    best = min((np.minimum(D, D[np.delete(c.centers, m)].min(axis=0)) @ X.weights).min() for m in range(6))
    assert c.cost == pytest.approx(X.weights @ D[c.centers].min(axis=0))
    assert best > 0.995 * c.cost
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(c)).predict(X.points), c.labels)


def test_a_time_limit_keeps_true_bounds(rng):
    X = Space(rng.random((200, 6)))
    with pytest.warns(mm.ConvergenceWarning, match="time_limit"):
        c = mm.kmeans(X, 12, exact=True, time_limit=0)
    assert not c.is_exact
    assert c.lower <= mm.kmeans(X, 12, rng=0).cost <= c.cost


@pytest.mark.parametrize("number", [1, 5, 13])
def test_published_optima(data_folder, number):
    X, k, optimum = pmed(data_folder, number)
    c = mm.kmeans(X, k, p=1, exact=True, rng=0)
    assert (c.is_exact, c.cost * len(X)) == (True, pytest.approx(optimum))


@pytest.mark.parametrize(
    "option", [{"n_clusters": 0}, {"n_clusters": 2.5}, {"p": 0.5}, {"n_init": "many"}, {"time_limit": -1}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mm.kmeans([0, 1, 2], **{"n_clusters": 2} | option)


@pytest.mark.parametrize(("k", "kept"), [(1, 1), (12, 12), (12, 5)])
def test_the_result_is_no_worse_than_init(rng, k, kept):
    X = Space(rng.random((300, 6)))
    init = mm.kmeans(X, k, rng=0).centers[:kept]
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        c = mm.kmeans(X, k, init=init, time_limit=0, rng=1)
    assert len(c.centers) == k
    assert c.cost <= mm.kmeans_cost(X, init)


def test_init_by_label():
    graph = nx.cycle_graph("abcdef")
    for init in "ad", "be", "cf":
        c = mm.kmeans(graph, 2, init=list(init), n_init=1, rng=0)
        assert "".join(c.X.nodes[i] for i in c.centers) == init
    with pytest.raises(ValueError, match="init names 3"):
        mm.kmeans(graph, 2, init=[0, 1, 2])


def test_the_default_is_near_the_optimum_of_many_centres(data_folder):
    X = cities(data_folder, "rl1304")
    c = mm.kmeans(X, 200, p=1, rng=0)
    assert c.lower * len(X) <= 268573 * (1 + 1e-12)
    assert c.cost * len(X) < 1.001 * 268573


def test_a_proof_among_a_thousand_points(data_folder):
    c = mm.kmeans(cities(data_folder, "rl1304"), 500, p=1, exact=True, rng=0)
    assert (c.is_exact, c.cost * 1304) == (True, pytest.approx(97024))


def test_annealing_gives_one_answer_on_any_number_of_threads(rng):
    X = Space(rng.random((300, 7)))
    c = mm.kmeans(X, 30, rng=0)
    with mm.configure(n_threads=1):
        assert mm.kmeans(X, 30, rng=0).centers.tolist() == c.centers.tolist()
    assert c.lower <= c.cost < mm.kmeans(X, 30, n_init=3, rng=0).cost


def test_a_time_limit_goes_on_to_a_proof(rng):
    X = Space(rng.random((130, 8)))
    usual, patient = mm.kmeans(X, 14, rng=0), mm.kmeans(X, 14, time_limit=1000, rng=0)
    assert patient.is_exact
    assert usual.lower <= patient.cost <= usual.cost


def test_all_points_but_one_are_centres(rng):
    x = rng.normal(size=(200, 3))
    c = mm.kmeans(x, 199, exact=True, rng=0)
    assert (c.is_exact, c.cost) == (True, pytest.approx(pdist(x).min() ** 2 / 200))
