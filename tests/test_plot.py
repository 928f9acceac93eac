"""What the pictures hold, read back from their artists."""

from types import SimpleNamespace

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import trimesh
from mpl_toolkits.mplot3d import proj3d
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import mmspace as mm
from mmspace import plot
from mmspace.estimators import FrechetKMeans, GMMDAligner
from mmspace.plot.canvas import Canvas
from mmspace.plot.colors import GREY

Space = mm.MetricMeasureSpace
LINE, REVERSED = [0, 1, 3, 7], [0, 4, 6, 7]


def colors(ax, k=-1):
    return ax.collections[k].get_facecolors()[:, :3]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_projections_say_so_and_keep_a_flat_cloud_to_scale(rng):
    x = rng.normal(size=(30, 2))
    ax = plot.space(x @ mm.datasets.random_isometry(2, 6, rng))
    assert_allclose(pdist(ax.collections[0].get_offsets()), pdist(x))
    share = np.linalg.eigvalsh(np.cov(x.T))[-1] / np.trace(np.cov(x.T))
    assert ax.get_xlabel() == f"principal axis 1 ({share:.0%})"
    assert "distances" in plot.space(Space.from_matrix(Space(x).distances())).get_xlabel()
    assert "projected" in plot.space(rng.random((5, 3)), ax=plt.subplots()[1]).get_xlabel()
    assert plot.space(x).get_xlabel() == ""


def test_a_graph_has_its_edges_and_a_subspace_its_own():
    X = Space.from_graph(nx.cycle_graph(12))
    lengths = [pdist(segment)[0] for segment in plot.space(X).collections[0].get_segments()]
    assert_allclose(lengths, [np.mean(lengths)] * 12, rtol=0.05)
    assert len(plot.space(X.subspace([0, 1, 2, 7])).collections[0].get_segments()) == 2


def test_colours_go_by_label():
    frame = pd.DataFrame({"x": LINE}, index=list("abcd"))
    ax = plot.space(frame, color=pd.Series({"d": "far", "c": None, "b": "near", "a": "near"}))
    a, b, c, d = map(tuple, colors(ax))
    assert a == b != d != c == tuple(GREY)
    assert legend(ax) == ["far", "near"]
    assert legend(plot.space(frame, color=[10.0, 2.0, np.nan, 2.0])) == ["2", "10"]
    ax = plot.space(frame, color=[0.5, 1.5, None, 1])
    assert_allclose(colors(ax)[[0, 1, 3]], plt.colormaps["viridis"]([0.0, 1.0, 0.5])[:, :3])


@pytest.mark.parametrize(
    "solve",
    [
        mm.align,
        mm.gromov_wasserstein,
        mm.gromov_hausdorff,
        mm.gromov_monge,
        mm.ubgm,
        lambda X, Y: mm.gmmd(X, Y, max_iter=0),
        lambda X, Y: GMMDAligner(max_iter=0).fit(X, Y),
        lambda X, Y: mm.check_isometry(X, Y, [3, 2, 1, 0]),
        lambda X, Y: [3, 2, 1, 0],
    ],
)
def test_every_result_between_two_spaces_shows_its_map(solve):
    X, Y = Space(LINE), Space(REVERSED)
    result = solve(X, Y)
    left, right = plot.alignment(result, X, Y)
    assert_array_equal(colors(left), colors(right)[::-1])
    assert_allclose(plot.overlay(result, X, Y).collections[-1].get_offsets()[:, 0], REVERSED[::-1], atol=1e-6)
    before, after = plot.distortion(result, X, Y).collections[0].get_offsets().T
    assert_allclose([sorted(before), after], [sorted(pdist(X.points)), before])
    table = plot.coupling(result, X, Y, labels=(list("aabc"), list("cbaa"))).images[0].get_array()
    assert_allclose(table, np.eye(3), atol=0.05)


def test_transport_within_a_space_and_points_left_out():
    X = Space(LINE)
    r = mm.wasserstein(X, [1, 0, 0, 0], [0, 1, 1, 0])
    assert_allclose(plot.overlay(r, X).collections[-1].get_offsets(), [[2, 0]])
    assert_allclose(plot.coupling(r, X).images[0].get_array()[0], [0, 0.5, 0.5, 0])
    assert_array_equal(colors(plot.alignment(r, X)[0])[1:], [GREY] * 3)


def test_two_meshes_are_surfaces_seen_from_the_same_side(rng):
    ball = trimesh.creation.icosphere(1)
    vertices = ball.vertices * [1, 2, 4] * rng.uniform(0.9, 1.1, (len(ball.vertices), 1))
    meshes = [
        SimpleNamespace(vertices=v, faces=ball.faces)
        for v in (Rotation.random(rng=0).apply(vertices), vertices)
    ]
    axes = plot.alignment(np.arange(len(vertices)), *meshes)
    axes[0].figure.canvas.draw()
    seen = [np.array(proj3d.proj_transform(*m.vertices.T, ax.get_proj())[:2]) for m, ax in zip(meshes, axes)]
    assert_allclose(*seen, atol=1e-9)
    assert len(colors(axes[0])) == len(ball.faces)
    assert_allclose(colors(axes[0]), colors(axes[1]), atol=1e-9)
    flat = Space.from_mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2, 3]])
    assert len(plot.space(flat).collections[0].get_paths()) == 2


def test_rivals_and_confidence():
    a = mm.align(mm.datasets.heart(300, 1), mm.datasets.heart(300, 2))
    target, *panels = plot.rivals(a)
    assert len(panels) == 1 + len(a.rivals) > 1
    for ax, one in zip(panels, (a, *a.rivals)):
        assert_array_equal(colors(ax), colors(target)[one.f])
    assert_allclose(colors(plot.confidence(a)), plt.colormaps["viridis"](a.confidence)[:, :3])


def test_results_with_centres():
    x = np.array([[0.0], [1], [2], [10], [11], [12]])
    keeping = mm.kmeans(x, 2), FrechetKMeans(2, metric="euclidean").fit(x)
    others = mm.voronoi(x, [1, 4]), mm.all_kmeans(x, 2), mm.quantize(x, 2), mm.covering_number(x, 1.5)
    for ax in [*map(plot.cells, keeping), *(plot.cells(result, X=x) for result in others)]:
        assert sorted(ax.collections[1].get_offsets()[:, 0]) == [1, 11]
        assert (colors(ax, 0) == colors(ax, 0)[0]).all(axis=1).tolist() == [True] * 3 + [False] * 3


def test_a_geodesic_and_a_point_alone():
    X = Space(LINE, mm.Fermat())
    assert plot.geodesic(X.geodesic(3, 1), X).lines[0].get_xdata().tolist() == [7, 3, 1]
    for alone in [[1, 2, 3, 4]], nx.empty_graph(1), Space.from_matrix([[0]]):
        assert np.isfinite(plot.space(alone).collections[0].get_offsets()).all()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.space(LINE, color=[1, 2]), "an entry for each of the 4"),
        (lambda: plot.space(LINE, color=np.ones((4, 2))), "one number or label a point"),
        (lambda: plot.alignment(mm.gromov_hausdorff(LINE, LINE)), "Pass them as X and Y"),
        (
            lambda: plot.alignment(mm.gromov_hausdorff(LINE, LINE), [0, 1], LINE),
            "not between spaces of 2 and 4",
        ),
        (lambda: plot.alignment([0, 1], [0, 1], [0, 1], color="confidence"), "has a confidence"),
        (lambda: plot.alignment([0, 1], [0, 1], [0, 1], axes=plt.subplots(3)[1]), "axes must be 2"),
        (lambda: plot.alignment(mm.gromov_monge([0], [0, 1]), [0], [0, 1]), "found no map"),
        (lambda: plot.matching(GMMDAligner()), "Fit it first"),
        (lambda: plot.cells(mm.delta_net(LINE, 2)), "Pass it as X"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_a_segment_with_its_ends_glued_is_drawn_as_a_ring():
    ring = mm.quotient(np.arange(25.0), np.arange(25) % 24)
    points = np.asarray(plot.space(ring).collections[0].get_offsets())
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    assert radii.min() > 0.9 * radii.max()


def test_centres_behind_a_mesh_are_faint():
    ball = trimesh.creation.icosphere(2)
    X = Space.from_mesh(ball.vertices, ball.faces)
    c = mm.kmeans(X, 12, rng=0)
    faint, solid = plot.cells(c).collections[-2:]
    depths = ball.vertices[c.centers] @ Canvas(X).camera.eye
    assert faint.get_alpha() < solid.get_alpha()
    assert (depths < -0.2).sum() <= len(faint.get_offsets()) <= (depths < 0).sum()


def test_labels_are_drawn_as_written_and_many_integers_as_numbers(rng):
    x = rng.random((40, 2))
    plot.space(x, ["$", "$$"] * 20).figure.canvas.draw()
    assert len(np.unique(colors(plot.space(x, np.arange(40) % 20)), axis=0)) == 20
    assert_allclose(colors(plot.space(x, np.arange(40))), colors(plot.space(x, np.arange(40) / 3)), atol=0.02)
