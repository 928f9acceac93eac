"""`mmspace.torch` with tensors on a GPU. The stand-in cannot serve PyTorch, so these need a real one."""

import numpy as np
import pytest

import mmspace as mm

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def batches(rng, n=9, m=6, **options):
    return [torch.tensor(rng.random(shape), **options) for shape in ((n, 2), (m, 3), (n, 3), (m, 2))]


def loss_of(tensors):
    from mmspace.torch import GMMDLoss

    return GMMDLoss(*tensors[:2])


def test_the_gradients_are_those_of_finite_differences(rng):
    tensors = batches(rng, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(loss_of(tensors), tensors)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_loss_keeps_the_type_and_the_device(rng, dtype):
    there = batches(rng, 70, 33, device="cuda", dtype=getattr(torch, dtype), requires_grad=True)
    here = [tensor.detach().cpu().double().requires_grad_() for tensor in there]
    loss, tolerance = loss_of(here), 100 * torch.finfo(there[0].dtype).eps ** 0.9
    found, expected = loss(*there), loss(*here)
    (found.backward(), expected.backward())
    assert (found.dtype, found.device) == (there[0].dtype, there[0].device)
    assert found.item() == pytest.approx(expected.item(), rel=min(tolerance, 0.01))
    for on_gpu, on_cpu in zip(there, here):
        error = (on_gpu.grad.cpu() - on_cpu.grad).abs().max() / on_cpu.grad.abs().max()
        assert error < min(tolerance, 0.01)


def test_the_loss_waits_for_the_stream_that_makes_its_inputs(rng):
    x, y, fx, gy = batches(rng, 200, 200, device="cuda")
    loss = loss_of((x, y))
    expected = loss(x, y, fx, gy).item()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(fx)
        torch.cuda._sleep(10**8)
        late += fx
        assert loss(x, y, late, gy).item() == pytest.approx(expected, rel=1e-12)


def test_a_matching_of_tensors_moves_to_the_device(rng):
    x = torch.tensor(rng.exponential(size=(30, 2)), device="cuda")
    f, _ = mm.gmmd(x, 3 - x, maps="affine", rng=0).to_torch()
    np.testing.assert_allclose(f.cuda()(x).numpy(force=True), 3 - x.numpy(force=True), atol=1e-5)
