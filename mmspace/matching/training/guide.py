"""What holds training to known pairs, and to an alignment that used what the objective cannot see."""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.gpu.device import place
from mmspace._runtime.types import Array
from mmspace.matching.models.network import Network
from mmspace.matching.models.ridge import ridge_solve

_SMOOTHING = 1e-6
"""Added to a squared distance, so that its root has a gradient at 0."""

_RIDGE, _RANK_CUT = 1e-6, 1e-6
"""For bending through pairs: the ridge on the sample's moments, and the least singular value that counts."""


class Guide(NamedTuple):
    """The weighted sum of the distances from some points' images to their targets, in the charts.

    It is added to the objective over its scale. The first `pinned` points are known pairs.
    """

    points: Array
    targets: Array
    weights: Array
    pinned: int

    def value(self, network: Network) -> float:
        return float(self.weights @ np.linalg.norm(network(self.points) - self.targets, axis=1))

    def for_steps(self, cuda: bool) -> Guide:
        """In single precision, with one column a point."""
        points, targets, weights = (
            place(np.ascontiguousarray(part.T, np.float32), cuda) for part in self[:3]
        )
        return Guide(points, targets, weights, self.pinned)

    def gradient(self, images: Array) -> Array:
        """The gradient in the images, for a guide that is laid out `for_steps`."""
        offsets = images - self.targets
        return offsets * (self.weights / np.sqrt((offsets * offsets).sum(axis=0) + np.float32(_SMOOTHING)))

    def through_pairs(self, network: Network, sample: Array) -> Network:
        """A perceptron bent to pass through the known pairs, by the change that moves `sample` least.

        Other maps, and those with too few units to spare, stay as they are.
        """
        if not network.layers or not 0 < self.pinned <= network.layout.widths[-1] // 2:
            return network
        points, targets = self.points[: self.pinned], self.targets[: self.pinned]
        at_pairs = network.last_hidden(points)
        # Each column is the change of the last layer that moves one pair's image most, and the sample's least.
        cheapest = ridge_solve(network.last_hidden(sample), at_pairs.T, _RIDGE)
        amounts = np.linalg.lstsq(at_pairs @ cheapest, targets - network(points), rcond=_RANK_CUT)[0]
        bent = network.copy(np.float64)
        bent.layers[-1] += (cheapest @ amounts).T
        return bent
