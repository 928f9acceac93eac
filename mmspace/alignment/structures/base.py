"""What the search asks of a pair of spaces."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.threads import threaded_product
from mmspace._runtime.types import Array
from mmspace.alignment.search.rounding import largest_entries, one_to_one
from mmspace.alignment.side import Side, Subset
from mmspace.alignment.statistics import standardised


class Level(NamedTuple):
    """The points of X and of Y between which a plan is held."""

    x: Subset
    y: Subset


class Features(NamedTuple):
    """A row for each point of a level. Pairing two points costs the squared distance between their rows."""

    x: Array
    y: Array

    @classmethod
    def joined(cls, parts: Sequence[tuple[float | Array, Features]]) -> Features:
        """The features whose cost is the weighted sum of the parts' costs. A weight may be one a column."""
        x, y = (
            np.hstack([np.sqrt(np.float32(weight)) * part[side] for weight, part in parts], dtype=np.float32)
            for side in (0, 1)
        )
        return cls(x, y)

    def scores(self) -> Array:
        """The table of minus the costs."""
        x, y = self
        left = np.column_stack([2 * x, -np.einsum("ij,ij->i", x, x), np.ones(len(x), x.dtype)])
        right = np.column_stack([y, np.ones(len(y), y.dtype), -np.einsum("ij,ij->i", y, y)])
        return threaded_product(left, right.T)

    def column_costs(self, plan: Any) -> Array:
        """What each column adds to the cost of a plan."""
        x, y = self
        return np.maximum(
            plan.sum(axis=1) @ x**2
            + plan.sum(axis=0) @ y**2
            - 2 * (x * threaded_product(plan, y)).sum(axis=0),
            0,
        )


@dataclass(eq=False)
class Candidate:
    """A plan in the course of the search. At the end it is made sparse."""

    level: Level
    plan: Any
    potentials: Array
    residual: float = 1.0
    """The plan's mean cost under the structure."""
    misfit: float = np.inf
    """The residual, raised by what goes against the hints. Candidates are ranked by it."""
    certainty: Array | None = None
    """For an exact isometry of all the points, how sure each point's partner is. Otherwise None."""
    memory: list[Array] = field(default_factory=list)
    """What a structure carries from one step to the next."""

    @cached_property
    def marginals(self) -> tuple[Array, Array]:
        return self.plan.sum(axis=1), self.plan.sum(axis=0)

    @cached_property
    def sparse_plan(self) -> sparse.csr_array:
        return self.plan if sparse.issparse(self.plan) else largest_entries(self.plan)

    @cached_property
    def matching(self) -> Array:
        """The partner of each row in the one-to-one matching of most mass, or -1."""
        return one_to_one(self.sparse_plan)

    def make_sparse(self) -> Candidate:
        self.plan = self.sparse_plan
        vars(self).pop("marginals", None)
        return self


class Step(NamedTuple):
    """One rescoring. The structure's costs are divided by ``temperature + slack * residual``."""

    temperature: float
    slack: float = 0.0
    likeness: float = 0.0
    """The weight of the points' descriptions."""
    rank: int = 0
    """How many coordinates the structure uses."""


class Stage(NamedTuple):
    """Steps on one level, after which the best few distinct candidates go on."""

    level: Level
    steps: Sequence[Step]
    survivors: int
    settled: float = 1.0
    """Once a row's largest entry holds this share of it on average, only the last step is taken."""
    loose: bool = False
    """Whether plans may leave the measure of Y, so that a few missing points do not push the others off their twins.

    The misfit is then the geometric mean of those before and after, so that the measures still count.
    """


class Opening(NamedTuple):
    """First plans, or first scores as features on the stage's level, and the stage that they must come through."""

    starts: Sequence[Features | Candidate]
    stage: Stage
    also_from_hints: bool = False
    """Whether the stage is run from the hints alone too, because these starts commit before they see any."""


class Structure(ABC):
    """What two spaces of one kind know best about their points, and the effort that suits them."""

    strictness = 1.0
    """How strictly plans keep to the measure of Y, unless hints say that proportions may differ."""

    mass_penalty = 0.0
    """What it then costs to leave that measure, by the Kullback-Leibler divergence."""

    sweeps = 3
    """Sinkhorn's sweeps in a step."""

    tolerance = 0.25
    """A candidate is a rival if its misfit is within this share of the least."""

    is_oriented = False
    """Whether it tells left from right, as distances cannot."""

    may_overfit = False
    """Whether it has enough parameters to give each point a close partner, even between unrelated samples."""

    one_to_one = False
    """Whether plans are on all points, and are rounded to a matching. Otherwise `last_step` extends them."""

    last_step = Step(1e-5, slack=0.3)

    last_slack = 0.5
    """How soft the final matches are, as a share of a typical one's cost."""

    def __init__(self, x: Side, y: Side, partial: bool) -> None:
        """`partial` asks the search to discount the points whose best partners fit badly."""
        self.x, self.y, self.partial = x, y, partial

    @abstractmethod
    def openings(self) -> list[Opening]: ...

    def stages(self) -> list[Stage]:
        """The stages that the survivors of all openings then go through together."""
        return []

    def descriptions(self, level: Level) -> Features:
        """What an isometry keeps of each point by itself. It is asked for only by steps with some `likeness`."""
        raise NotImplementedError

    @abstractmethod
    def rescore(self, candidate: Candidate, level: Level, step: Step) -> Features | Array:
        """How well each pair of points of `level` agrees with a plan: as features, or as a new table of scores."""

    def residual(self, candidate: Candidate) -> float:
        """The cost of a plan, for a structure that rescores by tables."""
        raise NotImplementedError

    def positions(self, points: Array) -> Array:
        """Smooth coordinates for points of Y, in which two plans are told apart."""
        return self.y.landmarks[points]

    def scaled_positions(self, subset: Subset) -> Array:
        """`positions`, such that two unrelated points lie about 1 apart."""
        positions = self.positions(subset.points)
        return (standardised(positions, subset.masses) / np.sqrt(2 * positions.shape[1])).astype(np.float32)

    def count_alike(self, f: Array) -> Array | int:
        """For each point of X, among how many partners a symmetry leaves the choice that `f` has made."""
        return 1

    def forget(self) -> None:  # noqa: B027
        """Free the tables that only the search needs."""
