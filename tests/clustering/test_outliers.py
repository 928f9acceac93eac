import itertools

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import mmspace as mm

Space = mm.MetricMeasureSpace


def far_points(rng, count, dim):
    directions = rng.normal(size=(count, dim))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.uniform(100, 300, (count, 1))


def blobs(rng, sizes, dim=2, widths=1.0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = rng.normal(size=(len(truth), dim)) * np.broadcast_to(widths, len(sizes))[truth, None]
    return noise + 15 * np.eye(len(sizes), dim)[truth], truth


@pytest.mark.parametrize(("size", "count", "dim"), [(5, 1, 2), (60, 3, 2), (200, 60, 2), (200, 12, 30)])
def test_far_points_are_marked_however_many(rng, size, count, dim):
    x, truth = blobs(rng, [size] * 3, dim)
    points = np.vstack([x, far_points(rng, count, dim)])
    c = mm.kmeans(points, 3, outliers="auto", rng=0)
    assert np.flatnonzero(c.labels < 0).tolist() == list(range(len(x), len(points)))
    assert adjusted_rand_score(truth, c.labels[: len(x)]) == 1
    assert c.cost * len(points) == pytest.approx(((x - points[c.centers][c.labels[: len(x)]]) ** 2).sum())
    np.testing.assert_array_equal(c.predict(points), c.labels)
    assert (c.predict(far_points(rng, 5, dim)) == -1).all()
    assert (c.predict(blobs(rng, [5] * 3, dim)[0]) >= 0).all()


@pytest.mark.parametrize("outliers", ["auto", 0.02])
@pytest.mark.parametrize("size", [294, 3430])
def test_a_tiny_far_group_gets_no_centre(rng, outliers, size):
    x, truth = make_moons(size, noise=0.04, random_state=0)
    group = 50 + 0.05 * rng.normal(size=(size // 49, 2))
    c = mm.kmeans(Space(np.vstack([x, group]), mm.Fermat(8, rooted=True)), 2, outliers=outliers, rng=0)
    assert (c.labels[size:] == -1).all()
    assert adjusted_rand_score(truth, c.labels[:size]) > 0.99


@pytest.mark.parametrize(("sizes", "widths"), [([500, 30], 1), ([400, 80], [0.05, 1]), ([100, 100, 100], 1)])
def test_small_and_sparse_clusters_are_no_outliers(rng, sizes, widths):
    x, truth = blobs(rng, sizes, widths=widths)
    assert adjusted_rand_score(truth, mm.kmeans(x, len(sizes), outliers="auto", rng=0).labels) > 0.99


@pytest.mark.parametrize("points", [[7], [7, 7, 7], [0, 1, 100], [1] * 40 + [2] * 40 + [3] * 19 + [4]])
def test_degenerate_spaces_have_no_outliers(points):
    assert mm.kmeans(points, 3, outliers="auto", rng=0).labels.min() == 0


def test_a_share_gives_trimmed_kmeans(rng):
    x = np.vstack([blobs(rng, [9, 9])[0], far_points(rng, 2, 2)])
    D = Space(x).distances() ** 2
    least = min(np.sort(D[list(S)].min(axis=0))[:18].sum() for S in itertools.combinations(range(20), 2))
    c = mm.kmeans(x, 2, outliers=0.1, exact=True, rng=0)
    assert (c.cost * 20, np.flatnonzero(c.labels < 0).tolist()) == (pytest.approx(least), [18, 19])


@pytest.mark.parametrize("outliers", [-0.1, 1, True, "some", None, np.nan])
def test_a_bad_share_is_refused(outliers):
    with pytest.raises(ValueError, match="outliers"):
        mm.kmeans([0, 1, 2], 2, outliers=outliers)


def test_trimming_a_small_sample_finds_the_optimum():
    x = np.array([35, 82, 33, -13, 91, 0, -5, 58, 0, 0])
    least = min(
        np.sort(np.minimum((x - a) ** 2, (x - b) ** 2))[:8].sum() for a, b in itertools.combinations(x, 2)
    )
    found = mm.kmeans(x, 2, outliers=0.2, rng=0)
    assert found.cost == pytest.approx(least / 10)
    assert "for the points kept" in repr(found)
