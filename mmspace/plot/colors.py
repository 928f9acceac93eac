"""Colours for points: by position, by numbers or by labels, with a key."""

import contextlib
import numbers
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from mmspace._runtime.reading.inputs import plain
from mmspace._runtime.types import Array
from mmspace.alignment.known import label_codes
from mmspace.space import MetricMeasureSpace, in_order

GREY = np.array([0.78, 0.78, 0.78])
"""For a point whose value is unknown, or that has no partner."""

BLUE = np.array([0.3, 0.52, 0.75])
_NAVY, _OLIVE = (0.1, 0.1, 0.4), (0.3, 0.36, 0.1)

_MOST_IN_KEY = 20
"""The most labels that get a legend, and the most whole numbers that are taken for classes."""
_TAILS = 1, 99
"""The percentiles of position between which colours vary, so that outliers do not take the whole range."""


def rainbow(positions: Array) -> Array:
    """A colour for each point that varies smoothly, and differently in each direction."""
    low, high = np.percentile(positions, _TAILS, axis=0)
    unit = ((positions - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    third = unit[:, 2] if unit.shape[1] == 3 else 1 - unit[:, 0]
    return 0.08 + 0.84 * np.column_stack([unit[:, 0], unit[:, 1], third])


def of_codes(codes: Array, count: int) -> Array:
    """A colour for each of `count` classes, and grey for -1. Past 20 classes, colours repeat."""
    pairs = np.array(matplotlib.colormaps["tab20"](np.arange(20)))[:, :3].reshape(10, 2, 3)
    # The strong shades come first, and the greys are left for the unknown.
    strong, pale = np.delete(pairs, 7, axis=0).transpose(1, 0, 2)
    palette = np.resize(np.vstack([strong, pale, _NAVY, _OLIVE]), (count, 3))
    return np.vstack([palette, GREY])[codes]


def read_values(values: Any, X: MetricMeasureSpace, name: str = "color") -> Array:
    """A user's values in the order of X: floats, rows of red, green and blue, or labels as objects."""
    values = in_order(name, plain(values), X)
    if isinstance(values, list | tuple) and not isinstance(values[0], list | np.ndarray):
        has_floats = any(isinstance(v, float | np.floating) and not np.isnan(v) for v in values)
        if has_floats and all(v is None or isinstance(v, numbers.Real) for v in values):
            return np.array(values, dtype=float)
        return np.fromiter(values, dtype=object)
    array = np.asarray(values)
    if array.shape[1:] == (3,) and array.dtype.kind == "f" and ((array >= 0) & (array <= 1)).all():
        return array
    if array.size != len(X):
        raise ValueError(
            f"{name} must hold one number or label a point, or red, green and blue in [0, 1]; got shape {array.shape}."
        )
    is_category = getattr(getattr(values, "dtype", None), "name", "") == "category"
    array = array.reshape(-1)
    return array.astype(float if array.dtype.kind == "f" and not is_category else object)


def as_classes(values: Array) -> Array:
    """Floats that take only a few whole values are class numbers, as a file of numbers often holds them."""
    if values.dtype.kind != "f" or values.ndim != 1:
        return values
    known = np.unique(values[~np.isnan(values)])
    if not (0 < len(known) <= _MOST_IN_KEY and (known == known.round()).all() and np.isfinite(known).all()):
        return values
    return np.array([None if np.isnan(value) else int(value) for value in values], dtype=object)


def _are_counts(values: Array) -> bool:
    """Whether the labels are whole numbers, and too many for a legend."""
    labels = distinct_labels(values)
    return len(labels) > _MOST_IN_KEY and all(isinstance(label, numbers.Integral) for label in labels)


def literal(label: Any) -> str:
    """A label as text that Matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def distinct_labels(values: Array) -> list[Any]:
    """The known labels, sorted. Those of mixed types keep the order in which they came."""
    seen: dict[Any, int] = {}
    label_codes("color", values, seen)
    with contextlib.suppress(TypeError):
        return sorted(seen)
    return list(seen)


class Palette:
    """One scale for the values of several panels. `colors` has an array of red, green and blue for each."""

    def __init__(self, *panels: Array, title: str = "", limits: tuple[float, float] | None = None) -> None:
        self._title = title
        self._scale: ScalarMappable | None = None
        self._labels: list[Any] = []
        classes = tuple(map(as_classes, panels))
        if not limits and all(values.dtype == object for values in classes):
            panels = classes
            if _are_counts(np.concatenate(classes)):
                panels = tuple(
                    np.where(label_codes("color", v, {}) < 0, np.nan, v).astype(float) for v in classes
                )
        if len({(values.ndim, values.dtype.kind) for values in panels}) > 1:
            raise ValueError(
                "color must be of one kind on both sides: floats, labels, or red, green and blue."
            )
        if panels[0].ndim == 2:
            self.colors = list(panels)
        elif panels[0].dtype.kind == "f":
            self.colors = self._of_numbers(panels, limits)
        else:
            self.colors = self._of_labels(panels)

    def _of_numbers(self, panels: tuple[Array, ...], limits: tuple[float, float] | None) -> list[Array]:
        known = np.concatenate([values[np.isfinite(values)] for values in panels])
        limits = limits or ((known.min(), known.max()) if len(known) else (0, 1))
        self._scale = scale = ScalarMappable(Normalize(*limits), "viridis")
        return [np.where(np.isfinite(v)[:, None], scale.to_rgba(v)[:, :3], GREY) for v in panels]

    def _of_labels(self, panels: tuple[Array, ...]) -> list[Array]:
        self._labels = distinct_labels(np.concatenate(panels))
        numbered = {label: k for k, label in enumerate(self._labels)}
        return [of_codes(label_codes("color", values, numbered), len(numbered)) for values in panels]

    def add_key(self, ax: Axes) -> None:
        """A colour bar for numbers, or a legend for a few labels."""
        count = len(self._labels)
        if self._scale:
            ax.figure.colorbar(self._scale, ax=ax, label=self._title, shrink=0.8).ax.tick_params(labelsize=7)
        elif 0 < count <= _MOST_IN_KEY:
            dots = [Line2D([], [], marker="o", ls="", color=c) for c in of_codes(np.arange(count), count)]
            names = [literal(label) for label in self._labels]
            ax.legend(dots, names, fontsize=7, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
