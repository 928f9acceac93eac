"""Drawing a space's points, in the plane or in 3-D."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from mmspace._runtime.device import to_host
from mmspace._runtime.types import Array
from mmspace.metrics.readers import Coordinates
from mmspace.space import MetricMeasureSpace, as_new_points


class Canvas:
    """Where a space's points are drawn: as they are in up to three dimensions, else on two principal axes."""

    def __init__(self, space: MetricMeasureSpace) -> None:
        self._table = None if isinstance(space.reader, Coordinates) else space.coordinates()
        self._space = space
        raw = space.operator.points if self._table is None else self._table
        self._axes = np.eye(raw.shape[1], max(raw.shape[1], 2))
        if raw.shape[1] > 3:
            self._axes = np.linalg.eigh(np.cov(raw.T, bias=True))[1][:, :-3:-1]
        self.positions = raw @ self._axes

    @property
    def projection(self) -> str | None:
        return "3d" if self.positions.shape[1] == 3 else None

    def place(self, points: Array) -> Array:
        """The positions of points of the space, new ones included."""
        if self._table is None:
            return to_host(points) @ self._axes
        return self.positions[
            self._space.operator.nearest(
                self._space.operator.indices, as_new_points("points", points, self._space)
            )[0]
        ]

    def rainbow(self) -> Array:
        """A colour for each point that varies smoothly, and differently in each direction."""
        spread = np.ptp(self.positions, axis=0)
        unit = (self.positions - self.positions.min(axis=0)) / np.where(spread > 0, spread, 1)
        third = unit[:, 2] if unit.shape[1] == 3 else 1 - unit[:, 0]
        return 0.05 + 0.9 * np.column_stack([unit[:, 0], unit[:, 1], third])


def new_axes(projections: Sequence[str | None]) -> list[Any]:
    figure = plt.figure(figsize=(3.2 * len(projections), 3.2), layout="constrained")
    return [figure.add_subplot(1, len(projections), k + 1, projection=p) for k, p in enumerate(projections)]


def scatter(ax: Any, positions: Array, **style: Any) -> Any:
    """Draw points to scale. On plane axes, a third coordinate is left out."""
    solid = ax.name == "3d"
    positions = np.pad(positions, ((0, 0), (0, 1)))[:, : 3 if solid else 2]
    defaults = {"s": np.clip(12_000 / max(len(positions), 1), 1, 36), "linewidths": 0} | (
        {"depthshade": False} if solid else {}
    )
    drawn = ax.scatter(*positions.T, **defaults | style)
    ax.set_aspect("equal", adjustable="box" if solid else "datalim")
    ax.tick_params(labelsize=7)
    ax.locator_params(nbins=4)
    return drawn
