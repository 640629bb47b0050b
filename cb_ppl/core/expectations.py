"""Expectations under the continuous Bernoulli: KL divergence and the generating functions."""

from . import series
from .arrays import Array, clamp, floats, like, namespace, stop_gradient
from .density import mean_distance, peak, variance
from .logits import reflect
from .quadrature import panels, unit_rule
from .quantiles import mass

_NODES, _WEIGHTS = unit_rule(12)
"""The rule for the divergence of close logits, between which the variance is smooth."""
_DEPTH = 40.0
"""So many times 1/|η| from the peak, 4e-18 of the mass is left."""
_LOG_NODES = 40
"""The nodes that cover that stretch."""


def kl_divergence(p: Array, q: Array) -> Array:
    """Compute KL(CB(p) ‖ CB(q)) for logits p and q, to full relative accuracy and never negative.

    >>> print(f"{kl_divergence(-500.0, 20.0):.6f}")
    22.178876
    """
    p, q = floats(p, q)
    xp = namespace(p)
    positive, a = reflect(p)
    # Mirroring both laws changes nothing, so p is turned into −a.
    q = xp.where(positive, -q, q)
    gap = q + a

    opposed, b = reflect(q)
    apart = xp.where(opposed, b, 0.0) - gap * mean_distance(a) + xp.log(peak(a) / peak(b))

    # That form cancels for close logits, where KL = ∫ (q − t) A″(t) dt from p to q does not.
    # The poles of A″ nearest to the real line are ±2πi, so they stay far from so short a path.
    close = xp.abs(gap) < clamp(a / 2, low=3.0)
    step = xp.where(close, gap, 0.0)
    nodes, weights = like(_NODES, a), like(_WEIGHTS, a)
    curvature = variance(step[..., None] * nodes - a[..., None])
    integral = step * (step * xp.sum(weights * (1 - nodes) * curvature, axis=-1))
    return xp.where(close, integral, apart)


def mean_logs(logits: Array) -> tuple[Array, Array]:
    """Compute E log X and E log(1 − X).

    By parts, E log X = −∫ P(X ≤ x) / x dx, which has no singularity. Beyond 40 / |η| from the
    peak the cdf is 1, and the rest of the integral is a logarithm.
    """
    xp = namespace(logits)
    positive, a = reflect(logits)
    reach = stop_gradient(_DEPTH / clamp(a, low=_DEPTH))
    x, weights = panels(0 * reach, reach, _LOG_NODES)
    near = xp.log(reach) - xp.sum(weights * mass(-a[..., None], x, 1 - x) / x, axis=-1)
    far = -xp.sum(weights * mass(a[..., None], 1 - x, x) / (1 - x), axis=-1)
    return xp.where(positive, far, near), xp.where(positive, near, far)


def mgf(logits: Array, t: Array) -> Array:
    """Compute the moment generating function E[exp(tX)]."""
    logits, t = floats(logits, t)
    xp = namespace(logits)
    was_positive, a = reflect(logits)
    is_positive, b = reflect(logits + t)
    # Where both logits are positive they differ by t itself, whatever their sum rounds to.
    to_positive = xp.where(was_positive, t, b)
    to_negative = xp.where(was_positive, -a, xp.zeros_like(b))
    shift = xp.where(is_positive, to_positive, to_negative)
    return xp.exp(shift) * (peak(a) / peak(b))


def characteristic_function(logits: Array, t: Array) -> Array:
    """Compute E[exp(itX)], a complex array.

    >>> print(f"{characteristic_function(0.0, 1.0):.4f}")  # sin 1 + (1 − cos 1)i
    0.8415+0.4597j
    """
    logits, t = floats(logits, t)
    xp = namespace(logits)
    positive, a = reflect(logits)
    z = 1j * xp.where(positive, -t, t) - a
    small = a * a + t * t < series.RADIUS**2
    near = xp.where(small, z, xp.zeros_like(z))
    far = xp.where(small, xp.ones_like(z), z)
    partition = xp.where(
        small, xp.exp(near / 2 + series.complex_partition(near)), xp.expm1(far) / far
    )
    return peak(a) * partition * xp.exp(1j * xp.where(positive, t, 0.0))
