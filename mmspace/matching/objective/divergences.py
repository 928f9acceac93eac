"""Divergences of a pushed measure from a space's own.

One class serves both kinds of map. Learned maps ask for `value` and `gradient` on batches of points. Index maps bind
it to a space's `Support` with `on`, and then ask for `of_measures` and `after_move`.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from mmspace._runtime.gpu.device import on_device, place
from mmspace._runtime.proofs import GAP
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import inverse_or_zero
from mmspace.matching.chart import Chart
from mmspace.matching.objective.geometry import Couples, Geometry
from mmspace.matching.objective.pair_blocks import Block, distances_in
from mmspace.matching.training.adam import Adam
from mmspace.space import MetricMeasureSpace
from mmspace.transport.entropic import sinkhorn, sinkhorn_divergence
from mmspace.transport.exact import wasserstein

UserDivergence = Callable[[MetricMeasureSpace, Array, Array], float]

_UNITS, _WITNESS_RATE, _WITNESS_STEPS = 64, 0.02, 60
"""A witness's hidden units, Adam's step for them, and the steps that a new one climbs to give a value."""

_MOST_CALLS, _MOST_ENTRIES, _MOST_SINKHORN_ENTRIES = 2000, 5e7, 5e6
"""What a local search may spend on a dear divergence: in calls, and in entries of distances over all of them."""

_MOVES_TRIED = 3
"""A point tries so many of its least distorting moves, and as many to points that lack mass."""
_MASS_DIGITS, _MASS_ROUNDING = 13, 1e-14
"""Measures that agree to so many decimals are one. Masses that agree to this share cancel."""

_ROUNDING = 1e-9
"""How far below 0 a user's divergence may fall."""


class Batches(NamedTuple):
    """The couples as one space sees them: those at `moved` are images, and those at `target` its own points.

    The pass over the pairs has already found their squared MMD and its gradient in the images.
    """

    couples: Couples
    side: int
    chart: Chart
    geometry: Geometry
    squared_mmd: Any
    mmd_gradient: Array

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

    def between(self, rows: slice, cols: slice) -> tuple[Block, Array]:
        block = Block(self.points(rows), self.points(cols), self.geometry)
        distances = distances_in(block, self.couples, self.side, rows, cols)
        return block, np.asarray(distances, dtype=np.float64)


class Support(NamedTuple):
    """A space as index maps see it. Point i of the chart's space is ``points[positions[i]]``."""

    chart: Chart
    points: Array
    positions: Array
    masses: Array
    distances: Array
    length: float
    """The objective's `length`, in the unit of `distances`."""


class Divergence(ABC):
    in_distances = False
    """Whether it is a length, rather than a pure number."""

    from_pair_sums = False
    """Whether the pass over the pairs gives its gradient, so that a step needs nothing from the host."""

    def for_run(self, chart: Chart) -> Divergence:
        """One for a new training run, in which it may learn."""
        return self

    @abstractmethod
    def value(self, batches: Batches) -> float: ...

    @abstractmethod
    def gradient(self, batches: Batches) -> Array:
        """The gradient of `value` in the images, one array a dimension."""

    def on(self, support: Support) -> Self:
        """A copy that takes measures on `support`."""
        bound = copy.copy(self)
        bound._bind(support)
        return bound

    def _bind(self, support: Support) -> None:
        self.support = support
        self._known: dict[bytes, float] = {}

    @property
    def _most_calls(self) -> float:
        """How many measures a local search may evaluate."""
        return min(_MOST_CALLS, _MOST_ENTRIES / self.support.distances.size)

    def _of_measure(self, measure: Array) -> float:
        raise NotImplementedError(f"{type(self).__name__} takes learned maps only.")

    def of_measures(self, measures: Array) -> Array:
        """One value for each row of masses."""
        keys = [measure.round(_MASS_DIGITS).tobytes() for measure in measures]
        for key, measure in zip(keys, measures):
            if key not in self._known:
                self._known[key] = self._of_measure(measure)
        return np.array([self._known[key] for key in keys])

    def after_move(self, measure: Array, source: int, mass: float, distortions: Array) -> Array:
        """The value if `mass` went from `source` to each point, or inf where that move was not tried.

        By default only the few moves of least `distortions` are tried.
        """
        values = np.full(len(measure), np.inf)
        order = np.argsort(distortions, kind="stable")
        if len(self._known) < self._most_calls:
            lacking = order[measure[order] < self.support.masses[order]]
            for y in {source, *order[:_MOVES_TRIED], *lacking[:_MOVES_TRIED]}:
                moved = measure.copy()
                moved[source] = moved[source] - mass if moved[source] > mass * (1 + GAP) else 0
                moved[y] += mass
                values[y] = self.of_measures(moved[None])[0]
        return values


class MMD(Divergence):
    """The maximum mean discrepancy under the chart's kernel."""

    from_pair_sums = True

    def of_square(self, square: Any, chart: Chart) -> tuple[Any, Any]:
        """The value at a squared MMD, and its derivative there."""
        root = square**0.5
        return root, 0.5 * inverse_or_zero(root)

    def value(self, batches: Batches) -> float:
        return float(self.of_square(batches.squared_mmd, batches.chart)[0])

    def gradient(self, batches: Batches) -> Array:
        return self.of_square(batches.squared_mmd, batches.chart)[1] * batches.mmd_gradient

    def _bind(self, support: Support) -> None:
        super()._bind(support)
        raw = support.chart.raw[support.points]
        self._gaps = support.chart.kernel.gap(raw, raw)
        self._measure, self._potential = support.masses, np.zeros(len(raw))

    def of_measures(self, measures: Array) -> Array:
        target = self.support.masses
        signed = np.where(np.abs(measures - target) > _MASS_ROUNDING * target, measures - target, 0)
        return np.sqrt(np.maximum(-np.einsum("ij,ij->i", signed @ self._gaps, signed), 0))

    def after_move(self, measure: Array, source: int, mass: float, distortions: Array) -> Array:
        changed = np.flatnonzero(measure != self._measure)
        self._potential += (measure - self._measure)[changed] @ self._gaps[changed]
        self._measure, potential = measure.copy(), self._potential
        square = (self.support.masses - measure) @ potential + 2 * mass * (
            potential[source] - potential + mass * self._gaps[source]
        )
        return np.sqrt(np.maximum(square, 0))


class SquaredMMD(MMD):
    """The MMD of the paper's tables: squared, and summed over the kernel's scales."""

    def of_square(self, square: Any, chart: Chart) -> tuple[Any, Any]:
        return chart.kernel.n_summands * square, chart.kernel.n_summands


class Function(Divergence):
    """A user's function of two measures. It has no gradient, so steps follow the MMD's."""

    from_pair_sums = True

    def __init__(self, function: UserDivergence) -> None:
        self._function = function

    def _checked(self, space: MetricMeasureSpace, measure: Array) -> float:
        value = float(self._function(space, measure, space.weights))
        if not -_ROUNDING <= value < math.inf:
            raise ValueError(
                f"divergence must be finite and not negative; {self._function!r} gave {value} for {measure}."
            )
        return max(value, 0.0)

    def value(self, batches: Batches) -> float:
        chart = batches.chart
        images = chart.nearest(batches.points(batches.moved).T.astype(np.float64))
        return self._checked(
            chart.space, np.bincount(images, batches.masses(batches.moved), len(chart.space))
        )

    def gradient(self, batches: Batches) -> Array:
        return MMD().gradient(batches)

    def _of_measure(self, measure: Array) -> float:
        space = self.support.chart.space
        return self._checked(space, (measure / self.support.masses)[self.support.positions] * space.weights)


class _OnHost(Divergence):
    """A divergence that finds its value and its gradient together, on the host."""

    @abstractmethod
    def _evaluate(self, batches: Batches) -> tuple[float, Array]: ...

    def value(self, batches: Batches) -> float:
        return self._evaluate(batches)[0]

    def gradient(self, batches: Batches) -> Array:
        like = batches.couples.w
        gradient = self._evaluate(batches._replace(couples=batches.couples.on_host()))[1]
        return place(gradient.astype(like.dtype), on_device(like))


class Transported(_OnHost):
    """W_p, or for a positive `epsilon` the p-th root of the Sinkhorn divergence."""

    in_distances = True

    def __init__(self, p: float, epsilon: float) -> None:
        self.p, self.epsilon = p, epsilon

    def _cost(self, batches: Batches, rows: slice, cols: slice) -> tuple[float, Array]:
        """The unrooted cost, and its gradient in the rows over p."""
        block, distances = batches.between(rows, cols)
        a, b = batches.masses(rows), batches.masses(cols)
        if self.epsilon:
            coupling, cost = sinkhorn(distances**self.p, a, b, self.epsilon)
        else:
            value, plan = wasserstein(distances, a, b, self.p)
            coupling, cost = plan.dense(distances.shape), value**self.p
        weights = coupling * distances ** (self.p - 1) * block.distances[1]
        return cost, block.gradient(block.geometry.metric, weights, True)

    def _evaluate(self, batches: Batches) -> tuple[float, Array]:
        moved, target = batches.moved, batches.target
        cost, gradient = self._cost(batches, moved, target)
        if self.epsilon:
            among_moved, own_gradient = self._cost(batches, moved, moved)
            among_targets = self._cost(batches, target, target)[0]
            cost -= (among_moved + among_targets) / 2
            gradient = gradient - own_gradient
        value = max(cost, 0.0) ** (1 / self.p)
        return value, gradient * (value ** (1 - self.p) if value else 0.0)

    @property
    def _most_calls(self) -> float:
        entries = _MOST_SINKHORN_ENTRIES if self.epsilon else _MOST_ENTRIES
        return min(_MOST_CALLS, entries / self.support.distances.size)

    def _of_measure(self, measure: Array) -> float:
        distances, target = self.support.distances, self.support.masses
        if not self.epsilon:
            return wasserstein(distances, measure, target, self.p)[0]
        costs, kept = distances**self.p, measure > 0
        within = costs[np.ix_(kept, kept)], costs
        epsilon = self.epsilon * self.support.length**self.p
        return sinkhorn_divergence(costs[kept], within, measure[kept], target, epsilon) ** (1 / self.p)


class Witness(_OnHost):
    """The integral probability metric over ``sum_k c_k relu(w_k x + b_k)``, with |w_k| <= 1 and |c|^2 <= 1 / 64.

    These witnesses are 1-Lipschitz. The best c has a closed form, and the 64 units climb by Adam.
    """

    def __init__(self, dim: int = 1) -> None:
        rng = np.random.default_rng(0)
        self._units = np.column_stack([rng.normal(size=(_UNITS, dim)), rng.uniform(-1, 1, _UNITS)])
        self._adam = Adam(self._units.reshape(-1))

    def for_run(self, chart: Chart) -> Witness:
        return Witness(len(chart.centre))

    def _evaluate(self, batches: Batches) -> tuple[float, Array]:
        moved = batches.points(batches.moved)
        points = np.hstack([moved, batches.points(batches.target)])
        points = np.vstack([points, np.ones(points.shape[1])])
        signed = np.concatenate([batches.masses(batches.moved), -batches.masses(batches.target)])
        directions = self._units[:, :-1]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        active = (self._units @ points > 0) * signed
        slopes = active @ points.T
        means = (slopes * self._units).sum(axis=1)
        value = float(np.sqrt(means @ means / _UNITS))
        gradient = directions.T * means @ active[:, : moved.shape[1]] / (_UNITS * value or 1)
        self._adam.begin(np.array([_WITNESS_RATE]))
        self._adam.step((-np.sign(means)[:, None] * slopes).reshape(-1))
        return value, gradient

    def value(self, batches: Batches) -> float:
        witness = self.for_run(batches.chart)
        return max(witness._evaluate(batches)[0] for _ in range(_WITNESS_STEPS))
