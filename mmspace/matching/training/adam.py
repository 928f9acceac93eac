"""Adam (Kingma and Ba, 2014) with an average of the iterates, for NumPy and CuPy arrays alike."""

import numpy as np

from mmspace._runtime.compile import every, pointwise
from mmspace._runtime.gpu.device import on_device, place
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import like

BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8
_FLOOR = 1e-15  # Added to the gradient, so that the moments of an idle weight never become subnormal.


@pointwise
def _update(p: Array, gradient: Array, m: Array, v: Array, mean: Array, plan: Array, clock: Array) -> None:
    rate = like(p, plan[clock[0], 0])
    share = like(p, plan[clock[0], 1])
    for i in every(p):
        g = gradient[i] + like(p, _FLOOR)
        m[i] += like(p, 1 - BETA_1) * (g - m[i])
        v[i] += like(p, 1 - BETA_2) * (g * g - v[i])
        p[i] -= rate * m[i] / (np.sqrt(v[i]) + like(p, EPSILON))
        mean[i] += share * (p[i] - mean[i])


class Adam:
    """Updates a flat array in place, in rounds of up to `most` steps. `mean` averages its values over the round.

    A round's rates, and the `clock` that counts its steps, lie beside the parameters. So every step is the same
    calls on the same arrays, and the GPU can replay it.
    """

    def __init__(self, parameters: Array, most: int = 1) -> None:
        self._parameters, self._steps = parameters, 0
        self._moments = np.zeros_like(parameters), np.zeros_like(parameters)
        self._plan = np.zeros_like(parameters, dtype=np.float64, shape=(most, 2))
        self.mean = parameters.copy()
        self.clock = np.zeros_like(parameters, dtype=np.int64, shape=1)

    def begin(self, learning_rates: Array) -> None:
        counts = np.arange(1, len(learning_rates) + 1)
        steps = self._steps + counts
        rates = learning_rates * np.sqrt(1 - BETA_2**steps) / (1 - BETA_1**steps)
        self._plan[: len(rates)] = place(np.column_stack([rates, 1 / counts]), on_device(self._plan))
        self._steps += len(rates)
        self.clock.fill(0)

    def step(self, gradient: Array) -> None:
        _update(self._parameters, gradient, *self._moments, self.mean, self._plan, self.clock)
        self.clock += 1
