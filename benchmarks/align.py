"""`align` and `gmmd` on words, meshes, graphs and cells, beside their peers."""

import warnings
from types import SimpleNamespace

import networkx as nx
import numpy as np
import ot
from scipy.optimize import quadratic_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

import mmspace as mm
from benchmarks import public_data
from benchmarks.harness import best_of, header, in_new_process, row, run_parts, timed

Space = mm.MetricMeasureSpace
MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "RoBERTa": "FacebookAI/roberta-base",
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "T5": "google-t5/t5-small",
}
PEOPLE = "david", "michael", "victoria"


def words():
    rng, tables = (
        np.random.default_rng(1),
        {name: public_data.token_table(model) for name, model in MODELS.items()},
    )
    mm.gmmd(*rng.normal(size=(2, 400, 200)), maps="linear", rng=0).alignment.f  # noqa: B018
    header("models", "words", "shared", "align", "s", "AUC of confidence", "gmmd, linear", "s")
    for size in 4000, None:
        for names in ("distilgpt2", "RoBERTa"), ("distilgpt2", "MiniLM"), ("T5", "MiniLM"):
            (first, x), (second, y) = (
                [part[order] for part in tables[name]]
                for name in names
                for order in [rng.permutation(size or len(tables[name][0]))]
            )
            shared = np.isin(first, second)
            seconds, a = timed(lambda: mm.align(x, y))
            training, f = timed(lambda: mm.gmmd(x, y, maps="linear", rng=0).match())
            right = second[a.f] == first
            cells = f"{right[shared].mean():.1%}", seconds, roc_auc_score(right, a.confidence)
            row(
                ", ".join(names),
                f"{len(x)}, {len(y)}",
                shared.sum(),
                *cells,
                f"{(second[f] == first)[shared].mean():.1%}",
                training,
            )


class Poses:
    """A pair of TOSCA's poses, the second turned and shuffled."""

    def __init__(self, shapes, names, rng):
        (v, f, self.sources), (w, g, truth) = (
            [shapes[f"{name}/{key}"] for key in ("v", "f", "gt")] for name in names
        )
        order = rng.permutation(len(w))
        places = np.argsort(order)
        self.first = SimpleNamespace(vertices=v.astype(float), faces=f.astype(int))
        self.second = SimpleNamespace(
            vertices=w[order] @ Rotation.random(rng=rng).as_matrix(), faces=places[g]
        )
        self.truth, self.mirror = places[truth], places[shapes[f"{names[1]}/sym"]]
        self.is_person = names[0].startswith(PEOPLE)
        corners = self.second.vertices[self.second.faces]
        area = (
            np.linalg.norm(
                np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1
            ).sum()
            / 2
        )
        self.distances = Space.from_mesh(
            100 * self.second.vertices / np.sqrt(area), self.second.faces
        ).distances()

    def errors(self, f):
        """100 times the mean distance from the truth over the root of the area, and whether the mirror is nearer."""
        images = f[self.sources]
        error, mirrored = (
            self.distances[images, target][images >= 0].mean() for target in (self.truth, self.mirror)
        )
        return error, mirrored < error


def by_pyfm(first, second):
    from pyFM.functional import FunctionalMapping
    from pyFM.mesh import TriMesh

    model = FunctionalMapping(
        *(TriMesh(m.vertices, m.faces, area_normalize=True, center=True) for m in (second, first))
    )
    model.preprocess(K=(30, 30), descr_type="WKS", subsample_step=5, k_process=128)
    model.fit(K=(30, 30), w_descr=1.0, w_lap=1e-2, w_dcomm=0.1, w_orient=1.0)
    return model.get_p2p(model.zoomout_refine(nit=14, step=5), n_jobs=2)


def by_gmmd(first, second):
    return mm.gmmd(
        *(Space.from_mesh(m.vertices, m.faces, "area").normalized() for m in (first, second)), rng=0
    ).match()


def _mesh_rows(data, methods, chosen):
    shapes, runs = np.load(data / "shapes" / "tosca.npz"), {name: [] for name in methods}
    for seed in range(len(shapes["pairs"]))[chosen]:
        poses = Poses(shapes, shapes["pairs"][seed], np.random.default_rng(seed))
        for name, method in methods.items():
            seconds, f = timed(lambda: method(poses.first, poses.second))
            runs[name].append((*poses.errors(f), poses.is_person, seconds))
    header("TOSCA", "pairs", "mean error", "on people", "median", "worst", "mirrored", "median s")
    for name, found in runs.items():
        errors, mirrored, people, seconds = np.transpose(found)
        cells = errors.mean(), errors[people > 0].mean(), np.median(errors), errors.max()
        row(name, len(errors), *cells, int(mirrored.sum()), np.median(seconds))


def meshes(data):
    _mesh_rows(data, {"align": lambda *pair: mm.align(*pair).f}, slice(None))


def mesh_peers(data):
    _mesh_rows(
        data, {"align": lambda *pair: mm.align(*pair).f, "pyFM": by_pyfm, "gmmd": by_gmmd}, slice(7, None, 36)
    )


def cut(mesh, rng):
    """The vertices of the largest piece on one side of a plane that leaves 60% of the area, and that piece."""
    weights, order = (
        Space.from_mesh(mesh.vertices, mesh.faces, "area").weights,
        np.argsort(mesh.vertices @ rng.normal(size=3)),
    )
    faces = mesh.faces[np.isin(mesh.faces, order[np.cumsum(weights[order]) < 0.6]).all(axis=1)]
    pieces = connected_components(public_data.adjacency(np.vstack([faces[:, :2], faces[:, 1:]]), len(order)))[
        1
    ][faces[:, 0]]
    kept, faces = np.unique(faces[pieces == np.bincount(pieces).argmax()], return_inverse=True)
    return kept, SimpleNamespace(vertices=mesh.vertices[kept], faces=faces.reshape(-1, 3))


def parts(data):
    shapes = np.load(data / "shapes" / "tosca.npz")
    header(
        "a cut to 60%, against the whole of", "pairs", "median error", "under 10", "overlap found", "median s"
    )
    for title, second in ("the same pose", 0), ("another pose", 1):
        runs = []
        for seed, names in enumerate(shapes["pairs"][9::30]):
            poses = Poses(shapes, (names[0], names[second]), rng := np.random.default_rng(seed))
            kept, part = cut(poses.first, rng)
            seconds, a = timed(lambda: mm.align(part, poses.second, partial=True))
            f = np.full(len(poses.first.vertices), -1)
            f[kept] = a.f
            runs.append(
                (
                    poses.errors(f)[0],
                    ((a.g[poses.truth] >= 0) == np.isin(poses.sources, kept)).mean(),
                    seconds,
                )
            )
        errors, overlaps, seconds = np.transpose(runs)
        row(title, len(runs), np.median(errors), (errors < 10).sum(), np.median(overlaps), np.median(seconds))


def graphs(data):
    yeast, school = (np.load(data / "graphs" / f"{name}.npz") for name in ("yeast", "highschool"))
    cases = {
        f"yeast, {k}% more edges": lambda rng, k=k: public_data.shuffled_graphs(
            yeast["e0"], yeast[f"e{k}"], rng
        )
        for k in (5, 25)
    }
    cases["high school, 20% fewer"] = lambda rng: public_data.shuffled_graphs(
        school["e100"], school["e80"], rng
    )
    for n in 100, 500, 2000:
        cases[f"random, {n}"] = lambda rng, n=n: public_data.rewired(
            nx.gnm_random_graph(n, 5 * n, seed=rng), 0.15, rng
        )
        cases[f"power law, {n}"] = lambda rng, n=n: public_data.rewired(
            nx.barabasi_albert_graph(n, 4, seed=rng), 0.15, rng
        )
    header("graphs, 5 seeds", "right", "at worst", "s", "FAQ", "its s", "ratio")
    for name, case in cases.items():
        runs = []
        for seed in range(10, 15):
            A, B, truth = case(np.random.default_rng(seed))
            repeats = 3 if len(truth) < 200 else 1
            seconds, a = best_of(
                lambda: mm.align(*(Space.from_graph(G, connect=True) for G in (A, B))), repeats
            )
            runs.append(((a.f == truth).mean(), seconds))
        dense = A.toarray(), B.toarray()
        peer, found = best_of(lambda: quadratic_assignment(*dense, options={"maximize": True}), repeats)
        (right, seconds), ours = np.transpose(runs), np.median(runs, axis=0)[1]
        row(name, right.mean(), right.min(), ours, (found.col_ind == truth).mean(), peer, peer / ours)


def acm_dblp(data):
    setup = f"""
import sys, numpy as np, mmspace as mm
from benchmarks.public_data import shuffled_graphs
z = np.load({str(data / "graphs" / "acm_dblp.npz")!r})
A, B, order = shuffled_graphs(z["acm"], z["dblp"], np.random.default_rng(1))
X, Y = (mm.MetricMeasureSpace.from_graph(G, connect=True) for G in (A, B))
i, j = z["pairs"].T"""
    statement = "print('ACM-DBLP:', (mm.align(X, Y).f[i] == order[j]).mean(), 'right', file=sys.stderr)"
    print("{:.0f} s, {:.2f} GiB".format(*in_new_process(setup, statement)), flush=True)


def foscttm(images, truth):
    """The share of points closer than the true match, averaged both ways."""
    D = cdist(images, truth)
    return ((D.diagonal()[:, None] > D).sum() + (D.diagonal() > D).sum()) / (2 * len(D) * (len(D) - 1))


def scgem(data):
    x, y, _ = public_data.scgem(data)
    rng = np.random.default_rng(1)
    header("scGEM, 5 shuffles", "mean FOSCTTM", "worst", "ambiguous", "s")
    for name, metric, count in (
        ("no help", None, 0),
        ("Isomap", mm.Isomap(), 0),
        ("Isomap, 3 pairs", mm.Isomap(), 3),
    ):
        runs = {"align": [], "gmmd": []}
        for seed in range(5):
            order, known = rng.permutation(len(y)), rng.choice(len(y), count, replace=False)
            X, Y = (z if metric is None else Space(z, metric).normalized() for z in (x, y[order]))
            pairs = np.c_[order[known], known]
            seconds, a = timed(lambda: mm.align(X, Y, pairs))
            runs["align"].append((foscttm(a.transfer(y[order]), y), a.is_ambiguous, seconds))
            seconds, m = timed(lambda: mm.gmmd(X, Y, pairs=pairs, rng=seed))
            runs["gmmd"].append((foscttm(m.f(), y), m.alignment.is_ambiguous, seconds))
        for solver, found in runs.items():
            scores, ambiguous, seconds = np.transpose(found)
            row(f"{solver}, {name}", scores.mean(), scores.max(), int(ambiguous.sum()), np.median(seconds))


def assays(data):
    """POT takes minutes on the whole of `pbmc`, so every method gets at most 750 cells a side."""
    header(
        "one pair a type, 8 draws", "align", "with partial", "s", "POT fused", "s", "POT semi-relaxed", "s"
    )
    for name, *arrays in public_data.unpaired_assays(data):
        runs = []
        for seed in range(10, 18):
            rng = np.random.default_rng(seed)
            i, j = (rng.permutation(len(array))[:750] for array in arrays[:2])
            x, y, first, second = (array[k] for array, k in zip(arrays, (i, j, i, j)))
            pairs = np.array(
                [
                    [rng.choice(np.flatnonzero(types == t)) for types in (first, second)]
                    for t in np.intersect1d(first, second)
                ]
            )
            A, B = (D / D.mean() for D in (cdist(x, x), cdist(y, y)))
            cost = cdist(A[:, pairs[:, 0]], B[:, pairs[:, 1]], "sqeuclidean") / len(pairs)
            ballots = np.eye(second.max() + 1)[second]
            methods = [
                lambda: mm.align(x, y, pairs).transfer(second),
                lambda: mm.align(x, y, pairs, partial=True).transfer(second),
                lambda: (ot.gromov.fused_gromov_wasserstein(cost, A, B, max_iter=15) @ ballots).argmax(
                    axis=1
                ),
                lambda: (
                    ot.gromov.semirelaxed_fused_gromov_wasserstein(cost, A, B, max_iter=30) @ ballots
                ).argmax(axis=1),
            ]
            runs.append(
                [((found == first)[np.isin(first, second)].mean(), s) for s, found in map(timed, methods)]
            )
        means = np.mean(runs, axis=0)
        row(name, means[0, 0], *means[1:].ravel())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, words, meshes, mesh_peers, parts, graphs, acm_dblp, scgem, assays)
