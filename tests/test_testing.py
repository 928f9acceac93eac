from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmspace as mm
from mmspace.testing import (
    cases,
    check_divergence,
    check_inequality,
    check_metric,
    isometric_copies,
    perturbations,
    point_sets,
    spaces,
)
from tests import zoo

ANIMALS = {animal.name: animal for animal in zoo.ZOO}


@given(st.data(), st.sampled_from(["euclidean", "tied", "graph", "tree", "ultrametric"]))
def test_strategies_keep_their_promises(data, kind):
    X = data.draw(spaces(kind, max_size=6))
    near, D = data.draw(perturbations(X, 0.01)).distances(), X.distances()
    assert abs(near - D).max() <= 0.01 + 1e-12
    for M in D, near:
        assert (
            (np.maximum if kind == "ultrametric" and M is D else np.add)(M[:, :, None], M).min(axis=1)
            >= M - 1e-12
        ).all()
    if kind == "tree":
        sums = np.sort(
            [np.add.outer(D, D).transpose(axes) for axes in ((0, 1, 2, 3), (0, 2, 1, 3), (0, 2, 3, 1))],
            axis=0,
        )
        np.testing.assert_array_equal(sums[1], sums[2])
    assert mm.bgm(X, data.draw(isometric_copies(X))).value <= 1e-12


@given(cases.homometric_pairs(spaces()))
def test_homometric_pairs_share_their_law_of_distances(pair):
    assert zoo.between_laws(**pair) <= 1e-12


@given(cases.limits(spaces()))
def test_paths_approach_their_limits(case):
    X, nearer = case["X"], case["nearer"]
    assert zoo.between_laws(X, nearer) <= 1e-6 * max(X.diameter(), 1)
    assert nearer.diameter() == pytest.approx(X.diameter(), abs=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "1e-12 d^2",
        "W2^1.5",
        "W1 under cityblock",
        "GW under cityblock",
        "GW + gap of the sizes",
        "W1 of the laws of distances",
    ],
)
def test_the_guilty_are_refuted(name):
    animal = ANIMALS[name]
    assert animal.check(laws=animal.broken).failed == list(animal.broken)


@pytest.mark.parametrize(
    "name", ["Spherical", "FlatTorus", "hyperboloid", "Poincaré disc", "1e-9 W3", "laws of distance matrices"]
)
def test_the_innocent_are_not_accused(name):
    report = ANIMALS[name].check(max_examples=20)
    assert report
    assert all(finding.n_informative >= 5 for finding in report.values())


def test_a_solver_gets_the_benefit_of_its_bounds():
    def loose(X, Y):
        value = zoo.between_laws(X, Y)
        return SimpleNamespace(value=value * (1 + len(X)), lower=value, is_exact=False)

    assert check_divergence(loose, laws=["symmetry"], max_examples=20)
    assert not check_divergence(lambda X, Y: loose(X, Y).value, laws=["symmetry"])


def test_coordinates_are_no_property_of_a_space():
    def gap(X, u, v):
        return abs((u - v) @ X.points.reshape(len(X), -1)[:, 0])

    assert not check_divergence(gap, spaces("tied"), on="measures", laws=["invariance"])


def test_a_report_counts_its_cases():
    report = check_metric("cityblock", point_sets(max_size=2), laws=["triangle"], max_examples=25)
    assert repr(report).endswith("UNTESTED, with 0 informative cases of 25")
    finding = check_metric(zoo.poincare, laws=["identity"], max_examples=40)["identity"]
    assert 0 < finding.n_undefined == finding.n_cases - finding.n_informative


def test_the_search_climbs():
    # The chance of a violation is about 1e-5 a case.
    def sides(x, y):
        return 1 / (1 + abs(x - 7301) + abs(y - 4409)), 1 / 22

    whole = st.integers(0, 10_000)
    assert not check_inequality(sides, st.fixed_dictionaries({"x": whole, "y": whole}), max_examples=600)


def test_the_domain_is_asked_for():
    def on_the_hyperboloid(x, y):
        return np.arccosh(x[0] * y[0] - x[1:] @ y[1:])

    with pytest.raises(ValueError, match="Pass points="):
        check_metric(on_the_hyperboloid)
    with pytest.raises(ValueError, match="Pass points="):
        check_metric(mm.Interval(), point_sets(dim=2))
    with pytest.raises(ValueError, match=r"p must .* Pass spaces="):
        check_divergence(lambda X, Y: mm.gromov_monge(X, Y, p=0))
    with pytest.raises(ValueError, match="must be a hypothesis strategy"):
        check_divergence(mm.bgm, [mm.datasets.circle(3)])
    assert not check_metric(zoo.poincare, point_sets(dim=2), laws=["symmetry"])


def test_the_squared_kernel_distance_is_no_metric():
    def squared(x, y):
        return 2 - 2 * np.exp(-((x - y) ** 2).sum() / 2)

    report, names = check_metric(squared, max_examples=20), {"np": np}
    assert report.failed == ["triangle"]
    exec(report["triangle"].code, names)
    x, y, z = np.sort(names["points"], axis=0)
    assert squared(x, z) > squared(x, y) + squared(y, z)
    assert check_metric(mm.KernelInduced(), max_examples=10)


@pytest.mark.parametrize(
    ("metric", "law"),
    [
        (lambda x, y: max(x[0] - y[0], 0), "symmetry"),
        (lambda x, y: abs(x[0] - y[0]), "separation"),
        (lambda x, y: np.nan, "identity"),
    ],
)
def test_faults_of_metrics_are_found(metric, law):
    assert not check_metric(metric, laws=[law])


def test_ubgm_breaks_the_triangle_inequality():
    def U(X, Y):
        return mm.ubgm(X, Y, penalty=10, kernel=mm.Laplace(1)).value

    finding, names = check_divergence(U, laws=["triangle"])["triangle"], {"mm": mm}
    exec(finding.code, names)
    X, Y, Z = (names[name] for name in "XYZ")
    assert U(X, Z) > U(X, Y) + U(Y, Z)
    assert len(X) + len(Y) + len(Z) <= 6


@pytest.mark.parametrize(
    ("solver", "failed"), [(mm.bgm, ["continuity"]), (mm.gromov_hausdorff, ["separation"])]
)
def test_what_the_solvers_lack(solver, failed):
    assert check_divergence(solver, laws=["separation", "continuity"], max_examples=40).failed == failed


def test_the_mmd_is_a_metric_whose_modulus_is_a_root():
    def mmd(X, u, v):
        return mm.mmd(X.points, X.points, mm.Laplace(1), x_weights=u, y_weights=v)

    options = {"spaces": spaces("euclidean"), "on": "measures", "max_examples": 20}
    assert check_divergence(mmd, **options)
    assert check_divergence(mmd, modulus=lambda eps: np.sqrt(2 * eps), laws=["continuity"], **options)
    assert not check_divergence(mmd, modulus=lambda eps: 2 * eps, laws=["continuity"], **options)
