import numpy as np
import pytest
from sklearn.datasets import make_moons

import mmspace as mm

Space = mm.MetricMeasureSpace


@pytest.mark.parametrize("metric", [None, mm.Fermat(8, rooted=True)])
@pytest.mark.parametrize("widths", [[1, 1], [8, 1], [1] * 6])
def test_one_hill_is_one_cluster(rng, widths, metric):
    x = rng.normal(size=(150, len(widths))) * widths
    s = mm.stability(Space(x, metric), range(2, 5), n_resamples=8, rng=0)
    assert (s.n_clusters, list(s.by_k), s.clustering.labels.max()) == (1, [1, 2, 3, 4], 0)


@pytest.mark.parametrize("widths", [[1], [1, 1], [8, 1]])
def test_a_box_is_one_cluster(rng, widths):
    assert (
        mm.stability(rng.random((200, len(widths))) * widths, range(2, 5), n_resamples=8, rng=0).n_clusters
        == 1
    )


def test_a_number_asked_for_alone_is_kept(rng):
    s = mm.stability(rng.normal(size=(100, 2)), 3, n_resamples=4, rng=0)
    assert (s.n_clusters, s.separation) == (3, 0)


def test_touching_clusters_are_found(rng):
    x = rng.normal(size=(300, 2)) + 4.5 * np.eye(3, 2).repeat(100, axis=0)
    assert mm.stability(x, range(1, 6), n_resamples=8, rng=0).n_clusters == 3


@pytest.mark.parametrize(("points", "k"), [([0, 1, 2, 50, 51, 52], 2), ([4] * 9, 1), ([0, 5, 9] * 8, 3)])
def test_a_handful_of_points(points, k):
    assert mm.stability(points, range(1, 5), rng=0).n_clusters == k


def test_resamples_keep_the_number_of_neighbours(rng, monkeypatch):
    X, fit, seen = Space(rng.random((80, 2)), mm.Fermat(2, n_neighbors=6)), mm.Fermat.fit, []
    monkeypatch.setattr(
        mm.Fermat, "fit", lambda self, points: seen.append(self.n_neighbors) or fit(self, points)
    )
    mm.stability(X, 2, n_resamples=3, rng=0)
    assert seen == [6] * 3


def test_shapes_of_unlike_densities_are_found():
    x = make_moons((300, 70), noise=0.05, random_state=0)[0]
    assert (
        mm.stability(Space(x, mm.Fermat(8, rooted=True)), range(2, 5), n_resamples=8, rng=0).n_clusters == 2
    )


def test_a_far_outlier_does_not_hide_the_clusters(rng):
    x = rng.normal(size=(120, 2)) + np.repeat([[0, 0], [30, 0], [60, 0]], 40, axis=0)
    assert mm.stability([*x, [0, 150]], range(2, 6), n_resamples=10, rng=0).n_clusters == 3
