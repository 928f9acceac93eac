"""One map in training."""

from collections.abc import Callable

import numpy as np

from mmspace._runtime.compile import every, pointwise
from mmspace._runtime.gpu.device import on_device, place
from mmspace._runtime.types import Array
from mmspace.matching.models.maps import Frame, Maps
from mmspace.matching.models.network import Network
from mmspace.matching.training.adam import Adam


@pointwise
def _gather(inputs: Array, source: Array, columns: Array, batches: Array, clock: Array) -> None:
    for entry in every(inputs):
        k, j = entry // batches.shape[1], entry % batches.shape[1]
        inputs[entry] = columns[k, batches[clock[0], j]]
        source[k, j] = inputs[entry]


class Learner:
    """A network with its optimiser and buffers, trained in rounds of up to `most` steps.

    It writes each batch of `points` into `source`, and the batch's images into `images`.
    """

    def __init__(
        self, start: Network, maps: Maps, frame: Frame, points: Array, source: Array, images: Array, most: int
    ) -> None:
        self._cuda = cuda = on_device(source)
        self._maps, self._frame, self._source, self._images = maps, frame, source, images
        self._placed_frame = frame.placed(cuda)
        self._columns = place(np.ascontiguousarray(points.T, dtype=np.float32), cuda)
        self._batches = np.zeros_like(source, dtype=np.int64, shape=(most, source.shape[1]), order="C")
        self._network, self._gradient = start.copy(np.float32, cuda), start.copy(np.float32, cuda)
        self._activations = self._network.buffers(source.shape[1])
        self._scratch = self._network.buffers(source.shape[1])
        self._adam = Adam(self._network.parameters, most)
        self._extra_gradient: Network | None = None

    def begin(self, batches: Array, rates: Array) -> None:
        self._batches[: len(batches)] = place(batches, self._cuda)
        self._adam.begin(rates * self._maps.step_size(self._frame))

    def forward(self) -> None:
        inputs = self._activations[0][:-1].reshape(-1)
        _gather(inputs, self._source, self._columns, self._batches, self._adam.clock)
        self._images[:] = self._network.forward(self._activations)

    def map_extra(self, images: Array, gradient_of: Callable[[Array], Array]) -> Array:
        """Map more points, such as the other's `images`, and keep the gradient that `gradient_of` gives for the update.

        Return the gradient in `images`.
        """
        activations, scratch = (self._network.buffers(images.shape[1]) for _ in range(2))
        activations[0][:-1] = images
        delta = gradient_of(self._network.forward(activations))
        self._extra_gradient = self._extra_gradient or self._network.copy(np.float32, self._cuda)
        self._network.backward(activations, delta, scratch, self._extra_gradient)
        return self._network.input_gradient(delta, scratch)

    def update(self, delta: Array) -> None:
        self._network.backward(self._activations, delta, self._scratch, self._gradient)
        if self._extra_gradient:
            self._gradient.parameters += self._extra_gradient.parameters
        self._maps.constrain_gradient(self._gradient.affine, self._network.affine, self._placed_frame)
        self._adam.step(self._gradient.parameters)
        self._maps.retract(self._network.affine, self._placed_frame)

    def take_mean(self) -> Network:
        """The average map over the round."""
        mean = Network(self._network.layout, self._adam.mean).copy(np.float64)
        if not np.isfinite(mean.parameters).all():
            raise ValueError("Training diverged. Lower learning_rate.")
        self._maps.project(mean.affine, self._frame)
        return mean
