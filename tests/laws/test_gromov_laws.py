"""Laws C1 to C12 of docs/papers.md, on the exact solvers."""

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmspace as mm
from mmspace.testing import check_inequality, maps, measures, point_sets, spaces
from tests import reference

Space = mm.MetricMeasureSpace
powers = st.sampled_from([1, 2, 3])
TOL = 1e-8


def gh(X, Y):
    return mm.gromov_hausdorff(X, Y, exact=True).upper


def gm(X, Y, p):
    return mm.gromov_monge(X, Y, p, exact=True).value


def bgm(X, Y, p):
    return mm.bgm(X, Y, p, exact=True).value


def W(X, u, v, p=1):
    return Space([u, v], mm.Wasserstein(X, p)).distances()[0, 1]


def law_distance(X, Y, p):
    values, masses = (
        [f(Z).ravel() for Z in (X, Y)] for f in (Space.distances, lambda Z: np.outer(Z.weights, Z.weights))
    )
    return ot.wasserstein_1d(*values, *masses, p=p) ** (1 / p)


@st.composite
def alike(draw, count, kind=None, uniform=False, max_size=5):
    """Spaces with the same masses in some order."""
    n = draw(st.integers(1, max_size))
    masses = [1] * n if uniform else draw(st.lists(st.integers(1, 2), min_size=n, max_size=n))
    return [
        draw(spaces(kind, min_size=n, max_size=n)).with_weights(draw(st.permutations(masses)))
        for _ in range(count)
    ]


@st.composite
def mapped(draw, kind=None):
    X, Y = draw(spaces(kind)), draw(spaces(kind))
    return X, Y, draw(maps(X, Y)), draw(maps(Y, X))


@given(spaces(max_size=3), spaces(max_size=3), spaces(max_size=7))
def test_c1_gromov_hausdorff(X, Y, Z):
    n, m = len(X), len(Y)
    gaps = abs(X.distances()[:, None, :, None] - Y.distances()[None, :, None, :]).reshape(n * m, -1)
    relations = [
        R
        for R in reference.all_maps(n * m, 2).astype(bool)
        if R.reshape(n, m).any(0).all() and R.reshape(n, m).any(1).all()
    ]
    assert gh(X, Y) == pytest.approx(min(gaps[R][:, R].max() for R in relations) / 2, abs=TOL)
    assert gh(X, Z) <= gh(X, Y) + gh(Y, Z) + TOL
    assert abs(X.diameter() - Z.diameter()) - TOL <= 2 * gh(X, Z) <= max(X.diameter(), Z.diameter()) + TOL


@given(mapped())
def test_c2_small_codistortion_gives_near_inverses(example):
    X, Y, f, g = example
    own = mm.distortion(X, Y, f, p=np.inf), mm.distortion(Y, X, g, p=np.inf)
    codistortion = mm.distortion(X, Y, f, g, np.inf) - sum(own)
    assert X.distances(cols=g[f]).diagonal().max() <= codistortion + TOL
    assert max(own) <= 2 * codistortion + TOL


@given(mapped())
def test_c3_c4_eps_isometries(example):
    X, Y, h, _ = example
    r = mm.gromov_hausdorff(X, Y, exact=True)
    assert r.upper <= mm.check_isometry(X, Y, h).gh_upper + TOL
    assert mm.check_isometry(X, Y, r.f).epsilon <= 2 * r.upper + TOL


def test_c3_c4_are_sharp():
    assert gh([0, 2], [-1, 0, 3, 4]) == mm.check_isometry([0, 2], [-1, 0, 3, 4], [1, 2]).gh_upper == 1.5
    assert mm.check_isometry([0], [0, 1], [0]).epsilon == 2 * gh([0], [0, 1])


@given(alike(3), powers)
def test_c5_bgm_is_a_metric(three, p):
    X, Y, Z = three
    assert bgm(X, Y, p) == pytest.approx(bgm(Y, X, p), abs=TOL)
    assert bgm(X, Z, p) <= bgm(X, Y, p) + bgm(Y, Z, p) + TOL
    assert 2 * gm(X, Y, p) - TOL <= bgm(X, Y, p) <= 3 * gm(X, Y, p) + TOL


@given(alike(2, "tree", max_size=4) | alike(2, "euclidean", max_size=4))
def test_c5_the_inverse_is_best_under_negative_type(two):
    (A, a), (B, b) = ((Z.distances(), Z.weights) for Z in two)
    least = reference.pair_objective(
        A, a, B, b, reference.preserving(a, b), reference.preserving(b, a), 2
    ).min()
    assert least == pytest.approx(3 * gm(*two, 2), abs=TOL) == bgm(*two, 2)


@given(alike(2, max_size=3), powers)
def test_c6_lower_bounds(two, p):
    bounds, gw = mm.memoli_bounds(*two, p), mm.gromov_wasserstein(*two, p, exact=True).value
    assert bounds.second == pytest.approx(law_distance(*two, p), abs=1e-3)
    assert bounds.size - 1e-5 <= bounds.second <= gw + 1e-5
    assert gw <= gm(*two, p) + 1e-5


@given(alike(2, "euclidean", uniform=True), st.integers(0, 99))
def test_c6_no_coupling_beats_the_best_bijection(two, seed):
    (X, Y), rng = two, np.random.default_rng(seed)
    T = sum(share * rng.permutation(np.eye(len(X))) for share in rng.dirichlet([1, 1, 1])) / len(X)
    assert gm(X, Y, 2) ** 2 <= reference.gw_loss(X.distances(), Y.distances(), T, 2) + TOL


@given(alike(2, max_size=4), powers)
def test_c7_against_gromov_hausdorff(two, p):
    X, Y = two
    assert 2 * gh(X, Y) <= (2 * X.weights.min() ** 2) ** (-1 / p) * gm(X, Y, p) + TOL
    assert mm.ubgm(X, Y, p, penalty=0, exact=True).value <= 6 * gh(X, Y) + TOL


@given(alike(2, max_size=3), powers, st.sampled_from([0.1, 1, 10]))
def test_c8_ubgm_in_its_penalty(two, p, penalty):
    def U(X, Y, penalty):
        return mm.ubgm(X, Y, p, "wasserstein", penalty=penalty, exact=True).value

    X, Y = two
    once, twice = U(X, Y, penalty), U(X, Y, 2 * penalty)
    assert once - TOL <= twice <= min(2 * once, bgm(X, Y, p)) + TOL
    assert U(X, Y, 1e7) == pytest.approx(bgm(X, Y, p), abs=TOL)
    assert U(X, Y, (penalty, 3)) == pytest.approx(U(Y, X, (3, penalty)), abs=TOL)


@given(spaces(max_size=3), spaces(max_size=3), st.data(), powers, st.sampled_from([0.5, 5]))
def test_c8_ubgm_bounds_gw(X, Y, data, p, penalty):
    f = data.draw(maps(X, Y))
    gap = mm.check_isometry(X, Y, f, p=p).measure_gap
    assert mm.gromov_wasserstein(X, Y, p, exact=True).value <= mm.distortion(X, Y, f, p=p) + 2 * gap + 1e-5
    assert (
        mm.ubgm(X, Y, 1, "wasserstein", penalty=penalty, exact=True).value
        >= min(2, penalty) * law_distance(X, Y, 1) - TOL
    )


@given(point_sets(), st.data())
def test_c9_mmd_against_wasserstein(x, data):
    X, u, v = Space(x), data.draw(measures(len(x))), data.draw(measures(len(x)))
    laplace, gaussian = (
        mm.mmd(x, x, kernel, x_weights=u, y_weights=v) for kernel in (mm.Laplace(1), mm.Gaussian(2))
    )
    assert laplace**2 <= 2 * W(X, u, v) + TOL
    assert laplace <= W(Space(x, mm.KernelInduced(mm.Laplace(1))), u, v) + TOL
    assert gaussian <= W(X, u, v) / 2 + TOL
    g, h = data.draw(maps(X, X)), data.draw(maps(X, X))
    assert mm.mmd(x[g], x[h], mm.Laplace(1)) ** 2 <= 2 * X.distances(g, h).diagonal().max() + TOL


def continuity_sides(X, Y, f, g, X2, Y2, f2, g2, modulus):
    """The change in the objective under the kernel exp(-r) with both penalties 1, and its bound."""

    def mmd(Z, i, W, j, V):
        return mm.mmd(Z.points[i], Z.points[j], mm.Laplace(1), x_weights=W.weights, y_weights=V.weights)

    def loss(X, Y, f, g):
        return mm.gmmd_loss(X, Y, Y.points[f], X.points[g], penalty=1, kernel=mm.Laplace(1))

    d_f, d_g, every = Y.distances(f, f2).diagonal().max(), X.distances(g, g2).diagonal().max(), slice(None)
    E = sum(
        3 * (1 + mm.lipschitz_constant(Z, V, h)) * W(Z, Z.weights, Z2.weights)
        for Z, Z2, V, h in ((X, X2, Y, f), (Y, Y2, X, g))
    ) + 3 * (d_f + d_g)
    first, second = loss(X, Y, f, g), loss(X2, Y2, f2, g2)
    assert abs(first.terms.distortion - second.terms.distortion) <= E + TOL
    mmds = (
        mmd(X, every, X, every, X2) + mmd(X, g, Y, g, Y2) + mmd(Y, every, Y, every, Y2) + mmd(Y, f, X, f, X2)
    )
    return abs(first.value - second.value), E + mmds + modulus(d_f) + modulus(d_g)


@st.composite
def two_problems(draw):
    X, Y, f, g = draw(mapped("euclidean"))
    X2, Y2 = (draw(st.just(Z) | measures(Z, full_support=True).map(Z.with_weights)) for Z in (X, Y))
    return {
        "X": X,
        "Y": Y,
        "f": f,
        "g": g,
        "X2": X2,
        "Y2": Y2,
        "f2": draw(st.just(f) | maps(X, Y)),
        "g2": draw(maps(Y, X)),
    }


@given(two_problems())
def test_c10_continuity_of_the_objective(example):
    change, bound = continuity_sides(**example, modulus=lambda d: np.sqrt(2 * d))
    assert change <= bound + 1e-6


def test_c10_proposition_3_fails_as_printed(monkeypatch):
    monkeypatch.setattr("mmspace.testing.search._MOST_SHRINKS", 1)
    assert not check_inequality(
        lambda **example: continuity_sides(**example, modulus=lambda d: 2 * d),
        two_problems(),
        max_examples=1000,
    )


@given(mapped(), powers)
def test_c11_the_cross_term_bounds_the_cycle(example, p):
    X, Y, f, g = example
    cross = mm.distortion(X, Y, f, g, p) - mm.distortion(X, Y, f, p=p) - mm.distortion(Y, X, g, p=p)
    assert (X.weights @ X.distances(cols=g[f]).diagonal() ** p) ** (1 / p) <= Y.weights.min() ** (
        -1 / p
    ) * cross + TOL


@given(spaces("euclidean", max_size=3), st.integers(1, 2))
def test_c12_the_mean_squared_mmd_of_two_samples(X, n):
    x, a, samples = X.points, X.weights, reference.all_maps(n, len(X))
    mean = sum(
        a[s].prod() * a[t].prod() * mm.mmd(x[s], x[t], mm.Gaussian(1)) ** 2 for s in samples for t in samples
    )
    assert mean == pytest.approx(2 / n * (1 - a @ reference.gaussian(1)(x, x) @ a), abs=TOL)
