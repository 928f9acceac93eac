"""Match a heart to its rotation, its scaling and its embedding in 3-D (Zhang et al. 2021, section 5.1)."""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np

import mmspace as mm
from mmspace import plot

ROOT_3 = np.sqrt(3)
TRANSFORMS = {
    "rotated": np.array([[1, ROOT_3], [-ROOT_3, 1]]) / 2,
    "scaled": 3 * np.eye(2),
    "embedded": np.array([[1 / 4, ROOT_3 / 4, ROOT_3 / 2], [ROOT_3 / 2, -1 / 2, 0]]),
}


def main(n, out):
    rng = np.random.default_rng(0)
    x, unseen = mm.datasets.heart(n, rng), mm.datasets.heart(n, rng)
    figure = plt.figure(figsize=(11, 8), layout="constrained")
    print(f"Independent samples of {n} points. The columns are those of the paper's tables, at lambda 0.064.")
    print("The error is the mean over unseen points, as a share of the diameter, up to the heart's mirror.")
    print(f"{'heart':10}{'GMMD':>10}{'MMD_X':>10}{'MMD_Y':>10}{'Delta':>10}{'error':>8}{'seconds':>9}")
    for k, (name, linear) in enumerate(TRANSFORMS.items()):
        y = mm.datasets.heart(n, rng) @ linear
        start = time.perf_counter()
        m = mm.gmmd(x, y, rng=rng)
        seconds = time.perf_counter() - start
        t = m.evaluate(objective=mm.Tables(0.064))
        error = min(np.linalg.norm(m.f(unseen) - unseen * [s, 1] @ linear, axis=1).mean() for s in (1, -1))
        error /= mm.MetricMeasureSpace(y).diameter()
        print(
            f"{name:10}{t.value:10.5f}{t.mmd_x:10.5f}{t.mmd_y:10.5f}{t.distortion:10.5f}{error:8.1%}{seconds:9.1f}"
        )
        solid = "3d" if y.shape[1] == 3 else None
        axes = [
            figure.add_subplot(3, 4, 4 * k + i + 1, projection=p)
            for i, p in enumerate([None, solid, solid, None])
        ]
        plot.matching(m, axes)
        for ax in axes:
            ax.set(xlabel="$x_1$", ylabel="$x_2$")
        axes[2].set_title(f"Y, {name}")
    figure.savefig(out, dpi=130)
    print(f"Wrote {out}. On a first run, the first time includes compilation.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=4000, help="points in each sample")
    parser.add_argument("--out", default="heart.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
