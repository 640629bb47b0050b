"""Gauss–Legendre panels, and the search for the stretch that they must cover."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .arrays import Array, counting, namespace, repeat, size_of, table_like, untraced


@untraced
@cache
def unit_rule(count: int) -> tuple[list[float], list[float]]:
    """Give the Gauss–Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


def panels(starts: Array, ends: Array, count: int) -> tuple[Array, Array]:
    """Give each panel's nodes and weights, along a new last axis."""
    nodes, weights = (table_like(part, starts) for part in unit_rule(count))
    widths = (ends - starts)[..., None]
    return starts[..., None] + widths * nodes, widths * weights


def boundary(holds: Callable[[Array], Array], low: Array, high: Array, bits: int) -> Array:
    """Find a point just past where a condition stops holding, between positive bounds.

    The bracket is cut on its logarithm, until 2^−bits of that is left.
    """
    xp = namespace(low)
    # A small batch pays for each operation, not for each number, so it makes more cuts at once.
    bits_at_once = 5 if size_of(low.shape) <= 64 else 2
    parts = 2**bits_at_once
    cuts = xp.reshape(1 + counting(parts - 1, low), (-1,) + (1,) * low.ndim)

    def narrow(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, log_width = bracket
        log_width = log_width / parts
        holding = holds(low * xp.exp(cuts * log_width))
        passed = xp.sum(xp.astype(holding, low.dtype), axis=0)
        return low * xp.exp(passed * log_width), log_width

    rounds = math.ceil(bits / bits_at_once)
    low, log_width = repeat(rounds, narrow, (low, xp.log(high / low)))
    return low * xp.exp(log_width)
