"""Draws that jump as a parameter changes, so that only the score has its gradient."""

from functools import partial
from typing import NoReturn

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution
from numpyro.infer import ELBO

from ..methods.callers import caller, needs_score


def for_the_elbo(x: Array, law: Distribution, jumping: object) -> Array:
    """Give a law's draws as the ELBO at work needs them if they are a latent site's.

    NumPyro differentiates every draw. An ELBO with a score term would count that on top of it, and
    any other engine would silently miss the gradient in the `jumping` parameters.
    """
    if caller(Distribution, "__call__") is None:
        return x
    elbo = caller(ELBO, "loss", "loss_with_mutable_state")
    if elbo is not None and elbo.can_infer_discrete:
        return jax.lax.stop_gradient(x)
    return x + _zero_with_no_derivative(needs_score(law, elbo), jumping)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _zero_with_no_derivative(message: str, parameters: object) -> Array:
    """Give 0, and raise the message if it is differentiated in the parameters."""
    return jnp.zeros((), jnp.float32)


@_zero_with_no_derivative.defjvp
def _(message: str, primals: object, tangents: object) -> NoReturn:
    raise ValueError(message)
