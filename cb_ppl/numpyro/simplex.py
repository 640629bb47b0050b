"""The continuous categorical for NumPyro."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ..core.simplex_draws import MAX_REPARAMETERISED
from ..jax import simplex
from ..jax.library import at_once_if_constant
from ..methods.simplex import ContinuousCategoricalMethods, tolerance_for
from .base import Distribution


class ContinuousCategorical(ContinuousCategoricalMethods, Distribution):
    """The law of shares on the simplex, with density proportional to exp(η·x).

    It is finite at exact zeros, and at two parts its first is the CB of logit η₁ − η₂.
    From Gordon-Rodriguez, Loaiza-Ganem and Cunningham (ICML 2020).

    Args:
        probs: softmax(η), of shape (…, parts), which is not the mean.
        logits: η, any finite numbers, of that shape.

    Raises:
        ValueError: if there are under two parts, or a parameter is out of range.

    >>> law = ContinuousCategorical(logits=jnp.zeros(4))
    >>> print(f"{jnp.exp(law.log_prob([1, 0, 0, 0])):.3f}")
    6.000
    """

    arg_constraints = {"logits": constraints.real_vector}
    support = constraints.simplex
    _fused = simplex

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        with at_once_if_constant((probs, logits)):
            name, value = self._given(probs, logits, validate_args)
        self.logits = value if name == "logits" else self._logits_of(value)
        self._construct(value.shape[:-1], validate_args, value.shape[-1:])

    @property
    def probs(self) -> Array:
        return jax.nn.softmax(self.logits)

    @property
    def reparametrized_params(self) -> list[str]:
        return ["logits"] if self.event_shape[0] <= MAX_REPARAMETERISED else []

    def log_prob(self, value: ArrayLike) -> Array:
        """Compute the log density of shares of shape (…, parts). It is finite where some are 0."""
        log_prob = super().log_prob(value)
        if not self._validate_args:
            return log_prob
        # Traced values cannot raise. NumPyro's own check would refuse a float32 sum of many parts.
        x = self._as_type_of(value, self.logits)
        inside = (x >= 0).all(-1) & (jnp.abs(x.sum(-1) - 1) <= tolerance_for(value))
        return jnp.where(inside, log_prob, -jnp.inf)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw exactly, with first derivatives for up to 64 parts."""
        draw = self._library.compiled(simplex.draw, "shape")
        return draw(key, self.logits, shape=self.shape(tuple(sample_shape)))
