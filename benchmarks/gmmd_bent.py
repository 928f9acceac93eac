"""Similar shapes that are not isometric: the tables' objective, beside the paper's full recipe in PyTorch."""

import argparse

import numpy as np

import mmspace as mm
from benchmarks.gmmd_peers import WEIGHT, Torch
from benchmarks.harness import header, row
from benchmarks.shapes import biplane

PAIRS = {
    "biplanes about 8% apart": {"span": 1.08, "sweep": 0.05, "length": 0.95, "gap": 0.27},
    "biplanes about 25% apart": {"span": 1.25, "sweep": 0.25, "length": 0.85, "gap": 0.35},
}


def main(seeds, steps):
    tables = mm.Tables(WEIGHT)
    header("pair", "seed", "mmspace", f"PyTorch, {steps} steps", "ratio")
    for name, changes in PAIRS.items():
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            x, y = biplane(4000, rng), biplane(4000, rng, **changes) @ mm.datasets.random_isometry(3, rng=rng)
            ours = mm.gmmd(x, y, objective=tables, rng=seed).value
            peer = Torch(x, y, seed, compiled=True)
            peer.train(steps)
            theirs = mm.gmmd_loss(x, y, *peer.images(x, y), objective=tables).value
            row(name, seed, ours, theirs, ours / theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=30_000)
    main(**vars(parser.parse_args()))
