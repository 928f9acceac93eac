"""The simplex, the line and Sinkhorn, against SciPy's linear programs and the plain iteration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from mmspace.transport.entropic import sinkhorn, unbalanced_sinkhorn
from mmspace.transport.exact import Plan, Transport, wasserstein
from mmspace.transport.line import line_wasserstein
from mmspace.transport.splitting import split_plan


@st.composite
def problems(draw):
    """Costs and masses with or without ties, which make pivots degenerate."""
    rng, n, m = (
        np.random.default_rng(draw(st.integers(0, 2**32))),
        draw(st.integers(1, 12)),
        draw(st.integers(1, 12)),
    )
    values = (
        (lambda size: rng.integers(1, 4, size) * 1.0)
        if draw(st.booleans())
        else (lambda size: rng.random(size) + 0.01)
    )
    a, b = values(n), values(m)
    return values((n, m)), a / a.sum(), b / b.sum()


def least_cost(costs, a, b):
    n, m = costs.shape
    sums = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))])
    return linprog(costs.ravel(), A_eq=sums, b_eq=np.r_[a, b]).fun


def check_marginals(T, a, b):
    assert_allclose(np.r_[T.sum(axis=1), T.sum(axis=0)], np.r_[a, b], atol=1e-12)


@given(problems())
def test_warm_starts_reach_the_optimum_with_its_certificate(problem):
    first, a, b = problem
    solver = Transport(a, b)
    for costs in first, -first, first**2 - 2, 1e-30 * first:
        plan, (u, v), scale = solver.solve(costs), solver.potentials, abs(costs).max() or 1
        check_marginals(plan.dense(costs.shape), a, b)
        assert plan.cost(costs) / scale == pytest.approx(least_cost(costs / scale, a, b), abs=1e-8)
        assert (costs - u[:, None] - v).min() >= -1e-12 * scale
        assert (a @ u + b @ v) / scale == pytest.approx(plan.cost(costs) / scale, abs=1e-12)


@given(problems(), st.sampled_from([1, 2, 7, 300]))
def test_on_a_line_both_solvers_agree(problem, p):
    costs, a, b = problem
    x, y = np.sort(costs[:, 0]), np.sort(costs[0]) ** 2
    assert wasserstein(abs(x[:, None] - y), a, b, p)[0] == pytest.approx(
        line_wasserstein(x, a, y, b, float(p)), rel=1e-9
    )


@given(problems())
def test_sinkhorn(problem):
    costs, a, b = problem
    K, v = np.exp(-costs / 0.5) * np.outer(a, b), np.ones(len(b))
    for _ in range(3000):
        u = a / (K @ v)
        v = b / (u @ K)
    assert_allclose(sinkhorn(costs, a, b, 0.5).coupling, u[:, None] * K * v, atol=1e-8)
    sharp = sinkhorn(costs, a, b, 1e-9)
    check_marginals(sharp.coupling, a, b)
    assert sharp.value == pytest.approx(least_cost(costs, a, b), abs=1e-7)


@given(problems())
def test_unbalanced_sinkhorn_is_stationary(problem):
    costs, a, b = problem
    P = unbalanced_sinkhorn(costs, a, b, 0.3, 0.7, np.zeros(len(b)))
    marginals = np.log(P.sum(axis=1) / a)[:, None] + np.log(P.sum(axis=0) / b)
    assert np.ptp(costs + 0.3 * np.log(P / np.outer(a, b)) + 0.7 * marginals) < 1e-4


def test_a_split_plan_keeps_the_marginals_and_the_coarse_plan(rng):
    cells, (a, b) = (
        (rng.integers(5, size=60), rng.integers(7, size=45)),
        (rng.dirichlet(np.ones(n)) for n in (60, 45)),
    )
    coarse = Transport(np.bincount(cells[0], a), np.bincount(cells[1], b)).solve(rng.random((5, 7)))
    plan = split_plan(coarse, cells, (a, b), (rng.random(60), rng.random(45)))
    check_marginals(plan.dense((60, 45)), a, b)
    assert_allclose(
        Plan(cells[0][plan.rows], cells[1][plan.cols], plan.masses).dense((5, 7)),
        coarse.dense((5, 7)),
        atol=1e-12,
    )


def test_equal_masses_are_split_into_no_slivers(rng):
    masses, cells = np.full(30_000, 1 / 30_000), np.arange(30_000) % 3
    coarse = Plan(np.arange(3), np.arange(3), (1 + 1e-14 * rng.normal(size=3)) / 3)
    plan = split_plan(coarse, (cells, cells), (masses, masses), (masses, masses))
    np.testing.assert_array_equal(plan.masses, masses)
