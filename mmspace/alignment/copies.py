"""Spaces that are copies of each other up to scale. Soft plans come near their match, but cannot make it exact."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mmspace._runtime.settings import settings
from mmspace._runtime.types import Array
from mmspace.alignment.search.loop import RIVAL
from mmspace.alignment.side import Side
from mmspace.alignment.starts.isomorphism import count_alike, find_isometry
from mmspace.alignment.starts.matrices import Problem
from mmspace.alignment.structures.base import Candidate, Level, Structure

_MOST_POINTS, _MOST_NODES = 1500, 3000
"""The sizes up to which symmetric spaces, and graphs, are searched on their whole matrices."""

_MOST_FOR_SOLVERS = 6000
"""When a solver asks for a copy, any space of up to this size is searched on its whole matrix."""
_ROUNDING = 1e-5
"""The share of the diameter by which a copy may differ, as after a turn in single precision."""

_EXACT = 1e-3
"""The residual of a candidate that is an isometry but for the softness of its plan."""

_OTHER_ORDERS = 4
"""How many other orders of the points are tried, in search of a second isometry."""
_PROBES = 64
"""At most so many points have their true distances checked, to confirm a copy."""


def _by_landmarks(x: Side, y: Side) -> Array | None:
    """Copies without ties choose corresponding landmarks, and the distances to those name each point."""
    u, v = (side.landmarks / (side.landmarks.max() or 1) for side in (x, y))
    if u.shape != v.shape or np.abs(u.mean(axis=0) - v.mean(axis=0)).max() > _ROUNDING:
        return None
    f = KDTree(v).query(u, distance_upper_bound=_ROUNDING)[1]
    if f.max() == len(f):  # Some point has no partner within the bound.
        return None
    # Rounding can send two points that all but coincide to one partner. They share out those that are left.
    spare = np.setdiff1d(np.arange(len(f)), f)
    if len(spare) > len(f) // 20:
        return None
    for i, j in zip(np.setdiff1d(np.arange(len(f)), np.unique(f, return_index=True)[1]), spare):
        f[i] = j
    return f if np.abs(u - v[f]).max() <= 2 * _ROUNDING else None


def find_copy(x: Side, y: Side) -> Array | None:
    """A bijection between two large spaces that keeps the masses, and the true distances up to one factor."""
    if len(x) != len(y):
        return None
    few = np.arange(0, len(x), -(-len(x) // _PROBES))

    def rows(side: Side, points: Array, cols: Array) -> Array:
        table = side.space.operator.block(side.points[points], side.points[cols])
        return table / (table.max() or 1)

    def is_copy(f: Array | None) -> bool:
        return (
            f is not None
            and np.allclose(x.masses, y.masses[f], rtol=1e-9, atol=0)
            and np.allclose(rows(x, few, np.arange(len(f))), rows(y, f[few], f), rtol=0, atol=1e-10)
        )

    if is_copy(f := _by_landmarks(x, y)):
        return f
    # Symmetric spaces choose landmarks that do not correspond, though their distances have one law.
    first, second = (np.sort(side.landmarks[:, 0]) / (side.landmarks[:, 0].max() or 1) for side in (x, y))
    on_graphs = x.edges is not None and y.edges is not None
    if not (on_graphs or np.allclose(first, second, rtol=0, atol=_ROUNDING)):
        return None
    fits = 64 * len(x) ** 2 < settings.memory_budget
    problem = _problem(x, y, _MOST_FOR_SOLVERS, _MOST_FOR_SOLVERS) if fits else None
    f = None if problem is None else find_isometry(problem)
    return f if is_copy(f) else None


def _problem(
    x: Side, y: Side, most_points: int = _MOST_POINTS, most_nodes: int = _MOST_NODES
) -> Problem | None:
    """The adjacency or distance matrices, each scaled to 1. None if they are too large, or if degrees differ."""
    if x.edges is not None and y.edges is not None:
        first, second = (np.sort(np.diff(edges.indptr)) for edges in (x.edges, y.edges))
        if len(x) > most_nodes or not np.array_equal(first, second):
            return None
        A, B = x.edges.toarray(), y.edges.toarray()
    elif len(x) <= most_points:
        A, B = (side.distances(*[side.everyone.points] * 2) for side in (x, y))
    else:
        return None
    return Problem(A / (A.max() or 1), x.masses, B / (B.max() or 1), y.masses)


def exact_candidates(structure: Structure, x: Side, y: Side, found: list[Candidate]) -> list[Candidate]:
    """An isometry and its rivals, if there is one that agrees with what the search has `found`; or else none."""
    if len(x) != len(y):
        return []

    def candidate(f: Array, certainty: Array | float) -> Candidate:
        plan = sparse.csr_array((x.masses, f, np.arange(len(f) + 1)), (len(f), len(f)))
        return Candidate(
            Level(x.everyone, y.everyone), plan, np.empty(0), 0.0, 0.0, np.ones(len(f)) * certainty
        )

    def differs(f: Array, other: Candidate) -> bool:
        positions = structure.scaled_positions(y.everyone)
        masses = other.marginals[0]
        rows, cols = other.level
        images = other.plan @ positions[cols.points] / masses[:, None]
        return bool(masses @ ((images - positions[f[rows.points]]) ** 2).sum(axis=1) > RIVAL**2)

    if (
        not structure.one_to_one
        and (x.vectors is not None or structure.is_oriented)
        and (f := _by_landmarks(x, y)) is not None
    ):
        # Distances alone cannot tell a symmetry from the match that the masses, or the orientation, call for.
        if (structure.is_oriented or not np.allclose(x.masses, y.masses[f])) and differs(f, found[0]):
            return []
        return [candidate(f, 1), *(c for c in found if c.residual < _EXACT and differs(f, c))]
    problem = None if structure.is_oriented else _problem(x, y)
    if problem is None or (f := find_isometry(problem)) is None:
        return []
    certainty = 1 / count_alike(problem.A, problem.a)
    best = candidate(f, certainty)
    # In another order, a symmetry gives another map. The reverse order is sure to flip a choice between two.
    rng = np.random.default_rng(0)
    for turn in range(_OTHER_ORDERS if certainty.min() < 1 else 0):
        order = rng.permutation(len(y)) if turn else np.arange(len(y))[::-1]
        h = find_isometry(problem._replace(B=problem.B[np.ix_(order, order)], b=problem.b[order]))
        if h is not None and differs(order[h], best):
            return [best, candidate(order[h], certainty)]
    return [best]
