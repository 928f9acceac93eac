"""Barycentres beside POT, the two bounds on Gromov-Hausdorff distances and covering numbers, and transport."""

import itertools

import networkx as nx
import numpy as np
import ot
from scipy.spatial.distance import cdist, squareform

import mmspace as mm
from benchmarks.harness import best_of, header, row, run_parts, timed
from mmspace import datasets
from mmspace._runtime.deadline import Deadline
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.hausdorff_bounds import lower_bound

Space = mm.MetricMeasureSpace


def _beside_pot(families):
    """Times, and POT's cost over ours. Its default of 1000 steps is cut to 100, since it seldom converges."""
    header(
        "ten spaces",
        "points",
        "ours, s",
        "POT, s",
        "its cost / ours",
        "POT warm-started, s",
        "its cost / ours",
    )
    for name, matrices, size in families:
        spaces = [Space.from_matrix(D) for D in matrices]
        ours, b = best_of(lambda: mm.barycenter(spaces, size, rng=0), 2)
        cells = []
        for options in {}, {"warmstartT": True, "stop_criterion": "loss", "tol": 1e-5}:
            seconds, (C, log) = timed(
                lambda: ot.gromov.gromov_barycenters(
                    size, matrices, max_iter=100, random_state=0, log=True, **options
                )
            )
            losses = [
                (C**2).mean() + (D**2).mean() - 2 * np.vdot(C @ T @ D, T) for D, T in zip(matrices, log["T"])
            ]
            cells += [seconds, np.mean(losses) / b.value**2]
        row(name, size, ours, *cells)


def barycentres():
    rng = np.random.default_rng(7)
    heart = datasets.heart(100, rng)
    clouds = [
        ("samples of a heart", [datasets.heart(100, rng) for _ in range(10)], 100),
        (
            "noisy copies of one",
            [rng.permutation(heart + rng.normal(0, 0.05, heart.shape)) for _ in range(10)],
            50,
        ),
        ("boxes of 100 points", [rng.random((100, 3)) * rng.uniform(0.3, 1, 3) for _ in range(10)], 30),
        ("Gaussians in 10-D", [rng.normal(size=(60, 10)) for _ in range(10)], 60),
    ]
    graphs = [nx.floyd_warshall_numpy(nx.barabasi_albert_graph(50, 2, seed)) for seed in range(10)]
    families = [(name, [cdist(x, x) for x in shapes], size) for name, shapes, size in clouds]
    _beside_pot([*families, ("power-law graphs", graphs, 50)])


def real_barycentres(data):
    neurons = np.load(data / "neurons" / "neurons.npz")["geodesic"][20:30]
    poses, rng = np.load(data / "shapes" / "tosca.npz"), np.random.default_rng(7)
    names = sorted(name for name in poses if name.startswith("cat") and name.endswith("/v"))[:10]
    cats = [rng.permutation(poses[name])[:200].astype(float) for name in names]
    _beside_pot([("neurons", list(map(squareform, neurons)), 50), ("cats", [cdist(x, x) for x in cats], 200)])


def hausdorff_bounds():
    rng = np.random.default_rng(7)
    header("Gromov-Hausdorff", "points", "lower / upper", "the lower bound, s")
    for n in 200, 500, 1000:
        for name, X, Y in (
            ("circle, sphere", datasets.circle(n), datasets.sphere(n)),
            ("torus, sphere", datasets.flat_torus(round(n**0.5)), datasets.sphere(n)),
            ("heart, square", Space(datasets.heart(n, rng)), Space(rng.random((n, 2)))),
        ):
            X, Y = X.normalized(), Y.normalized()
            r = mm.gromov_hausdorff(X, Y)
            problem = Problem(X.distances(), X.weights, Y.distances(), Y.weights)
            seconds, _ = best_of(lambda: lower_bound(problem, r.f, r.g, 2 * r.upper, Deadline()), 2)
            row(name, n, r.lower / r.upper, seconds)


def wasserstein_bounds():
    header("Gromov-Wasserstein", "points", "lower / value")
    for n in 200, 500, 1000:
        shapes = {
            "circle": datasets.circle(n),
            "sphere": datasets.sphere(n),
            "torus": datasets.flat_torus(round(n**0.5)),
        }
        for a, b in itertools.combinations(shapes, 2):
            r = mm.gromov_wasserstein(shapes[a].normalized(), shapes[b].normalized())
            row(f"{a}, {b}", n, r.lower / r.value)


def prokhorov():
    rng = np.random.default_rng(7)
    mm.gromov_hausdorff_prokhorov(rng.random((30, 2)), rng.random((30, 2)))
    header("Gromov-Hausdorff-Prokhorov, samples of a square", "proved", "mean lower / upper", "mean s")
    for n, repeats in (10, 10), (20, 10), (100, 4), (500, 1):
        runs = []
        for x, y in rng.random((repeats, 2, n, 2)):
            seconds, r = timed(lambda: mm.gromov_hausdorff_prokhorov(x, y))
            runs.append((r.is_exact, r.lower / r.upper, seconds))
        proved, ratios, seconds = np.transpose(runs)
        row(f"{n} points", f"{proved.sum():.0f} of {repeats}", ratios.mean(), seconds.mean())


def covering():
    rng = np.random.default_rng(7)
    header("covering number", "eps", "by nets", "bounds", "s")
    for name, X, eps in (
        ("sphere, 1000 points", datasets.sphere(1000), 0.2),
        ("sphere, 1000 points", datasets.sphere(1000), 0.5),
        ("square, 3000 points", Space(rng.random((3000, 2))), 0.05),
        ("power-law graph, 2000 nodes", Space.from_graph(nx.barabasi_albert_graph(2000, 2, 7)), 1.5),
    ):
        nets = " to ".join(str(len(mm.delta_net(X, delta).centers)) for delta in (2 * eps, eps))
        seconds, r = best_of(lambda: mm.covering_number(X, eps), 2)
        row(name, eps, nets, f"{r.lower} to {r.value}", seconds)


def transport():
    rng = np.random.default_rng(7)
    header("two measures on a square", "p = 2, s", "POT, s", "difference", "p = inf, s")
    for n in 500, 2000:
        x, (u, v) = rng.random((n, 2)), rng.dirichlet(np.ones(n), 2)
        ours, r = best_of(lambda: mm.wasserstein(x, u, v), 2)
        peer, cost = best_of(lambda: ot.emd2(u, v, cdist(x, x, "sqeuclidean"), numItermax=10**8), 2)
        row(
            f"{n} points",
            ours,
            peer,
            abs(r.value - cost**0.5),
            timed(lambda: mm.wasserstein(x, u, v, np.inf))[0],
        )


if __name__ == "__main__":
    run_parts(
        __doc__,
        barycentres,
        real_barycentres,
        hausdorff_bounds,
        wasserstein_bounds,
        prokhorov,
        covering,
        transport,
    )
