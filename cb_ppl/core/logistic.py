"""The logistic distribution, censored to [0, 1]."""

from dataclasses import dataclass
from typing import Self

from .arrays import Array, floats, log_sigmoid, namespace, stop_gradient
from .base import Bin, Noise, Purpose, UnitDistribution
from .numerics import clamp, expm1, logit, panels, sigmoid

_TAIL = 40.0
"""At this many scales from the location, the tail has fallen to 4e-18."""
_NODES = 40
"""The nodes that cover one tail, for the variance."""
_FAR = 80.0
"""Its exponential, and the inverse of that, are normal numbers in float32."""


@dataclass(frozen=True)
class Logistic(UnitDistribution):
    """A logistic variable clipped to [0, 1], so that its tails become masses at 0 and 1."""

    loc: Array
    scale: Array

    @classmethod
    def on_levels(cls, loc: Array, scale: Array, levels: int) -> Self:
        """Rescale so that equal bins lie around the levels, as in a discretised logistic."""
        shrinking = (levels - 1) / levels
        return cls(loc * shrinking + 0.5 / levels, scale * shrinking)

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.loc, self.scale

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        return True, True

    def log_prob(self, x: Array) -> Array:
        """The density is the product of the two tails over the scale. A boundary has one tail."""
        loc, scale, x = floats(self.loc, self.scale, x)
        xp = namespace(x)
        has_above = xp.astype(x < 1, x.dtype)
        has_below = xp.astype(x > 0, x.dtype)
        z = (x - loc) / scale
        tails = has_above * log_sigmoid(z) + has_below * log_sigmoid(-z)
        return tails - has_above * has_below * xp.log(scale)

    def log_bin(self, bin: Bin) -> Array:
        """Use σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a − b)), in which nothing cancels."""
        loc, scale, below, width, above = floats(self.loc, self.scale, *bin)
        xp = namespace(loc)
        rate = 1 / scale
        has_above = xp.astype(above > 0, loc.dtype)
        has_below = xp.astype(below > 0, loc.dtype)
        is_inner = has_above * has_below
        from_low = loc - below
        up_to_high = has_above * log_sigmoid((width - from_low) * rate)
        down_to_low = has_below * log_sigmoid(from_low * rate)
        # A bin at a boundary has no such factor, and may have no width to take the logarithm of.
        narrowing = xp.log(-expm1((is_inner - 1 - width) * rate))
        return up_to_high + down_to_low + is_inner * narrowing

    def survival(self, x: Array) -> Array:
        """Return P(X > x), for x in [0, 1)."""
        z = ((x - self.loc) / self.scale).clip(-_FAR, _FAR)
        return 1 / (1 + namespace(z).exp(z))

    def cdf(self, x: Array) -> Array:
        return namespace(x).where(x >= 1, 1.0, sigmoid((x - self.loc) / self.scale))

    def icdf(self, u: Array) -> Array:
        x = clamp(self.loc + self.scale * logit(u), 0.0, 1.0)
        return self.at_boundaries(x, u)

    @property
    def mean(self) -> Array:
        """The integral of P(X > x), counted from the nearer boundary."""
        xp = namespace(self.loc)
        rate = 1 / self.scale
        is_upper = self.loc > 0.5
        start = xp.where(is_upper, 1 - self.loc, self.loc) * rate
        steep = log_sigmoid(rate - start) - log_sigmoid(-start)
        # Those two terms cancel where the scale is wide.
        flat = xp.log1p(sigmoid(start - rate) * expm1(clamp(rate, high=1.0)))
        distance = self.scale * xp.where(rate < 1, flat, steep)
        return xp.where(is_upper, 1 - distance, distance)

    @property
    def variance(self) -> Array:
        """The variance has no elementary form, so the tails beside the median are integrated."""
        xp = namespace(self.loc)
        loc, scale = xp.broadcast_arrays(self.loc, self.scale)
        median = stop_gradient(clamp(loc, 0.0, 1.0))

        def moments_beyond(offset: Array, room: Array) -> tuple[Array, Array]:
            """Return E D and E D², where D is how far X lies past the median on one side, or 0."""
            reach = clamp(room / scale, high=_TAIL)
            steps, weights = panels(0 * reach, reach, _NODES)
            tail = weights * sigmoid((offset / scale)[..., None] - steps)
            return scale * xp.sum(tail, axis=-1), 2 * scale**2 * xp.sum(steps * tail, axis=-1)

        rise, square_above = moments_beyond(loc - median, 1 - median)
        fall, square_below = moments_beyond(median - loc, median)
        return square_above + square_below - (rise - fall) ** 2

    def draw(self, noise: Noise) -> Array:
        loc, scale = namespace(self.loc).broadcast_arrays(self.loc, self.scale)
        standard = logit(noise.uniform(Purpose.VALUE, loc))
        return clamp(loc + scale * standard, 0.0, 1.0)
