"""Charts of the numbers in results: couplings, distortions, bounds and progress."""

from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from mmspace._runtime.gpu.device import to_host
from mmspace._runtime.reading.checks import as_pair
from mmspace._runtime.types import Array
from mmspace.alignment.known import label_codes
from mmspace.alignment.result import PerPoint
from mmspace.clustering.barycenters.solve import Barycenters
from mmspace.gromov.bounds import MemoliBounds
from mmspace.gromov.measurements.isometry import Convergence
from mmspace.matching.result import Matching
from mmspace.plot.canvas import Canvas, new_axes
from mmspace.plot.colors import BLUE, as_classes, distinct_labels, literal, read_values
from mmspace.plot.results import Between, Correspondence, Estimator, learned
from mmspace.space import MetricMeasureSpace, SpaceLike

_MOST_BINS = 100
"""The most rows, or columns, in the picture of a coupling."""

_MOST_CLASSES = 40
"""The most rows, or columns, in a table between classes."""
_HEADROOM = 0.25
"""The margin that leaves room for a legend, as a share of the bars' range."""
_SHEPARD_SIZE = 150
"""The points whose pairs are drawn in a Shepard diagram."""


def _bins(keys: Array) -> Array:
    """The bin of each point, when the points are sorted by `keys` and cut into equal runs."""
    ranks = np.argsort(np.argsort(keys, kind="stable"))
    return ranks * min(len(keys), _MOST_BINS) // len(keys)


def _classes(labels: Any, X: MetricMeasureSpace) -> tuple[Array, list[str]]:
    """Each point's class, and the classes' names in order. Unknown labels make a last class."""
    values = as_classes(read_values(labels, X, "labels"))
    names = distinct_labels(values)
    if len(names) > _MOST_CLASSES:
        raise ValueError(f"labels may name up to {_MOST_CLASSES} classes a side; got {len(names)}.")
    codes = label_codes("labels", values, {label: k for k, label in enumerate(names)})
    unknown = ["unknown"] if (codes < 0).any() else []
    return np.where(codes < 0, len(names), codes), [*map(literal, names), *unknown]


def coupling(
    result: Between,
    X: SpaceLike | None = None,
    Y: SpaceLike | None = None,
    *,
    labels: tuple[PerPoint, PerPoint] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a coupling as a table, in which each row shows where its mass goes.

    Without `labels`, the columns follow the first axis of Y as it is drawn, and the rows follow their partners, in up
    to 100 bins. So every one-to-one plan is diagonal, and the picture shows how far mass is split, heaped or left out.

    Parameters
    ----------
    result : a result between two spaces, or array_like of int of shape (n,)
        An `Alignment`, `Matching`, `Coupling`, `GromovHausdorff`, `Monge`, `UBGM` or `Isometry`, a fitted
        `GMMDAligner`, or an index map.
    X, Y : MetricMeasureSpace, array_like, graph or mesh, optional
        The two spaces, for a result that does not keep them.
    labels : tuple of two array_like of shapes (n,) and (m,), optional
        A class for each point of X and of Y. The table is then between classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    overlay : Where the points land.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> r = mm.gromov_wasserstein([0, 1, 3], [0, 2, 3])
    >>> plot.coupling(r, labels=(["a", "a", "b"], ["b", "a", "a"])).images[0].get_array().data
    array([[1., 0.],
           [0., 1.]])
    """
    pair = Correspondence.of(result, X, Y)
    plan = pair.plan
    if labels is None:
        keys = Canvas(pair.Y).positions[:, 0]
        masses = plan.sum(axis=1)
        mean_keys = np.divide(plan.tocsr() @ keys, masses, out=np.full(len(masses), np.inf), where=masses > 0)
        rows, cols = _bins(mean_keys), _bins(keys)
    else:
        of_x, of_y = as_pair("labels", labels)
        rows, row_names = _classes(of_x, pair.X)
        cols, col_names = _classes(of_y, pair.Y)
    shape = rows.max() + 1, cols.max() + 1
    table = sparse.coo_array((plan.data, (rows[plan.row], cols[plan.col])), shape).toarray()
    totals = table.sum(axis=1, keepdims=True)
    ax = ax or new_axes([None])[0]
    image = ax.imshow(table / np.where(totals > 0, totals, 1), cmap="Blues", vmin=0, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="share of the row's mass")
    if labels is None:
        ax.set(
            xlabel="Y, along its first axis", ylabel="X, in the order of its partners", xticks=[], yticks=[]
        )
    else:
        ax.set_xticks(range(len(col_names)), col_names, rotation=45, ha="right", fontsize=8)
        ax.set_yticks(range(len(row_names)), row_names, fontsize=8)
        ax.set(xlabel="Y", ylabel="X")
    return ax


def distortion(
    result: Between, X: SpaceLike | None = None, Y: SpaceLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each distance in X against that between the partners in Y: a Shepard diagram.

    An isometry lies on the diagonal. The pairs are those among up to 150 points, drawn with a fixed seed. The
    parts of a graph are joined by long edges, as `connect=True` joins them.

    Parameters
    ----------
    result : a result between two spaces, or array_like of int of shape (n,)
        An `Alignment`, `Matching`, `Coupling`, `GromovHausdorff`, `Monge`, `UBGM` or `Isometry`, a fitted
        `GMMDAligner`, or an index map.
    X, Y : MetricMeasureSpace, array_like, graph or mesh, optional
        The two spaces, for a result that does not keep them.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    mmspace.check_isometry : The worst pair of all.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> X, Y = mm.datasets.circle(4), mm.datasets.circle(7)
    >>> plot.distortion(mm.gromov_hausdorff(X, Y), X, Y).get_xlabel()
    'distance in X'
    """
    pair = Correspondence.of(result, X, Y)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(pair.f >= 0))[:_SHEPARD_SIZE]
    upper = np.triu_indices(len(chosen), 1)
    before, after = (
        to_host(space.distances(points, points))[upper]
        for space, points in ((pair.X, chosen), (pair.Y, pair.f[chosen]))
    )
    ax = ax or new_axes([None])[0]
    is_crowded = len(chosen) > _SHEPARD_SIZE // 5
    ax.scatter(
        before, after, s=3 if is_crowded else 20, alpha=0.2 if is_crowded else 0.8, color=BLUE, linewidths=0
    )
    ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8, label="equal distances")
    ax.legend(loc="upper left", frameon=False, fontsize=7)
    ax.set(xlabel="distance in X", ylabel="distance between the partners in Y")
    return ax


def bounds(b: MemoliBounds, value: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw lower bounds as bars, beside a value that is attained.

    Parameters
    ----------
    b : MemoliBounds
        What `memoli_bounds` returned.
    value : float, optional
        An upper bound, such as the `value` of `gromov_wasserstein`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    distortion : What makes up the upper bound.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> X, Y = mm.datasets.circle(4), mm.datasets.circle(7)
    >>> ax = plot.bounds(mm.memoli_bounds(X, Y), mm.gromov_wasserstein(X, Y).value)
    """
    lower = asdict(b)
    ax = ax or new_axes([None])[0]
    ax.bar(list(lower), list(lower.values()), color=BLUE)
    ax.set(ylabel="lower bound")
    if value is not None:
        ax.axhline(value, color="crimson", label="attained")
        ax.margins(y=_HEADROOM)
        ax.legend(loc="upper right", frameon=False)
    return ax


def history(result: Matching | Barycenters | Estimator, ax: Axes | None = None) -> Axes:
    """Plot a solver's objective against its rounds.

    Parameters
    ----------
    result : Matching, GMMDAligner, UBGM with learned maps, or Barycenters
        What has a `history`. If a matching kept its start, the title says so.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    matching : The maps themselves.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> plot.history(mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)).get_title()
    'the start was kept'
    """
    solved = learned(result) or result
    if not hasattr(solved, "history"):
        raise ValueError(f"result must have a history, as a Matching does; got a {type(result).__name__}.")
    ax = ax or new_axes([None])[0]
    ax.plot(solved.history, marker=".")
    ax.set(xlabel="round", ylabel="objective")
    ax.locator_params(axis="x", integer=True)
    if getattr(solved, "is_trained", None) is False:
        ax.set_title("the start was kept")
    return ax


def convergence(c: Convergence, ax: Axes | None = None) -> Axes:
    """Plot how far each space of a sequence is from its limit, against its size.

    Parameters
    ----------
    c : Convergence
        What `check_convergence` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    See Also
    --------
    study : Any quantity against the size, with a fitted rate.

    Examples
    --------
    >>> import mmspace as mm
    >>> from mmspace import plot
    >>> spaces = [mm.datasets.circle(n) for n in (4, 8, 16)]
    >>> plot.convergence(mm.check_convergence(spaces, mm.datasets.circle(64))).get_yscale()
    'log'
    """
    ax = ax or new_axes([None])[0]
    ax.plot(c.sizes, c.epsilons, marker="o", label="epsilon of the isometry")
    ax.plot(c.sizes, c.measure_gaps, marker="s", label="measure gap")
    is_positive = min(c.epsilons.min(), c.measure_gaps.min()) > 0
    ax.set(xscale="log", yscale="log" if is_positive else "linear", xlabel="n")
    ax.set_xticks(c.sizes, map(str, c.sizes))
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax
