"""What every metric must satisfy, on small and degenerate samples."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import mmspace as mm
from tests.catalogue import SPACES

samples = st.integers(1, 14).flatmap(
    lambda n: arrays(np.int64, (n, 2), elements=st.integers(1, 9), fill=st.nothing())
)


@pytest.mark.parametrize("name", SPACES)
@given(points=samples)
def test_axioms(name, points):
    X = SPACES[name](points)
    D = X.distances()
    slack = 1e-7 * D.max()
    assert_array_equal(D, D.T)
    assert_array_equal(D.diagonal(), 0)
    assert np.isfinite(D).all()
    assert (D >= 0).all()
    assert (D[:, None] <= D[:, :, None] + D + slack).all()
    assert X.diameter() == pytest.approx(D.max())
    rows = np.arange(len(X))[::-2]
    assert_allclose(X.distances(rows), D[rows], atol=slack)
    assert_allclose(X.distances(None, rows), D[:, rows], atol=slack)
    assert_allclose(X.distances_to(X.points[rows]), D[rows], atol=slack)
    assert_allclose(X.subspace(rows).scaled(3).distances(), 3 * D[np.ix_(rows, rows)], atol=slack)
    assert len(X.coordinates()) == len(X)
    assert_array_equal(pickle.loads(pickle.dumps(X)).distances(), D)


@pytest.mark.parametrize("name", [n for n in SPACES if n not in ("graph", "mesh")])
@given(points=samples)
def test_order_does_not_matter(name, points):
    D = SPACES[name](points).distances()
    assert_allclose(SPACES[name](points[::-1]).distances(), D[::-1, ::-1], atol=1e-7 * D.max())


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.filterwarnings("ignore:The mean distance of one space")
def test_a_matching_under_it_can_be_saved(name, rng):
    X = SPACES[name](rng.integers(1, 9, (12, 2)))
    m = mm.gmmd(X, [0, 1, 3, 7], n_init=1, tol=0.9, rng=0)
    m.save("saved")
    loaded = mm.load_matching("saved", metric=X.metric if name.startswith("population") else None)
    assert_array_equal(loaded.X.distances(), X.distances())
    assert_array_equal(loaded.f(X.points), m.f(X.points))
    assert loaded.X.nodes == X.nodes
