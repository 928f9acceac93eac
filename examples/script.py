"""What the experiments share: their command line, their figure, and the study of k-means against a limit."""

import argparse
import functools
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

from mmspace import plot, studies

DPI = 160
STYLE = {"font.size": 11, "legend.fontsize": 9, "axes.titlesize": 11, "legend.framealpha": 0.7}


class Errors(NamedTuple):
    """The two errors of `compare_kmeans`, where a closed form gives them against the continuum."""

    center_error: float
    cell_error: float


def run(main, description, size=(10, 4.2)):
    """Call ``main(figure, small)``, and save the figure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="a quick, rough run")
    parser.add_argument("--out", default=f"{Path(sys.argv[0]).stem}.png", help="where to write the picture")
    arguments = parser.parse_args()
    with plt.rc_context(STYLE):
        figure = plt.figure(figsize=size, layout="constrained")
        main(figure, arguments.small)
        figure.savefig(arguments.out, dpi=DPI)


def show(ax, label, study, slope=None):
    """Print a study, and draw it."""
    means = ", ".join(f"{mean:.3g} at {n}" for n, mean in zip(study.sizes, study.means))
    rate = "; rate {:.2f} ({:.2f} to {:.2f})".format(study.rate, *study.rate_interval) if study.rate else ""
    print(f"{label}: {means}{rate}")
    plot.study(study, ax, label, slope=slope)


def studies_of(measure, names, sizes, n_repeats, small, floor=0):
    """A study of each named attribute of ``measure(n, seed)``, all on the same samples."""
    measure = functools.cache(measure)
    return [
        studies.convergence(
            lambda n, rng: getattr(measure(n, rng.integers(2**31)), name),
            sizes[:2] if small else sizes,
            2 if small else n_repeats,
            floor=floor,
            rng=0,
        )
        for name in names
    ]


def errors(ax, compare, sizes, n_repeats, small, *, slope=-1 / 2, floor=0):
    """Study and draw the centre and cell errors of ``compare(n, seed)``."""
    centers, cells = studies_of(compare, Errors._fields, sizes, n_repeats, small, floor)
    show(ax, "centres", centers, slope)
    show(ax, "cells", cells)
    ax.set(xlabel="sample size n", ylabel="error, in the limit's distance")


def angles_of(points):
    return np.arctan2(points[:, 1], points[:, 0])


def on_circle(angles, radii=1):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def cells_on_circle(ax, clustering, density, true_centers):
    """Draw the cells of a sample of the circle. Its points are spread outwards, to fill the graph of the density."""
    points, around = clustering.X.points, np.linspace(-np.pi, np.pi, 361)
    heights = 0.4 * density(points) * np.random.default_rng(len(points)).random(len(points))
    ax.scatter(
        *on_circle(angles_of(points), 1 + heights).T, c=plt.cm.tab10(clustering.labels), s=5, linewidths=0
    )
    ax.plot(*on_circle(around).T, c="black", linewidth=0.8)
    ax.plot(*on_circle(around, 1 + 0.4 * density(on_circle(around))).T, c="0.4", linewidth=1, label="density")
    ax.scatter(
        *points[clustering.centers].T,
        marker="*",
        s=220,
        c="white",
        edgecolors="black",
        zorder=3,
        label="sample's centres",
    )
    ax.scatter(*0.86 * true_centers.T, c="crimson", marker="x", label="population's centres")
    ax.set(aspect="equal", ylim=(-1.65, 2.5), xlabel="$x_1$", ylabel="$x_2$")
    ax.legend(loc="upper center")
