"""The same data, in every form and in another order, give the same answer from every public function."""

import inspect

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import trimesh
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace.estimators import FrechetKMeans, GMMDAligner

pytestmark = pytest.mark.filterwarnings("ignore:The mean distance of one space")
Space = mm.MetricMeasureSpace
POINTS = np.array([[0, 0, 1], [7, 1, 0], [3, 9, 2], [0, 4, 0], [12, 5, 3], [2, 2, 8]])
OTHER = Space([[0, 0], [5, 1], [2, 7], [9, 9], [1, 3], [11, 2]])
ORDER = np.array([3, 0, 5, 1, 4, 2])
FORMATS = "csr", "csc", "coo", "bsr", "lil", "dok", "dia"

# Each takes the data and `at`, where at[i] is the position in them of the original point i.
CALLS = {
    "align": lambda X, at: mm.align(X, OTHER).f[at],
    "all_kmeans": lambda X, at: mm.all_kmeans(X, 2).cost,
    "bgm": lambda X, at: mm.bgm(X, OTHER).value,
    "check_convergence": lambda X, at: mm.check_convergence([X], OTHER, [np.argsort(at)]).epsilons,
    "check_isometry": lambda X, at: mm.check_isometry(X, OTHER, np.argsort(at)).epsilon,
    "compare_kmeans": lambda X, at: mm.compare_kmeans(X, OTHER, 2, np.argsort(at)).excess,
    "covering_number": lambda X, at: mm.covering_number(X, 8.5).value,
    "cycle_loss": lambda X, at: mm.cycle_loss(X, OTHER, np.argsort(at), at[::-1]),
    "delta_net": lambda X, at: mm.delta_net(X, 8.5).covering_radius,
    "distortion": lambda X, at: mm.distortion(X, OTHER, np.argsort(at), at),
    "frechet_means": lambda X, at: np.argsort(at)[mm.frechet_means(X)],
    "fused_gromov_wasserstein": lambda X, at: (
        mm.fused_gromov_wasserstein(X, OTHER, 9 * np.tri(6)[np.argsort(at)]).value
    ),
    "gmmd": lambda X, at: mm.gmmd(X, OTHER, maps="affine", max_iter=0, rng=0).value,
    "gromov_hausdorff": lambda X, at: mm.gromov_hausdorff(X, OTHER).upper,
    "gromov_monge": lambda X, at: mm.gromov_monge(X, OTHER).value,
    "gromov_wasserstein": lambda X, at: mm.gromov_wasserstein(X, OTHER).value,
    "barycenter": lambda X, at: mm.barycenter([X, OTHER], 3, rng=0).value,
    "gromov_hausdorff_prokhorov": lambda X, at: mm.gromov_hausdorff_prokhorov(X, OTHER.scaled(0.9)).upper,
    "product": lambda X, at: mm.product(X, OTHER).mean_distance(),
    "quotient": lambda X, at: mm.quotient(X, np.argsort(at) // 2).mean_distance(),
    "wasserstein": lambda X, at: mm.wasserstein(X, 1 + np.argsort(at), np.ones(6)).value,
    "hausdorff": lambda X, at: mm.hausdorff(X, at[:2], at[2:]),
    "kmeans": lambda X, at: mm.kmeans(X, 2, rng=0).cost,
    "kmeans_cost": lambda X, at: mm.kmeans_cost(X, at[:2]),
    "lipschitz_constant": lambda X, at: mm.lipschitz_constant(X, OTHER, np.argsort(at)),
    "memoli_bounds": lambda X, at: mm.memoli_bounds(X, OTHER).third,
    "mmd": lambda X, at: mm.mmd(X, X, y_weights=1 + np.argsort(at)),
    "pairwise": lambda X, at: mm.pairwise([X, OTHER], "gw"),
    "quantize": lambda X, at: mm.quantize(X, 2, rng=0).error,
    "stability": lambda X, at: mm.stability(X, 2, n_resamples=2, rng=0).clustering.cost,
    "ubgm": lambda X, at: mm.ubgm(X, OTHER.subspace([0, 1, 2])).value,
    "unbalanced_gromov_wasserstein": lambda X, at: mm.unbalanced_gromov_wasserstein(X, OTHER).value,
    "voronoi": lambda X, at: mm.voronoi(X, at[:2]).distances[at],
    "FrechetKMeans": lambda X, at: FrechetKMeans(2, random_state=0).fit(X).cost_,
    "GMMDAligner": lambda X, at: GMMDAligner(OTHER, maps="affine", max_iter=0).fit(X).matching_.value,
}
OF_POINTS = {
    "gmmd_loss": lambda X, at: mm.gmmd_loss(X, OTHER, OTHER.points[np.argsort(at)], POINTS[::-1]).value
}


def tables(x):
    yield from (x.tolist(), x.astype(np.uint8), x.astype(np.float32), pd.DataFrame(x, index=list("uvwxyz")))
    yield pd.Series(list(x))
    yield from (sparse.coo_array(x).asformat(name) for name in FORMATS)
    yield sparse.csr_matrix(x)


def test_every_function_of_a_space_is_covered():
    takes_space = {
        name
        for name in mm.__all__
        if inspect.isfunction(function := getattr(mm, name))
        and next(iter(inspect.signature(function).parameters)) in ("X", "Xn", "x", "spaces")
    }
    assert takes_space - CALLS.keys() - OF_POINTS.keys() == {"wasserstein_kmeans"}


@pytest.mark.parametrize("name", CALLS | OF_POINTS)
def test_points(name):
    call = (CALLS | OF_POINTS)[name]
    expected = call(POINTS.astype(float), np.arange(6))
    for data in tables(POINTS[ORDER]):
        assert_allclose(call(data, np.argsort(ORDER)), expected, rtol=1e-6, err_msg=type(data).__name__)


@pytest.mark.parametrize("name", CALLS | OF_POINTS)
def test_tensors(name):
    torch, call = pytest.importorskip("torch"), (CALLS | OF_POINTS)[name]
    x, expected = torch.tensor(POINTS, dtype=torch.float32), call(POINTS, np.arange(6))
    for data in x.clone().requires_grad_(), x.bfloat16(), x.to_sparse(), list(x):
        assert_allclose(call(data, np.arange(6)), expected, rtol=1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_graphs_and_meshes(name):
    faces = np.array([[0, 1, 2], [0, 2, 3], [1, 4, 2], [0, 3, 5]])
    mesh = Space.from_mesh(POINTS, faces, "area")
    graph, shuffled = mesh.to_networkx(), nx.empty_graph(ORDER.tolist())
    shuffled.add_edges_from(graph.edges(data=True))
    at, adjacency = np.argsort(ORDER), nx.to_scipy_sparse_array(shuffled)
    expected = CALLS[name](Space.from_graph(graph), np.arange(6))
    for data in shuffled, *(Space.from_graph(adjacency.asformat(form)) for form in FORMATS):
        assert_allclose(CALLS[name](data, at), expected, rtol=1e-6)
    moved = trimesh.Trimesh(POINTS[ORDER], at[faces], process=False)
    assert_allclose(CALLS[name](moved, at), CALLS[name](mesh, np.arange(6)), rtol=1e-6)


@pytest.mark.parametrize("name", CALLS | OF_POINTS)
def test_what_is_ambiguous_is_refused(name):
    D = cdist(POINTS, POINTS)
    for data, way_out in (
        (D, "from_matrix"),
        (pd.DataFrame(D.astype(np.float32)), "from_matrix"),
        (sparse.csr_array(D * (D < 9)), "from_graph"),
        (anndata.AnnData(POINTS.astype(float)), r"\.X.*\.obsm"),
    ):
        with pytest.raises((ValueError, mm.TaskError), match=way_out):
            (CALLS | OF_POINTS)[name](data, np.arange(6))


def test_rows_of_masses():
    metric = mm.Wasserstein(Space(pd.Series({"a": 0, "b": 1, "c": 3})))
    expected = mm.wasserstein_kmeans(Space(POINTS, metric), 2, rng=0).cost
    by_label = pd.DataFrame(POINTS, columns=list("abc"))[["c", "a", "b"]]
    for data in *tables(POINTS[ORDER]), by_label:
        assert mm.wasserstein_kmeans(Space(data, metric), 2, rng=0).cost == pytest.approx(expected)
