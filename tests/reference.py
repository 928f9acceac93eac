"""The plain NumPy formulas that the library is tested against."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.special import kl_div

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


def all_maps(n, m):
    return np.array(list(itertools.product(range(m), repeat=n)))


def pushed(maps, a, m):
    return np.eye(m)[maps].transpose(0, 2, 1) @ a


def p_mean(gaps, a, b, p):
    return gaps.max(axis=(-2, -1)) if p == np.inf else (a @ gaps**p @ b) ** (1 / p)


def own_distortions(A, a, B, F, p):
    return p_mean(abs(A - B[F[:, :, None], F[:, None]]), a, a, p)


def cross_distortions(A, a, B, b, F, G, p):
    """One row an f, one column a g."""
    return p_mean(abs(A[:, G].transpose(1, 0, 2) - B[F][:, None]), a, b, p)


def gromov_hausdorff(A, B):
    F, G = all_maps(len(A), len(B)), all_maps(len(B), len(A))
    own = np.maximum.outer(own_distortions(A, None, B, F, np.inf), own_distortions(B, None, A, G, np.inf))
    return np.maximum(own, cross_distortions(A, None, B, None, F, G, np.inf)).min() / 2


def preserving(a, b):
    F = all_maps(len(a), len(b))
    return F[np.isclose(pushed(F, a, len(b)), b).all(axis=1)]


def pair_objective(A, a, B, b, F, G, p):
    own = np.add.outer(own_distortions(A, a, B, F, p), own_distortions(B, b, A, G, p))
    return own + cross_distortions(A, a, B, b, F, G, p)


def gw_loss(A, B, T, p):
    return np.einsum("ij,kl,ikjl", T, T, abs(A[:, :, None, None] - B) ** p)


def gw_minimum(A, a, B, b, p):
    """The least loss among the stationary points of every face of the couplings."""
    n, m = len(a), len(b)
    Q = (abs(A[:, None, :, None] - B[None, :, None, :]) ** p).reshape(n * m, -1)
    sums, best = np.vstack([np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))]), np.inf
    for face in all_maps(n * m, 2)[1:].astype(bool):
        system = np.block([[Q[face][:, face], sums[:, face].T], [sums[:, face], np.zeros((n + m, n + m))]])
        t = np.linalg.lstsq(system, np.r_[np.zeros(face.sum()), a, b])[0][: face.sum()]
        if t.min() > -1e-12 and np.allclose(sums[:, face] @ t, np.r_[a, b], atol=1e-10, rtol=0):
            best = min(best, t @ Q[face][:, face] @ t)
    return max(best, 0) ** (1 / p)


def north_west(a, b):
    """The coupling that pairs off two lists of masses in their order."""
    A, B = np.cumsum([0, *a]), np.cumsum([0, *b])
    return np.maximum(np.minimum.outer(A[1:], B[1:]) - np.maximum.outer(A[:-1], B[:-1]), 0)


def marginal_penalties(T, a, b):
    """KL(T1 x T1 | a x a) + KL(T2 x T2 | b x b)."""
    return sum(
        kl_div(np.outer(u, u), np.outer(w, w)).sum() for u, w in ((T.sum(axis=1), a), (T.sum(axis=0), b))
    )
