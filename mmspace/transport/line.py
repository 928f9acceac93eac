"""Transport on a line, where the optimal plan is the monotone one."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.types import Array
from mmspace.transport.exact import Measures


@kernel
def line_wasserstein(x: Array, a: Array, y: Array, b: Array, p: float) -> float:
    """The p-Wasserstein distance between probability vectors on increasing positions `x` and `y`."""
    i = j = 0
    left, room, longest, total = a[0], b[0], 0.0, 0.0
    while True:
        moved, length = min(left, room), abs(x[i] - y[j])
        if length and moved > 2e-15:  # Less is the rounding of the masses.
            if length > longest:
                total, longest = total * power(longest / length, p), length
            total += moved * power(length / longest, p)
        if left <= room:
            if (i := i + 1) == len(a):
                break
            left, room = a[i], room - left
        else:
            if (j := j + 1) == len(b):
                break
            left, room = left - room, b[j]
    return longest * total ** (1 / p)


@kernel
def line_pairs(positions: Array, u: Measures, first: Array, v: Measures, second: Array, p: float) -> Array:
    """`wasserstein_pairs`, for measures whose atoms are in order of position."""
    out = np.empty(len(first))
    for k in range(len(out)):
        i, j = (
            slice(u.starts[first[k]], u.starts[first[k] + 1]),
            slice(v.starts[second[k]], v.starts[second[k] + 1]),
        )
        out[k] = line_wasserstein(positions[u.atoms[i]], u.masses[i], positions[v.atoms[j]], v.masses[j], p)
    return out
