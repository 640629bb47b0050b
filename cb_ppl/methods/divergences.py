"""KL divergences between the continuous Bernoulli and the frameworks' own distributions."""

import math
from typing import Protocol

from .. import core
from ..core.arrays import Array, clamp, expm1, floats, namespace
from ..core.beta import log_beta
from ..core.cells import Cell
from ..core.cells import log_prob as log_cell
from ..core.density import score
from ..core.expectations import mean_logs
from ..core.logits import reflect
from .continuous_bernoulli import ContinuousBernoulliMethods as CB
from .rescaled import RescaledMethods


# The frameworks' classes share no base, but they do share their parameters' names.
class Uniform(Protocol):
    low: Array
    high: Array


class Normal(Protocol):
    loc: Array
    scale: Array


class Exponential(Protocol):
    rate: Array


class Beta(Protocol):
    @property
    def concentration1(self) -> Array: ...

    @property
    def concentration0(self) -> Array: ...

    def entropy(self) -> Array: ...


class HasMean(Protocol):
    @property
    def mean(self) -> Array: ...


def cb_cb(p: CB, q: CB) -> Array:
    return p._at_logits(core.kl_divergence, q.logits)


def rescaled_rescaled(p: RescaledMethods | CB, q: RescaledMethods | CB) -> Array:
    """Either law may also be a plain CB. On the interval of p, q is a CB times its mass there."""
    logits, low, high, other, start, end = floats(*_stretched(p), *_stretched(q))
    xp = namespace(logits)
    inside = (start <= low) & (high <= end)
    lengths = clamp(low - start, low=0.0), high - low, clamp(end - high, low=0.0)
    cell = Cell(*(length / sum(lengths) for length in lengths))
    kl = core.kl_divergence(logits, other * cell.width) - log_cell(other, cell)
    return xp.where(inside, kl, xp.inf)


def _stretched(law: RescaledMethods | CB) -> tuple[Array, Array, Array]:
    """Give the logits of a CB, and the ends of the interval that it is stretched over."""
    if isinstance(law, RescaledMethods):
        return law.base_dist.logits, law.low, law.high
    return law.logits, 0.0, 1.0


def cb_uniform(p: CB, q: Uniform) -> Array:
    logits, low, high = floats(p.logits, q.low, q.high)
    xp = namespace(logits)
    return xp.where((low > 0) | (high < 1), xp.inf, xp.log(high - low) - core.entropy(logits))


def uniform_cb(p: Uniform, q: CB) -> Array:
    logits, low, high = floats(q.logits, p.low, p.high)
    xp = namespace(logits)
    kl = -xp.log(high - low) - core.log_prob(logits, (low + high) / 2)
    return xp.where((low < 0) | (high > 1), xp.inf, kl)


def cb_normal(p: CB, q: Normal) -> Array:
    logits, loc, scale = floats(p.logits, q.loc, q.scale)
    xp = namespace(logits)
    square = core.variance(logits) + score(logits, loc) ** 2
    return square / (2 * scale**2) + xp.log(scale * math.sqrt(2 * math.pi)) - core.entropy(logits)


def cb_exponential(p: CB, q: Exponential) -> Array:
    logits, rate = floats(p.logits, q.rate)
    xp = namespace(logits)
    # An exponential is CB(−rate), scaled down by the mass that it has beyond 1.
    steep = rate > 1
    for_steep = xp.log1p(-xp.exp(-clamp(rate, low=1.0)))
    for_flat = xp.log(-expm1(-rate))
    log_inside = xp.where(steep, for_steep, for_flat)
    return core.kl_divergence(logits, -rate) - log_inside


def cb_beta(p: CB, q: Beta) -> Array:
    logits, ones, zeros = floats(p.logits, q.concentration1, q.concentration0)
    log_x, log_complement = p._library.compiled(mean_logs)(logits)
    log_kernel = (ones - 1) * log_x + (zeros - 1) * log_complement
    return log_beta(ones, zeros) - log_kernel - core.entropy(logits)


def beta_cb(p: Beta, q: CB) -> Array:
    """The CB's log density is linear, so its expectation is its value at the beta's mean."""
    logits, ones, zeros = floats(q.logits, p.concentration1, p.concentration0)
    positive, a = reflect(logits)
    distance = namespace(logits).where(positive, zeros, ones) / (ones + zeros)
    return -p.entropy() - core.log_prob(-a, distance)


def infinite(p: HasMean, q: HasMean) -> Array:
    """Give ∞, for pairs in which p has mass where q has none."""
    one, other = floats(p.mean, q.mean)
    xp = namespace(one)
    return xp.full_like(xp.broadcast_arrays(one, other)[0], xp.inf)
