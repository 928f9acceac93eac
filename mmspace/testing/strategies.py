"""Strategies. Numbers are drawn as small whole ones, so that examples shrink to something that can be read."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.reading.checks import check_choice, check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.points.readers import Indices
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space
from mmspace.testing.blueprint import Blueprint, symmetric

Space = MetricMeasureSpace

KINDS = "euclidean", "tied", "graph", "tree", "ultrametric"
seeds = st.integers(0, 999)

_GRID_STEPS = 1, 1 / 8, 1 / 32, 1 / 1024
_TURNS = (1, 0), (4 / 5, 3 / 5), (5 / 13, 12 / 13), (21 / 29, 20 / 29)
"""Cosines and sines of angles, from Pythagorean triples."""


def _lists(elements: st.SearchStrategy[Any], size: int) -> st.SearchStrategy[list[Any]]:
    return st.lists(elements, min_size=size, max_size=size)


def _sizes(min_size: int, max_size: int) -> st.SearchStrategy[int]:
    """Larger sizes are likelier, since few laws can fail on one or two points.

    Callers draw the numbers for `max_size` points and use the first. Then a size shrinks with the rest unchanged.
    """
    check_integer("max_size", max_size, check_integer("min_size", min_size))
    return st.integers(0, (max_size - min_size + 1) ** 2 - 1).map(lambda k: min_size + math.isqrt(k))


def _built(draw: st.DrawFn, blueprint: Blueprint) -> Space:
    """Through `builds`, so that hypothesis prints a call that can be pasted."""
    data, weights = st.just(blueprint.data.tolist()), st.just(blueprint.weights.tolist())
    if blueprint.is_euclidean:
        return draw(st.builds(Space, data, st.just("euclidean"), weights))
    return draw(st.builds(Space.from_matrix, data, weights))


def _closed(D: Array, join: Callable[[Array, Array], Array]) -> Array:
    """The Floyd-Warshall algorithm, in which `join` makes a path's length from those of its two parts."""
    for k in range(len(D)):
        D = np.minimum(D, join(D[:, k, None], D[k]))
    return D


def _matrix(draw: st.DrawFn, kind: str, n: int) -> Array:
    pairs = n * (n - 1) // 2
    if kind == "tied":  # Any choice of these obeys the triangle inequality.
        return symmetric(n, np.array(draw(_lists(st.integers(1, 2), pairs))))
    if kind == "tree":
        D = np.where(np.eye(n), 0, np.inf)
        for i in range(1, n):
            parent = draw(st.integers(0, i - 1))
            D[i, parent] = D[parent, i] = draw(st.integers(1, 9))
        return _closed(D, np.add)
    edges = symmetric(n, np.array(draw(_lists(st.integers(1, 12), pairs))))
    return _closed(edges, np.add if kind == "graph" else np.maximum)


@st.composite
def point_sets(draw: st.DrawFn, min_size: int = 1, max_size: int = 5, dim: int | None = None) -> Array:
    """Arrays of distinct points on a grid of step 1 to 1/1024. Often the last lies midway between two others.

    Parameters
    ----------
    min_size, max_size : int
        Bounds on the number of points. Larger sets are likelier.
    dim : int, optional
        The number of columns; 1 to 3 by default.

    Returns
    -------
    strategy of ndarray of shape (n, dim)
        It draws arrays with one point a row.

    See Also
    --------
    spaces : Whole spaces.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import point_sets
    >>> find(point_sets(dim=2), lambda points: len(points) > 2).shape
    (3, 2)
    """
    columns = draw(st.integers(1, 3)) if dim is None else check_integer("dim", dim)
    n = draw(_sizes(min_size, max_size))
    reach = max(max_size, 12)
    sites = st.tuples(*[st.integers(-reach, reach)] * columns)
    points = np.array(
        draw(st.lists(sites, min_size=max_size, max_size=max_size, unique=True))[:n], dtype=np.float64
    )
    if draw(st.booleans()) and len(points) > 2:
        midpoint = points[:2].mean(axis=0)
        if not (points == midpoint).all(axis=1).any():
            points[-1] = midpoint
    return points * draw(st.sampled_from(_GRID_STEPS))


@st.composite
def spaces(
    draw: st.DrawFn,
    kind: str | None = None,
    *,
    min_size: int = 1,
    max_size: int = 5,
    weighted: bool | None = None,
) -> Space:
    """Small spaces of distinct points with positive masses.

    Parameters
    ----------
    kind : str, optional
        ``"euclidean"``, ``"tied"`` (all distances 1 or 2), ``"graph"``, ``"tree"`` or ``"ultrametric"``. By default
        it is any of them, and Euclidean a third of the time.
    min_size, max_size : int
        Bounds on the number of points. Larger spaces are likelier.
    weighted : bool, optional
        Whether masses may differ; either by default.

    Returns
    -------
    strategy of MetricMeasureSpace
        It draws spaces of `min_size` to `max_size` points.

    See Also
    --------
    isometric_copies, perturbations, measures, maps : Strategies that start from a space.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import spaces
    >>> find(spaces("tree"), lambda X: len(X) == 2).diameter()
    1.0
    """
    kind = draw(st.sampled_from(("euclidean", *KINDS))) if kind is None else check_choice("kind", kind, KINDS)
    if kind == "euclidean":
        data = draw(point_sets(min_size, max_size))
    else:
        n = draw(_sizes(min_size, max_size))
        data = _matrix(draw, kind, max_size)[:n, :n]
    weights = np.ones(len(data), dtype=np.int64)
    if draw(st.booleans()) if weighted is None else weighted:
        weights = np.array(draw(_lists(st.integers(1, 5), max_size))[: len(data)])
    return _built(draw, Blueprint(data, weights, kind == "euclidean"))


@st.composite
def measures(draw: st.DrawFn, space: Space | int, *, full_support: bool = False) -> Array:
    """Probability vectors: Diracs, measures on two atoms, and dense ones.

    Parameters
    ----------
    space : MetricMeasureSpace or int
        The space, or its number of points.
    full_support : bool
        Whether every mass must be positive.

    Returns
    -------
    strategy of ndarray of shape (n,)
        It draws masses that sum to 1.

    See Also
    --------
    spaces : Spaces to put them on.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import measures
    >>> find(measures(3), lambda u: u[2] == 1)
    array([0., 0., 1.])
    """
    n = len(space) if isinstance(space, Space) else check_integer("space", space)
    n_atoms = None if full_support else draw(st.sampled_from([1, 2, None, None]))
    if n_atoms is None:
        masses = np.array(draw(_lists(st.integers(int(full_support), 6), n)))
        if not masses.any():
            masses[0] = 1
    else:
        atoms = draw(_lists(st.integers(0, n - 1), n_atoms))
        masses = np.bincount(atoms, draw(_lists(st.integers(1, 6), n_atoms)), n)
    return masses / masses.sum()


def maps(X: SpaceLike, Y: SpaceLike) -> st.SearchStrategy[Array]:
    """Index maps from X to Y.

    Parameters
    ----------
    X, Y : MetricMeasureSpace or array-like
        The source, of n points, and the target.

    Returns
    -------
    strategy of int ndarray of shape (n,)
        It draws the position in Y of each point's image.

    See Also
    --------
    mmspace.check_isometry : The defects of such a map.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import maps
    >>> find(maps([0, 1], [5, 6, 7]), lambda h: h[1] == 2)
    array([0, 2])
    """
    return _lists(st.integers(0, len(as_space("Y", Y)) - 1), len(as_space("X", X))).map(np.array)


def _moved_rigidly(draw: st.DrawFn, points: Array) -> Array:
    dim = points.shape[1]
    moved = points[:, draw(st.permutations(range(dim)))] * draw(_lists(st.sampled_from([1, -1]), dim))
    for plane in itertools.pairwise(range(dim)):
        cosine, sine = draw(st.sampled_from(_TURNS))
        moved[:, plane] = moved[:, plane] @ [[cosine, sine], [-sine, cosine]]
    # A shift of the points' own size costs them no digits.
    size = 2.0 ** np.frexp(np.abs(points).max())[1]
    return moved + size * np.array(draw(_lists(st.integers(-2, 2), dim)))


def copy_in_order(draw: st.DrawFn, space: Space, order: Array) -> Space:
    """An isometric copy whose point i is the space's point ``order[i]``."""
    copy = Blueprint.of(space).take(order)
    if copy.is_euclidean:
        return _built(draw, copy._replace(data=_moved_rigidly(draw, copy.data)))
    return _built(draw, copy) if isinstance(space.reader, Indices) else space.subspace(order)


@st.composite
def isometric_copies(draw: st.DrawFn, space: SpaceLike) -> Space:
    """The space with its points shuffled. A Euclidean one is also rotated, reflected and shifted, up to rounding.

    Parameters
    ----------
    space : MetricMeasureSpace or array-like
        The space to copy.

    Returns
    -------
    strategy of MetricMeasureSpace
        It draws copies, with the masses that their points had.

    See Also
    --------
    perturbations : Spaces that are only near.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import isometric_copies
    >>> slanted = find(isometric_copies([[0, 0], [5, 0]]), lambda Y: (Y.points[0] != Y.points[1]).all())
    >>> round(slanted.diameter(), 9)
    5.0
    """
    X = as_space("space", space)
    return copy_in_order(draw, X, np.array(draw(st.permutations(range(len(X))))))


@st.composite
def perturbations(draw: st.DrawFn, space: SpaceLike, eps: float) -> Space:
    """Spaces with the same masses, in which each distance is within `eps` of what it was.

    Parameters
    ----------
    space : MetricMeasureSpace or array-like
        The space to perturb. A Euclidean one stays Euclidean.
    eps : float
        The most that a distance changes.

    Returns
    -------
    strategy of MetricMeasureSpace
        It draws spaces whose points are in the order of the given one's.

    See Also
    --------
    isometric_copies : The same space in disguise.

    Examples
    --------
    >>> from hypothesis import find
    >>> from mmspace.testing import perturbations
    >>> 1 < find(perturbations([0, 1], 0.25), lambda Y: Y.diameter() > 1).diameter() <= 1.25
    True
    """
    blueprint = Blueprint.of(as_space("space", space))
    return _built(draw, blueprint.shaken(check_number("eps", eps), draw(seeds)))
