"""The percolation ball, its limit shape, and its mean going to 0 (Groisman et al. 2026, section 3.5)."""

import numpy as np
from scipy import stats
from script import run, show

import mmspace as mm
from mmspace import datasets, studies


def main(figure, small):
    (left, right), law = figure.subplots(1, 2), stats.expon()
    ball, shape = (
        mm.percolation_ball(8 if small else 40, law, rng=0),
        datasets.limit_shape(law, distance=20 if small else 150, rng=1),
    )
    print(f"the limit shape's radius along an axis: {shape.radii[0]:.3f} +- {shape.standard_errors[0]:.3f}")
    left.scatter(*ball.points.T, c=ball.distances_to([[0, 0]])[0], s=1, marker="s", linewidths=0)
    left.plot(*np.vstack([shape.boundary, shape.boundary[:1]]).T, c="crimson")
    left.set(aspect="equal", title="B(t) / t and the limit shape")

    def offset(t, rng):
        ball = mm.percolation_ball(t, law, rng=rng)
        return np.linalg.norm(ball.points[mm.frechet_means(ball)], axis=1).max()

    show(
        right,
        "|mean|",
        studies.convergence(offset, [3, 6] if small else [3, 6, 12, 24, 48], 3 if small else 24, rng=0),
    )
    right.set_xlabel("t")


if __name__ == "__main__":
    run(main, __doc__)
