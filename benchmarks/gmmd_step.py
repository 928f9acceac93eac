"""One whole training step: batch 400, ten Gaussians, two 3 x 200 networks, kernel-induced metrics."""

import warnings

import numpy as np

import mmspace as mm
from benchmarks.gmmd_peers import BATCH, WIDTHS, Jax, Torch
from benchmarks.harness import best_of, header, row
from benchmarks.shapes import SHAPES


def our_step(x, y, objective, steps=5000, device="cpu"):
    """A whole call over its steps, so that set-up and the checks of the stopping rule count against us."""
    options = {"maps": mm.MLP(*WIDTHS), "init": "random", "n_init": 1, "batch_size": BATCH, "tol": 0}
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        return (
            best_of(
                lambda: mm.gmmd(x, y, objective=objective, max_iter=steps, rng=0, device=device, **options), 2
            )[0]
            / steps
        )


def peer_step(peer, steps=60):
    peer.train(10)
    return best_of(lambda: peer.train(steps))[0] / steps


def main():
    header("shape", "step", "ms", "times ours")
    for shape in "heart", "biplane":
        rng = np.random.default_rng(0)
        x, y = (SHAPES[shape][0](4000, rng) for _ in range(2))
        ours = our_step(x, y, mm.Tables())
        row(shape, "mmspace, the tables' objective", 1e3 * ours, 1.0)
        for name, seconds in {
            "mmspace, Definition 10": our_step(x, y, None),
            "PyTorch": peer_step(Torch(x, y, 0)),
            "PyTorch, compiled": peer_step(Torch(x, y, 0, compiled=True)),
            "JAX, jitted": peer_step(Jax(x, y, 0)),
        }.items():
            row(shape, name, 1e3 * seconds, seconds / ours)


if __name__ == "__main__":
    main()
