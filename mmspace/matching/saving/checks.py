"""What the parts of a saved matching must be, before any compiled code, which trusts its input, sees them."""

import math
from typing import Any

import numpy as np

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import Array
from mmspace.metrics.graph import PathLength
from mmspace.metrics.mesh import MeshLength
from mmspace.metrics.precomputed import Precomputed

LARGEST = 1e15
"""No number that is kept near 1 comes near this, and the squares of such numbers still fit in single precision."""


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked_array(
    name: str, value: Any, kind: str, shape: tuple[int | None, ...], most: float = math.inf
) -> Array:
    """A finite array of floats in double precision ("f") or of integers ("i"). None in `shape` is any size."""
    require(isinstance(value, np.ndarray), f"{name} is not an array")
    require(
        value.dtype == np.float64 if kind == "f" else value.dtype in (np.int32, np.int64),
        f"{name} has the type {value.dtype}",
    )
    fits = value.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, value.shape)
    )
    require(fits, f"{name} has the shape {value.shape}, not {shape}")
    require(-most < value.min(initial=0) and value.max(initial=0) < most, f"{name} is out of range")
    return value


def checked_indices(name: str, value: Any, size: int | None, stop: int, start: int = 0) -> Array:
    indices = checked_array(name, value, "i", (size,))
    require(((indices >= start) & (indices < stop)).all(), f"{name} points outside its {stop} points")
    return indices


def checked_object(value: Any) -> Any:
    """The classes that users never build, and that so do not check their own fields."""
    match value:
        case Unit(factor, exponent, divisor):
            fits = (
                isinstance(exponent, int)
                and abs(exponent) < 2**31
                and 0 < factor < math.inf
                and 0 < divisor < math.inf
            )
            require(fits, "a unit is not a positive number")
        case Precomputed(matrix, exponent):
            checked_array("a matrix", matrix, "f", (len(matrix), len(matrix)), LARGEST)
            require(
                matrix.min() >= 0 and not matrix.diagonal().any() and (matrix == matrix.T).all(),
                "a matrix is not one of distances",
            )
            checked_object(Unit(exponent=exponent))
        case PathLength(tails, heads, lengths):
            size = len(checked_array("lengths", lengths, "f", (None,)))
            checked_array("tails", tails, "i", (size,))
            checked_array("heads", heads, "i", (size,))
        case MeshLength(faces, _, weld):
            checked_array("faces", faces, "i", (None, None))
            require(0 <= weld < math.inf, "a mesh's seams have no width")
    return value
