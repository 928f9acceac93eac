"""The classes of maps among which a matching is sought."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.gpu.cuda import product
from mmspace._runtime.gpu.device import place
from mmspace._runtime.reading.checks import check_integer
from mmspace._runtime.types import Array
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Layout, Network

_FULL_STEP_INPUTS, _FULL_STEP_WIDTH = 4, 64
"""The most inputs, and the widest layer, that take Adam's full step."""

_DEFAULT_WIDTHS = 64, 64


class Frame(NamedTuple):
    """Where the user's two origins lie in the charts, and the size there of a map that keeps lengths."""

    source: Array
    target: Array
    ratio: float

    @classmethod
    def between(cls, source: Chart, target: Chart) -> Frame:
        return cls(-source.centre / source.unit, -target.centre / target.unit, source.unit / target.unit)

    def placed(self, cuda: bool) -> Frame:
        return Frame(place(self.source, cuda), place(self.target, cuda), self.ratio)


class Maps:
    """A class of maps, as a constraint on the affine part of a `Network` and the widths of the rest."""

    widths: tuple[int, ...] = ()

    def constrain_gradient(self, gradient: Array, affine: Array, frame: Frame) -> None:
        """Keep the part of a gradient that stays within the class, in place.

        Parameters
        ----------
        gradient : ndarray of shape (e, d + 1)
            The gradient in `affine`.
        affine : ndarray of shape (e, d + 1)
            The affine part of the map, with its shift in the last column.
        frame : Frame
            Where the user's origins lie in the coordinates of training.
        """

    def retract(self, affine: Array, frame: Frame) -> None:
        """Bring a map that has taken one step back into the class, in place.

        Parameters
        ----------
        affine : ndarray of shape (e, d + 1)
            The affine part of the map, with its shift in the last column.
        frame : Frame
            Where the user's origins lie in the coordinates of training.
        """

    def project(self, affine: Array, frame: Frame) -> None:
        """Bring any map into the class, in place.

        Parameters
        ----------
        affine : ndarray of shape (e, d + 1)
            The affine part of the map, with its shift in the last column.
        frame : Frame
            Where the user's origins lie in the coordinates of training.
        """
        self.retract(affine, frame)

    def step_size(self, frame: Frame) -> float:
        """Scale the learning rate. Adam moves every entry alike, so wide layers need less.

        Parameters
        ----------
        frame : Frame
            Where the user's origins lie in the coordinates of training.

        Returns
        -------
        float
            The factor on the learning rate, at most 1.
        """
        for_inputs = _FULL_STEP_INPUTS**0.5 / len(frame.source) ** 0.5
        return min(1.0, for_inputs, _FULL_STEP_WIDTH / max(self.widths, default=1))

    def network(self, affine: Array | None, frame: Frame, rng: np.random.Generator) -> Network:
        """Make a map of the class to train from.

        Parameters
        ----------
        affine : ndarray of shape (e, d + 1), or None
            The affine map to start as near as possible to. None starts at random.
        frame : Frame
            Where the user's origins lie in the coordinates of training.
        rng : numpy.random.Generator
            The source of the random weights.

        Returns
        -------
        Network
            The map.
        """
        layout = Layout(len(frame.source), self.widths, len(frame.target))
        network = Network(layout, np.zeros(layout.size))
        if affine is None:
            drawn = network.layers or [network.affine]
        else:
            drawn = network.layers[:-1]
            network.affine[:] = affine
        # He's scale keeps the hidden units alive behind a last layer of zeros. The plain start is PyTorch's.
        gain = 1.0 if affine is None else 6**0.5
        for matrix in drawn:
            matrix[:] = rng.uniform(-gain, gain, matrix.shape) / (matrix.shape[1] - 1) ** 0.5
        self.project(network.affine, frame)
        return network


@dataclass(frozen=True)
class Affine(Maps):
    """The maps ``x @ W + b``.

    See Also
    --------
    gmmd : Takes it as `maps`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gmmd([0, 1, 3], [5, 7, 11], maps=mm.Affine(), rng=0).f([10]).round(4)
    array([[25.]])
    """


@dataclass(frozen=True)
class Linear(Maps):
    """The maps ``x @ W``, with no shift in the user's coordinates.

    See Also
    --------
    gmmd : Takes it as `maps`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gmmd([0, 1, 3], [0, 2, 6], maps=mm.Linear(), rng=0).f([10]).round(4)
    array([[20.]])
    """

    def constrain_gradient(self, gradient: Array, affine: Array, frame: Frame) -> None:
        gradient[:, :-1] -= gradient[:, -1:] * frame.source
        gradient[:, -1] = 0

    def retract(self, affine: Array, frame: Frame) -> None:
        affine[:, -1] = frame.target - (affine[:, :-1] * frame.source).sum(axis=1)


@dataclass(frozen=True)
class Orthogonal(Maps):
    """The maps ``x @ W`` where W has orthonormal rows or, towards fewer dimensions, columns.

    Parameters
    ----------
    shift : bool, default False
        Whether to add a translation, which gives all rigid motions.

    See Also
    --------
    gmmd : Takes it as `maps`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.gmmd([0, 1, 3], [5, 4, 2], maps=mm.Orthogonal(shift=True), rng=0).f([10]).round(4)
    array([[-5.]])
    """

    shift: bool = False

    @property
    def _within(self) -> Maps:
        return Affine() if self.shift else Linear()

    def constrain_gradient(self, gradient: Array, affine: Array, frame: Frame) -> None:
        self._within.constrain_gradient(gradient, affine, frame)
        G, Q = _tall(gradient), _tall(affine) / frame.ratio
        inner = product(Q.T, G)
        G -= product(Q, inner + inner.T) / 2

    def retract(self, affine: Array, frame: Frame) -> None:
        W = _tall(affine)
        for _ in range(2):  # Newton-Schulz steps towards the polar factor.
            Q = W / frame.ratio
            W[:] = 1.5 * W - 0.5 * product(W, product(Q.T, Q))
        self._within.retract(affine, frame)

    def project(self, affine: Array, frame: Frame) -> None:
        affine[:, :-1] = frame.ratio * polar(affine[:, :-1])
        self._within.retract(affine, frame)

    def step_size(self, frame: Frame) -> float:
        return super().step_size(frame) * min(1.0, frame.ratio)


class MLP(Maps):
    """An affine map plus a multilayer perceptron with leaky rectifiers.

    Parameters
    ----------
    *widths : int
        The sizes of the hidden layers. With none given there are two of 64.

    See Also
    --------
    gmmd : Takes it as `maps`.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.MLP(), mm.gmmd([0, 1, 3], [0, 20, 30], maps=mm.MLP(16), rng=0).match()
    (MLP(64, 64), array([2, 1, 0]))
    """

    def __init__(self, *widths: int) -> None:
        self.widths = (
            tuple(check_integer("Each width of an MLP", width) for width in widths) or _DEFAULT_WIDTHS
        )

    def __repr__(self) -> str:
        return f"MLP({', '.join(map(str, self.widths))})"


def _tall(affine: Array) -> Array:
    linear = affine[:, :-1]
    return linear if linear.shape[0] >= linear.shape[1] else linear.T


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows or columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


_BY_NAME = {"linear": Linear, "orthogonal": Orthogonal, "affine": Affine, "mlp": MLP}


def as_maps(maps: Any) -> Maps:
    if isinstance(maps, Maps):
        return maps
    if isinstance(maps, str) and maps in _BY_NAME:
        return _BY_NAME[maps]()
    raise ValueError(
        f"maps must be one of {', '.join(map(repr, _BY_NAME))}, or an instance such as mm.MLP(64, 64); "
        f"got {maps!r}."
    )
