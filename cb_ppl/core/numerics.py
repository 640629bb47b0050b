"""Numerical tools that several distributions share: logits, log-space sums and quadrature."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from .arrays import (
    Array,
    arange_like,
    floats,
    is_torch,
    largest_below_one,
    namespace,
    on_accelerator,
    repeat,
    size_of,
    smallest_normal,
    stop_gradient,
    table_like,
    untraced,
)

_EXPM1_RADIUS, _EXPM1_TERMS = 0.35, 7
"""On either side of this radius, `expm1` keeps float32's digits to 2e-7."""


def polynomial(coefficients: Sequence[Array], x: Array) -> Array:
    """Evaluate a polynomial by Horner's rule. The constant term comes first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def split(a: Array, radius: float) -> tuple[Array, Array, Array]:
    """Return where a < radius, and safe inputs for the formulas below and above that.

    A `where` on the two results alone would let NaN into the gradients.
    """
    xp = namespace(a)
    small = a < radius
    return small, xp.where(small, a, 0.0), xp.where(small, radius, a)


def clamp(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """Clip x, and keep its whole gradient at a tie. NaN stays NaN."""
    xp = namespace(x)
    if low is not None:
        x = xp.where(x < low, low, x)
    return x if high is None else xp.where(x > high, high, x)


def clip_rounding(x: Array, low: float | None = None, high: float | None = None) -> Array:
    """Undo a rounding error that took x past a bound, and keep the gradient."""
    return x - stop_gradient(x - clamp(x, low, high))


def cap_log_prob(log_prob: Array) -> Array:
    """Undo the error that takes a log probability above 0, and keep the gradient and −∞."""
    return log_prob - stop_gradient(clamp(log_prob, low=0.0))


def bounded(x: Array, low: float, high: float) -> Array:
    """Clip x, and keep a gradient past the bounds, so that it can come back.

    That gradient fades with the distance. Data that a bound cannot fit pushes outwards for ever,
    and at full strength would crowd out all else that a network learns.
    """
    largest = float(namespace(x).finfo(x.dtype).max)  # infinity less itself would be NaN
    finite, clipped = x.clip(-largest, largest), stop_gradient(x.clip(low, high))
    fading = stop_gradient(1 / (1 + abs(finite - clipped))) ** 2
    return clipped + fading * (finite - stop_gradient(finite))


def expm1(x: Array) -> Array:
    """Compute eˣ − 1. Apple's devices do just that subtraction, so accelerators get a series."""
    xp = namespace(x)
    if not on_accelerator(x) or x.dtype != xp.float32:
        return xp.expm1(x)
    is_small = abs(x) < _EXPM1_RADIUS
    small = xp.where(is_small, x, 0.0)
    total = 1 + small / _EXPM1_TERMS
    for k in range(_EXPM1_TERMS - 1, 1, -1):
        total = 1 + total * small / k
    return xp.where(is_small, total * small, xp.exp(x) - 1)


# Between λ and its logit η


def reflect(logits: Array) -> tuple[Array, Array]:
    """Return where η > 0, and |η|. Unlike `abs`, this has a derivative at 0, namely −1."""
    positive = logits > 0
    return positive, namespace(logits).where(positive, logits, -logits)


def softplus(logits: Array) -> Array:
    """Compute log(1 + e^η), which is −log(1 − λ)."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    return xp.where(positive, a, 0.0) + xp.log1p(xp.exp(-a))


def sigmoid(logits: Array) -> Array:
    """Compute λ, to full relative accuracy also where it is tiny."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    odds = xp.exp(-a)
    return xp.where(positive, 1 - odds / (1 + odds), odds / (1 + odds))


def logit(probs: Array) -> Array:
    """Compute η. A λ of 0 or 1 counts as the nearest normal number inside, with no gradient."""
    (probs,) = floats(probs)
    xp = namespace(probs)
    inside = clamp(probs, smallest_normal(probs), largest_below_one(probs))
    probs = xp.where((probs < 0) | (probs > 1), xp.nan, inside)
    # The two logs cancel near 1/2, where 2λ − 1 is exact.
    central = xp.abs(probs - 0.5) < 0.25
    middle = xp.where(central, probs, 0.5)
    return xp.where(
        central, xp.log1p((2 * middle - 1) / (1 - middle)), xp.log(probs) - xp.log1p(-probs)
    )


# Sums in log space


def logsumexp(x: Array, axis: int = -1) -> Array:
    """Compute log Σ exp(x) over an axis that holds a finite entry."""
    xp = namespace(x)
    top = stop_gradient(xp.max(x, axis=axis, keepdims=True))
    return xp.squeeze(top, axis=axis) + xp.log(xp.sum(xp.exp(x - top), axis=axis))


def safe_logsumexp(x: Array, axis: int = -1) -> Array:
    """Like `logsumexp`, but all entries may be −∞. The gradient there is 0."""
    xp = namespace(x)
    empty = xp.max(stop_gradient(x), axis=axis, keepdims=True) == -xp.inf
    total = logsumexp(xp.where(empty, 0.0, x), axis)
    return xp.where(xp.squeeze(empty, axis=axis), -xp.inf, total)


def safe_log(x: Array) -> Array:
    """Compute log x. From 0 down it is −∞, with a gradient of 0."""
    xp = namespace(x)
    empty = x <= 0
    return xp.where(empty, -xp.inf, xp.log(xp.where(empty, 1.0, x)))


def log_softmax(x: Array) -> Array:
    """Normalise log weights along the first axis."""
    return x.log_softmax(dim=0) if is_torch(x) else x - logsumexp(x, axis=0)


# Gauss–Legendre quadrature


@untraced
@cache
def unit_rule(count: int) -> tuple[list[float], list[float]]:
    """Return the nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


def panels(starts: Array, ends: Array, count: int) -> tuple[Array, Array]:
    """Return each panel's nodes and weights, along a new last axis."""
    nodes, weights = (table_like(part, starts) for part in unit_rule(count))
    widths = (ends - starts)[..., None]
    return starts[..., None] + widths * nodes, widths * weights


def first_failure(holds: Callable[[Array], Array], low: Array, high: Array, bits: int) -> Array:
    """Find a point just past where a condition stops holding, between positive bounds.

    The bracket is cut on its logarithm, until 2^−bits of that is left.
    """
    xp = namespace(low)
    # A small batch pays for each operation, not for each number, so it makes more cuts at once.
    bits_at_once = 5 if size_of(low.shape) <= 64 else 2
    parts = 2**bits_at_once
    cuts = xp.reshape(1 + arange_like(parts - 1, low), (-1,) + (1,) * low.ndim)

    def narrow(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, log_width = bracket
        log_width = log_width / parts
        holding = holds(low * xp.exp(cuts * log_width))
        passed = xp.sum(xp.astype(holding, low.dtype), axis=0)
        return low * xp.exp(passed * log_width), log_width

    rounds = math.ceil(bits / bits_at_once)
    low, log_width = repeat(rounds, narrow, (low, xp.log(high / low)))
    return low * xp.exp(log_width)
