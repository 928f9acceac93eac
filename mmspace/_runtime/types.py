"""Names for the array types in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

TIE = 1e-12
"""Two numbers closer than this, relative to their size, are tied."""


class ConvergenceWarning(UserWarning):
    """A solver reached its limit of work before its stopping rule was met."""
