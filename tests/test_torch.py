"""`GMMDLoss` against the NumPy formulas and finite differences, and `to_torch` against the maps."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import mmspace as mm
from tests import reference as ref

torch = pytest.importorskip("torch")
from mmspace.torch import GMMDLoss  # noqa: E402


def batch(rng, dims=(2, 3), sizes=(6, 5), dtype=torch.float64):
    (d, e), (n, m) = dims, sizes
    shapes = (n, d), (m, e), (n, e), (m, d)
    return [torch.tensor(rng.normal(size=shape), dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.fixture
def loss(rng):
    return GMMDLoss(rng.normal(size=(30, 2)), rng.normal(size=(20, 3)))


def test_a_batch_is_scored_with_the_kernels_of_the_whole_data(rng):
    whole_x, whole_y, tensors = 3 * rng.normal(size=(40, 2)), rng.normal(size=(30, 3)), batch(rng)
    a, b = rng.random(6), rng.random(5)
    loss = GMMDLoss(whole_x, mm.MetricMeasureSpace(whole_y), penalty=(2, 0.3))
    k_x, k_y = ref.multiscale(ref.median(whole_x)), ref.multiscale(ref.median(whole_y))
    x, y, fx, gy = (tensor.detach().numpy() for tensor in tensors)
    terms = ref.gmmd_terms(ref.induced(k_x), cdist, k_x, k_y, x, a / a.sum(), y, b / b.sum(), fx, gy)
    value = loss(*tensors, x_weights=a, y_weights=torch.tensor(b))
    assert value.item() == pytest.approx(terms @ [1, 1, 1, 2, 0.3], rel=1e-9)
    assert loss.terms.mmd_y == pytest.approx(terms[4])


@pytest.mark.parametrize(
    ("dims", "options"),
    [
        ((2, 3), {"penalty": (2, 0.3)}),
        ((1, 2), {"objective": mm.Tables()}),
        ((48, 1), {"kernel": mm.Laplace()}),
        ((2, 1), {"kernel": (ref.polynomial, mm.Gaussian())}),
    ],
)
def test_gradcheck_in_all_four_tensors(rng, dims, options):
    loss = GMMDLoss(5 * rng.normal(size=(30, dims[0])), rng.normal(size=(20, dims[1])), **options)
    assert torch.autograd.gradcheck(lambda *tensors: 3 * loss(*tensors), batch(rng, dims, (3, 2)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_are_kept(rng, loss, dtype):
    narrow = batch(rng, dtype=dtype)
    wide = [tensor.detach().double().requires_grad_() for tensor in narrow]
    value, expected = loss(*narrow), loss(*wide)
    (value + expected).backward()
    tolerance = max(torch.finfo(dtype).eps, 1e-5)
    assert (value.dtype, value.shape) == (dtype, ())
    assert value.item() == pytest.approx(expected.item(), rel=tolerance)
    for tensor, exact in zip(narrow, wide):
        assert (tensor.grad.double() - exact.grad).norm() < 3 * tolerance * exact.grad.norm()


def test_loss_scaling_saves_gradients_that_half_precision_cannot_hold(rng):
    x, y, fx, gy = torch.tensor(rng.normal(scale=50, size=(4, 200, 400))).half()
    loss, images = GMMDLoss(x, y), (fx.float().requires_grad_(), fx.requires_grad_())
    for tensor in images:
        (2**15 * loss(x.float(), y, tensor, gy)).backward()
    wide, narrow = (tensor.grad.float() for tensor in images)
    assert (narrow - wide).norm() < 1e-3 * wide.norm()


def test_flat_integer_and_strided_tensors():
    x, images = torch.tensor([0, 1, 3]), torch.tensor([0.0, 9, 2, 9, 5, 9], requires_grad=True)
    value = GMMDLoss(x, x)(x, x, images[::2], x)
    value.backward()
    expected = mm.gmmd_loss([0, 1, 3], [0, 1, 3], [0, 2, 5], [0, 1, 3])
    assert value.item() == pytest.approx(expected.value, abs=1e-3)
    assert_allclose(images.grad[::2], expected.grad_fx[:, 0], atol=1e-4)


def test_without_gradients_and_after_pickling(rng, loss):
    tensors = batch(rng)
    with torch.no_grad():
        value = pickle.loads(pickle.dumps(copy.deepcopy(loss)))(*tensors)
    assert not value.requires_grad
    assert value.item() == pytest.approx(loss(*tensors).item())
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(loss(*tensors), tensors, create_graph=True)


@pytest.mark.parametrize(
    ("position", "bad", "message"),
    [
        (0, np.zeros((6, 2)), "x must be a dense tensor"),
        (1, torch.zeros(0, 3), "y must have 3 columns and at least one row"),
        (2, torch.zeros(6, 2), "fx must have 3 columns"),
        (3, torch.zeros(6, 2), "gy must have a row for each of 5"),
        (3, torch.zeros(5, 2, device="meta"), "gy is on meta"),
        (2, torch.full((6, 3), np.nan), "fx must be finite"),
    ],
)
def test_bad_batches_are_named(rng, loss, position, bad, message):
    tensors = batch(rng)
    tensors[position] = bad
    with pytest.raises(ValueError, match=message):
        loss(*tensors)


def test_spaces_without_a_formula_are_refused():
    X = mm.MetricMeasureSpace([0, 1, 3], "cityblock")
    for call in lambda: GMMDLoss(X, X), mm.gmmd(X, X, max_iter=0).to_torch:
        with pytest.raises(ValueError, match="no gradient"):
            call()


@pytest.mark.parametrize("maps", [mm.MLP(7, 5), mm.MLP(4), "orthogonal"])
def test_modules_are_the_maps_and_train_further(rng, maps):
    x, y = 100 + 8 * rng.normal(size=(40, 2)), rng.normal(size=(30, 3))
    m = mm.gmmd(x, y, maps=maps, init="random", max_iter=0, rng=0)
    (f, g), images = m.to_torch(), m.f()
    x, y = torch.tensor(x), torch.tensor(y)
    assert_allclose(f(x).detach(), images, atol=1e-12)
    assert_allclose(g(y.float()).detach(), m.g().astype(np.float32), atol=1e-4, strict=True)
    loss, adam = GMMDLoss(m.X, m.Y), torch.optim.Adam([*f.parameters(), *g.parameters()], lr=0.03)
    assert loss(x, y, f(x), g(y)).item() == pytest.approx(m.value)
    for _ in range(40):
        adam.zero_grad()
        loss(x, y, f(x), g(y)).backward()
        adam.step()
    assert loss.terms.value < 0.95 * m.value
    assert np.array_equal(m.f(), images)


def test_importing_mmspace_loads_no_torch():
    check = "import sys, mmspace; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
