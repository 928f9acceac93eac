"""Divergences between a batch of images and a batch of the target, with their gradients in the images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmspace._runtime.types import Array
from mmspace.matching.adam import Adam
from mmspace.matching.geometry import Couples, Geometry
from mmspace.matching.pair_blocks import Side
from mmspace.transport.entropic import sinkhorn
from mmspace.transport.exact import wasserstein

_UNITS = 64


class Batches(NamedTuple):
    """The couples as one space sees them: those at `moved` are images, and those at `target` its own points."""

    couples: Couples
    side: int
    geometry: Geometry

    @property
    def moved(self) -> slice:
        return self.couples.first if self.side else self.couples.second

    @property
    def target(self) -> slice:
        return self.couples.second if self.side else self.couples.first

    def points(self, which: slice) -> Array:
        return (self.couples.v if self.side else self.couples.u)[:, which]

    def masses(self, which: slice) -> Array:
        masses = self.couples.w[which].astype(np.float64)
        return masses / masses.sum()

    def between(self, rows: slice, cols: slice) -> tuple[Side, Array]:
        side, true = (
            Side(self.points(rows), self.points(cols), self.geometry),
            self.couples.true_distances[self.side],
        )
        return side, np.asarray(side.distances[0] if true is None else true(rows, cols), dtype=np.float64)


class BatchDivergence(ABC):
    in_distances = True
    """Whether it is a length, rather than a pure number."""

    @abstractmethod
    def step(self, batches: Batches) -> tuple[float, Array]:
        """The value on a training batch, and its gradient."""

    def value(self, batches: Batches) -> float:
        return self.step(batches)[0]

    def fresh(self) -> "BatchDivergence":
        """One for a new training run."""
        return self


@dataclass(frozen=True)
class Transported(BatchDivergence):
    """W_p, or for a positive `epsilon` the p-th root of the Sinkhorn divergence."""

    p: float
    epsilon: float

    def _cost(self, batches: Batches, rows: slice, cols: slice) -> tuple[float, Array]:
        """The unrooted cost, and its gradient in the rows over p."""
        side, distances = batches.between(rows, cols)
        a, b = batches.masses(rows), batches.masses(cols)
        if self.epsilon:
            coupling, cost = sinkhorn(distances**self.p, a, b, self.epsilon)
        else:
            value, plan = wasserstein(distances, a, b, self.p)
            coupling, cost = plan.dense(distances.shape), value**self.p
        return cost, side.pull(
            side.geometry.metric, coupling * distances ** (self.p - 1) * side.distances[1], True
        )

    def step(self, batches: Batches) -> tuple[float, Array]:
        moved, target = batches.moved, batches.target
        cost, pull = self._cost(batches, moved, target)
        if self.epsilon:
            own, push = self._cost(batches, moved, moved)
            cost, pull = cost - (own + self._cost(batches, target, target)[0]) / 2, pull - push
        value = max(cost, 0.0) ** (1 / self.p)
        return value, pull * (value ** (1 - self.p) if value else 0.0)


class Witness(BatchDivergence):
    """The integral probability metric over ``sum_k c_k relu(w_k x + b_k)``, with |w_k| <= 1 and |c|^2 <= 1 / 64.

    These witnesses are 1-Lipschitz. The best c has a closed form, and the 64 units climb by Adam.
    """

    in_distances = False

    def __init__(self, dim: int) -> None:
        rng = np.random.default_rng(0)
        self._units = np.column_stack([rng.normal(size=(_UNITS, dim)), rng.uniform(-1, 1, _UNITS)])
        self._adam = Adam(self._units.reshape(-1))

    def fresh(self) -> "Witness":
        return Witness(self._units.shape[1] - 1)

    def step(self, batches: Batches) -> tuple[float, Array]:
        moved = batches.points(batches.moved)
        points = np.hstack([moved, batches.points(batches.target)])
        points = np.vstack([points, np.ones(points.shape[1])])
        signed = np.concatenate([batches.masses(batches.moved), -batches.masses(batches.target)])
        directions = self._units[:, :-1]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        active = (self._units @ points > 0) * signed
        slopes = active @ points.T
        gaps = (slopes * self._units).sum(axis=1)
        value = float(np.sqrt(gaps @ gaps / _UNITS))
        pull = directions.T * gaps @ active[:, : moved.shape[1]] / (_UNITS * value or 1)
        self._adam.begin(np.array([0.02]))
        self._adam.step((-np.sign(gaps)[:, None] * slopes).reshape(-1))
        return value, pull

    def value(self, batches: Batches) -> float:
        witness = self.fresh()
        return max(witness.step(batches)[0] for _ in range(60))
