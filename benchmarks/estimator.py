"""`FrechetKMeans` at its defaults, beside scikit-learn's clusterers. Scores are adjusted Rand indices."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.cluster import HDBSCAN, KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.harness import header, row, run_parts
from benchmarks.public_data import SMALL_SETS, labelled
from mmspace.estimators import FrechetKMeans

MODELS = {
    "FrechetKMeans": lambda k: FrechetKMeans(k, random_state=0),
    "KMeans": lambda k: KMeans(k, n_init=10, random_state=0),
    "spectral": lambda k: SpectralClustering(k, affinity="nearest_neighbors", random_state=0),
    "HDBSCAN": lambda k: HDBSCAN(),
}


def table(title, sets):
    """`sets` gives names, points and labels. Points with a negative label are clustered, but not scored."""
    header(title, *MODELS)
    scores = []
    for name, x, truth in sets:
        scored = truth >= 0
        k = len(np.unique(truth[scored]))
        with warnings.catch_warnings(action="ignore"):
            found = [model(k).fit_predict(x) for model in MODELS.values()]
        scores.append([adjusted_rand_score(truth[scored], labels[scored]) for labels in found])
        row(name, *scores[-1])
    row("mean", *np.mean(scores, axis=0))


def with_outliers(x, truth):
    """2% more points, from 1.5 to 6 times as far from the mean as any other."""
    rng, count = np.random.default_rng(1), round(0.02 * len(x))
    directions = rng.normal(size=(count, x.shape[1]))
    radii = np.linalg.norm(x - x.mean(axis=0), axis=1).max() * rng.uniform(1.5, 6, (count, 1))
    far = x.mean(axis=0) + radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.r_[x, far], np.r_[truth, np.full(count, -1)]


def shapes(data):
    sets = [(name, x, truth - 1) for name in SMALL_SETS for x, truth in [labelled(data, name)]]
    table("shapes", sets)
    table("shapes with outliers", [(name, *with_outliers(x, truth)) for name, x, truth in sets])


def real_sets(data):
    for name, is_scaled in ("digits", False), ("iris", False), ("wine", True), ("breast_cancer", True):
        x, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, scale(x) if is_scaled else x, truth
    for name in "scgem_partial", "pbmc", "scnmt":
        assays = np.load(data / "single-cell" / f"{name}.npz")
        for assay in (key for key in assays if not key.endswith("_label")):
            yield f"{name}, {assay}", assays[assay], assays[f"{assay}_label"].astype(int)


def real(data):
    table("real data", real_sets(data))


if __name__ == "__main__":
    run_parts(__doc__, shapes, real)
