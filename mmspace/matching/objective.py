"""The GMMD objective, in its two conventions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mmspace._runtime.checks import as_pair, check_number
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import inverse_or_zero
from mmspace.kernels.radial import check_device_kernel
from mmspace.matching.chart import Chart
from mmspace.matching.geometry import Couples, Geometry
from mmspace.matching.network import Pair
from mmspace.matching.pairs import PairSums, sum_pairs

PENALTY = 1.0
"""The default penalty, in units of the two spaces' mean distance."""


@dataclass(frozen=True)
class Tables:
    """The objective that the tables of Zhang et al. (2021) report, in place of their Definition 10:

        MMD_X**2 + MMD_Y**2 + weight * (Delta_X + Delta_Y + 2 Delta_XY).

    Distances are squared, and a multiscale kernel is the sum of its ten Gaussians rather than their mean.

    Parameters
    ----------
    weight
        The tables' lambda.
    """

    weight: float = 0.064

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", check_number("weight", self.weight))


@dataclass(frozen=True)
class Terms:
    """The objective and its parts, for given maps on given points.

    Attributes
    ----------
    value
        ``distortion + penalty[0] * mmd_x + penalty[1] * mmd_y``. Under `Tables`,
        ``weight * distortion + mmd_x + mmd_y``.
    distortion
        ``distortion_x + distortion_y + distortion_xy``. Under `Tables`, the last counts twice.
    distortion_x, distortion_y, distortion_xy
        The means of ``|d(x, x') - d(f x, f x')|``, ``|d(y, y') - d(g y, g y')|`` and
        ``|d(x, g y) - d(f x, y)|``.
    mmd_x, mmd_y
        MMD(P, g#Q) in X and MMD(f#P, Q) in Y. Under `Tables`, their squares.
    """

    value: float
    distortion: float
    distortion_x: float
    distortion_y: float
    distortion_xy: float
    mmd_x: float
    mmd_y: float


@dataclass(frozen=True, eq=False)
class Objective:
    """The objective on two charts. Pair passes measure distances in `length`, which keeps them near 1."""

    charts: tuple[Chart, Chart]
    penalty: tuple[float, float]
    length: float
    tables: Tables | None

    @classmethod
    def build(cls, x: Chart, y: Chart, penalty: Any, tables: Tables | None) -> "Objective":
        length = (x.mean_distance + y.mean_distance) / 2 or 1.0
        if tables := check_objective(tables):
            if penalty is not None:
                raise ValueError(f"penalty={penalty!r} has no part in {tables!r}; set the latter's weight.")
            return cls((x, y), (1 / tables.weight, 1 / tables.weight), length, tables)
        first, second = (
            PENALTY * length if value is None else check_number("penalty", value, 0)
            for value in as_pair("penalty", penalty)
        )
        return cls((x, y), (first, second), length, None)

    @cached_property
    def geometries(self) -> tuple[Geometry, Geometry]:
        def geometry(chart: Chart) -> Geometry:
            kernel, factor = chart.metric
            gain = factor / self.length
            if self.tables:
                gain = gain**2 * (kernel.n_summands if kernel else 1)
            gap = chart.gap(kernel)
            return Geometry(
                gap, gap if chart.kernel is kernel else chart.gap(chart.kernel), gain, bool(self.tables)
            )

        return geometry(self.charts[0]), geometry(self.charts[1])

    @property
    def _distortion_unit(self) -> float:
        return self.length**2 if self.tables else self.length

    @property
    def _cross(self) -> float:
        return 2.0 if self.tables else 1.0

    @property
    def _weights(self) -> tuple[float, float, float]:
        return (self.tables.weight, 1.0, 1.0) if self.tables else (1.0, *self.penalty)

    @property
    def scale(self) -> float:
        """The order of the objective's value for a poor pair of maps."""
        return self._weights[0] * self._distortion_unit + max(self._weights[1:])

    @property
    def sampling_noise(self) -> float:
        """The value that a true isometry would typically have, were the spaces independent samples."""
        x, y = (chart.sampling_noise for chart in self.charts)
        return self._terms(PairSums((0.0, 0.0, 0.0), (2 * x, 2 * y), np.empty(0), np.empty(0))).value

    def _mmds(self, sums: PairSums) -> list[tuple[float, float]]:
        """Each MMD term, and its derivative in the squared MMD."""
        if self.tables:
            counts = (chart.kernel.n_summands for chart in self.charts)
            return [(count * square, count) for count, square in zip(counts, sums.squared_mmds)]
        roots = (square**0.5 for square in sums.squared_mmds)
        return [(root, 0.5 * inverse_or_zero(root)) for root in roots]

    def _terms(self, sums: PairSums) -> Terms:
        x, y, xy = (self._distortion_unit * float(part) for part in sums.distortions)
        mmd_x, mmd_y = (float(value) for value, _ in self._mmds(sums))
        parts = x + y + self._cross * xy, mmd_x, mmd_y
        return Terms(sum(w * part for w, part in zip(self._weights, parts)), parts[0], x, y, xy, mmd_x, mmd_y)

    def terms(self, couples: Couples, progress: bool | None = False) -> Terms:
        """The terms under the charts' formulas, or under any true distances that the couples carry."""
        with serial_blas(), progress_bar(couples.size**2, "gmmd value", progress) as bar:
            return self._terms(
                sum_pairs(
                    couples, *self.geometries, (1.0, 1.0, self._cross), gradient=False, report=bar.update
                )
            )

    @property
    def judge_size(self) -> int:
        """The points a side on which rival maps are compared."""
        return 4096

    @property
    def steps_stay_on_device(self) -> bool:
        """Whether a training step needs nothing from the host."""
        return True

    def scores_on_device(self, *, true: bool) -> bool:
        return not (true and any(chart.embedding for chart in self.charts))

    def check_device(self) -> None:
        for chart in self.charts:
            check_device_kernel(chart.kernel)
            check_device_kernel(chart.metric[0])

    def for_run(self) -> "Objective":
        """The objective for one training run, which may learn along the way."""
        return self

    def _pulls(self, sums: PairSums) -> tuple[Array, Array]:
        bend, match_x, match_y = (weight / self.scale for weight in self._weights)
        bend *= self._distortion_unit
        (_, slope_x), (_, slope_y) = self._mmds(sums)
        in_fx, in_gy = (
            np.add(bend * parts[0], match * slope * parts[1], dtype=parts.dtype)
            for parts, match, slope in ((sums.in_fx, match_y, slope_y), (sums.in_gy, match_x, slope_x))
        )
        return in_fx, in_gy

    def _with_gradients(self, couples: Couples) -> PairSums:
        return sum_pairs(couples, *self.geometries, (1.0, 1.0, self._cross), gradient=True)

    def pulls(self, couples: Couples) -> tuple[Array, Array]:
        """The gradients of ``value / scale`` in fx and gy, one array a dimension."""
        return self._pulls(self._with_gradients(couples))

    def gradients(self, couples: Couples) -> tuple[Terms, Array, Array]:
        """The terms and the `pulls`."""
        sums = self._with_gradients(couples)
        return self._terms(sums), *self._pulls(sums)

    def score(self, pair: Pair, x: Array, a: Array, y: Array, b: Array, *, true: bool) -> Terms:
        """The terms of two maps, under the charts' formulas or the `true` metrics."""
        return self.terms((self.true_couples if true else Couples.of)(x, a, y, b, pair[0](x), pair[1](y)))

    def true_couples(self, x: Array, a: Array, y: Array, b: Array, fx: Array, gy: Array) -> Couples:
        """Couples under the spaces' own metrics. In an embedding, points go to their nearest samples."""
        couples = Couples.of(x, a, y, b, fx, gy)
        for side, (chart, points) in enumerate(zip(self.charts, (couples.u, couples.v))):
            if chart.embedding:
                indices = chart.nearest(points.T.astype(np.float64))
                points[:] = chart.coordinates[indices].T
                couples.true_distances[side] = _TrueDistances(chart, indices, self.length, bool(self.tables))
        return couples


@dataclass(frozen=True, eq=False)
class _TrueDistances:
    chart: Chart
    indices: Array
    length: float
    squared: bool

    def __call__(self, rows: slice, cols: slice) -> Array:
        space = self.chart.space
        block = space._read(space.operator.block(self.indices[rows], self.indices[cols])) / self.length
        return block**2 if self.squared else block


def check_objective(objective: Any) -> Tables | None:
    if objective is not None and not isinstance(objective, Tables):
        raise ValueError(
            f"objective must be None, for Definition 10, or mm.Tables(weight); got {objective!r}."
        )
    return objective
