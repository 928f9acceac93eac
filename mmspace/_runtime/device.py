"""The GPU, through CuPy, which is imported only when it is asked for."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_choice
from mmspace._runtime.types import Array


@functools.cache
def cupy() -> Any:
    try:
        import cupy

        cupy.zeros(1).sum().get()  # Importing succeeds without a driver.
    except Exception as error:
        missing = (
            "CuPy"
            if isinstance(error, ModuleNotFoundError)
            else "a GPU with NVIDIA's driver and a CuPy that suits it"
        )
        raise RuntimeError(
            f"device='cuda' needs {missing}: pip install 'mmspace[cuda13]', or 'mmspace[cuda12]' for CUDA 12. "
            f"Or pass device='cpu'. ({type(error).__name__}: {error})"
        ) from error
    return cupy


def on_device(array: Any) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"


def uses_cuda(device: str | None, *inputs: Any) -> bool:
    """None follows the inputs: arrays, or spaces, which remember where their points came from."""
    if device is None:
        return any(on_device(data) or getattr(data, "_from_device", False) for data in inputs)
    return check_choice("device", device, ("cpu", "cuda")) == "cuda" and bool(cupy())


def to_host(array: Any) -> Any:
    return array.get() if on_device(array) else array


def place(array: Array, cuda: bool) -> Array:
    return cupy().asarray(array) if cuda else to_host(array)


def device_entries(bytes_each: int) -> int:
    """How many entries a block may have: what fits in a quarter of the free memory, up to 2**27."""
    free = cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()
    return int(np.clip(free // (4 * bytes_each), 1, 2**27))


def recorded(step: Callable[[], None]) -> Callable[[], None]:
    """A CUDA graph that repeats the launches of `step`, which is not run now. It must have been run before.

    The graph's temporaries come from a pool of its own, so nothing else is ever given their memory.
    """
    cuda = cupy().cuda
    pool, stream = cuda.MemoryPool(), cuda.Stream(non_blocking=True)
    with stream, cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        try:
            step()
        finally:
            graph = stream.end_capture()

    def replay(_kept: Any = (pool, stream)) -> None:
        graph.launch()

    return replay
