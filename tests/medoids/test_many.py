"""The search on neighbours alone, against the whole matrix and against proofs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace._runtime.deadline import Deadline
from mmspace.medoids.effort import Goal
from mmspace.medoids.many import ManyCentresSolver
from mmspace.medoids.relaxation.neighbour_costs import NeighbourCosts, Neighbourhoods
from mmspace.metrics.points.copies import Distinct

Space = mm.MetricMeasureSpace


def solved(X, k, p, given=()):
    solver = ManyCentresSolver(
        X.operator, X.weights, k, p, np.random.default_rng(0), Deadline(), lambda: None
    )
    return solver.solve(Goal.USUAL, given)


@pytest.mark.parametrize("metric", [None, "cityblock"])
def test_shortlists_hold_every_cost_below_the_caps(rng, metric):
    X = Space(np.indices((7, 7)).reshape(2, -1).T, metric, weights=rng.random(49) * (rng.random(49) < 0.8))
    distinct = Distinct.of(X.operator, X.weights, massless=True)
    costs = NeighbourCosts(Neighbourhoods(X.operator, distinct, 2), 1.0, 2.0)
    table, sites = (
        X.operator.block(distinct.points, distinct.points) ** 2 * distinct.masses,
        np.arange(1, 49, 2),
    )
    for caps in np.quantile(table, 0.2, axis=0), rng.random(49) * table.max(axis=0), np.full(49, np.inf):
        found = costs.below(sites, caps)
        wanted = (table[sites] <= caps * (1 + 1e-12)) & (distinct.masses > 0)
        np.testing.assert_array_equal(np.diff(found.starts), wanted.sum(axis=1))
        np.testing.assert_allclose(found.as_sparse(49).toarray(), table[sites] * wanted)


@pytest.mark.parametrize(("dim", "p"), [(2, 1), (2, 2), (12, 2), (3, 40)])
def test_its_bounds_hold_the_optimum_closely(rng, dim, p):
    x = np.vstack([rng.normal(size=(150, dim)), np.full((2, dim), 1e3)])
    X = Space(x, weights=rng.random(152) * (np.arange(152) % 9 > 0))
    least, found = mm.kmeans(X, 40, p=p, exact=True).cost, solved(X, 40, p)
    cost = X.weights @ cdist(x, x[found.centers]).min(axis=1) ** p
    assert len(set(found.centers)) == 40
    assert cost * found.lower_share <= least * (1 + 1e-9) <= cost * (1 + 2e-9)
    assert (cost / least) ** (1 / p) < 1.005


def test_spare_centres_are_not_spent(rng):
    X = Space(rng.random((30, 2)).repeat(3, axis=0), weights=np.arange(90) < 60)
    assert sorted(solved(X, 25, 2).centers // 3) == list(range(20))


def test_kmeans_needs_no_row_for_each_centre(rng):
    """The pairs are far apart, so one centre in each is best."""
    lattice = 10.0 * np.indices((50, 70)).reshape(2, -1).T
    x = np.vstack([lattice, lattice + np.array([1, 0])])[rng.permutation(7000)]
    with mm.configure(memory_budget=2**25):
        c = mm.kmeans(x, 3500, rng=0)
    assert c.cost == pytest.approx(0.5)


def test_the_first_of_many_centres_wins_a_tie(rng):
    ring = np.array([[a * i, b * j] for i, j in ((3, 4), (4, 3)) for a in (1, -1) for b in (1, -1)])
    x = np.vstack([ring - 50, [[-50, -50]], np.indices((70, 70)).reshape(2, -1).T])
    centers = rng.permutation(np.r_[:8, 9 : len(x) : 2])
    np.testing.assert_array_equal(mm.voronoi(x, centers).labels, cdist(x, x[centers]).argmin(axis=1))
