"""Strategies. Numbers are drawn as small whole ones, so that examples shrink to something that can be read."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.checks import check_choice, check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.precomputed import looks_like_distances
from mmspace.metrics.sets import ambient_of
from mmspace.space import MetricMeasureSpace, as_space

Space = MetricMeasureSpace


def _lists(elements: st.SearchStrategy[Any], size: int) -> st.SearchStrategy[list[Any]]:
    return st.lists(elements, min_size=size, max_size=size)


def _built(draw: st.DrawFn, maker: Callable[..., Space], data: Array, weights: Any) -> Space:
    """Through `builds`, so that hypothesis prints the call."""
    named = {"metric": st.just("euclidean")} if maker is Space and looks_like_distances(data) else {}
    return draw(st.builds(maker, st.just(data.tolist()), weights=st.just(weights), **named))


def _between(n: int, values: Sequence[float]) -> Array:
    D = np.zeros((n, n))
    D[np.tril_indices(n, -1)] = values
    return D + D.T


def _closed(D: Array, join: Callable[[Array, Array], Array]) -> Array:
    for k in range(len(D)):
        D = np.minimum(D, join(D[:, k, None], D[k]))
    return D


@st.composite
def _matrices(draw: st.DrawFn, kind: str, n: int) -> Array:
    pairs = n * (n - 1) // 2
    if kind == "tied":  # Any choice of these obeys the triangle inequality.
        return _between(n, draw(_lists(st.integers(1, 2), pairs)))
    if kind == "tree":
        D = np.where(np.eye(n), 0, np.inf)
        for i in range(1, n):
            parent = draw(st.integers(0, i - 1))
            D[i, parent] = D[parent, i] = draw(st.integers(1, 9))
        return _closed(D, np.add)
    return _closed(
        _between(n, draw(_lists(st.integers(1, 12), pairs))), np.add if kind == "graph" else np.maximum
    )


@st.composite
def point_sets(draw: st.DrawFn, min_size: int = 1, max_size: int = 5, dim: int | None = None) -> Array:
    """(n, dim) arrays of distinct points, on a grid of step 1, 1/8 or 1/1024. By default `dim` is 1 to 3."""
    columns = draw(st.integers(1, 3)) if dim is None else check_integer("dim", dim)
    coordinates = st.integers(-max(max_size, 12), max(max_size, 12))
    rows = draw(
        st.lists(st.tuples(*[coordinates] * columns), min_size=min_size, max_size=max_size, unique=True)
    )
    return np.array(rows) / draw(st.sampled_from([1, 8, 1024]))


KINDS = "euclidean", "tied", "graph", "tree", "ultrametric"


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
    kind
        ``"euclidean"``, ``"tied"`` (all distances 1 or 2), ``"graph"``, ``"tree"`` or ``"ultrametric"``;
        any by default.
    weighted
        Whether masses may differ; either by default.
    """
    check_integer("max_size", max_size, check_integer("min_size", min_size))
    kind = draw(st.sampled_from(KINDS)) if kind is None else check_choice("kind", kind, KINDS)
    data = draw(
        point_sets(min_size, max_size)
        if kind == "euclidean"
        else _matrices(kind, draw(st.integers(min_size, max_size)))
    )
    weights = (
        draw(_lists(st.integers(1, 5), len(data)))
        if (draw(st.booleans()) if weighted is None else weighted)
        else None
    )
    return _built(draw, Space if kind == "euclidean" else Space.from_matrix, data, weights)


@st.composite
def measures(draw: st.DrawFn, space: Space | int, *, full_support: bool = False) -> Array:
    """Probability vectors on a space, or on that many points."""
    n = len(space) if isinstance(space, Space) else check_integer("space", space)
    masses = np.array(draw(_lists(st.integers(int(full_support), 6), n)))
    masses[0] += not masses.any()
    return masses / masses.sum()


def maps(X: Space, Y: Space) -> st.SearchStrategy[Array]:
    """Index maps from X to Y."""
    return _lists(st.integers(0, len(as_space("Y", Y)) - 1), len(as_space("X", X))).map(np.array)


def is_plain_euclidean(space: Space) -> bool:
    ambient = ambient_of(space.operator)
    return isinstance(space.metric, Euclidean) and ambient is not None and ambient.factor == 1


@st.composite
def isometric_copies(draw: st.DrawFn, space: Space) -> Space:
    """The space with its points shuffled. A Euclidean one is also turned, reflected and moved, with no rounding."""
    order = draw(st.permutations(range(len(as_space("space", space)))))
    weights = space.weights[order].tolist()
    if not is_plain_euclidean(space):
        return _built(draw, Space.from_matrix, space.distances(order, order), weights)
    dim = space.points.shape[1]
    turned = space.points[np.ix_(order, draw(st.permutations(range(dim))))] * draw(
        _lists(st.sampled_from([1, -1]), dim)
    )
    moved = turned + np.array(draw(_lists(st.integers(-4, 4), dim)))
    return _built(
        draw, Space, moved if np.array_equal(moved - moved[0], turned - turned[0]) else turned, weights
    )


def perturbed(
    space: Space, eps: float, noise: Array, *, weights: bool = False
) -> tuple[Callable[..., Space], Array, Any]:
    """How to build a near space, from an (n, n + d) array of numbers between -1 and 1."""
    n = len(space)
    masses = space.weights * (1 + weights * min(eps, 0.5) * noise[:, :n].diagonal())
    if is_plain_euclidean(space):
        return Space, space.points + eps / 2 * noise[:, n:] / space.points.shape[1] ** 0.5, masses.tolist()
    # Additions between eps / 2 and eps form a metric themselves.
    return (
        Space.from_matrix,
        space.distances() + _between(n, eps * (3 + noise[np.tril_indices(n, -1)]) / 4),
        masses.tolist(),
    )


def noises(space: Space) -> st.SearchStrategy[Array]:
    shape = len(space), len(space) + (space.points.shape[1] if is_plain_euclidean(space) else 0)
    return _lists(st.integers(-2, 2), shape[0] * shape[1]).map(lambda values: np.reshape(values, shape) / 2)


@st.composite
def perturbations(draw: st.DrawFn, space: Space, eps: float) -> Space:
    """Spaces on the same points and masses, in which each distance is within `eps` of what it was."""
    return _built(draw, *perturbed(space, check_number("eps", eps), draw(noises(as_space("space", space)))))
