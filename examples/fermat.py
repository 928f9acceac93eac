"""Fermat k-means on a non-uniform circle against the population's (Groisman et al. 2026, section 3.2)."""

import numpy as np
from script import Errors, angles_of, cells_on_circle, errors, on_circle, run

import mmspace as mm
from mmspace import datasets

MODES = on_circle(2 * np.pi / 3 * np.arange(3))


def density(x):
    return 1 + 0.6 * np.cos(3 * angles_of(x))


def cluster(n, seed):
    X = mm.MetricMeasureSpace(datasets.nonuniform_circle(n, seed, n_modes=3), mm.Fermat(2, intrinsic_dim=1))
    return mm.kmeans(X, 3, rng=seed)


def main(figure, small):
    left, right = figure.subplots(1, 2)
    grid = datasets.circle(90 if small else 720, density=density, alpha=2)
    optimum = grid.points[mm.kmeans(grid, 3, exact=True).centers]
    print(
        f"On a grid of {len(grid)}, the population's centres are {abs(optimum - MODES).max():.2g} from the modes."
    )
    modes = mm.MetricMeasureSpace(MODES, grid.metric)

    def compare(n, seed):
        """The limit is a loop, on which a border lies midway between two centres. So no grid is needed."""
        found = cluster(n, seed)
        centers = found.X.points[found.centers]
        distances = modes.distances_to(centers)
        sides = np.sign(np.sin(angles_of(centers) - angles_of(MODES)[distances.argmin(axis=1)]))
        shifts = sides * distances.min(axis=1)
        return Errors(abs(shifts).max(), abs(shifts + np.roll(shifts, 1)).max() / 2)

    errors(right, compare, [200, 800, 3200, 12800], 32, small)
    cells_on_circle(left, cluster(300 if small else 3000, 0), density, MODES)


if __name__ == "__main__":
    run(main, __doc__)
