"""The continuous Bernoulli for NumPyro."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from .. import core
from ..methods.continuous_bernoulli import ContinuousBernoulliMethods
from ..methods.rescaled import RescaledMethods
from .base import Tilted, Wrapper


class Rescaled(RescaledMethods, Wrapper):
    """What `ContinuousBernoulli.rescaled` returns."""

    has_rsample = True
    pytree_data_fields = ("base_dist", "low", "high")
    _event_axes = {"low": 0, "high": 0}
    base_dist: "ContinuousBernoulli"

    def __init__(self, base: "ContinuousBernoulli", low: ArrayLike, high: ArrayLike) -> None:
        self.base_dist = base
        self._set_ends(base, low, high)
        shape = jnp.broadcast_shapes(base.batch_shape, self.low.shape, self.high.shape)
        self._construct(shape, base._validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._stretched(self.base_dist.expand(self.batch_shape).sample(key, sample_shape))


class ContinuousBernoulli(ContinuousBernoulliMethods, Tilted):
    """The distribution on [0, 1] with density C(λ) λˣ (1 − λ)¹⁻ˣ.

    Prefer `logits`: in float32, `probs` cannot express a logit above 16.6.
    From Loaiza-Ganem and Cunningham (NeurIPS 2019).

    Args:
        probs: λ, which is not the mean. 0 and 1 count as the nearest normal number inside.
        logits: η = log(λ / (1 − λ)), any finite number.
        validate_args: whether to check parameters and values; by default as NumPyro is set.

    >>> black = ContinuousBernoulli(logits=-500.0)
    >>> print(f"{black.log_prob(0.001):.4f} {black.mean:.4f}")
    5.7146 0.0020
    """

    arg_constraints = {"logits": constraints.real}
    reparametrized_params = ["logits"]
    _rescaled = Rescaled

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args)
        self._construct(self.logits.shape, validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self._law.log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._at_logits(core.icdf, self._uniform(key, sample_shape, self.logits))
