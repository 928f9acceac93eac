"""The GMMD between samples of two isometric spaces falls as n^(-1/2) (Zhang et al. 2021, Corollary 1)."""

from script import run, show

import mmspace as mm
from mmspace import datasets, studies


def main(figure, small):
    ax, kernel = figure.add_subplot(ylabel="GMMD"), mm.Gaussian(0.3)
    for maps in "affine", "mlp":

        def value(n, rng):
            x, y = datasets.heart(n, rng), datasets.heart(n, rng) @ datasets.random_isometry(2, 2, rng)
            return mm.gmmd(
                mm.MetricMeasureSpace(x),
                mm.MetricMeasureSpace(y),
                penalty=1,
                kernel=kernel,
                maps=maps,
                rng=rng,
            )

        show(
            ax,
            f"{maps} maps",
            studies.convergence(value, [50, 100] if small else [300, 1000, 3000], 2 if small else 8, rng=0),
        )


if __name__ == "__main__":
    run(main, __doc__)
