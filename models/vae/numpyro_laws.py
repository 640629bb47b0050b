"""The distributions that the likelihoods use in NumPyro, under the names of `pyro_laws`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from cb_ppl.core import sinh_link as sinh_link
from cb_ppl.numpyro import Binned as Binned
from cb_ppl.numpyro import ContinuousBernoulli as ContinuousBernoulli
from cb_ppl.numpyro import ContinuousBinomial as ContinuousBinomial
from cb_ppl.numpyro import ZeroOneInflated as ZeroOneInflated


def log_softmax(x: Array) -> Array:
    return jax.nn.log_softmax(x, axis=0)


class LeadingMixture(Distribution):
    """A mixture along the first batch axis."""

    pytree_data_fields = ("log_weights", "components")

    def __init__(self, log_weights: Array, components: Any) -> None:
        self.log_weights, self.components = log_weights, components
        super().__init__(components.batch_shape[1:], validate_args=False)

    @constraints.dependent_property
    def support(self) -> Any:
        return self.components.support

    def log_prob(self, value: Array) -> Array:
        axis = -1 - len(self.batch_shape)
        value = jnp.expand_dims(jnp.asarray(value)[(None,) * (-1 - axis - jnp.ndim(value))], axis)
        return jax.nn.logsumexp(self.components.log_prob(value) + self.log_weights, axis)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        for_each, for_choice = jax.random.split(key)
        each = jnp.moveaxis(self.components.sample(for_each, sample_shape), len(sample_shape), -1)
        logits = jnp.broadcast_to(jnp.moveaxis(self.log_weights, 0, -1), each.shape)
        chosen = jax.random.categorical(for_choice, logits)
        return jnp.take_along_axis(each, chosen[..., None], -1)[..., 0]
