"""What every distribution on [0, 1] provides, and the cdf and quantiles that follow from it."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Self

from .arrays import (
    Array,
    Shape,
    broadcast_shapes,
    floats,
    fold_constants,
    is_constant,
    is_double,
    largest_below_one,
    like,
    namespace,
    repeat,
    repeat_until,
    smallest_normal,
    stop_gradient,
    with_batch,
)
from .numerics import clamp, clip_rounding, sigmoid

LogTail = Callable[[Array, Array], Array]
"""From x and `upper` to log P(X ≥ x) where `upper` holds, and log P(X ≤ x) elsewhere."""


class Bin(NamedTuple):
    """An interval as three lengths that add up to 1. Each keeps digits that the others lose."""

    below: Array
    width: Array
    above: Array

    @classmethod
    def between(cls, low: Array, high: Array) -> Self:
        return cls(low, high - low, 1 - high)

    @classmethod
    def of_index(cls, index: Array, count: int) -> Self:
        """Return one of `count` equal bins."""
        return cls(index / count, 1 / count, (count - 1 - index) / count)


class Purpose(IntEnum):
    """What a uniform draw is for. A stateless generator, such as JAX's, needs a key for each."""

    INFLATION = 0
    ORDER = 1
    VALUE = 2
    """The n-th of the draws that a cobin averages has VALUE + n."""
    COMPONENT = 1000
    """This lies beyond VALUE + n for every order."""


class Noise:
    """The random numbers behind a draw. Each array library has its own."""

    def uniform(self, purpose: int, like: Array, places: Array | None = None) -> Array:
        """Draw numbers in [0, 1) for each entry of an array, or for some of its flat indices."""
        raise NotImplementedError

    def beta(self, a: Array, b: Array) -> Array:
        raise NotImplementedError

    def cobin(self, order: Array, logits: Array, max_order: int) -> Array:
        """Draw means of `order` CB draws, for integer orders up to `max_order`."""
        raise NotImplementedError


class UnitDistribution:
    """A batch of distributions on [0, 1], as frozen arrays of any library. It checks nothing.

    A subclass defines `parameters`, `log_prob`, one of `log_bin` and `log_interval`, the moments
    and `draw`. It then has `cdf` and `icdf`, and fits inside every wrapper.
    """

    @property
    def parameters(self) -> tuple[Array, ...]:
        """The arrays that define it. The first decides its library, type and device."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        return broadcast_shapes(*(parameter.shape for parameter in self.parameters))

    @property
    def example(self) -> Array:
        """A zero of the parameters' library, type and device."""
        with fold_constants(self.parameters[0]):
            return like(0, self.parameters[0])

    @property
    def is_discrete(self) -> bool:
        """True if the values are the indices of bins, from 0 to `top`."""
        return False

    @property
    def top(self) -> int:
        """The largest value."""
        return 1

    @property
    def interior_point(self) -> Array:
        """A value at which there is a density."""
        return 0.5

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        """For 0 and for `top`, True if there is a point mass."""
        return False, False

    @property
    def has_tables(self) -> bool:
        """True if a bin's probability needs tables, which are costly to make for traced bins."""
        return False

    def log_prob(self, x: Array) -> Array:
        """Compute the log density, or the log probability of a value that has a point mass."""
        raise NotImplementedError

    def log_bin(self, bin: Bin) -> Array:
        """Compute the log probability of a closed interval."""
        if type(self).log_interval is UnitDistribution.log_interval:
            raise NotImplementedError(f"{type(self).__name__} needs log_bin or log_interval.")
        with fold_constants(self.parameters[0], bin):
            low, high = floats(bin.below, 1 - bin.above)
        return self.log_interval(low, high)

    def log_interval(self, low: Array, high: Array) -> Array:
        """Compute log P(low ≤ X ≤ high)."""
        with fold_constants(self.parameters[0], low, high):
            bin = Bin.between(low, high)
        return self.log_bin(bin)

    @property
    def mean(self) -> Array:
        raise NotImplementedError

    @property
    def variance(self) -> Array:
        raise NotImplementedError

    def draw(self, noise: Noise) -> Array:
        """Draw one value for each entry of `shape`."""
        raise NotImplementedError

    def log_tail(self) -> LogTail:
        """Return the function that `icdf` inverts. Work that its calls share can be done here."""

        def log_tail(x: Array, upper: Array) -> Array:
            xp = namespace(x)
            return self.log_interval(xp.where(upper, x, 0.0), xp.where(upper, 1.0, x))

        return log_tail

    def cdf(self, x: Array) -> Array:
        """Compute P(X ≤ x)."""
        xp = namespace(x)
        with fold_constants(x, x):
            lower = xp.zeros_like(x, dtype=xp.bool)
        below = clip_rounding(xp.exp(self.log_tail()(x, lower)), high=1.0)
        return xp.where(x >= 1, 1.0, below)

    def icdf(self, u: Array) -> Array:
        """Find the least x with P(X ≤ x) ≥ u."""
        u = with_batch(floats(self.example, u)[1], self.shape)
        if self.is_discrete:
            return _discrete_quantile(self.cdf, u, self.top)
        x = _continuous_quantile(self.log_tail(), self.log_prob, u)
        return self.at_boundaries(x, u)

    def at_boundaries(self, x: Array, u: Array) -> Array:
        """Make quantiles x exactly 0 or 1 where u is, or where it falls in a point mass there."""
        xp = namespace(x)
        has_zero, has_one = self.boundary_masses
        zero = xp.zeros_like(self.example)
        at_zero = self.cdf(zero) if has_zero else zero
        at_one = xp.exp(self.log_interval(zero + 1, zero + 1)) if has_one else zero
        return xp.where(u <= at_zero, 0.0, xp.where((u == 1) | (1 - u < at_one), 1.0, x))


def _discrete_quantile(cdf: Callable[[Array], Array], u: Array, top: int) -> Array:
    """Find the least integer from 0 to `top` with cdf ≥ u, one bit at a time."""
    xp = namespace(u)

    def next_bit(state: tuple[Array, Array]) -> tuple[Array, Array]:
        passed, step = state
        is_short = cdf(clamp(passed + step - 1, high=float(top))) < u
        return xp.where(is_short, passed + step, passed), step / 2

    bits = top.bit_length()
    u = stop_gradient(u)
    index, _ = repeat(bits, next_bit, (xp.zeros_like(u), xp.full_like(u, 2 ** (bits - 1))))
    # The cdf may round to 1 early. The product passes NaN on.
    return xp.where(u >= 1, float(top), index) + 0 * (u + stop_gradient(cdf(xp.zeros_like(u))))


class _Search(NamedTuple):
    """The state of a search for a quantile, on the logit of x."""

    z: Array
    low: Array
    high: Array
    last_step: Array
    done: Array


def _continuous_quantile(log_tail: LogTail, log_prob: Callable[[Array], Array], u: Array) -> Array:
    """Solve cdf(x) = u by Newton's method, and bisect wherever that fails to halve its step.

    The logarithm of the nearer tail is nearly linear in logit(x), and keeps its digits far out.
    """
    xp = namespace(u)
    upper = u > 0.5
    tail = xp.where(upper, 1 - u, u)
    log_target = xp.log(xp.where(tail > 0, tail, 0.5))  # the caller knows the boundaries
    sign = 1 - 2 * xp.astype(upper, u.dtype)
    least, most = smallest_normal(u), largest_below_one(u)
    epsilon = 2 * (1 - most)

    def newton(x: Array) -> tuple[Array, Array]:
        """Return the equation's residual, which rises with x, and its log derivative in x."""
        found = log_tail(x, upper)
        return sign * (found - log_target), log_prob(x) - found

    def step(search: _Search) -> _Search:
        x = sigmoid(search.z).clip(least, most)
        residual, log_derivative = map(stop_gradient, newton(x))
        low = xp.where(residual < 0, search.z, search.low)
        high = xp.where(residual < 0, search.high, search.z)
        move = residual / (xp.exp(log_derivative) * x * (1 - x))
        z = search.z - move
        is_fast = (low <= z) & (z <= high) & (abs(move) <= search.last_step / 2)
        # Bisecting asinh(z) tries the moderate logits before the extreme ones.
        z = xp.where(is_fast, z, xp.sinh((xp.asinh(low) + xp.asinh(high)) / 2))
        # Newton's step squares the error, so from here it reaches the rounding.
        is_close = is_fast & (abs(residual) + abs(move) < epsilon**0.5)
        is_resolved = sigmoid(high) - sigmoid(low) <= epsilon * x * (2 + abs(z) * (1 - x))
        done = search.done | is_close | is_resolved
        return _Search(xp.where(search.done, search.z, z), low, high, abs(z - search.z), done)

    zero = xp.zeros_like(stop_gradient(u))
    low, high = math.log(least), -math.log(1 - most)
    start = _Search(zero, zero + low, zero + high, zero + math.inf, zero > 0)
    limit = 120 if is_double(u) else 60  # twice the bisections that would resolve any quantile
    search = repeat_until(lambda search: search.done, limit, step, start)
    x = sigmoid(search.z).clip(least, most)

    # Each further step moves nothing, and doubles the order of the derivatives that are right.
    for _ in range(2):
        residual, log_derivative = newton(x)
        if is_constant(residual):
            break
        is_usable = xp.isfinite(residual) & (abs(log_derivative) < -low)
        change = xp.where(is_usable, residual - stop_gradient(residual), 0.0)
        x = x - change * xp.exp(-xp.where(is_usable, log_derivative, 0.0))
    # A density with a pole at 1 can have much of its mass beyond the last floats before it.
    x = xp.where((residual < 0) & (1 - x <= 4 * epsilon), 1.0, x)
    return xp.where(xp.isnan(residual) | xp.isnan(u), xp.nan, x)
