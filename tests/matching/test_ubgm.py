from dataclasses import replace

import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace.matching.models.maps import as_maps
from mmspace.matching.solve import build_objective
from mmspace.matching.training import run as training
from mmspace.matching.ubgm import _as_divergence
from tests import reference

Space = mm.MetricMeasureSpace


def total_variation(space, u, v):
    return abs(u - v).sum() / 2


def entropic(C, u, v):
    C, u, v = C[u > 0][:, v > 0], u[u > 0], v[v > 0]
    T = ot.sinkhorn(u, v, C, 0.3, stopThr=1e-13)
    return (T * C).sum() + 0.3 * (T * np.log(T / np.outer(u, v))).sum()


def independently(divergence, Z, u, p):
    v, C = Z.weights, Z.distances() ** p
    if divergence == "mmd":
        return np.sqrt(max((u - v) @ reference.laplace(1)(Z.points, Z.points) @ (u - v), 0))
    if divergence == "sinkhorn":
        return max(entropic(C, u, v) - (entropic(C, u, u) + entropic(C, v, v)) / 2, 0) ** (1 / p)
    return ot.emd2(u, v, C) ** (1 / p) if divergence == "wasserstein" else divergence(Z, u, v)


@pytest.mark.parametrize("divergence", ["mmd", "wasserstein", "sinkhorn", total_variation])
@pytest.mark.parametrize("seed", range(6))
def test_exact_is_the_least_over_all_pairs(divergence, seed):
    rng, p, penalty = np.random.default_rng(seed), 1 + seed % 2, (0.1 + seed / 2, 0.7)
    X, Y = (Space(rng.random((n, 2)), weights=rng.random(n) + 0.1) for n in (4, 1 + seed % 3))
    options = {"regularization": 0.3} if divergence == "sinkhorn" else {}
    r = mm.ubgm(X, Y, p, divergence, penalty=penalty, kernel=mm.Laplace(1), exact=True, **options)
    F, G = reference.all_maps(len(X), len(Y)), reference.all_maps(len(Y), len(X))
    in_y, in_x = (
        [independently(divergence, Z, u, p) for u in reference.pushed(H, W.weights, len(Z))]
        for H, W, Z in ((F, X, Y), (G, Y, X))
    )
    values = reference.pair_objective(X.distances(), X.weights, Y.distances(), Y.weights, F, G, p)
    assert r.is_exact
    assert r.value == pytest.approx(
        (values + np.add.outer(penalty[1] * np.array(in_y), penalty[0] * np.array(in_x))).min(), abs=1e-6
    )


def test_the_triangle_inequality_fails():
    X, Y, Z = Space([0, 2]), Space([0, 1]), Space([0])
    values = [mm.ubgm(*pair, penalty=100, kernel=mm.Laplace(1)).value for pair in ((X, Z), (X, Y), (Y, Z))]
    assert values == pytest.approx([67.75, 1.5, 57.22], abs=0.01)


@pytest.mark.parametrize("divergence", ["mmd", "wasserstein", total_variation])
def test_local_search_is_no_worse_than_planted_maps(rng, divergence):
    x = rng.exponential(size=(60, 2))
    X, Y, same = Space(x), Space(x + rng.normal(0, 0.03, x.shape)), np.arange(60)
    r = mm.ubgm(X, Y, 2, divergence)
    assert not r.is_exact
    assert r.value <= mm.distortion(X, Y, same, same, 2) * (1 + 1e-12)
    assert sum(r.distortions) == pytest.approx(mm.distortion(X, Y, r.f, r.g, 2))


@pytest.mark.parametrize(
    ("p", "divergence", "cycle"),
    [(2, "mmd", False), (1.5, "wasserstein", False), (2, "sinkhorn", False), (1, "mmd", True)],
)
def test_steps_follow_the_gradient(rng, p, divergence, cycle):
    base = build_objective(Space(rng.random((12, 2))), rng.random((9, 3)), None, mm.Gaussian(), None)
    objective = replace(
        base, p=p, divergence=_as_divergence(divergence, p, 0.2 * (divergence == "sinkhorn")), cycle=cycle
    )
    problem = training.Task(objective, (as_maps(mm.MLP(5)),) * 2)
    pair, (x, y) = problem.networks((None, None), rng), (sampler.whole for sampler in problem.samplers)
    run = training.Training(problem, pair, training.Schedule(99, 0.0, 1, 0), rng)
    run.advance()
    for network, learner in zip(pair, run._learners):
        direction, values = rng.normal(size=network.layout.size), []
        for step in 1e-6, -2e-6, 1e-6:
            network.parameters += step * direction
            values.append(objective.score(pair, *x, *y, true=False).value / objective.scale)
        assert learner._gradient.parameters @ direction == pytest.approx(
            (values[0] - values[1]) / 2e-6, rel=2e-3
        )


@pytest.mark.parametrize(
    ("p", "divergence", "cycle"),
    [
        (2, "mmd", False),
        (2, "wasserstein", False),
        pytest.param(1, "witness", False, marks=pytest.mark.slow),
        (1, "witness", True),
        pytest.param(1, total_variation, False, marks=pytest.mark.slow),
    ],
)
def test_learned_maps_find_a_rotation(rng, p, divergence, cycle):
    x, y = mm.datasets.heart(500, rng), mm.datasets.heart(500, rng)
    X, Y = Space(x), Space(y[:, ::-1])
    r = mm.ubgm(X, Y, p, divergence, maps="mlp", cycle=cycle, n_init=2, batch_size=128, rng=0)
    images = r.matching.f(x)
    assert (
        min(np.linalg.norm(images[:, ::-1] * [sign, 1] - x, axis=1).mean() for sign in (1, -1))
        < 0.08 * X.diameter()
    )
    assert r.value == pytest.approx(sum(r.distortions) + np.dot(r.penalty, r.divergences))
    if divergence == "wasserstein":
        assert r.divergences[1] ** 2 == pytest.approx(ot.emd2([], [], cdist(images, Y.points) ** 2))
    if divergence == "witness":
        assert 0 < r.divergences[1] <= ot.emd2([], [], cdist(images, Y.points)) / np.sqrt(y.var(axis=0).sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"divergence": "kl"}, "one of"),
        ({"cycle": True}, "maps="),
        ({"exact": True}, "maps each way"),
        ({"divergence": lambda *_: np.nan}, "finite"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(ValueError, match=message):
        mm.ubgm(*rng.random((2, 12, 2)), **options)
