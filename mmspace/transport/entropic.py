"""Entropic transport that is stable at any scale, by Sinkhorn's iteration with Newton steps.

The plan minimises ``<costs, T> + epsilon KL(T | a b')``. Where the costs span too much for their exponential,
the exact problem's potentials are taken out first, which leaves ones on a spanning tree of the kernel.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mmspace._runtime.threads import checkpoint
from mmspace._runtime.types import Array
from mmspace.transport.exact import Transport

_TOL = 1e-10
"""The total error of the rows' marginal at which `sinkhorn` stops."""
_ROUNDS, _SWEEPS = 60, 20
"""The most rounds of `sinkhorn`, and the scaling sweeps that come before the Newton step of each."""
_MOST_SPAN = 30
"""If the reduced costs span more than this many times epsilon, the exact potentials are taken out."""
_MOST_STEP = 30
"""The most that a Newton step moves a potential, in units of epsilon."""
_UNBALANCED_ROUNDS, _UNBALANCED_SWEEPS = 10, 50
"""The most rounds of `unbalanced_sinkhorn`, and the cheap sweeps in each."""
_UNBALANCED_TOL = 1e-5
"""The mean change of the columns' potentials in a sweep at which `unbalanced_sinkhorn` stops."""


class Entropic(NamedTuple):
    coupling: Array
    value: float


def _gibbs(exponents: Array) -> Array:
    return np.exp(np.maximum(exponents, -230))  # The floor keeps products of entries normal.


def kl(u: Array, v: Array) -> float:
    """``sum(u log(u / v))``."""
    from scipy.special import rel_entr

    return float(rel_entr(u, v).sum())


def sinkhorn(costs: Array, a: Array, b: Array, epsilon: float, exact: Transport | None = None) -> Entropic:
    """The plan between positive probability vectors, with exact marginals. `exact` is a solver to start from."""
    reduced = costs - costs.min(axis=1, keepdims=True)
    reduced -= reduced.min(axis=0)
    if reduced.max() > _MOST_SPAN * epsilon:
        exact = exact or Transport(a, b)
        exact.solve(costs)
        u, v = exact.potentials
        reduced = np.maximum(costs - u[:, None] - v, 0)
    with np.errstate(over="ignore"):
        exponents = reduced / -epsilon
    f, g = np.log(a), np.log(b)
    for _ in range(_ROUNDS):
        checkpoint()
        K = _gibbs(exponents + f[:, None] + g)
        t = b / K.sum(axis=0)
        for _ in range(_SWEEPS):
            s = a / (K @ t)
            t = b / (s @ K)
        K *= s[:, None]
        K *= t
        f, g = f + np.log(s), g + np.log(t)
        if np.abs(K.sum(axis=1) - a).sum() < _TOL:
            break
        f += _newton_step(K, a, b)
    coupling = rounded(K, a, b)
    return Entropic(coupling, float(np.vdot(coupling, costs)) + epsilon * kl(coupling, np.outer(a, b)))


def _newton_step(K: Array, a: Array, b: Array) -> Array:
    """A step for the rows' potentials, given that the columns fit. Scaling alone crawls at small epsilon."""
    r = K.sum(axis=1)
    root = np.sqrt(r)
    M = K / root[:, None] / np.sqrt(b)
    gradient = (a - r) / root
    damping = 1 + 1e-13 + 0.1 * np.abs(a - r).sum()
    if len(a) <= len(b):
        step = cho_solve(cho_factor(damping * np.eye(len(a)) - M @ M.T), gradient)
    else:
        step = (
            gradient + M @ cho_solve(cho_factor(damping * np.eye(len(b)) - M.T @ M), gradient @ M)
        ) / damping
    step /= root
    step *= min(1.0, _MOST_STEP / (np.abs(step).max() or 1))
    for _ in range(10):  # Backtrack until the dual objective rises.
        if a @ step - b @ np.log1p(np.maximum(np.expm1(step) @ K / b, -1 + 1e-15)) > 0:
            return step
        step /= 4
    return 0 * step


def rounded(K: Array, a: Array, b: Array) -> Array:
    """A plan near `K` with exact marginals: trim the rows and columns that are over, and spread what is missing."""
    K *= (a / np.maximum(K.sum(axis=1), a))[:, None]
    K *= b / np.maximum(K.sum(axis=0), b)
    rows, cols = np.maximum(a - K.sum(axis=1), 0), np.maximum(b - K.sum(axis=0), 0)
    return K + np.outer(rows / rows.sum(), cols) if rows.sum() > 1e-15 else K


def sinkhorn_divergence(
    between: Array, within: tuple[Array, Array], a: Array, b: Array, epsilon: float
) -> float:
    """The debiased cost ``OT(a, b) - (OT(a, a) + OT(b, b)) / 2``, clipped at 0."""
    own = sum(sinkhorn(costs, w, w, epsilon).value for costs, w in zip(within, (a, b)))
    return max(sinkhorn(between, a, b, epsilon).value - own / 2, 0.0)


def unbalanced_sinkhorn(costs: Array, a: Array, b: Array, epsilon: float, penalty: float, g: Array) -> Array:
    """The probability plan that minimises the entropic cost plus `penalty` times the KL of each marginal.

    `g` holds the columns' potentials over `epsilon`. It is the start, and is updated.
    """
    from scipy.special import logsumexp

    exponents = costs / -epsilon
    damping = penalty / (penalty + epsilon)
    for _ in range(_UNBALANCED_ROUNDS):
        checkpoint()
        # One sweep in logarithms brings every row and column into range for the cheap sweeps that follow.
        f = -damping * logsumexp(exponents + (g + np.log(b)), axis=1)
        g[:] = -damping * logsumexp(exponents + (f + np.log(a))[:, None], axis=0)
        logs = exponents + (f + np.log(a))[:, None] + (g + np.log(b))
        K = _gibbs(logs - logs.max())
        t = np.zeros(len(b))
        for _ in range(_UNBALANCED_SWEEPS):
            # A constant in either potential only scales the plan, so it is dropped.
            s = damping * (np.log(a / (K @ np.exp(t))) + f) - f
            s = np.maximum(s - s.max(), -100)
            before = t
            t = damping * (np.log(b / (np.exp(s) @ K)) + g) - g
            t = np.maximum(t - t.max(), -100)
        g += t
        if b @ np.abs(t - before) < _UNBALANCED_TOL:
            break
    K *= np.exp(s)[:, None] * np.exp(t)
    return K / K.sum()
