"""Each part of the search for centres, against plain NumPy and brute force."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace._runtime.deadline import Deadline
from mmspace.medoids.local.search import Search
from mmspace.medoids.local.sites import GraphSites, MatrixSites, RowSites
from mmspace.medoids.relaxation.annealing import Annealer
from mmspace.medoids.relaxation.branching import Brancher
from mmspace.medoids.relaxation.costs import MatrixCosts
from mmspace.medoids.relaxation.crossover import crossover
from mmspace.medoids.relaxation.program import Program


def problem(seed, n=16, p=1, dim=4, whole=False):
    """`Costs`, and the same as a plain table with one row a centre."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, dim))
    D = np.ceil(8 * cdist(x, x)) if whole else cdist(x, x)
    weights = np.ones(n) if whole else rng.random(n) * (np.arange(n) % 7 > 0)
    return MatrixCosts(MatrixSites(np.arange(n), np.arange(n), weights, D), 1.0, float(p)), D**p * weights


def cost(table, centers):
    return table[list(centers)].min(axis=0).sum()


def every_cost(table, k):
    return {S: cost(table, S) for S in itertools.combinations(range(len(table)), k)}


def textbook_optimum(table, k, integral=True):
    """By the formulation of ReVelle and Swain, with one variable for each site and client."""
    n, eye, ones = len(table), sparse.eye_array(len(table)), np.ones((1, len(table)))
    rows = sparse.block_array(
        [[ones, None], [None, sparse.kron(ones, eye)], [sparse.kron(eye, ones.T), -sparse.eye_array(n * n)]]
    )
    limits = np.r_[k, np.ones(n), np.zeros(n * n)], np.r_[k, np.ones(n), np.ones(n * n)]
    return milp(
        np.r_[np.zeros(n), table.ravel()],
        constraints=LinearConstraint(rows, *limits),
        integrality=(np.arange(n + n * n) < n) * integral,
        options={"mip_rel_gap": 0},
    ).fun


@pytest.mark.parametrize("kind", ["matrix", "rows", "graph"])
def test_a_swap_is_priced_at_its_change_in_cost(rng, kind):
    X = mm.MetricMeasureSpace(rng.random((40, 2)), mm.Isomap() if kind == "graph" else None, rng.random(40))
    operator = X.operator
    sites = {
        "matrix": lambda: MatrixSites.of(operator, X.weights),
        "rows": lambda: RowSites(operator, X.weights),
        "graph": lambda: GraphSites(operator.form(), X.weights),
    }[kind]()
    table = operator.block(sites.points, sites.points) ** 2 * sites.weights
    search, others = Search(sites, 4, 2.0, 1.0, rng, Deadline()), np.arange(4, 40)
    changes = [
        min(cost(table, {0, 1, 2, 3, c} - {m}) for m in range(4)) - cost(table, range(4)) for c in others
    ]
    state = search.starting_from(np.arange(4))
    np.testing.assert_allclose(sites.prices(state, others), changes, atol=1e-10)
    assert search.descend(state).total[0] == pytest.approx(cost(table, state.centers))


@pytest.mark.parametrize("p", [1, 2.5])
def test_shortlists_hold_the_costs_below_the_caps(rng, p):
    costs, table = problem(0, p=p)
    sites, caps = np.array([9, 2, 5]), rng.random(16) * 0.4
    lists, expected = costs.below(sites, caps), np.where(table <= caps, table, 0)[sites]
    np.testing.assert_allclose(lists.as_sparse(16).toarray(), expected)
    np.testing.assert_allclose(lists.transposed(16).as_sparse(3).toarray(), expected.T)
    np.testing.assert_allclose(costs.served(sites)[1:], np.sort(table[sites], axis=0)[:2])


def test_the_grain_divides_every_cost():
    assert (problem(0, whole=True)[0].grain, problem(0)[0].grain) == (1, 0)


@pytest.mark.parametrize("seed", range(6))
def test_annealing_ends_where_no_swap_gains(seed):
    costs, table = problem(seed, 30)
    annealer = Annealer(costs, np.arange(30), table.max(axis=0) + 1)
    centers = set(annealer.run(np.arange(5), 0.1, 100, np.random.default_rng(seed)))
    assert len(centers) == 5
    assert (
        min(cost(table, centers - {m} | {c}) for m in centers for c in range(30))
        >= cost(table, centers) - 1e-12
    )


def test_crossover_is_no_worse_than_either_parent(rng):
    costs, table = problem(0, 60, dim=1)
    gains = []
    for _ in range(40):
        parents = [rng.choice(60, 12, replace=False) for _ in range(2)]
        child = crossover(costs, *parents)
        assert len(set(child)) == 12
        assert set(child) <= set(np.concatenate(parents))
        gains.append(min(cost(table, parent) for parent in parents) - cost(table, child))
    assert min(gains) > -1e-12
    assert np.median(gains) > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_root_bound_nears_that_of_the_linear_program(seed):
    costs, table = problem(seed, 50, dim=8)
    brancher = Brancher(costs, np.arange(6), Deadline())
    brancher.tighten_root(14)
    assert (
        0.999 * textbook_optimum(table, 6, integral=False)
        <= brancher.lower
        <= textbook_optimum(table, 6) + 1e-9
    )


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_branching_lists_all_that_are_near_the_best(seed, whole):
    costs, table = problem(seed, whole=whole)
    every = every_cost(table, 4)
    brancher = Brancher(costs, np.arange(4), Deadline(), within=0.07)
    while brancher.is_open:
        assert brancher.lower <= min(every.values()) * (1 + 1e-12)
        brancher.advance()
    assert {S for S, _ in brancher.listed()} == {S for S in every if every[S] <= 1.07 * min(every.values())}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_highs_finishes_what_the_root_leaves(seed, whole):
    costs, table = problem(seed, 50, dim=12, whole=whole)
    brancher = Brancher(costs, np.arange(7), Deadline())
    brancher.tighten_root(1 + seed)
    if brancher.is_open:
        Program(brancher).solve(Deadline(60))
    assert brancher.finished
    assert cost(table, brancher.best) == pytest.approx(textbook_optimum(table, 7))
