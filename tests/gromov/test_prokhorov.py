"""The Gromov-Hausdorff-Prokhorov distance, against every correspondence and closed forms."""

import itertools

import networkx as nx
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose

import mmspace as mm
from mmspace import datasets
from mmspace._runtime.deadline import Deadline
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.prokhorov_bounds import by_laws

Space = mm.MetricMeasureSpace


def brute_force(X, Y):
    """The mass outside a relation is that of the worst set of rows, by the theorem of Strassen."""
    n, m, A, B = len(X), len(Y), X.distances(), Y.distances()
    gaps = np.abs(A[:, None, :, None] - B[None, :, None, :]).reshape(n * m, n * m)
    R = np.array(list(itertools.product([False, True], repeat=n * m)))
    halves = np.where(R[:, :, None] & R[:, None], gaps, 0).max(axis=(1, 2)) / 2
    R, sets = R.reshape(-1, n, m), np.array(list(itertools.product([0, 1], repeat=n)))
    outside = (sets @ X.weights - (sets @ R > 0) @ Y.weights).max(axis=1)
    return np.maximum(halves, outside)[R.any(axis=1).all(axis=1) & R.any(axis=2).all(axis=1)].min()


def check_witness(r, X, Y):
    related, plan = r.correspondence.toarray(), r.plan.toarray()
    i, j = np.nonzero(related)
    assert (set(i), set(j)) == (set(range(len(X))), set(range(len(Y))))
    assert_allclose(plan.sum(axis=1), X.weights, atol=1e-12)
    assert_allclose(plan.sum(axis=0), Y.weights, atol=1e-12)
    distortion = np.abs(X.distances(i, i) - Y.distances(j, j)).max()
    assert r.upper == pytest.approx(max(distortion / 2, plan[~related].sum()), abs=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_against_every_correspondence(seed):
    """With ties, copies, massless points, and distances that break the triangle inequality."""
    rng = np.random.default_rng(seed)
    scale, metric = [0.1, 0.5, 2][seed % 3], ["euclidean", "sqeuclidean"][seed % 2]
    X, Y = (
        Space(rng.random((n, 2)).round(seed % 5), metric, rng.multinomial(7, np.full(n, 1 / n))).scaled(scale)
        for n in (3, 2 + seed % 4 % 3)
    )
    r, expected = mm.gromov_hausdorff_prokhorov(X, Y), brute_force(X, Y)
    assert r.is_exact
    assert r.value == r.lower == pytest.approx(expected, abs=1e-12)
    check_witness(r, X, Y)
    problem = Problem(X.distances(), X.weights, Y.distances(), Y.weights)
    assert by_laws(problem, 0.5, 0, 4, Deadline()) <= expected + 1e-12


def test_it_is_a_metric(rng):
    spaces = [Space(rng.random((n, 2)), weights=rng.random(n)) for n in (5, 6, 7, 8)]
    D = np.array([[mm.gromov_hausdorff_prokhorov(X, Y, exact=True).value for Y in spaces] for X in spaces])
    assert_allclose(D, D.T)
    assert not D.diagonal().any()
    assert (D[:, None] <= D[:, :, None] + D + 1e-9).all()


def test_far_apart_points_leave_the_total_variation(rng):
    x, (u, v) = 1e4 * rng.random((9, 2)), rng.dirichlet(np.ones(9), 2)
    r = mm.gromov_hausdorff_prokhorov(Space(x, weights=u), Space(x[::-1], weights=v[::-1]))
    assert r.lower == pytest.approx(np.abs(u - v).sum() / 2)


def test_in_small_units_it_is_still_resolved():
    r = mm.gromov_hausdorff_prokhorov([0, 1e-30], [0, 5e-30])
    assert (r.lower, r.upper) == pytest.approx((2e-30, 2e-30), rel=1e-12, abs=0)


def test_polygons_converge():
    r = mm.gromov_hausdorff_prokhorov(X := datasets.circle(40), Y := datasets.circle(120))
    check_witness(r, X, Y)
    assert 0 < r.lower <= r.upper <= 2 * np.pi / 120 + 1e-12


def test_larger_spaces_get_both_bounds(rng):
    X = Space(rng.random((150, 2)))
    Y = X.with_weights(X.points[:, 0] ** 3)
    r = mm.gromov_hausdorff_prokhorov(X, Y)
    check_witness(r, X, Y)
    # The identity glues the two spaces, which bounds the distance by Prokhorov's.
    glued = min(
        max(t, ot.emd2(X.weights, Y.weights, 1.0 * (X.distances() > t))) for t in np.arange(0, 1, 0.05)
    )
    assert r.upper / 4 < r.lower < r.upper <= glued
    with pytest.warns(mm.ConvergenceWarning, match="gromov_hausdorff_prokhorov stopped"):
        assert mm.gromov_hausdorff_prokhorov(X, Y, init=r, time_limit=0).upper <= r.upper + 1e-12
    with pytest.raises(ValueError, match="n m <= 1024"):
        mm.gromov_hausdorff_prokhorov(X, Y, exact=True)


def test_graphs_are_spaces():
    assert mm.gromov_hausdorff_prokhorov(nx.complete_graph(6), nx.path_graph(6)).value == 2
