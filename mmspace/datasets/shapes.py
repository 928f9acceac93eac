"""Samplers of plane and solid shapes, and random similarities to move them by."""

from collections.abc import Callable

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_rng
from mmspace._runtime.types import Array, Seed

_FEWEST_TRIALS = 4096
"""Rejection sampling draws at least this many points a round."""
_MOST_EMPTY_ROUNDS = 200
"""It gives up if so many rounds find no point at all."""


def uniform_on(
    inside: Callable[[Array], Array],
    low: Array | list[float],
    high: Array | list[float],
    n: int,
    rng: Seed = None,
) -> Array:
    """`n` uniform points of the part of the box from `low` to `high` where ``inside(points)`` is true.

    Parameters
    ----------
    inside : callable
        From an (m, d) array to m booleans.
    low, high : array-like of shape (d,)
        Opposite corners of the box.
    n : int
        The number of points.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    ndarray of shape (n, d)
        One point a row.

    See Also
    --------
    heart : One such shape.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.uniform_on(lambda p: (p**2).sum(axis=1) < 1, [-1, -1], [1, 1], 100, rng=0).shape
    (100, 2)
    """
    check_integer("n", n)
    generator = check_rng(rng)
    pieces: list[Array] = []
    found = 0
    while found < n:
        if not found and len(pieces) == _MOST_EMPTY_ROUNDS:
            raise ValueError(f"inside was false all over the box from {low} to {high}; give a tighter box.")
        trial = generator.uniform(low, high, (max(n, _FEWEST_TRIALS), len(low)))
        pieces.append(trial[inside(trial)])
        found += len(pieces[-1])
    return np.concatenate(pieces)[:n]


def heart(n: int, rng: Seed = None) -> Array:
    """`n` uniform points of the filled heart ``(x**2 + y**2 - 1)**3 <= x**2 y**3``, which has one mirror.

    Parameters
    ----------
    n : int
        The number of points.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    ndarray of shape (n, 2)
        One point a row.

    See Also
    --------
    uniform_on : Any other shape.

    Examples
    --------
    >>> from mmspace import datasets
    >>> datasets.heart(100, rng=0).shape
    (100, 2)
    """

    def inside(points: Array) -> Array:
        x, y = points.T
        return (x**2 + y**2 - 1) ** 3 <= x**2 * y**3

    return uniform_on(inside, [-1.2, -1.0], [1.2, 1.3], n, rng)


def random_isometry(n_in: int, n_out: int | None = None, rng: Seed = None) -> Array:
    """A uniformly random (n_in, n_out) matrix Q for which ``x @ Q`` keeps distances. It may reflect.

    Parameters
    ----------
    n_in, n_out : int
        The dimensions from and to. The second is at least the first, and by default the same.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    ndarray of shape (n_in, n_out)
        The matrix Q, whose rows are orthonormal.

    See Also
    --------
    mmspace.testing.isometric_copies : Copies of a whole space.

    Examples
    --------
    >>> from mmspace import datasets
    >>> (datasets.random_isometry(2, 5, rng=0) ** 2).sum(axis=1)
    array([1., 1.])
    """
    n_out = check_integer("n_out", n_in if n_out is None else n_out, check_integer("n_in", n_in))
    q, r = np.linalg.qr(check_rng(rng).normal(size=(n_out, n_in)))
    return (q * np.sign(r.diagonal())).T
