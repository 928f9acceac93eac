"""Pictures of convergence studies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mmspace._runtime.reading.checks import warn
from mmspace.plot.canvas import new_axes
from mmspace.studies.rates import Study

_CUT = 1 / 4
"""On a logarithmic axis, a band that reaches 0 is drawn down to this share of its mean."""
_GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 1}


def study(s: Study, ax: Axes | None = None, label: str = "mean", *, slope: float | None = None) -> Axes:
    """Plot the means and their band against the size, with the fitted rate in the legend.

    The axes are logarithmic if every mean is positive. Where the band then reaches 0, it is cut at a triangle, with a
    warning. Means that the rate leaves out are hollow, and a positive floor is a dotted line.

    Parameters
    ----------
    s : Study
        The result of `studies.convergence`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.
    label : str
        The name of the quantity.
    slope : float, optional
        A power of the size to draw for reference, as a dashed line.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    mmspace.studies.convergence : It runs the study.

    Examples
    --------
    >>> from mmspace import plot, studies
    >>> s = studies.convergence(lambda n, rng: 1 / n, [1, 10, 100])
    >>> plot.study(s, slope=-1).get_legend_handles_labels()[1]
    ['mean, rate -1.00', 'slope -1']
    """
    ax = ax or new_axes([None])[0]
    (line,) = ax.plot(
        s.sizes, s.means, marker="o", label=label if s.rate is None else f"{label}, rate {s.rate:.2f}"
    )
    colour = line.get_color()
    is_logarithmic = s.means.min() > 0
    is_cut = is_logarithmic & (s.low <= 0)
    is_left_out = s.means <= s.floor
    low = np.where(is_cut, _CUT * s.means, s.low)
    ax.fill_between(s.sizes, low, s.high, color=colour, alpha=0.2, linewidth=0)
    if is_cut.any():
        ax.scatter(s.sizes[is_cut], low[is_cut], marker="v", color=colour, label="band cut: it reaches 0")
        warn(
            f"The band reaches 0 at the sizes {s.sizes[is_cut].tolist()}, and is cut there, since the axis is "
            "logarithmic. More repeats would narrow it."
        )
    if s.rate is not None and is_left_out.any():
        ax.scatter(
            s.sizes[is_left_out],
            s.means[is_left_out],
            c="white",
            edgecolors=colour,
            zorder=3,
            label="not fitted",
        )
    if s.floor:
        is_named = "floor" in ax.get_legend_handles_labels()[1]
        ax.axhline(s.floor, linestyle=":", label=None if is_named else "floor", **_GUIDE)
    if slope is not None:
        reference = 1.1 * s.high[0] * (s.sizes / s.sizes[0]) ** slope
        ax.plot(s.sizes, reference, linestyle="--", label=f"slope {slope:.3g}", **_GUIDE)
    ax.set(xscale="log", yscale="log" if is_logarithmic else "linear", xlabel="n")
    ax.set_xticks(s.sizes, [str(size) for size in s.sizes])
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax
