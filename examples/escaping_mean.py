"""Weak convergence is not enough: a mean that escapes (Groisman et al. 2026, Remark 2.5)."""

import numpy as np
from script import run

import mmspace as mm


def main(figure, small):
    sizes, ax = (
        2 ** np.arange(2, 5 if small else 11),
        figure.add_subplot(xscale="log", xlabel="n", ylabel="Fréchet mean"),
    )
    spaces = [mm.MetricMeasureSpace([0, n, n * n], weights=[n - 1, 0, 1]) for n in sizes]
    for p in 2, 1:
        means = [X.points[mm.frechet_means(X, p)[0], 0] for X in spaces]
        print(f"p = {p}: the means are {', '.join(f'{mean:g}' for mean in means)}")
        ax.plot(sizes, means, marker="o", label=f"p = {p}")
    print(
        f"The mass away from 0 falls to {spaces[-1].weights[2]:.3g}, but the distortion onto one point is "
        f"{mm.check_isometry(spaces[-1], [0]).distortion:g}."
    )
    ax.set(yscale="symlog", ylim=(-0.5, None), title="Masses 1 - 1/n, 0 and 1/n at the points 0, n and $n^2$")
    ax.legend()


if __name__ == "__main__":
    run(main, __doc__, size=(7, 4.2))
