"""Pictures of cells, centres and their stability."""

from typing import Any

import matplotlib
import numpy as np

from mmspace.clustering.solve import Clustering
from mmspace.clustering.stability import Stability
from mmspace.plot.canvas import Canvas, new_axes, scatter

_CENTRE = {"marker": "*", "s": 160, "c": "white", "edgecolors": "black", "linewidths": 1, "zorder": 3}


def cells(c: Clustering, ax: Any = None) -> Any:
    """Draw the points in the colours of their cells, and the centres as stars."""
    canvas = Canvas(c.X)
    ax = ax or new_axes([canvas.projection])[0]
    ax.computed_zorder = False  # In 3-D, this keeps the stars in front.
    palette = matplotlib.colormaps["tab10" if len(c.centers) <= 10 else "tab20"]
    scatter(ax, canvas.positions, c=palette(c.labels % palette.N))
    scatter(ax, canvas.positions[c.centers], **_CENTRE)
    return ax


def confidence(s: Stability, ax: Any = None) -> Any:
    """Shade each point by its confidence. Stars are the centres, and crosses those of the rivals."""
    canvas = Canvas(s.clustering.X)
    ax = ax or new_axes([canvas.projection])[0]
    ax.figure.colorbar(
        scatter(ax, canvas.positions, c=s.confidence, vmin=0, vmax=1), ax=ax, label="confidence"
    )
    scatter(ax, canvas.positions[s.clustering.centers], **_CENTRE)
    if s.rivals:
        scatter(ax, canvas.positions[np.concatenate(s.rivals)], marker="x", s=30, c="crimson", linewidths=1)
    return ax


def stability(s: Stability, ax: Any = None) -> Any:
    """Plot the instability against the number of clusters, with the suggested one starred."""
    ax = ax or new_axes([None])[0]
    ax.plot(list(s.by_k), [level.instability for level in s.by_k.values()], marker="o")
    ax.scatter(s.n_clusters, s.instability, **_CENTRE)
    ax.set(xlabel="clusters", ylabel="instability", xticks=list(s.by_k))
    return ax
