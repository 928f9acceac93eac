import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmspace as mm
from mmspace.testing import check_divergence, check_metric, isometric_copies, perturbations, spaces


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


def test_the_squared_kernel_distance_is_no_metric():
    def squared(x, y):
        return 2 - 2 * np.exp(-((x - y) ** 2).sum() / 2)

    report, names = check_metric(squared), {"np": np}
    assert report.failed == ["triangle"]
    exec(report["triangle"].code, names)
    x, y, z = np.sort(names["points"], axis=0)
    assert squared(x, z) > squared(x, y) + squared(y, z)
    assert check_metric(mm.KernelInduced(), max_examples=30)


@pytest.mark.parametrize(
    ("metric", "law"),
    [
        (lambda x, y: max(x[0] - y[0], 0), "symmetry"),
        (lambda x, y: abs(x[0] - y[0]), "separation"),
        (lambda x, y: np.nan, "identity"),
    ],
)
def test_faults_of_metrics_are_found(metric, law):
    assert law in check_metric(metric, max_examples=50).failed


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
    assert check_divergence(solver, max_examples=60).failed == failed


def test_the_mmd_is_a_metric_whose_modulus_is_a_root():
    def mmd(X, u, v):
        return mm.mmd(X.points, X.points, mm.Laplace(1), x_weights=u, y_weights=v)

    options = {"spaces": spaces("euclidean"), "on": "measures", "max_examples": 40}
    assert check_divergence(mmd, **options)
    assert check_divergence(mmd, modulus=lambda eps: np.sqrt(2 * eps), laws=["continuity"], **options)
    assert not check_divergence(mmd, modulus=lambda eps: 2 * eps, laws=["continuity"], **options)
