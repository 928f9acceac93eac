"""Snowflakes, products, quotients and geodesics, against their definitions in plain NumPy."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mmspace as mm
from mmspace import datasets
from tests import reference

Space = mm.MetricMeasureSpace
briefly_trained = pytest.mark.filterwarnings("ignore::mmspace.ConvergenceWarning")


def gap_in_length(a, b):
    return abs(len(a) - len(b)) + (a != b)


def factor(kind):
    """A small space, and some new points for it."""
    rng = np.random.default_rng(1)
    x, new, weights = rng.random((7, 2)), rng.random((2, 2)), rng.random(7)
    match kind:
        case "plane":
            return Space(x, weights=weights), new
        case "frame":
            return Space(pd.DataFrame(x, list("abcdefg"), ["u", "v"]), "cityblock"), new
        case "view":
            return Space(x, mm.Fermat(2), weights).subspace([5, 1, 2, 6, 0]).scaled(3), new
        case "graph":
            return Space.from_graph(nx.cycle_graph("pqrstu")).subspace([4, 0, 1, 3, 5]), ["q", "t"]
        case "words":
            return Space(["a", "be", "sea", "bee", "ocean"], gap_in_length), ["bay", "a"]
        case "samples":
            samples = [rng.random((3, 2)) for _ in range(5)]
            return Space.from_samples(samples, None), [new, new + 1]


KINDS = ["plane", "frame", "view", "graph", "words", "samples"]


def chains(D, labels):
    """The quotient's distances between all the original points, by Floyd and Warshall."""
    D = np.where(np.equal.outer(labels, labels), 0, D)
    for k in range(len(D)):
        D = np.minimum(D, D[:, k, None] + D[k])
    return D


@pytest.mark.parametrize("kind", KINDS)
def test_mean_distance_and_snowflake(kind):
    X, new = factor(kind)
    assert X.mean_distance() == pytest.approx(X.weights @ X.distances() @ X.weights)
    S = X.snowflake(0.3)
    assert_allclose(S.distances(), X.distances() ** 0.3)
    assert_allclose(S.distances_to(new), X.distances_to(new) ** 0.3)
    assert S.nodes == X.nodes
    assert S.weights.tolist() == X.weights.tolist()


def test_a_snowflake_is_exact_in_any_unit():
    X = Space([0, 4, 9, 49])
    assert X.snowflake().distances([0]).tolist() == [[0, 2, 3, 7]]
    assert X.scaled(1e300).scaled(1e100).snowflake().diameter() == pytest.approx(7e200)


@pytest.mark.parametrize("dim", [1, 3])
def test_mean_distance_of_many_points(rng, dim):
    X = Space(1e200 * rng.normal(size=(1500, dim)), weights=rng.integers(3, size=1500))
    assert X.mean_distance() == pytest.approx(X.weights @ X.distances() @ X.weights, rel=1e-12)


@pytest.mark.parametrize("n", [1, 2, 3, 9, 140])
def test_triangle_defect(rng, n):
    D = np.triu(rng.random((n, n)), 1)
    D += D.T
    value, (i, j, k) = Space.from_matrix(D).scaled(5).triangle_defect()
    assert value == pytest.approx(5 * (D[:, None] - D[:, :, None] - D).max())
    assert value == pytest.approx(5 * (D[i, k] - D[i, j] - D[j, k]))
    assert Space(rng.random(n)).triangle_defect() == (0, (0, 0, 0))


@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize(("first", "second"), [("plane", "plane"), *itertools.pairwise([*KINDS, "plane"])])
def test_product(first, second, p):
    (X, x), (Y, y) = factor(first), factor(second)
    P, n, m = mm.product(X, Y, p), len(X), len(Y)
    parts = np.kron(X.distances(), np.ones((m, m))), np.kron(np.ones((n, n)), Y.distances())
    assert_allclose(P.distances(), np.linalg.norm(parts, p, axis=0))
    assert_allclose(P.weights, np.kron(X.weights, Y.weights))
    assert_allclose(P.distances_to(P.points[[3, 8]]), P.distances([3, 8]), atol=1e-12)
    new = np.hstack([x, y]) if isinstance(x, np.ndarray) and isinstance(y, np.ndarray) else list(zip(x, y))
    parts = X.distances_to(x).repeat(m, axis=1), np.tile(Y.distances_to(y), n)
    assert_allclose(P.distances_to(new), np.linalg.norm(parts, p, axis=0))
    if X.has_labels or Y.has_labels:
        assert P.nodes == tuple(itertools.product(X.nodes, Y.nodes))


def test_products_in_closed_form():
    circle = datasets.circle(6).scaled(1 / (2 * np.pi))
    assert_allclose(mm.product(circle, circle).distances(), datasets.flat_torus(6).distances(), atol=1e-12)
    edge = nx.path_graph(2)
    cube = mm.product(mm.product(edge, edge, 1), edge, 1)
    assert cube.distances([0]).tolist() == [[k.bit_count() for k in range(8)]]
    assert cube.distances_to([((1, 1), 0)]).tolist() == cube.distances([6]).tolist()
    assert mm.product([0, 3e-200], [0, 4e-200], 400).diameter() == pytest.approx(4e-200, rel=1e-12, abs=0)


def test_a_product_of_wide_sparse_rows(rng):
    X = Space(sparse.random_array((4, 400_000), density=1e-5, rng=rng))
    P = mm.product(X, [0, 1], 1)
    assert_allclose(P.distances_to(P.points[[2]]), [np.add.outer(X.distances([1])[0], [0, 1]).ravel()])


def test_large_constructions_hold_no_matrix():
    with mm.configure(memory_budget=2**26):
        P = mm.product(datasets.circle(400), datasets.circle(400), 1).snowflake()
        assert P.distances([0]).max() == pytest.approx((2 * np.pi) ** 0.5)
        ring = mm.quotient(np.arange(50_001), np.arange(50_001) % 50_000)
        assert ring.distances([10], [49_990, 25_010, 30]).tolist() == [[20, 25_000, 20]]


@pytest.mark.parametrize("kind", KINDS)
def test_quotient(kind):
    X, new = factor(kind)
    labels = np.array([2, 0, 2, 1, 3, 1, 4])[: len(X)]
    Q, first = mm.quotient(X, 10 * labels), np.unique(labels, return_index=True)[1]
    D = chains(X.distances(), labels)
    assert_allclose(Q.distances(), D[np.ix_(first, first)])
    assert_allclose(Q.weights, np.bincount(labels, X.weights))
    assert Q.nodes == tuple(10 * labels[first])
    assert_allclose(Q.distances_to(Q.points), Q.distances(), atol=1e-12)
    if kind != "graph":
        assert_allclose(Q.distances_to(new), (X.distances_to(new)[:, :, None] + D[:, first]).min(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", mm.Isomap(8)])
@pytest.mark.parametrize("count", [1, 3, 100, 10**9])
def test_larger_quotients(rng, metric, count):
    X, labels = Space(rng.random((200, 2)), metric), rng.integers(count, size=200)
    Q, first = mm.quotient(X, labels), np.unique(labels, return_index=True)[1]
    assert_allclose(Q.distances(), chains(X.distances(), labels)[np.ix_(first, first)])
    assert_allclose(Q.distances_to(X.points[first]), Q.distances(), atol=1e-12)


def test_a_quotient_goes_by_labels():
    path = nx.path_graph("abcde")
    for labels in dict(zip("edcba", "wzyxw")), pd.Series(list("wzyxw"), list("edcba")):
        Q = mm.quotient(path, labels)
        assert (Q.nodes, Q.distances().tolist()) == (tuple("wxyz"), reference.cycle(4).tolist())
    assert mm.quotient([0, 1, 2], ["b", 1, (0, 1)]).nodes == ("b", 1, (0, 1))


@pytest.mark.parametrize("t", [0, 0.3, 1])
def test_a_geodesic_divides_the_distance(rng, t):
    X, Y = Space(rng.random((6, 2))), Space(3 * rng.random((6, 3)))
    r = mm.gromov_wasserstein(X, Y, exact=True)
    middle = mm.interpolate(r, t)
    assert mm.gromov_wasserstein(X, middle, exact=True).value == pytest.approx(t * r.value, abs=1e-9)
    assert mm.gromov_wasserstein(middle, Y, exact=True).value == pytest.approx((1 - t) * r.value, abs=1e-9)


@pytest.mark.parametrize("t", [0, 0.6])
def test_a_geodesic_splits_points(t):
    (X, x), (Y, y) = factor("plane"), factor("graph")
    r = mm.gromov_wasserstein(X, Y)
    middle, (i, j) = mm.interpolate(r, t), np.nonzero(r.coupling)
    assert_allclose(middle.distances(), (1 - t) * X.distances(i, i) + t * Y.distances(j, j))
    assert_allclose(middle.weights, r.coupling[i, j])
    expected = (1 - t) * X.distances_to(x)[:, i] + t * Y.distances_to(y)[:, j]
    assert_allclose(middle.distances_to(list(zip(x, y))), expected)
    assert middle.nodes == tuple((a, Y.nodes[b]) for a, b in zip(i, j))


def constructed(name):
    X, G = factor("view")[0], factor("graph")[0]
    match name:
        case "snowflake":
            return factor("samples")[0].snowflake(0.7)
        case "flat product":
            return mm.product([0, 1, 3], [0, 2])
        case "product":
            return mm.product(X, G, np.inf).subspace([0, 7, 9, 13, 21, 24]).scaled(2)
        case "quotient":
            return mm.quotient(G, list("xyzxw"))
        case "nested":
            return mm.quotient(mm.product(X, [0, 1], 1).snowflake(), [0, 1, 2, 3, 4, 5, 0, 6, 6, 2])
        case "geodesic":
            return mm.interpolate(mm.gromov_wasserstein(X, factor("frame")[0]), 0.25)


NAMES = ["snowflake", "flat product", "product", "quotient", "nested", "geodesic"]


@pytest.mark.parametrize("name", NAMES)
def test_solvers_see_a_construction_as_its_matrix(name):
    X = constructed(name)
    plain = Space.from_matrix(X.distances(), X.weights)
    assert mm.kmeans(X, 2, exact=True).cost == pytest.approx(mm.kmeans(plain, 2, exact=True).cost)
    assert mm.gromov_wasserstein(X, plain).value == pytest.approx(0, abs=1e-9)
    assert mm.gromov_hausdorff(X, plain).upper == pytest.approx(0, abs=1e-9)
    assert mm.distortion(X, plain, mm.align(X, plain, rng=0).f) == pytest.approx(0, abs=1e-9)


@briefly_trained
@pytest.mark.parametrize("name", NAMES)
def test_constructions_are_pickled_and_saved(name):
    X = constructed(name)
    m = mm.gmmd(X, [0, 1, 3], max_iter=1, rng=0)
    m.save("m.npz")
    loaded = mm.load_matching("m.npz")
    for copy in loaded.X, pickle.loads(pickle.dumps(X)):
        assert_allclose(copy.distances(), X.distances())
        assert_allclose(copy.distances_to(X.points), X.distances(), atol=1e-9)
        assert (copy.nodes, copy.weights.tolist()) == (X.nodes, X.weights.tolist())
    assert_allclose(loaded.f(X.points), m.f(X.points))


@briefly_trained
def test_a_saved_construction_asks_for_the_function_inside():
    words = factor("words")[0]
    other = Space([0, 1], lambda a, b: float(abs(a - b).sum()))
    for X, metric in (words.snowflake(), gap_in_length), (P := mm.product(words, other), P.metric):
        mm.gmmd(X, [0, 1, 3], max_iter=1, rng=0).save("m.npz")
        with pytest.raises(ValueError, match="gap_in_length"):
            mm.load_matching("m.npz")
        assert_allclose(mm.load_matching("m.npz", metric=metric).X.distances(), X.distances())
    with pytest.raises(ValueError, match="made from"):
        mm.load_matching("m.npz", metric=gap_in_length)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: X.snowflake(2), "at most 1"),
        (lambda X: X.snowflake(0), "above 0"),
        (lambda X: mm.product(X, X, 0.5), "at least 1"),
        (lambda X: mm.product(X, nx.path_graph(2)).distances_to([0, 1]), "list of pairs"),
        (lambda X: Space([5, 6, 7], X.snowflake().metric), "its own 3 points"),
        (lambda X: mm.quotient(X, [0, 1]), "each of the 3"),
        (lambda X: mm.quotient(X, [0, np.nan, 1]), "no entry for the point 1"),
        (lambda X: mm.quotient(X, np.eye(3)), "flat"),
        (lambda X: mm.interpolate(mm.gromov_wasserstein(X, X), 1.5), "between 0 and 1"),
        (lambda X: mm.interpolate(X, 0.5), "gromov_wasserstein"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(Space([0, 1, 3]))
