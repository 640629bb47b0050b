"""Draws whose gradient can only come from the score."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer import ELBO

from ..methods.callers import caller, needs_score


@jax.custom_jvp
def without_derivative(x: Array, law: Any) -> Array:
    """Draws of a law that jump as its parameters change, so that only its score has a gradient.

    NumPyro differentiates every draw. `TraceGraph_ELBO` would count that on top of the score, and
    `Trace_ELBO` would silently leave the score out.
    """
    return x


@without_derivative.defjvp
def _(primals: tuple[Array, Any], tangents: Any) -> tuple[Array, Array]:
    x, law = primals
    elbo = caller(ELBO, "loss", "loss_with_mutable_state")
    if elbo is not None and not elbo.can_infer_discrete:
        raise needs_score(law, elbo)
    return x, jnp.zeros_like(x)
