"""Random numbers from a JAX key."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ..core import cb
from ..core.base import Noise
from ..core.cobin import MAX_ORDER


class JaxNoise(Noise):
    """Each use folds a number for its purpose into the key."""

    def __init__(self, key: Array) -> None:
        self.key = key

    def uniform(self, purpose: int, like: Array, places: None = None) -> Array:
        key = jax.random.fold_in(self.key, MAX_ORDER + purpose)  # cobin's draws take those below
        return jax.random.uniform(key, like.shape, like.dtype)

    def beta(self, a: Array, b: Array) -> Array:
        return jax.random.beta(jax.random.fold_in(self.key, 0), a, b, dtype=a.dtype)

    def cobin(self, order: Array, logits: Array, max_order: int) -> Array:
        return _mean_of_draws(self.key, order, logits, max_order)


@partial(jax.jit, static_argnames="max_order")
def _mean_of_draws(key: Array, order: Array, logits: Array, max_order: int) -> Array:
    """Draw cobins in a loop of fixed length, which skips the steps that no order needs."""

    def add(k: Array, total: Array) -> Array:
        u = jax.random.uniform(jax.random.fold_in(key, k), order.shape, logits.dtype)
        return total + jnp.where(order > k, cb.icdf(logits, u), 0)

    def add_if_needed(k: Array, total: Array) -> Array:
        return jax.lax.cond((order > k).any(), add, lambda _, total: total, k, total)

    total = jax.lax.fori_loop(0, max_order, add_if_needed, jnp.zeros(order.shape, logits.dtype))
    return jnp.where((order >= 1) & (order <= max_order), total / order, jnp.nan)
