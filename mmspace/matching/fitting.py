"""From two spaces to trained maps: align, fit a start to each candidate, and race the starts."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.gpu.device import current_gpu
from mmspace._runtime.numerics.rows import stratified_sample
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import as_pair, check_choice, check_integer, check_rng, warn
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import ConvergenceWarning, Seed
from mmspace.alignment.known import Known
from mmspace.alignment.outcome import search_spaces
from mmspace.alignment.solve import alignment_of
from mmspace.alignment.starts.init import Init
from mmspace.matching.models.maps import Maps, as_maps
from mmspace.matching.models.network import Layout, Pair
from mmspace.matching.objective.terms import Objective
from mmspace.matching.result import Matching, Origin
from mmspace.matching.start import Targeted, best_fit
from mmspace.matching.training.guide import Guide
from mmspace.matching.training.run import Schedule, Task, Training, effort_for
from mmspace.transport.exact import Plan

_RACE_ROUNDS = 3
"""The rounds that each start is trained for, before the leader is chosen."""

_HOPELESS = 2.0
"""A start whose value is over this many times the best one's is dropped."""

_GUIDE_SIZE, _MOST_PINNED = 256, 1024
"""The most aligned points, and the most known pairs, that guide training."""

_HELD_SIZE = 1024
"""The points whose images are held still while a map is bent through known pairs."""

_GUIDE_WEIGHT, _PAIR_WEIGHT = 0.5, 0.5
"""What the mean error of the aligned points, and of the known pairs, counts for beside the objective's scale."""

_MOST_SCALE_RATIO = 3.5
"""Spaces whose mean distances differ by more than this factor get a warning."""

_BYTES_A_PARAMETER = 48
"""For a parameter in training: itself, its gradient, Adam's moments and the copies that are kept."""


class _Start(NamedTuple):
    value: float
    maps: Pair
    origin: Origin


@dataclass(frozen=True)
class Fitting:
    """The options that `gmmd` and `ubgm` share, checked."""

    maps: tuple[Maps, Maps]
    init: Any
    n_init: int
    schedule: Schedule
    rng: np.random.Generator
    cuda: bool
    progress: bool | None

    @classmethod
    def checked(
        cls,
        maps: Any,
        init: Any,
        n_init: int,
        schedule: Schedule,
        rng: Seed,
        cuda: bool,
        progress: bool | None,
    ) -> Fitting:
        if isinstance(init, str):
            check_choice("init, unless it is a start,", init, ("anchors", "random"))
        f_maps, g_maps = map(as_maps, as_pair("maps", maps))
        init = "anchors" if init is None else init
        return cls(
            (f_maps, g_maps), init, check_integer("n_init", n_init), schedule, check_rng(rng), cuda, progress
        )

    def fit(self, objective: Objective, known: Known) -> tuple[Task, Matching]:
        if self.cuda:
            objective.check_device()
        self._reserve(objective)
        _warn_of_scales(objective)
        if isinstance(self.init, str) and self.init == "random":
            task = Task(objective, self.maps, self.cuda, _guides(objective, known, None))
            starts = [_Start(0, task.networks((None, None), self.rng), Origin()) for _ in range(self.n_init)]
        else:
            task, starts = self._aligned(objective, known)
        start, run = self._race(task, starts)
        if run.steps and not run.converged:
            message = (
                f"The maps were still improving after max_iter={run.steps} steps. Raise max_iter or tol."
            )
            warn(message, ConvergenceWarning)
        is_trained = bool(run.steps) and _beats(task, run.best, starts[0])
        f, g = run.best if is_trained else starts[0].maps
        if task.guides:
            f = task.guides[0].through_pairs(f, task.samplers[0].fixed(_HELD_SIZE).points)
            g = task.guides[1].through_pairs(g, task.samplers[1].fixed(_HELD_SIZE).points)
        matching = Matching(
            converged=run.converged,
            n_iter=run.steps,
            history=np.array(run.history),
            is_trained=is_trained,
            _objective=task.objective,
            _maps=(f, g),
            _origin=(start if is_trained else starts[0]).origin,
            _progress=self.progress,
            _gpu=current_gpu() if self.cuda else None,
        )
        if isinstance(self.init, Matching) and self._continues(objective) and not task.guides:
            given = replace(matching, is_trained=False, _maps=starts[0].maps)
            matching = min(matching, given, key=lambda m: m.value)
        return task, matching

    def _reserve(self, objective: Objective) -> None:
        size = 0
        for maps, source, target in zip(self.maps, objective.charts, objective.charts[::-1]):
            layout = Layout(len(source.centre), maps.widths, len(target.centre))
            batch = min(len(source.space), self.schedule.batch_size or effort_for(objective).batch_size)
            size += self.n_init * (
                _BYTES_A_PARAMETER * layout.size + 8 * batch * (layout.n_in + sum(layout.widths))
            )
        reserve(size, f"Training {self.maps[0]!r} from {self.n_init} starts")

    def _continues(self, objective: Objective) -> bool:
        """Whether `init` is a matching whose networks can be trained further as they are."""
        return isinstance(self.init, Matching) and all(
            network.layout.widths == maps.widths and np.array_equal(chart.coordinates, own.coordinates)
            for network, maps, chart, own in zip(
                self.init._maps, self.maps, self.init._objective.charts, objective.charts
            )
        )

    def _aligned(self, objective: Objective, known: Known) -> tuple[Task, list[_Start]]:
        """The task, and the best variant of each candidate, without those too far behind to win."""
        if isinstance(self.init, str):
            objective, plans, origins = _searched(objective, known, self.n_init)
        else:
            entries = Init.read(self.init, *(chart.space for chart in objective.charts)).plan.tocoo()
            held = entries.data > 0
            plans = [Plan(entries.row[held], entries.col[held], entries.data[held])]
            origins = [self.init._origin if isinstance(self.init, Matching) else Origin.at(self.init)]
        targeted = [Targeted.both_ways(plan, objective.charts) for plan in plans]
        task = Task(objective, self.maps, self.cuda, _guides(objective, known, targeted[0]))
        if known.partial or known.labels:
            task.hold_to(plans[0])
        starts = []
        for pairs, origin in zip(targeted, origins):
            if self._continues(objective):
                starts.append(_Start(0.0, task.within_classes(self.init._maps), origin))
            else:
                starts.append(_Start(*best_fit(task, *pairs, self.rng), origin))
        starts.sort(key=lambda start: start.value)
        return task, [start for start in starts if start.value <= _HOPELESS * starts[0].value]

    def _race(self, task: Task, starts: list[_Start]) -> tuple[_Start, Training]:
        """Train each start briefly, and the leader to the end."""
        runs = [Training(task, start.maps, self.schedule, self.rng) for start in starts]
        total = None if self.schedule.tol else self.schedule.max_iter
        with progress_bar(total, "gmmd", self.progress) as bar:
            leader = runs[0]
            if len(runs) > 1 and not leader.converged:
                for run in runs * _RACE_ROUNDS:
                    if not run.finished:
                        bar.update(run.advance())
                leader = min(runs, key=lambda run: task.value(run.best, task.judge_size))
            while not leader.finished:
                bar.update(leader.advance())
                bar.set_postfix(value=leader.best_value, refresh=False)
        return starts[runs.index(leader)], leader


def _searched(objective: Objective, known: Known, most: int) -> tuple[Objective, list[Plan], list[Origin]]:
    """The candidates of `align`. If two embedded spaces prove to be isometric, the objective gets charts that are."""
    x, y = objective.charts
    outcome = search_spaces(x.space, y.space, known)
    # The objective cannot judge what is known, nor left from right, so it must not overrule the alignment.
    may_choose = known.is_empty and not outcome.structure.is_oriented
    chosen = range(min(most, len(outcome.candidates)) if may_choose else 1)
    is_ambiguous = len(outcome.candidates) > 1
    origins = [Origin(functools.partial(alignment_of, outcome, known, k), is_ambiguous) for k in chosen]
    isometry = outcome.isometry() if x.embedding and y.embedding else None
    if isometry is None:
        return objective, [outcome.plan(k) for k in chosen], origins
    points, masses = x.support
    objective = replace(objective, charts=(x, y.isometric_to(x, isometry)))
    return objective, [Plan(points, isometry[points], masses)], origins


def _beats(task: Task, trained: Pair, start: _Start) -> bool:
    """Steps can approach an exact isometry but not hold it, so the start stands unless it is clearly beaten."""
    # A start that was judged already has its value, unless that was under an embedding's rough distances.
    is_known = start.value and not any(chart.embedding for chart in task.objective.charts)
    before = start.value if is_known else task.value(start.maps, task.judge_size, true=True)
    after = task.value(trained, task.judge_size, true=True)
    return bool(after < before - task.margin)


def _guides(
    objective: Objective, known: Known, aligned: tuple[Targeted, Targeted] | None
) -> tuple[Guide, ...]:
    """A guide for each map, if anything is known."""
    stride = max(math.ceil(len(known.pairs) / _MOST_PINNED), 1)
    pairs = known.pairs[::stride]
    if known.is_empty or (aligned is None and not len(pairs)):
        return ()

    def guide(side: int) -> Guide:
        source, target = objective.charts[side], objective.charts[1 - side]
        weights = np.full(len(pairs), _PAIR_WEIGHT / max(len(pairs), 1))
        parts = [(source.coordinates[pairs[:, side]], target.coordinates[pairs[:, 1 - side]], weights)]
        if aligned:
            points, targets, weights = aligned[side]
            picks, shares = stratified_sample(weights, _GUIDE_SIZE)
            parts.append((points[picks], targets[picks], _GUIDE_WEIGHT * shares))
        points, targets, weights = map(np.concatenate, zip(*parts))
        return Guide(points, targets, weights, len(pairs))

    return guide(0), guide(1)


def _warn_of_scales(objective: Objective) -> None:
    small, large = sorted(chart.mean_distance for chart in objective.charts)
    if large > _MOST_SCALE_RATIO * small > 0:
        warn(
            f"The mean distance of one space is {large / small:.3g} times the other's, so maps that keep distances "
            "cannot carry one onto the other. Unless that is meant, pass X.normalized() and Y.normalized().",
        )
