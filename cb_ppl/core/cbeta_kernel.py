"""The C-Beta's unnormalised log density on the logit, and where its mass lies.

On each side of 0, with a = |η| and the rate r = α to the left and β to the right, it is

    g(a) = −r·a + (ν − α − β)·log(1 + e^−a) + ν·log_peak(a).

g″ changes sign at most once, from + to −, so each side has at most one mode away from 0. The
highest mode is on the side with the smaller rate.
"""

from typing import NamedTuple

import numpy as np

from . import series
from .arrays import Array, expm1, is_double, is_jax, is_torch, namespace
from .density import log_peak, mean_distance, variance
from .quadrature import boundary

_MOST_PLAIN_COUNT = 1e4
"""Up to this count the closed forms keep ten digits in float64."""
_PLAIN_SERIES_BELOW = 2e-3
"""Below this a the closed slopes cancel, and two terms of their series are within 2e-11."""


def _pick(condition: Array, yes: Array, no: Array) -> Array:
    """Do `where` for a condition of 0s and 1s and finite values.

    torch's own is four times slower.
    """
    return condition * yes + (1 - condition) * no


def _around_radius(a: Array) -> tuple[Array, Array]:
    """Give min(a, RADIUS) and max(a, RADIUS), of which only one has a slope at a tie."""
    small = namespace(a).astype(a < series.RADIUS, a.dtype)
    return _pick(small, a, series.RADIUS), _pick(small, series.RADIUS, a)


class Side(NamedTuple):
    """The function g, on one side of 0."""

    rate: Array
    excess: Array
    """ν − α − β, which conjugate updates leave as it is."""
    nu: Array

    def at(self, a: Array) -> Array:
        """Evaluate g(a)."""
        xp = namespace(a)
        return -self.rate * a + self.excess * xp.log1p(xp.exp(-a)) + self.nu * log_peak(a)

    def rise(self, a: Array, base: Array) -> Array:
        """Give g(a) − g(base).

        Each term is formed as a difference before a large count scales it.
        """
        xp = namespace(a)
        beyond = xp.astype(a >= base, a.dtype)
        sign = 2 * beyond - 1
        decay = xp.exp(-_pick(beyond, base, a))
        softplus_rise = sign * xp.log1p(expm1(sign * (base - a)) * decay / (1 + decay))

        # log_peak rises by its series as far as the radius, and by its closed form from there.
        near, far = _around_radius(a)
        near_base, far_base = _around_radius(base)
        low = _pick(beyond, far_base, far)
        gap = sign * (far - far_base)
        far_decay = xp.exp(-low)
        uncut = -expm1(-gap) * far_decay / (1 - far_decay)  # the relative gain of 1 − e^−a
        peak_rise = (
            (near - near_base) / 2
            - (series.partition(near) - series.partition(near_base))
            + sign * xp.log1p((gap / low - uncut) / (1 + uncut))
        )
        return -self.rate * (a - base) + self.excess * softplus_rise + self.nu * peak_rise

    def peak_slopes(self, a: Array) -> tuple[Array, Array]:
        """Give log_peak's first derivative, and minus its second."""
        return mean_distance(a), variance(a)

    def mode(self) -> Array:
        """Find the outermost mode.

        A side that has none gives its point of inflection, or nearly 0.
        """
        xp = namespace(self.rate)

        def before_mode(a: Array) -> Array:
            decay = xp.exp(-a)
            slope, bend = self.peak_slopes(a)
            probs = decay / (1 + decay)
            climbs = self.nu * slope - self.excess * probs > self.rate
            is_convex = self.excess * probs / (1 + decay) > self.nu * bend
            return climbs | is_convex

        # The slope is below (2ν + |excess|) / a − r. The inflection lies near log(excess / ν), for
        # which the 50 leaves room.
        bound = (2 * self.nu + xp.abs(self.excess)) / self.rate + 50
        return boundary(before_mode, xp.full_like(bound, 1e-9), bound, bits=22)

    def span(self, mode: Array) -> tuple[Array, Array]:
        """Find the stretch of this side outside which its density is negligible."""
        xp = namespace(mode)
        depth = 45 if is_double(mode) else 25  # e^−depth is below the type's rounding
        zero = xp.zeros_like(mode)
        at_zero = self.rise(zero, mode)
        # The density may be higher at 0. If it is far higher, the outer mode does not count.
        top = xp.where(at_zero > depth, zero, mode)
        floor = xp.where((at_zero > 0) & (at_zero <= depth), at_zero, zero) - depth

        # Search inwards as far as 0, and outwards to a generous bound. The ends need be only rough.
        direction = xp.stack([zero - 1, zero + 1])
        longest = xp.stack([top + 1e-9, 10 * (top + 10 + depth / self.rate)])

        def inside(reach: Array) -> Array:
            return self.rise(xp.abs(top + direction * reach), top) > floor

        reach = boundary(inside, xp.full_like(longest, 1e-12), longest, bits=8)
        return xp.where(reach[0] < top, top - reach[0], zero), top + reach[1]


class PlainSide(Side):
    """A side by the closed forms alone, at a fifth of the cost.

    They err by the counts times rounding.
    """

    @staticmethod
    def serves(*counts: Array) -> bool:
        """Tell whether the counts are modest NumPy float64s, which nothing differentiates."""
        in_numpy = all(not (is_torch(x) or is_jax(x)) and is_double(x) for x in counts)
        return in_numpy and all(np.all(np.abs(x) <= _MOST_PLAIN_COUNT) for x in counts)

    def at(self, a: Array) -> Array:
        # The steps are in place, since new arrays cost as much as the arithmetic does.
        minus = -1e-300 - a  # the offset keeps a = 0 from giving 0/0
        lost = np.expm1(minus)
        total = self.rate * minus
        minus /= lost  # now the peak, a / (1 − e^−a)
        lost += 2  # now 1 + e^−a
        total += self.nu * np.log(minus)
        total += self.excess * np.log(lost)
        return total

    def rise(self, a: Array, base: Array) -> Array:
        return self.at(a) - self.at(base)

    def peak_slopes(self, a: Array) -> tuple[Array, Array]:
        inverse = 1 / a
        odds = -np.exp(-a) / np.expm1(-a)
        tiny = a < _PLAIN_SERIES_BELOW
        slope = np.where(tiny, 0.5 - a / 12, inverse - odds)
        bend = np.where(tiny, 1 / 12 - a * a / 240, inverse * inverse - odds * (1 + odds))
        return slope, bend
