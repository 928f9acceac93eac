import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import mmspace as mm

Space = mm.MetricMeasureSpace


def whole_cube(metric, dim, reach):
    """SciPy's graph on a cube of the same environment, and the node of each site."""
    side = 2 * reach + 1
    times = metric.environment(dim).search(np.zeros(dim, dtype=int), reach).edges
    tails, axes = np.nonzero(np.isfinite(times))
    graph = sparse.csr_array(
        (times[tails, axes], (tails, tails + side ** (dim - 1 - axes))), shape=(side**dim,) * 2
    )
    return graph, lambda sites: np.ravel_multi_index(
        tuple(np.rint(sites).astype(int).T + reach), (side,) * dim
    )


@pytest.mark.parametrize(
    ("law", "dim", "t", "reach"),
    [
        (stats.expon(), 2, 4, 60),
        (stats.expon(), 1, 30, 200),
        (stats.uniform(), 3, 0.7, 20),
        (stats.pareto(1), 2, 12, 40),
        (stats.bernoulli(0.7), 2, 2.5, 70),
    ],
)
def test_the_ball_has_the_distances_of_the_whole_lattice(law, dim, t, reach):
    X = mm.percolation_ball(t, law, dim, rng=5)
    graph, node = whole_cube(mm.FirstPassage(law, rng=5), dim, reach)
    nodes = node(X.points * t)
    assert_array_equal(nodes, np.flatnonzero(sparse.csgraph.dijkstra(graph, False, graph.shape[0] // 2) < t))
    assert_allclose(X.distances(), sparse.csgraph.dijkstra(graph, False, nodes)[:, nodes] / t, atol=1e-12)


def test_a_large_ball():
    X = mm.percolation_ball(45, stats.expon(), rng=1)
    graph, node = whole_cube(mm.FirstPassage(stats.expon(), rng=1), 2, 160)
    assert_array_equal(
        node(X.points * 45), np.flatnonzero(sparse.csgraph.dijkstra(graph, False, graph.shape[0] // 2) < 45)
    )


def test_geodesics_leave_the_sites_and_all_queries_agree(rng):
    metric, sites = mm.FirstPassage(stats.expon(), rng), [[-3, 100], [9, 104], [0, 90]]
    X = Space(sites[:2], metric)
    path = X.geodesic(0, 1)
    assert (abs(np.diff(path.points, axis=0)).sum(axis=1) == 1).all()
    assert Space(path.points, metric).distances().diagonal(1).sum() == pytest.approx(path.length)
    assert_allclose(X.distances_to(sites), Space(sites, metric).distances(None, [0, 1]))


def test_times_follow_the_law_independently():
    times = (
        mm.FirstPassage(stats.gamma(2), rng=0)
        .environment(2)
        .search(np.array([7, -7]), 80)
        .edges.reshape(161, 161, 2)[:-1, :-1]
    )
    assert stats.kstest(times.ravel(), stats.gamma(2).cdf).pvalue > 0.01
    for a, b in (times[1:], times[:-1]), (times[:, 1:], times[:, :-1]), (times[..., 0], times[..., 1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize(("c", "t", "r"), [(1, 5, 4), (0.1, 0.3, 2), (2, 7, 3)])
def test_constant_times(c, t, r):
    X = mm.percolation_ball(t, c)
    assert len(X) == 2 * r**2 + 2 * r + 1
    assert_allclose(X.distances(), c * cdist(X.points, X.points, "cityblock"))


def test_estimates():
    line = mm.datasets.time_constant(stats.gamma(3), [2], distance=400, n_repeats=40, rng=0)
    assert line.standard_error == pytest.approx(2 * np.sqrt(3 / 400 / 40), rel=0.3)
    assert abs(line.value - 6) < 3 * line.standard_error
    # Alm and Deijfen (2015) estimate 0.404 for exponential times.
    plane = mm.datasets.time_constant(stats.expon(), rng=0)
    assert abs(plane.value - 0.404) < 2.5 * plane.standard_error < 0.02
    assert_allclose(abs(mm.datasets.limit_shape(2, distance=20, n_repeats=2).boundary).sum(axis=1), 0.5)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_limit_of_constant_times_is_the_l1_ball(rng, dim):
    directions = np.vstack([np.eye(dim)[0], rng.normal(size=(3, dim))])
    X = mm.datasets.limit_shape(2, directions, distance=8, n_repeats=2).space(400)
    assert len(X) == pytest.approx(400, rel=0.5)
    assert 0.4 < abs(X.points).sum(axis=1).max() <= 0.5 + 1e-9
    assert_allclose(X.distances(), 2 * cdist(X.points, X.points, "cityblock"), atol=1e-9)
    assert_allclose(X.distances_to(directions), 2 * cdist(directions, X.points, "cityblock"))


def test_balls_tend_to_the_limit_shape():
    law = stats.uniform(1, 1)
    limit = mm.datasets.limit_shape(law, distance=40, n_repeats=5, rng=0).space(1400)
    small, large = (mm.compare_kmeans(mm.percolation_ball(t, law, rng=1), limit, 1) for t in (6, 30))
    assert limit.points[large.limit_centers[0]].tolist() == [[0, 0]]
    assert large.center_error < 0.1
    assert large.isometry.epsilon < small.isometry.epsilon / 2


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (stats.norm(), "at least 0"),
        (stats.gamma, "frozen"),
        ("expon", "a law"),
        (stats.bernoulli(0.4), "percolate"),
    ],
)
def test_bad_laws(law, message):
    with pytest.raises(ValueError, match=message):
        mm.percolation_ball(3, law)


def test_bad_sites_and_sizes():
    with pytest.raises(ValueError, match="row 1"):
        Space([0, 0.5], mm.FirstPassage(1))
    with pytest.raises(MemoryError):
        mm.percolation_ball(1e7, stats.expon())
