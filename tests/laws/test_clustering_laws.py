"""Laws C13 to C25 of docs/papers.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, single
from scipy.spatial.distance import cdist, pdist, squareform

import mmspace as mm
from mmspace.testing import maps, measures, point_sets, spaces
from tests import reference
from tests.laws.test_gromov_laws import TOL, W, mapped, powers

Space = mm.MetricMeasureSpace
counts = st.integers(1, 3)
alphas = st.sampled_from([1, 1.3, 1.9, 2, 3, 6])


def subsets(X):
    return st.lists(st.integers(0, len(X) - 1), min_size=1, max_size=3, unique=True)


def R(X, S, p):
    return mm.kmeans_cost(X, S, p) ** (1 / p)


def best(X, k, p):
    return mm.kmeans(X, k, p=p, exact=True).cost ** (1 / p)


@given(mapped(), st.data(), powers)
def test_c13_a_map_moves_the_cost_by_its_distortion(example, data, p):
    X, Y, h, _ = example
    S, dis, M = data.draw(subsets(X)), mm.check_isometry(X, Y, h).distortion, max(X.diameter(), Y.diameter())
    here, there = R(X, S, p), R(X.pushforward(h, Y), h[S], p)
    assert abs(here - there) <= dis + TOL
    assert abs(here**p - there**p) <= M**p - max(M - dis, 0) ** p + TOL


@given(spaces(), st.data(), powers)
def test_c14_the_cost_in_its_centres_and_its_measure(X, data, p):
    S, T, u = data.draw(subsets(X)), data.draw(subsets(X)), data.draw(measures(X))
    assert abs(R(X, S, p) - R(X, T, p)) <= mm.hausdorff(X, S, T) + TOL
    assert abs(R(X, S, p) - R(X.with_weights(u), S, p)) <= W(X, X.weights, u, p) + TOL
    assert R(X, S, p) == pytest.approx(
        W(X, X.weights, np.bincount(S, mm.voronoi(X, S).masses, len(X)), p), abs=TOL
    )


@given(mapped(), counts, powers)
def test_c15_c16_minimisers_under_a_map(example, k, p):
    X, Y, h, _ = example
    r = mm.compare_kmeans(X, Y, k, h, p=p)
    defects = r.isometry
    assert best(Y, k, p) <= best(X, k, p) + defects.stretch + defects.measure_gap + TOL
    assert (
        best(X, k, p)
        <= best(Y, k, p) + defects.shrinkage + defects.covering_radius + defects.measure_gap + TOL
    )
    assert r.is_exact
    assert max(R(Y, h[S], p) for S in r.centers) - best(Y, k, p) == pytest.approx(r.excess, abs=TOL)
    assert r.excess <= r.bound + TOL


@given(spaces(max_size=7), st.data(), counts, powers)
def test_c17_centres_in_the_support(X, data, k, p):
    X = X.with_weights(data.draw(measures(X)))
    assert best(X.subspace(X.weights > 0), k, p) <= 2 * best(X, k, p) + TOL


@given(mapped(), st.data())
def test_c18_c19_cells_lie_in_enlarged_cells(example, data):
    X, other, f, _ = example
    for Y, h in (X, np.arange(len(X))), (other, f):
        S, T, defects = data.draw(subsets(X)), data.draw(subsets(Y)), mm.check_isometry(X, Y, h)
        between = Y.distances(h[S], T)
        for s, cell in enumerate(mm.voronoi(X, S).cells):
            for t in range(len(T)):
                delta = defects.stretch + defects.shrinkage + between[s, t] + between.min(axis=0).max()
                assert set(h[cell]) <= set(mm.voronoi(Y, T, delta).cells[t])


@given(spaces(), spaces(), st.data(), powers)
def test_c20_wasserstein_spaces_inherit_the_defects(X, Y, data, p):
    h, u, v, w = data.draw(maps(X, Y)), data.draw(measures(X)), data.draw(measures(X)), data.draw(measures(Y))
    defects = mm.check_isometry(X, Y, h)
    assert (
        abs(W(Y, np.bincount(h, u, len(Y)), np.bincount(h, v, len(Y)), p) - W(X, u, v, p))
        <= defects.distortion + TOL
    )
    assert (
        W(Y, w, np.bincount(h[Y.distances(h).argmin(axis=0)], w, len(Y)), p) <= defects.covering_radius + TOL
    )


@given(
    st.sampled_from([(mm.datasets.circle(300), np.pi / 300), (mm.datasets.flat_torus(20), 0.036)]),
    st.floats(0.03, 0.2),
    st.floats(2.1, 8),
)
def test_c21_net_graphs(example, radius, ratio):
    X, fineness = example
    net = mm.delta_net(X, radius)
    delta, d = net.covering_radius + fineness, net.space.distances()  # As a net of the whole manifold.
    excess = net.graph(ratio * delta).distances() - d
    assert excess.min() >= -TOL
    assert (excess <= 2 * delta * np.floor(d / (ratio * delta - 2 * delta)) + TOL).all()


@given(point_sets(2, 14), alphas)
def test_c22_fermat_between_two_powers_of_the_norm(x, alpha):
    D, norms, grow = Space(x, mm.Fermat(alpha)).distances(), cdist(x, x), 1 + 1e-12
    assert ((len(x) - 1) ** (1 - alpha) * norms**alpha <= D * grow).all()
    assert (norms**alpha * grow >= D).all()
    assert (D[1:, 1:] <= Space(x[1:], mm.Fermat(alpha)).distances() * grow).all()
    np.testing.assert_allclose(Space(3 * x, mm.Fermat(alpha)).distances(), 3**alpha * D)


@given(point_sets(2, 14), alphas)
def test_c23_c24_rooted_fermat_falls_to_single_linkage(x, alpha):
    D, steeper = (Space(x, mm.Fermat(a, rooted=True)).distances() for a in (alpha, alpha + 0.7))
    linkage, grow = squareform(cophenet(single(pdist(x)))), 1 + 1e-12
    assert (steeper <= D * grow).all()
    assert (linkage <= D * grow).all()
    assert ((len(x) - 1) ** (1 / alpha) * linkage * grow >= D).all()


@given(point_sets(2, 29), alphas)
def test_c25_the_sparse_graph_is_exact(x, alpha):
    np.testing.assert_allclose(
        Space(x, mm.Fermat(alpha)).distances(), reference.path_lengths(cdist(x, x) ** alpha), rtol=1e-12
    )
