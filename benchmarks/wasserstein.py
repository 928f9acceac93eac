"""Wasserstein matrices and k-barycentres beside POT."""

import itertools
import warnings

import numpy as np
import ot
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import load_digits

import mmspace as mm
from benchmarks.harness import best_of, header, in_new_process, row, run_parts, timed

Space = mm.MetricMeasureSpace


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T.astype(float)


def digits(start):
    images = load_digits().data[start : start + 300]
    return images / images.sum(axis=1, keepdims=True)


def matrices():
    rng = np.random.default_rng(1)
    blobs = np.array(
        [np.exp(-(cdist(grid(24), rng.uniform(0, 24, (3, 2))) ** 2) / 40).sum(axis=1) for _ in range(16)]
    )
    header("all pairs", "ours, s", "loop over ot.emd2, s", "ratio", "worst difference")
    for name, masses, points in (
        ("300 digits", digits(0), grid(8)),
        ("16 images of 24 x 24", blobs / blobs.sum(axis=1, keepdims=True), grid(24)),
    ):
        costs = cdist(points, points, "sqeuclidean")
        ours, found = best_of(lambda: Space(masses, mm.Wasserstein(Space(points))).distances())
        peer, expected = timed(
            lambda: [ot.emd2(a, b, costs, numItermax=10**8) for a, b in itertools.combinations(masses, 2)]
        )
        row(name, ours, peer, peer / ours, abs(found - np.sqrt(squareform(expected))).max())


def lloyd(masses, costs, centers, barycenter):
    """Lloyd's method on POT, until the labels repeat."""
    labels = None
    for _ in range(20):
        table = np.array([[ot.emd2(a, c / c.sum(), costs) for c in centers] for a in masses])
        if np.array_equal(labels, labels := table.argmin(axis=1)):
            break
        centers = [np.maximum(barycenter(masses[labels == c].T), 0) for c in range(len(centers))]
    return table.min(axis=1).mean()


def barycenters():
    costs, metric = cdist(grid(8), grid(8), "sqeuclidean"), mm.Wasserstein(Space(grid(8)))
    mm.wasserstein_kmeans(Space(digits(0)[:40], metric), 2)
    header("300 digits, k = 10", "s", "cost", "over the best medoids'")
    for start in 0, 900:
        masses = digits(start)
        medoids = mm.kmeans(Space(masses, metric), 10, exact=True)
        solvers = {
            "ours": lambda: mm.wasserstein_kmeans(Space(masses, metric), 10, rng=0).cost,
            "Lloyd on POT's Sinkhorn barycentres": lambda: lloyd(
                masses, costs, masses[medoids.centers], lambda A: ot.bregman.barycenter(A, costs, 0.2)
            ),
            "Lloyd on POT's linear program": lambda: lloyd(
                masses, costs, masses[medoids.centers], lambda A: ot.lp.barycenter(A, costs)
            ),
        }
        for name, solve in list(solvers.items())[: 2 if start else 3]:
            with warnings.catch_warnings(action="ignore"):
                seconds, cost = timed(solve)
            row(f"from {start}: {name}", seconds, f"{cost:.4f}", cost / medoids.cost)


def samples():
    setup = """
import numpy as np, mmspace as mm
rng = np.random.default_rng(1)
roll, flat = mm.datasets.swiss_roll(400_000, rng)
def draw(centre):
    return roll[rng.choice(np.flatnonzero(abs(flat[:, 0] - centre) < 14), 500, replace=False)]
samples = [draw(12 + 22 * (s % 4) + rng.normal(0, 2)) for s in range(200)]
"""
    header("200 samples of 500 points on a Swiss roll, k = 4", "s", "peak GiB")
    for size in 500, None:
        statement = (
            f"X = mm.MetricMeasureSpace.from_samples(samples, n_support={size})\n"
            "labels = mm.wasserstein_kmeans(X, 4, rng=0).labels.reshape(-1, 4)\n"
            "assert (labels == labels[0]).all() and len(set(labels[0])) == 4"
        )
        row(f"n_support={size}", *in_new_process(setup, statement))


if __name__ == "__main__":
    run_parts(__doc__, matrices, barycenters, samples)
