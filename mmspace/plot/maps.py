"""Pictures of correspondences and maps between two spaces."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from mmspace._runtime.reading.checks import check_choice
from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment, PerPoint
from mmspace.matching.result import Matching
from mmspace.plot.canvas import Canvas, axes_for, dot_area, draw_edges, new_axes, scatter
from mmspace.plot.colors import BLUE, GREY, Palette, rainbow, read_values
from mmspace.plot.results import Between, Correspondence, Estimator, learned
from mmspace.space import SpaceLike

type Color = PerPoint | tuple[PerPoint, PerPoint] | Literal["confidence"] | None

_PALE = 0.55
"""How far the colours of what lies beneath are mixed with white."""

_MOST_RIVALS = 4


def _colors(pair: Correspondence, color: Any) -> tuple[Array, Array, Palette]:
    """The colours of X and of Y, and their scale."""
    if isinstance(color, str):
        check_choice("color, unless it has an entry for each point,", color, ["confidence"])
        palette = Palette(pair.confidence, title="confidence", limits=(0, 1))
        return palette.colors[0], np.tile(GREY, (len(pair.Y), 1)), palette
    is_pair = isinstance(color, tuple) and len(color) == 2
    if is_pair and hasattr(color[0], "__len__") and not isinstance(color[0], str):
        palette = Palette(read_values(color[0], pair.X), read_values(color[1], pair.Y))
        return palette.colors[0], palette.colors[1], palette
    palette = Palette(rainbow(Canvas(pair.Y).positions) if color is None else read_values(color, pair.Y))
    of_y = palette.colors[0]
    return np.vstack([of_y, GREY])[pair.f], of_y, palette


def alignment(
    result: Between,
    X: SpaceLike | None = None,
    Y: SpaceLike | None = None,
    *,
    color: Color = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw X beside Y, with each point of X in the colour of its partner. Points without one are grey.

    Two meshes are seen from corresponding sides.

    Parameters
    ----------
    result : a result between two spaces, or array_like of int of shape (n,)
        An `Alignment`, `Matching`, `Coupling`, `GromovHausdorff`, `Monge`, `UBGM` or `Isometry`, a fitted
        `GMMDAligner`, or an index map.
    X, Y : MetricMeasureSpace, array_like, graph or mesh, optional
        The two spaces, for a result that does not keep them.
    color : array_like of shape (m,), mapping, a tuple of two, or "confidence", optional
        Values on Y, as `space` takes them, which are carried to X; by default, the positions in Y. A tuple gives each
        space its own, and ``"confidence"`` shades X by that.
    axes : two matplotlib.axes.Axes, optional
        Where to draw X and Y. By default, a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    overlay : Both spaces in one panel.
    rivals : The other alignments that fit.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> a = mm.align(mm.datasets.heart(200, 0), mm.datasets.heart(200, 1))
    >>> [ax.get_title() for ax in plot.alignment(a, color="confidence")]
    ['X', 'Y']
    """
    pair = Correspondence.of(result, X, Y)
    of_x, of_y, palette = _colors(pair, color)
    x, y = Canvas(pair.X), Canvas(pair.Y)
    x.follow(y, pair.f)
    panels = axes_for(axes, [x.projection, y.projection], "X and Y")
    for ax, canvas, colors, title in zip(panels, (x, y), (of_x, of_y), "XY"):
        canvas.draw(ax, colors)
        ax.set_title(title)
    palette.add_key(panels[-1])
    return panels


def rivals(
    result: Alignment | Matching | Estimator,
    *,
    color: PerPoint | None = None,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw Y, and then X in the colours of Y under an alignment and under each of its first four rivals.

    Parameters
    ----------
    result : Alignment, Matching or GMMDAligner
        The alignment, or what started from it.
    color : array_like of shape (m,), or mapping, optional
        Values on Y, as `space` takes them; by default, the positions in Y.
    axes : sequence of matplotlib.axes.Axes, optional
        One for Y, one for the alignment and one for each rival that is drawn. By default, a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    alignment : One of them alone.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> a = mm.align(mm.datasets.heart(1000, 1), mm.datasets.heart(1000, 2))
    >>> [ax.get_title() for ax in plot.rivals(a)[:3]]
    ['Y', 'X, best', 'X, rival 1']
    """
    maps = learned(result)
    best = maps.alignment if maps else result
    if not isinstance(best, Alignment):
        raise ValueError(f"result must be an Alignment, or a Matching that started from one; got {result!r}.")
    shown = [best, *best.rivals[:_MOST_RIVALS]]
    _, of_y, palette = _colors(Correspondence.of(best, None, None), color)
    x, y = Canvas(best.X), Canvas(best.Y)
    x.follow(y, best.f)
    panels = axes_for(axes, [y.projection, *[x.projection] * len(shown)], "Y, the alignment and its rivals")
    y.draw(panels[0], of_y)
    panels[0].set_title("Y")
    for rank, (ax, one) in enumerate(zip(panels[1:], shown)):
        x.draw(ax, np.vstack([of_y, GREY])[one.f])
        ax.set_title(f"X, rival {rank}" if rank else "X, best")
    palette.add_key(panels[-1])
    return panels


def _images(pair: Correspondence, y: Canvas) -> Array:
    """Where the points of X land among the positions of Y. A point without a partner gets NaN."""
    if isinstance(pair.result, Matching) and y.layout.frame is not None:
        return y.place(pair.result.f())
    if hasattr(pair.result, "f") or not hasattr(pair.result, "plan"):
        return np.where(pair.f[:, None] >= 0, y.positions[pair.f], np.nan)
    masses = pair.plan.sum(axis=1)
    return pair.plan.tocsr() @ y.positions / np.where(masses > 0, masses, np.nan)[:, None]


def overlay(
    result: Between,
    X: SpaceLike | None = None,
    Y: SpaceLike | None = None,
    *,
    color: Color = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw f(X) as small dots over a pale Y. The edges of a graph X go with its nodes.

    Under a coupling, a point is drawn at the mean of its partners.

    Parameters
    ----------
    result : a result between two spaces, or array_like of int of shape (n,)
        An `Alignment`, `Matching`, `Coupling`, `GromovHausdorff`, `Monge`, `UBGM` or `Isometry`, a fitted
        `GMMDAligner`, or an index map.
    X, Y : MetricMeasureSpace, array_like, graph or mesh, optional
        The two spaces, for a result that does not keep them.
    color : array_like of shape (m,), mapping, a tuple of two, or "confidence", optional
        As in `alignment`. A tuple of the two spaces' own labels shows which points land on their own kind. By
        default f(X) is blue and Y grey.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    alignment, matching : The spaces side by side.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> m = mm.gmmd(mm.datasets.heart(200, 0), mm.datasets.heart(200, 1), max_iter=0)
    >>> plot.overlay(m).get_title()
    'f(X) over Y'
    """
    pair = Correspondence.of(result, X, Y)
    if color is None:
        of_x, of_y, palette = np.tile(BLUE, (len(pair.X), 1)), GREY, None
    else:
        of_x, of_y, palette = _colors(pair, color)
        of_y = of_y + _PALE * (1 - of_y)
    y = Canvas(pair.Y)
    images = _images(pair, y)
    landed = ~np.isnan(images[:, 0])
    ax = ax or new_axes([y.projection])[0]
    y.draw(ax, of_y, s=2 * dot_area(len(pair.Y)))
    edges = Canvas(pair.X).layout.edges
    draw_edges(ax, images, edges[landed[edges].all(axis=1)], [BLUE])
    y.mark(ax, images[landed], c=of_x[landed], s=dot_area(len(pair.X)) / 2, linewidths=0)
    ax.set_title("f(X) over Y")
    if palette:
        palette.add_key(ax)
    return ax


def matching(
    m: Matching | Estimator, axes: Sequence[Axes] | None = None, *, color: Color = None
) -> list[Axes]:
    """Draw X, f(X), Y and g(Y). A point and its image share a colour.

    Parameters
    ----------
    m : Matching, GMMDAligner, or UBGM with learned maps
        The maps.
    axes : four matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    color : array_like of shape (m,), mapping, a tuple of two, or "confidence", optional
        As in `alignment`.

    Returns
    -------
    list of matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    overlay : One panel for f(X) and Y.
    history : How training went.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> m = mm.gmmd(mm.datasets.heart(200, 0), mm.datasets.heart(200, 1), max_iter=0)
    >>> [ax.get_title() for ax in plot.matching(m)]
    ['X', 'f(X)', 'Y', 'g(Y)']
    """
    maps = learned(m)
    if maps is None:
        raise ValueError(f"m must hold learned maps; got a {type(m).__name__}. Draw it with plot.alignment.")
    forward, backward = (Correspondence.of(way, None, None) for way in (maps, maps.inverse()))
    of_x, of_y, palette = _colors(forward, color)
    x, y = Canvas(maps.X), Canvas(maps.Y)
    x.follow(y, forward.f)
    panels = axes_for(axes, [x.projection, y.projection, y.projection, x.projection], "X, f(X), Y and g(Y)")
    x.draw(panels[0], of_x)
    _draw_images(panels[1], y, _images(forward, y), of_x)
    y.draw(panels[2], of_y)
    _draw_images(panels[3], x, _images(backward, x), of_y)
    for ax, title in zip(panels, ("X", "f(X)", "Y", "g(Y)")):
        ax.set_title(title)
    palette.add_key(panels[-1])
    return panels


def _draw_images(ax: Any, target: Canvas, images: Array, colors: Array) -> None:
    """Dots, seen as the target is, and in a frame that holds it too."""
    if ax.name != "3d":
        ax.update_datalim(target.positions[:, :2])
    scatter(ax, images, c=colors)
    target.name_axes(ax)
    if target.camera and ax.name == "3d":
        target.camera.aim(ax, target.positions)
