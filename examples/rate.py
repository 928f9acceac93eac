"""The GMMD between samples of two isometric spaces falls as n^(-1/2) (Zhang et al. 2021, Corollary 1)."""

from script import run, show

import mmspace as mm
from mmspace import datasets, studies


def main(figure, small):
    def value(n, rng):
        x, y = datasets.heart(n, rng), datasets.heart(n, rng) @ datasets.random_isometry(2, 2, rng)
        return mm.gmmd(*map(mm.MetricMeasureSpace, (x, y)), penalty=1, kernel=mm.Gaussian(0.3), rng=rng)

    study = studies.convergence(
        value, [50, 100] if small else [300, 1000, 3000, 9000], 2 if small else 10, rng=0
    )
    show(figure.add_subplot(), "GMMD", study)


if __name__ == "__main__":
    run(main, __doc__)
