"""The linear solve of ridge regression."""

import numpy as np

from mmspace._runtime.types import Array


def ridge_solve(inputs: Array, right: Array, ridge: float) -> Array:
    """Solve ``(inputs' inputs + r I) z = right``, where r is `ridge` times the mean diagonal entry of the product."""
    moments = (inputs.T @ inputs).astype(np.float64)
    moments += ridge * np.trace(moments) / len(moments) * np.eye(len(moments))
    return np.linalg.solve(moments, right)
