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
