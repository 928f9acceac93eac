"""Pictures of learned maps."""

from collections.abc import Sequence
from typing import Any

from mmspace._runtime.device import to_host
from mmspace.matching.result import Matching
from mmspace.plot.canvas import Canvas, new_axes, scatter


def matching(m: Matching, axes: Sequence[Any] | None = None) -> Sequence[Any]:
    """Draw X, f(X), Y and g(Y) on four axes. A point and its image share a colour."""
    x, y = Canvas(m.X), Canvas(m.Y)
    if axes is None:
        axes = new_axes([x.projection, y.projection, y.projection, x.projection])
    if len(axes) != 4:
        raise ValueError(f"axes must be four Matplotlib axes, for X, f(X), Y and g(Y); got {len(axes)}.")
    x_colours = x.rainbow()
    y_colours = x_colours[to_host(m.inverse().match())]
    panels = [
        ("X", x.positions, x_colours),
        ("f(X)", y.place(m.f()), x_colours),
        ("Y", y.positions, y_colours),
        ("g(Y)", x.place(m.g()), y_colours),
    ]
    for ax, (title, positions, colours) in zip(axes, panels):
        scatter(ax, positions, c=colours)
        ax.set_title(title)
    return axes
