import pytest

from mmspace._runtime.gpu import device


@pytest.fixture
def cp(monkeypatch):
    """CuPy where there is a GPU, and otherwise the stand-in."""
    pytest.importorskip("cupy")
    try:
        return device.cupy()
    except RuntimeError:
        from cupyx.jit._interface import _JitRawKernel

        from mmspace._runtime.gpu import cuda
        from tests import stand_in

        for owner in device, cuda:
            monkeypatch.setattr(owner, "cupy", lambda: stand_in.module)
        monkeypatch.setattr(_JitRawKernel, "__call__", stand_in.launch)
        return stand_in.module
