"""KL divergences between the continuous Bernoulli and the frameworks' own distributions."""

import math
from typing import Any

from .. import core
from ..core.arrays import Array, clamp, floats, log_gamma, namespace
from ..core.density import score
from ..core.expectations import mean_logs
from ..core.logits import reflect


def cb_cb(p: Any, q: Any) -> Array:
    return p._at_logits(core.kl_divergence, q.logits)


def cb_uniform(p: Any, q: Any) -> Array:
    logits, low, high = floats(p.logits, q.low, q.high)
    xp = namespace(logits)
    return xp.where((low > 0) | (high < 1), xp.inf, xp.log(high - low) - core.entropy(logits))


def uniform_cb(p: Any, q: Any) -> Array:
    logits, low, high = floats(q.logits, p.low, p.high)
    xp = namespace(logits)
    kl = -xp.log(high - low) - core.log_prob(logits, (low + high) / 2)
    return xp.where((low < 0) | (high > 1), xp.inf, kl)


def cb_normal(p: Any, q: Any) -> Array:
    logits, loc, scale = floats(p.logits, q.loc, q.scale)
    xp = namespace(logits)
    square = core.variance(logits) + score(logits, loc) ** 2
    return square / (2 * scale**2) + xp.log(scale * math.sqrt(2 * math.pi)) - core.entropy(logits)


def cb_exponential(p: Any, q: Any) -> Array:
    logits, rate = floats(p.logits, q.rate)
    xp = namespace(logits)
    # An exponential is CB(−rate), scaled down by the mass that it has beyond 1.
    steep = rate > 1
    log_inside = xp.where(steep, xp.log1p(-xp.exp(-clamp(rate, low=1.0))), xp.log(-xp.expm1(-rate)))
    return core.kl_divergence(logits, -rate) - log_inside


def cb_beta(p: Any, q: Any) -> Array:
    logits, ones, zeros = floats(p.logits, q.concentration1, q.concentration0)
    log_x, log_complement = p._compiled(mean_logs)(logits)
    log_beta = log_gamma(ones) + log_gamma(zeros) - log_gamma(ones + zeros)
    return log_beta - (ones - 1) * log_x - (zeros - 1) * log_complement - core.entropy(logits)


def beta_cb(p: Any, q: Any) -> Array:
    logits, ones, zeros = floats(q.logits, p.concentration1, p.concentration0)
    positive, a = reflect(logits)
    distance = namespace(logits).where(positive, zeros, ones) / (ones + zeros)
    return -p.entropy() - core.log_prob(-a, distance)


def infinite(p: Any, q: Any) -> Array:
    """For pairs in which p has mass where q has none."""
    one, other = floats(p.mean, q.mean)
    xp = namespace(one)
    return xp.full_like(xp.broadcast_arrays(one, other)[0], xp.inf)
