"""The beta distribution, for the heads, the wrappers and the models.

Neither framework can differentiate its cdf in the shapes, and a difference of cdfs has no digits in
the tails. So a bin's probability is an integral of the density of logit(Y).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Array, floats, has_doubles, jit_call, log_gamma, namespace, stop_gradient
from .base import Bin, Noise, UnitDistribution
from .numerics import cap_log_prob, clamp, expm1, panels, polynomial, sigmoid, split

FAR = 1e30
"""This stands for the infinite logit of 0 and 1."""
_NODES = 32
"""The nodes on each side of a bin's highest point. More would buy digits with time."""
_PROBE = 8
"""Where the fall of the density is probed, in scales. A bell has fallen by 32 there."""
_DEPTH = 25.0
"""The density counts as 0 where its logarithm has fallen by this much."""
_LARGEST_EXPONENT = 40.0
"""Its exponential, and the square of that, are finite in float32."""
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]
"""The coefficients of 1/x, 1/x³, … in Stirling's series for log Γ(x)."""
_STIRLING_FROM = 8.0
"""From here on the series is within 1e-14."""


def log_beta(a: Array, b: Array) -> Array:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def _stirling_remainder(x: Array) -> Array:
    """Compute log Γ(x) less (x − 1/2)·log x − x + log √(2π)."""
    xp = namespace(x)
    small, near, far = split(x, _STIRLING_FROM)
    near = xp.where(small, near, 1.0)
    direct = log_gamma(near) - (near - 0.5) * xp.log(near) + near - math.log(2 * math.pi) / 2
    return xp.where(small, direct, polynomial(_STIRLING, 1 / (far * far)) / far)


def _log_peak(a: Array, b: Array) -> Array:
    """Return the log density of logit(Y) at its mode, with no terms that grow with the shapes."""
    remainders = _stirling_remainder(a + b) - _stirling_remainder(a) - _stirling_remainder(b)
    return namespace(a).log(a / (a + b) * b / (2 * math.pi)) / 2 + remainders


def _log_fall(rate: Array, other: Array, start: Array, distance: Array) -> Array:
    """Return the change in the log density of logit(Y), from `start` down by a distance ≥ 0.

    `rate` is a, and `other` is b. For the way up, swap them and pass −start. As a difference from
    the start, it keeps the digits that large shapes would take from the log density itself.
    """
    xp = namespace(distance)
    total = rate + other
    # Near 1 the two terms below cancel, so there it is taken as the way up of the mirror image.
    mirrored = (start > 0) & (distance < _LARGEST_EXPONENT)
    rate = xp.where(mirrored, other, rate)
    start = xp.where(mirrored, -start, start)
    distance = xp.where(mirrored, -distance, distance)

    # What is left of 1 + e^logit after the move is 1 + lost. Near 0 that sum would cancel.
    y = sigmoid(start)
    lost = y * expm1(-distance)
    close = lost > -0.5
    left = xp.where(close, 1.0, sigmoid(-start) + y * xp.exp(-distance))
    log_left = xp.where(close, xp.log1p(xp.where(close, lost, 0.0)), xp.log(left))
    return -rate * distance - total * log_left


def log_density(a: Array, b: Array, logit: Array) -> Array:
    """Return the log density of logit(Y), with no terms that cancel."""
    xp = namespace(a)
    mode = xp.log(a / b)
    below = logit < mode
    sign = 2 * xp.astype(below, mode.dtype) - 1
    rate, other = xp.where(below, a, b), xp.where(below, b, a)
    fall = _log_fall(rate, other, sign * mode, sign * (mode - logit))
    return _log_peak(a, b) + fall


def log_between(a: Array, b: Array, low: Array, high: Array) -> Array:
    """Integrate to log P(low ≤ logit(Y) ≤ high).

    The nodes spread out as sinh from the bin's highest point.
    """
    xp = namespace(a)
    fixed_a, fixed_b = stop_gradient(a), stop_gradient(b)
    centre = stop_gradient(clamp(xp.log(fixed_a / fixed_b), low, high))
    y, rest = sigmoid(centre), sigmoid(-centre)
    # The log density's first derivative at the centre, and minus its second.
    gradient = fixed_a * rest - fixed_b * y
    curvature = (fixed_a + fixed_b) * y * rest
    # The 1/4 keeps the scale below 2, over which a flat density turns into its tails.
    scale = 1 / xp.sqrt(gradient**2 + curvature + 0.25)

    def one_side(rate: Array, other: Array, start: Array, room: Array) -> Array:
        # The log density is concave, so past a probe it falls at least as fast as up to it.
        probe = _PROBE * scale
        fallen = -_log_fall(stop_gradient(rate), stop_gradient(other), start, probe)
        enough = probe * _DEPTH / clamp(fallen, 1 / FAR, _DEPTH)
        reach = xp.asinh(xp.minimum(room, enough) / scale)
        u, weights = panels(0 * reach, reach, _NODES)
        distance = scale[..., None] * xp.sinh(u)
        fall = _log_fall(rate[..., None], other[..., None], start[..., None], distance)
        return xp.sum(weights * xp.cosh(u) * xp.exp(fall), axis=-1)

    total = one_side(a, b, centre, centre - low) + one_side(b, a, -centre, high - centre)
    return log_density(a, b, centre) + xp.log(scale * total)


def log_bin(a: Array, b: Array, bin: Bin) -> Array:
    """Return the log probability of a bin, which may be empty or reach 0 or 1."""
    a, b, below, width, above = floats(a, b, *bin)
    xp = namespace(a)
    empty = width <= 0
    from_zero, to_one = below <= 0, above <= 0
    # Whatever has no logarithm gets a harmless stand-in, which keeps NaN out of the gradients.
    width = xp.where(empty, 1.0, width)
    safe_below = xp.where(from_zero, 1.0, below)
    safe_above = xp.where(to_one, 1.0, above)
    low = xp.where(from_zero, -FAR, xp.log(safe_below / (width + above)))
    high = xp.where(to_one, FAR, xp.log((below + width) / safe_above))

    # A narrow bin's two logits round, even to one number, so its exact length is put back.
    inner = ~(from_zero | to_one)
    length = sum(xp.log1p(width / xp.where(inner, side, 1.0)) for side in (below, above))
    # A few roundings of `low` are enough to keep `high` apart from it.
    least = 4 * float(xp.finfo(low.dtype).eps) * xp.abs(stop_gradient(low))
    high = xp.where(inner, low + clamp(length, low=least), high)
    stretch = xp.where(inner, length / (high - low), 1.0)
    total = log_between(a, b, low, high) + xp.log(stretch)
    return xp.where(empty, -xp.inf, cap_log_prob(total))


class Logs(NamedTuple):
    """All that the density needs of some values x."""

    of_value: Array
    """log x."""
    of_rest: Array
    """log(1 − x)."""


class Logits(NamedTuple):
    """The logits of some bins' edges."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Beta(UnitDistribution):
    """The density is proportional to xᵃ⁻¹·(1 − x)ᵇ⁻¹."""

    a: Array
    b: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.a, self.b

    @staticmethod
    def prepare(x: Array) -> Logs:
        """Prepare data that `log_prob` will see many times."""
        xp = namespace(x)
        return Logs(xp.log(x), xp.log1p(-x))

    @staticmethod
    def prepare_bins(low: np.ndarray, high: np.ndarray) -> Logits:
        """Prepare edges that `log_bin` will see many times."""
        with np.errstate(divide="ignore"):
            logits = [np.subtract(*Beta.prepare(edge)) for edge in (low, high)]
        return Logits(*np.clip(logits, -FAR, FAR))

    @property
    def log_normalizer(self) -> Array:
        return log_beta(self.a, self.b)

    def log_prob(self, x: Array | Logs) -> Array:
        if isinstance(x, Logs):
            return (self.a - 1) * x.of_value + (self.b - 1) * x.of_rest - self.log_normalizer
        a, b, x = floats(self.a, self.b, x)
        xp = namespace(x)
        # The terms grow with the shapes and cancel, which would cost float32 all of its digits.
        if has_doubles(x):
            wide_a, wide_b, wide_x = (xp.astype(array, xp.float64) for array in (a, b, x))
            wide = Beta(wide_a, wide_b).log_prob(self.prepare(wide_x))
            return xp.astype(wide, x.dtype)
        of_value, of_rest = self.prepare(x)
        of_logit = jit_call(log_density, a, b, of_value - of_rest)
        return of_logit - of_value - of_rest

    def log_bin(self, bin: Bin | Logits) -> Array:
        if isinstance(bin, Logits):
            return log_between(self.a, self.b, *bin)
        return jit_call(log_bin, self.a, self.b, bin)

    @property
    def mean(self) -> Array:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> Array:
        total = self.a + self.b
        return self.mean * (self.b / total) / (total + 1)

    def draw(self, noise: Noise) -> Array:
        return noise.beta(*namespace(self.a).broadcast_arrays(self.a, self.b))
