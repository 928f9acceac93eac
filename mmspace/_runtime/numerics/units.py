"""Scales of any magnitude, carried beside numbers that stay near 1."""

import math
from dataclasses import dataclass

import numpy as np

from mmspace._runtime.types import Array

_LARGEST_PLAIN_EXPONENT = 900
"""Up to this binary exponent, a unit is applied as one float. Beyond it, the exponent is applied apart."""


@dataclass(frozen=True)
class Unit:
    """The positive number ``factor / divisor * 2**exponent``, which need not fit in a float.

    The divisor is kept apart so that a space divided by its diameter has a diameter of exactly 1.
    """

    factor: float = 1.0
    exponent: int = 0
    divisor: float = 1.0

    def _split(self) -> tuple[float, int]:
        """The number as ``mantissa * 2**exponent``, with the mantissa between 1/2 and 2."""
        (a, i), (b, j) = math.frexp(self.factor), math.frexp(self.divisor)
        return a / b, self.exponent + i - j

    @property
    def log2(self) -> float:
        mantissa, exponent = self._split()
        return math.log2(mantissa) + exponent

    def __mul__(self, other: Unit) -> Unit:
        (a, i), (b, j) = self._split(), other._split()
        return Unit(a * b, i + j)

    def __truediv__(self, other: Unit) -> Unit:
        (a, i), (b, j) = self._split(), other._split()
        return Unit(a / b, i - j)

    def __pow__(self, power: float) -> Unit:
        mantissa, exponent = self._split()
        whole, fraction = divmod(exponent * power, 1)
        carry, fraction = divmod(fraction + math.log2(mantissa) * power, 1)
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
                if self.divisor != 1:
                    values /= self.divisor
                if abs(self.exponent) > _LARGEST_PLAIN_EXPONENT:
                    np.ldexp(values * self.factor, self.exponent, out=values)
                elif (scale := math.ldexp(self.factor, self.exponent)) != 1:
                    values *= scale
            if not isinstance(values, np.ndarray) and self.log2 > 0 and not np.isfinite(values).all():
                raise FloatingPointError  # The GPU raises nothing by itself.
        except FloatingPointError:
            raise ValueError(
                f"Values on a scale of 1e{self._split()[1] * math.log10(2):+.0f} do not fit in float64. Work "
                "on the space's normalized() view, or rescale the points."
            ) from None
        return values
