"""The rule by which labels are given."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.types import TIE, Array


@kernel
def first_least(distances: Array) -> tuple[Array, Array]:
    """For each row, the first position that ties with the least entry, and that entry."""
    labels, least = np.empty(len(distances), dtype=np.int64), np.empty(len(distances))
    for i in range(len(distances)):
        best, label = np.inf, 0
        for j in range(distances.shape[1]):
            best = min(best, distances[i, j])
        for j in range(distances.shape[1] - 1, -1, -1):
            label = j if distances[i, j] <= best * (1 + TIE) else label
        labels[i], least[i] = label, best
    return labels, least
