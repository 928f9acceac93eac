"""Pictures of one space."""

import numpy as np
from matplotlib.axes import Axes

from mmspace.alignment.result import PerPoint
from mmspace.plot.canvas import Canvas, new_axes, on_axes
from mmspace.plot.colors import BLUE, GREY, Palette, read_values
from mmspace.space import Geodesic, SpaceLike, as_space


def space(X: SpaceLike, color: PerPoint | None = None, ax: Axes | None = None) -> Axes:
    """Draw a mesh as a shaded surface, a graph with its edges, and any other space as dots.

    Points in more than three dimensions are projected on their principal axes, and a space without coordinates is laid
    out by its distances. The axes' labels say so, with the share of the variance that each shows. A mesh is
    seen from its broad side with z up; for y, call ``view_init(vertical_axis="y")`` on the axes.

    Parameters
    ----------
    X : MetricMeasureSpace, array_like of shape (n, d), graph or mesh
        The space.
    color : array_like of shape (n,) or (n, 3), or mapping, optional
        Numbers get a colour bar, unless they are up to 20 whole ones. Anything else is a label, and gets a legend.
        Rows of three floats are red, green and blue. None and NaN are grey.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    alignment : Two spaces, coloured alike.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> import networkx as nx
    >>> G = nx.karate_club_graph()
    >>> plot.space(G, color=dict(G.nodes(data="club"))).get_xlabel()
    'layout by path lengths'
    """
    X = as_space("X", X, connect=True)
    canvas = Canvas(X)
    palette = None if color is None else Palette(read_values(color, X))
    ax = ax or new_axes([canvas.projection])[0]
    canvas.draw(ax, palette.colors[0] if palette else BLUE)
    if palette:
        palette.add_key(ax)
    return ax


def geodesic(path: Geodesic, X: SpaceLike, ax: Axes | None = None) -> Axes:
    """Draw a shortest path over its space.

    Parameters
    ----------
    path : Geodesic
        What ``X.geodesic(i, j)`` returned.
    X : MetricMeasureSpace
        The space.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    space : The space alone.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> X = mm.MetricMeasureSpace(mm.datasets.heart(200, 0), mm.Fermat())
    >>> ax = plot.geodesic(X.geodesic(0, 1), X)
    """
    canvas = Canvas(as_space("X", X, connect=True))
    ax = ax or new_axes([canvas.projection])[0]
    steps = canvas.positions[path.indices] if np.all(path.indices >= 0) else canvas.place(path.points)
    canvas.draw(ax, GREY)
    canvas.mark(ax, steps[[0, -1]], s=30, c="crimson")
    ax.plot(*on_axes(ax, steps).T, color="crimson", zorder=3)
    return ax
