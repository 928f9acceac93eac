"""The Gromov solvers and `align` on thousands to a million points, beside POT."""

import numpy as np
import ot
from scipy import sparse
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import mmspace as mm
from benchmarks.gromov import rolled
from benchmarks.harness import header, in_new_process, row, run_parts, timed
from benchmarks.shapes import SHAPES

Space = mm.MetricMeasureSpace


def unlike_pair(name, n):
    """Independent samples of a shape, and of the shape wrapped round a cylinder."""
    rng, sample = np.random.default_rng(2), SHAPES[name][0]
    return sample(n, rng), rolled(sample(n, rng))


def beside_pot(names=("letter F", "tripod")):
    mm.gromov_wasserstein(*unlike_pair("heart", 1300))
    header("GW, 3000 points a side", "ours, s", "POT, s", "ratio", "our loss over POT's")
    for name in names:
        x, y = unlike_pair(name, 3000)
        ours, r = timed(lambda: mm.gromov_wasserstein(x, y))
        peer, theirs = timed(lambda: ot.gromov.gromov_wasserstein2(cdist(x, x), cdist(y, y)))
        row(name, ours, peer, peer / ours, r.value**2 / theirs)


def stretched_copy(name, n):
    """A sample, a shuffled copy that is 1.3 times as long, and the planted map's value from 2e6 pairs."""
    rng = np.random.default_rng(3)
    x = SHAPES[name][0](n, rng)
    y = x * np.where(np.arange(x.shape[1]), 1, 1.3)
    i, j = rng.integers(n, size=(2, 2 * 10**6))
    gaps = np.linalg.norm(x[i] - x[j], axis=1) - np.linalg.norm(y[i] - y[j], axis=1)
    return x, rng.permutation(y), np.sqrt((gaps**2).mean())


def _stretched(cases):
    header("a stretched copy", "points", "s", "peak GiB")
    for name, n in cases:
        setup = (
            "import sys, mmspace as mm\nfrom benchmarks.large import stretched_copy\n"
            f"mm.gromov_wasserstein(*stretched_copy({name!r}, 1300)[:2])\nx, y, planted = stretched_copy({name!r}, {n})"
        )
        statement = (
            "r = mm.gromov_wasserstein(x, y); print(r, 'over planted:', r.value / planted, file=sys.stderr)"
        )
        row(name, n, *in_new_process(setup, statement))


def stretched():
    _stretched([(name, 100_000) for name in ("bitten disc", "bumpy sphere", "mixture in 10-D")])


def million():
    _stretched([("tripod", 10**6)])


def _by_quantizing(x, y):
    plan = ot.gromov.quantized_fused_gromov_wasserstein_samples(x, y, 300, 300, random_state=0)[2]

    def draw(size, rng):
        entries = sparse.coo_array(plan)
        chosen = rng.choice(entries.nnz, size, p=entries.data / entries.data.sum())
        return entries.row[chosen], entries.col[chosen]

    return draw


def _by_low_rank(x, y):
    *factors, masses = ot.gromov.lowrank_gromov_wasserstein_samples(x, y, rank=20, numItermax=100)

    def draw(size, rng):
        counts = rng.multinomial(size, masses / masses.sum())
        return [
            np.concatenate([rng.choice(len(c), count, p=c / c.sum()) for c, count in zip(factor.T, counts)])
            for factor in factors
        ]

    return draw


def approximate_peers():
    """The quantized method fills n x n tables, which sets its limit. The peers' losses are from 1e6 pairs of pairs."""
    mm.gromov_wasserstein(*stretched_copy("tripod", 1300)[:2])
    header("a stretched tripod", "points", "ours, s", "POT, s", "our loss", "POT's")
    for name, peer, sizes in (
        ("quantized to 300 parts", _by_quantizing, (6000, 25_000)),
        ("of rank 20", _by_low_rank, (6000, 40_000)),
    ):
        for n in sizes:
            x, y, _ = stretched_copy("tripod", n)
            ours, r = timed(lambda: mm.gromov_wasserstein(x, y))
            theirs, draw = timed(lambda: peer(x, y))
            rng = np.random.default_rng(0)
            i, j = draw(10**6, rng)
            other = rng.permutation(len(i))
            gaps = np.linalg.norm(x[i] - x[i[other]], axis=1) - np.linalg.norm(y[j] - y[j[other]], axis=1)
            row(name, n, ours, theirs, r.value**2, (gaps**2).mean())


def hausdorff():
    mm.gromov_hausdorff(mm.datasets.circle(40), mm.datasets.sphere(40))
    header("GH", "points", "s", "lower", "upper")
    for n in 1000, 20_000:
        seconds, r = timed(lambda: mm.gromov_hausdorff(mm.datasets.circle(n), mm.datasets.sphere(n)))
        row("circle and sphere", n, seconds, r.lower, r.upper)


def meshes(n=50_000):
    """A hilly sheet, against a shuffled copy that is bent round a cylinder."""
    rng = np.random.default_rng(4)

    def sheet(n):
        side = round((n / 1.5) ** 0.5)
        plane = (
            np.indices((n // side, side)).reshape(2, -1).T + rng.uniform(-0.3, 0.3, (n // side * side, 2))
        ) / side
        heights = sum(
            0.15 * np.exp(-((plane - hill) ** 2).sum(axis=1) / 0.02)
            for hill in ([0.3, 0.3], [1.1, 0.4], [0.8, 0.8])
        )
        faces, order = Delaunay(plane).simplices, rng.permutation(len(plane))
        bent = np.column_stack(
            [(2 + heights) * np.sin(plane[:, 0] / 2), plane[:, 1], (2 + heights) * np.cos(plane[:, 0] / 2)]
        )
        first = Space.from_mesh(np.column_stack([plane, heights]), faces, "area")
        return first, Space.from_mesh(bent[order], np.argsort(order)[faces], "area"), plane, order

    mm.align(*sheet(1000)[:2])
    X, Y, plane, order = sheet(n)
    header("two meshes", "vertices", "s", "mean error over the width")
    for name, solve in {
        "align": lambda: mm.align(X, Y).f,
        "GW": lambda: mm.gromov_wasserstein(X, Y).plan.argmax(axis=1),
    }.items():
        seconds, f = timed(solve)
        row(name, len(X), seconds, np.linalg.norm(plane[order[f]] - plane, axis=1).mean())


def time_limits():
    x, y = unlike_pair("bumpy sphere", 3000)
    header("time_limit=1, 3000 points", "s")
    for solver in (
        mm.gromov_wasserstein,
        mm.unbalanced_gromov_wasserstein,
        mm.gromov_hausdorff,
        mm.gromov_monge,
        mm.bgm,
    ):
        solver(x[:1300], y[:1300], time_limit=20)
        row(solver.__name__, timed(lambda: solver(x, y, time_limit=1))[0])


if __name__ == "__main__":
    run_parts(__doc__, beside_pot, stretched, million, approximate_peers, hausdorff, meshes, time_limits)
