"""How JAX runs the laws: its tuned kernels, its compiler and its random numbers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .. import core, laws
from ..core.arrays import is_traced
from ..core.irwin_hall import MAX_ORDER
from ..laws.library import LIBRARIES, Library
from . import fused


def at_once_if_constant(values: object) -> AbstractContextManager[object]:
    """Under jit, work on constants while tracing: it is then done once, and can be checked."""
    traced = any(map(is_traced, jax.tree.leaves(values)))
    return nullcontext() if traced else jax.core.eval_context()


@cache
def compiled(function: Callable[..., Any], *static: str) -> Callable[..., Any]:
    return jax.jit(function, static_argnames=static)


class Jax(Library):
    """The tuned kernels and the compiler for JAX's arrays."""

    constants = staticmethod(at_once_if_constant)
    compiled = staticmethod(compiled)
    cb_log_prob = staticmethod(compiled(fused.log_prob))
    cb_log_cell = staticmethod(compiled(fused.log_cell))


JAX = LIBRARIES["jax"] = Jax()


class Noise(laws.Noise):
    """Random numbers from a key, into which a number for their purpose is folded."""

    def __init__(self, key: Array) -> None:
        super().__init__(rng=None)
        self.key = key

    def uniform(self, purpose: int, like: Array, places: None = None) -> Array:
        key = jax.random.fold_in(self.key, MAX_ORDER + purpose)  # cobin's draws take those below
        return jax.random.uniform(key, like.shape, like.dtype)

    def beta(self, a: Array, b: Array) -> Array:
        return jax.random.beta(jax.random.fold_in(self.key, 0), a, b, dtype=a.dtype)

    def cb_quantile(self, logits: Array, u: Array) -> Array:
        return compiled(core.icdf)(logits, u)

    def mean_of_draws(self, order: Array, logits: Array, largest: int) -> Array:
        return _mean_of_draws(self.key, order, logits, largest)


@partial(jax.jit, static_argnames="largest")
def _mean_of_draws(key: Array, order: Array, logits: Array, largest: int) -> Array:
    """Draw cobins in a loop of fixed length, which skips the steps that no order needs."""

    def add(k: Array, total: Array) -> Array:
        u = jax.random.uniform(jax.random.fold_in(key, k), order.shape, logits.dtype)
        return total + jnp.where(order > k, core.icdf(logits, u), 0)

    def add_if_needed(k: Array, total: Array) -> Array:
        return jax.lax.cond((order > k).any(), add, lambda _, total: total, k, total)

    total = jax.lax.fori_loop(0, largest, add_if_needed, jnp.zeros(order.shape, logits.dtype))
    return jnp.where((order >= 1) & (order <= largest), total / order, jnp.nan)
