"""The kernels' building blocks: Numba decorators, exp, log and reductions.

The C library's exp and log would keep a loop from being vectorised, and so would NumPy's
reductions. Our exp and log are short polynomials, accurate to about two units in float32's last
place. Every constant is a float32, since one Python float would widen all that follows it.
"""

import hashlib
import math
import os
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

Result = TypeVar("Result")

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)

MAX_MAGNITUDE = f32(1e9)
"""The largest parameter that the kernels support. No product of such parameters overflows."""

_NEGLIGIBLE = f32(50)
"""e⁻⁵⁰ is 2e-22. Smaller numbers count as 0, since denormal products would be slow."""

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


# Division must not raise, or no loop is vectorised. Of `fastmath` we take only fused multiply-adds,
# since the rest would assume away the NaN that the checks look for.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}

inline: Any = numba.njit(**_OPTIONS, forceinline=True)
"""Decorates a function of scalars. A loop is vectorised only if all its calls are inlined."""

loop: Any = numba.njit(**_OPTIONS)
"""Decorates a function of arrays that only kernels call."""

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked during a compilation would inherit Numba's lock held, and hang on it.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


class Kernel(Generic[Result]):
    """Decorates a function that Python calls. The first call compiles it, or loads it from disk."""

    def __init__(self, function: Callable[..., Result]) -> None:
        # Numba's cache misses changes to callees in other files, but is keyed by this name.
        function.__qualname__ += f"_{_DIGEST}"
        self.function = function
        self.compiled: Any = None

    def __call__(self, *arguments: object) -> Result:
        if self.compiled is None:
            with _compiling:
                if self.compiled is None:
                    self.compiled = self._compile(tuple(map(numba.typeof, arguments)))
        return self.compiled(*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        try:
            compiled = numba.njit(**_OPTIONS, cache=True)(self.function)
            try:
                compiled.compile(signature)
            except (EOFError, pickle.UnpicklingError):
                compiled.recompile()  # empties the damaged cache
                compiled.compile(signature)
        except (RuntimeError, OSError):  # no cache folder is writable, or the disk is full
            compiled = loop(self.function)
            compiled.compile(signature)
        return compiled


def _bitcast(source: Any, target: Any) -> Any:
    """Return a function that reinterprets the bits of one type as another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda context, x: (target(source), generate))


_bits_of = _bitcast(types.float32, types.int32)
_from_bits = _bitcast(types.int32, types.float32)


@inline
def cubic(coefficients: tuple[f32, ...], x: f32) -> f32:
    """Evaluate a cubic, constant term first. Unlike Horner's steps, its halves run at once."""
    a, b, c, d = coefficients
    return (a + b * x) + (x * x) * (c + d * x)


@inline
def larger(a: f32, b: f32) -> f32:
    """Like `max`, which in an array update would become a masked store, slow on AMD."""
    return max(a, b) + ZERO


@inline
def smaller(a: f32, b: f32) -> f32:
    """Like `min`; see `larger`."""
    return min(a, b) + ZERO


@inline
def clip(x: f32, low: f32, high: f32) -> f32:
    return min(max(x, low), high)


@inline
def _split_exp(x: f32) -> tuple[f32, f32]:
    """Find a power of 2 and a small growth with eˣ = power·(1 + growth), for |x| < 87."""
    exponent = np.rint(x * _LOG2_E)
    rest = x - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW
    square = rest * rest
    growth = rest + square * (HALF + rest * f32(1 / 6) + square * cubic(_EXP_SERIES, rest))
    power = _from_bits(np.int32((np.int32(exponent) + _EXPONENT_BIAS) << _MANTISSA_BITS))
    return power, growth


@inline
def exp(x: f32) -> f32:
    """Compute eˣ for |x| < 87, where it is a normal number."""
    power, growth = _split_exp(x)
    return power + power * growth


@inline
def decay_and_rise(a: f32) -> tuple[f32, f32]:
    """Compute e⁻ᵃ and 1 − e⁻ᵃ, each to full relative precision, for a ≥ 0."""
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
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = _from_bits(np.int32(bits - (exponent << _MANTISSA_BITS)))
    ratio = (mantissa - ONE) / (mantissa + ONE)
    square = ratio * ratio
    half_log = ratio + ratio * square * cubic(_ATANH_SERIES, square)
    return f32(np.int32(exponent)) * f32(math.log(2)) + TWO * half_log


@numba.njit(fastmath={"reassoc"})
def total(terms: np.ndarray) -> float:
    """Sum in float64. Reassociation lets each vector lane keep its own sum."""
    result = 0.0
    for i in range(len(terms)):
        result += terms[i]
    return result


@numba.njit(fastmath={"nnan", "nsz"})
def largest(numbers: np.ndarray) -> np.float32:
    """Return the maximum. No number may be NaN."""
    result = numbers[0]
    for i in range(len(numbers)):
        result = numbers[i] if numbers[i] > result else result
    return result


@loop
def are_bounded(parameters: np.ndarray) -> bool:
    """True if no parameter is NaN or beyond `MAX_MAGNITUDE`."""
    result = True
    for i in range(len(parameters)):
        result &= abs(parameters[i]) <= MAX_MAGNITUDE
    return result
