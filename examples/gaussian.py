"""The Gaussian's mean Fermat distance is finite only for alpha < 2 (Groisman et al. 2026, section 3.2)."""

import numpy as np
from scipy.special import gamma
from script import run

import mmspace as mm
from mmspace import datasets


def first_moment(alpha):
    b = alpha - 1
    return (2 * np.pi) ** (b / 2) * np.sqrt(2 / np.pi) * np.arctanh(b**0.5) / b**0.5


def main(figure, small):
    (left, right), rng = figure.subplots(1, 2), np.random.default_rng(0)
    alpha, line = 1.5, datasets.gaussian_line(301, alpha=1.5, reach=3)
    for n in 300, 1000 if small else 30_000:
        x = np.sort(np.append(0, rng.normal(size=n)))
        x_seen = abs(x) <= 3
        X = mm.MetricMeasureSpace(x, mm.Fermat(alpha, intrinsic_dim=1))
        learned = X.distances(x == 0, x_seen)[0] / gamma(1 + alpha)
        error = abs(learned - line.distances_to(x[x_seen])[:, 150])[abs(x[x_seen]) <= 2].max()
        print(f"{n} points: between -2 and 2, the distance from 0 is within {error:.2g} of the population's")
        left.plot(x[x_seen], learned, label=f"sample of {n}")
    left.plot(line.points, line.distances([150])[0], "k--", linewidth=1, label="population")
    left.fill_between(
        line.points[:, 0], 4 * line.weights / line.weights.max(), color="0.88", label="density, to no scale"
    )
    left.set(xlabel="x", ylabel="Fermat distance from 0 to x", title=rf"$\alpha$ = {alpha}")
    left.legend(loc="upper center")

    reaches = np.geomspace(1, 24, 24)
    for alpha in 1.5, 1.9, 2, 2.1:
        lines = [datasets.gaussian_line(2001, alpha=alpha, reach=reach) for reach in reaches]
        moments = [X.distances([1000])[0] @ X.weights for X in lines]
        (curve,) = right.plot(reaches, moments, label=rf"$\alpha$ = {alpha}")
        limit = first_moment(alpha) if alpha < 2 else np.inf
        print(
            f"alpha = {alpha}: the mean distance within 24 of 0 is {moments[-1]:.5g}, and on the whole line {limit:.5g}"
        )
        if alpha < 2:
            right.axhline(limit, linestyle=":", color=curve.get_color())
    right.set(
        xscale="log",
        ylim=(0, 12),
        xlabel="where the tails are cut off",
        ylabel="mean distance from 0",
        title="dotted: the closed form",
    )
    right.set_xticks([1, 3, 8, 24], ["1", "3", "8", "24"])
    right.legend()


if __name__ == "__main__":
    run(main, __doc__)
