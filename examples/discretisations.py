"""Three ways to stand for a measure by n points, and the sign in the third (Groisman et al. 2026, Prop. 3.21)."""

from dataclasses import replace

import numpy as np
from scipy.optimize import fixed_point
from script import run, show

import mmspace as mm
from mmspace import datasets, studies

OFFSET = 0.05


def true_centres():
    """Those of the density x + OFFSET on [0, 1]. Each is the mean of its cell, whose border is midway."""

    def lloyd(centres):
        ends = np.array([0, centres.mean(), 1])
        return np.diff(ends**3 / 3 + OFFSET * ends**2 / 2) / np.diff(ends**2 / 2 + OFFSET * ends)

    return fixed_point(lloyd, np.array([0.3, 0.8]), method="iteration")


def main(figure, small):
    (left, right), truth = figure.subplots(1, 2), true_centres()
    count = 300 if small else 1500
    X = datasets.interval(count, density=lambda x: x[:, 0] + OFFSET)
    ways = {
        "a sample": lambda n, rng: X.subspace(rng.choice(count, n, p=X.weights)).with_weights(None),
        "a quantiser with its masses": lambda n, rng: mm.quantize(X, n, rng=rng).space,
        r"equal masses, $\rho^3$": lambda n, rng: (
            mm.quantize(X, n, intrinsic_dim=1, density=X.weights, rng=rng).space
        ),
        r"equal masses, $\rho^{-3}$ as printed": lambda n, rng: mm.quantize(
            X.with_weights(X.weights**-3), n, rng=rng
        ).space.with_weights(None),
    }
    for row, (name, discretise) in enumerate(ways.items(), 1):

        def error(n, rng):
            Xn = discretise(n, rng)
            return max(abs(np.sort(Xn.points[S, 0]) - truth).max() for S in mm.all_kmeans(Xn, 2).centers)

        study = studies.convergence(
            error, [8, 16] if small else [8, 16, 32, 64], 2 if small else 40 if row == 1 else 4, rng=0
        )
        if name.startswith("equal masses"):  # These level off, so a power would not describe them.
            study = replace(study, rate=None)
        show(right, name, study, slope={1: -1 / 2, 2: -1}.get(row))
        shown = discretise(16, np.random.default_rng(0))
        left.scatter(shown.points, np.full(16, -0.3 * row), s=500 * shown.weights)
    left.fill_between(X.points[:, 0], count * X.weights, color="0.85", label=r"the density $\rho$")
    left.vlines(truth, -1.4, 2, color="black", linestyle=":", label="its two centres")
    left.set(xlabel="x", ylabel="density, over each way's 16 points", yticks=[0, 1, 2])
    left.legend(loc="upper left")
    right.set(xlabel="points n", ylabel="error of the two centres")
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5))


if __name__ == "__main__":
    run(main, __doc__, size=(12, 4.2))
