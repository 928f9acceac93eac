"""GMMD under learned metrics, on single-cell assays, and in 300 dimensions."""

import warnings

import numpy as np
import ot
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import mmspace as mm
from benchmarks.harness import header, row, run_parts, timed

Space = mm.MetricMeasureSpace


def swiss_roll():
    header("Swiss roll onto a sheet, 5 seeds", "worst mean error / diameter", "on new points", "mean s")
    for n in 1000, 2000, 5000:
        runs = []
        for seed in range(5):
            roll, new, other = (mm.datasets.swiss_roll(n, 3 * seed + k) for k in range(3))
            seconds, m = timed(lambda: mm.gmmd(Space(roll.points, mm.Isomap()), Space(other.flat), rng=seed))
            size = np.ptp(other.flat, axis=0)

            def error(sample):
                images = m.f(sample.points) - size / 2
                signs = [1, 1], [1, -1], [-1, 1], [-1, -1]
                return min(np.linalg.norm(images * s + size / 2 - sample.flat, axis=1).mean() for s in signs)

            runs.append((error(roll) / np.hypot(*size), error(new) / np.hypot(*size), seconds))
        row(f"{n} points", *(f"{worst:.1%}" for worst in np.max(runs, axis=0)[:2]), np.mean(runs, axis=0)[2])


def foscttm(images, truth):
    """The share of points closer than the true match, averaged both ways."""
    D = cdist(images, truth)
    return ((D.diagonal()[:, None] > D).sum() + (D.diagonal() > D).sum()) / (2 * len(D) * (len(D) - 1))


def single_cell(data):
    x, y = (
        np.loadtxt(data / "single-cell" / f"scGEM_{name}.csv", delimiter=",")
        for name in ("expression", "methylation")
    )
    x, y = (z / np.linalg.norm(z, axis=1, keepdims=True) for z in (x, y))
    runs = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, Y = (Space(rng.permutation(z), mm.Isomap()).normalized() for z in (x, y))
        seconds, m = timed(lambda: mm.gmmd(X, Y, rng=seed))
        runs.append((foscttm(m.f(x), y), foscttm(m.g(y), x), seconds))
    header("scGEM, 5 shuffles", "FOSCTTM of f", "of g", "s")
    row("mean", *np.mean(runs, axis=0))
    row("worst", *np.max(runs, axis=0))


def words():
    rng, n, dim = np.random.default_rng(1), 20_000, 300
    x = rng.normal(size=(200, dim))[rng.choice(200, n, p=rng.dirichlet(np.full(200, 2)))] + rng.normal(
        size=(n, dim)
    )
    x = x / np.arange(1, dim + 1) ** 0.5 @ ortho_group.rvs(dim, random_state=1)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = x @ ortho_group.rvs(dim, random_state=2) + rng.normal(0, 0.3 / dim**0.5, x.shape)
    header("300 dimensions, noise 0.3 of the norm", "vectors", "nearest-neighbour accuracy", "s")
    for size in n, 4000:
        order = rng.permutation(size)
        for maps in "linear", "orthogonal":
            seconds, found = timed(lambda: mm.gmmd(x[:size], y[order], maps=maps, rng=0).match())
            row(f"gmmd, {maps} maps", size, f"{(order[found] == np.arange(size)).mean():.1%}", seconds)
    A, B = (1 - z @ z.T for z in (x[:size], y[order]))
    with warnings.catch_warnings(action="ignore"):
        seconds, T = timed(
            lambda: ot.gromov.entropic_gromov_wasserstein(A, B, epsilon=5e-4, max_iter=30, tol=1e-6)
        )
    row("POT's entropic GW", size, f"{(order[T.argmax(axis=1)] == np.arange(size)).mean():.1%}", seconds)


if __name__ == "__main__":
    run_parts(__doc__, swiss_roll, single_cell, words)
