"""Pictures of cells, centres and their stability."""

from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment
from mmspace.clustering.barycenters.solve import Barycenters
from mmspace.clustering.stability import Stability, StabilityAt
from mmspace.plot.canvas import Canvas, axes_for, dot_area, new_axes
from mmspace.plot.colors import GREY, Palette, of_codes
from mmspace.plot.results import Estimator, space_of, unwrapped
from mmspace.space import SpaceLike, as_some_points

_CENTRE: dict[str, Any] = {"marker": "*", "c": "white", "edgecolors": "black", "linewidths": 1}
_RIVAL: dict[str, Any] = {"marker": "x", "s": 30, "c": "crimson", "linewidths": 1}

_STAR_INK, _STAR_AREAS = 1600, (12, 160)
"""The area that the stars share, and the least and most that one takes, in square points."""

_HEAVIEST_DOT = 120
"""The area of the heaviest atom of a barycentre."""


class HasCenters(Protocol):
    """A result with a set of centres, or a list of such sets."""

    @property
    def centers(self) -> Any: ...


def _mark_centers(ax: Any, canvas: Canvas, centers: Array, others: list[Array]) -> None:
    canvas.mark(ax, canvas.positions[centers], s=np.clip(_STAR_INK / len(centers), *_STAR_AREAS), **_CENTRE)
    if others:
        canvas.mark(ax, canvas.positions[np.concatenate(others)], **_RIVAL)


def cells(c: HasCenters | Estimator, ax: Axes | None = None, *, X: SpaceLike | None = None) -> Axes:
    """Draw the points in the colours of their cells, and the centres as stars. Outliers are grey.

    Parameters
    ----------
    c : a result with centres, or FrechetKMeans
        A `Clustering`, `Voronoi`, `Net`, `Covering` or `Quantization`. Of the sets in `Minimisers` or a
        `KMeansComparison`, the first is drawn, with the others' centres as crosses.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    X : MetricMeasureSpace, array_like, graph or mesh, optional
        The space, for a result that does not keep it.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    confidence : How firmly each point holds to its cell.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> x = mm.datasets.heart(200, 0)
    >>> ax = plot.cells(mm.kmeans(x, 3, rng=0))
    >>> ax = plot.cells(mm.delta_net(x, 0.5), X=x)
    """
    result = unwrapped(c, "clustering_")
    if not hasattr(result, "centers"):
        raise ValueError(f"c must be a result with centers, such as a Clustering; got a {type(c).__name__}.")
    space = space_of("X", result, X)
    first, *others = result.centers if isinstance(result.centers, list) else [result.centers]
    centers = as_some_points("centers", first, space)
    labels = result.labels if hasattr(result, "labels") else space.operator.nearest(centers)[0]
    if len(labels) != len(space):
        raise ValueError(f"X has {len(space)} points, but the result has labels for {len(labels)}.")
    canvas = Canvas(space)
    ax = ax or new_axes([canvas.projection])[0]
    canvas.draw(ax, of_codes(labels, len(centers)))
    _mark_centers(ax, canvas, centers, others)
    return ax


def confidence(s: StabilityAt | Alignment, ax: Axes | None = None) -> Axes:
    """Shade each point by its confidence. For a clustering, stars are the centres, and crosses the rivals'.

    Parameters
    ----------
    s : Stability, StabilityAt or Alignment
        The result. Of an alignment, X is drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    stability : The choice of the number of clusters.
    rivals : The other alignments that fit.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> ax = plot.confidence(mm.stability(mm.datasets.heart(100, 0), 2, rng=0))
    """
    if not isinstance(s, StabilityAt | Alignment):
        raise ValueError(f"s must be a Stability or an Alignment; got a {type(s).__name__}.")
    canvas = Canvas(s.X if isinstance(s, Alignment) else s.clustering.X)
    palette = Palette(s.confidence, title="confidence", limits=(0, 1))
    ax = ax or new_axes([canvas.projection])[0]
    canvas.draw(ax, palette.colors[0])
    palette.add_key(ax)
    if isinstance(s, StabilityAt):
        _mark_centers(ax, canvas, s.clustering.centers, s.rivals)
    return ax


def stability(s: Stability, ax: Axes | None = None) -> Axes:
    """Plot the instability against the number of clusters, with the suggested one starred.

    Parameters
    ----------
    s : Stability
        What `mmspace.stability` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    confidence : The suggested clustering, point by point.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> plot.stability(mm.stability(mm.datasets.heart(100, 0), [2, 3], rng=0)).get_ylabel()
    'instability'
    """
    ax = ax or new_axes([None])[0]
    ax.plot(list(s.by_k), [level.instability for level in s.by_k.values()], marker="o")
    ax.scatter(s.n_clusters, s.instability, s=_STAR_AREAS[1], zorder=3, **_CENTRE)
    ax.set(xlabel="clusters", ylabel="instability", xticks=list(s.by_k))
    return ax


def barycenters(b: Barycenters, axes: list[Axes] | None = None) -> list[Axes]:
    """Draw each barycentre over the ground space, with dots whose areas are its masses.

    Parameters
    ----------
    b : Barycenters
        What `wasserstein_kmeans` returned.
    axes : sequence of matplotlib.axes.Axes, optional
        One for each barycentre. By default, a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    space : Draws the measures themselves, as ``plot.space(b.X, color=b.labels)``.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> X = mm.MetricMeasureSpace.from_samples([[0, 1], [1, 2], [8, 9]])
    >>> sorted(ax.get_title() for ax in plot.barycenters(mm.wasserstein_kmeans(X, 2, rng=0)))
    ['cluster 0 (size ...)', 'cluster 1 (size ...)']
    """
    metric: Any = b.X.metric
    canvas = Canvas(metric.ground)
    count = len(b.barycenters)
    panels = axes_for(axes, [canvas.projection] * count, "the barycentres")
    for k, (ax, masses, color) in enumerate(zip(panels, b.barycenters, of_codes(np.arange(count), count))):
        held = masses > 0
        areas = _HEAVIEST_DOT * masses[held] / b.barycenters.max()
        canvas.draw(ax, GREY, s=dot_area(len(masses)) / 2)
        canvas.mark(ax, canvas.positions[held], s=areas, color=color, linewidths=0)
        ax.set_title(f"cluster {k} (size {np.sum(b.labels == k)})")
    return panels
