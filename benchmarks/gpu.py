"""The CPU and the GPU side by side. It needs CuPy, and PyTorch built for CUDA."""

import cupy
import numpy as np

import mmspace as mm
from benchmarks.gmmd_peers import Torch
from benchmarks.gmmd_step import our_step, peer_step
from benchmarks.harness import best_of, header, row, run_parts


def hearts(n):
    return [mm.datasets.heart(n, seed) for seed in range(2)]


def training():
    x, y = hearts(8000)
    ours = our_step(x, y, mm.Tables(), 60_000, "cuda")
    header("8000 points, batch 400", "ms a step", "s for 60,000", "times ours on the GPU")
    for name, seconds in {
        "mmspace, GPU": ours,
        "mmspace, CPU": our_step(x, y, mm.Tables()),
        "PyTorch, GPU": peer_step(Torch(x, y, 0, device="cuda"), 300),
        "PyTorch, compiled, GPU": peer_step(Torch(x, y, 0, compiled=True, device="cuda"), 300),
    }.items():
        row(name, 1e3 * seconds, 60_000 * seconds, seconds / ours)


def passes():
    x, y = hearts(100_000)
    X, Y = (mm.MetricMeasureSpace(z[:20_000], mm.KernelInduced()) for z in (x, y))
    header("job", "CPU, s", "GPU, s", "worst difference over the largest value", "GPU memory, GiB")
    for name, job in {
        "loss and gradient, 100,000 a side": lambda device: (
            mm.gmmd_loss(x, y, 0.9 * x, 1.1 * y, device=device).grad_fx
        ),
        "mmd, 100,000 a side": lambda device: mm.mmd(x, y, device=device),
        "distortion, 20,000 points": lambda device: mm.distortion(X, Y, np.arange(len(X)), device=device),
        "kernel distances, 5000 x 20,000, to the host": lambda device: X.distances(
            slice(5000), device=device
        ),
    }.items():
        cupy.get_default_memory_pool().free_all_blocks()
        (cpu, here), (gpu, there) = best_of(lambda: job("cpu"), 1), best_of(lambda: job("cuda"), 2)
        row(
            name,
            cpu,
            gpu,
            np.abs(there - here).max() / np.abs(here).max(),
            cupy.get_default_memory_pool().total_bytes() / 2**30,
        )


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    run_parts(__doc__, training, passes)
