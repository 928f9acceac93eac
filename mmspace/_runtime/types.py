"""Names for the array types in signatures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike as _Dense
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type ArrayLike = _Dense | sparse.sparray | sparse.spmatrix
"""An array, a list, a DataFrame, a Series, a tensor or a sparse matrix."""
type Weights = ArrayLike | Mapping[Any, float] | None
"""Masses by position or by label; None is uniform."""
type Seed = int | np.random.Generator | np.random.SeedSequence | None

TIE = 1e-12
"""Two numbers closer than this, relative to their size, are tied."""


class ConvergenceWarning(UserWarning):
    """A solver reached its limit of work before its stopping rule was met.

    See Also
    --------
    gromov_wasserstein, kmeans, gmmd : Solvers that have a `max_iter` or a `time_limit`.

    Examples
    --------
    To make it an error:

    >>> import warnings, mmspace as mm
    >>> with warnings.catch_warnings(action="error", category=mm.ConvergenceWarning):
    ...     mm.gromov_hausdorff([0, 1, 2], [0, 2], time_limit=600).value
    0.5
    """
