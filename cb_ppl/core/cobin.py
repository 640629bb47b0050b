"""Cobin, the mean of k continuous Bernoulli draws, and micobin, its mixture over k.

From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269). The part of each density that depends on
the data alone is computed in float64 and remembered, so a gradient step does not pay for it.
"""

import math
from typing import NamedTuple

import numpy as np

from . import irwin_hall
from .arrays import (
    Array,
    broadcast_shapes,
    clamp,
    counting,
    expm1,
    indices,
    is_remote,
    largest_below_one,
    logsumexp,
    namespace,
    repeat,
    size_of,
    smallest_normal,
    stop_gradient,
)
from .density import inverse_mean, log_prob
from .memory import of_data

DEFAULT_MAX_ORDER = 200
"""Where micobin's law of k is cut.

A higher cut serves smaller dispersions, and costs more terms.
"""
_MOST_REMEMBERED = 2**14
"""Beyond this many values, as in a batch of images, looking up costs more than computing."""
_VALUES_AT_ONCE = 2**13
"""So many values' running sums stay in the processor's cache."""
_MOST_DOUBLE_TERMS = 2**25
"""A table of a series' terms beyond 256 MB is stored in float32. The terms are
positive and of modest size, so a density errs by at most 6e-8 of itself. The sums stay in float64,
and so the density stays smooth in its parameters."""


def log_base(y: Array, order: Array, orders: tuple[int, ...]) -> Array:
    """Give log hₖ(y) for each k of `order`, which must be among `orders`."""
    if is_remote(y) or size_of(broadcast_shapes(y.shape, order.shape)) > _MOST_REMEMBERED:
        return irwin_hall.log_density(y, order, orders)
    return of_data(irwin_hall.log_density, orders, y, order)


def _log_base_table(y: Array, max_order: int) -> Array:
    orders = tuple(range(1, max_order + 1))
    return irwin_hall.log_density(y[..., None], orders_like(y, max_order), orders)


def log_base_table(y: Array, max_order: int) -> Array:
    """Give log hₖ(y) for k = 1 … max_order, along a new last axis."""
    return of_data(_log_base_table, max_order, y)


def orders_like(x: Array, max_order: int) -> Array:
    """Give 1 … max_order, with the library, type and device of x."""
    return 1 + counting(max_order, x)


def _log_retention(dispersion: Array) -> Array:
    """Give log(1 − ψ). It stays finite at ψ = 1, where order 1 multiplies it by 0."""
    return namespace(dispersion).log1p(-clamp(dispersion, high=largest_below_one(dispersion)))


def _order_kernel(dispersion: Array, k: Array) -> Array:
    """Give log(k·(1 − ψ)ᵏ⁻¹), with the orders along a new last axis."""
    return namespace(k).log(k) + (k - 1) * _log_retention(dispersion)[..., None]


def _sum_powers(coefficients: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Sum coefficients[i]·tⁱ by Horner's rule, in place and for some values at a time.

    The values run along the last axis of both arrays. No array of values × terms is made.
    """
    coefficients = np.broadcast_to(coefficients, (len(coefficients), t.shape[-1]))
    totals = np.zeros_like(t)
    for first in range(0, t.shape[-1], _VALUES_AT_ONCE):
        some = slice(first, first + _VALUES_AT_ONCE)
        total, variable = totals[..., some], t[..., some]
        for coefficient in coefficients[::-1, some]:
            total *= variable
            total += coefficient
    return totals


def log_order_total(dispersion: Array, orders: Array) -> Array:
    """Give the logarithm of the normaliser of the law of k."""
    if isinstance(dispersion, np.ndarray) and dispersion.size > _VALUES_AT_ONCE:
        return np.log(_sum_powers(orders[:, None], 1 - dispersion))
    return logsumexp(_order_kernel(dispersion, orders))


def order_log_probs(dispersion: Array, max_order: int) -> Array:
    """Give micobin's log P(k), where P(k) is proportional to k·(1 − ψ)ᵏ⁻¹ on 1 … max_order."""
    kernel = _order_kernel(dispersion, orders_like(dispersion, max_order))
    return kernel - logsumexp(kernel)[..., None]


def truncated_mass(dispersion: Array, max_order: Array) -> Array:
    """Give the probability that the uncut law of k has above max_order."""
    xp = namespace(dispersion)
    return (1 + max_order * dispersion) * xp.exp(max_order * _log_retention(dispersion))


def mass_up_to(dispersion: Array, order: Array) -> Array:
    """Give 1 − `truncated_mass`, for drawing orders. It keeps its digits for a small dispersion."""
    xp = namespace(dispersion)
    # Below this its rounding outweighs its effect on the ratios of these masses.
    dispersion = clamp(dispersion, low=float(xp.finfo(dispersion.dtype).eps) ** 0.7)
    return -expm1(xp.log1p(order * dispersion) + order * _log_retention(dispersion))


class Series(NamedTuple):
    """Micobin's density as a power series, in all that depends on y alone."""

    best: Array
    """The largest CB log density that y can have."""
    terms: Array
    """k·hₖ(y)·exp((k − 1)·best) from k = 2, which grows only as k^1.5, folded into a square."""
    orders: Array


class FixedSeries(Series):
    """The series of data that is scored many times, and never differentiated.

    The square's axes lead.
    """

    @classmethod
    def of(cls, y: np.ndarray, max_order: int) -> "FixedSeries":
        """Fill the table some values at a time, so that it never exists twice."""
        shape = (*_square(max_order), len(y))
        is_large = math.prod(shape) > _MOST_DOUBLE_TERMS
        terms = np.empty(shape, np.float32 if is_large else y.dtype)
        best = np.empty_like(y)
        for first in range(0, len(y), _VALUES_AT_ONCE):
            some = slice(first, first + _VALUES_AT_ONCE)
            series = micobin_series(y[some], max_order)
            best[some] = series.best
            terms[..., some] = np.moveaxis(series.terms, 0, -1)
        return cls(best, terms, orders_like(y, max_order))

    def at(self, log_t: Array) -> Array:
        """Sum the series by Horner's rule, which brings the first derivative along.

        There is no second.
        """
        xp = namespace(log_t)
        fixed = stop_gradient(log_t)
        t = xp.exp(fixed)
        if isinstance(t, np.ndarray):
            return t * _sum_powers(self.terms.reshape(-1, t.shape[-1]), t)

        def through_row(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            row, value, slope = state
            for term in reversed(list(self.terms[row])):
                value, slope = value * t + term, slope * t + value
            return row - 1, value, slope

        rows = len(self.terms)
        _, value, slope = repeat(rows, through_row, (indices(rows - 1, t), 0 * t, 0 * t))
        # The last factor is 0. It gives the sum its derivative in log t, which is t·(value +
        # slope·t).
        return t * (value + (value + slope * t) * (log_t - fixed))


def _square(max_order: int) -> tuple[int, int]:
    """Count rows and columns for the terms from order 2 on, and at least one 0 after them."""
    columns = int(max_order**0.5)
    return math.ceil(max_order / columns), columns


def _series(y: Array, max_order: int) -> Array:
    """Lay out `Series.best` and the padded terms along a new axis, to be remembered as one."""
    xp = namespace(y)
    inside = (y > 0) & (y < 1)
    distance = stop_gradient(xp.where(inside, xp.minimum(y, 1 - y), 0.5))
    distance = clamp(distance, low=smallest_normal(y))
    best = log_prob(inverse_mean(distance), distance)[..., None]
    k = orders_like(y, max_order)
    terms = k * xp.exp(_log_base_table(y, max_order) + (k - 1) * best)
    spare = math.prod(_square(max_order)) - (max_order - 1)
    padding = xp.zeros_like(terms[..., :spare])
    return xp.concat([best, terms[..., 1:], padding], axis=-1)


def micobin_series(y: Array, max_order: int) -> Series:
    series = of_data(_series, max_order, y)
    terms = namespace(y).reshape(series[..., 1:], (*y.shape, *_square(max_order)))
    return Series(series[..., 0], terms, orders_like(y, max_order))


def micobin_terms(
    logits: Array, dispersion: Array, y: Array, series: Series
) -> tuple[Array, Array]:
    """Give the log density of order 1, and what all higher orders add, as a multiple of it."""
    xp = namespace(y)
    best, terms, _ = series
    single = log_prob(logits, y)
    # At 0 and 1 only k = 1 has density. Elsewhere the series' variable is at most 1.
    log_t = xp.where((y > 0) & (y < 1), single - best + _log_retention(dispersion), 0.0)
    if isinstance(series, FixedSeries):
        return single, series.at(log_t)
    # tᵏ splits into a row's and a column's power: 2√K exponentials in place of K.
    rows, columns = terms.shape[-2:]
    fine = xp.exp(log_t[..., None] * (counting(columns, y) + 1))
    coarse = xp.exp(log_t[..., None] * (counting(rows, y) * columns))
    # No matrix product: autocast would lower its precision.
    of_rows = xp.sum(terms * fine[..., None, :], axis=-1)
    return single, xp.sum(coarse * of_rows, axis=-1)


def micobin_log_prob(logits: Array, dispersion: Array, y: Array, series: Series) -> Array:
    single, higher = micobin_terms(logits, dispersion, y, series)
    return single + namespace(y).log1p(higher) - log_order_total(dispersion, series.orders)
