"""A fitted metric's distances as arrays on the GPU."""

import numpy as np

from mmspace._runtime.gpu.device import device_entries, place, to_host
from mmspace._runtime.threads import row_spans
from mmspace._runtime.types import Array
from mmspace.kernels.radial import RadialKernel
from mmspace.kernels.squared import squared_distances
from mmspace.metrics.base import Operator, measure
from mmspace.metrics.queries.sets import ambient_of


class DeviceBlocks:
    """Blocks in the operator's unit. Those of the Euclidean metric and of the built-in kernels are computed on the
    device, and any others are copied there.
    """

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        ambient = ambient_of(operator)
        self._kernel = ambient.kernel if ambient else None
        self._points = None
        if ambient and isinstance(self._kernel, RadialKernel | None):
            self._exponent = -ambient.exponent
            self._points = np.ldexp(place(operator.points, True), self._exponent)

    def __call__(self, queries: Array, cols: Array) -> Array:
        """The distances from `queries`, which are indices or new points, to the points at `cols`."""
        if self._points is None:
            return place(np.asarray(measure(self._operator, to_host(queries), cols), dtype=np.float64), True)
        queries, targets = place(queries, True), self._points[place(cols, True)]
        sources = self._points[queries] if queries.ndim == 1 else np.ldexp(queries, self._exponent)
        out = np.empty_like(targets, shape=(len(sources), len(targets)), order="C")
        for rows in row_spans(len(sources), len(targets), device_entries(32)):
            squares = (
                2 * self._kernel.gap(sources[rows], targets)
                if self._kernel
                else squared_distances(sources[rows], targets)
            )
            np.sqrt(squares, out=out[rows])
        return out
