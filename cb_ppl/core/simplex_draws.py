"""Exact draws of the continuous categorical by rejection, and their pathwise derivatives."""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Array, indices, like, namespace
from .simplex import largest, parts_first, parts_last
from .simplex_contour import Contour, hyperbola, saddle

MAX_REPARAMETERISED = 64
"""The most parts whose draws have derivatives, which cost their number squared."""
NO_SECOND_DERIVATIVE = "A draw of the continuous categorical has first derivatives only."


_LEFT_OUT = 1e30
"""A part with this gap takes no share, and yet keeps every step finite."""


class Proposal(NamedTuple):
    """Exponentials of rates t + gap. The largest parts are rescaled to fill what the rest leave."""

    rates: Array
    rescaled: Array
    """Whether each part is among those that are rescaled."""
    others: Array
    """One fewer than the number of rescaled parts."""
    bound: Array
    """The highest rate among those."""

    @classmethod
    def of(cls, logits: Array) -> "Proposal":
        """Choose the number of rescaled parts that makes acceptance most likely."""
        xp = namespace(logits)
        gaps = largest(logits) - logits
        t = saddle(parts_first(gaps))
        rates = gaps + parts_last(t[None], logits.shape[:-1])
        order = xp.argsort(rates, axis=-1)
        ascending = xp.take_along_axis(rates, order, axis=-1)
        # With n + 1 rescaled parts, the chance is in proportion to n!·(e/n)ⁿ over their highest
        # rate.
        gains = [math.lgamma(n + 1) + n - n * math.log(n or 1) for n in range(rates.shape[-1])]
        last = xp.argmax(like(gains, rates) - xp.log(ascending), axis=-1, keepdims=True)
        bound = xp.take_along_axis(ascending, last, axis=-1)
        ranks = xp.argsort(order, axis=-1)
        return cls(rates, ranks <= last, xp.astype(last, rates.dtype), bound)

    def attempt(self, exponentials: Array) -> tuple[Array, Array]:
        """Give a point and whether it is accepted. It takes one exponential more than parts."""
        xp = namespace(self.rates)
        n = self.others

        def total(x: Array) -> Array:
            return xp.sum(x, axis=-1, keepdims=True)

        y = exponentials[..., 1:] / self.rates
        room = 1 - total(xp.where(self.rescaled, 0.0, y))
        shares = xp.where(self.rescaled, y, 0.0) / total(xp.where(self.rescaled, y, 0.0))
        rate = total(self.rates * shares)
        u = xp.where(room > 0, room, 1.0) * rate
        # The densities' ratio is rate·uⁿ·e⁻ᵘ, here over its bound: uⁿ·e⁻ᵘ is largest at u = n.
        log_chance = n * xp.log(u / xp.where(n > 0, n, 1.0)) + (n - u) + xp.log(rate / self.bound)
        accepted = (room > 0) & (-exponentials[..., :1] < log_chance)
        return xp.where(self.rescaled, room * shares, y), accepted


def jacobian(logits: Array, x: Array) -> Array:
    """Give ∂xᵢ/∂ηⱼ along the last two axes, with each part's conditional quantile held fixed."""
    xp = namespace(x)
    count = x.shape[-1]
    # The parts are taken as drawn one by one, from the smallest logit up.
    order = xp.argsort(xp.broadcast_to(logits, x.shape), axis=-1)
    gaps = xp.take_along_axis(xp.broadcast_to(largest(logits) - logits, x.shape), order, axis=-1)
    x = xp.take_along_axis(x, order, axis=-1)
    left = xp.flip(xp.cumulative_sum(xp.flip(x, axis=-1), axis=-1), axis=-1)

    # Row k is the law of the parts from k on, in the room before part k is drawn, and after.
    rooms = xp.stack([left[..., :-1], left[..., 1:]])[..., None]
    own = np.eye(count - 1, count)
    later = like(own.cumsum(axis=1), x) > 0
    scaled = xp.where(later, rooms * gaps[..., None, :], _LEFT_OUT)
    batch = scaled.shape[:-1]
    contour = Contour.through(parts_first(scaled))
    means = xp.where(later, rooms * parts_last(contour.mean(), batch), 0.0)
    across, up = hyperbola(x).nodes.like(x)
    # The slope of log Z in the room comes from the mean of s = t + w/σ along the contour.
    turned = contour.real * across - contour.imag * up
    t = contour.t + xp.sum(turned, axis=0) / xp.sum(contour.real, axis=0) / contour.sigma
    before, after = gaps[..., :-1, None] + parts_last(t[None], batch) / rooms  # the hazards

    slopes = (like(own, x) * x[..., None, :] + means[1] - means[0]) / after
    chain = like(np.eye(count - 1), x) - like(np.eye(count - 1, k=-1), x) * (before / after)
    taken = xp.linalg.solve(chain, slopes)  # the derivative of x₁ + … + xₖ
    zero = xp.zeros_like(taken[..., :1, :])
    # Differences of those sums are the parts' own. A common shift of the logits moves nothing,
    # which gives the last column.
    rows = (xp.concat([taken, zero], axis=-2) - xp.concat([zero, taken], axis=-2))[..., :-1]
    whole = xp.concat([rows, -xp.sum(rows, axis=-1, keepdims=True)], axis=-1)
    back = indices(xp.argsort(order, axis=-1), x)
    whole = xp.take_along_axis(whole, back[..., :, None], axis=-2)
    return xp.take_along_axis(whole, back[..., None, :], axis=-1)
