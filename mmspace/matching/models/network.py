"""An affine map plus a perceptron, with its gradient. The code serves NumPy and CuPy arrays alike."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import every, pointwise
from mmspace._runtime.gpu.cuda import product
from mmspace._runtime.gpu.device import device_entries, on_device, place
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import like

LEAK = 0.01
"""The slope of the rectifiers below 0."""

_POINTS_AT_ONCE = 1024


@pointwise
def _rectify(h: Array) -> None:
    for i in every(h):
        h[i] = h[i] * (like(h, LEAK) + like(h, 1 - LEAK) * like(h, h[i] > 0))


@pointwise
def _gate(delta: Array, h: Array) -> None:
    for i in every(h):
        delta[i] = delta[i] * (like(h, LEAK) + like(h, 1 - LEAK) * like(h, h[i] > 0))


class Layout(NamedTuple):
    """The sizes of a network. With no `widths` it is affine."""

    n_in: int
    widths: tuple[int, ...]
    n_out: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The affine part, then each layer. The last column of each matrix is its bias."""
        sizes = (self.n_in, *self.widths, self.n_out) if self.widths else ()
        return [(self.n_out, self.n_in + 1), *((b, a + 1) for a, b in itertools.pairwise(sizes))]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))


class Network:
    """The map ``A [u; 1] + perceptron(u)``, with leaky rectifiers. Its matrices are views of `parameters`."""

    def __init__(self, layout: Layout, parameters: Array) -> None:
        self.layout, self.parameters = layout, parameters
        stops = itertools.accumulate(map(math.prod, layout.shapes))
        self.affine, *self.layers = (
            parameters[stop - math.prod(shape) : stop].reshape(shape)
            for shape, stop in zip(layout.shapes, stops)
        )

    def __reduce__(self) -> tuple[type, tuple[Layout, Array]]:
        return Network, (self.layout, self.parameters)

    def copy(self, dtype: type, cuda: bool = False) -> Network:
        return Network(self.layout, place(self.parameters.astype(dtype), cuda))

    def buffers(self, size: int) -> list[Array]:
        """The input and each hidden layer for `size` points: one row a unit, and a last row of ones."""
        return [
            np.ones_like(self.parameters, shape=(n + 1, size))
            for n in (self.layout.n_in, *self.layout.widths)
        ]

    def forward(self, activations: list[Array]) -> Array:
        """The (n_out, size) images of ``activations[0]``. The hidden layers are left in the rest."""
        images = product(self.affine, activations[0])
        for layer, (below, above) in zip(self.layers, itertools.pairwise(activations)):
            product(layer, below, out=above[:-1])
            _rectify(above[:-1].reshape(-1))
        if self.layers:
            product(self.layers[-1], activations[-1], images, add=True)
        return images

    def backward(
        self, activations: list[Array], delta: Array, scratch: list[Array], gradient: Network
    ) -> None:
        """Write into `gradient` the derivative of ``sum(delta * images)`` for the last `forward`."""
        product(delta, activations[0].T, out=gradient.affine)
        for k in reversed(range(len(self.layers))):
            product(delta, activations[k].T, out=gradient.layers[k])
            if k:
                delta = product(self.layers[k][:, :-1].T, delta, out=scratch[k][:-1])
                _gate(delta.reshape(-1), activations[k][:-1].reshape(-1))

    def input_gradient(self, delta: Array, scratch: list[Array]) -> Array:
        """The derivative of the same sum in the inputs, after `backward`."""
        direct = product(self.affine[:, :-1].T, delta)
        return product(self.layers[0][:, :-1].T, scratch[1][:-1], direct, add=True) if self.layers else direct

    def last_hidden(self, points: Array) -> Array:
        """What the last layer is applied to, one row a point."""
        activations = self.buffers(len(points))
        activations[0][:-1] = points.T
        self.forward(activations)
        return activations[-1].T

    def __call__(self, points: Array) -> Array:
        """The images of points, one row each."""
        images = np.empty_like(self.parameters, shape=(len(points), self.layout.n_out))

        def apply(rows: slice) -> None:
            activations = self.buffers(rows.stop - rows.start)
            activations[0][:-1] = points[rows].T
            images[rows] = self.forward(activations).T

        cuda = on_device(points)
        bytes_each = 8 * (1 + self.layout.n_in + sum(self.layout.widths) + self.layout.n_out)
        size = device_entries(bytes_each) if cuda else _POINTS_AT_ONCE
        parallel_map(apply, spans(len(points), size), threaded=not cuda)
        return images


type Pair = tuple[Network, Network]
