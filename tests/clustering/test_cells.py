"""Cells, their convergence and stability, quantisers and nets."""

import itertools

import numpy as np
import pytest

import mmspace as mm
from mmspace import datasets, plot
from tests import reference

Space = mm.MetricMeasureSpace


def test_a_point_halfway_is_in_both_cells():
    v = mm.voronoi(Space.from_matrix(reference.cycle(12)), [0, 4, 8])
    assert [cell.tolist() for cell in v.cells] == [[0, 1, 2, 10, 11], [2, 3, 4, 5, 6], [6, 7, 8, 9, 10]]
    assert v.margins[:3].tolist() == [4, 2, 0]


@pytest.mark.parametrize("metric", [None, mm.Fermat(2)])
def test_enlarged_cells_and_hausdorff(rng, metric):
    X, S, T = Space(rng.random((80, 2)), metric), [3, 9, 40], [1, 2, 5, 70]
    D = X.distances()
    for cell, row in zip(mm.voronoi(X, S, delta=0.03).cells, D[S]):
        np.testing.assert_array_equal(cell, np.flatnonzero(row <= D[S].min(axis=0) + 0.03))
    assert mm.hausdorff(X, S, T) == pytest.approx(
        max(D[S][:, T].min(axis=0).max(), D[S][:, T].min(axis=1).max())
    )


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_comparison_against_its_definition(k, seed):
    rng = np.random.default_rng(seed)
    Xn, X = Space(rng.permutation(12)[:6]), Space(rng.permutation(12)[:8])
    h, D = rng.integers(8, size=6), X.distances()

    def minimisers(Z):
        costs = {
            S: (Z.distances(list(S)) ** 2).min(axis=0).sum() for S in itertools.combinations(range(len(Z)), k)
        }
        return [list(S) for S, cost in costs.items() if cost == min(costs.values())]

    def cells(sets):
        return [row == D[S].min(axis=0) for S in sets for row in D[S]]

    def reach(S, T):
        return D[S][:, T].min(axis=1).max()

    mapped, true = [h[S] for S in minimisers(Xn)], minimisers(X)
    r = mm.compare_kmeans(Xn, X, k, h)
    assert r.is_exact
    assert r.center_error == max(min(max(reach(S, T), reach(T, S)) for T in true) for S in mapped)
    assert r.cell_error == max(min(reach(V, W) for W in cells(true)) for V in cells(mapped))
    assert r.excess <= r.bound


@pytest.mark.parametrize("metric", [None, mm.Fermat(), mm.Isomap(10, connect=True)])
def test_stability_picks_the_true_number(rng, metric):
    x = rng.normal(size=(200, 2)) + np.repeat([[0, 0], [14, 0], [60, 5], [60, 20]], [30, 50, 50, 70], axis=0)
    s = mm.stability(Space(x, metric), range(2, 7), n_resamples=10, rng=0)
    assert (s.n_clusters, s.is_unique, s.cell_shift, s.confidence.min()) == (4, True, 0, 1)
    assert s.by_k[5].confidence.min() < 0.8
    assert plot.stability(s).lines[0].get_xdata().tolist() == [2, 3, 4, 5, 6]
    assert len(plot.cells(s.clustering).collections[1].get_offsets()) == 4


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_the_uniform_circle_is_not_unique(rng, k):
    for X in datasets.circle(120), Space(datasets.uniform_sphere(300, rng, dim=1), mm.Isomap()):
        s = mm.stability(X, k, rng=0)
        assert not s.is_unique
    assert len(plot.confidence(s).collections) == 3


def test_zador_exponents():
    X = datasets.interval(1200, density=lambda x: x[:, 0])
    plain = mm.quantize(X, 40, rng=0)
    assert plain.space.points.mean() == pytest.approx(4 / 7, abs=0.015)
    assert plain.error == pytest.approx(mm.check_isometry(plain.space, X, p=2).measure_gap)
    for density in None, X.weights:
        corrected = mm.quantize(X, 40, intrinsic_dim=1, density=density, rng=0).space
        assert corrected.weights @ corrected.points == pytest.approx(2 / 3, abs=0.015)


def test_nets_and_their_graphs():
    X, delta, eps = datasets.flat_torus(40), 0.06, 0.3
    net = mm.delta_net(X, delta)
    D = net.space.distances()
    assert X.distances(net.centers).min(axis=0).max() == pytest.approx(net.covering_radius)
    assert net.covering_radius < delta <= D[D > 0].min()
    np.testing.assert_allclose(
        net.graph(eps).distances(), reference.path_lengths(np.where(eps * (1 - 1e-12) > D, D, np.inf))
    )
    with pytest.raises(ValueError, match="components"):
        net.graph(0.01)
    assert mm.delta_net(Space.from_matrix(reference.cycle(8)), 2).graph(3).nodes == (0, 2, 4, 6)


@pytest.mark.parametrize(("eps", "count"), [(1, 30), (1.5, 10), (2, 10), (3, 6), (16, 1)])
def test_covering_numbers_are_strict(eps, count):
    r = mm.covering_number(Space.from_matrix(reference.cycle(30)), eps)
    assert (r.value, r.is_exact) == (count, True)


@pytest.mark.parametrize("dim", [1, 3, 10])
def test_hausdorff_between_large_sets(rng, dim):
    X, S, T = (
        Space(rng.normal(size=(500, dim)).round(1)),
        rng.integers(500, size=300),
        rng.integers(500, size=100),
    )
    D = X.distances(S, T)
    assert mm.hausdorff(X, S, T) == pytest.approx(max(D.min(axis=0).max(), D.min(axis=1).max()))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("seed", range(8))
def test_covering_numbers_against_every_subset(seed, metric):
    rng = np.random.default_rng(seed)
    X = Space(rng.integers(5, size=(11, 2)), metric, rng.integers(2, size=11) + np.eye(11)[0])
    near, subsets = X.distances() < 2.1, np.array(list(itertools.product([0, 1], repeat=11)))
    r = mm.covering_number(X, 2.1)
    assert r.lower == r.value == len(r.centers) == subsets[(subsets @ near).all(axis=1)].sum(axis=1).min()
    assert near[r.centers].any(axis=0).all()


def test_covering_numbers_without_a_proof_are_tight(rng):
    X = datasets.sphere(1000)
    r = mm.covering_number(X, 0.2)
    assert X.distances(r.centers).min(axis=0).max() < 0.2
    assert 1000 / (X.distances() < 0.2).sum(axis=1).max() <= r.lower <= r.value <= 1.1 * r.lower
    # Crosses of five points tile this torus, and intervals of nine a line.
    assert mm.covering_number(datasets.flat_torus(15, period=15), 1.1).lower == 45
    assert mm.covering_number(rng.permutation(900), 5).value == 100


def test_a_covering_number_ignores_order_and_copies(rng):
    x = rng.random((200, 2))
    first, second = (
        mm.covering_number(x, 0.15),
        mm.covering_number(rng.permutation(x.repeat(2, axis=0)), 0.15),
    )
    assert (first.lower, first.value) == (second.lower, second.value)


@pytest.mark.parametrize("seconds", [0, 0.5])
def test_a_covering_number_out_of_time_warns_and_prints_nothing(capfd, seconds):
    X = datasets.sphere(700)
    with pytest.warns(mm.ConvergenceWarning, match="time_limit"):
        r = mm.covering_number(X, 0.35, exact=True, time_limit=seconds)
    assert r.lower < r.value
    assert X.distances(r.centers).min(axis=0).max() < 0.35
    assert capfd.readouterr() == ("", "")
