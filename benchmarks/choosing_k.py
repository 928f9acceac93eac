"""How often `stability` finds the true number of clusters, beside the silhouette of the same clusterings."""

import collections

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import silhouette_score

import mmspace as mm
from benchmarks.harness import header, row, run_parts
from benchmarks.public_data import SMALL_SETS, labelled

Space = mm.MetricMeasureSpace
CURVED = mm.Fermat(8, rooted=True)


def mixture(rng, centers, sizes, widths=1.0):
    truth = np.repeat(np.arange(len(centers)), sizes)
    noise = rng.normal(size=(len(truth), centers.shape[1]))
    return centers[truth] + noise * np.broadcast_to(widths, len(centers))[truth, None]


def spaced(rng, k, dim, gap):
    """Random centres, of which the nearest two are `gap` apart."""
    draws = rng.random((20, k, dim))
    least = [np.linalg.norm(c[:, None] - c, axis=2)[np.triu_indices(k, 1)].min() for c in draws]
    return draws[np.argmax(least)] * gap / max(least)


def families(seed):
    """The name, space and true number of clusters of one sample from each family."""
    rng = np.random.default_rng(seed)
    n, k, dim = rng.integers(150, 500), int(rng.integers(2, 8)), rng.choice([2, 3, 10])
    yield "one Gaussian", Space(rng.normal(size=(n, dim)) * rng.choice([1, 3], dim)), 1
    yield "one box", Space(rng.random((n, dim)) * rng.choice([1, 2], dim)), 1
    yield "one box, Fermat", Space(rng.random((n, dim)) * rng.choice([1, 4], dim), CURVED), 1
    yield "one Gaussian, Fermat", Space(rng.normal(size=(n, dim)), CURVED), 1
    yield "make_blobs", Space(make_blobs(n, dim, centers=k, random_state=seed)[0]), k
    yield "touching blobs", Space(mixture(rng, spaced(rng, k, dim, rng.uniform(3.5, 5)), n // k)), k
    sizes, widths = rng.integers(25, 150, k), rng.uniform(0.5, 1.5, k)
    yield "uneven blobs", Space(mixture(rng, spaced(rng, k, dim, 7), sizes, widths)), k
    groups = spaced(rng, k, dim, 7) + 40 * (np.arange(k) % 2)[:, None]
    yield "groups of blobs", Space(mixture(rng, groups, n // k)), k
    yield "blobs, Fermat", Space(mixture(rng, spaced(rng, k, dim, 7), n // k), CURVED), k
    x = (
        make_moons(n, noise=0.06, random_state=seed)
        if seed % 2
        else make_circles(n, noise=0.04, factor=0.5, random_state=seed)
    )
    yield "moons and circles, Fermat", Space(x[0], CURVED), 2


def compare(cases):
    hits = collections.defaultdict(list)
    for name, X, k in cases:
        s, D = mm.stability(X, range(2, 10), rng=0), X.distances()
        silhouette = max(
            range(2, 10), key=lambda j: silhouette_score(D, s.by_k[j].clustering.labels, metric="precomputed")
        )
        hits[name].append([1, s.n_clusters == k, silhouette == k])
    header("family", "samples", "stability right", "silhouette right")
    for name, found in hits.items():
        row(name, *np.sum(found, axis=0))


def synthetic():
    compare(case for seed in range(100, 108) for case in families(seed))


def shapes(data):
    sets = (labelled(data, name) for name in SMALL_SETS)
    compare(("nine shape sets, Fermat", Space(x[truth > 0], CURVED), truth.max()) for x, truth in sets)


if __name__ == "__main__":
    run_parts(__doc__, synthetic, shapes)
