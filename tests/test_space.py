import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmspace as mm

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize(
    ("points", "weights", "message"),
    [
        ([[0, 1], [2, np.nan]], None, "row 1, column 1 is nan"),
        ([0, None], None, "row 1 is None"),
        (pd.DataFrame({"a": [1, 2], "name": ["1", "2"]}), None, "column 'name'"),
        (pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [0.5, 1]}), None, "row 1, column 'a'"),
        (np.ma.masked_array([1, 2], [0, 1]), None, "masked at row 1"),
        ([1j, 2], None, "real numbers"),
        ([[1, 2], [3]], None, "rows of one length"),
        ([], None, "no rows"),
        (np.zeros((2, 2, 2)), None, "one row a point"),
        ([0, 1], [1, -1], "row 1 is -1"),
        ([0, 1], [0, 0], "all zero"),
        ([0, 1], [1, np.inf], "row 1 is inf"),
        ([0, 1], [1, 1, 1], "each of the 2 rows"),
    ],
)
def test_not_points_or_weights(points, weights, message):
    with pytest.raises(ValueError, match=message):
        Space(points, weights=weights)


@pytest.mark.parametrize("unit", [1, 1e-320, 5e307])
def test_weights_of_any_sum(unit):
    assert_allclose(Space([0, 1], weights=[unit, 3 * unit]).weights, [0.25, 0.75])


def test_the_callers_arrays_are_neither_kept_nor_written():
    x, w, D = np.arange(8.0)[::2], np.ones(4), 1 - np.eye(4)
    X, M = Space(x, weights=w), Space.from_matrix(D)
    assert_array_equal(w, 1)
    x[:], w[0], D[:] = 0, 9, 0
    X.distances()[:] = M.distances()[:] = X.coordinates()[:] = 0
    assert (X.diameter(), X.weights[0], M.diameter()) == (6, 0.25, 1)
    x.flags.writeable = False
    assert Space(x).diameter() == 0


def test_immutable():
    X = Space([0, 1])
    for array in X.points, X.weights:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 5
    with pytest.raises(AttributeError):
        X.weights = [1, 0]


def test_views_keep_the_learned_metric(rng):
    x = rng.normal(size=(30, 2))
    X = Space(x, mm.KernelInduced(), weights=np.arange(30))
    D, kept = X.distances(), [7, 3, 20]
    view = X.scaled(2).subspace(np.arange(30)[::-1]).subspace([22, 26, 9]).scaled(1.5)
    assert_allclose(view.distances(), 3 * D[np.ix_(kept, kept)])
    assert_allclose(view.distances_to(x[:2]), 3 * D[:2, kept], atol=1e-12)
    assert_array_equal(view.points, x[kept])
    assert_allclose(view.weights, np.array(kept) / 30)
    assert view.normalized().diameter() == pytest.approx(1)
    assert_array_equal(X.with_weights(None).distances(), D)


def test_pushforward():
    assert_allclose(
        Space([0, 1, 2], weights=[1, 1, 2]).pushforward([1, 0, 1], Space([5, 6, 7])).weights, [0.25, 0.75, 0]
    )


def test_ways_to_name_a_block():
    X = Space([0, 1, 3, 7])
    for rows in [1, 3], [-3, -1], slice(1, None, 2), [False, True, False, True], np.uint8([1, 3]):
        assert_array_equal(X.distances(rows, 0), [[1], [7]])
    assert X.distances([]).shape == (0, 4)
    for rows, message in ([4], "index 4"), ([0.5], "integer"):
        with pytest.raises(ValueError, match=message):
            X.distances(rows)


def test_new_points_are_realigned_by_column():
    frame = pd.DataFrame({"a": [0, 3], "b": [0, 4]})
    X = Space(frame)
    assert_array_equal(X.distances_to(frame[["b", "a"]]), [[0, 5], [5, 0]])
    assert_array_equal(X.distances_to(frame[["b", "a"]].iloc[1]), [[5, 0]])
    with pytest.raises(ValueError, match="must have the columns"):
        X.distances_to(frame.rename(columns={"b": "c"}))


def test_no_matrix_unless_asked_for():
    X = Space(np.arange(100_001))
    with mm.configure(memory_budget=4 * 2**30):
        assert X.diameter() == 100_000
        with pytest.raises(MemoryError, match=r"74\.5 GiB"):
            X.distances()
