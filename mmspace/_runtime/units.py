"""Scales of any magnitude, carried beside numbers that stay near 1."""

import math
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.types import Array


@dataclass(frozen=True)
class Unit:
    """The positive number ``factor * 2**exponent``, which need not fit in a float."""

    factor: float = 1.0
    exponent: int = 0

    def __mul__(self, other: "Unit") -> "Unit":
        (a, i), (b, j) = math.frexp(self.factor), math.frexp(other.factor)
        return Unit(4 * a * b, self.exponent + other.exponent + i + j - 2)

    def __pow__(self, power: float) -> "Unit":
        mantissa, exponent = math.frexp(self.factor)
        whole, fraction = divmod((exponent - 1 + self.exponent) * power, 1)
        carry, fraction = divmod(fraction + math.log2(2 * mantissa) * power, 1)
        return Unit(2**fraction, int(whole + carry))

    def __float__(self) -> float:
        return self.number(1.0)

    def number(self, value: float) -> float:
        """`value`, measured in this unit, as a plain number."""
        return float(self.convert(np.array([value], dtype=np.float64))[0])

    def convert(self, values: Array) -> Array:
        """Turn `values`, measured in this unit, into plain numbers, in place."""
        try:
            with np.errstate(over="raise", under="raise"):
                if abs(self.exponent) > 900:
                    np.ldexp(values * self.factor, self.exponent, out=values)
                elif (scale := math.ldexp(self.factor, self.exponent)) != 1:
                    values *= scale
        except FloatingPointError:
            decades = (math.log2(self.factor) + self.exponent) * math.log10(2)
            raise ValueError(
                f"Values on a scale of 1e{decades:+.0f} do not fit in float64. Work on the space's "
                "normalized() view, or rescale the points."
            ) from None
        return values
