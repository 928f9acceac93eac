"""Products of dense matrices in the (min, +) algebra, and the shortest chains that they give."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.threads import parallel_map, row_spans, spans
from mmspace._runtime.types import Array

_TILE = 32
"""So many rows of the right factor stay in the cache while the rows of the left pass over them."""

_PIVOTS = 64
"""The points that Floyd and Warshall's method takes at a time."""


@kernel
def _relax(out: Array, left: Array, right: Array) -> None:
    last = len(right) - 1
    for start in range(0, len(right), _TILE):
        for i in range(len(out)):
            row = out[i]
            for k in range(start, min(start + _TILE, len(right)), 2):
                after = min(k + 1, last)
                a, first, b, second = left[i, k], right[k], left[i, after], right[after]
                for j in range(len(row)):
                    row[j] = min(row[j], min(a + first[j], b + second[j]))


def relax(direct: Array, left: Array, right: Array) -> Array:
    """A new array of ``min(direct[i, j], min_k left[i, k] + right[k, j])``."""
    out = np.array(direct, dtype=np.float64, order="C")
    left, right = (np.require(factor, np.float64, ["C", "W"]) for factor in (left, right))
    parallel_map(lambda rows: _relax(out[rows], left[rows], right), row_spans(len(out), right.size, 2**26))
    return out


def close(steps: Array) -> Array:
    """The lengths of the shortest chains of symmetric `steps`, by the blocked method of Floyd and Warshall."""
    for pivots in spans(len(steps), _PIVOTS):
        among = steps[pivots, pivots]
        for _ in range((len(among) - 1).bit_length()):
            among = relax(among, among, among)
        panel = relax(steps[pivots], among, steps[pivots])
        steps = relax(steps, panel.T, panel)
    return steps
