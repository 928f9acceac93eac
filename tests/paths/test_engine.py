import os

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import mmspace as mm
from mmspace.paths import elimination
from mmspace.paths.engine import Paths
from mmspace.paths.graph import Links, undirected

GRAPHS = {
    "grid": nx.grid_2d_graph(20, 21),
    "cube": nx.grid_graph([8, 8, 7]),
    "expander": nx.random_regular_graph(8, 400, seed=0),
    "tree": nx.balanced_tree(3, 5),
    "star": nx.star_graph(300),
    "cycle": nx.cycle_graph(333),
    "complete": nx.complete_graph(270),
}
LENGTHS = {
    "tied": lambda rng, m: rng.integers(3, size=m).astype(float),
    "even": lambda rng, m: rng.uniform(1, 2, m),
    "wild": lambda rng, m: 10 ** rng.uniform(-30, 30, m),
}


def make(shape, lengths, rng):
    tails, heads = np.transpose(nx.convert_node_labels_to_integers(GRAPHS[shape]).edges)
    n, values = len(GRAPHS[shape]), LENGTHS[lengths](rng, len(tails))
    expected = dijkstra(sparse.csr_array((values, (tails, heads)), shape=(n, n)), directed=False)
    return Paths(undirected(n, tails, heads, values)), expected


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("shape", GRAPHS)
def test_every_search_agrees_with_scipy(shape, lengths, rng):
    paths, expected = make(shape, lengths, rng)
    nodes = rng.permutation(len(expected))
    found = paths.matrix(nodes)
    assert_allclose(found, expected[np.ix_(nodes, nodes)], rtol=1e-13)
    assert_array_equal(found, found.T)
    for count in 3, 130:
        assert_allclose(paths.between(nodes[:count], nodes), expected[nodes[:count]][:, nodes], rtol=1e-13)
        targets, offsets = rng.integers(len(nodes), size=(count, 2)), rng.random((count, 2))
        sources = Links.counted(np.full(count, 2), targets.ravel(), offsets.ravel())
        for cols in nodes, nodes[:2]:
            assert_allclose(
                paths.from_outside(sources, cols),
                (expected[targets] + offsets[..., None]).min(axis=1)[:, cols],
            )


def test_elimination_stops_where_fill_grows(rng):
    assert make("tree", "even", rng)[0].hierarchy.core == len(GRAPHS["tree"])
    links = make("expander", "even", rng)[0].hierarchy.links
    assert len(links.targets) < 1.5 * elimination._FILL * 8 * 400


@pytest.mark.skipif(not os.environ.get("MMSPACE_HUGE"), reason="takes 17 GB; set MMSPACE_HUGE=1")
def test_blocks_past_32_bit_indices():
    n = 46_400
    for metric in None, mm.Isomap(1):
        with mm.configure(memory_budget=18e9):
            D = mm.MetricMeasureSpace(np.arange(n), metric).distances()
        assert_array_equal(D[-1], np.arange(n)[::-1])
        assert_array_equal(D[:, -2], abs(np.arange(n) - (n - 2)))
        del D
