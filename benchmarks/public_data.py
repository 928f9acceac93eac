"""Readers for the public data sets that docs/benchmarks.md lists."""

import numpy as np
from scipy import sparse

import mmspace as mm

SMALL_SETS = [
    "aggregation",
    "atom",
    "chainlink",
    "jain",
    "mk2",
    "pathbased",
    "ring_noisy",
    "target",
    "trapped_lovers",
]


def pmed(folder, number):
    """An OR-Library p-median instance: its space, its number of medians, and the published optimal sum."""
    table = np.loadtxt(folder / "pmed" / f"pmed{number}.txt", dtype=int)
    (n, _, k), edges = table[0], {(min(i, j) - 1, max(i, j) - 1): cost for i, j, cost in table[1:]}
    optima = dict(
        line.split()
        for line in (folder / "pmed" / "pmedopt.txt").read_text().splitlines()
        if line.strip().startswith("pmed")
    )
    graph = sparse.coo_array((list(edges.values()), tuple(np.transpose(list(edges)))), shape=(n, n))
    return mm.MetricMeasureSpace.from_graph(graph), k, int(optima[f"pmed{number}"])


def labelled(folder, name):
    """A point set and its reference labels, in which 0 is noise."""
    return tuple(np.loadtxt(folder / "clustering" / f"{name}.{part}.gz") for part in ("data", "labels0"))
