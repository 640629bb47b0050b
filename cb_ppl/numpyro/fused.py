"""The tuned log density: one exponential and one logarithm for the value and its slope."""

import jax
import jax.numpy as jnp
from jax import Array

from ..core.density import score


@jax.custom_jvp  # custom_vjp would refuse forward mode
def log_prob(logits: Array, x: Array) -> Array:
    # Only the slope needs the series near 0, and it comes from the rule below.
    a = jnp.maximum(jnp.abs(logits), 1e-20)
    return logits * (x - (logits > 0)) + jnp.log(a / -jnp.expm1(-a))


log_prob.defjvps(
    lambda tangent, _, logits, x: tangent * score(logits, x),
    lambda tangent, _, logits, x: tangent * logits,
)
