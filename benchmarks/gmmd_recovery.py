"""Default fits between independent samples of one shape, under a random similarity and embedding."""

import argparse

import numpy as np

import mmspace as mm
from benchmarks.gmmd_peers import Torch
from benchmarks.gmmd_step import peer_step
from benchmarks.harness import header, row, timed
from benchmarks.shapes import SHAPES


def trial(sample, mirror, seed, n=4000):
    """The fit's seconds, its mean error over the diameter, and its distortion, both on unseen points."""
    rng = np.random.default_rng(seed)
    x, new_x = sample(n, rng), sample(1000, rng)
    linear = mm.datasets.random_isometry(x.shape[1], x.shape[1] + seed % 2, rng) * np.exp(rng.uniform(-3, 3))
    shift = rng.normal(0, 10, linear.shape[1])
    y, new_y = sample(n, rng) @ linear + shift, sample(1000, rng) @ linear + shift
    seconds, m = timed(lambda: mm.gmmd(x, y, rng=seed))
    error = min(
        np.linalg.norm(m.f(new_x) - (new_x * signs @ linear + shift), axis=1).mean()
        for signs in (1, mirror or 1)
    )
    distortion = m.evaluate(new_x, new_y, objective=mm.Tables()).distortion
    return seconds, error / mm.MetricMeasureSpace(y).diameter(), distortion


def main(seeds, first):
    trial(*SHAPES["heart"], 0)
    recipe = 30_000 * peer_step(Torch(mm.datasets.heart(4000, 0), mm.datasets.heart(4000, 1), 0))
    print(f"30,000 steps in PyTorch, at the step time measured now: {recipe:.0f} s")
    header("shape", "true maps", "worst error", "worst distortion", "median s", "times sooner")
    for name, (sample, mirror) in SHAPES.items():
        seconds, errors, distortions = np.transpose([trial(sample, mirror, first + s) for s in range(seeds)])
        median = np.median(seconds)
        row(
            name,
            f"{(errors < 0.03).sum()} of {seeds}",
            f"{errors.max():.1%}",
            distortions.max(),
            median,
            round(recipe / median),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    main(**vars(parser.parse_args()))
