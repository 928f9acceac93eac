"""From two spaces to trained maps: align, fit a start to each candidate, and race the starts."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.checks import as_pair, check_choice, check_integer, check_rng, warn
from mmspace._runtime.device import current_gpu
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.rows import stratified
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import ConvergenceWarning, Seed
from mmspace.alignment.init import Init
from mmspace.alignment.known import Known
from mmspace.alignment.outcome import search_spaces
from mmspace.alignment.solve import alignment_of
from mmspace.matching.models.maps import Maps, as_maps
from mmspace.matching.models.network import Layout, Pair
from mmspace.matching.objective.terms import Objective
from mmspace.matching.result import Matching, Origin
from mmspace.matching.start import Targeted, best_fit
from mmspace.matching.training.guide import Guide
from mmspace.matching.training.run import Schedule, Task, Training
from mmspace.transport.exact import Plan

_RACE_ROUNDS = 3
_HOPELESS = 2.0

_GUIDE_SIZE, _MOST_PINNED = 256, 1024
_GUIDE_WEIGHT, _PAIR_WEIGHT = 0.5, 0.5
"""What the mean error of the aligned points, and of the known pairs, counts for beside the objective's scale."""

_MOST_SCALE_RATIO = 3.5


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
    ) -> "Fitting":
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
        is_trained = bool(run.steps) and _beats(task, run.best, starts[0].maps)
        (f, g), origin = (run.best, start.origin) if is_trained else starts[0][1:]
        if task.guides:
            f, g = (
                guide.through_pairs(h, s.fixed(1024).points)
                for guide, h, s in zip(task.guides, (f, g), task.samplers)
            )
        history = np.array(run.history)
        matching = Matching(
            run.converged,
            run.steps,
            history,
            is_trained,
            task.objective,
            (f, g),
            origin,
            self.progress,
            current_gpu() if self.cuda else None,
        )
        if isinstance(self.init, Matching) and self._continues(objective) and not task.guides:
            given = replace(matching, is_trained=False, _maps=starts[0].maps)
            matching = min(matching, given, key=lambda m: m.value)
        return task, matching

    def _reserve(self, objective: Objective) -> None:
        size = 0
        for maps, source, target in zip(self.maps, objective.charts, objective.charts[::-1]):
            layout = Layout(len(source.centre), maps.widths, len(target.centre))
            batch = min(len(source.space), self.schedule.batch_size or 256)
            size += self.n_init * (48 * layout.size + 8 * batch * (layout.n_in + sum(layout.widths)))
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
        spaces = objective.charts[0].space, objective.charts[1].space
        if isinstance(self.init, str):
            outcome = search_spaces(*spaces, known)
            # The objective cannot judge what is known, nor left from right, so it must not overrule the alignment.
            count = (
                min(self.n_init, len(outcome.candidates))
                if known.is_empty and not outcome.structure.is_oriented
                else 1
            )
            plans = [outcome.plan(k) for k in range(count)]
            ambiguous = len(outcome.candidates) > 1
            origins = [
                Origin(functools.partial(alignment_of, outcome, known, k), ambiguous) for k in range(count)
            ]
            if all(chart.embedding for chart in objective.charts) and (f := outcome.isometry()) is not None:
                x, y = objective.charts
                objective = replace(objective, charts=(x, y.isometric_to(x, f)))
                plans = [Plan(x.support[0], f[x.support[0]], x.support[1])]
        else:
            entries = Init.read(self.init, *spaces).plan.tocoo()
            plans = [Plan(*(part[entries.data > 0] for part in (entries.row, entries.col, entries.data)))]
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
        runs, schedule = (
            [Training(task, start.maps, self.schedule, self.rng) for start in starts],
            self.schedule,
        )
        with progress_bar(None if schedule.tol else schedule.max_iter, "gmmd", self.progress) as bar:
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


def _beats(task: Task, trained: Pair, start: Pair) -> bool:
    """Steps can approach an exact isometry but not hold it, so the start stands unless it is clearly beaten."""
    before, after = (task.value(pair, task.judge_size, true=True) for pair in (start, trained))
    return bool(after < before - task.margin)


def _guides(
    objective: Objective, known: Known, aligned: tuple[Targeted, Targeted] | None
) -> tuple[Guide, ...]:
    """A guide for each map, if anything is known."""
    pairs = known.pairs[:: -(-len(known.pairs) // _MOST_PINNED) or 1]
    if known.is_empty or (aligned is None and not len(pairs)):
        return ()

    def guide(side: int) -> Guide:
        source, target = objective.charts[side], objective.charts[1 - side]
        weights = np.full(len(pairs), _PAIR_WEIGHT / max(len(pairs), 1))
        parts = [(source.coordinates[pairs[:, side]], target.coordinates[pairs[:, 1 - side]], weights)]
        if aligned:
            picks, counts = np.unique(
                stratified(np.cumsum(aligned[side].weights), _GUIDE_SIZE), return_counts=True
            )
            parts.append(
                (
                    aligned[side].points[picks],
                    aligned[side].targets[picks],
                    _GUIDE_WEIGHT / _GUIDE_SIZE * counts,
                )
            )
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
