"""The one loop of the search: score the pairs, assign softly, and rescore by the plan at a lower temperature.

This is graduated assignment (Gold and Rangarajan, 1996), run on several candidates, from coarse levels to fine.
"""

from collections.abc import Sequence

import numpy as np

from mmspace._runtime.threads import parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.alignment.search.assignment import assign
from mmspace.alignment.search.hints import Hints
from mmspace.alignment.structures.base import Candidate, Features, Level, Stage, Step, Structure

_DISTINCT = 0.12
"""Two plans are one candidate unless their images lie this far apart, where unrelated images lie 1 apart."""

RIVAL = 0.4
"""A rival's images lie at least this far from the best plan's."""

_HOPELESS = 2.5
"""A candidate with this many times the least misfit is dropped, or sooner if it is three tolerances behind."""

_ROUNDING = 1e-5
"""A residual below this is the rounding of single precision."""

_STALL = 0.97
"""A loose stage ends at the first step that leaves this share of the residual."""

_GIVING = 0.5
"""The strictness with which plans keep to the measure of Y when proportions may differ."""
_EMPHASIS = 4
"""The start from the hints alone weighs them this much more, so that they outweigh the pull of the masses."""


class Search:
    """Takes a structure's starts through its stages, and keeps the best distinct candidates after each."""

    def __init__(self, structure: Structure, hints: Hints) -> None:
        self.structure, self.hints = structure, hints

    def run(self) -> list[Candidate]:
        """The best candidate, and then its rivals. Their plans are sparse."""
        candidates = []
        for starts, stage, also_from_hints in self.structure.openings():
            if also_from_hints and self.hints.say_something:
                candidates += self._through(stage, [self._hints_alone(stage.level)])
            candidates += self._through(stage, starts)
        for stage in self.structure.stages():
            candidates = self._through(stage, candidates)
        limit = (1 + self.structure.tolerance) * min(candidate.misfit for candidate in candidates)
        rivals = self._best([c for c in candidates if c.misfit <= limit], len(candidates), RIVAL)
        self.structure.forget()
        return [candidate.make_sparse() for candidate in rivals]

    def _hints_alone(self, level: Level) -> Features:
        """First scores that follow what is known, and nothing else."""
        return Features.joined(
            [(_EMPHASIS * weight, part) for weight, part in self.hints.features(level, None)]
        )

    def _through(self, stage: Stage, starts: Sequence[Candidate | Features]) -> list[Candidate]:
        return self._best(parallel_map(lambda start: self._sharpened(start, stage), starts), stage.survivors)

    def _sharpened(self, start: Candidate | Features, stage: Stage) -> Candidate:
        candidate = start if isinstance(start, Candidate) else self._assigned([(1, start)], None, stage, None)
        for step in stage.steps[:-1]:
            if stage.settled < 1 and candidate.plan.max(axis=1).sum() >= stage.settled:
                break
            before, candidate = candidate, self._step(candidate, stage, step, measure=step.slack > 0)
            if stage.loose and candidate.residual > _STALL * before.residual:
                break
        candidate = self._step(candidate, stage, stage.steps[-1], measure=True)
        if stage.loose and isinstance(start, Candidate):
            candidate.misfit = np.sqrt(start.misfit * candidate.misfit)
        return candidate

    def _step(self, before: Candidate, stage: Stage, step: Step, *, measure: bool) -> Candidate:
        structure, level = self.structure, stage.level
        found = structure.rescore(before, level, step)
        gain = 1 / (step.temperature + step.slack * before.residual)
        parts = [(step.likeness, structure.descriptions(level))] if step.likeness else []
        if not isinstance(found, Features):
            found *= gain
            after = self._assigned(parts, found, stage, before, gain)
            residual = structure.residual(after) if measure else before.residual
        elif structure.partial:
            row_costs, col_costs = _nearest_costs(found)
            after = self._assigned(
                [(gain, found), *parts], None, stage, before, gain, _trust(row_costs, col_costs, level)
            )
            residual = _typical(row_costs, col_costs, level)
        else:
            after = self._assigned([(gain, found), *parts], None, stage, before, gain)
            residual = float(found.column_costs(after.plan).sum()) if measure else before.residual
        after.residual, after.memory = residual, before.memory
        if measure:
            after.misfit = (residual + _ROUNDING) * self.hints.surprise(after)
        return after

    def _assigned(
        self,
        parts: list[tuple[float, Features]],
        table: Array | None,
        stage: Stage,
        before: Candidate | None,
        gain: float = 1.0,
        trust: Array | float = 1.0,
    ) -> Candidate:
        """The plan for the sum of a table of scores, the weighted `parts` and the hints."""
        level = stage.level
        if everything := [*parts, *self.hints.features(level, before)]:
            features = Features.joined(everything)
            if table is None:
                table = features.scores()
            else:
                for rows in row_spans(len(table), table.shape[1], 2**22):
                    table[rows] += Features(features.x[rows], features.y).scores()
        assert table is not None
        self.hints.keep_labels(table, level.x.points, level.y.points)
        self.hints.keep_pairs(table, level.x.points, level.y.points)
        warm = before is not None and before.level is level
        potentials = before.potentials.copy() if before and warm else np.zeros(table.shape[1], np.float32)
        strictness = _GIVING if stage.loose else self.structure.strictness
        if self.hints.proportions_may_differ:
            strictness = min(strictness, max(_GIVING, 1 - 1 / (1 + gain * self.structure.mass_penalty)))
        masses = level.x.masses * trust
        sweeps = self.structure.sweeps * (1 if warm else 2)
        return Candidate(
            level,
            assign(table, masses / masses.sum(), level.y.masses, potentials, strictness, sweeps),
            potentials,
        )

    def _best(self, candidates: list[Candidate], count: int, apart: float = _DISTINCT) -> list[Candidate]:
        """Up to `count` candidates that lie `apart`, best first. A wholly different one always has a place."""
        if len(candidates) == 1:
            return candidates
        candidates = sorted(candidates, key=lambda candidate: candidate.misfit)
        limit = min(_HOPELESS, 1 + 3 * self.structure.tolerance) * candidates[0].misfit
        candidates = [c for c in candidates if c.misfit <= limit]
        positions = self.structure.scaled_positions(candidates[0].level.y)
        images = [c.plan @ positions / c.marginals[0][:, None] for c in candidates]

        def separation(i: int, k: int) -> float:
            return float(np.sqrt(candidates[i].marginals[0] @ ((images[i] - images[k]) ** 2).sum(axis=1)))

        chosen = [0]
        for least, most in (max(apart, RIVAL), min(count, 2)), (apart, count):
            for k in range(1, len(candidates)):
                if len(chosen) < most and all(separation(i, k) > least for i in chosen):
                    chosen.append(k)
        return [candidates[k] for k in sorted(chosen)]


def _nearest_costs(features: Features) -> tuple[Array, Array]:
    """The cost of the best partner of each point of X, and of each point of Y."""
    scores = features.scores()
    return np.maximum(-scores.max(axis=1), 0) + _ROUNDING, np.maximum(-scores.max(axis=0), 0) + _ROUNDING


def _typical(row_costs: Array, col_costs: Array, level: Level) -> float:
    """The geometric mean of the costs, in the space that lies more nearly whole within the other."""
    return float(np.exp(min(level.x.masses @ np.log(row_costs), level.y.masses @ np.log(col_costs))))


def _trust(row_costs: Array, col_costs: Array, level: Level) -> Array:
    """A weight for each point of X that falls where even its best partner fits badly."""
    with np.errstate(over="ignore"):
        return 1 / (1 + (row_costs / (2 * _typical(row_costs, col_costs, level))) ** 4) + 1e-6
