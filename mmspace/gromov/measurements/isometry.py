"""How far a given map is from an isometry of measures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.numerics.rows import find_rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import TIE, Array
from mmspace.gromov.costs import mismatch
from mmspace.gromov.measurements.distortion import IndexMap
from mmspace.gromov.measurements.gap import measure_gap
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.points.measures import Masses
from mmspace.metrics.points.readers import Coordinates, Indices, Objects, SparseCoordinates
from mmspace.metrics.queries.sets import distances_to_set, finder_of, strips
from mmspace.space import MetricMeasureSpace, SpaceLike, as_index_map, as_new_points, as_space
from mmspace.transport.exact import Plan

_PROBES, _MOST_PASSES = 64, 64
"""The points that give a first guess at the best scale, and the most passes over all pairs that improve it."""


class _Extreme(NamedTuple):
    """A pair, its two distances in the operators' units, and by how much one exceeds the other."""

    excess: float
    i: int
    j: int
    source: float
    image: float


@kernel
def _extremes_in(A: Array, B: Array, scale: float) -> tuple[int, int]:
    """The positions of the largest and the least ``B - scale * A``."""
    high = low = 0.0
    stretched = shrunk = 0
    for k in range(len(A)):
        change = B[k] - scale * A[k]
        if change > high:
            high, stretched = change, k
        if change < low:
            low, shrunk = change, k
    return stretched, shrunk


def _extremes(
    X: MetricMeasureSpace, Y: MetricMeasureSpace, h: Array, scale: float
) -> tuple[_Extreme, _Extreme]:
    """The pairs most stretched and most shrunk."""
    x, y = X.operator, Y.operator

    def strip(rows: slice) -> list[_Extreme]:
        A = np.asarray(x.block(x.indices[rows], x.indices[rows.start :]), dtype=np.float64)
        B = np.asarray(y.block(h[rows], h[rows.start :]), dtype=np.float64)
        pairs = (divmod(k, A.shape[1]) for k in _extremes_in(A.ravel(), B.ravel(), scale))
        return [
            _Extreme(abs(B[i, j] - scale * A[i, j]), rows.start + i, rows.start + j, A[i, j], B[i, j])
            for i, j in pairs
        ]

    stretched, shrunk = zip(*parallel_map(strip, spans(len(X), strips(len(X), len(X)))))
    return max(stretched, key=lambda e: e.excess), max(shrunk, key=lambda e: e.excess)


def _best_scale(X: MetricMeasureSpace, Y: MetricMeasureSpace, h: Array) -> float:
    """The scale of least distortion. That is convex in it, so each pass adds two cutting planes."""
    few = np.unique(np.linspace(0, len(X) - 1, _PROBES).astype(np.int64))
    scale = (
        float(Y.operator.block(h[few], h[few]).max() / (X.operator.block(few, few).max() or np.inf)) or 1.0
    )
    cuts = np.empty((0, 2))
    for _ in range(_MOST_PASSES):
        found = _extremes(X, Y, h, scale)
        worst = max(e.excess for e in found)
        if worst <= np.abs(cuts @ [-scale, 1]).max(initial=0) * (1 + TIE):
            break
        cuts = np.vstack([cuts, [(e.source, e.image) for e in found]])
        # At the best scale, one pair's stretch is another's shrinkage.
        sums = (cuts[:, None] + cuts).reshape(-1, 2)
        options = np.append(sums[sums[:, 0] > 0, 1] / sums[sums[:, 0] > 0, 0], scale)
        scale = float(options[np.abs(cuts[:, 1] - options[:, None] * cuts[:, 0]).max(axis=1).argmin()])
    return scale


def natural_map(X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    """Each point of X as a point of Y: the nearest by coordinates, or else the one with its label or its contents."""
    x, y = X.reader, Y.reader
    if isinstance(x, Indices) and isinstance(y, Indices) and set(X.nodes) <= set(Y.nodes):
        return np.arange(len(X)) if X.nodes == Y.nodes else Y.locate(list(X.nodes))
    if isinstance(x, Masses) and isinstance(y, Masses) and x.ground is y.ground:
        return Y.operator.nearest(Y.operator.indices, X.operator.points)[0]
    if (
        isinstance(x, Coordinates | SparseCoordinates)
        and isinstance(y, Coordinates | SparseCoordinates)
        and x.dim == y.dim
    ):
        points, target = as_new_points("X", X, Y), Euclidean().fit(Y.operator.points)
        if isinstance(y, Coordinates) and np.array_equal(points, target.points):
            return np.arange(len(X))
        return finder_of(target, target.indices).nearest(points, 1)[1][:, 0]
    if (
        (isinstance(x, Objects) or type(x) is Masses)
        and type(x) is type(y)
        and (found := find_rows(Y.operator.points, X.operator.points)).min() >= 0
    ):
        return found
    raise ValueError(
        "h=None needs two spaces with the same coordinates, or one whose points are all in the other. Pass h, "
        "such as the f of gromov_hausdorff(X, Y)."
    )


@dataclass(frozen=True, eq=False)
class Isometry:
    """The exact defects of a map h: X -> Y, in the distances of Y.

    Attributes
    ----------
    h : ndarray of shape (n,)
        The map, as an index array.
    scale : float
        What the distances of X were multiplied by.
    distortion : float
        The largest ``|scale d(x, x') - d(h x, h x')|``.
    stretch, shrinkage : float
        The most that h lengthens a distance, and the most that it shortens one.
    worst_pair : tuple of two ints
        Two points of X that attain `distortion`.
    covering_radius : float
        The largest distance from a point of Y to the image.
    farthest : int
        The position of that point.

    See Also
    --------
    check_isometry : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.check_isometry([0, 1, 3], [0, 2, 3], h=[0, 1, 2])
    >>> r.stretch, r.shrinkage, r.covering_radius
    (1.0, 1.0, 0.0)
    """

    h: Array = field(repr=False)
    scale: float
    distortion: float
    stretch: float = field(repr=False)
    shrinkage: float = field(repr=False)
    worst_pair: tuple[int, int]
    covering_radius: float
    farthest: int
    _pushed: Array = field(repr=False)
    _X: MetricMeasureSpace = field(repr=False)
    _Y: MetricMeasureSpace = field(repr=False)
    _p: float = field(repr=False)

    @property
    def epsilon(self) -> float:
        """The larger of `distortion` and `covering_radius`."""
        return max(self.distortion, self.covering_radius)

    @cached_property
    def gh_upper(self) -> float:
        """``distortion / 2 + covering_radius``, an upper bound on the Gromov-Hausdorff distance.

        That rests on the triangle inequality in Y. Where this is not known, the bound is raised if need be to half the
        distortion of the correspondence that adds, to the graph of h, each other point of Y with its nearest.
        """
        x, y = self._X.operator, self._Y.operator
        bound = self.distortion / 2 + self.covering_radius
        images, sources = np.unique(self.h, return_index=True)
        if y.obeys_triangle or not len(missed := np.setdiff1d(y.indices, images)):
            return bound
        partners = sources[y.nearest(images)[0][missed]]
        added = Plan(partners, missed, np.ones(len(missed)))
        whole = Plan(np.append(x.indices, partners), np.append(self.h, missed), np.ones(len(x) + len(missed)))
        ratio = (x.unit / y.unit).number(self.scale)
        return max(
            bound,
            y.unit.number(mismatch(lambda i, k: ratio * x.block(i, k), y.block, added, whole, np.inf)) / 2,
        )

    def is_isometry(self, eps: float) -> bool:
        """Whether h is an eps-isometry: both defects are strictly below `eps`.

        Parameters
        ----------
        eps : float
            The tolerance, at least 0, in the distances of Y.

        Returns
        -------
        bool
            Whether `epsilon` is below `eps`. The measures play no part.
        """
        return self.epsilon < check_number("eps", eps, 0)

    @cached_property
    def _gap(self) -> tuple[float, bool]:
        return measure_gap(self._Y.operator, self._pushed, self._Y.weights, self._p)

    @property
    def measure_gap(self) -> float:
        """The Wasserstein distance from the pushed measure to that of Y. It is computed when first read."""
        return self._Y.operator.unit.number(self._gap[0])

    @property
    def is_exact(self) -> bool:
        """Whether `measure_gap` is exact. Past about 5000 points a side, it is an upper bound."""
        return self._gap[1]


def check_isometry(
    X: SpaceLike, Y: SpaceLike, h: IndexMap | None = None, *, rescale: bool = False, p: float = 1
) -> Isometry:
    """Measure the distortion ``max |d(x, x') - d(h x, h x')|``, the covering radius and the measure gap of a map.

    The first two take O(n) memory.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    h : array-like of shape (n,), or mapping, optional
        The index in Y of each point's image. By default it is the nearest point by coordinates, or the one
        with the same label in spaces that have none. A mapping goes from labels to labels.
    rescale : bool, default False
        Whether to multiply the distances of X by the scale of least distortion.
    p : float, default 1
        The exponent of the Wasserstein distance, at least 1.

    Returns
    -------
    Isometry
        The three defects, and the points that attain the first two.

    See Also
    --------
    check_convergence : The same for a sequence of spaces and its limit.
    distortion : The mean change of distances.
    gromov_hausdorff : A search for the best maps.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.check_isometry([0, 2], [-1, 0, 3, 4], h=[1, 2])
    >>> r.distortion, r.covering_radius, r.measure_gap, r.is_isometry(1.5)
    (1.0, 1.0, 0.5, True)
    """
    X, Y = as_space("X", X), as_space("Y", Y)
    p = check_number("p", p, 1)
    h = natural_map(X, Y) if h is None else as_index_map("h", h, X, Y)
    unit, ratio = Y.operator.unit, X.operator.unit / Y.operator.unit
    with serial_blas():
        scale = _best_scale(X, Y, h) if rescale else float(ratio)
        stretched, shrunk = _extremes(X, Y, h, scale)
        to_image = distances_to_set(Y.operator, Y.operator.indices, np.unique(h))
    worst = max(stretched, shrunk, key=lambda e: e.excess)
    return Isometry(
        h,
        (Unit() / ratio).number(scale) if rescale else 1.0,
        unit.number(worst.excess),
        unit.number(stretched.excess),
        unit.number(shrunk.excess),
        (worst.i, worst.j),
        unit.number(to_image.max()),
        int(to_image.argmax()),
        np.bincount(h, X.weights, len(Y)),
        X,
        Y,
        p,
    )


@dataclass(frozen=True, eq=False)
class Convergence:
    """How near each space of a sequence is to a limit, in the measured Gromov-Hausdorff sense.

    Attributes
    ----------
    sizes : ndarray of shape (k,)
        The number of points of each space.
    epsilons, measure_gaps : ndarray of shape (k,)
        Each map's `Isometry.epsilon` and `Isometry.measure_gap`. The sequence converges if both tend to 0.
    checks : list of Isometry
        Each space's `Isometry`.

    See Also
    --------
    check_convergence : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> c = mm.check_convergence([[0], [0, 4], [0, 1, 4]], limit=[0, 1, 4])
    >>> c.sizes, c.epsilons
    (array([1, 2, 3]), array([4., 1., 0.]))
    """

    sizes: Array
    epsilons: Array
    measure_gaps: Array
    checks: list[Isometry] = field(repr=False)

    def within(self, eps: float) -> Array:
        """For each space, whether its map is an eps-isometry with a measure gap below `eps`.

        Parameters
        ----------
        eps : float
            The tolerance, at least 0, in the distances of the limit.

        Returns
        -------
        ndarray of bool, shape (k,)
            Whether both `epsilons` and `measure_gaps` are strictly below `eps`.
        """
        return np.maximum(self.epsilons, self.measure_gaps) < check_number("eps", eps, 0)


def check_convergence(
    spaces: Iterable[SpaceLike],
    limit: SpaceLike,
    maps: Sequence[IndexMap | None] | None = None,
    *,
    rescale: bool = False,
    p: float = 1,
) -> Convergence:
    """`check_isometry` from each of `spaces` to `limit`, by the index arrays `maps` or by coordinates.

    Parameters
    ----------
    spaces : iterable of SpaceLike
        A sequence of k spaces.
    limit : SpaceLike
        The space that they should tend to.
    maps : sequence of k index maps, optional
        For each space, the index in `limit` of each point's image. By default, as for `h` in `check_isometry`.
    rescale : bool, default False
        Whether to multiply each space's distances by the scale of least distortion.
    p : float, default 1
        The exponent of the Wasserstein distance, at least 1.

    Returns
    -------
    Convergence
        The defects of each map.

    See Also
    --------
    check_isometry : One space and one map.
    mmspace.studies.convergence : The rate at which a quantity falls with the size of a sample.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued, "k-means with learned metrics", 2026.

    Examples
    --------
    >>> import mmspace as mm
    >>> grids = [mm.datasets.interval(n) for n in (3, 9, 27)]
    >>> mm.check_convergence(grids, mm.datasets.interval(81)).within(0.1)
    array([False,  True,  True])
    """
    spaces, limit = list(spaces), as_space("limit", limit)
    if maps is not None and len(maps) != len(spaces):
        raise ValueError(
            f"maps must hold one index array for each of the {len(spaces)} spaces; got {len(maps)}."
        )
    checks = [
        check_isometry(X, limit, None if maps is None else maps[k], rescale=rescale, p=p)
        for k, X in enumerate(spaces)
    ]
    return Convergence(
        np.array([len(c.h) for c in checks]),
        np.array([c.epsilon for c in checks]),
        np.array([c.measure_gap for c in checks]),
        checks,
    )
