"""Diffusion k-means on a non-uniform circle against a fine weighted grid (Groisman et al. 2026, section 3.3)."""

import numpy as np
from script import errors, run

import mmspace as mm
from mmspace import datasets, plot


def main(figure, small):
    (left, right), metric = figure.subplots(1, 2), mm.Diffusion(t=1, n_components=3, bandwidth=0.5)
    # Equal masses at the quantiles of the density 1 + 0.6 cos stand for the population.
    grid, count = np.linspace(-np.pi, np.pi, 10**4), 90 if small else 900
    angles = np.interp(
        (np.arange(count) + 0.5) / count, (grid + 0.6 * np.sin(grid)) / (2 * np.pi) + 0.5, grid
    )
    limit = mm.MetricMeasureSpace(np.c_[np.cos(angles), np.sin(angles)], metric)

    def sample(n, seed):
        return mm.MetricMeasureSpace(datasets.nonuniform_circle(n, seed), metric)

    errors(
        right,
        lambda n, seed: mm.compare_kmeans(sample(n, seed), limit, 3, rng=seed),
        [100, 500, 2000, 6000],
        small,
    )
    plot.cells(mm.kmeans(sample(1000, 0), 3, rng=0), left)


if __name__ == "__main__":
    run(main, __doc__)
