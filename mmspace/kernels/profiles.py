"""Radial kernels as functions of the squared distance s.

Each is given by its *gap* ``k(x, x) - k(x, y)``, which keeps its relative accuracy as s tends to 0, and
by the gap's slope in s. The induced distance is ``sqrt(2 gap)``. The formulas serve numba and CUDA
alike, in float32 or float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from mmspace._runtime.compile import every, formula, helper, kernel
from mmspace._runtime.gpu.cuda import launch
from mmspace._runtime.gpu.device import on_device
from mmspace._runtime.types import Array

LINEAR, GAUSSIAN, MULTISCALE, LAPLACE = range(4)

SCALES = (1e-4, 1e-3, 0.01, 0.05, 0.25, 1.0, 4.0, 20.0, 100.0, 1000.0)
"""The multiscale kernel is the mean of ``exp(-rate s / c)`` over these c."""


class Profile(NamedTuple):
    kind: int
    rate: float


EUCLIDEAN = Profile(LINEAR, 1.0)


def frequencies(profile: Profile, count: int, dim: int, rng: np.random.Generator) -> Array:
    """Rows w for which the mean of ``cos(w . (x - y))`` is the kernel, by Bochner's theorem.

    The multiscale kernel's scales take turns, so `count` must be a multiple of their number.
    """
    normal = rng.normal(size=(count, dim)) * profile.rate**0.5
    if profile.kind == MULTISCALE:
        return normal * np.sqrt(2 / np.resize(SCALES, (count, 1)))
    if profile.kind == LAPLACE:  # A multivariate Cauchy law.
        return normal / np.abs(rng.normal(size=(count, 1)))
    return normal


def like(x: Any, value: Any) -> Any:
    """`value` in the precision of `x`. When compiled, a bare literal would widen float32."""
    return value


@overload(like, inline="always")
def _like(x: Any, value: Any) -> Any:
    precision = getattr(np, str(getattr(x, "dtype", x)))

    def converted(x: Any, value: Any) -> Any:
        return precision(value)

    return converted


@intrinsic
def _power_of_two(context: Any, k: Any) -> Any:
    """2**k for a whole number k in the normal range, by writing the exponent's bits."""
    integer, bias, shift = (types.int32, 127, 23) if k.bitwidth == 32 else (types.int64, 1023, 52)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Adding 2**shift leaves k + bias in the low bits, with no conversion instruction.
        biased = builder.fadd(arguments[0], arguments[0].type(2.0**shift + bias))
        bits = builder.bitcast(biased, context.get_value_type(integer))
        return builder.bitcast(builder.shl(bits, bits.type(shift)), arguments[0].type)

    return k(k), build


def rise(t: Any) -> Any:
    """``1 - exp(-t)`` for t >= 0."""
    return -np.expm1(-t)


@overload(rise, jit_options={"fastmath": {"contract"}, "forceinline": True, "error_model": "numpy"})
def _rise(t: Any) -> Any:
    # libm's exp does not vectorise. Write -t = k ln 2 + r, and sum the Taylor series of expm1(r).
    real = getattr(np, str(t))
    series = tuple(real(1 / math.factorial(i)) for i in range(7 if t.bitwidth == 32 else 13, 0, -1))
    ln2_high, ln2_low = real(0.693359375), real(-2.1219444005469058e-4)

    def polynomial(t: Any) -> Any:
        t = min(t, real(50))
        k = np.rint(t * real(-1 / math.log(2)))
        r = (-t - k * ln2_high) - k * ln2_low
        total = series[0]
        for i in range(1, len(series)):
            total = total * r + series[i]
        scale = _power_of_two(k)
        return (real(1) - scale) - scale * (total * r)

    return polynomial


# With q = rise(t) and e = 1 - q, rise(a t + b t) = rise(a t) + rise(b t) e^a. No step cancels, so the
# ten Gaussians, whose rates differ by factors of 4, 5 and 10, cost one exponential between them.
@formula
def _times_4(q: Any) -> Any:
    e = like(q, 1) - q
    twice = q + q * e
    return twice + twice * (e * e)


@formula
def _times_5(q: Any) -> Any:
    return q + _times_4(q) * (like(q, 1) - q)


@formula
def _times_10(q: Any) -> Any:
    return _times_5(q + q * (like(q, 1) - q))


@formula
def _add_gaussian(q: Any, scale: float, gap: Any, slope: Any) -> tuple[Any, Any, Any]:
    return q, gap + q, slope + like(q, 1 / scale) * (like(q, 1) - q)


# The ladder comes in four stages, because one long dependent chain would leave the processor waiting.
@formula
def widest_scale(s: Any, rate: Any) -> tuple[Any, Any, Any]:
    return _add_gaussian(rise(s * (rate * like(s, 1 / SCALES[9]))), SCALES[9], like(s, 0), like(s, 0))


@formula
def wide_scales(q: Any, gap: Any, slope: Any) -> tuple[Any, Any, Any]:
    q, gap, slope = _add_gaussian(_times_10(q), SCALES[8], gap, slope)
    q, gap, slope = _add_gaussian(_times_5(q), SCALES[7], gap, slope)
    return _add_gaussian(_times_5(q), SCALES[6], gap, slope)


@formula
def middle_scales(q: Any, gap: Any, slope: Any) -> tuple[Any, Any, Any]:
    q, gap, slope = _add_gaussian(_times_4(q), SCALES[5], gap, slope)
    q, gap, slope = _add_gaussian(_times_4(q), SCALES[4], gap, slope)
    q, gap, slope = _add_gaussian(_times_5(q), SCALES[3], gap, slope)
    return _add_gaussian(_times_5(q), SCALES[2], gap, slope)


@formula
def narrow_scales(q: Any, gap: Any, slope: Any, rate: Any) -> tuple[Any, Any]:
    q, gap, slope = _add_gaussian(_times_10(q), SCALES[1], gap, slope)
    q, gap, slope = _add_gaussian(_times_10(q), SCALES[0], gap, slope)
    return gap * like(q, 0.1), slope * (rate * like(q, 0.1))


@formula
def gaussian(s: Any, rate: Any) -> tuple[Any, Any]:
    """The kernel ``exp(-rate s / 2)``."""
    half = rate * like(s, 0.5)
    gap = rise(half * s)
    return gap, half * (like(s, 1) - gap)


@formula
def inverse_or_zero(x: Any) -> Any:
    """1 / x for x > 0, and 0 at 0: the subgradient that a root takes where points coincide."""
    return like(x, x > 0) / (x + like(x, 1e-30))


@formula
def laplace(s: Any, rate: Any) -> tuple[Any, Any]:
    """The kernel ``exp(-sqrt(rate s))``."""
    t = np.sqrt(rate * s)
    gap = rise(t)
    return gap, rate * like(s, 0.5) * (like(s, 1) - gap) * inverse_or_zero(t)


@formula
def linear(s: Any, rate: Any) -> tuple[Any, Any]:
    half = rate * like(s, 0.5)
    return half * s, half


def profile_at(s: Any, kind: int, rate: Any) -> tuple[Any, Any]:
    """The gap and its slope at one point, as a thread of the GPU takes them."""
    if kind == MULTISCALE:
        q, gap, slope = widest_scale(s, rate)
        q, gap, slope = wide_scales(q, gap, slope)
        q, gap, slope = middle_scales(q, gap, slope)
        return narrow_scales(q, gap, slope, rate)
    if kind == GAUSSIAN:
        return gaussian(s, rate)
    if kind == LAPLACE:
        return laplace(s, rate)
    return linear(s, rate)


@helper
def fill_profile(s: Array, profile: Profile, gap: Array, slope: Array, q: Array) -> None:
    """Write the gap and its slope at each entry of the flat array `s`, with `q` as scratch."""
    rate = like(s, profile.rate)
    if profile.kind == MULTISCALE:
        for j in every(s):
            q[j], gap[j], slope[j] = widest_scale(s[j], rate)
        for j in every(s):
            q[j], gap[j], slope[j] = wide_scales(q[j], gap[j], slope[j])
        for j in every(s):
            q[j], gap[j], slope[j] = middle_scales(q[j], gap[j], slope[j])
        for j in every(s):
            gap[j], slope[j] = narrow_scales(q[j], gap[j], slope[j], rate)
    elif profile.kind == GAUSSIAN:
        for j in every(s):
            gap[j], slope[j] = gaussian(s[j], rate)
    elif profile.kind == LAPLACE:
        for j in every(s):
            gap[j], slope[j] = laplace(s[j], rate)
    else:
        for j in every(s):
            gap[j], slope[j] = linear(s[j], rate)


@kernel
def _fill(s: Array, profile: Profile, gap: Array, slope: Array, scratch: Array) -> None:
    for start in range(0, len(s), len(scratch)):
        stop = min(start + len(scratch), len(s))
        fill_profile(s[start:stop], profile, gap[start:stop], slope[start:stop], scratch[: stop - start])


def _fill_on_device(s: Array, kind: int, rate: float, gap: Array, slope: Array) -> None:
    for j in every(s):
        gap[j], slope[j] = profile_at(s[j], kind, like(s, rate))


def gap_and_slope(s: Array, profile: Profile) -> tuple[Array, Array]:
    """The gap and its slope for a contiguous block of squared distances."""
    gap, slope = np.empty_like(s), np.empty_like(s)
    if on_device(s):
        launch(
            _fill_on_device,
            s.reshape(-1),
            profile.kind,
            float(profile.rate),
            gap.reshape(-1),
            slope.reshape(-1),
        )
    else:  # A short scratch array stays in the cache.
        _fill(s.reshape(-1), profile, gap.reshape(-1), slope.reshape(-1), np.empty_like(s, shape=1024))
    return gap, slope
