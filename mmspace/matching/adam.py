"""Adam (Kingma and Ba, 2014) with an average of the iterates, for NumPy and CuPy arrays alike."""

import numpy as np

from mmspace._runtime.compile import every, pointwise
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import like

BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8
_FLOOR = 1e-15  # Added to the gradient, so that the moments of an idle weight never become subnormal.


@pointwise
def _update(p: Array, gradient: Array, m: Array, v: Array, mean: Array, rate: float, share: float) -> None:
    for i in every(p):
        g = gradient[i] + like(p, _FLOOR)
        m[i] += like(p, 1 - BETA_1) * (g - m[i])
        v[i] += like(p, 1 - BETA_2) * (g * g - v[i])
        p[i] -= like(p, rate) * m[i] / (np.sqrt(v[i]) + like(p, EPSILON))
        mean[i] += like(p, share) * (p[i] - mean[i])


class Adam:
    """Updates a flat array in place. `mean` averages its values since the last `restart_mean`."""

    def __init__(self, parameters: Array) -> None:
        self._parameters = parameters
        self._moments = np.zeros_like(parameters), np.zeros_like(parameters)
        self._steps = self._averaged = 0
        self.mean = parameters.copy()

    def restart_mean(self) -> None:
        self._averaged = 0

    def step(self, gradient: Array, learning_rate: float) -> None:
        self._steps += 1
        self._averaged += 1
        rate = learning_rate * (1 - BETA_2**self._steps) ** 0.5 / (1 - BETA_1**self._steps)
        _update(self._parameters, gradient, *self._moments, self.mean, rate, 1 / self._averaged)
