"""Gromov-Hausdorff and Gromov-Wasserstein beside dgh and POT."""

import numpy as np
import ot
from scipy.spatial.distance import cdist

import mmspace as mm
from benchmarks.harness import header, row, run_parts, timed
from benchmarks.shapes import SHAPES

Space = mm.MetricMeasureSpace


def noisy_copy(n, dim, noise, rng):
    """Two samples, and half the distortion of the planted correspondence."""
    x = rng.random((n, dim)) if rng.random() < 0.5 else rng.normal(size=(n, dim)) / 3
    y = x + rng.normal(0, noise, x.shape)
    return x, rng.permutation(y), abs(cdist(x, x) - cdist(y, y)).max() / 2


def planted():
    import dgh  # It loads JAX, which the other parts do without.

    rng = np.random.default_rng(1)
    mm.gromov_hausdorff(*noisy_copy(40, 2, 0.01, rng)[:2])
    header("noisy copies in 2 to 6 dimensions", "no worse than planted", "mean upper / planted", "mean s")
    for n, repeats in (30, 8), (100, 4), (300, 2), (1000, 1):
        runs = []
        for dim in [2, 3, 4, 6] * repeats:
            for noise in 0.001, 0.01, 0.05:
                x, y, value = noisy_copy(n, dim, noise, rng)
                seconds, r = timed(lambda: mm.gromov_hausdorff(x, y))
                runs.append((r.upper / value, seconds))
        ratios, seconds = np.transpose(runs)
        row(f"{n} points", f"{(ratios <= 1 + 1e-9).sum()} of {len(runs)}", ratios.mean(), seconds.mean())
    header("300 points, noise 0.01", "ours, s", "dgh, s", "ratio", "upper / planted, ours", "dgh")
    for dim in 2, 5:
        x, y, value = noisy_copy(300, dim, 0.01, rng)
        ours, r = timed(lambda: mm.gromov_hausdorff(x, y))
        peer, upper = timed(lambda: dgh.upper(cdist(x, x), cdist(y, y)))
        row(f"{dim}-D", ours, peer, peer / ours, r.upper / value, upper / value)


def exact():
    rng = np.random.default_rng(1)
    header("exact, unrelated samples in 2 to 6 dimensions", "points", "median s", "slowest of 10, s")
    for solver, n in (
        (mm.gromov_hausdorff, 15),
        (mm.gromov_hausdorff, 25),
        (mm.gromov_monge, 11),
        (mm.bgm, 8),
        (mm.gromov_wasserstein, 11),
    ):
        solver(*rng.random((2, 8, 2)), exact=True)
        seconds = [
            timed(lambda: solver(*rng.random((2, n, dim)), exact=True))[0] for dim in [2, 3, 4, 5, 6] * 2
        ]
        row(solver.__name__, n, np.median(seconds), max(seconds))
    for n in 4, 5:
        seconds = [
            timed(
                lambda: mm.gromov_wasserstein(
                    *(Space(rng.random((n, 3)), weights=rng.random(n)) for _ in "XY"), 1, exact=True
                )
            )[0]
            for _ in range(10)
        ]
        row("gromov_wasserstein, weighted, p = 1", n, np.median(seconds), max(seconds))


def rolled(points):
    """The shape wrapped half way round a cylinder, with one dimension more."""
    radius = np.ptp(points[:, 0]) / np.pi
    turn = points[:, 0] / radius
    return np.column_stack([radius * np.sin(turn), radius * np.cos(turn), points[:, 1:]])


def bent():
    rng = np.random.default_rng(1)
    mm.gromov_wasserstein(*rng.random((2, 300, 2)))
    header("GW, 1000 points a side", "ours, s", "POT, s", "our loss over POT's")
    runs = []
    for name, (sample, _) in SHAPES.items():
        A, B = (Space(x, mm.Isomap()).distances() for x in (sample(1000, rng), rolled(sample(1000, rng))))
        ours, r = timed(lambda: mm.gromov_wasserstein(Space.from_matrix(A), Space.from_matrix(B)))
        peer, loss = timed(lambda: ot.gromov.gromov_wasserstein2(A, B))
        runs.append((ours, peer, r.value**2 / loss))
        row(name, *runs[-1])
    row("mean", *np.mean(runs, axis=0))


def relaxed():
    rng = np.random.default_rng(1)
    header("500 points a side", "ours, s", "POT, s", "ratio", "our objective over POT's")
    X, Y = (
        Space(x, mm.Isomap()).normalized()
        for x in (mm.datasets.heart(500, rng), rolled(mm.datasets.heart(500, rng)))
    )
    A, B, a = X.distances(), Y.distances(), X.weights
    mm.gromov_wasserstein(A[:200, :3], B[:200, :3], regularization=1)

    def loss(T):
        return T.sum(1) @ A**2 @ T.sum(1) + T.sum(0) @ B**2 @ T.sum(0) - 2 * np.vdot(A @ T @ B, T)

    def kl(u, v):
        return (u * np.log(u / v + 1e-300)).sum()

    def entropic(T):
        return loss(T) + 0.002 * kl(T, np.outer(a, a))

    def unbalanced(T):
        parts = [(0.1, T.sum(0), a), (0.1, T.sum(1), a), (0.002, T, np.outer(a, a))]
        return loss(T) + sum(w * (2 * T.sum() * kl(u, v) - T.sum() ** 2 + 1) for w, u, v in parts)

    for objective, solver, peer in [
        (
            entropic,
            lambda: mm.gromov_wasserstein(X, Y, 2, 0.002),
            lambda: ot.gromov.entropic_gromov_wasserstein(A, B, epsilon=0.002),
        ),
        (
            unbalanced,
            lambda: mm.unbalanced_gromov_wasserstein(X, Y, 2, 0.002, penalty=0.1),
            lambda: ot.gromov.fused_unbalanced_gromov_wasserstein(
                A, B, reg_marginals=0.1, epsilon=0.002, unbalanced_solver="sinkhorn"
            )[0],
        ),
    ]:
        (ours, r), (seconds, T) = timed(solver), timed(peer)
        row(objective.__name__, ours, seconds, seconds / ours, objective(r.coupling) / objective(T))


if __name__ == "__main__":
    run_parts(__doc__, planted, exact, bent, relaxed)
