import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import mmspace as mm
from tests import reference as ref

Space = mm.MetricMeasureSpace


def cloud(kind, n, dim, rng):
    if kind == "lattice":
        return rng.integers(5, size=(n, dim)).astype(float)
    x, clump = rng.normal(size=(n, dim)), rng.integers(4, size=n)
    if kind == "clumps":
        return rng.normal(size=(4, dim))[clump] + x * np.logspace(-14, 0, 4)[clump, None]
    return {
        "normal": x,
        "line": x[:, :1] * np.arange(1, dim + 1),
        "sphere": x / np.linalg.norm(x, axis=1)[:, None],
    }[kind]


@pytest.mark.parametrize("kind", ["normal", "lattice", "clumps", "line", "sphere"])
@given(
    alpha=st.sampled_from([1, 1.01, 1.3, 1.9, 2, 2.5, 3, 8]),
    n=st.integers(1, 130),
    dim=st.sampled_from([1, 2, 3, 5, 8, 20]),
    base=st.sampled_from(["euclidean", "euclidean", "cityblock", "sqeuclidean"]),
    seed=st.integers(0, 999),
)
def test_exact_on_the_complete_graph(kind, alpha, n, dim, base, seed):
    points = cloud(kind, n + 4, dim, np.random.default_rng(seed))
    x, new = points[4:], points[:4]
    X, expected = Space(x, mm.Fermat(alpha, base=base)), ref.path_lengths(cdist(x, x, base) ** alpha)
    assert_allclose(X.distances(), expected, rtol=1e-10)
    assert_allclose(
        X.distances_to(new), (cdist(new, x, base)[:, :, None] ** alpha + expected).min(axis=1), rtol=1e-10
    )


def test_an_edge_that_delaunay_would_miss():
    assert Space([[-1, 0], [1, 0], [0, 0.99], [0, -0.99]], mm.Fermat(1.9)).distances()[0, 1] == pytest.approx(
        2**1.9
    )


def test_options(rng):
    x = rng.random((50, 2))
    D = ref.path_lengths(cdist(x, x) ** 3)
    assert_allclose(Space(x, mm.Fermat(rooted=True)).distances(), np.cbrt(D))
    assert_allclose(Space(x, mm.Fermat(intrinsic_dim=4)).distances(), 50**0.5 * D)
    assert_allclose(Space(x, mm.Fermat(rooted=True, intrinsic_dim=2)).distances(), np.cbrt(50 * D))
    assert_allclose(
        Space(x, mm.Fermat(n_neighbors=5)).distances(),
        ref.path_lengths(ref.neighbour_lengths(cdist(x, x), 5) ** 3),
    )


def test_duplicates_and_tiny_edges():
    assert Space([0, 0, 3], mm.Fermat(2)).distances()[0].tolist() == [0, 0, 9]
    assert_allclose(Space(np.linspace(0, 1, 201), mm.Fermat(4)).diameter(), 200 * 0.005**4)
    assert_allclose(Space([0, 0.001, 0.002, 1], mm.Fermat(3)).distances()[0, 1], 1e-9)


@pytest.mark.parametrize("gap", [1e-40, 1e40])
def test_under_and_overflow(gap):
    x = gap * np.arange(3)
    assert_allclose(Space(x, mm.Fermat(10, rooted=True)).distances()[0], gap * np.array([0, 1, 2**0.1]))
    X = Space(x, mm.Fermat(10))
    assert_allclose(X.normalized().distances()[0], [0, 0.5, 1])
    for read in X.distances, X.diameter:
        with pytest.raises(ValueError, match="float64"):
            read()


@pytest.mark.parametrize("base", [None, "cityblock"])
@pytest.mark.parametrize("alpha", [10, 200])
def test_gaps_of_every_size_at_once(alpha, base):
    x = [0, 1e-40, 2.5e-40, 1e-3, 1, 2, 1e40]

    def rooted(i, j):
        total = sum((Fraction(x[k + 1]) - Fraction(x[k])) ** alpha for k in range(min(i, j), max(i, j)))
        return math.exp((math.log(total.numerator) - math.log(total.denominator)) / alpha) if total else 0

    X = Space(x, mm.Fermat(alpha, rooted=True, base=base))
    assert_allclose(X.distances(), [[rooted(i, j) for j in range(7)] for i in range(7)], rtol=1e-10)
    assert X.geodesic(0, 2).indices.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="float64"):
        Space(x, mm.Fermat(alpha, base=base)).normalized().distances()


@pytest.mark.parametrize("c", [2.0**-27, 2.0**27])
def test_units(c, rng):
    x = rng.random((40, 2))
    for metric, power in (mm.Fermat(2.5), 2.5), (mm.Isomap(), 1), (mm.Diffusion(), 0):
        assert_allclose(Space(c * x, metric).distances(), c**power * Space(x, metric).distances(), rtol=1e-12)


def test_a_graph_past_the_budget_is_refused(rng):
    for dim in 3, 30:
        with mm.configure(memory_budget=2**24), pytest.raises(MemoryError, match="n_neighbors"):
            Space(rng.normal(size=(1500, dim)), mm.Fermat(1.001))


def test_samples_converge_to_the_population_distance():
    x = mm.datasets.nonuniform_circle(40_000, 0)
    population = Space(
        x, mm.PopulationFermat(mm.Spherical(), lambda p: 1 + 0.6 * p[:, 0], alpha=2)
    ).distances([0])
    sample = Space(x, mm.Fermat(2, intrinsic_dim=1)).distances([0]) / math.gamma(3)
    assert abs(sample - population).max() < 0.03 * population.max()


@pytest.mark.parametrize("option", [{"alpha": 0.5}, {"intrinsic_dim": 0}, {"n_neighbors": 1.5}, {"base": 3}])
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mm.Fermat(**option)


def test_a_graph_out_of_reach_is_refused_before_it_is_begun(rng, monkeypatch):
    monkeypatch.delattr("mmspace.paths.detours.neighbour_graph")
    with pytest.raises(ValueError, match="n_neighbors=20"):
        Space(rng.normal(size=(25_000, 100)), mm.Fermat())
