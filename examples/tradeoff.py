"""GMMD over the paper's range of lambda, beside entropic GW and UGW (Zhang et al. 2021, section 5.1)."""

import numpy as np
from script import run

import mmspace as mm
from mmspace import datasets


def main(figure, small):
    n = 100 if small else 600
    x, y = datasets.heart(n, 0), datasets.heart(n, 1) * [1.3, 0.8] @ datasets.random_isometry(2, 2, 2)
    X, Y = (mm.MetricMeasureSpace(z).normalized() for z in (x, y))
    weights, blurs = (1.024 / 2.0 ** np.arange(1, 11))[:: 9 if small else 1], [5e-2, 5e-3, 5e-4]

    def score(coupling):
        return mm.gmmd_loss(x, y, *coupling.barycentric_maps(), objective=mm.Tables()).terms

    runs = {
        "GMMD": {w: mm.gmmd(x, y, objective=mm.Tables(w), rng=0).terms for w in weights},
        "entropic GW": {e: score(mm.gromov_wasserstein(X, Y, regularization=e)) for e in blurs},
        "UGW": {
            e: score(mm.unbalanced_gromov_wasserstein(X, Y, regularization=e, penalty=0.1)) for e in blurs
        },
    }
    ax = figure.add_subplot(
        yscale="log",
        xscale="symlog",
        xlabel="distortion",
        ylabel="squared MMDs",
        title="A heart and a stretched one",
    )
    print(f"{'':12}{'lambda or eps':>14}{'MMD_X':>9}{'MMD_Y':>9}{'Delta':>9}")
    for name, found in runs.items():
        for weight, t in found.items():
            print(f"{name:12}{weight:14g}{t.mmd_x:9.4f}{t.mmd_y:9.4f}{t.distortion:9.3f}")
        ax.plot(*zip(*((t.distortion, t.mmd_x + t.mmd_y) for t in found.values())), marker="o", label=name)
    ax.set_xticks([0, 0.5, 1, 2, 5, 10, 20], [0, 0.5, 1, 2, 5, 10, 20])
    ax.legend()


if __name__ == "__main__":
    run(main, __doc__, size=(7, 4.2))
