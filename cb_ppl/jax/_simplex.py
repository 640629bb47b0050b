"""The continuous categorical's fast normaliser and its draws, with their derivative rules."""

import math
from functools import partial
from typing import NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from ..core import simplex

_BLOCK = 2**16
"""This many logits are taken at once, which bounds the memory."""


@jax.jit
def _kernel(logits: Array) -> tuple[Array, Array]:
    """Run `simplex.kernel` on blocks of rows. Rows of zeros fill the last."""
    parts = logits.shape[-1]
    count = logits.size // parts
    blocks = min(count, math.ceil(logits.size / _BLOCK))
    if blocks < 2:
        return simplex.kernel(logits)
    rows = jnp.pad(logits.reshape(count, parts), ((0, -count % blocks), (0, 0)))
    values, means = jax.lax.map(simplex.kernel, rows.reshape(blocks, -1, parts))
    values, means = values.reshape(-1)[:count], means.reshape(-1, parts)[:count]
    return values.reshape(logits.shape[:-1]), means.reshape(logits.shape)


@jax.custom_jvp
def _both(logits: Array) -> tuple[Array, Array]:
    """Return the value and the mean, of which the mean takes its derivatives from the core."""
    return _kernel(logits)


@_both.defjvp
def _(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    value, gradient = _both(*primals)
    value_change = (gradient * tangents[0]).sum(-1)
    _, gradient_change = jax.jvp(simplex.mean, primals, tangents)
    return (value, gradient), (value_change, gradient_change)


@jax.custom_jvp
def log_normalizer(logits: Array) -> Array:
    return _kernel(logits)[0]


@log_normalizer.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    value, gradient = _both(*primals)
    return value, (gradient * tangents[0]).sum(-1)


def mean(logits: Array) -> Array:
    return _both(logits)[1]


class _Attempts(NamedTuple):
    """The state of the loop that draws by rejection."""

    key: Array
    x: Array
    """Each row's accepted point, or else its latest."""
    done: Array
    """Whether each row has been accepted."""


@partial(jax.jit, static_argnames="shape")
def draw(key: Array, logits: Array, shape: tuple[int, ...]) -> Array:
    """Draw by rejection, with first derivatives."""
    proposal = simplex.Proposal.of(jax.lax.stop_gradient(logits))

    def needs_more(state: _Attempts) -> Array:
        return ~(state.done | jnp.isnan(state.x)).all()  # a NaN would never be accepted

    def attempt(state: _Attempts) -> _Attempts:
        key, own = jax.random.split(state.key)
        exponentials = jax.random.exponential(own, (*shape[:-1], shape[-1] + 1), logits.dtype)
        new, accepted = proposal.attempt(exponentials)
        return _Attempts(key, jnp.where(state.done, state.x, new), state.done | accepted)

    start = _Attempts(key, jnp.zeros(shape, logits.dtype), jnp.zeros((*shape[:-1], 1), bool))
    return _pathwise(logits, jax.lax.while_loop(needs_more, attempt, start).x)


@jax.custom_jvp
def _pathwise(logits: Array, x: Array) -> Array:
    """Return the draws x as a function of their logits."""
    return x


@_pathwise.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    if primals[1].shape[-1] > simplex.MAX_REPARAMETERISED:
        raise NotImplementedError(
            f"Draws have derivatives up to {simplex.MAX_REPARAMETERISED} parts. With more, "
            "use NUTS or an automatic guide."
        )
    return _pathwise(*primals), (_jacobian(*primals) * tangents[0][..., None, :]).sum(-1)


@jax.custom_jvp
def _jacobian(logits: Array, x: Array) -> Array:
    return simplex.jacobian(logits, x)


@_jacobian.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> NoReturn:
    raise NotImplementedError(simplex.NO_SECOND_DERIVATIVE)
