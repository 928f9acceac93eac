"""Maps learned on one sample serve unseen points with no more training (Zhang et al. 2021, section 5.1)."""

import numpy as np
from script import run

import mmspace as mm
from mmspace import datasets


def bent(n, rng):
    x = datasets.heart(n, rng)
    return x + np.outer(x[:, 0] ** 2, [0, 0.4])


def main(figure, small):
    rng, (left, middle, right) = np.random.default_rng(0), figure.subplots(1, 3)
    new_x, new_y = datasets.heart(4000, rng), bent(4000, rng)
    sizes, values = [100, 300, 1000, 4000][: 2 if small else None], []
    for n in sizes:
        m = mm.gmmd(datasets.heart(n, rng), bent(n, rng), rng=rng)
        values.append((m.value, m.evaluate(new_x, new_y).value))
        print(f"trained on {n} points: {values[-1][0]:.4f} there, {values[-1][1]:.4f} on 4000 unseen")
    left.plot(sizes, values, marker="o", label=["training", "unseen"])
    left.set(xscale="log", xlabel="training points", yscale="log", ylabel="objective")
    left.legend()
    for ax, points, title in (middle, new_x, "unseen x"), (right, m.f(new_x), "f(x)"):
        ax.scatter(*points.T, c=new_x[:, 1], s=2)
        ax.set(title=title, aspect="equal", xlabel="$x_1$", ylabel="$x_2$")


if __name__ == "__main__":
    run(main, __doc__, size=(11, 3.6))
