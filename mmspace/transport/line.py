"""Transport on a line, where the optimal plan is the monotone one."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.types import Array
from mmspace.transport.exact import Measures

_DUST = 2e-15
"""Smaller flows are only the rounding of the masses."""


@kernel
def line_wasserstein(x: Array, a: Array, y: Array, b: Array, p: float) -> float:
    """The p-Wasserstein distance between probability vectors on increasing positions `x` and `y`."""
    i = j = 0
    left, room = a[0], b[0]
    longest, total = 0.0, 0.0
    while True:
        moved, length = min(left, room), abs(x[i] - y[j])
        if length and moved > _DUST:
            if length > longest:
                total, longest = total * power(longest / length, p), length
            total += moved * power(length / longest, p)
        if left <= room:
            i += 1
            if i == len(a):
                break
            left, room = a[i], room - left
        else:
            j += 1
            if j == len(b):
                break
            left, room = left - room, b[j]
    return longest * total ** (1 / p)


@kernel
def line_pairs(positions: Array, u: Measures, first: Array, v: Measures, second: Array, p: float) -> Array:
    """`wasserstein_pairs`, for measures whose atoms are in order of position."""
    out = np.empty(len(first))
    for k in range(len(out)):
        i = slice(u.starts[first[k]], u.starts[first[k] + 1])
        j = slice(v.starts[second[k]], v.starts[second[k] + 1])
        out[k] = line_wasserstein(positions[u.atoms[i]], u.masses[i], positions[v.atoms[j]], v.masses[j], p)
    return out
