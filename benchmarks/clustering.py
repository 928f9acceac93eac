"""Fréchet k-means beside its peers, on synthetic and public data."""

import warnings

import kmedoids
import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import mmspace as mm
from benchmarks.harness import header, in_new_process, row, run_parts, timed
from benchmarks.public_data import SMALL_SETS, labelled, pmed
from mmspace.estimators import FrechetKMeans
from mmspace.medoids.local.search import Deadline, Search
from mmspace.medoids.local.sites import sites_of
from mmspace.metrics.queries.sets import graph_form

Space = mm.MetricMeasureSpace


def matrix():
    rng = np.random.default_rng(1)
    header("one start, 10,000 points", "k", "ours, s", "fasterpam, s", "ratio", "our mean cost over theirs")
    mixture = rng.normal(size=(10_000, 8)) + 2 * rng.normal(size=(40, 8))[rng.integers(40, size=10_000)]
    for name, x in {"4-D cube": rng.random((10_000, 4)), "8-D mixture": mixture}.items():
        D = cdist(x, x)
        X = Space.from_matrix(D)
        mm.kmeans(X, 2, p=1, n_init=1)
        for k in 10, 100:
            ours = np.mean(
                [timed(lambda: mm.kmeans(X, k, p=1, n_init=1, rng=s).cost) for s in range(5)], axis=0
            )
            peer = np.mean(
                [
                    timed(lambda: kmedoids.fasterpam(D, k, random_state=s, n_cpu=2).loss / len(D))
                    for s in range(5)
                ],
                axis=0,
            )
            row(name, k, ours[0], peer[0], peer[0] / ours[0], f"{ours[1] / peer[1]:.4f}")


def medians(data):
    runs = []
    for number in range(1, 40, 2):
        X, k, optimum = pmed(data, number)
        plain = timed(lambda: mm.kmeans(X, k, p=1, rng=number))
        exact = timed(lambda: mm.kmeans(X, k, p=1, exact=True, time_limit=60, rng=number))
        runs.append(
            [(round(c.cost * len(X)) == optimum, c.is_exact, seconds) for seconds, c in (plain, exact)]
        )
    header("20 p-median instances", "optimal", "proved", "slowest, s")
    for name, found in zip(("default", "exact=True"), np.transpose(runs, (1, 2, 0))):
        row(name, int(found[0].sum()), int(found[1].sum()), found[2].max())


def shapes(data):
    header("adjusted Rand index", "FrechetKMeans", "SpectralClustering")
    scores = []
    for name in SMALL_SETS:
        x, truth = labelled(data, name)
        k = int(truth.max())
        with warnings.catch_warnings(action="ignore"):
            models = (
                FrechetKMeans(k, random_state=0),
                SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
            )
            scores.append(
                [adjusted_rand_score(truth[truth > 0], m.fit_predict(x)[truth > 0]) for m in models]
            )
        row(name, *scores[-1])
    row("mean", *np.mean(scores, axis=0))


def best_swap(c):
    """The share of the cost that the best of all single swaps would gain."""
    sites = sites_of(c.X.operator, c.X.weights)
    search = Search(sites, len(c.centers), c.p, 1.0, np.random.default_rng(0), Deadline())
    state = search.starting_from(graph_form(c.X.operator).nodes[c.centers])
    return abs(min(sites.prices(state, np.arange(len(sites))).min(), 0)) / state.total[0]


def fermat(data):
    rng = np.random.default_rng(1)
    sizes = rng.multinomial(100_000, rng.dirichlet(np.ones(30)))
    uneven = np.concatenate(
        [rng.uniform(0, 60, 2) + rng.uniform(0.3, 3) * rng.normal(size=(n, 2)) for n in sizes]
    )
    header("Fermat, 100,000 points", "k", "ours, s", "1000 SciPy searches, s", "best swap left")
    mm.kmeans(Space(uneven[::20], mm.Fermat()), 3)
    for name, x, k in ("birch1", labelled(data, "birch1")[0], 100), ("uneven", uneven, 30):
        ours, c = timed(lambda: mm.kmeans(Space(x, mm.Fermat()), k, rng=0))
        graph = kneighbors_graph(x, 10, mode="distance")
        graph = graph.maximum(graph.T)
        peer = 10 * timed(lambda: dijkstra(graph, indices=rng.integers(len(x), size=100)))[0]
        row(name, k, ours, peer, f"{best_swap(c):.3%}")
    header("uniform points, k = 100", "s", "peak GiB")
    for n in 10**5, 10**6:
        setup = f"import numpy as np, mmspace as mm\nx = np.random.default_rng(0).random(({n}, 2))"
        row(f"{n:,}", *in_new_process(setup, "mm.kmeans(mm.MetricMeasureSpace(x, mm.Fermat()), 100, rng=0)"))


if __name__ == "__main__":
    run_parts(__doc__, matrix, medians, shapes, fermat)
