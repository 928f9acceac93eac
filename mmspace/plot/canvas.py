"""Drawing a space, in the plane or in 3-D."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from mmspace._runtime.gpu.device import to_host
from mmspace._runtime.types import Array
from mmspace.plot.layout import best_turn, layout_of
from mmspace.plot.surfaces import Camera, draw_surface
from mmspace.space import MetricMeasureSpace, as_new_points

_PANEL = 3.2
"""The side of a new panel, in inches."""

_INK, _DOT_AREAS = 12_000, (1, 36)
"""The area that the dots of one panel share, and the least and most that one takes, in square points."""

_EDGE_INK, _EDGE_OPACITIES = 25, (0.04, 0.6)
"""An edge's opacity is this over the root of their number, within these limits."""

_HIDDEN_OPACITY = 0.15

_RASTER_FROM = 5000
"""So many marks are saved as pixels even in a vector format."""


class Canvas:
    """Draws one space: a mesh as a surface, a graph with its edges, and anything else as dots."""

    def __init__(self, space: MetricMeasureSpace) -> None:
        self._space = space
        self.layout = layout_of(space)
        self.positions = self.layout.positions
        self.camera = Camera.facing(self.positions) if self.is_mesh and self.projection else None

    @property
    def is_mesh(self) -> bool:
        return bool(len(self.layout.triangles))

    @property
    def projection(self) -> str | None:
        return "3d" if self.positions.shape[1] == 3 else None

    def follow(self, other: Canvas, f: Array) -> None:
        """Show a mesh or a graph from the side that `other` is seen from, given an index map to that one."""
        own, partners = self.positions[f >= 0], other.positions[f[f >= 0]]
        if not len(own):
            return
        if self.camera and other.camera:
            self.camera = other.camera.carried(own, partners)
        elif len(self.layout.edges) and not other.projection:
            self.positions = self.positions @ best_turn(own, partners, may_reflect=True)

    def place(self, points: Array) -> Array:
        """The positions of points of the space, new ones included."""
        if self.layout.frame is not None:
            return to_host(points) @ self.layout.frame
        operator = self._space.operator
        new = as_new_points("points", points, self._space)
        return self.positions[operator.nearest(operator.indices, new)[0]]

    def draw(self, ax: Any, colors: Array, positions: Array | None = None, **style: Any) -> None:
        """Draw the space with a row of red, green and blue for each point, at its own `positions` or at others."""
        positions = self.positions if positions is None else positions
        colors = np.broadcast_to(colors, (len(positions), 3))
        if self.is_mesh:
            draw_surface(ax, positions, self.layout.triangles, colors, self.camera)
        else:
            draw_edges(ax, positions, self.layout.edges)
            scatter(ax, positions, c=colors, **style)
        self.name_axes(ax)

    def name_axes(self, ax: Any) -> None:
        """Say what the axes are, unless they are all of the user's own coordinates."""
        if self.layout.names:
            ax.set_xlabel(self.layout.names[0], fontsize=8)
            ax.set_ylabel(self.layout.names[1], fontsize=8)
            ax.set(xticks=[], yticks=[])
        elif self.projection and ax.name != "3d":
            ax.set_xlabel("projected on the first two coordinates", fontsize=8)

    def mark(self, ax: Any, positions: Array, **style: Any) -> None:
        """Draw a few points in front of the space, and leave the view as it is. Those behind a mesh are faint."""
        ax.computed_zorder = False
        if self.camera and ax.name == "3d":
            hidden = self.camera.hides(positions, self.positions, self.layout.triangles)
            for kept, opacity in (hidden, _HIDDEN_OPACITY), (~hidden, 1):
                own = style | {"s": np.broadcast_to(style["s"], len(kept))[kept], "alpha": opacity}
                ax.scatter(*positions[kept].T, depthshade=False, zorder=3, **own)
        elif self.is_mesh and ax.name == "3d":
            ax.scatter(*on_axes(ax, positions).T, depthshade=False, zorder=3, **style)
        else:
            scatter(ax, positions, zorder=3, **style)


def new_axes(projections: Sequence[str | None]) -> list[Any]:
    figure = plt.figure(figsize=(_PANEL * len(projections) + 0.6, _PANEL), layout="constrained")
    return [figure.add_subplot(1, len(projections), k + 1, projection=p) for k, p in enumerate(projections)]


def axes_for(axes: Any, projections: Sequence[str | None], panels: str) -> list[Any]:
    """The user's axes, if they are as many as the `panels`, or else new ones."""
    if axes is None:
        return new_axes(projections)
    given = list(np.ravel(axes))
    if len(given) != len(projections):
        raise ValueError(f"axes must be {len(projections)} Matplotlib axes, for {panels}; got {len(given)}.")
    return given


def on_axes(ax: Any, positions: Array) -> Array:
    """As many coordinates as the axes have: a third is left out, or is 0."""
    return np.pad(positions, ((0, 0), (0, 1)))[:, : 3 if ax.name == "3d" else 2]


def dot_area(count: int) -> float:
    return float(np.clip(_INK / max(count, 1), *_DOT_AREAS))


def draw_edges(ax: Any, positions: Array, edges: Array, color: Any = "0.3") -> None:
    if not len(edges):
        return
    opacity = np.clip(_EDGE_INK / len(edges) ** 0.5, *_EDGE_OPACITIES)
    style = {"colors": color, "linewidths": 0.5, "alpha": opacity, "rasterized": len(edges) >= _RASTER_FROM}
    kind: Any = Line3DCollection if ax.name == "3d" else LineCollection
    ax.add_collection(kind(on_axes(ax, positions)[edges], zorder=0, **style), autolim=False)


def scatter(ax: Any, positions: Array, **style: Any) -> Any:
    """Draw points to scale."""
    solid = ax.name == "3d"
    defaults = {"s": dot_area(len(positions)), "linewidths": 0, "rasterized": len(positions) >= _RASTER_FROM}
    if solid:
        defaults["depthshade"] = False
    drawn = ax.scatter(*on_axes(ax, positions).T, **defaults | style)
    ax.set_aspect("equal", adjustable="box" if solid else "datalim")
    ax.tick_params(labelsize=7)
    if len(ax.get_xticks()):  # Axes that a layout has named have none.
        ax.locator_params(nbins=4)
    return drawn
