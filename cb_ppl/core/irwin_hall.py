"""hₖ(y), the density of the mean of k uniform numbers.

With x = k·y, it is k·fₖ(x) for the Irwin–Hall density fₖ. The textbook's alternating sum for
that is useless past k = 30, but this recursion adds only positive terms:

    fₖ(x) = (x·fₖ₋₁(x) + (k − x)·fₖ₋₁(x − 1)) / (k − 1)

It runs once, at the Chebyshev points of each half-unit of x. There log hₖ is analytic, so a short
polynomial through those points gives every digit, at a cost that does not grow with k.
"""

import math
from functools import cache, lru_cache

import numpy as np

from .arrays import (
    Array,
    indices,
    is_double,
    namespace,
    stop_gradient,
    table_like,
    take_last,
    take_rows,
    untraced,
)
from .series import polynomial

MAX_ORDER = 500
"""The largest order. The tables' size grows with its square."""


@cache
def _polynomials(largest: int, terms: int) -> list[np.ndarray]:
    """Fit for each order a row of coefficients for each half-unit of x up to the middle."""
    points = np.polynomial.chebyshev.chebpts1(terms)
    x = (np.arange(largest)[:, None] + (points + 1) / 2) / 2
    to_chebyshev = np.linalg.inv(np.polynomial.chebyshev.chebvander(points, terms - 1)).T
    to_powers = np.zeros((terms, terms))
    for degree, unit in enumerate(np.eye(terms)):
        to_powers[degree, : degree + 1] = np.polynomial.chebyshev.cheb2poly(unit)

    # The recursion runs on fₖ(x) over its first piece's xᵏ⁻¹ / (k − 1)!, which cannot overflow.
    ratio = np.where(x < 1, 1.0, 0.0)
    tables = []
    for k in range(1, largest + 1):
        # Two rows back is x − 1.
        with np.errstate(under="ignore"):
            ratio[2:] += (k - x[2:]).clip(min=0) / x[2:] * (1 - 1 / x[2:]) ** (k - 2) * ratio[:-2]
        middle = x[:k].mean(axis=1, keepdims=True)
        rise = np.log(ratio[:k]) + (k - 1) * np.log(x[:k] / middle)
        coefficients = rise @ to_chebyshev @ to_powers
        coefficients[:, :1] += (k - 1) * np.log(middle) + math.log(k) - math.lgamma(k)
        # Below x = 1 the logarithm of the power is left out, since it is singular at 0.
        coefficients[:2] = np.eye(1, terms) * (math.log(k) - math.lgamma(k))
        tables.append(coefficients)
    return tables


@untraced
@lru_cache(maxsize=8)
def _table(orders: tuple[int, ...], double: bool) -> tuple[np.ndarray, np.ndarray]:
    """Stack these orders' rows, and give the place at which each order's begin."""
    # Rounded up to a hundred, so that the recursion runs for at most five sizes.
    largest = min(MAX_ORDER, 100 * math.ceil(max(orders) / 100))
    terms = 18 if double else 9  # the digits grow in proportion to the terms
    polynomials = _polynomials(largest, terms)
    starts = np.zeros(MAX_ORDER + 1)
    starts[list(orders)] = np.cumsum([0, *orders[:-1]])
    rows = np.vstack([polynomials[k - 1] for k in orders])
    return rows if double else rows.astype(np.float32), starts


def log_density(y: Array, k: Array, orders: tuple[int, ...]) -> Array:
    """Give log hₖ(y). The floats k broadcast with y, and must be among `orders`."""
    xp = namespace(y)
    rows, starts = (table_like(part, y) for part in _table(orders, is_double(y)))
    x = k * xp.where(y > 0.5, 1 - y, y)  # the density is symmetric
    inside = x > 0
    x = xp.where(inside, x, 0.5)
    piece = stop_gradient(xp.minimum(xp.floor(2 * x), k - 1))
    first_row = take_last(starts, indices(k, y))
    coefficients = take_rows(rows, indices(first_row + piece, y))
    by_power = [coefficients[..., power] for power in range(rows.shape[1])]
    within_piece = 4 * x - 2 * piece - 1  # from −1 to 1
    total = polynomial(by_power, within_piece)
    total = total + (k - 1) * xp.log(xp.where(piece < 2, x, 1.0))  # what the table leaves out
    at_end = xp.where(k == 1, xp.zeros_like(x), -xp.inf)
    return xp.where(inside, total, at_end)
