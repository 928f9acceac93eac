"""Minibatch training of a pair of maps, with its stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmspace._runtime.gpu.device import Both, place, recorded
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.matching.chart import Chart
from mmspace.matching.models.maps import Frame, Maps
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.objective.terms import Objective, Terms
from mmspace.matching.training.batches import Sample, Sampler
from mmspace.matching.training.guide import Guide
from mmspace.matching.training.learner import Learner
from mmspace.transport.exact import Plan

TOL = 5e-3

_WARM_UP = 20
"""The steps over which the learning rate rises from 0."""

_DECAY, _N_DECAYS = 0.3, 3
"""The factor on the learning rate at each stall, and the stalls after which a run has converged."""

_SAMPLE_SIZE, _NOISE_SHARE = 256, 0.25
"""Spaces larger than this are samples of laws, and freer maps must gain this share of their sampling noise."""

_NEGLIGIBLE, _NEAR_PERFECT = 1e-6, 1e-3
"""Shares of the objective's scale: a value that is as good as 0, and one that needs double precision."""

_UNWATCHED_ROUND = 250
"""The steps between two scores when there is no stopping rule to serve."""

_THREADED_WORK = 2e6
"""The multiplications in one map's batch that repay giving each map a thread."""

_WIDE = 256
"""With more dimensions than this in all, steps are dear."""


class Effort(NamedTuple):
    """What training spends. `benchmarks/gmmd_bent.py` and `benchmarks/align.py` set the values."""

    batch_size: int
    round: int
    """The steps between two scores."""
    patience: int
    """The rounds in which a gain must come."""
    tol_factor: float
    rate_factor: float
    monitor_size: int
    """The points a side on which progress is measured."""
    judge_size: int
    """The points a side on which rival maps are compared."""


_EFFORT = Effort(256, round=50, patience=2, tol_factor=1, rate_factor=1, monitor_size=1024, judge_size=4096)
_EFFORT_IF_WIDE = Effort(
    64, round=20, patience=1, tol_factor=8, rate_factor=2.5, monitor_size=512, judge_size=512
)


def effort_for(objective: Objective) -> Effort:
    return _EFFORT_IF_WIDE if sum(len(chart.centre) for chart in objective.charts) > _WIDE else _EFFORT


@dataclass(frozen=True)
class Schedule:
    """The user's options for training."""

    batch_size: int | None
    learning_rate: float
    max_iter: int
    tol: float

    @classmethod
    def checked(cls, batch_size: int | None, learning_rate: float, max_iter: int, tol: float) -> Schedule:
        return cls(
            None if batch_size is None else check_integer("batch_size", batch_size, 2),
            check_number("learning_rate", learning_rate),
            check_integer("max_iter", max_iter, 0),
            check_number("tol", tol, 0),
        )


class Task:
    """What every training of one pair of spaces shares."""

    def __init__(
        self,
        objective: Objective,
        maps: tuple[Maps, Maps],
        cuda: bool = False,
        guides: tuple[Guide, ...] = (),
    ) -> None:
        x, y = objective.charts
        self.objective, self.maps, self.cuda, self.guides = objective, maps, cuda, guides
        self.frames = Frame.between(x, y), Frame.between(y, x)
        self.samplers = Sampler(x), Sampler(y)
        self.effort = effort_for(objective)
        self._samples: dict[int, tuple[Sample, Sample]] = {}

    def hold_to(self, plan: Plan) -> None:
        """Train on the marginals of a plan, in place of the spaces' own measures."""

        def sampler(chart: Chart, points: Array) -> Sampler:
            masses = np.bincount(points, plan.masses)
            return Sampler(chart, (np.flatnonzero(masses), masses[masses > 0] / masses.sum()))

        self.samplers = (
            sampler(self.objective.charts[0], plan.rows),
            sampler(self.objective.charts[1], plan.cols),
        )

    @property
    def is_sampled(self) -> bool:
        """Whether the spaces are large enough to be taken as samples of two laws."""
        return min(map(len, self.samplers)) > _SAMPLE_SIZE

    @cached_property
    def margin(self) -> float:
        """What freer maps must gain to be preferred. Between independent samples they can always bend to the noise."""
        return _NOISE_SHARE * self.objective.sampling_noise if self.is_sampled else 0.0

    @property
    def judge_size(self) -> int:
        """The points a side on which rival maps are compared: fewer if the divergence is dear."""
        is_cheap = self.objective.divergence.from_pair_sums
        return self.effort.judge_size if is_cheap else self.effort.monitor_size

    def within_classes(self, pair: Pair) -> Pair:
        f, g = (network.copy(np.float64) for network in pair)
        for network, maps, frame in zip((f, g), self.maps, self.frames):
            maps.project(network.affine, frame)
        return f, g

    def networks(self, affines: tuple[Array | None, Array | None], rng: np.random.Generator) -> Pair:
        f, g = (
            maps.network(affine, frame, rng) for maps, affine, frame in zip(self.maps, affines, self.frames)
        )
        return f, g

    def terms(self, pair: Pair, size: int, dtype: type, *, true: bool) -> Terms:
        """The objective on up to `size` fixed points, by the charts' formulas unless `true`."""
        cuda = self.cuda and self.objective.scores_on_device(true=true)
        if size not in self._samples:
            self._samples[size] = self.samplers[0].fixed(size), self.samplers[1].fixed(size)
        x, a, y, b = (place(part, cuda) for sample in self._samples[size] for part in sample)
        f, g = (network.copy(dtype, cuda) for network in pair)
        return self.objective.score((f, g), x.astype(dtype), a, y, b, true=true)

    def value(self, pair: Pair, size: int, *, true: bool = False) -> float:
        """The value of `terms`, with any guides."""
        # Single precision leaves an MMD uncertain by 3e-4, which matters only beside a near-perfect match.
        for dtype in np.float32, np.float64:
            terms = self.terms(pair, size, dtype, true=true)
            if not terms.value < _NEAR_PERFECT * self.objective.scale:
                break
        return terms.value + self.objective.scale * sum(guide.value(h) for guide, h in zip(self.guides, pair))

    def is_negligible(self, value: float) -> bool:
        return value <= _NEGLIGIBLE * self.objective.scale


class Training:
    """One run from one start, advanced a round of steps at a time.

    After each round, the round's average maps are scored on fixed samples. When a few rounds together
    gain less than `tol` of the value, the learning rate drops; at the `_N_DECAYS`-th such stall the run has
    converged. With ``tol=0`` it takes all its steps, and has converged if it ends in a stall by `TOL`. A half
    cosine over `max_iter` caps the rate throughout.
    """

    def __init__(self, task: Task, start: Pair, schedule: Schedule, rng: np.random.Generator) -> None:
        self._task, self._schedule, self._rng = task, schedule, rng
        self._objective = task.objective.for_run()
        self._guides = [guide.for_steps(task.cuda) for guide in task.guides]
        self._round = task.effort.round if schedule.tol else _UNWATCHED_ROUND
        self._batch_size = schedule.batch_size or task.effort.batch_size
        self._replay: Callable[[], None] | None = None
        x, y = task.samplers
        sizes = min(len(x), self._batch_size), min(len(y), self._batch_size)
        dims = x.whole.points.shape[1], y.whole.points.shape[1]
        self._couples = couples = Couples(*sizes, *dims, place(np.empty(0, dtype=np.float32), task.cuda))
        for masses, sampler in (couples.a, x), (couples.b, y):
            is_whole = len(masses) == len(sampler)
            masses[:] = place(sampler.whole.weights, task.cuda) if is_whole else 1 / len(masses)
        self._learners = (
            Learner(
                start[0], task.maps[0], task.frames[0], x.whole.points, couples.x, couples.fx, self._round
            ),
            Learner(
                start[1], task.maps[1], task.frames[1], y.whole.points, couples.y, couples.gy, self._round
            ),
        )
        work = min(size * network.layout.size for size, network in zip(sizes, start))
        self._threaded = not task.cuda and work > _THREADED_WORK
        self.steps = self._decays = self._stalls = 0
        self.best = start
        self.history = [task.value(start, task.effort.monitor_size)]
        # The first rounds may score below a good start, so progress is measured among trained maps alone.
        self.best_value = self._mark = math.inf
        self.converged = task.is_negligible(self.history[0])

    @property
    def finished(self) -> bool:
        return self.steps >= self._schedule.max_iter or (self.converged and self._schedule.tol > 0)

    def _rates(self, count: int) -> Array:
        steps = self.steps + np.arange(count)
        cosine = (1 + np.cos(np.pi * steps / self._schedule.max_iter)) / 2
        warm_up = (steps + 1) / _WARM_UP
        shares = np.minimum(np.minimum(warm_up, cosine), _DECAY**self._decays)
        return self._schedule.learning_rate * self._task.effort.rate_factor * shares

    def _batches(self, count: int) -> list[Array]:
        size = self._batch_size
        return [
            sampler.draw(size, count, self._rng)
            if len(sampler) > size
            else np.tile(np.arange(len(sampler)), (count, 1))
            for sampler in self._task.samplers
        ]

    def _gradients(self) -> tuple[Array, Array]:
        objective, c = self._objective, self._couples
        f, g = self._learners
        in_fx, in_gy = objective.gradients(c)
        if objective.cycle:
            in_fx += g.map_extra(c.fx, lambda back: objective.cycle_error(0, back, c.x, c.a)[1])
            in_gy += f.map_extra(c.gy, lambda back: objective.cycle_error(1, back, c.y, c.b)[1])
        for learner, guide in zip(self._learners, self._guides):
            learner.map_extra(guide.points, guide.gradient)
        return in_fx, in_gy

    def _on_threads(self, task: Callable[[int], None]) -> None:
        parallel_map(task, (0, 1), threaded=self._threaded)

    def _step(self, both: Both, *, last: bool = False) -> None:
        deltas = self._gradients()

        def turn(side: int) -> None:
            # One task learns from this batch and maps the next, so threads meet only twice a step.
            self._learners[side].update(deltas[side])
            if not last:
                self._learners[side].forward()

        both(turn)

    def advance(self) -> int:
        """Run one round, and return its number of steps."""
        count = min(self._round, self._schedule.max_iter - self.steps)
        for learner, batches in zip(self._learners, self._batches(count)):
            learner.begin(batches, self._rates(count))
            learner.forward()
        for _ in range(count - 1):
            if self._replay:
                self._replay()
                continue
            self._step(self._on_threads)
            if self._task.cuda and self._objective.steps_stay_on_device:
                self._replay = recorded(self._step)
        self._step(self._on_threads, last=True)
        self.steps += count
        self._check((self._learners[0].take_mean(), self._learners[1].take_mean()))
        return count

    def _check(self, pair: Pair) -> None:
        value = self._task.value(pair, self._task.effort.monitor_size)
        self.history.append(value)
        if value < self.best_value:
            self.best, self.best_value = pair, value
        least_gain = self._task.effort.tol_factor * (self._schedule.tol or TOL)
        if value < self._mark * (1 - least_gain) and not self._task.is_negligible(value):
            self._mark, self._stalls = value, 0
        else:
            self._stalls += 1
        if not self._schedule.tol:
            self.converged = self._stalls >= self._task.effort.patience
        elif self._stalls >= self._task.effort.patience:
            self._decays += 1
            self._stalls = 0
            self.converged = self._decays >= _N_DECAYS
