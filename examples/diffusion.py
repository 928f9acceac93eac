"""Diffusion k-means on a non-uniform circle against a fine grid (Groisman et al. 2026, section 3.3)."""

import numpy as np
from script import cells_on_circle, errors, on_circle, run

import mmspace as mm
from mmspace import datasets

METRIC = mm.Diffusion(t=1, n_components=3, bandwidth=0.5)


def density(x):
    return 1 + 0.6 * x[:, 0]


def sample(n, seed):
    return mm.MetricMeasureSpace(datasets.nonuniform_circle(n, seed), METRIC)


def main(figure, small):
    left, right = figure.subplots(1, 2)
    # Equal masses at the density's quantiles stand for the population.
    fine, count = np.linspace(-np.pi, np.pi, 10**4), 90 if small else 501
    angles = np.interp(
        (np.arange(count) + 0.5) / count, (fine + 0.6 * np.sin(fine)) / (2 * np.pi) + 0.5, fine
    )
    limit = mm.MetricMeasureSpace(on_circle(angles), METRIC)
    itself = mm.compare_kmeans(limit, limit, 3, exact=True)
    print(
        f"The limit has {len(itself.limit_centers)} minimisers, and a resolution of {itself.resolution:.2g}."
    )

    def compare(n, seed):
        return mm.compare_kmeans(sample(n, seed), limit, 3, rng=seed)

    errors(right, compare, [100, 400, 1600, 6400], 12, small, floor=itself.resolution)
    clustering = mm.kmeans(sample(300 if small else 3000, 0), 3, rng=0)
    cells_on_circle(left, clustering, density, limit.points[np.concatenate(itself.limit_centers)])


if __name__ == "__main__":
    run(main, __doc__)
