"""A learned pair of maps."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.checks import as_pair
from mmspace._runtime.device import on_their_gpu, place, present, to_host, uses_cuda
from mmspace._runtime.inputs import as_weights, frozen
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.terms import Objective, Tables, Terms, check_objective
from mmspace.matching.saving import storage
from mmspace.space import MetricMeasureSpace, as_new_points

_QUICK = 30_000
"""Up to this many points in all, printing or saving a matching computes its value."""


@dataclass(frozen=True, eq=False)
class Origin:
    """The alignment that a matching started from. On large spaces it is dear, so it is found when first read."""

    find: Callable[[], Alignment] | Alignment | None = None
    is_ambiguous: bool = False

    @classmethod
    def at(cls, start: Any) -> "Origin":
        return cls(start, start.is_ambiguous) if isinstance(start, Alignment) else cls()

    @cached_property
    def alignment(self) -> Alignment | None:
        return self.find() if callable(self.find) else self.find

    def inverse_alignment(self) -> Alignment:
        assert self.alignment
        return self.alignment.inverse()


@dataclass(frozen=True, eq=False, repr=False)
class Matching:
    """Maps f: X -> Y and g: Y -> X, as `gmmd` returns them.

    Points go in and come out in the user's own units; a space without coordinates takes and gives indices.
    Wherever new points are asked for, None stands for the space's own.

    Attributes
    ----------
    converged
        Whether the stopping rule was met.
    is_trained
        Whether these are the trained maps. If training did not clearly beat its start, they are the start. It is
        None for a file of format version 1, which does not say.
    n_iter
        The steps of the run that was trained to the end, whether or not its maps were kept.
    history
        That run's objective at its start and after each 50 steps (250 if ``tol=0``), on up to 1024 points a side.
        Where something was known, it includes the distance from that.
    """

    converged: bool
    n_iter: int
    history: Array
    is_trained: bool | None
    _objective: Objective
    _maps: Pair
    _origin: Origin
    _progress: bool | None = None
    _gpu: int | None = None

    is_exact = False
    """The value is that of these maps, so it bounds the GMMD from above."""

    def __post_init__(self) -> None:
        frozen(self.history)

    @property
    def cuda_device(self) -> int | None:
        """The number of the GPU that trained the maps and applies them, if one did and this machine has it."""
        return None if self._gpu is None else present(self._gpu)

    @property
    def X(self) -> MetricMeasureSpace:
        return self._objective.charts[0].space

    @property
    def Y(self) -> MetricMeasureSpace:
        return self._objective.charts[1].space

    @property
    def alignment(self) -> Alignment | None:
        """Where the maps started, with its rivals. It is None if they did not start from an alignment."""
        return self._origin.alignment

    @property
    def penalty(self) -> tuple[float, float]:
        """The weights of the MMDs in X and in Y, relative to the distortion."""
        return self._objective.penalty

    @cached_property
    def terms(self) -> Terms:
        """The objective's parts on all the data, under the spaces' own metrics.

        They take O((n + m)**2) time, and are computed when first read.
        """
        return self.evaluate()

    @property
    def value(self) -> float:
        """The objective on all the data: an upper bound on the GMMD."""
        return self.terms.value

    @property
    def _terms_at_hand(self) -> Terms | None:
        return self.terms if "terms" in vars(self) or len(self.X) + len(self.Y) <= _QUICK else None

    def __repr__(self) -> str:
        terms = self._terms_at_hand
        value = f"value={terms.value:.6g} (upper bound)" if terms else "value not yet computed"
        notes = {None: "", True: ", trained", False: ", the untrained start"}[self.is_trained]
        notes += ", ambiguous" * self._origin.is_ambiguous
        return f"<Matching of {len(self.X)} and {len(self.Y)} points: {value}{notes}, converged={self.converged}>"

    def _images(self, side: int, name: str, points: Any) -> Array:
        """In the target's coordinates; on the GPU if the points are, or if the maps were trained there."""
        cuda = uses_cuda(None, self, points)
        coordinates = place(self._objective.charts[side].enter(name, points), cuda)
        return (self._maps[side].copy(np.float64, True) if cuda else self._maps[side])(coordinates)

    def _as_given(self, result: Array, side: int, points: Any) -> Array:
        """As the kind of array that came in."""
        given = self._objective.charts[side].space if points is None else points
        is_numeric = not sparse.issparse(result) and result.dtype.kind in "if"
        return place(result, uses_cuda(None, given)) if is_numeric else result

    @on_their_gpu
    def f(self, new_x: Any = None) -> Array:
        """The images in Y of points of X."""
        return self._as_given(self._objective.charts[1].leave(self._images(0, "new_x", new_x)), 0, new_x)

    @on_their_gpu
    def g(self, new_y: Any = None) -> Array:
        """The images in X of points of Y."""
        return self._as_given(self._objective.charts[0].leave(self._images(1, "new_y", new_y)), 1, new_y)

    @on_their_gpu
    def match(self, new_x: Any = None) -> Array:
        """For each point of X, the index of the point of Y nearest to its image."""
        return self._as_given(self._objective.charts[1].nearest(self._images(0, "new_x", new_x)), 0, new_x)

    def inverse(self) -> "Matching":
        """The same maps, read from Y to X."""
        objective = self._objective
        swapped = replace(objective, charts=objective.charts[::-1], penalty=objective.penalty[::-1])
        origin = self._origin
        origin = origin if origin.find is None else Origin(origin.inverse_alignment, origin.is_ambiguous)
        return replace(self, _objective=swapped, _maps=self._maps[::-1], _origin=origin)

    def cycle_error(self, new_x: Any = None) -> float:
        """The mean distance from x to g(f(x)).

        It is a straight-line distance in the user's own units if X is Euclidean or kernel-induced, and
        under the metric of X otherwise.
        """
        chart, space = self._objective.charts[0], self.X
        coordinates, weights = _measure(chart, "new_x", new_x)
        start = space.operator.points if new_x is None else as_new_points("new_x", new_x, space)
        start = start[chart.support[0]] if new_x is None else start
        back = self._maps[1](self._objective.charts[1].settle(self._maps[0](coordinates)))
        errors = [chart.distances(start[rows], back[rows]) for rows in spans(len(start), 64)]
        return float(weights @ np.concatenate(errors))

    @on_their_gpu
    def evaluate(self, new_x: Any = None, new_y: Any = None, *, objective: Tables | None = None) -> Terms:
        """The objective of these maps on new points, with the fitted kernels and penalty.

        Parameters
        ----------
        new_x, new_y
            Points, which weigh alike, or spaces, whose points and weights are used. Where a space's metric
            is not Euclidean or kernel-induced, each point stands for its nearest sample point.
        objective
            `Tables` reports in that convention, whichever one the maps were trained under.
        """
        fitted = self._objective
        (x, a), (y, b) = (
            _measure(fitted.charts[0], "new_x", new_x),
            _measure(fitted.charts[1], "new_y", new_y),
        )
        fitted = replace(fitted, tables=check_objective(objective) or fitted.tables)
        cuda = uses_cuda(None, self) and fitted.scores_on_device(true=True)
        x, a, y, b = (place(part, cuda) for part in (x, a, y, b))
        f, g = (network.copy(np.float64, cuda) for network in self._maps)
        return fitted.terms(fitted.true_couples(x, a, y, b, f(x), g(y)), self._progress or None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the maps and both spaces to one file of arrays. A failure leaves any old file whole."""
        record = storage.Record(
            self.converged,
            self.n_iter,
            self.history,
            self.is_trained,
            self._objective,
            self._maps,
            self.alignment,
            self._terms_at_hand,
        )
        storage.write(path, record)


def _measure(chart: Chart, name: str, data: Any) -> tuple[Array, Array]:
    if data is None:
        return chart.coordinates[chart.support[0]], chart.support[1]
    weights = data.weights if isinstance(data, MetricMeasureSpace) else None
    coordinates = to_host(chart.enter(name, data))
    if not len(coordinates):
        raise ValueError(f"{name} has no rows; give at least one.")
    return coordinates, as_weights("weights", weights, len(coordinates))


def load_matching(path: str | os.PathLike[str], *, metric: Any = None, kernel: Any = None) -> Matching:
    """Read a file that `Matching.save` wrote. No code in it is run.

    Parameters
    ----------
    metric, kernel
        A file cannot hold a user's own function or class. Pass the same ones again here: one, or a pair
        for X and Y. The maps work without a missing kernel; evaluating them needs it.
    """
    record = storage.read(path, as_pair("metric", metric), as_pair("kernel", kernel))
    matching = Matching(
        record.converged,
        record.n_iter,
        record.history,
        record.is_trained,
        record.objective,
        record.maps,
        Origin.at(record.alignment),
    )
    if record.terms:
        vars(matching)["terms"] = record.terms
    return matching
