"""Pictures of convergence studies."""

from typing import Any

from mmspace.plot.canvas import new_axes
from mmspace.studies.rates import Study


def study(s: Study, ax: Any = None, label: str = "mean") -> Any:
    """Plot the means and their band against the size, with the fitted rate in the legend."""
    ax = ax or new_axes([None])[0]
    (line,) = ax.plot(
        s.sizes, s.means, marker="o", label=label if s.rate is None else f"{label}, $n^{{{s.rate:.2f}}}$"
    )
    positive = s.means.min() > 0
    ax.fill_between(
        s.sizes,
        s.low.clip(s.means / 4) if positive else s.low,
        s.high,
        color=line.get_color(),
        alpha=0.2,
        linewidth=0,
    )
    ax.set(xscale="log", yscale="log" if positive else "linear", xlabel="n")
    ax.set_xticks(s.sizes, map(str, s.sizes))
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax
