"""The percolation ball tends to its limit shape, and its mean to 0 (Groisman et al. 2026, section 3.5)."""

from types import SimpleNamespace

import numpy as np
from scipy import stats
from script import run, show, studies_of

import mmspace as mm
from mmspace import datasets

LAW = stats.expon()


def main(figure, small):
    left, right = figure.subplots(1, 2)
    shape = datasets.limit_shape(LAW, distance=20 if small else 200, n_repeats=5 if small else 40, rng=1)
    print(f"the limit shape's radius along an axis: {shape.radii[0]:.3f} +- {shape.standard_errors[0]:.3f}")
    limit = shape.space(100 if small else 600)

    def compare(t, seed):
        # The limit's only mean is 0, and its unit ball is the shape. So its norm gives both errors, with no grid.
        ball = mm.percolation_ball(t, LAW, rng=seed)
        origin = limit.subspace(~limit.points.any(axis=1))
        norms = origin.distances_to(ball.points)[:, 0]
        uncovered = mm.MetricMeasureSpace(ball.points, limit.metric).distances_to(shape.boundary).min(axis=1)
        return SimpleNamespace(
            mean=norms[mm.frechet_means(ball)].max(), shape=max(norms.max() - 1, uncovered.max())
        )

    means, shapes = studies_of(compare, ["mean", "shape"], [4, 8, 16, 32], 24, small)
    show(right, "from the ball to the shape", shapes, slope=-2 / 3)
    show(right, "from the mean to 0", means)
    right.set(xlabel="time t", ylabel="distance, in the limit's norm")

    t = 6 if small else 40
    ball = mm.percolation_ball(t, LAW, rng=0)
    r = mm.compare_kmeans(ball, limit, 1)
    print(
        f"at t = {t}, on a grid of step {r.resolution:.2g}: the mean is {r.center_error:.2g} from the limit's"
    )
    sites = np.rint(ball.points * t).astype(int)
    reach = abs(sites).max()
    times = np.full((2 * reach + 1,) * 2, np.nan)
    times[tuple((sites + reach).T)] = ball.distances(~sites.any(axis=1))[0]
    image = left.imshow(times.T, origin="lower", extent=np.array([-1, 1, -1, 1]) * (reach + 0.5) / t)
    figure.colorbar(image, label="passage time from 0, over t")
    left.plot(*np.vstack([shape.boundary, shape.boundary[:1]]).T, c="crimson")
    left.set(
        xlim=(-2.7, 2.7),
        ylim=(-2.7, 2.7),
        xlabel="$x_1$",
        ylabel="$x_2$",
        title=f"B(t) / t at t = {t}, and the limit shape",
    )


if __name__ == "__main__":
    run(main, __doc__)
