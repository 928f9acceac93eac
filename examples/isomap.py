"""Centres and cells on a Swiss roll under Isomap tend to those of the flat sheet (Groisman et al. 2026)."""

import numpy as np
from script import Errors, errors, run

import mmspace as mm
from mmspace import datasets, plot

LENGTH, HEIGHT = np.ptp(datasets.swiss_roll(10**6, 0).flat, axis=0)
# The sheet's own cells are three equal strips.
CENTERS = np.column_stack([LENGTH * np.array([1, 3, 5]) / 6, np.full(3, HEIGHT / 2)])
BORDERS = LENGTH * np.array([1, 2]) / 3


def cluster(roll, seed):
    return mm.kmeans(mm.MetricMeasureSpace(roll.points, mm.Isomap()), 3, rng=seed)


def compare(n, seed):
    roll = datasets.swiss_roll(n, seed)
    centers = roll.flat[cluster(roll, seed).centers]
    centers = centers[centers[:, 0].argsort()]
    # A border is a straight bisector, so it strays most at the sheet's edges.
    middles, steps = (centers[1:] + centers[:-1]) / 2, np.diff(centers, axis=0)
    ends = middles[:, 0] + (middles[:, 1] - [[0], [HEIGHT]]) * steps[:, 1] / steps[:, 0]
    return Errors(np.linalg.norm(centers - CENTERS, axis=1).max(), abs(ends - BORDERS).max())


def main(figure, small):
    errors(figure.add_subplot(122), compare, [500, 1200, 3000, 7500], 16, small)
    ax = plot.cells(cluster(datasets.swiss_roll(3000, 0), 0), figure.add_subplot(121, projection="3d"))
    ax.view_init(10, -80)
    ax.set(xlabel="$x_1$", ylabel="$x_2$", zlabel="$x_3$", yticks=[0, 20])


if __name__ == "__main__":
    run(main, __doc__)
