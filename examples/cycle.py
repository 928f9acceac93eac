"""GMMD's maps and their cycle, beside the barycentric maps of entropic GW (Zhang et al. 2021, Figure 2)."""

import numpy as np
from scipy.spatial import KDTree
from script import run

import mmspace as mm
from mmspace import datasets

TITLES = "$x$", "$f(x)$, over $Y$", "$g(f(x))$, over $X$", "$y$", "$g(y)$, over $X$", "$f(g(y))$, over $Y$"


def at_nearest(points, images):
    """A map that is known on a sample alone sends a new point where it sends the nearest."""
    tree = KDTree(points)
    return lambda new: images[tree.query(new)[1]]


def main(figure, small):
    n = 150 if small else 1000
    x, y = datasets.heart(n, 0), datasets.heart(n, 1) @ [[0.5, 0.75**0.5], [-(0.75**0.5), 0.5]]
    X, Y = (mm.MetricMeasureSpace(z) for z in (x, y))
    m = mm.gmmd(x, y, objective=mm.Tables(0.064), rng=0)
    coupling = mm.gromov_wasserstein(X.normalized(), Y.normalized(), regularization=5e-4)
    forth, back = coupling.barycentric_maps()
    maps = {"GMMD": (m.f, m.g), "entropic GW,\nbarycentric": (at_nearest(x, forth), at_nearest(y, back))}
    for row, (name, (f, g)) in zip(figure.subplots(2, 6, sharex=True, sharey=True), maps.items()):
        error = np.linalg.norm(g(f(x)) - x, axis=1).mean() / X.diameter()
        terms = mm.gmmd_loss(x, y, f(x), g(y), objective=mm.Tables()).terms
        print(
            f"{' '.join(name.split())}: cycle error {error:.2%} of the diameter, "
            f"distortion {terms.distortion:.3f}, MMDs {terms.mmd_x + terms.mmd_y:.4f}"
        )
        panels = zip([x, f(x), g(f(x)), y, g(y), f(g(y))], [x, y, x, y, x, y], [x, x, x, y, y, y])
        for ax, title, (points, target, source) in zip(row, TITLES, panels):
            ax.scatter(*target.T, c="0.8", s=4, linewidths=0)
            ax.scatter(
                *points.T, c=source[:, 1], s=4, linewidths=0, cmap="viridis" if source is x else "plasma"
            )
            ax.set(title=title, aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
        row[0].set_ylabel(name)


if __name__ == "__main__":
    run(main, __doc__, size=(12, 4.6))
