"""Three ways to stand for a measure by n points, and the sign in the third (Groisman et al. 2026, Prop. 3.21)."""

import numpy as np
from script import run, show

import mmspace as mm
from mmspace import datasets, studies


def main(figure, small):
    X = datasets.interval(300 if small else 2000, density=lambda x: x[:, 0] + 0.05)
    ax = figure.add_subplot(ylabel="error of the two centres")
    truth = np.sort(X.points[mm.kmeans(X, 2, exact=small, rng=0).centers, 0])

    def uniform(X):
        return X.with_weights(None)

    for name, discretise in {
        "a sample": lambda n, rng: uniform(X.subspace(rng.choice(len(X), n, p=X.weights))),
        "a quantiser with its masses": lambda n, rng: mm.quantize(X, n, rng=rng).space,
        "equal masses, rho^3": lambda n, rng: (
            mm.quantize(X, n, intrinsic_dim=1, density=X.weights, rng=rng).space
        ),
        "equal masses, rho^-3 as printed": lambda n, rng: uniform(
            mm.quantize(X.with_weights(X.weights**-3), n, rng=rng).space
        ),
    }.items():

        def error(n, rng):
            Xn = discretise(n, rng)
            return max(abs(np.sort(Xn.points[S, 0]) - truth).max() for S in mm.all_kmeans(Xn, 2).centers)

        show(
            ax,
            name,
            studies.convergence(error, [8, 16] if small else [10, 30, 90], 2 if small else 10, rng=0),
        )


if __name__ == "__main__":
    run(main, __doc__)
