"""The lower bounds on the Gromov-Hausdorff distance, against brute force and known values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, squareform

import mmspace as mm
from mmspace import datasets
from mmspace._runtime.deadline import Deadline
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.hausdorff_bounds import lower_bound
from mmspace.gromov.proofs.cells import Cells, refute_maps
from tests import reference

lengths = st.floats(0, 1, width=32) | st.sampled_from([0.25, 0.5, 1.0])


def matrices(most):
    """Symmetric, with ties and zeros, and with no regard for the triangle inequality."""
    sizes = st.integers(1, most).map(lambda n: n * (n - 1) // 2)
    return sizes.flatmap(lambda size: st.lists(lengths, min_size=size, max_size=size)).map(squareform)


def bound(A, B, upper=None, deadline=None):
    """The bound on half the distortion, given no useful maps."""
    n, m = len(A), len(B)
    problem = Problem(A, np.full(n, 1 / n), B, np.full(m, 1 / m))
    upper = max(A.max(), B.max()) if upper is None else upper
    return lower_bound(problem, np.zeros(n, int), np.zeros(m, int), upper, deadline or Deadline()) / 2


@given(matrices(4), matrices(4))
def test_no_bound_is_above_brute_force(A, B):
    assert abs(A.max() - B.max()) / 2 <= bound(A, B) <= reference.gromov_hausdorff(A, B) + 1e-12


@given(matrices(4), matrices(7), st.lists(st.integers(0, 3), min_size=7, max_size=7))
def test_any_partition_bounds_the_best_map(A, B, cells):
    maps, reach = reference.all_maps(len(A), len(B)), (A.max(axis=1), B.max(axis=1))
    costs = reference.own_distortions(A, None, B, maps, np.inf), np.abs(reach[0] - reach[1][maps]).max(axis=1)
    floor = abs(A.max() - B.max())
    best = max(np.maximum(*costs).min(), floor)

    def refuted(cells):
        return refute_maps(A, reach[0], Cells.of(B, np.array(cells), reach[1]), floor, 1.0, 10**7)

    assert refuted(cells[: len(B)]) <= best + 1e-12
    assert refuted(range(len(B))) == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize(("n", "noise"), [(20, 0.1), (70, 0.03), (300, 0.01), (300, 0)])
def test_no_bound_is_above_a_planted_correspondence(rng, n, noise, metric):
    x = rng.random((n, 2))
    h = np.append(rng.permutation(n), rng.integers(n, size=n // 3))
    y = x[h] + noise * rng.uniform(-1, 1, (len(h), 2))
    A, B = cdist(x, x, metric), cdist(y, y, metric)
    assert bound(A, B) <= np.abs(A[np.ix_(h, h)] - B).max() / 2 + 1e-12


@pytest.mark.parametrize("n", [200, 1000])
def test_the_circle_stays_away_from_the_sphere(n):
    """Their distance is pi / 3 (Lim, Mémoli and Smith), and no distance is above pi / 2."""
    assert 0.2 * np.pi / 2 < bound(datasets.circle(n).distances(), datasets.sphere(n).distances()) < np.pi / 3


def test_more_points_than_places():
    r = mm.gromov_hausdorff(*(mm.MetricMeasureSpace.from_matrix(1 - np.eye(n)) for n in (120, 100)))
    assert (r.lower, r.upper) == (0.5, 0.5)


def test_out_of_time_only_the_diameters_count():
    assert bound(1 - np.eye(9), 0.75 - 0.75 * np.eye(5), deadline=Deadline(0)) == 0.125
