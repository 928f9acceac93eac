"""k-medians of TSPLIB's cities against the published optima, beside FasterPAM.

Distances are Euclidean, rounded down. The optima, and the seconds that Benders' method took to prove them on CPLEX, are
those of Duran-Mateluna, Ales and Elloumi (2023). Set STRIDE=s and OFFSET=o to run only every s-th case from case o.
"""

import csv
import functools
import os
import warnings

import numpy as np
from scipy.spatial.distance import cdist

import mmspace as mm
from benchmarks.harness import header, row, run_parts, timed


@functools.lru_cache(1)
def cities(data, name):
    x = np.load(data / "tsplib" / "tsplib.npz")[name]
    D = cdist(x, x)
    return mm.MetricMeasureSpace.from_matrix(np.floor(D, out=D))


def table_lines(data, wanted):
    with (data / "tsplib" / "optima.csv").open() as file:
        lines = [line for line in csv.DictReader(file) if wanted(line)]
    mm.kmeans(np.random.default_rng(0).random((400, 6)), 40)  # Load the compiled code.
    return lines[int(os.environ.get("OFFSET", "0")) :: int(os.environ.get("STRIDE", "1"))]


def cases(data, wanted):
    """The name, space, number of centres and best known sum of each case whose line of the table is `wanted`."""
    for line in table_lines(data, wanted):
        yield line["name"], cities(data, line["name"]), int(line["p"]), float(line["value"])


def is_small(line):
    return int(line["n"]) <= 6000


def solve(X, k, best, **options):
    """The seconds, the percentage above the best known sum, and the result."""
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        seconds, c = timed(lambda: mm.kmeans(X, k, p=1, rng=0, **options))
    return seconds, 100 * (round(c.cost * len(X)) / best - 1), c


def default(data):
    import kmedoids

    header("default", "k", "ours, s", "ten fasterpam starts, s", "our gap, %", "their best gap, %", "proved")
    results = []
    for name, X, k, best in cases(data, is_small):
        seconds, gap, c = solve(X, k, best)
        D = X.distances()
        peer, loss = timed(
            lambda: min(kmedoids.fasterpam(D, k, random_state=s, n_cpu=2).loss for s in range(10))
        )
        results.append([seconds, peer, gap, 100 * (loss / best - 1), float(c.is_exact)])
        row(name, k, *results[-1][:-1], c.is_exact)
    row("mean", "", *np.mean(results, axis=0))


def _table(title, data, wanted, **options):
    header(title, "k", "s", "gap, %", "proved within, %", "proved")
    results = []
    for name, X, k, best in cases(data, wanted):
        seconds, gap, c = solve(X, k, best, **options)
        results.append([seconds, gap, 100 * (1 - c.lower / c.cost), float(c.is_exact)])
        row(name, k, *results[-1][:-1], c.is_exact)
    row("mean", "", *np.mean(results, axis=0))


def limited(data):
    _table("time_limit=10", data, is_small, time_limit=10)


def proofs(data):
    def was_quick(line):
        return is_small(line) and line["proved"] == "1" and float(line["benders_seconds"] or "inf") <= 60

    _table("exact=True, time_limit=30", data, was_quick, exact=True, time_limit=30)


def large(data):
    _table("default", data, lambda line: line["name"] == "usa13509")


def many_centres(data):
    """From the points, as no matrix fits. The search does not know that the published sums round distances down."""
    x = np.load(data / "tsplib" / "tsplib.npz")["pla85900"].astype(float)
    header("pla85900", "s", "gap, %", "proved within, %")
    for line in table_lines(data, lambda line: line["name"] == "pla85900"):
        seconds, c = timed(lambda: mm.kmeans(x, int(line["p"]), p=1, rng=0))
        total = np.floor(np.linalg.norm(x - x[c.centers[c.labels]], axis=1)).sum()
        row(line["p"], seconds, 100 * (total / float(line["value"]) - 1), 100 * (1 - c.lower / c.cost))


if __name__ == "__main__":
    run_parts(__doc__, default, limited, proofs, large, many_centres)
