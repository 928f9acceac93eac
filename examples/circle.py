"""On the uniform circle each sample's k-means near some true one, but not every one (Groisman et al. 2026)."""

from types import SimpleNamespace

import numpy as np
from script import angles_of, run, show, studies_of

import mmspace as mm
from mmspace import datasets, plot

THIRD = 2 * np.pi / 3


def sample(n, seed):
    return mm.MetricMeasureSpace(datasets.uniform_sphere(n, seed, dim=1), mm.Spherical())


def compare(n, seed):
    """The true minimisers are all rotations of three evenly spaced points, so both distances have closed forms."""
    X = sample(n, seed)
    angles = np.sort(angles_of(X.points[mm.kmeans(X, 3, rng=seed).centers]))
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    return SimpleNamespace(nearest=np.ptp(angles - THIRD * np.arange(3)) / 2, farthest=gaps.max() / 2)


def main(figure, small):
    left, right = figure.subplots(1, 2)
    nearest, farthest = studies_of(compare, ["nearest", "farthest"], [30, 120, 480, 1920], 24, small)
    show(right, "to the nearest true minimiser", nearest, slope=-1 / 2)
    print(f"to the farthest: {farthest.means.round(3)}, against pi / 3 = {THIRD / 2:.3f}")
    right.plot(farthest.sizes, farthest.means, marker="o", label="to the farthest")
    right.axhline(THIRD / 2, linestyle=":", color="0.35", label=r"$\pi / 3$")
    right.set(xlabel="sample size n", ylabel="Hausdorff distance from the sample's centres")
    right.legend(loc="upper right", bbox_to_anchor=(1, 0.9))
    plot.confidence(mm.stability(sample(400, 0), 3, rng=0), left).set(xlabel="$x_1$", ylabel="$x_2$")


if __name__ == "__main__":
    run(main, __doc__)
