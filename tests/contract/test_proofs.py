"""No lower bound passes the brute-force optimum, under near ties, high exponents and extreme weights."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, squareform
from scipy.special import logsumexp

import mmspace as mm
from tests import reference as ref

Space = mm.MetricMeasureSpace
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
KINDS = st.sampled_from(["near ties", "far point", "no triangle", "plane"])
EXPONENTS = st.sampled_from([1, 2, 3, 8, 128, 1000])


def matrix(kind, n, rng):
    if kind == "near ties":
        return squareform(1 + 0.03 * rng.random(n * (n - 1) // 2))
    if kind == "no triangle":
        return squareform(rng.random(n * (n - 1) // 2) ** 4)
    x = rng.random((n, 2))
    x[-1] = [1000, 0] if kind == "far point" else x[-1]
    return cdist(x, x)


def p_mean(gaps, masses, p):
    """Over the last two axes, in logarithms."""
    with np.errstate(divide="ignore"):
        return np.exp(logsumexp(p * np.log(abs(gaps)) + np.log(masses), axis=(-2, -1)) / p)


def over_bijections(A, B, p):
    F = np.array(list(itertools.permutations(range(len(A)))))
    return F, p_mean(A - B[F[:, :, None], F[:, None]], len(A) ** -2, p)


def holds(r, least, slack=1e-8):
    return r.lower <= least * (1 + slack) + 1e-11 and (
        not r.is_exact or r.value <= least * (1 + slack) + 1e-11
    )


@given(KINDS, EXPONENTS, SEEDS)
def test_maps(kind, p, rng):
    A, B = matrix(kind, 5, rng), matrix(kind, 5, rng)
    X, Y, (F, own) = Space.from_matrix(A), Space.from_matrix(B), over_bijections(A, B, p)
    both = own[:, None] + own + p_mean(A[:, np.argsort(F)].transpose(1, 0, 2) - B[F][:, None], 1 / 25, p)
    for r, least in (
        (mm.gromov_monge(X, Y, p, exact=True), own.min()),
        (mm.bgm(X, Y, p, exact=True), both.min()),
    ):
        assert r.is_exact
        assert r.value == pytest.approx(least, rel=1e-8)
    assert max(vars(mm.memoli_bounds(X, Y, p)).values()) <= own.min() * (1 + 1e-9)
    assert holds(mm.gromov_wasserstein(X, Y, p), own.min())


@settings(max_examples=settings().max_examples // 2)
@given(KINDS, st.sampled_from([1, 3, 8]), SEEDS)
def test_exact_gw_is_never_beaten_by_a_bijection(kind, p, rng):
    A, B = matrix(kind, 4, rng), matrix(kind, 4, rng)
    r = mm.gromov_wasserstein(Space.from_matrix(A), Space.from_matrix(B), p, exact=True)
    assert r.is_exact
    assert holds(r, over_bijections(A, B, p)[1].min(), 1e-6)


@given(KINDS, st.sampled_from([1, 2, 3]), st.sampled_from([1, 8, 30]), SEEDS)
def test_weighted_gw(kind, p, spread, rng):
    X, Y = (Space.from_matrix(matrix(kind, n, rng), np.exp(-spread * rng.random(n))) for n in (2, 3))
    A, B = X.distances(), Y.distances()
    ends = [
        ref.north_west(X.weights, Y.weights[list(order)])[:, np.argsort(order)]
        for order in itertools.permutations(range(3))
    ]
    attained = min(
        ref.gw_loss(A, B, t * S + (1 - t) * T, p)
        for S, T in itertools.combinations(ends, 2)
        for t in (0, 0.5, 1)
    )
    assert holds(mm.gromov_wasserstein(X, Y, p), attained ** (1 / p))


@given(KINDS, SEEDS)
def test_gromov_hausdorff(kind, rng):
    A, B = matrix(kind, 4, rng), matrix(kind, 3, rng)
    r = mm.gromov_hausdorff(Space.from_matrix(A), Space.from_matrix(B))
    assert [r.lower, r.upper] == pytest.approx([ref.gromov_hausdorff(A, B)] * 2, rel=1e-8)


@given(EXPONENTS, st.sampled_from([3, 12, 90]), SEEDS)
def test_a_mirror_image_has_no_lower_bound(p, n, rng):
    x, weights, order = rng.integers(9, size=(n, 2)) / 7, np.geomspace(1, 1e-11, n), rng.permutation(n)
    X, Y = Space(x, "euclidean", weights), Space(x[order] * [-1, 1], "euclidean", weights[order])
    assert max(vars(mm.memoli_bounds(X, Y, p)).values()) < 1e-12


def test_a_polygon_against_a_slightly_moved_copy(rng):
    x = mm.datasets.circle(12).points
    y = x + 1e-5 * rng.normal(size=x.shape)
    assert mm.gromov_monge(x, y, p=4).value <= mm.distortion(x, y, np.arange(12), p=4) * (1 + 1e-9)


@pytest.mark.parametrize(
    "solver", [mm.gromov_hausdorff, mm.gromov_monge, mm.bgm, mm.gromov_wasserstein, mm.ubgm]
)
def test_one_meaning_of_exact_and_time_limit(solver, rng, monkeypatch):
    x, y = rng.random((2, 300, 2))
    with pytest.warns(mm.ConvergenceWarning, match="time_limit=0") as caught:
        assert not solver(x, y, time_limit=0).is_exact
    assert caught[0].filename == __file__
    assert solver(x, x[::-1], exact=True).is_exact
    monkeypatch.setattr(
        "mmspace.alignment.search.anchors.Anchors.match", lambda *_, **__: pytest.fail("It searched first.")
    )
    with pytest.raises(ValueError, match="exact=True takes"):
        solver(x, y, exact=True)


def test_highs_is_silent_and_can_be_interrupted(rng, capfd):
    import signal

    x = mm.datasets.sphere(600)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(2)
    with pytest.raises(KeyboardInterrupt):
        mm.covering_number(x, 0.4, exact=True)
    signal.signal(signal.SIGALRM, before)
    assert mm.covering_number(range(9), 2, exact=True).value == 3
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("seed", range(4))
def test_ugw_reaches_an_independent_minimum(seed):
    rng = np.random.default_rng(seed)
    X, Y = (Space(rng.random((n, 2)), weights=1 + rng.random(n)) for n in (3, 4))
    A, B = X.distances(), Y.distances()

    def objective(roots):
        T = roots.reshape(3, 4) ** 2
        return ref.gw_loss(A, B, T, 2) + 0.05 * ref.marginal_penalties(T, X.weights, Y.weights)

    least = min(minimize(objective, rng.random(12) ** 3).fun for _ in range(15))
    r = mm.unbalanced_gromov_wasserstein(X, Y, penalty=0.05)
    assert r.lower**2 <= r.value**2 <= least * (1 + 1e-4)
