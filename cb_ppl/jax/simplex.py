"""The continuous categorical's kernel and draws, as differentiable functions."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..core import simplex, simplex_draws

_BLOCK = 2**16
"""Logits at once, which bounds the memory."""


@jax.jit
def _kernel(logits: Array) -> tuple[Array, Array]:
    count, parts = logits.size // logits.shape[-1], logits.shape[-1]
    if (blocks := min(count, -(-logits.size // _BLOCK))) < 2:
        return simplex.kernel(logits)
    rows = jnp.pad(logits.reshape(count, parts), ((0, -count % blocks), (0, 0)))
    values, means = jax.lax.map(simplex.kernel, rows.reshape(blocks, -1, parts))
    values, means = values.reshape(-1)[:count], means.reshape(-1, parts)[:count]
    return values.reshape(logits.shape[:-1]), means.reshape(logits.shape)


@jax.custom_jvp
def _both(logits: Array) -> tuple[Array, Array]:
    return _kernel(logits)


@_both.defjvp
def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
    value, slope = _both(*primals)
    changes = (slope * tangents[0]).sum(-1), jax.jvp(simplex.mean, primals, tangents)[1]
    return (value, slope), changes


@jax.custom_jvp
def log_normalizer(logits: Array) -> Array:
    return _kernel(logits)[0]


@log_normalizer.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, slope = _both(*primals)
    return value, (slope * tangents[0]).sum(-1)


def mean(logits: Array) -> Array:
    return _both(logits)[1]


def draw(key: Array, logits: Array, shape: tuple[int, ...]) -> Array:
    proposal = simplex_draws.Proposal.of(jax.lax.stop_gradient(logits))

    def attempt(state: Any) -> Any:
        key, x, done = state
        key, own = jax.random.split(key)
        new, accepted = proposal.attempt(
            jax.random.exponential(own, (*shape[:-1], shape[-1] + 1), logits.dtype)
        )
        return key, jnp.where(done, x, new), done | accepted

    start = key, jnp.zeros(shape, logits.dtype), jnp.zeros((*shape[:-1], 1), bool)
    _, x, _ = jax.lax.while_loop(lambda s: ~(s[2] | jnp.isnan(s[1])).all(), attempt, start)
    return _pathwise(logits, x)


@jax.custom_jvp
def _pathwise(logits: Array, x: Array) -> Array:
    return x


@_pathwise.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    if primals[1].shape[-1] > simplex_draws.MAX_REPARAMETERISED:
        raise NotImplementedError(
            f"Draws have derivatives up to {simplex_draws.MAX_REPARAMETERISED} parts. With more, "
            "use NUTS or an automatic guide."
        )
    return _pathwise(*primals), (_jacobian(*primals) * tangents[0][..., None, :]).sum(-1)


@jax.custom_jvp
def _jacobian(logits: Array, x: Array) -> Array:
    return simplex_draws.jacobian(logits, x)


@_jacobian.defjvp
def _(primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(simplex_draws.NO_SECOND_DERIVATIVE)
