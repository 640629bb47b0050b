"""A power series with constant coefficients, whose value and slope come from one pass over them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def _horner(log_t: Array, terms: Array) -> tuple[Array, Array]:
    t = jnp.exp(log_t)

    def through(sums: tuple[Array, Array], row: Array) -> tuple[Any, None]:
        for term in row[::-1]:
            sums = sums[0] * t + term, sums[1] * t + sums[0]
        return sums, None

    (value, slope), _ = jax.lax.scan(through, (0 * t, 0 * t), terms, reverse=True)
    return value * t, (value + slope * t) * t


@jax.custom_jvp
def power_series(log_t: Array, terms: Array) -> Array:
    """Σ cₖtᵏ from k = 1. The coefficients are folded into the first two axes."""
    return _horner(log_t, terms)[0]


@power_series.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, slope = _horner(*primals)
    return value, slope * tangents[0]
