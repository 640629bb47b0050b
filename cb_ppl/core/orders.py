"""Cobin's order. A real one stands for a mixture of the two whole orders around it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from .arrays import (
    Array,
    clamp,
    is_constant,
    is_remote,
    is_traced,
    namespace,
    stop_gradient,
    to_numpy,
)
from .irwin_hall import MAX_ORDER

EVERY_ORDER = tuple(range(1, MAX_ORDER + 1))
_LARGEST_EXPONENT = 80.0
"""Its exponential is finite in float32."""


def _where_valid(order: Array, result: Array) -> Array:
    """Give NaN for an order out of range.

    A traced one cannot be refused, but samplers reject NaN.
    """
    xp = namespace(order)
    return xp.where((order >= 1) & (order <= MAX_ORDER), result, xp.nan)


class Orders(NamedTuple):
    """What is known of some orders before they are used."""

    tabulated: tuple[int, ...]
    """The whole orders that may be needed, which size the tables."""
    whole: bool
    """Whether all are whole numbers that nothing is differentiated in."""

    @classmethod
    def of(cls, order: Array) -> Self:
        """Read the orders if they are constants, and otherwise allow for any."""
        if not is_constant(order):
            return cls(EVERY_ORDER, whole=False)
        values = to_numpy(order)
        whole = bool((values % 1 == 0).all())
        if values.size > MAX_ORDER:
            return cls(EVERY_ORDER, whole)
        if not whole:
            lower = Neighbours.of(values).lower
            values = np.append(lower, lower + 1)
        distinct = tuple(np.unique(values).astype(int).tolist())
        return cls(distinct or (1,), whole)  # an empty batch still needs a table

    @classmethod
    def at_hand(cls, order: Array) -> Self:
        """Do `of`, without reading orders on an accelerator, for which the host would wait."""
        return cls(EVERY_ORDER, whole=False) if is_remote(order) else cls.of(order)

    def log_average(self, log_quantity: Callable[[Array], Array], order: Array) -> Array:
        """Give a log density or a log probability at these orders, from that at whole ones."""
        if not self.whole:
            return Neighbours.of(order).log_average(log_quantity)
        if len(self.tabulated) < MAX_ORDER or not is_traced(order):
            return log_quantity(order)
        return _where_valid(order, log_quantity(clamp(order, 1.0, float(MAX_ORDER))))


class Neighbours(NamedTuple):
    """The orders `lower` and `lower + 1`, of which the second has the probability `share`."""

    lower: Array
    share: Array

    @classmethod
    def of(cls, order: Array) -> Self:
        """At a whole order the derivative is that from above, and at the largest from below."""
        xp = namespace(order)
        lower = xp.where(order >= 1, xp.floor(stop_gradient(order)), 1.0)  # NaN must index no table
        lower = clamp(lower, high=MAX_ORDER - 1.0)
        return cls(lower, _where_valid(order, order - lower))

    def average(self, quantity: Callable[[Array], Array]) -> Array:
        """Take the expectation of a function of the whole order."""
        return (1 - self.share) * quantity(self.lower) + self.share * quantity(self.lower + 1)

    def log_average(self, log_quantity: Callable[[Array], Array]) -> Array:
        """Do `average` in logarithms. A whole order gets its own value, to the last bit."""
        share = self.share
        xp = namespace(share)
        first, second = log_quantity(self.lower), log_quantity(self.lower + 1)
        top = xp.maximum(first, second)
        top = xp.where(share == 1, second, top)
        top = xp.where(share == 0, first, top)
        empty = top == -xp.inf
        top = stop_gradient(xp.where(empty, 0.0, top))
        # Only a term of weight 0 can pass the top, and it must not become 0 × ∞.
        first, second = (xp.exp(clamp(x - top, high=_LARGEST_EXPONENT)) for x in (first, second))
        total = (1 - share) * first + share * second
        return xp.where(empty, -xp.inf, top + xp.log(xp.where(empty, 1.0, total)))

    def drawn(self, u: Array) -> Array:
        """Choose a whole order for each uniform number."""
        xp = namespace(u)
        order = self.lower + xp.astype(u < self.share, u.dtype)
        return xp.where(xp.isnan(self.share), xp.nan, order)
