"""The GPU path against the plain formulas and against the CPU, at ragged sizes."""

import contextlib
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace._runtime.gpu import cuda, device
from mmspace.matching.models.maps import as_maps
from mmspace.matching.objective import pairs
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.solve import build_objective
from mmspace.matching.training import run as training
from mmspace.matching.training.guide import Guide
from mmspace.matching.ubgm import _as_divergence
from tests import reference

Space = mm.MetricMeasureSpace
KERNELS = [
    (mm.MultiscaleGaussian, reference.multiscale),
    (mm.Gaussian, reference.gaussian),
    (mm.Laplace, reference.laplace),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products(cp, rng, dtype):
    a, b, c = (rng.normal(size=shape).astype(dtype) for shape in ((70, 17), (70, 19), (17, 20)))
    out = cp.asarray(c)
    cuda.product(cp.asarray(a).T, cp.asarray(b), out[:, :-1], add=True)
    c[:, :-1] += a.T @ b
    np.testing.assert_allclose(out.get(), c, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("kernel", "formula"), KERNELS)
def test_blocks_mmd_and_distortion(cp, rng, kernel, formula):
    x, y, f = 1e6 + 8 * rng.random((21, 3)), 1e6 + 8 * rng.random((13, 3)), rng.integers(13, size=21)
    X, Y, k = Space(cp.asarray(x), mm.KernelInduced(kernel(2))), Space(y).scaled(3), formula(2)
    np.testing.assert_allclose(X.distances().get(), reference.induced(k)(x, x), atol=1e-12)
    np.testing.assert_allclose(Y.distances_to(cp.asarray(x)).get(), 3 * cdist(x, y))
    np.testing.assert_allclose(Y.distances([5, 2], device="cuda"), 3 * cdist(y[[5, 2]], y))
    assert mm.mmd(cp.asarray(x), y, kernel(2)) == pytest.approx(reference.mmd(k, x, X.weights, y, Y.weights))
    assert mm.distortion(X, Y, cp.asarray(f), p=2) ** 2 == pytest.approx(
        ((X.distances().get() - 3 * cdist(y[f], y[f])) ** 2).mean()
    )


def test_other_metrics_come_back_on_the_device(cp, rng):
    x = rng.random((9, 2))
    np.testing.assert_array_equal(
        Space(cp.asarray(x), mm.Fermat()).distances().get(), Space(x, mm.Fermat()).distances()
    )


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("kernel", "formula"), KERNELS)
def test_the_loss_and_its_gradients(cp, rng, monkeypatch, fused, kernel, formula):
    monkeypatch.setattr(pairs, "FUSED_DIM", 48 * fused)
    (x, gy), (y, fx), k = (
        (rng.random((n, 2)) for n in (19, 7)),
        (rng.random((n, 3)) for n in (7, 19)),
        formula(0.5),
    )
    X, Y = Space(x, mm.KernelInduced(kernel(0.5)), rng.random(19)), Space(y)
    loss = mm.gmmd_loss(X, Y, cp.asarray(fx), cp.asarray(gy), kernel=kernel(0.5), penalty=(1, 2))

    def value(fx, gy):
        return reference.gmmd_terms(reference.induced(k), cdist, k, k, x, X.weights, y, Y.weights, fx, gy) @ [
            1,
            1,
            1,
            1,
            2,
        ]

    df, dg = 1e-7 * rng.normal(size=fx.shape), 1e-7 * rng.normal(size=gy.shape)
    assert loss.value == pytest.approx(value(fx, gy), rel=1e-9)
    change = np.vdot(loss.grad_fx.get(), df) + np.vdot(loss.grad_gy.get(), dg)
    assert 2 * change == pytest.approx(value(fx + df, gy + dg) - value(fx - df, gy - dg), rel=1e-5, abs=0)


def test_the_torch_loss_stays_on_the_device(cp, rng):
    pytest.importorskip("torch")
    from mmspace.torch import _evaluate

    x, y, fx, gy = (rng.random(shape).astype(np.float32) for shape in ((5, 2), (3, 1), (5, 1), (3, 2)))
    objective, rest = (
        build_objective(x, y, None, None, None),
        (np.full(5, 1 / 5), np.full(3, 1 / 3), np.float32, [True] * 4),
    )
    terms, there = _evaluate(objective, *map(cp.asarray, (x, y, fx, gy)), *rest)
    expected, here = _evaluate(objective, x, y, fx, gy, *rest)
    assert terms.value == pytest.approx(expected.value, rel=1e-5)
    for found, gradient in zip(there, here):
        np.testing.assert_allclose(found.get(), gradient, atol=1e-4 * abs(gradient).max())


def test_single_precision_agrees_with_the_cpu(cp, rng):
    objective = build_objective(rng.random((20, 2)), rng.random((9, 3)), None, None, mm.Tables())
    parts = [rng.random(shape).astype(np.float32) for shape in ((20, 2), 20, (9, 3), 9, (20, 3), (9, 2))]
    for there, here in zip(
        objective.gradients(Couples.of(*map(cp.asarray, parts))), objective.gradients(Couples.of(*parts))
    ):
        np.testing.assert_allclose(there.get(), here, atol=1e-5 * abs(here).max())


@pytest.mark.parametrize(
    ("maps", "p", "divergence", "cycle"),
    [
        (mm.MLP(3, 4), 1, None, False),
        pytest.param("orthogonal", 1, None, False, marks=pytest.mark.slow),
        pytest.param("affine", 2, "mmd", False, marks=pytest.mark.slow),
        pytest.param("linear", 1, "mmd", True, marks=pytest.mark.slow),
        pytest.param("affine", 2, "wasserstein", False, marks=pytest.mark.slow),
    ],
)
def test_replayed_steps_are_those_of_the_cpu(cp, rng, monkeypatch, maps, p, divergence, cycle):
    monkeypatch.setattr(training, "_EFFORT", training._EFFORT._replace(round=3))
    objective = build_objective(
        Space(rng.random((9, 2))), Space(rng.random((5, 3))), None, mm.Gaussian(), None
    )
    objective = (
        replace(objective, p=p, divergence=_as_divergence(divergence, p, 0), cycle=cycle)
        if divergence
        else objective
    )
    guides = [Guide(rng.random((4, i)), rng.random((4, j)), np.full(4, 0.1), 0) for i, j in ((2, 3), (3, 2))]
    runs = []
    for on_gpu in True, False:
        problem, generator = (
            training.Task(objective, (as_maps(maps),) * 2, on_gpu, () if divergence else tuple(guides)),
            np.random.default_rng(1),
        )
        runs.append(
            training.Training(
                problem,
                problem.networks((None, None), generator),
                training.Schedule(6, 0.3, 6, 1e-3),
                generator,
            )
        )
        runs[-1].advance(), runs[-1].advance()
    assert bool(runs[0]._replay) == (divergence != "wasserstein")
    assert runs[1].history[2] != pytest.approx(runs[1].history[1], rel=1e-3)
    np.testing.assert_allclose(runs[0].history, runs[1].history, rtol=1e-4)


def test_results_are_the_kind_of_array_that_went_in(cp, rng):
    x = rng.exponential(size=(11, 2))
    m = mm.gmmd(cp.asarray(x), cp.asarray(3 - 2 * x), maps="affine", n_init=1, rng=0)
    np.testing.assert_allclose(m.f(cp.asarray(x[:3].astype(np.float32))).get(), 3 - 2 * x[:3], atol=1e-5)
    np.testing.assert_allclose(m.g(3 - 2 * x), x, atol=1e-9)
    assert (m.match().get().tolist(), m.value, m.cycle_error()) == (
        list(range(11)),
        pytest.approx(0, abs=1e-6),
        pytest.approx(0),
    )
    with pytest.raises(ValueError, match="built-in kernels"):
        mm.gmmd(x, x, kernel=reference.polynomial, device="cuda")


def test_what_is_missing_is_named(monkeypatch):
    with contextlib.suppress(RuntimeError):
        device.cupy()
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match=r"mmspace\[cuda13\]"):
        mm.mmd([0], [1], device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="needs CuPy"):
        mm.gmmd([0], [1], device="cuda")


def test_a_large_batch_of_cycles_can_be_recorded(cp, rng):
    objective = build_objective(Space(rng.random((9, 1))), Space(rng.random((5, 1))), None, None, None)
    parts = [rng.random(shape).astype(np.float32) for shape in ((1, 1100), (1, 1100), 1100)]
    there, found = list(map(cp.asarray, parts)), []
    with (
        pytest.MonkeyPatch.context() as patch
    ):  # The emulator is slow, and only the joining of the pieces is at stake.
        patch.setattr(
            "mmspace.matching.objective.terms.spans", lambda *_: [slice(k, k + 2) for k in range(0, 20, 2)]
        )
        objective.cycle_error(0, *there)
        device.recorded(lambda _: found.append(objective.cycle_error(0, *there)[1]))()
        np.testing.assert_allclose(
            found[0].get()[:, :20], objective.cycle_error(0, *parts)[1][:, :20], rtol=1e-2
        )


def test_a_whole_pass_goes_in_strips(cp, rng, monkeypatch):
    monkeypatch.setattr("mmspace.matching.objective.pair_device._PAIRS_A_LAUNCH", 300)
    objective = build_objective(rng.random((9, 2)), rng.random((5, 2)), None, mm.Gaussian(), None)
    parts, reports = [rng.random(shape) for shape in ((9, 2), 9, (5, 2), 5, (9, 2), (5, 2))], []
    there, here = (
        pairs.sum_pairs(
            Couples.of(*map(move, parts)),
            *objective.geometries,
            (1.0, 1.0, 1.0),
            gradient=False,
            report=report,
        )
        for move, report in ((cp.asarray, reports.append), (np.asarray, None))
    )
    np.testing.assert_allclose(list(map(float, there.distortions)), here.distortions)
    assert len(reports) > 2


def test_a_matching_leaves_its_gpu(cp, rng, monkeypatch):
    from mmspace import plot

    x = rng.exponential(size=(6, 2))
    m = mm.ubgm(cp.asarray(x), cp.asarray(2 * x), maps="affine", max_iter=0, rng=0).matching
    plot.matching(m)
    pickled = pickle.dumps(m)

    def absent():
        raise RuntimeError("no GPU")

    monkeypatch.setattr(device, "cupy", absent)
    m = pickle.loads(pickled)
    np.testing.assert_allclose(m.f(), 2 * x, atol=1e-5)
    assert m.evaluate().value < 1e-4
    assert isinstance(m.X.distances(), np.ndarray)


def test_other_arrays_on_the_device(cp):
    class Foreign:
        def __init__(self, array):
            self.viewed = array

        @property
        def __cuda_array_interface__(self):
            return self.viewed.__cuda_array_interface__

    square = cp.asarray(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]))
    assert Space(Foreign(square)).distances().get()[0, 2] == 2**0.5
    assert Space.from_mesh(square, cp.asarray(np.array([[0, 1, 2, 3]]))).diameter() == 2
    with pytest.raises(ValueError, match="do not fit in float64"):
        Space(cp.asarray(np.array([0, 1e300]))).scaled(1e10).distances()


def test_a_second_gpu_is_followed(cp):
    if cp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is one GPU")
    with cp.cuda.Device(1):
        x = cp.asarray(np.array([[0.0], [3.0]]))
    assert Space(x).distances().device.id == 1
    assert mm.mmd(x, [[0.0], [3.0]]) == 0
