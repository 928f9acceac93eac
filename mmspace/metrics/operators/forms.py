"""The forms that a fitted metric may have, of which solvers take advantage."""

from typing import NamedTuple, TypeAlias

from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel
from mmspace.paths.graph import Links


class Ambient(NamedTuple):
    """A distance on all of R^d: `factor` times the Euclidean one, or times the one that `kernel` induces.

    Without a kernel, the operator answers with the distances between the points times ``2**-exponent``.
    """

    kernel: Kernel | None
    factor: float
    exponent: int = 0


class GraphForm(NamedTuple):
    """Point i is node ``nodes[i]`` of `graph`, and a distance is a path length to the `power`."""

    graph: Links
    nodes: Array
    power: float


class Table(NamedTuple):
    """The whole matrix, which nobody writes to."""

    matrix: Array


Form: TypeAlias = Ambient | GraphForm | Table | None
