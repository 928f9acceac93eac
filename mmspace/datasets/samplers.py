"""Random samples of curves and surfaces."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_number, check_rng
from mmspace._runtime.types import Array, Seed


class SwissRoll(NamedTuple):
    """Points on the roll, and the same points on the unrolled sheet, whose distances are the geodesic ones.

    Attributes
    ----------
    points : ndarray of shape (n, 3)
        On the roll.
    flat : ndarray of shape (n, 2)
        Arc length along the spiral, and height.

    See Also
    --------
    swiss_roll : It returns one.

    Examples
    --------
    >>> from mmspace import datasets
    >>> points, flat = datasets.swiss_roll(10, rng=0)
    >>> points.shape, flat.shape
    ((10, 3), (10, 2))
    """

    points: Array
    flat: Array


def _spiral_length(t: Array) -> Array:
    return (t * np.sqrt(1 + t**2) + np.arcsinh(t)) / 2


def swiss_roll(n: int, rng: Seed = None, *, height: float = 21.0, noise: float = 0.0) -> SwissRoll:
    """`n` points, uniform by area, of ``(t cos t, h, t sin t)`` for t from 1.5 pi to 4.5 pi.

    Parameters
    ----------
    n : int
        The number of points.
    rng : int, Generator or None
        The seed.
    height : float
        The length of the roll's axis.
    noise : float
        The standard deviation of a Gaussian added to each coordinate of `points`.

    Returns
    -------
    SwissRoll
        The named tuple ``(points, flat)``: on the roll, and on the unrolled sheet.

    See Also
    --------
    mmspace.Isomap : It recovers the sheet's distances.

    Examples
    --------
    >>> from mmspace import datasets
    >>> [part.shape for part in datasets.swiss_roll(10, rng=0)]
    [(10, 3), (10, 2)]
    """
    generator = check_rng(rng)
    turns = np.linspace(1.5 * np.pi, 4.5 * np.pi, 256)
    arcs = _spiral_length(turns)
    flat = generator.uniform(
        0, [arcs[-1] - arcs[0], check_number("height", height)], (check_integer("n", n), 2)
    )
    t = np.interp(flat[:, 0] + arcs[0], arcs, turns)
    for _ in range(2):  # Newton's method on the arc length.
        t -= (_spiral_length(t) - arcs[0] - flat[:, 0]) / np.sqrt(1 + t**2)
    points = np.column_stack([t * np.cos(t), flat[:, 1], t * np.sin(t)])
    return SwissRoll(points + generator.normal(0, check_number("noise", noise, 0), points.shape), flat)


def nonuniform_circle(n: int, rng: Seed = None, *, amplitude: float = 0.6, n_modes: int = 1) -> Array:
    """`n` points of the unit circle with density proportional to ``1 + amplitude * cos(n_modes * angle)``.

    Parameters
    ----------
    n : int
        The number of points.
    rng : int, Generator or None
        The seed.
    amplitude : float
        From 0, which is uniform, to 1.
    n_modes : int
        The number of peaks.

    Returns
    -------
    ndarray of shape (n, 2)
        The cosine and the sine of each point's angle.

    See Also
    --------
    circle : A weighted grid, to stand for the population.

    Examples
    --------
    >>> from mmspace import datasets
    >>> float(datasets.nonuniform_circle(10_000, rng=0)[:, 0].mean().round(1))
    0.3
    """
    if check_number("amplitude", amplitude, 0) > 1:
        raise ValueError(f"amplitude must be at most 1, or the density would be negative; got {amplitude!r}.")
    generator = check_rng(rng)
    modes = check_integer("n_modes", n_modes)
    angles = generator.uniform(0, 2 * np.pi, check_integer("n", n))
    # Half a period on, the density's excess is its shortfall here. So a rejected point moves there.
    angles += np.pi / modes * (generator.random(n) > 1 + amplitude * np.cos(modes * angles))
    return np.column_stack([np.cos(angles), np.sin(angles)])


def uniform_sphere(n: int, rng: Seed = None, *, dim: int = 2) -> Array:
    """`n` uniform points of the unit sphere of dimension `dim`, in one dimension more.

    Parameters
    ----------
    n : int
        The number of points.
    rng : int, Generator or None
        The seed.
    dim : int
        1 for the circle, 2 for the usual sphere.

    Returns
    -------
    ndarray of shape (n, dim + 1)
        One unit vector a row.

    See Also
    --------
    sphere : Evenly spread points.

    Examples
    --------
    >>> from mmspace import datasets
    >>> (datasets.uniform_sphere(2, rng=0) ** 2).sum(axis=1)
    array([1., 1.])
    """
    points = check_rng(rng).normal(size=(check_integer("n", n), check_integer("dim", dim) + 1))
    return points / np.linalg.norm(points, axis=1, keepdims=True)
