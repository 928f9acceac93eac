"""Every metric with every solver, on degenerate input: a right answer or a clear error."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmspace as mm

Space = mm.MetricMeasureSpace
METRICS = {
    "euclidean": Space,
    "cityblock": lambda x: Space(x, "cityblock"),
    "kernel": lambda x: Space(x, mm.KernelInduced()),
    "fermat": lambda x: Space(x, mm.Fermat()),
    "fermat rooted": lambda x: Space(x, mm.Fermat(1.5, rooted=True)),
    "isomap": lambda x: Space(x, mm.Isomap()),
    "diffusion": lambda x: Space(x, mm.Diffusion()),
    "matrix": lambda x: Space.from_matrix(Space(x).distances()),
    "mesh": lambda x: Space.from_mesh(x, (np.arange(len(x))[:, None] + [0, 1, 2]) % len(x)),
    "samples": lambda x: Space.from_samples([x[[i, 0]] for i in range(len(x))]),
    "passage": lambda x: Space(
        np.unique(x, return_inverse=True)[1].reshape(x.shape)[:, :2], mm.FirstPassage(1.5)
    ),
}


@st.composite
def degenerate(draw):
    n = draw(st.sampled_from([1, 2, 3, 6, 9]))
    steps = np.arange(n)[:, None]
    x = draw(
        st.sampled_from(
            [
                0 * steps + [2, 3],
                steps * [1, 2],
                np.c_[steps % 3, steps // 3],
                np.c_[steps**2, 0 * steps + 7, steps % 2],
                steps // 2,
            ]
        )
    )
    form = draw(
        st.sampled_from([np.uint8, np.float32, lambda x: x + 1e12, lambda x: x * 1e-40, lambda x: x * 1e40])
    )
    weights = draw(st.sampled_from([None, 1 - steps[:, 0] % 2, np.eye(n)[-1], 1e-6 ** steps[:, 0]]))
    return form(x), weights


def check_clustering(X, Y, near):
    D, w, k = X.distances(), X.weights, 2
    least = (np.minimum(D[:, None], D) ** 2 @ w).min()
    c = pickle.loads(pickle.dumps(mm.kmeans(X, k, rng=0)))
    assert [c.cost, mm.all_kmeans(X, k).cost] == pytest.approx([least] * 2, rel=1e-9, abs=0)
    assert c.predict(X.points).tolist() == c.labels.tolist() == mm.voronoi(X, c.centers).labels.tolist()
    assert (D**2 @ w)[mm.frechet_means(X)] == pytest.approx((D**2 @ w).min(), rel=1e-9, abs=0)
    assert mm.quantize(X, k, rng=0).error ** 2 == pytest.approx(least, rel=1e-9, abs=0)
    assert mm.quantize(X, k, intrinsic_dim=1, rng=0).error ** 2 >= least * (1 - 1e-9)
    assert mm.compare_kmeans(X, X, k).center_error == near(0)
    assert 0 <= mm.stability(X, [1, 2], n_resamples=2, rng=0).confidence.min() <= 1
    eps = X.diameter() / 2.1 or 1
    assert D[mm.delta_net(X, eps).centers].min(axis=0).max() < eps
    assert D[mm.covering_number(X, eps).centers].min(axis=0).max() < eps
    if isinstance(X.metric, mm.Wasserstein):
        assert mm.wasserstein_kmeans(X, k, rng=0).cost <= least * (1 + 1e-9)


def check_comparison(X, Y, near):
    size = np.sqrt(X.weights @ X.distances() ** 2 @ X.weights)
    for solver, factor in (mm.gromov_wasserstein, 1), (mm.gromov_monge, 1), (mm.bgm, 3):
        assert solver(X, Y, 2).value == near(0)
        assert pickle.loads(pickle.dumps(solver(X, Y.scaled(2), 2))).value == near(factor * size)
    assert mm.gromov_hausdorff(X, Y.scaled(2)).upper == near(X.diameter() / 2)
    assert mm.gromov_wasserstein(X, [0], regularization=1).value == near(size)
    assert -1e-7 * X.diameter() <= size - mm.memoli_bounds(X, [0]).third <= 1e-5 * X.diameter()
    assert 0 <= mm.unbalanced_gromov_wasserstein(X, Y.scaled(2)).value <= size * (1 + 1e-6)
    r = mm.check_isometry(X, Y.scaled(2), np.arange(len(X))[::-1], rescale=True)
    assert (r.epsilon, r.measure_gap) == near((0, 0))


def check_matching(X, Y, near):
    m = pickle.loads(pickle.dumps(mm.gmmd(X, Y, rng=0)))
    assert m.value <= 1e-3 * (X.diameter() or 1)
    assert Y.weights[m.match()].min() > 0
    for divergence in "mmd", "wasserstein":
        assert mm.ubgm(X, Y, divergence=divergence).value == near(0)


@pytest.mark.parametrize("check", [check_clustering, check_comparison, check_matching])
@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=settings().max_examples // 4)
@given(data=degenerate())
def test_degenerate_input(metric, check, data):
    X = METRICS[metric](data[0]).with_weights(data[1])
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        check(
            X,
            X.subspace(np.arange(len(X))[::-1]),
            lambda value: pytest.approx(value, abs=1e-7 * X.diameter()),
        )
