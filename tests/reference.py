"""The plain NumPy formulas that the library is tested against."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

SCALES = [1e-4, 1e-3, 0.01, 0.05, 0.25, 1, 4, 20, 100, 1000]


def median(points):
    return np.median(pdist(points))


def gaussian(h):
    return lambda x, y: np.exp(-cdist(x, y, "sqeuclidean") / (2 * h**2))


def laplace(h):
    return lambda x, y: np.exp(-cdist(x, y) / h)


def multiscale(h):
    return lambda x, y: np.mean([np.exp(-cdist(x, y, "sqeuclidean") / (c * h**2)) for c in SCALES], axis=0)


def polynomial(x, y):
    return (1 + x @ y.T / x.shape[1]) ** 2


def induced(k):
    return lambda x, y: np.sqrt(np.maximum(np.diag(k(x, x))[:, None] + np.diag(k(y, y)) - 2 * k(x, y), 0))


def mmd(k, x, a, y, b):
    return np.sqrt(a @ k(x, x) @ a + b @ k(y, y) @ b - 2 * a @ k(x, y) @ b)


def gmmd_terms(dx, dy, kx, ky, x, a, y, b, fx, gy):
    """Delta_X, Delta_Y, Delta_XY, MMD_X and MMD_Y."""
    return np.array(
        [
            a @ (abs(dx(x, x) - dy(fx, fx)) * (1 - np.eye(len(a)))) @ a,
            b @ (abs(dx(gy, gy) - dy(y, y)) * (1 - np.eye(len(b)))) @ b,
            a @ abs(dx(x, gy) - dy(fx, y)) @ b,
            mmd(kx, x, a, gy, b),
            mmd(ky, fx, a, y, b),
        ]
    )


def cycle(n):
    """The path lengths of the n-cycle."""
    steps = abs(np.arange(n)[:, None] - np.arange(n))
    return np.minimum(steps, n - steps)


def path_lengths(W):
    """Floyd and Warshall's method. A missing edge is infinite."""
    D = np.array(W, dtype=float)
    np.fill_diagonal(D, 0)
    for k in range(len(D)):
        np.minimum(D, D[:, k, None] + D[k], out=D)
    return D


def neighbour_lengths(D, k):
    """The k-nearest-neighbour graph of distinct points, with ties."""
    near = np.sort(D, axis=1)[:, k, None] * (1 + 1e-12) >= D
    return np.where(near | near.T, D, np.inf)


def diffusion(eta, t, count, walk=False):
    """The coordinates of the first `count` eigenvectors."""
    degrees = eta.sum(axis=1)
    values, vectors = np.linalg.eigh(eta / np.sqrt(np.outer(degrees, degrees)))
    scale = np.sqrt(degrees.sum() / degrees)[:, None] if walk else np.sqrt(len(eta))
    return (scale * vectors * abs(values) ** t)[:, ::-1][:, :count]
