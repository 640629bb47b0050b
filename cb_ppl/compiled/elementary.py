"""exp and log as short polynomials: the C library's would keep a loop from being vectorised.

Both are right to about two units in float32's last place. Every constant is a float32, since one
Python float would widen all that follows it.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .building import inline

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)

MODERATE = f32(1e9)
"""Kernels serve parameters up to this size, of which no product overflows."""

_NEGLIGIBLE = f32(50)
"""e⁻⁵⁰ is 2e-22. Smaller numbers count as 0, before their products turn denormal and slow."""

_LOG2_E = f32(math.log2(math.e))
# log 2 in two parts. The first has few bits, so that its product with an exponent is exact.
_LOG_2_HIGH = f32(355 / 512)
_LOG_2_LOW = f32(math.log(2) - 355 / 512)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_ROOT_HALF_BITS = int(f32(math.sqrt(0.5)).view(np.int32))
"""Counting exponents from √½ leaves a mantissa between √½ and √2."""

_EXP_SERIES = tuple(f32(1 / math.factorial(n)) for n in range(4, 8))
"""The terms of exp from the fourth power on. At (log 2) / 2 the next is 5e-9."""
_ATANH_SERIES = tuple(f32(1 / n) for n in (3, 5, 7, 9))
"""The terms of atanh from the third power on. For such a mantissa the next is 4e-10."""


def _reinterpreting(source: Any, target: Any) -> Any:
    """Make a function that reads the bits of one type as another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda context, x: (target(source), generate))


_bits_of = _reinterpreting(types.float32, types.int32)
_from_bits = _reinterpreting(types.int32, types.float32)


@inline
def cubic(coefficients: tuple[f32, ...], x: f32) -> f32:
    """Evaluate a cubic, constant term first. Unlike Horner's steps, its halves run at once."""
    a, b, c, d = coefficients
    return (a + b * x) + (x * x) * (c + d * x)


@inline
def larger(a: f32, b: f32) -> f32:
    """Give the maximum, to update an array. A bare `max` becomes a masked store, slow on AMD."""
    return max(a, b) + ZERO


@inline
def smaller(a: f32, b: f32) -> f32:
    """Give the minimum, as `larger` gives the maximum."""
    return min(a, b) + ZERO


@inline
def clip(x: f32, low: f32, high: f32) -> f32:
    return min(max(x, low), high)


@inline
def _split_exp(x: f32) -> tuple[f32, f32]:
    """Find a power of 2 and a small growth with eˣ = power·(1 + growth), for |x| < 87."""
    doublings = np.rint(x * _LOG2_E)
    rest = x - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    square = rest * rest
    growth = rest + square * (HALF + rest * f32(1 / 6) + square * cubic(_EXP_SERIES, rest))
    power = _from_bits(np.int32((np.int32(doublings) + _EXPONENT_BIAS) << _MANTISSA_BITS))
    return power, growth


@inline
def exp(x: f32) -> f32:
    """Compute eˣ for |x| < 87, where it is a normal number."""
    power, growth = _split_exp(x)
    return power + power * growth


@inline
def decay_and_rise(a: f32) -> tuple[f32, f32]:
    """Compute e⁻ᵃ and 1 − e⁻ᵃ, each with all its digits, for a ≥ 0."""
    power, growth = _split_exp(-min(a, _NEGLIGIBLE))
    power = power if a < _NEGLIGIBLE else ZERO
    return power + power * growth, (ONE - power) - power * growth


@inline
def decay(a: f32) -> f32:
    """Compute e⁻ᵃ, for a ≥ 0."""
    return decay_and_rise(a)[0]


@inline
def log(x: f32) -> f32:
    """Compute log x for a normal x > 0. With x = m·2ⁿ, log m = 2·atanh((m − 1)/(m + 1))."""
    bits = _bits_of(x)
    doublings = np.int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = _from_bits(np.int32(bits - (doublings << _MANTISSA_BITS)))
    ratio = (mantissa - ONE) / (mantissa + ONE)
    square = ratio * ratio
    half_log = ratio + ratio * square * cubic(_ATANH_SERIES, square)
    return f32(np.int32(doublings)) * f32(math.log(2)) + TWO * half_log
