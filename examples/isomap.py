"""Centres and cells on a Swiss roll under Isomap tend to those of the flat sheet (Groisman et al. 2026)."""

import numpy as np
from script import errors, run

import mmspace as mm
from mmspace import datasets, plot


def main(figure, small):
    size, steps = np.ptp(datasets.swiss_roll(10**5, 0).flat, axis=0), (21, 5) if small else (81, 17)
    sheet = mm.MetricMeasureSpace((np.indices(steps).reshape(2, -1).T + 0.5) * size / steps)

    def compare(n, seed):
        roll = datasets.swiss_roll(n, seed)
        return mm.compare_kmeans(
            mm.MetricMeasureSpace(roll.points, mm.Isomap()),
            sheet,
            3,
            mm.check_isometry(roll.flat, sheet).h,
            rng=seed,
        )

    errors(figure.add_subplot(122), compare, [200, 500, 2000, 8000, 32000], small)
    X = mm.MetricMeasureSpace(datasets.swiss_roll(2000, 0).points, mm.Isomap())
    plot.cells(mm.kmeans(X, 3, rng=0), figure.add_subplot(121, projection="3d")).view_init(10, -80)


if __name__ == "__main__":
    run(main, __doc__)
