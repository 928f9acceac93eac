"""All pairs of small spaces, beside a loop over POT."""

import functools
import itertools

import numpy as np
import ot
from scipy.spatial.distance import squareform

import mmspace as mm
from benchmarks.harness import best_of, header, row, run_parts, timed


def branching_tree(n, rng):
    """Distances along a random tree that, like a neuron, mostly runs on and sometimes branches."""
    D = np.zeros((n, n))
    for i in range(1, n):
        parent = i - 1 if rng.random() < 0.9 else rng.integers(i)
        D[i, :i] = D[:i, i] = D[parent, :i] + rng.uniform(0.5, 1.5)
    return D


def compare(name, matrices):
    pairs = tuple(np.transpose(list(itertools.combinations(range(len(matrices)), 2))))

    def ours(**options):
        spaces = map(mm.MetricMeasureSpace.from_matrix, matrices)
        return mm.pairwise(spaces, functools.partial(mm.gromov_wasserstein, **options))[pairs] ** 2

    peer, theirs = best_of(
        lambda: [ot.gromov.gromov_wasserstein2(matrices[i], matrices[j]) for i, j in zip(*pairs)], 2
    )
    for n_init in 3, 1:
        seconds, losses = best_of(lambda: ours(n_init=n_init), 2)
        ratios = np.mean(losses / theirs), losses.mean() / np.mean(theirs)
        row(name, len(theirs), n_init, seconds, peer, peer / seconds, *ratios)


def neurons(data):
    rng = np.random.default_rng(1)
    cells = list(map(squareform, np.load(data / "neurons" / "neurons.npz")["geodesic"]))
    header(
        "spaces",
        "pairs",
        "n_init",
        "ours, s",
        "POT, s",
        "ratio",
        "mean of loss over POT's",
        "mean loss over POT's",
    )
    compare("neurons, 50 points", cells)
    compare(
        "neurons, 20 of their points", [D[np.ix_(*[rng.choice(50, 20, replace=False)] * 2)] for D in cells]
    )
    compare("random trees, 200 points", [branching_tree(200, rng) for _ in range(16)])
    header("nearest neurons", "s", "all pairs, s")
    spaces = list(map(mm.MetricMeasureSpace.from_matrix, cells))
    row(
        3,
        timed(lambda: mm.pairwise(spaces, "gw", n_nearest=3))[0],
        timed(lambda: mm.pairwise(spaces, "gw"))[0],
    )


if __name__ == "__main__":
    run_parts(__doc__, neurons)
