"""Every public function at a small size, a usual one and ten times that; and the main ones under every metric."""

import functools
import itertools
import os
import re
import signal
import tempfile
import time
import warnings
from pathlib import Path

import kmedoids
import numpy as np
import ot
from scipy import stats
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist, directed_hausdorff, is_valid_dm
from sklearn.cluster import SpectralClustering
from sklearn.neighbors import kneighbors_graph

import mmspace as mm
from benchmarks import direct
from benchmarks.direct import matrix, slices
from benchmarks.harness import best_of, header, in_new_process, row, run_parts, timed
from mmspace.estimators import FrechetKMeans, GMMDAligner

Space = mm.MetricMeasureSpace


@functools.cache
def cloud(n, seed=0):
    """A twisted band in 3-D, of uneven density."""
    t, s = np.random.default_rng([n, seed]).beta([1.3, 2], [2, 2], (n, 2)).T * [[5], [1]]
    return np.c_[(2 + s * np.cos(t)) * np.cos(t), (2 + s * np.cos(t)) * np.sin(t), s * np.sin(t) + t / 3]


def graph(x):
    edges = kneighbors_graph(x, min(12, len(x) - 1), mode="distance")
    return edges.maximum(edges.T)


def identity(x):
    return np.arange(len(x))


def as_samples(x):
    return Space.from_samples(slices(x), n_support=100)


# name: (the usual size, ours, the peer)
JOBS = {
    "distances": (1000, lambda x, y: Space(x).distances(), lambda x, y: cdist(x, x)),
    "distances_to": (1000, lambda x, y: Space(x).distances_to(y), cdist),
    "from_matrix, with cdist": (
        1000,
        lambda x, y: Space.from_matrix(matrix(x)),
        lambda x, y: is_valid_dm(matrix(x)),
    ),
    "from_graph, distances": (
        1000,
        lambda x, y: Space.from_graph(graph(x)).distances(),
        lambda x, y: dijkstra(graph(x)),
    ),
    "diameter": (5000, lambda x, y: Space(x).diameter(), lambda x, y: matrix(x).max()),
    "mmd": (3000, lambda x, y: mm.mmd(x, y, mm.Gaussian(1)), direct.by_kernel_sums),
    "gmmd": (3000, lambda x, y: mm.gmmd(x, y, rng=0), direct.a_hundred_steps),
    "GMMDAligner": (3000, lambda x, y: GMMDAligner(random_state=0).fit(x, y), direct.a_hundred_steps),
    "gmmd_loss": (1000, lambda x, y: mm.gmmd_loss(x, y, y, x), direct.loss_by_torch),
    "ubgm, index maps": (100, mm.ubgm, direct.unbalanced_by_pot),
    "ubgm, learned, p = 2": (1000, lambda x, y: mm.ubgm(x, y, 2, maps="mlp", rng=0), direct.a_hundred_steps),
    "check_isometry": (
        3000,
        lambda x, y: mm.check_isometry(x, y, identity(x)),
        lambda x, y: abs(matrix(x) - matrix(y)).max(),
    ),
    "measure_gap": (
        1000,
        lambda x, y: mm.check_isometry(x, y, p=2).measure_gap,
        lambda x, y: ot.emd2([], [], cdist(x, y, "sqeuclidean"), 10**8),
    ),
    "distortion": (
        3000,
        lambda x, y: mm.distortion(x, y, identity(x)),
        lambda x, y: abs(matrix(x) - matrix(y)).mean(),
    ),
    "lipschitz_constant": (
        3000,
        lambda x, y: mm.lipschitz_constant(x, y, identity(x)),
        lambda x, y: np.nanmax(matrix(y) / matrix(x)),
    ),
    "cycle_loss": (
        10_000,
        lambda x, y: mm.cycle_loss(x, y, identity(x), identity(x)[::-1]),
        direct.cycle_loss,
    ),
    "gromov_hausdorff": (200, mm.gromov_hausdorff, direct.upper_by_dgh),
    "gromov_wasserstein": (
        300,
        mm.gromov_wasserstein,
        lambda x, y: ot.gromov.gromov_wasserstein2(matrix(x), matrix(y)),
    ),
    "gromov_wasserstein, p = 1": (100, lambda x, y: mm.gromov_wasserstein(x, y, 1), direct.sampled_by_pot),
    "unbalanced_gromov_wasserstein": (
        100,
        mm.unbalanced_gromov_wasserstein,
        direct.unbalanced_by_pot,
    ),
    "gromov_monge": (
        200,
        mm.gromov_monge,
        direct.quadratic_assignment,
    ),
    "bgm": (100, mm.bgm, direct.quadratic_assignment),
    "memoli_bounds": (200, mm.memoli_bounds, direct.third_lower_bound),
    "pairwise, 6 spaces": (
        600,
        lambda x, y: mm.pairwise(np.array_split(x, min(len(x), 6)), "gw"),
        lambda x, y: [
            ot.gromov.gromov_wasserstein2(matrix(a), matrix(b))
            for a, b in itertools.combinations(np.array_split(x, 6), 2)
        ],
    ),
    "kmeans": (
        5000,
        lambda x, y: mm.kmeans(x, 4, rng=0),
        lambda x, y: kmedoids.fasterpam(matrix(x) ** 2, 4, n_cpu=2),
    ),
    "kmeans, exact": (
        100,
        lambda x, y: mm.kmeans(x, 4, exact=True),
        lambda x, y: direct.medians_by_highs(matrix(x) ** 2, 4),
    ),
    "all_kmeans": (
        100,
        lambda x, y: mm.all_kmeans(x, 4),
        lambda x, y: direct.medians_by_highs(matrix(x) ** 2, 4),
    ),
    "FrechetKMeans": (
        5000,
        lambda x, y: FrechetKMeans(4, random_state=0).fit(x),
        lambda x, y: SpectralClustering(4, affinity="nearest_neighbors").fit(x),
    ),
    "frechet_means": (
        5000,
        lambda x, y: mm.frechet_means(x),
        lambda x, y: cdist(x, x, "sqeuclidean").sum(axis=1).argmin(),
    ),
    "voronoi": (100_000, lambda x, y: mm.voronoi(x, range(5)), lambda x, y: cdist(x, x[:5]).argmin(axis=1)),
    "kmeans_cost": (
        100_000,
        lambda x, y: mm.kmeans_cost(x, range(5)),
        lambda x, y: (cdist(x, x[:5]).min(axis=1) ** 2).mean(),
    ),
    "hausdorff": (
        10_000,
        lambda x, y: mm.hausdorff(x, identity(x)[::2], identity(x)[1::2]),
        lambda x, y: max(directed_hausdorff(x[::2], x[1::2])[0], directed_hausdorff(x[1::2], x[::2])[0]),
    ),
    "compare_kmeans": (1000, lambda x, y: mm.compare_kmeans(x, y, 3, rng=0), direct.compare_medoids),
    "stability": (1000, lambda x, y: mm.stability(x, [2, 3], rng=0), direct.resampled_medoids),
    "quantize": (
        2000,
        lambda x, y: mm.quantize(x, 100, rng=0),
        lambda x, y: kmedoids.fasterpam(matrix(x) ** 2, 100, n_cpu=2),
    ),
    "delta_net": (10_000, lambda x, y: mm.delta_net(x, 0.1), lambda x, y: direct.greedy_net(x, 0.1)),
    "covering_number": (
        10_000,
        lambda x, y: mm.covering_number(x, 0.3),
        lambda x, y: direct.greedy_cover(x, 0.3),
    ),
    "from_samples, distances": (3000, lambda x, y: as_samples(x).distances(), direct.transports),
    "wasserstein_kmeans": (
        3000,
        lambda x, y: mm.wasserstein_kmeans(as_samples(x), 2, rng=0),
        direct.lloyd_on_barycentres,
    ),
    "smoothed_laplacian": (
        1000,
        lambda x, y: mm.studies.smoothed_laplacian(x, lambda z: z[:, 0], y, 0.1),
        direct.smoothed_laplacian,
    ),
    "fermat_curvature": (
        10_000,
        lambda x, y: mm.studies.fermat_curvature(lambda z: np.exp(-(z**2).sum(axis=1)), x),
        None,
    ),
}


def resident(field):
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**10


def measured(job, n):
    """The best time, and the growth in resident MiB."""
    x, y = cloud(n), cloud(n, 1)
    Path("/proc/self/clear_refs").write_text("5")
    before, (seconds, _) = resident("VmRSS"), timed(lambda: job(x, y))
    if seconds < 0.5:
        seconds = min(seconds, best_of(lambda: job(x, y))[0])
    return seconds, resident("VmHWM") - before


def functions():
    header("function", "5 points, ms", "n", "s", "peer over ours", "10 n, s", "MiB", "growth, power of n")
    for name, (n, ours, peer) in JOBS.items():
        ours(cloud(5), cloud(5, 1)), ours(cloud(n), cloud(n, 1))
        small, usual, large = (measured(ours, size) for size in (5, n, 10 * n))
        ratio = min(measured(peer, n)[0] for _ in range(2)) / usual[0] if peer else ""
        row(
            name,
            1e3 * small[0],
            n,
            usual[0],
            ratio,
            large[0],
            round(large[1]),
            f"{np.log10(large[0] / usual[0]):.1f}",
        )


def hard_inputs():
    """Gromov-Wasserstein beside POT, on inputs that have no good start, and in many small calls."""
    rng = np.random.default_rng(5)

    def ring(n):
        angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
        return np.c_[np.cos(angles), np.sin(angles)]

    cases = {
        "symmetric: a ring and a grid, 400": [(ring(400), np.indices((20, 20)).reshape(2, -1).T / 10)],
        "unrelated: a square and a band, 400": [(rng.random((400, 2)) * 4, cloud(400))],
        "Gaussians in 100-D, 400": [rng.normal(size=(2, 400, 100))],
        "100 calls on 10 points": rng.random((100, 2, 10, 2)),
        "100 calls on 30 points": rng.random((100, 2, 30, 2)),
    }
    header("GW", "ours, s", "POT, s", "ratio", "our loss over POT's")
    for name, pairs in cases.items():
        ours, losses = best_of(lambda: [mm.gromov_wasserstein(x, y).value ** 2 for x, y in pairs], 2)
        peer, theirs = best_of(
            lambda: [ot.gromov.gromov_wasserstein2(matrix(x), matrix(y)) for x, y in pairs], 2
        )
        row(name, ours, peer, peer / ours, np.mean(losses) / np.mean(theirs))


def metrics():
    builders = {
        "Euclidean": Space,
        "cityblock": lambda x: Space(x, "cityblock"),
        "KernelInduced": lambda x: Space(x, mm.KernelInduced()),
        "Isomap": lambda x: Space(x, mm.Isomap()),
        "Fermat": lambda x: Space(x, mm.Fermat()),
        "Diffusion": lambda x: Space(x, mm.Diffusion()),
        "FirstPassage": lambda x: Space(
            (x[:, :2] * len(x) ** 0.5 / 3).round(), mm.FirstPassage(stats.expon(), 0)
        ),
        "Spherical": lambda x: Space(x, mm.Spherical(directions=True)),
        "Wasserstein": lambda x: Space(np.exp(x @ cloud(6).T / 4), mm.Wasserstein(Space(cloud(6, 1)))),
    }
    jobs = {
        "build": (2000, lambda build, x, y: build(x)),
        "distances": (400, lambda build, x, y: build(x).distances()),
        "kmeans": (1000, lambda build, x, y: mm.kmeans(build(x), 4, rng=0)),
        "gmmd": (400, lambda build, x, y: mm.gmmd(build(x), build(y), rng=0)),
        "GW": (100, lambda build, x, y: mm.gromov_wasserstein(build(x), build(y))),
    }
    header(
        "s, with building",
        "5 points and their distances, ms",
        *(f"{name}, {n} / {10 * n}" for name, (n, _) in jobs.items()),
    )
    for name, build in builders.items():
        cells = [1e3 * measured(lambda x, y: [build(x).distances() for _ in range(10)], 5)[0] / 10]
        for n, job in jobs.values():
            job(build, cloud(n), cloud(n, 1))
            cells.append(
                " / ".join(f"{measured(functools.partial(job, build), size)[0]:.2g}" for size in (n, 10 * n))
            )
        row(name, *cells)


def interrupts():
    def stop(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, stop)
    waits = {}
    for name, (n, job, _) in JOBS.items():
        job(cloud(n), cloud(n, 1))
        as_samples(
            cloud(45_000)
        ).distances() if "samples" in name else None  # Compile what only large ones use.
        x, y = cloud(15 * n), cloud(15 * n, 1)
        for after in 0.4, 1.5:
            start = time.perf_counter()
            try:
                signal.setitimer(signal.ITIMER_REAL, after, 5)
                job(x, y)
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                waits[name] = max(waits.get(name, 0), time.perf_counter() - start - after)
    header(f"the slowest of {len(waits)} to stop at Ctrl-C", "s")
    for name in sorted(waits, key=waits.get)[:-6:-1]:
        row(name, waits[name])


def first_calls():
    header("in a new process", "empty cache, s", "full cache, s")
    setup = "import numpy as np, mmspace as mm\nx, y = np.random.default_rng(0).random((2, 300, 2))"
    for statement in [
        "import mmspace",
        "mm.MetricMeasureSpace(x, mm.Fermat()).distances()",
        "mm.gmmd(x, y, rng=0).value",
        "mm.kmeans(x, 3)",
        "mm.gromov_hausdorff(x, y)",
        "mm.gromov_wasserstein(x, y)",
        "mm.wasserstein_kmeans(mm.MetricMeasureSpace.from_samples(x.reshape(30, 10, 2)), 2)",
    ]:
        with tempfile.TemporaryDirectory() as cache:
            env = {**os.environ, "NUMBA_CACHE_DIR": cache}
            row(
                f"`{statement}`",
                *(in_new_process(setup * ("mm." in statement), statement, env)[0] for _ in range(2)),
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, functions, hard_inputs, metrics, interrupts, first_calls)
