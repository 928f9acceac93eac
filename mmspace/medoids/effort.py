"""How hard the default search works at each size. `benchmarks/tsplib.py` and `benchmarks/clustering.py` measure it."""

import enum
import math
from typing import NamedTuple

from mmspace.medoids.local.sites import MatrixSites, RowSites, Sites

BOUND_UP_TO = 1500
"""Up to this many sites, the relaxation is solved whatever the number of centres."""
_LARGEST_RELAXED_CLUSTER = 200
"""Beyond that, it is solved if clusters are this small. With larger ones it is slow, and swaps leave little to gain."""
_MOST_RELAXED_COSTS = 1e7
"""With time to spare, it is solved while a step reads no more than about this many costs."""
_LARGEST_SMALL_CLUSTER = 64
"""With no matrix and clusters this small, each point's neighbours serve better than a row for each centre."""

_QUICK_MATRIX_UP_TO = 6000
"""Up to this many points, the usual search may form a matrix that a formula gives quickly."""
_DISTANCES_A_SECOND, _MOST_DISTANCES = 2e7, 4e8
"""A search with a time limit spends a small part of it on the matrix."""


class Goal(enum.Enum):
    """How long to search: as suits the size; until a proof or the deadline; or the same, with the proof first."""

    USUAL = enum.auto()
    IMPROVE = enum.auto()
    PROVE = enum.auto()


class Effort(NamedTuple):
    up_to: float
    """The most sites."""
    starts: int
    threaded: bool
    """Whether the starts run side by side."""
    perturbations: int = 0
    """The rounds of iterated local search after each start, where there is no relaxation."""
    more_rounds: int = 0
    """The rounds of ascent at the root that follow the first search from the relaxation's centres."""
    anneals: int = 0
    """The runs of simulated annealing."""
    branching_work: float = 0
    """The costs that branch and bound may read."""


_WITH_THE_MATRIX = [
    Effort(30, starts=1, threaded=False, more_rounds=2, branching_work=1e8),
    Effort(200, starts=2, threaded=False, more_rounds=4, anneals=4, branching_work=5e7),
    Effort(1000, starts=2, threaded=True, more_rounds=4, anneals=8, branching_work=2e7),
    Effort(BOUND_UP_TO, starts=2, threaded=True, more_rounds=2, anneals=8, branching_work=1e6),
    Effort(_QUICK_MATRIX_UP_TO, starts=2, threaded=True, perturbations=8, anneals=12),
    Effort(math.inf, starts=2, threaded=True, anneals=12),
]
_WITHOUT_IT = [Effort(20_000, starts=2, threaded=True), Effort(math.inf, starts=1, threaded=False)]


def effort_for(sites: Sites) -> Effort:
    table = _WITH_THE_MATRIX if isinstance(sites, MatrixSites) else _WITHOUT_IT
    return next(effort for effort in table if len(sites) <= effort.up_to)


def is_worth_relaxing(n_sites: int, k: int, goal: Goal) -> bool:
    if goal is Goal.PROVE or n_sites <= max(BOUND_UP_TO, _LARGEST_RELAXED_CLUSTER * k):
        return True
    return goal is Goal.IMPROVE and n_sites**2 / k <= _MOST_RELAXED_COSTS


def is_worth_a_matrix(n_points: int, k: int, goal: Goal, seconds: float) -> bool:
    """Whether to form a matrix that a formula gives quickly, with so many seconds to work in."""
    most = _MOST_DISTANCES if goal is Goal.IMPROVE else _QUICK_MATRIX_UP_TO**2
    return n_points**2 <= min(_DISTANCES_A_SECOND * seconds, most) and is_worth_relaxing(n_points, k, goal)


def has_many_centres(sites: Sites, k: int) -> bool:
    return (
        isinstance(sites, RowSites)
        and len(sites) <= _LARGEST_SMALL_CLUSTER * k
        and k > _LARGEST_SMALL_CLUSTER
    )
