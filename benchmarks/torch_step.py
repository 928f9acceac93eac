"""A whole training step of a user's PyTorch networks at batch 400: through `GMMDLoss`, and in plain PyTorch.

The plain loss is the quick one of `gmmd_peers`. Both sides have the same networks, optimiser, batches and objective.
"""

import numpy as np

import mmspace as mm
from benchmarks.gmmd_peers import WEIGHT, Torch
from benchmarks.harness import best_of, header, row
from mmspace.torch import GMMDLoss

STEPS = 30


def main():
    header(
        "dimensions", "hidden layers", "plain, ms", "GMMDLoss, ms", "times sooner", "first values differ by"
    )
    for dim, widths in (2, (200, 200, 200)), (3, (64, 64)), (16, (200, 200, 200)):
        x, y = np.random.default_rng(0).normal(size=(2, 4000, dim))
        plain = Torch(x, y, 0, widths=widths)
        ours = Torch(x, y, 0, widths=widths, loss=GMMDLoss(x, y, objective=mm.Tables(WEIGHT)))
        difference = abs(ours.next_value() / plain.next_value() - 1)
        theirs, own = (best_of(lambda: side.train(STEPS))[0] / STEPS for side in (plain, ours))
        row(dim, widths, 1e3 * theirs, 1e3 * own, theirs / own, difference)


if __name__ == "__main__":
    main()
