"""A learned pair of maps."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mmspace._runtime.gpu.device import on_their_gpu, place, present, to_host, uses_cuda
from mmspace._runtime.reading.checks import as_pair
from mmspace._runtime.reading.inputs import as_weights, frozen
from mmspace._runtime.threads import spans
from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.estimate import Estimate, estimate
from mmspace.matching.objective.terms import Objective, Tables, Terms, check_objective
from mmspace.matching.options import Kernels
from mmspace.matching.saving import storage
from mmspace.matching.saving.codec import MissingCode
from mmspace.metrics.choose import MetricLike
from mmspace.space import MetricMeasureSpace, SpaceLike, as_new_points

if TYPE_CHECKING:
    import torch

_QUICK = 30_000
"""Up to this many points in all, printing, estimating or saving a matching computes its value."""

_PAIRED_AT_ONCE = 64
"""Distances between paired points are the diagonals of blocks of this size."""


@dataclass(frozen=True, eq=False)
class Origin:
    """The alignment that a matching started from. On large spaces it is dear, so it is found when first read."""

    find: Callable[[], Alignment] | Alignment | None = None
    is_ambiguous: bool = False

    @classmethod
    def at(cls, start: Any) -> Origin:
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
    converged : bool
        Whether the stopping rule was met.
    is_trained : bool or None
        Whether these are the trained maps. If training did not clearly beat its start, they are the start. It is
        None for a file of format version 1, which does not say.
    n_iter : int
        The steps of the run that was trained to the end, whether or not its maps were kept.
    history : ndarray
        That run's objective at its start and after each 50 steps (250 if ``tol=0``), on up to 1024 points a side.
        Where something was known, it includes the distance from that.

    See Also
    --------
    gmmd : What returns it.
    load_matching : Reads one that was saved.
    mmspace.plot.matching, mmspace.plot.overlay : Pictures of it.

    Examples
    --------
    >>> import mmspace as mm
    >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
    >>> m.match(), m.f([2]).round(6), round(m.value, 6)
    (array([2, 1, 0]), array([[10.]]), 0.0)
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
        """The space that `f` maps from."""
        return self._objective.charts[0].space

    @property
    def Y(self) -> MetricMeasureSpace:
        """The space that `g` maps from."""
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

        They take O((n + m)**2) time, and are computed when first read. From about 16,000 points in all, the
        built-in kernels are read from a table, which is right to a relative 1e-6.
        """
        return self.evaluate()

    @property
    def value(self) -> float:
        """The objective on all the data: an upper bound on the GMMD. For large spaces, see `estimate`."""
        return self.terms.value

    @property
    def _terms_at_hand(self) -> Terms | None:
        return self.terms if "terms" in vars(self) or len(self.X) + len(self.Y) <= _QUICK else None

    @property
    def estimate(self) -> Estimate:
        """`value` with a standard error, in O(n + m) time.

        If `value` has been read, or the spaces have at most 30,000 points in all, it is that, with an error of 0.
        """
        terms = self._terms_at_hand
        return Estimate(terms.value, 0.0) if terms else self._sampled_estimate

    @cached_property
    def _sampled_estimate(self) -> Estimate:
        return estimate(self._objective, self._maps)

    def _value_in_words(self) -> str:
        try:
            value, error = self.estimate
        except MissingCode:
            return "value unknown without its kernel"
        if self._terms_at_hand:
            return f"value={value:.6g} (upper bound)"
        return f"value={value:.3g} +- {error:.1g} (estimate)"

    def __repr__(self) -> str:
        value = self._value_in_words()
        notes = {None: "", True: ", trained", False: ", the untrained start"}[self.is_trained]
        if self._origin.is_ambiguous:
            notes += ", ambiguous"
        return f"<Matching of {len(self.X)} and {len(self.Y)} points: {value}{notes}, converged={self.converged}>"

    def _images(self, side: int, name: str, points: Any) -> Array:
        """The images in the target's chart; on the GPU if the points are, or if the maps were trained there."""
        cuda = uses_cuda(None, self, points)
        coordinates = place(self._objective.charts[side].enter(name, points), cuda)
        return (self._maps[side].copy(np.float64, True) if cuda else self._maps[side])(coordinates)

    def _as_given(self, result: Array, side: int, points: Any) -> Array:
        """The result on the GPU if the points that came in were, and otherwise on the host."""
        given = self._objective.charts[side].space if points is None else points
        is_numeric = not sparse.issparse(result) and result.dtype.kind in "if"
        return place(result, uses_cuda(None, given)) if is_numeric else result

    @on_their_gpu
    def f(self, new_x: SpaceLike | None = None) -> Array:
        """Map points of X into Y.

        Parameters
        ----------
        new_x : array_like of shape (k, d), or MetricMeasureSpace, optional
            Points like those of X. By default, its own.

        Returns
        -------
        ndarray of shape (k, e)
            Their images. Unless Y is Euclidean or kernel-induced, these are points of its sample.

        See Also
        --------
        Matching.g : The map back.
        Matching.match : The point of Y that is nearest to each image.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> m.f([0.5, 4]).round(6)
        array([[ 25.],
               [-10.]])
        """
        return self._as_given(self._objective.charts[1].leave(self._images(0, "new_x", new_x)), 0, new_x)

    @on_their_gpu
    def g(self, new_y: SpaceLike | None = None) -> Array:
        """Map points of Y into X.

        Parameters
        ----------
        new_y : array_like of shape (k, e), or MetricMeasureSpace, optional
            Points like those of Y. By default, its own.

        Returns
        -------
        ndarray of shape (k, d)
            Their images. Unless X is Euclidean or kernel-induced, these are points of its sample.

        See Also
        --------
        Matching.f : The map from X to Y.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> m.g([25]).round(6)
        array([[0.5]])
        """
        return self._as_given(self._objective.charts[0].leave(self._images(1, "new_y", new_y)), 1, new_y)

    @on_their_gpu
    def match(self, new_x: SpaceLike | None = None) -> Array:
        """Find the point of Y that is nearest to each image.

        Parameters
        ----------
        new_x : array_like of shape (k, d), or MetricMeasureSpace, optional
            Points like those of X. By default, its own.

        Returns
        -------
        ndarray of int, of shape (k,)
            Positions in Y. Massless points are never chosen.

        See Also
        --------
        Matching.f : The images themselves.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> m.match([0.1, 2.9])
        array([2, 0])
        """
        return self._as_given(self._objective.charts[1].nearest(self._images(0, "new_x", new_x)), 0, new_x)

    def inverse(self) -> Matching:
        """Read the same maps from Y to X.

        Returns
        -------
        Matching
            With the spaces, and `f` and `g`, exchanged.

        See Also
        --------
        Matching.g : The map from Y to X alone.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> m.inverse().match([29])
        array([0])
        """
        origin = self._origin
        if origin.find is not None:
            origin = Origin(origin.inverse_alignment, origin.is_ambiguous)
        return replace(self, _objective=self._objective.swapped(), _maps=self._maps[::-1], _origin=origin)

    def cycle_error(self, new_x: SpaceLike | None = None) -> float:
        """Measure how far g is from undoing f.

        Parameters
        ----------
        new_x : array_like of shape (k, d), or MetricMeasureSpace, optional
            Points like those of X. By default, its own.

        Returns
        -------
        float
            The mean distance from x to g(f(x)). It is a straight-line distance in the user's own units if X is
            Euclidean or kernel-induced, and under the metric of X otherwise.

        See Also
        --------
        cycle_loss : For index maps, in both directions.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> round(m.cycle_error(), 6)
        0.0
        """
        chart, space = self._objective.charts[0], self.X
        coordinates, weights = _measure(chart, "new_x", new_x)
        own = space.operator.points[chart.support[0]]
        start = own if new_x is None else as_new_points("new_x", new_x, space)
        back = self._maps[1](self._objective.charts[1].settle(self._maps[0](coordinates)))
        errors = [chart.distances(start[rows], back[rows]) for rows in spans(len(start), _PAIRED_AT_ONCE)]
        return float(weights @ np.concatenate(errors))

    @on_their_gpu
    def evaluate(
        self,
        new_x: SpaceLike | None = None,
        new_y: SpaceLike | None = None,
        *,
        objective: Tables | None = None,
    ) -> Terms:
        """Score these maps on new points, with the fitted kernels and penalty.

        Parameters
        ----------
        new_x, new_y : array_like of shapes (k, d) and (l, e), or MetricMeasureSpace, optional
            Points, which weigh alike, or spaces, whose points and weights are used. By default, the fitted spaces.
            Where a space's metric is not Euclidean or kernel-induced, each point stands for its nearest sample point.
        objective : Tables, optional
            Report in the convention of the paper's tables, whichever one the maps were trained under.

        Returns
        -------
        Terms
            The objective and its parts.

        See Also
        --------
        gmmd_loss : The objective of any given images.

        Examples
        --------
        >>> import mmspace as mm
        >>> m = mm.gmmd([0, 1, 3], [0, 20, 30], rng=0)
        >>> round(m.evaluate([0.5, 2], [25, 10]).value, 6)
        0.0
        """
        fitted = self._objective
        x, a = _measure(fitted.charts[0], "new_x", new_x)
        y, b = _measure(fitted.charts[1], "new_y", new_y)
        fitted = replace(fitted, tables=check_objective(objective) or fitted.tables)
        cuda = uses_cuda(None, self) and fitted.scores_on_device(true=True)
        x, a, y, b = (place(part, cuda) for part in (x, a, y, b))
        f, g = (network.copy(np.float64, cuda) for network in self._maps)
        return fitted.terms(fitted.true_couples(x, a, y, b, f(x), g(y)), self._progress or None)

    def to_torch(self) -> "tuple[torch.nn.Module, torch.nn.Module]":  # noqa: UP037 (for inspect.signature)
        """Copy the maps into PyTorch modules, to train further or to build on. It needs the ``torch`` extra.

        Returns
        -------
        f : torch.nn.Module
            The map from X to Y. It takes and gives points in the user's own units, and computes in the floating type
            of its input. Its parameters are float64 on the CPU until you move them. All are free: further training
            does not keep a map `Linear` or `Orthogonal`.
        g : torch.nn.Module
            The map from Y to X, likewise.

        Raises
        ------
        ValueError
            If a space's metric is not Euclidean or kernel-induced. Its map is then no formula of its points.

        See Also
        --------
        mmspace.torch.GMMDLoss : The objective with autograd, and an example.
        """
        self._objective.check_differentiable("XY")
        from mmspace.matching.models.torch_map import TorchMap

        x, y = self._objective.charts
        return TorchMap(self._maps[0], x, y), TorchMap(self._maps[1], y, x)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the maps and both spaces to one file of arrays. A failure leaves any old file whole.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        See Also
        --------
        load_matching : Reads the file, and has an example.
        """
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


def load_matching(
    path: str | os.PathLike[str],
    *,
    metric: MetricLike | tuple[MetricLike | None, MetricLike | None] | None = None,
    kernel: Kernels = None,
) -> Matching:
    """Read a file that `Matching.save` wrote. No code in it is run.

    Parameters
    ----------
    path : str or path-like
        The file.
    metric : Metric, callable, or a pair of them, optional
        A file cannot hold a user's own function or class. Pass the same one again here, or one for X and one for Y.
    kernel : Kernel, callable, or a pair of them, optional
        Likewise. The maps work without a missing kernel; evaluating them needs it.

    Returns
    -------
    Matching
        The maps, with both spaces.

    See Also
    --------
    Matching.save : Writes the file.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gmmd([0, 1, 3], [0, 20, 30], rng=0).save("maps.npz")
    >>> mm.load_matching("maps.npz").match()
    array([2, 1, 0])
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
