"""Distributions on a Swiss roll: a Euclidean ground groups them across the turns, and a learned one along them."""

import numpy as np
from script import run

import mmspace as mm
from mmspace import datasets


def main(figure, small):
    rng, (roll, flat) = np.random.default_rng(0), datasets.swiss_roll(20_000, 0, height=10)
    # Two families lie a turn apart. Each is spread along the roll further than the turns are from each other.
    truth = np.arange(20 if small else 60) % 2
    middles = np.where(truth, 70, 12) + rng.uniform(-11, 11, len(truth))
    samples = [
        roll[rng.choice(len(roll), 100, p=(w := np.exp(-abs(flat[:, 0] - middle) / 2) + 0.01) / w.sum())]
        for middle in middles
    ]
    for ax, ground in zip(figure.subplots(1, 2), (mm.Euclidean(), mm.Isomap())):
        X = mm.MetricMeasureSpace.from_samples(samples, ground, n_support=60 if small else 200)
        labels = mm.wasserstein_kmeans(X, 2, rng=0).labels
        right = max(np.mean(labels == truth), np.mean(labels != truth))
        title = f"{type(ground).__name__}: {right:.0%} in their own family"
        print(title)
        ax.scatter(
            *np.concatenate(samples)[:, [0, 2]].T + rng.normal(0, 0.3, (2, 100 * len(truth))),
            c=labels.repeat(100),
            s=3,
            cmap="coolwarm",
        )
        ax.set(title=title, aspect="equal", xlabel="$x_1$", ylabel="$x_3$")


if __name__ == "__main__":
    run(main, __doc__)
