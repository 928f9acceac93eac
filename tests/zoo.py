"""Metrics and divergences whose verdicts are known. `benchmarks/zoo.py` runs them all, under many seeds."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import ot
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

import mmspace as mm
from mmspace.testing import check_divergence, check_metric, spaces

Space, norm = mm.MetricMeasureSpace, np.linalg.norm


class Animal(NamedTuple):
    """`check` takes the checker's options. The function breaks the laws in `broken`, and perhaps others."""

    name: str
    check: Callable
    broken: tuple[str, ...]


def metric(name, function, *broken):
    return Animal(name, partial(check_metric, function), broken)


def on_measures(name, function, *broken, kind=None):
    return Animal(name, partial(check_divergence, function, kind and spaces(kind), on="measures"), broken)


def on_spaces(name, function, *broken, kind=None):
    return Animal(name, partial(check_divergence, function, kind and spaces(kind, max_size=4)), broken)


def hyperboloid(x, y):
    return np.arccosh(max(np.sqrt(1 + x @ x) * np.sqrt(1 + y @ y) - x @ y, 1))


def poincare(x, y):
    return np.arccosh(1 + 2 * norm(x - y) ** 2 / ((1 - x @ x) * (1 - y @ y)))


def transport(cost, u, v):
    return max(float(ot.emd2(u, v, np.ascontiguousarray(cost / (cost.max() or 1)))), 0) * cost.max()


def W(X, u, v, p):
    return transport(X.distances() ** p, u, v) ** (1 / p)


def energy(X, u, v):
    return -(u - v) @ X.distances() @ (u - v)


def squared_mmd(X, u, v):
    return (u - v) @ np.exp(-(X.distances() ** 2) / 8) @ (u - v)


def root(function):
    return lambda *arguments: max(function(*arguments), 0) ** 0.5


def jensen_shannon(X, u, v):
    return (rel_entr(u, (u + v) / 2) + rel_entr(v, (u + v) / 2)).sum() / 2


def on_the_line(x, u, y, v):
    """W1 between two weighted sets of numbers."""
    values = np.append(x, y)
    order = np.argsort(values)
    return np.abs(np.cumsum(np.append(u, -v)[order])[:-1]) @ np.diff(values[order])


def between_laws(X, Y):
    """W1 between the laws of distances, Mémoli's second bound."""
    a, b = X.weights, Y.weights
    return on_the_line(X.distances(), np.outer(a, a), Y.distances(), np.outer(b, b))


def between_local_laws(X, Y):
    """Mémoli's third bound."""
    cost = [[on_the_line(x, X.weights, y, Y.weights) for y in Y.distances()] for x in X.distances()]
    return transport(np.array(cost), X.weights, Y.weights)


def between_matrices(X, Y, n=5):
    """A distance between the laws of the distance matrices of n independent points.

    By Gromov's reconstruction theorem these laws tell spaces apart, here those of up to n points. Each law is
    summed up by its characteristic function at a few frequencies.
    """
    frequencies = np.random.default_rng(0).normal(size=(n * n, 8)) / [1, 1, 4, 4, 16, 16, 64, 64]

    def transform(Z):
        draws = np.indices((len(Z),) * n).reshape(n, -1).T
        matrices = Z.distances()[draws[:, :, None], draws[:, None]].reshape(len(draws), -1)
        return Z.weights[draws].prod(axis=1) @ np.exp(1j * matrices @ frequencies)

    return norm(transform(X) - transform(Y))


def GW(X, Y):
    return mm.gromov_wasserstein(X, Y).value


def GH(X, Y):
    return mm.gromov_hausdorff(X, Y, exact=True).upper


def support_diameter(X):
    return X.subspace(X.weights > 0).diameter()


def in_cityblock(X):
    return Space(X.points, "cityblock", X.weights)


ZOO = [
    metric("cityblock", "cityblock"),
    metric("Spherical", mm.Spherical()),
    metric("FlatTorus", mm.FlatTorus()),
    metric("hyperboloid", hyperboloid),
    metric("Poincaré disc", poincare),
    metric("1e12 d^0.5", lambda x, y: 1e12 * norm(x - y) ** 0.5),
    metric("d / (1 + d), in float32", lambda x, y: np.float32(1 - 1 / (1 + norm(x - y)))),
    metric("discrete", lambda x, y: float((x != y).any())),
    metric("1e-12 d^2", lambda x, y: 1e-12 * norm(x - y) ** 2, "triangle"),
    metric("d^1.01", lambda x, y: norm(x - y) ** 1.01, "triangle"),
    metric("l_0.95", lambda x, y: (abs(x - y) ** 0.95).sum() ** (1 / 0.95), "triangle"),
    metric("d, rounded to 0.01", lambda x, y: round(norm(x - y), 2), "separation", "triangle"),
    metric("d, 0.1% longer uphill", lambda x, y: norm(x - y) + 1e-3 * max(y[0] - x[0], 0), "symmetry"),
    metric("(d^2 + 1e-6)^0.5", lambda x, y: np.hypot(norm(x - y), 1e-3), "identity"),
    metric("cosine", "cosine", "separation", "triangle"),
    on_measures("W1", partial(W, p=1)),
    on_measures("W2", partial(W, p=2)),
    on_measures("1e-9 W3", lambda X, u, v: 1e-9 * W(X, u, v, 3)),
    on_measures("Gaussian MMD in R^d", root(squared_mmd), kind="euclidean"),
    on_measures("root of the energy, on trees", root(energy), kind="tree"),
    on_measures("W2^2", lambda X, u, v: W(X, u, v, 2) ** 2, "triangle"),
    on_measures("W2^1.5", lambda X, u, v: W(X, u, v, 2) ** 1.5, "triangle"),
    on_measures("W2^1.05", lambda X, u, v: W(X, u, v, 2) ** 1.05, "triangle"),
    on_measures("Jensen-Shannon", jensen_shannon, "triangle"),
    on_measures("total variation", lambda X, u, v: abs(u - v).sum() / 2, "continuity"),
    on_measures("energy, on any space", energy, "non-negativity"),
    on_measures("Gaussian MMD^2, on any space", squared_mmd, "non-negativity"),
    on_measures("gap of the means", lambda X, u, v: norm((u - v) @ X.points), "separation", kind="euclidean"),
    on_measures(
        "W1 under cityblock",
        lambda X, u, v: transport(cdist(X.points, X.points, "cityblock"), u, v),
        "invariance",
        kind="euclidean",
    ),
    on_measures(
        "W1 + Hausdorff of the supports",
        lambda X, u, v: W(X, u, v, 1) + mm.hausdorff(X, u > 0, v > 0),
        "continuity",
    ),
    on_spaces("laws of distance matrices", between_matrices),
    on_spaces("GH + laws of distance matrices", lambda X, Y: GH(X, Y) + between_matrices(X, Y)),
    on_spaces("GW, with its bounds", mm.gromov_wasserstein),
    on_spaces("GH", GH, "separation"),
    on_spaces("GW^2", lambda X, Y: GW(X, Y) ** 2, "triangle"),
    on_spaces(
        "GW under cityblock",
        lambda X, Y: GW(in_cityblock(X), in_cityblock(Y)),
        "invariance",
        kind="euclidean",
    ),
    on_spaces("GW + gap of the sizes", lambda X, Y: GW(X, Y) + abs(len(X) - len(Y)), "continuity"),
    on_spaces(
        "GW + gap of the supports' diameters",
        lambda X, Y: GW(X, Y) + abs(support_diameter(X) - support_diameter(Y)),
        "continuity",
    ),
    on_spaces("W1 of the laws of distances", between_laws, "separation"),
    on_spaces("W1 of the laws of distances in R^d", between_laws, "separation", kind="euclidean"),
    on_spaces("Mémoli's third bound", between_local_laws, "separation"),
    on_spaces("Gromov-Monge", mm.gromov_monge, "symmetry"),
    on_spaces("BGM", mm.bgm, "continuity"),
    on_spaces("UBGM", partial(mm.ubgm, penalty=10, kernel=mm.Laplace(1)), "triangle"),
]
