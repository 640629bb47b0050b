"""`ZeroOneInflated` for NumPyro."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import MixtureGeneral, biject_to, constraints
from numpyro.distributions.util import validate_sample

from ..methods.callers import caller
from ..methods.inflated import LATENT_MASS, ZeroOneInflatedMethods
from .base import ParameterFree, Wrapper
from .draws import for_the_elbo


class WithMasses(constraints.interval, ParameterFree):
    """[0, 1], for a law that no smooth map from the real line can follow."""


@biject_to.register(WithMasses)
def refuse_latent(_: object) -> None:
    raise ValueError(LATENT_MASS)


class ZeroOneInflated(ZeroOneInflatedMethods, Wrapper):
    """Masses at exactly 0 and 1, beside any law on [0, 1].

    `log_prob` is a log probability at an end that has a mass, and a log density elsewhere. It is
    for observed values: NUTS and automatic guides cannot reach a mass, and refuse a latent one.

    Args:
        base: the law of the values inside, such as a CB, a cobin or a Beta.
        zero_logits, one_logits: the log odds of that end against the inside. None is no mass.
        validate_args: whether to check parameters and values; by default as NumPyro is set.

    Raises:
        ValueError: if the base is not a law of single numbers in [0, 1].

    >>> from numpyro.distributions import Beta
    >>> d = ZeroOneInflated(Beta(2.0, 2.0), zero_logits=0.0)
    >>> print(jnp.exp(d.log_prob(jnp.array([0.0, 0.5]))).round(2))
    [0.5  0.75]
    """

    has_rsample = False
    pytree_data_fields = ("base_dist", "zero_logits", "one_logits")
    _event_axes = {"zero_logits": 0, "one_logits": 0}

    def __init__(
        self,
        base: Any,
        zero_logits: ArrayLike | None = None,
        one_logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        base_shape = self._set_base(base)
        masses_shape = self._set_masses(zero_logits, one_logits, validate_args)
        self._construct(jnp.broadcast_shapes(base_shape, masses_shape), validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        # A general mixture takes only components whose supports are of one class.
        is_plain = not self._has_masses or caller(MixtureGeneral, "__init__") is not None
        return constraints.unit_interval if is_plain else WithMasses(0.0, 1.0)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self._log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        for_base, for_ends = jax.random.split(key)
        x = self.base_dist.expand(self.batch_shape).sample(for_base, sample_shape)
        x = self._law.placed(x, self._uniform(for_ends, sample_shape, x))
        return for_the_elbo(x, self, jumping=(self.zero_logits, self.one_logits))
