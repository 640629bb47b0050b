"""The continuous Bernoulli's cdf and its inverse.

A number near 1 has lost the digits of its distance from 1, so the helpers take both.
"""

from . import series
from .arrays import (
    Array,
    clamp,
    expm1,
    floats,
    is_double,
    largest_below_one,
    namespace,
    stop_gradient,
)
from .density import peak, split
from .logits import reflect

LEAST_RATE = 1e-20
"""This is added to |η| for a draw, which would be 0/0 at 0. It tilts the density by no digit."""


def _one_minus_exp(t: Array) -> Array:
    """Give 1 − e^−t.

    Frameworks differentiate expm1 as its result plus 1, which fails for large t.
    """
    xp = namespace(t)
    return xp.where(t < 1, -expm1(-t), 1 - xp.exp(-t))


def share_near_peak(a: Array, width: Array) -> Array:
    """Give the mass within `width` of the peak."""
    small, near, far = split(a)
    return namespace(a).where(
        small,
        width * peak(near) / peak(near * width),
        _one_minus_exp(far * width) / _one_minus_exp(far),
    )


def mass(logits: Array, below: Array, above: Array) -> Array:
    """Give the mass under a point that lies `below` from 0 and `above` from 1."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    return xp.exp(xp.where(positive, -a * above, 0.0)) * share_near_peak(a, below)


def _round_into_unit(x: Array) -> Array:
    """Undo a rounding past 1, and keep the gradient."""
    return x - stop_gradient(clamp(x - 1, low=0.0))


def cdf(logits: Array, x: Array) -> Array:
    """Compute P(X ≤ x)."""
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return _round_into_unit(mass(logits, x, 1 - x))


def _distance_from_peak(a: Array, inner: Array, outer: Array) -> Array:
    """Find how far from the peak the point lies that has the mass `inner` on the peak's side."""
    xp = namespace(a)
    decay = xp.exp(-a)
    close = inner < 0.5
    end = outer == 0
    log_height = xp.where(
        close,
        xp.log1p(xp.where(close, inner, 0.0) * (decay - 1)),
        xp.log(xp.where(end, 1.0, outer + inner * decay)),
    )
    return xp.where(end, 1.0, -log_height / a)


def icdf(logits: Array, u: Array) -> Array:
    """Compute the quantile at u. Its gradient in η reparameterises a draw."""
    logits, u = floats(logits, u)
    xp = namespace(logits)
    positive, a = reflect(logits)
    small, _, far = split(a, radius=1.0)  # the range of `series.log1p_ratio`

    # The quantile is log(1 + u·(e^η − 1)) / η. Both of its ratios have a series that serves at 0.
    near = xp.where(small, logits, 0.0)
    linear = u * xp.exp(near / 2 + series.partition(near))
    flat = linear * series.log1p_ratio(linear * near)

    inner = xp.where(positive, 1 - u, u)
    outer = xp.where(positive, u, 1 - u)
    distance = _distance_from_peak(far, inner, outer)
    # 1 − distance has few digits left near 0, so count from 0 there, while e^a is finite.
    largest_exponent = 700 if is_double(a) else 85  # exp overflows at 709.8 and at 88.7
    low = (u < xp.exp(-far / 2)) & (far < largest_exponent)
    rate = xp.where(low, far, 1.0)
    rising = xp.where(low, xp.log1p(u * expm1(rate)) / rate, 1 - distance)
    steep = xp.where(positive, rising, distance)
    return _round_into_unit(xp.where(small, flat, steep))


def draw(logits: Array, u: Array) -> Array:
    """Do `icdf` to the rounding of 1, at a tenth of the cost, for draws that need no gradient."""
    xp = namespace(logits)
    positive, a = reflect(logits)
    a = a + LEAST_RATE
    # The factor keeps the logarithm finite at u = 0.
    inner = xp.where(positive, (1 - u) * largest_below_one(a), u)
    distance = clamp(-xp.log1p(inner * expm1(-a)) / a, high=1.0)
    return xp.where(positive, 1 - distance, distance)
