"""The continuous Bernoulli's probability of a cell, such as the level of an 8-bit pixel."""

from typing import NamedTuple, Self

from .arrays import Array, clamp, floats, namespace
from .density import mean_distance, variance
from .logits import reflect
from .quantiles import mass, share_near_peak


class Cell(NamedTuple):
    """An interval as three lengths that add up to 1. Each keeps digits that the others lose."""

    below: Array
    width: Array
    above: Array

    @classmethod
    def between(cls, low: Array, high: Array) -> Self:
        return cls(low, high - low, 1 - high)

    @classmethod
    def of_index(cls, index: Array, count: int) -> Self:
        """Make one of `count` equal cells."""
        return cls(index / count, 1 / count, (count - 1 - index) / count)


def log_prob(logits: Array, cell: Cell) -> Array:
    """Give a cell's log probability: that of one as wide at the peak, less the decay from there."""
    logits, below, width, above = floats(logits, *cell)
    xp = namespace(logits)
    positive, a = reflect(logits)
    empty = width == 0
    at_peak = xp.log(share_near_peak(a, xp.where(empty, 1.0, width)))
    direct = xp.where(empty, -xp.inf, at_peak - a * xp.where(positive, above, below))
    # A probability near 1 keeps its digits only in what lies outside.
    outside = mass(logits, below, width + above) + mass(-logits, above, below + width)
    most = outside < 0.5
    return xp.where(most, xp.log1p(-xp.where(most, outside, 0.0)), direct)


def log_interval(logits: Array, low: Array, high: Array) -> Array:
    """Compute log P(low ≤ X ≤ high), accurate in both tails and for the narrowest cells.

    >>> print(f"{log_interval(-500.0, 200 / 256, 201 / 256):.6f}")
    -390.777953
    """
    logits, low, high = floats(logits, low, high)
    return log_prob(logits, Cell.between(clamp(low, 0.0, 1.0), clamp(high, 0.0, 1.0)))


def log_cdf(logits: Array, x: Array) -> Array:
    """Compute log P(X ≤ x), accurate in both tails.

    >>> print(f"{log_cdf(5000.0, 0.5):.1f}")
    -2500.0
    """
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return log_prob(logits, Cell(0.0, x, 1 - x))


def log_survival(logits: Array, x: Array) -> Array:
    """Compute log P(X > x), accurate in both tails.

    >>> print(f"{log_survival(-500.0, 0.5):.1f}")
    -250.0
    """
    logits, x = floats(logits, x)
    x = clamp(x, 0.0, 1.0)
    return log_prob(logits, Cell(x, 1 - x, 0.0))


def index_moments(logits: Array, count: int) -> tuple[Array, Array]:
    """Give the mean and the variance of the index of `count` equal cells.

    count·X is that index plus an independent CB with the logit η / count. Where that logit is
    steep the two nearly cancel, and the index is a geometric number cut off at `count`.
    """
    xp = namespace(logits)
    positive, a = reflect(logits)
    steep = a > count
    decay = xp.exp(-xp.where(steep, a, count) / count)
    odds = decay / (1 - decay)  # the mean of the uncut geometric number
    cut = decay**count / (1 - decay**count)
    from_peak = xp.where(
        steep, odds - count * cut, count * mean_distance(a) - mean_distance(a / count)
    )
    spread = xp.where(
        steep,
        odds * (1 + odds) - count**2 * cut * (1 + cut),
        count**2 * variance(a) - variance(a / count),
    )
    return xp.where(positive, count - 1 - from_peak, from_peak), spread
