import numpy as np
import pytest

import mmspace as mm
from mmspace import datasets, plot, studies


def test_bands_cover_and_the_rate_is_found():
    found = [
        studies.convergence(lambda n, rng: rng.normal(1, 0.2) / n, [10, 30, 90], 6, confidence=0.8, rng=s)
        for s in range(200)
    ]
    assert np.mean([(s.low < 1 / s.sizes) & (1 / s.sizes < s.high) for s in found]) == pytest.approx(
        0.8, abs=0.05
    )
    assert 0.75 < np.mean([s.rate_interval[0] < -1 < s.rate_interval[1] for s in found]) < 0.9
    assert plot.study(found[0]).get_yscale() == "log"
    assert studies.convergence(lambda n, rng: 0, [1, 2]).rate is None
    with pytest.raises(mm.TaskError, match=r"\(5, 0\)"):
        studies.convergence(lambda n, rng: np.nan if n == 5 else 1, [4, 5])


def test_no_rate_is_fitted_through_a_floor():
    with pytest.warns(UserWarning, match=r"leaves out the sizes \[100\]"):
        rounded = studies.convergence(lambda n, rng: round(1 / n, 1), [1, 10, 100])
    with pytest.warns(UserWarning, match=r"\[100, 1000\]"):
        floored = studies.convergence(lambda n, rng: max(1 / n, 0.02), [1, 10, 100, 1000], floor=0.025)
    assert (rounded.rate, floored.rate) == pytest.approx((-1, -1))
    assert plot.study(floored).get_legend_handles_labels()[1][1:] == ["not fitted", "floor"]


def test_a_band_is_cut_only_at_0_and_says_so():
    wide = studies.Study(*np.array([[1, 2], [1, 1]]), None, None, np.array([0.1, -1]), np.full(2, 3), None)
    with pytest.warns(UserWarning, match=r"reaches 0 at the sizes \[2\]"):
        ax = plot.study(wide)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == 0.1
    assert "band cut" in ax.get_legend_handles_labels()[1][1]


def test_compare_kmeans_says_when_its_limit_is_too_coarse():
    x = np.linspace(0.02, 1, 201)
    with pytest.warns(UserWarning, match="center_error 0, but X is coarser .* resolution, 0.2,"):
        mm.compare_kmeans(x, datasets.interval(5), 1)
    fine = mm.compare_kmeans(x, datasets.interval(1001), 1)
    assert fine.center_error == pytest.approx(0.01, abs=fine.resolution)


def test_compare_kmeans_follows_the_policy_of_proofs(rng):
    x = rng.random((300, 3))
    with pytest.warns(mm.ConvergenceWarning, match="time_limit"):
        assert not mm.compare_kmeans(x, x, 8, exact=True, time_limit=1e-9, rng=0).is_exact
    # Any 8 of 16 equidistant points are optimal: 12,870 sets.
    simplex = mm.MetricMeasureSpace.from_matrix(1 - np.eye(16))
    with pytest.raises(ValueError, match="lists up to 10000 minimisers"):
        mm.compare_kmeans(simplex, simplex, 8, exact=True)


@pytest.mark.parametrize(
    ("length", "value"),
    [
        (lambda x: 1 / x[:, -1], -1),
        (lambda x: 2 / (1 + (x**2).sum(axis=1)), 1),
        (lambda x: 1 / (x**2).sum(axis=1), 0),
    ],
)
def test_models_of_constant_curvature(rng, length, value):
    r = studies.fermat_curvature(lambda x: length(x) ** -1.5, 1 + rng.random((30, 3)), alpha=3)
    np.testing.assert_allclose(r.values, value, atol=1e-5)
    assert r.is_nonpositive == (value <= 0)


def test_the_worst_plane(rng):
    # Lengths ds / |x| make R x S^2, which curves only across the radius.
    r = studies.fermat_curvature(lambda x: (x**2).sum(axis=1) ** 0.75, 1 + rng.random((5, 3)), alpha=3)
    assert r.value == pytest.approx(1)
    np.testing.assert_allclose(r.plane @ r.point, 0, atol=1e-6)
    assert studies.fermat_curvature(
        lambda x: np.exp(-(x**2).sum(axis=1)), rng.normal(size=(50, 4))
    ).is_nonpositive


def test_the_sphere_made_flat(rng):
    x = datasets.uniform_sphere(20, rng)
    r = studies.fermat_curvature(lambda x: 1 - x[:, 2], x[x[:, 2] < 0.5], alpha=3, manifold="sphere")
    np.testing.assert_allclose(r.values, 0, atol=1e-6)


def test_the_laplacian_ignores_the_density(rng):
    x, at = datasets.nonuniform_circle(8000, rng), datasets.circle(8).points
    np.testing.assert_allclose(
        studies.smoothed_laplacian(x, lambda z: z[:, 0], at, 0.03), -at[:, 0], atol=0.12
    )
