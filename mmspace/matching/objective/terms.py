"""The objective of learned maps: that of GMMD, and of UBGM with any exponent and divergence."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import as_pair, check_number
from mmspace._runtime.threads import serial_blas, spans
from mmspace._runtime.types import Array
from mmspace.kernels.radial import check_device_kernel
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.divergences import MMD, Batches, Divergence, SquaredMMD
from mmspace.matching.objective.geometry import Couples, Geometry
from mmspace.matching.objective.pair_blocks import Block
from mmspace.matching.objective.pairs import PairSums, sum_pairs
from mmspace.space import as_numbers

PENALTY = 1.0
"""The default penalty, in units of the two spaces' mean distance."""

_CYCLE_PIECE = 128
"""Distances between paired points are the diagonals of blocks of this size."""

_TINY = 1e-30
"""Keeps the derivative of a root finite at 0."""


@dataclass(frozen=True)
class Tables:
    """The objective that the tables of Zhang et al. (2021) report, in place of their Definition 10.

    It is

        MMD_X**2 + MMD_Y**2 + weight * (Delta_X + Delta_Y + 2 Delta_XY).

    Distances are squared, and a multiscale kernel is the sum of its ten Gaussians rather than their mean.

    Parameters
    ----------
    weight : float, default 0.064
        The tables' lambda.

    See Also
    --------
    gmmd, gmmd_loss : They take it as `objective`.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021.

    Examples
    --------
    >>> import mmspace as mm
    >>> t = mm.gmmd_loss([0, 1], [0, 1], [0, 2], [0, 2], objective=mm.Tables(0.1)).terms
    >>> round(t.value - (0.1 * t.distortion + t.mmd_x + t.mmd_y), 12)
    0.0
    """

    weight: float = 0.064

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", check_number("weight", self.weight))


@dataclass(frozen=True)
class Terms:
    """The objective and its parts, for given maps on given points.

    Attributes
    ----------
    value : float
        ``distortion + penalty[0] * mmd_x + penalty[1] * mmd_y``. Under `Tables`,
        ``weight * distortion + mmd_x + mmd_y``.
    distortion : float
        ``distortion_x + distortion_y + distortion_xy``. Under `Tables`, the last counts twice.
    distortion_x, distortion_y, distortion_xy : float
        The means of ``|d(x, x') - d(f x, f x')|``, ``|d(y, y') - d(g y, g y')|`` and
        ``|d(x, g y) - d(f x, y)|``.
    mmd_x, mmd_y : float
        MMD(P, g#Q) in X and MMD(f#P, Q) in Y. Under `Tables`, their squares.

    See Also
    --------
    Matching.evaluate, gmmd_loss : Where they come from.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([0, 1])
    >>> t = mm.gmmd_loss(X, X, fx=[0, 3], gy=[0, 1]).terms
    >>> round(t.distortion_x, 12), t.distortion_y
    (1.0, 0.0)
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
    """The objective on two charts. Pair passes measure distances in `length`, which keeps them near 1.

    In its `Terms`, the `divergence` stands for the MMD, and with `cycle` its two errors stand for the distortions.
    """

    charts: tuple[Chart, Chart]
    penalty: tuple[float, float]
    length: float
    tables: Tables | None
    p: float = 1.0
    divergence: Divergence = field(default_factory=MMD)
    cycle: bool = False

    @classmethod
    def build(cls, x: Chart, y: Chart, penalty: Any, tables: Tables | None) -> Objective:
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
            of_metric = chart.gap(kernel)
            of_kernel = of_metric if chart.kernel is kernel else chart.gap(chart.kernel)
            return Geometry(of_metric, of_kernel, gain, bool(self.tables))

        return geometry(self.charts[0]), geometry(self.charts[1])

    @property
    def _distortion_unit(self) -> float:
        return self.length**2 if self.tables else self.length

    @property
    def _cross(self) -> float:
        """How many times Delta_XY counts."""
        return 2.0 if self.tables else 1.0

    @property
    def _weights(self) -> tuple[float, float, float]:
        """The weights of the distortion, and of the divergences in X and in Y."""
        return (self.tables.weight, 1.0, 1.0) if self.tables else (1.0, *self.penalty)

    @cached_property
    def _divergences(self) -> list[Divergence]:
        return [(SquaredMMD() if self.tables else self.divergence).for_run(chart) for chart in self.charts]

    @property
    def _divergence_unit(self) -> float:
        return self.length if self.divergence.in_distances else 1.0

    @property
    def scale(self) -> float:
        """The order of the objective's value for a poor pair of maps."""
        return self._weights[0] * self._distortion_unit + max(self._weights[1:]) * self._divergence_unit

    @property
    def sampling_noise(self) -> float:
        """The value that a true isometry would typically have under the MMD, between independent samples."""
        return sum(
            weight * divergence.of_square(2 * chart.sampling_noise, chart)[0]
            for weight, divergence, chart in zip(self._weights[1:], self._divergences, self.charts)
            if isinstance(divergence, MMD)
        )

    @property
    def steps_stay_on_device(self) -> bool:
        """Whether a training step needs nothing from the host."""
        return self.divergence.from_pair_sums

    def scores_on_device(self, *, true: bool) -> bool:
        return isinstance(self.divergence, MMD) and not (
            true and any(chart.embedding for chart in self.charts)
        )

    def check_device(self) -> None:
        for chart in self.charts:
            check_device_kernel(chart.kernel)
            check_device_kernel(chart.metric[0])

    def check_differentiable(self, names: str) -> None:
        """Refuse a space whose distances are no formula of its points. `names` has a letter for each space."""
        for name, chart in zip(names, self.charts):
            if chart.embedding:
                raise ValueError(
                    f"{name} has the metric {chart.space.metric!r}, which has no gradient. Use a Euclidean "
                    "or kernel-induced space, such as one on its coordinates()."
                )

    def swapped(self) -> Objective:
        """The same objective, read from Y to X."""
        return replace(self, charts=self.charts[::-1], penalty=self.penalty[::-1])

    def for_run(self) -> Objective:
        """A copy for one training run, whose divergences may learn along the way."""
        return replace(self)

    def _sums(self, couples: Couples, weights: Any = None, report: Any = None) -> PairSums:
        """With `weights` for the three distortions, the gradients are taken too."""
        return sum_pairs(
            couples,
            *self.geometries,
            weights or (1.0, 1.0, 1.0),
            gradient=weights is not None,
            exponent=self.p,
            report=report,
        )

    def _batches(self, couples: Couples, sums: PairSums) -> list[Batches]:
        gradients = (parts[1] if len(parts) else parts for parts in (sums.in_gy, sums.in_fx))
        sides = zip(self.charts, self.geometries, sums.squared_mmds, gradients)
        return [Batches(couples, side, *parts) for side, parts in enumerate(sides)]

    def terms_of(self, couples: Couples, sums: PairSums, cycle_errors: Any = None) -> Terms:
        """The terms, given the sums over the pairs of `couples`."""
        x, y, xy = cycle_errors or (
            self._distortion_unit * float(part) ** (1 / self.p) for part in sums.distortions
        )
        in_x, in_y = (
            self._divergence_unit * divergence.value(batches)
            for divergence, batches in zip(self._divergences, self._batches(couples, sums))
        )
        distortion = x + y + self._cross * xy
        value = sum(weight * part for weight, part in zip(self._weights, (distortion, in_x, in_y)))
        return Terms(value, distortion, x, y, xy, in_x, in_y)

    def terms(self, couples: Couples, progress: bool | None = False, cycle_errors: Any = None) -> Terms:
        """The terms under the charts' formulas, or under any true distances that the couples carry."""
        with serial_blas(), progress_bar(couples.size**2, "gmmd value", progress) as bar:
            return self.terms_of(couples, self._sums(couples, report=bar.update), cycle_errors)

    def _with_gradients(self, couples: Couples) -> PairSums:
        if self.cycle:
            return self._sums(couples, (0.0, 0.0, 0.0))
        if self.p == 1:
            return self._sums(couples, (1.0, 1.0, self._cross))
        # Each of the three sums has its own root.
        totals = self._sums(couples).distortions
        return self._sums(couples, tuple((total + _TINY) ** (1 / self.p - 1) for total in totals))

    def _gradients(self, couples: Couples, sums: PairSums) -> tuple[Array, Array]:
        on_distortion = self._weights[0] * self._distortion_unit / self.scale

        def in_space(side: int, parts: Array, batches: Batches) -> Array:
            on_divergence = self._weights[1 + side] * self._divergence_unit / self.scale
            of_divergence = self._divergences[side].gradient(batches)
            return np.add(on_distortion * parts[0], on_divergence * of_divergence, dtype=parts.dtype)

        in_x, in_y = self._batches(couples, sums)
        in_gy = in_space(0, sums.in_gy, in_x)
        in_fx = in_space(1, sums.in_fx, in_y)
        return in_fx, in_gy

    def gradients(self, couples: Couples) -> tuple[Array, Array]:
        """The gradients of ``value / scale`` in fx and gy, one array a dimension, without the cycle errors'."""
        return self._gradients(couples, self._with_gradients(couples))

    def terms_and_gradients(self, couples: Couples) -> tuple[Terms, Array, Array]:
        """The terms and the `gradients`."""
        sums = self._with_gradients(couples)
        return self.terms_of(couples, sums), *self._gradients(couples, sums)

    def cycle_error(self, side: int, back: Array, home: Array, masses: Array) -> tuple[float, Array]:
        """The mean distance of points from `home` after a cycle, and the gradient of that over `scale`."""
        geometry = self.geometries[side]
        total, gradient = 0.0, np.empty_like(back)
        for piece in spans(len(masses), _CYCLE_PIECE):
            block = Block(back[:, piece].astype(np.float64), home[:, piece].astype(np.float64), geometry)
            distances, slopes = block.distances
            total += (masses[piece] * distances.diagonal()).sum()
            weights = np.diag(masses[piece].astype(np.float64)) * slopes
            gradient[:, piece] = block.gradient(geometry.metric, weights, True)
        return self.length * total, gradient * (self.length / self.scale)

    def score(self, pair: Pair, x: Array, a: Array, y: Array, b: Array, *, true: bool) -> Terms:
        """The terms of two maps, under the charts' formulas or the `true` metrics."""
        f, g = pair
        fx, gy = f(x), g(y)
        cycle_errors = None
        if self.cycle:
            in_x = self.cycle_error(0, g(fx).T, x.T, a)[0]
            in_y = self.cycle_error(1, f(gy).T, y.T, b)[0]
            cycle_errors = float(in_x), float(in_y), 0.0
        couples = (self.true_couples if true else Couples.of)(x, a, y, b, fx, gy)
        return self.terms(couples, False, cycle_errors)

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

    def __call__(self, rows: slice | Array, cols: slice | Array) -> Array:
        operator = self.chart.space.operator
        block = as_numbers(operator, operator.block(self.indices[rows], self.indices[cols])) / self.length
        return block**2 if self.squared else block


def check_objective(objective: Any) -> Tables | None:
    if objective is not None and not isinstance(objective, Tables):
        raise ValueError(
            f"objective must be None, for Definition 10, or mm.Tables(weight); got {objective!r}."
        )
    return objective
