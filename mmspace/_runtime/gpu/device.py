"""The GPU, through CuPy, which is imported only when it is asked for."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mmspace._runtime.reading.checks import check_choice
from mmspace._runtime.types import Array

type Both = Callable[[Callable[[int], None]], object]
"""Calls a function on 0 and on 1, perhaps at the same time."""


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
    """Whether it is CuPy's array, or another that CuPy can view. PyTorch's tensors are read through the host."""
    package = type(array).__module__.partition(".")[0]
    return package == "cupy" or (
        package not in ("numpy", "torch") and hasattr(array, "__cuda_array_interface__")
    )


def present(gpu: int | None) -> int | None:
    """The number of a GPU, or None if this machine lacks it, as after unpickling."""
    with contextlib.suppress(RuntimeError):
        if gpu is not None and gpu < cupy().cuda.runtime.getDeviceCount():
            return gpu
    return None


def gpu_of(*inputs: Any) -> int | None:
    """The GPU of the first input that has one: an array, or a space or matching that remembers it."""
    for data in inputs:
        gpu = cupy().asarray(data).device.id if on_device(data) else getattr(data, "cuda_device", None)
        if isinstance(gpu, int):
            return gpu
    return None


def on_their_gpu[F: Callable[..., Any]](function: F) -> F:
    """Run `function` with the GPU of its arguments as the current one."""

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        gpu = gpu_of(*arguments, *options.values())
        with contextlib.nullcontext() if gpu is None else cupy().cuda.Device(gpu):
            return function(*arguments, **options)

    return cast(F, run)


def current_gpu() -> int:
    return int(cupy().cuda.runtime.getDevice())


def uses_cuda(device: str | None, *inputs: Any) -> bool:
    """None follows the inputs."""
    if device is None:
        return gpu_of(*inputs) is not None
    return check_choice("device", device, ("cpu", "cuda")) == "cuda" and bool(cupy())


def to_host(array: Any) -> Any:
    return cupy().asarray(array).get() if on_device(array) else array


def place(array: Array, cuda: bool) -> Array:
    return cupy().asarray(array) if cuda else to_host(array)


def weighted_sum(rows: Array, table: Array, cols: Array) -> float:
    """``rows @ table @ cols``. On the GPU it does without cuBLAS, which nothing else needs."""
    return float(((table * cols).sum(axis=1) * rows).sum() if on_device(table) else rows @ table @ cols)


def device_entries(bytes_each: int) -> int:
    """How many entries a block may have: what fits in a quarter of the free memory, up to 2**27."""
    free = cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()
    return int(np.clip(free // (4 * bytes_each), 1, 2**27))


def recorded(step: Callable[[Both], None]) -> Callable[[], None]:
    """A CUDA graph that repeats the launches of `step`, which is not run now. It must have been run before.

    `step` is given a function that makes two parallel branches. The graph's temporaries come from a pool of its own,
    so nothing else is ever given their memory.
    """
    cuda = cupy().cuda
    pool, stream, branch = cuda.MemoryPool(), cuda.Stream(non_blocking=True), cuda.Stream(non_blocking=True)

    def both(task: Callable[[int], None]) -> None:
        branch.wait_event(stream.record())
        try:
            task(0)
            with branch:
                task(1)
        finally:
            stream.wait_event(branch.record())

    with stream, cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        try:
            step(both)
        finally:
            graph = stream.end_capture()

    def replay(_kept: Any = (pool, stream, branch)) -> None:
        graph.launch()

    return replay
