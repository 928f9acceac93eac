import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mmspace.alignment.search.anchors import search_anchors


@pytest.mark.parametrize(("n", "dim"), [(5, 1), (30, 2), (300, 3), (300, 20)])
def test_finds_a_planted_near_isometry(n, dim, rng):
    x, order, a = rng.normal(size=(n, dim)), rng.permutation(n), np.full(n, 1 / n)
    y = x[order] + rng.normal(0, 1e-3, x.shape)
    A, B = cdist(x, x), cdist(y, y)
    best = search_anchors(A, a, B, a, 3)[0]
    np.testing.assert_array_equal(order[best.images], best.sources)


def test_lists_each_symmetry_of_a_rectangle_once():
    corners = [[0, 0], [0, 1], [2, 0], [2, 1]]
    A, a = cdist(corners, corners), np.full(4, 0.25)
    exact = [
        tuple(found.images[np.argsort(found.sources)])
        for found in search_anchors(A, a, A, a, 10)
        if found.cost < 1e-20
    ]
    assert sorted(exact) == [(0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0)]
