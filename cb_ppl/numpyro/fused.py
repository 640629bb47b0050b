"""The tuned float32 log density: value and slope share one exponential and need short series.

The forms below are right in value only. Their derivatives come from the rules, and so from the
core. (`custom_vjp` would refuse forward mode.)
"""

import jax
import jax.numpy as jnp
from jax import Array

from .. import core


def log_prob(logits: Array, x: Array) -> Array:
    if logits.dtype != jnp.float32:
        return core.log_prob(logits, x)
    return _value(*jnp.broadcast_arrays(logits, x))


@jax.custom_jvp
def _value(logits: Array, x: Array) -> Array:
    a = jnp.abs(logits)
    small = a < 0.1
    peak = jnp.where(small, 1 + a * (1 / 2 + a / 12), a / jnp.where(small, 1, 1 - jnp.exp(-a)))
    return logits * (x - (logits > 0)) + jnp.log(peak)


@jax.custom_jvp
def _slope(logits: Array, x: Array) -> Array:
    a = jnp.abs(logits)
    small, decay = a < 0.6, jnp.exp(-a)
    series = 1 / 2 - a * (1 / 12 - a * a * (1 / 720 - a * a * (1 / 30240)))
    closed = (1 - decay - a * decay) / jnp.where(small, 1, a * (1 - decay))
    distance = jnp.where(small, series, closed)
    return jnp.where(logits > 0, (x - 1) + distance, x - distance)


_value.defjvps(
    lambda tangent, _, logits, x: tangent * _slope(logits, x),
    lambda tangent, _, logits, x: tangent * logits,
)
_slope.defjvps(
    lambda tangent, _, logits, x: -tangent * core.variance(logits),
    lambda tangent, _, logits, x: tangent,
)
