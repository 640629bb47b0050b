"""KL divergences between the continuous Bernoulli and the frameworks' own distributions."""

import math
from typing import Any

from .. import core
from ..core.arrays import Array, clamp, floats, namespace
from ..core.beta import log_beta
from ..core.cells import Cell
from ..core.cells import log_prob as log_cell
from ..core.density import score
from ..core.expectations import mean_logs
from ..core.logits import reflect


def cb_cb(p: Any, q: Any) -> Array:
    return p._at_logits(core.kl_divergence, q.logits)


def rescaled_rescaled(p: Any, q: Any) -> Array:
    """Either law may also be a plain CB. On the interval of p, q is a CB times its mass there."""
    (logits, low, high), (other, start, end) = (_stretched(law) for law in (p, q))
    logits, low, high, other, start, end = floats(logits, low, high, other, start, end)
    xp, inside = namespace(logits), (start <= low) & (high <= end)
    lengths = clamp(low - start, low=0.0), high - low, clamp(end - high, low=0.0)
    cell = Cell(*(length / sum(lengths) for length in lengths))
    kl = core.kl_divergence(logits, other * cell.width) - log_cell(other, cell)
    return xp.where(inside, kl, xp.inf)


def _stretched(law: Any) -> tuple[Any, Any, Any]:
    """The logits of a CB, and the ends of the interval that it is stretched over."""
    if hasattr(law, "base_dist"):
        return law.base_dist.logits, law.low, law.high
    return law.logits, 0.0, 1.0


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
    log_kernel = (ones - 1) * log_x + (zeros - 1) * log_complement
    return log_beta(ones, zeros) - log_kernel - core.entropy(logits)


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
