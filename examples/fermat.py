"""Fermat k-means on a non-uniform circle against the population's (Groisman et al. 2026, section 3.2)."""

import numpy as np
from script import errors, run

import mmspace as mm
from mmspace import datasets, plot


def main(figure, small):
    left, right = figure.subplots(1, 2)
    limit = datasets.circle(
        90 if small else 360, density=lambda x: 1 + 0.6 * np.cos(3 * np.arctan2(x[:, 1], x[:, 0])), alpha=2
    )

    def sample(n, seed):
        return mm.MetricMeasureSpace(
            datasets.nonuniform_circle(n, seed, n_modes=3), mm.Fermat(2, intrinsic_dim=1)
        )

    errors(
        right,
        lambda n, seed: mm.compare_kmeans(sample(n, seed), limit, 3, rng=seed),
        [100, 500, 2500, 12500],
        small,
    )
    plot.cells(mm.kmeans(sample(2000, 0), 3, rng=0), left)
    left.scatter(
        *limit.points[mm.kmeans(limit, 3, exact=True).centers].T * 0.88,
        c="black",
        marker="x",
        label="population",
    )
    left.legend(loc="center")


if __name__ == "__main__":
    run(main, __doc__)
