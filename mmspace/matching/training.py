"""Minibatch training of a pair of maps, with its stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.matching.adam import Adam
from mmspace.matching.batches import Sample, Sampler
from mmspace.matching.general import General
from mmspace.matching.geometry import Couples
from mmspace.matching.maps import Frame, Maps
from mmspace.matching.network import Network, Pair
from mmspace.matching.objective import Objective

TOL = 5e-3
ROUND = 50
_WARM_UP = 20
_MONITOR_SIZE = 1024
_DECAY = 0.3
_N_DECAYS = 3
_PATIENCE = 2
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    learning_rate: float
    max_iter: int
    tol: float

    @classmethod
    def checked(cls, batch_size: int, learning_rate: float, max_iter: int, tol: float) -> "Schedule":
        return cls(
            check_integer("batch_size", batch_size, 2),
            check_number("learning_rate", learning_rate),
            check_integer("max_iter", max_iter, 0),
            check_number("tol", tol, 0),
        )


class Problem:
    """What every training of one pair of spaces shares."""

    def __init__(self, objective: Objective, maps: tuple[Maps, Maps]) -> None:
        x, y = objective.charts
        self.objective, self.maps = objective, maps
        self.frames = Frame.between(x, y), Frame.between(y, x)
        self.samplers = Sampler(x), Sampler(y)
        self._samples: dict[int, tuple[Sample, Sample]] = {}

    def networks(self, affines: tuple[Array | None, Array | None], rng: np.random.Generator) -> Pair:
        f, g = (
            maps.network(affine, frame, rng) for maps, affine, frame in zip(self.maps, affines, self.frames)
        )
        return f, g

    def value(self, pair: Pair, size: int, *, true: bool = False) -> float:
        """The objective on fixed samples of up to `size` points, by the charts' formulas unless `true`."""
        if size not in self._samples:
            self._samples[size] = self.samplers[0].fixed(size), self.samplers[1].fixed(size)
        (x, a), (y, b) = self._samples[size]
        # Single precision leaves an MMD uncertain by 3e-4, which matters only beside a near-perfect match.
        for dtype in np.float32, np.float64:
            terms = self.objective.score(
                (pair[0].copy(dtype), pair[1].copy(dtype)), x.astype(dtype), a, y, b, true=true
            )
            if not terms.value < 1e-3 * self.objective.scale:
                break
        return terms.value

    def is_negligible(self, value: float) -> bool:
        return value <= _NEGLIGIBLE * self.objective.scale


class _Learner:
    """One map in training. It writes each batch into `source`, and the batch's images into `images`."""

    def __init__(
        self, start: Network, maps: Maps, frame: Frame, points: Array, source: Array, images: Array
    ) -> None:
        self._maps, self._frame, self._source, self._images = maps, frame, source, images
        self._columns = np.ascontiguousarray(points.T, dtype=np.float32)
        self._network, self._gradient = start.copy(np.float32), start.copy(np.float32)
        self._activations = self._network.buffers(source.shape[1])
        self._scratch = self._network.buffers(source.shape[1])
        self._step_size = maps.step_size(frame)
        self._adam = Adam(self._network.parameters)
        self._returning: Network | None = None

    def forward(self, batch: Array) -> None:
        self._source[:] = self._columns.take(batch, axis=1, out=self._activations[0][:-1], mode="clip")
        self._images[:] = self._network.forward(self._activations)

    def bring_back(self, images: Array, pull: Callable[[Array], Array]) -> Array:
        """Map the other's `images` home, and keep the gradient that `pull` gives there for the next update.

        Return the gradient in `images`.
        """
        activations, scratch = (self._network.buffers(images.shape[1]) for _ in range(2))
        activations[0][:-1] = images
        delta = pull(self._network.forward(activations))
        self._returning = self._returning or self._network.copy(np.float32)
        self._network.backward(activations, delta, scratch, self._returning)
        return self._network.input_gradient(delta, scratch)

    def update(self, delta: Array, rate: float) -> None:
        self._network.backward(self._activations, delta, self._scratch, self._gradient)
        if self._returning:
            self._gradient.parameters += self._returning.parameters
        self._maps.constrain_gradient(self._gradient.affine, self._network.affine, self._frame)
        self._adam.step(self._gradient.parameters, rate * self._step_size)
        self._maps.retract(self._network.affine, self._frame)

    def take_mean(self) -> Network:
        """The average map since the last call."""
        mean = Network(self._network.layout, self._adam.mean).copy(np.float64)
        self._adam.restart_mean()
        if not np.isfinite(mean.parameters).all():
            raise ValueError("Training diverged. Lower learning_rate.")
        self._maps.project(mean.affine, self._frame)
        return mean


class Training:
    """One run from one start, advanced a round of `ROUND` steps at a time.

    After each round, the round's average maps are scored on fixed samples. When `_PATIENCE` rounds together
    gain less than `tol` of the value, the learning rate drops; at the `_N_DECAYS`-th such stall the run has
    converged. With ``tol=0`` it takes all its steps, and has converged if it ends in a stall by `TOL`. A half
    cosine over `max_iter` caps the rate throughout.
    """

    def __init__(self, problem: Problem, start: Pair, schedule: Schedule, rng: np.random.Generator) -> None:
        self._problem, self._schedule, self._rng = problem, schedule, rng
        self._objective = problem.objective.for_run()
        x, y = problem.samplers
        sizes = min(len(x), schedule.batch_size), min(len(y), schedule.batch_size)
        dims = x.whole.points.shape[1], y.whole.points.shape[1]
        self._couples = couples = Couples(*sizes, *dims, np.empty(0, dtype=np.float32))
        for masses, sampler in (couples.a, x), (couples.b, y):
            masses[:] = sampler.whole.weights if len(masses) == len(sampler) else 1 / len(masses)
        self._learners = (
            _Learner(start[0], problem.maps[0], problem.frames[0], x.whole.points, couples.x, couples.fx),
            _Learner(start[1], problem.maps[1], problem.frames[1], y.whole.points, couples.y, couples.gy),
        )
        self._threaded = min(size * net.layout.size for size, net in zip(sizes, start)) > 2e6
        self.steps = self._decays = self._stalls = 0
        self.start = self.best = start
        self.history = [problem.value(start, _MONITOR_SIZE)]
        # The first rounds may score below a good start, so progress is measured among trained maps alone.
        self.best_value = self._mark = math.inf
        self.converged = problem.is_negligible(self.history[0])

    @property
    def finished(self) -> bool:
        return self.steps >= self._schedule.max_iter or (self.converged and self._schedule.tol > 0)

    def _rate(self) -> float:
        cosine = (1 + math.cos(math.pi * self.steps / self._schedule.max_iter)) / 2
        return self._schedule.learning_rate * min((self.steps + 1) / _WARM_UP, cosine, _DECAY**self._decays)

    def _batches(self, count: int) -> list[Array]:
        size = self._schedule.batch_size
        return [
            sampler.draw(size, count, self._rng)
            if len(sampler) > size
            else np.tile(np.arange(len(sampler)), (count, 1))
            for sampler in self._problem.samplers
        ]

    def _pulls(self) -> tuple[Array, Array]:
        objective, c, (f, g) = self._objective, self._couples, self._learners
        in_fx, in_gy = objective.pulls(c)
        if isinstance(objective, General) and objective.cycle:
            in_fx += g.bring_back(c.fx, lambda back: objective.returns(0, back, c.x, c.a)[1])
            in_gy += f.bring_back(c.gy, lambda back: objective.returns(1, back, c.y, c.b)[1])
        return in_fx, in_gy

    def advance(self) -> int:
        """Run one round, and return its number of steps."""
        # Without a stopping rule to serve, scores are needed less often.
        count = min(ROUND if self._schedule.tol else 5 * ROUND, self._schedule.max_iter - self.steps)
        batches = self._batches(count)
        deltas: tuple[Array, ...] = ()

        def turn(task: tuple[int, int, float]) -> None:
            # One task learns from the last batch and maps the next, so threads meet only twice a step.
            side, step, rate = task
            if step:
                self._learners[side].update(deltas[side], rate)
            if step < count:
                self._learners[side].forward(batches[side][step])

        for step in range(count + 1):
            rate = self._rate()
            parallel_map(turn, [(0, step, rate), (1, step, rate)], threaded=self._threaded)
            self.steps += step > 0
            if step < count:
                deltas = self._pulls()
        self._check((self._learners[0].take_mean(), self._learners[1].take_mean()))
        return count

    def _check(self, pair: Pair) -> None:
        value = self._problem.value(pair, _MONITOR_SIZE)
        self.history.append(value)
        if value < self.best_value:
            self.best, self.best_value = pair, value
        if value < self._mark * (1 - (self._schedule.tol or TOL)) and not self._problem.is_negligible(value):
            self._mark, self._stalls = value, 0
        else:
            self._stalls += 1
        if not self._schedule.tol:
            self.converged = self._stalls >= _PATIENCE
        elif self._stalls >= _PATIENCE:
            self._decays, self._stalls = self._decays + 1, 0
            self.converged = self._decays >= _N_DECAYS
