"""The GMMD between samples nears that between the spaces as n^(-1/2) (Zhang et al. 2021, Corollary 1)."""

from types import SimpleNamespace

import numpy as np
from script import run, show, studies_of

import mmspace as mm
from mmspace import datasets

MEAN_DISTANCE = (2 + 2**0.5 + 5 * np.arcsinh(1)) / 15
"""That between two uniform points of the unit square."""
FACTOR = 1.5


def match(x, y, rng):
    """Affine maps are a parametric class. The penalty is high enough to make the best ones carry the measures."""
    X, Y = mm.MetricMeasureSpace(x), mm.MetricMeasureSpace(y)
    return mm.gmmd(X, Y, penalty=10, kernel=mm.Gaussian(0.5), maps="affine", n_init=1, rng=rng)


def main(figure, small):
    grid = datasets.flat_torus(8 if small else 40).points
    for ax, factor in zip(figure.subplots(1, 2, sharey=True), [1, FACTOR]):
        # The dilation has three equal distortions, and no MMD.
        limit = 3 * (factor - 1) * MEAN_DISTANCE
        on_grids = match(grid, factor * grid, 0).value
        print(f"Squares of sides 1 and {factor}: {limit:.4f} by the dilation, {on_grids:.4f} on grids")

        def measure(n, seed):
            rng = np.random.default_rng(seed)
            m = match(
                rng.random((n, 2)), factor * rng.random((n, 2)) @ datasets.random_isometry(2, 2, rng), rng
            )
            return SimpleNamespace(value=abs(m.value - limit), distortion=abs(m.terms.distortion - limit))

        value, distortion = studies_of(measure, ["value", "distortion"], [50, 200, 800, 3200], 10, small)
        show(ax, "GMMD", value, slope=-1 / 2)
        show(ax, "its distortion", distortion)
        ax.set(xlabel="sample size n", title=f"squares of sides 1 and {factor}: the limit is {limit:.3g}")
    figure.axes[0].set_ylabel("distance from the limit")


if __name__ == "__main__":
    run(main, __doc__)
