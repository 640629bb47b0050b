"""KL divergences between the continuous Bernoulli and the frameworks' own distributions.

Each function takes two distributions of one framework. torch and NumPyro name their parameters
alike, so each registers the same functions.
"""

import math
from typing import Any

from . import cb
from .arrays import Array, floats, jit_call, namespace
from .base import Bin
from .beta import log_beta
from .numerics import clamp, expm1, reflect


def cb_cb(p: Any, q: Any) -> Array:
    return jit_call(cb.kl_divergence, *floats(p.logits, q.logits))


def rescaled_rescaled(p: Any, q: Any) -> Array:
    """Either may also be a plain CB. On the interval of p, q is a CB times its mass there."""
    logits, low, high, other, start, end = floats(*_stretched(p), *_stretched(q))
    xp = namespace(logits)
    inside = (start <= low) & (high <= end)
    lengths = clamp(low - start, low=0.0), high - low, clamp(end - high, low=0.0)
    bin = Bin(*(length / sum(lengths) for length in lengths))
    kl = cb.kl_divergence(logits, other * bin.width) - cb.log_bin(other, bin)
    return xp.where(inside, kl, xp.inf)


def _stretched(distribution: Any) -> tuple[Array, Array, Array]:
    """Return the logits of a CB, and the bounds of the interval that it is stretched over."""
    if hasattr(distribution, "base_dist"):
        return distribution.base_dist.logits, distribution.low, distribution.high
    return distribution.logits, 0.0, 1.0


def cb_uniform(p: Any, q: Any) -> Array:
    logits, low, high = floats(p.logits, q.low, q.high)
    xp = namespace(logits)
    return xp.where((low > 0) | (high < 1), xp.inf, xp.log(high - low) - cb.entropy(logits))


def uniform_cb(p: Any, q: Any) -> Array:
    logits, low, high = floats(q.logits, p.low, p.high)
    xp = namespace(logits)
    kl = -xp.log(high - low) - cb.log_prob(logits, (low + high) / 2)
    return xp.where((low < 0) | (high > 1), xp.inf, kl)


def cb_normal(p: Any, q: Any) -> Array:
    logits, loc, scale = floats(p.logits, q.loc, q.scale)
    xp = namespace(logits)
    square = cb.variance(logits) + cb.residual(logits, loc) ** 2
    return square / (2 * scale**2) + xp.log(scale * math.sqrt(2 * math.pi)) - cb.entropy(logits)


def cb_exponential(p: Any, q: Any) -> Array:
    logits, rate = floats(p.logits, q.rate)
    xp = namespace(logits)
    # An exponential is CB(−rate), scaled down by the mass that it has beyond 1.
    steep = rate > 1
    for_steep = xp.log1p(-xp.exp(-clamp(rate, low=1.0)))
    for_flat = xp.log(-expm1(-rate))
    log_inside = xp.where(steep, for_steep, for_flat)
    return cb.kl_divergence(logits, -rate) - log_inside


def cb_beta(p: Any, q: Any) -> Array:
    logits, ones, zeros = floats(p.logits, q.concentration1, q.concentration0)
    log_x, log_complement = jit_call(cb.mean_logs, logits)
    log_kernel = (ones - 1) * log_x + (zeros - 1) * log_complement
    return log_beta(ones, zeros) - log_kernel - cb.entropy(logits)


def beta_cb(p: Any, q: Any) -> Array:
    """The CB's log density is linear, so its expectation is its value at the beta's mean."""
    logits, ones, zeros = floats(q.logits, p.concentration1, p.concentration0)
    positive, a = reflect(logits)
    distance = namespace(logits).where(positive, zeros, ones) / (ones + zeros)
    return -p.entropy() - cb.log_prob(-a, distance)


def infinite(p: Any, q: Any) -> Array:
    """Return ∞, for pairs in which p has mass where q has none."""
    one, other = floats(p.mean, q.mean)
    xp = namespace(one)
    return xp.full_like(xp.broadcast_arrays(one, other)[0], xp.inf)
