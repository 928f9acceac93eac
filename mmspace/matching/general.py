"""The objective of GMMD with any exponent, other divergences, or a cycle loss in place of the distortion."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mmspace._runtime.device import on_device, place
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array
from mmspace.matching.divergences import BatchDivergence, Batches
from mmspace.matching.geometry import Couples
from mmspace.matching.network import Pair
from mmspace.matching.objective import Objective, Terms
from mmspace.matching.pair_blocks import Side
from mmspace.matching.pairs import PairSums, sum_pairs


@dataclass(frozen=True, eq=False)
class General(Objective):
    """In its `Terms`, divergences stand for the MMDs, and with `cycle` its two errors for the distortions.

    `judges` are functions of a measure on a space's points. They have no gradient, so steps follow the MMD's.
    """

    p: float = 1.0
    cycle: bool = False
    divergences: tuple[BatchDivergence, ...] = ()
    judges: tuple[Callable[[Array], float], ...] = ()

    @property
    def judge_size(self) -> int:
        return 1024 if self.divergences else super().judge_size

    @property
    def steps_stay_on_device(self) -> bool:
        return not self.divergences

    def scores_on_device(self, *, true: bool) -> bool:
        return not (self.divergences or self.judges) and super().scores_on_device(true=true)

    def for_run(self) -> "General":
        return replace(self, divergences=tuple(divergence.fresh() for divergence in self.divergences))

    @property
    def _divergence_unit(self) -> float:
        return self.length if self.divergences and self.divergences[0].in_distances else 1.0

    @property
    def scale(self) -> float:
        return self.length + max(self.penalty) * self._divergence_unit

    @property
    def sampling_noise(self) -> float:
        return 0.0 if self.divergences or self.judges else super().sampling_noise

    def _batches(self, couples: Couples) -> list[Batches]:
        return [Batches(couples, side, geometry) for side, geometry in enumerate(self.geometries)]

    def _sums(self, couples: Couples, weights: tuple[float, float, float] | None = None) -> PairSums:
        return sum_pairs(
            couples,
            *self.geometries,
            weights or (1.0, 1.0, 1.0),
            gradient=weights is not None,
            exponent=self.p,
        )

    def returns(self, side: int, back: Array, home: Array, masses: Array) -> tuple[float, Array]:
        """The mean distance of points from `home` after a cycle, and the gradient of that over `scale`."""
        total, pulls, geometry = 0.0, [], self.geometries[side]
        for piece in spans(len(masses), 128):
            pair = Side(back[:, piece].astype(np.float64), home[:, piece].astype(np.float64), geometry)
            total += (masses[piece] * pair.distances[0].diagonal()).sum()
            pulls.append(
                pair.pull(
                    geometry.metric, np.diag(masses[piece].astype(np.float64)) * pair.distances[1], True
                )
            )
        return self.length * total, np.hstack(pulls).astype(back.dtype) * (self.length / self.scale)

    def score(self, pair: Pair, x: Array, a: Array, y: Array, b: Array, *, true: bool) -> Terms:
        fx, gy = pair[0](x), pair[1](y)
        couples = self.true_couples(x, a, y, b, fx, gy) if true else Couples.of(x, a, y, b, fx, gy)
        sums = self._sums(couples)
        parts = [self.length * float(total) ** (1 / self.p) for total in sums.distortions]
        if self.cycle:
            parts = [
                float(self.returns(0, pair[1](fx).T, x.T, a)[0]),
                float(self.returns(1, pair[0](gy).T, y.T, b)[0]),
                0.0,
            ]
        gaps = [float(value) for value, _ in self._mmds(sums)]
        if self.divergences:
            gaps = [
                self._divergence_unit * d.value(batches)
                for d, batches in zip(self.divergences, self._batches(couples))
            ]
        if self.judges:
            sides = zip(self.judges, self.charts, (gy, fx), (b, a))
            gaps = [
                judge(np.bincount(chart.nearest(images.astype(np.float64)), w, len(chart.space)))
                for judge, chart, images, w in sides
            ]
        return Terms(
            sum(parts) + self.penalty[0] * gaps[0] + self.penalty[1] * gaps[1],
            sum(parts),
            parts[0],
            parts[1],
            parts[2],
            gaps[0],
            gaps[1],
        )

    def pulls(self, couples: Couples) -> tuple[Array, Array]:
        x = y = xy = 0.0 if self.cycle else 1.0
        if self.p != 1 and not self.cycle:  # Each of the three sums has its own root.
            x, y, xy = ((total + 1e-30) ** (1 / self.p - 1) for total in self._sums(couples).distortions)
        sums = self._sums(couples, (x, y, xy))
        if not self.divergences:
            return self._pulls(sums)
        in_gy, in_fx = (
            (
                self.length * own[0]
                + penalty
                * self._divergence_unit
                * place(d.step(batches)[1].astype(own.dtype), on_device(own))
            )
            / self.scale
            for own, penalty, d, batches in zip(
                (sums.in_gy, sums.in_fx), self.penalty, self.divergences, self._batches(couples.on_host())
            )
        )
        return in_fx, in_gy
