"""The learned metrics, from points to result, each beside its peers."""

import numpy as np
from scipy import sparse, stats
from scipy.linalg import subspace_angles
from scipy.sparse.csgraph import dijkstra, floyd_warshall
from scipy.spatial.distance import cdist
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import mmspace as mm
from benchmarks.harness import best_of, header, in_new_process, row, run_parts, timed

Space = mm.MetricMeasureSpace


def worst(found, expected):
    np.fill_diagonal(expected, 1)
    return max(abs(a[a > 0] / b[a > 0] - 1).max() for a, b in zip(found, expected))


def by_networkit(x):
    import networkit

    edges = kneighbors_graph(x, 10, mode="distance")
    edges = sparse.triu(edges.maximum(edges.T), format="coo")
    graph = networkit.Graph(len(x), weighted=True)
    graph.addEdges((edges.data, (edges.row.astype(np.uint64), edges.col.astype(np.uint64))))
    return networkit.distance.APSP(graph).run().getDistances(asarray=True)


def all_pairs():
    rng = np.random.default_rng(1)
    header("all pairs, 10 neighbours", "ours, s", "peer", "peer, s", "ratio", "worst relative difference")
    for name, x in {
        "Swiss roll, 10,000": mm.datasets.swiss_roll(10_000, rng).points,
        "sphere, 10,000": mm.datasets.uniform_sphere(10_000, rng),
        "12-D Gaussian, 4000": rng.normal(size=(4000, 12)),
    }.items():
        ours, found = best_of(lambda x=x: Space(x, mm.Isomap(10)).distances(), 4)
        for peer, run in {
            "SciPy": lambda x=x: dijkstra(kneighbors_graph(x, 10, mode="distance"), directed=False),
            "NetworKit": lambda x=x: by_networkit(x),
        }.items():
            seconds, expected = timed(run)
            row(name, ours, peer, seconds, seconds / ours, worst(found, expected))


def fermat():
    rng = np.random.default_rng(1)
    header(
        "exact Fermat, 2000 points",
        "alpha",
        "ours, s",
        "Floyd-Warshall, s",
        "ratio",
        "worst relative difference",
    )
    for dim in 3, 5:
        x, clump = rng.normal(size=(2000, dim)), rng.integers(8, size=2000)
        clumps = 5 * rng.normal(size=(8, dim))[clump] + x * np.logspace(-4, 0, 8)[clump, None]
        for name, points in {"Gaussian": x, "uneven clumps": clumps}.items():
            for alpha in 1.3, 2, 4:
                ours, found = best_of(lambda p=points, a=alpha: Space(p, mm.Fermat(a)).distances())
                seconds, expected = timed(
                    lambda p=points, a=alpha: floyd_warshall(sparse.csr_array(cdist(p, p) ** a))
                )
                row(f"{name}, {dim}-D", alpha, ours, seconds, seconds / ours, worst(found, expected))
    setup = "import numpy as np, mmspace as mm; x = np.random.default_rng(0).normal(size=(10**6, 2))"
    header("a million points in the plane", "s", "peak GiB")
    row(
        "a Fermat space and ten rows",
        *in_new_process(setup, "mm.MetricMeasureSpace(x, mm.Fermat()).distances(range(10))"),
    )


def diffusion():
    from pydiffmap.diffusion_map import DiffusionMap

    header(
        "10 diffusion coordinates, 20,000 points",
        "ours, s",
        "peer",
        "peer, s",
        "ratio",
        "angle between spans",
    )
    for name, x, sigma in [
        ("Swiss roll, sigma 0.4", mm.datasets.swiss_roll(20_000, 1).points, 0.4),
        ("Swiss roll, sigma 0.8", mm.datasets.swiss_roll(20_000, 1).points, 0.8),
        ("box in 3-D, sigma 0.04", np.random.default_rng(1).random((20_000, 3)) * [1, 1.3, 1.7], 0.04),
    ]:
        metric = mm.Diffusion(t=0, n_components=11, bandwidth=sigma, normalization="random_walk")
        ours, found = best_of(lambda x=x, metric=metric: Space(x, metric).coordinates(), 2)
        # The peers may drop kernel values under 4e-6, where we keep them down to 1e-12.
        k = int(np.diff(radius_neighbors_graph(x, 5 * sigma).indptr).mean())

        def scikit_learn(x=x, sigma=sigma):
            graph = radius_neighbors_graph(x, 5 * sigma, mode="distance")
            graph.data = np.exp(-(graph.data**2) / (2 * sigma**2))
            return SpectralEmbedding(10, affinity="precomputed", random_state=0).fit_transform(graph)

        def pydiffmap(x=x, sigma=sigma, k=k):
            return DiffusionMap.from_sklearn(n_evecs=10, epsilon=sigma**2 / 2, alpha=0, k=k).fit_transform(x)

        for peer, run in {"scikit-learn": scikit_learn, "pydiffmap": pydiffmap}.items():
            seconds, expected = timed(run)
            row(name, ours, peer, seconds, seconds / ours, subspace_angles(found, expected).max())


def many_dimensions():
    calls = {
        "kneighbors_graph": "kneighbors_graph(x, 15)",
        "Isomap()": "mm.MetricMeasureSpace(x, mm.Isomap())",
        "Diffusion()": "mm.MetricMeasureSpace(x, mm.Diffusion()).coordinates()",
        "FrechetKMeans(10)": "FrechetKMeans(10, random_state=0).fit(x)",
    }
    header("Gaussian points: s / peak GiB", *calls)
    for n, dim in (50_000, 50), (20_000, 768):
        cells = []
        for call in calls.values():
            setup = (
                "import numpy as np, mmspace as mm; from sklearn.neighbors import kneighbors_graph\n"
                "from mmspace.estimators import FrechetKMeans; rng = np.random.default_rng(0)\n"
                f"x = rng.normal(size=(3100, 20)); {call}; x = rng.normal(size=({n}, {dim}))"
            )
            cells.append("{:.1f} / {:.2f}".format(*in_new_process(setup, call)))
        row(f"{n:,} x {dim}", *cells)


def percolation():
    t, law = 232, stats.expon()
    ours, ball = best_of(lambda: mm.percolation_ball(t, law, rng=1), 5)
    side = 2 * int(abs(ball.points).max() * t) + 5  # The peer is told how large a lattice it needs.

    def lattice():
        sites = np.arange(side**2).reshape(side, side)
        tails, heads = (
            np.concatenate([a.ravel(), b.ravel()])
            for a, b in [(sites[1:], sites[:, 1:]), (sites[:-1], sites[:, :-1])]
        )
        return sparse.csr_array((law.rvs(len(tails), random_state=1), (tails, heads)), shape=(side**2,) * 2)

    building, graph = best_of(lattice)
    searching, _ = best_of(
        lambda: np.flatnonzero(dijkstra(graph, directed=False, indices=side**2 // 2, limit=t) < t)
    )
    header(f"a percolation ball of {len(ball):,} sites", "s", "times ours")
    row("ours, from the law to the space", ours, 1.0)
    row("SciPy, building the lattice and searching it", building + searching, (building + searching) / ours)
    row("SciPy, searching alone", searching, searching / ours)


if __name__ == "__main__":
    run_parts(__doc__, all_pairs, fermat, diffusion, many_dimensions, percolation)
