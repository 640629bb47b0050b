"""hₖ(y), the density of the mean of k uniform numbers.

The textbook's alternating sum is useless past k = 30. But between the knots j and j + 1 the density
of the sum is Σᵢ cᵢ tⁱ (1 − t)ᵏ⁻¹⁻ⁱ with every cᵢ ≥ 0, so nothing cancels. The cᵢ follow from
fₖ(x) = (x·fₖ₋₁(x) + (k − x)·fₖ₋₁(x − 1)) / (k − 1), and do not depend on y.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from .arrays import Array, clamp, indices, like, namespace, stop_gradient

MAX_ORDER = 500


@cache
def _log_coefficients(order: int) -> np.ndarray:
    """One row for each piece up to the middle; the density is symmetric."""
    if order == 1:
        return np.zeros((1, 1))
    for lower in range(100, order, 100):  # fill the cache in stages, for a shallow recursion
        _log_coefficients(lower)
    previous = _log_coefficients(order - 1)
    if order % 2:
        previous = np.vstack([previous, previous[-1, ::-1]])
    padded = np.pad(previous, ((1, 0), (1, 1)), constant_values=-np.inf)
    j = np.arange(len(previous))[:, None]
    with np.errstate(divide="ignore"):
        terms = [
            np.log(j) + padded[1:, 1:],
            np.log(j + 1) + padded[1:, :-1],
            np.log(order - j) + padded[:-1, 1:],
            np.log(order - j - 1) + padded[:-1, :-1],
        ]
    return np.logaddexp.reduce(terms) - math.log(order - 1)


def log_density(y: Array, which: Array, orders: Sequence[int]) -> Array:
    """log hₖ(y) for k = orders[which]. `which` broadcasts with y."""
    xp = namespace(y)
    largest = max(orders)
    table = np.full((len(orders), (largest + 1) // 2, largest), -np.inf)
    for rows, order in zip(table, orders, strict=True):
        rows[: (order + 1) // 2, :order] = _log_coefficients(order)
    k = like(orders, y)[which]

    x = k * xp.where(y > 0.5, 1 - y, y)
    inside = x > 0
    x = xp.where(inside, x, 0.5)
    piece = stop_gradient(xp.minimum(xp.floor(x), xp.floor((k - 1) / 2)))
    coefficients = like(table, y)[which, indices(piece, y)]

    # The first piece is a single power, and the only one that can underflow.
    first = piece == 0
    power = like(table[:, 0].max(axis=-1), y)[which] + (k - 1) * xp.log(x)
    rising = like(list(range(largest)), y)
    falling = clamp(k[..., None] - 1 - rising, low=0.0)
    t = xp.where(first, 0.5, x - piece)[..., None]
    general = _log_polynomial(coefficients, [(t, rising), (1 - t, falling)])

    at_ends = xp.where(k == 1, xp.zeros_like(x), -xp.inf)
    return xp.where(inside, xp.log(k) + xp.where(first, power, general), at_ends)


def _log_polynomial(log_coefficients: Array, factors: list[tuple[Array, Array]]) -> Array:
    """log Σ c·Π baseᵖᵒʷᵉʳ. Two powers of each base stay outside the logarithm, so that the first
    two derivatives hold at a knot, where a base is 0.
    """
    xp = namespace(log_coefficients)
    inner, whole, outer = log_coefficients, log_coefficients, 1.0
    for base, power in factors:
        log_base = xp.log(clamp(base, low=float(xp.finfo(base.dtype).eps) ** 1.2))
        whole = whole + power * log_base
        inner = inner + clamp(power - 2, low=0.0) * log_base
        outer = outer * xp.where(power >= 1, base, 1.0) * xp.where(power >= 2, base, 1.0)
    top = stop_gradient(xp.max(whole, axis=-1))
    return top + xp.log(xp.sum(xp.exp(inner - top[..., None]) * outer, axis=-1))
