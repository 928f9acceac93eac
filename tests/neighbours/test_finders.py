"""Every finder against all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import mmspace as mm
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours import products
from mmspace.neighbours.graphs import bridged, neighbour_graph
from mmspace.paths.graph import components

N = 700


@pytest.fixture(autouse=True)
def _tiles_at_any_size(monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_PAIRS", 0)


def finder(x, metric=None):
    operator = mm.MetricMeasureSpace(x, metric).operator
    return finder_of(operator, operator.indices), float(operator.unit)


def cloud(kind, rng):
    x = rng.normal(size=(N + 30, 24))
    clumps = rng.normal(size=(5, 24))[rng.integers(5, size=len(x))]
    return {
        "normal": x,
        "offset": x + 1e9,
        "binary": (x > 0.8).astype(float),
        "clumps below float32's resolution": clumps + 1e-9 * x,
        "one point far out": np.r_[x[:-1] * 1e-30, np.ones((1, 24))],
        "new points beyond float32's range": np.r_[x[:30] * np.logspace(10, 100, 30)[:, None], x[30:]],
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "normal",
        "offset",
        "binary",
        "clumps below float32's resolution",
        "one point far out",
        "new points beyond float32's range",
    ],
)
def test_single_precision_loses_no_neighbour(kind, rng):
    new, x = np.split(cloud(kind, rng), [30])
    found, unit = finder(x)
    for queries, table in (x, found.own_nearest(9)), (new, found.nearest(new, 9)):
        D = cdist(queries, x)
        assert_allclose(unit * table.distances, np.sort(D)[:, :9], rtol=1e-12)
        assert_allclose(unit * table.distances, np.take_along_axis(D, table.positions, axis=1), rtol=1e-12)
        assert (np.diff(np.sort(table.positions)) > 0).all()


def test_threads_change_nothing(rng):
    x, tables = cloud("binary", rng), []
    for n_threads in 1, 3:
        with mm.configure(n_threads=n_threads):
            tables.append(finder(x)[0].own_nearest(6))
    assert np.array_equal(*tables)


@pytest.mark.parametrize(("dim", "metric"), [(3, "euclidean"), (20, "euclidean"), (20, "cityblock")])
@pytest.mark.parametrize("n_groups", [3, 40])
def test_bridges_are_a_least_spanning_tree(dim, metric, n_groups, rng):
    x = 40 * rng.normal(size=(n_groups, dim))[rng.integers(n_groups, size=1100)] + rng.normal(
        size=(1100, dim)
    )
    found, unit = finder(x, metric)
    graph = neighbour_graph(found, 4)
    count, labels = components(graph)
    gaps = np.full((count, count), np.inf)
    np.minimum.at(gaps, (labels[:, None], labels), cdist(x, x, metric))
    added = bridged(found, graph)[0].lengths.sum() - graph.lengths.sum()
    assert count > 2
    assert unit * added / 2 == pytest.approx(minimum_spanning_tree(gaps).sum(), rel=1e-10)
