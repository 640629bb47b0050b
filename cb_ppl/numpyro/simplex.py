"""The continuous categorical for NumPyro."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ..core import cb, simplex
from ..core.arrays import Shape, floats, floats_like, fold_jax_constants, jit_call, with_batch
from ..jax import _simplex
from .base import Distribution, arrays, validates


class ContinuousCategorical(Distribution):
    """The distribution of proportions on the simplex, with density proportional to exp(η·x).

    It is finite at exact zeros, and at two parts its first is the CB of logit η₁ − η₂.
    From Gordon-Rodriguez, Loaiza-Ganem and Cunningham (ICML 2020).

    Args:
        probs: softmax(η), of shape (…, parts), which is not the mean.
        logits: η, any finite numbers, of that shape.

    Raises:
        ValueError: if there are under two parts, or a parameter is out of range.

    >>> d = ContinuousCategorical(logits=jnp.zeros(4))
    >>> print(f"{jnp.exp(d.log_prob([1, 0, 0, 0])):.3f}")
    6.000
    """

    arg_constraints = {"logits": constraints.real_vector}
    support = constraints.simplex
    infer_shapes = staticmethod(simplex.infer_shapes)

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        name = cb.parameter_name(probs, logits)
        with fold_jax_constants(probs, logits):
            (value,) = arrays(logits if probs is None else probs)
            simplex.check_parameter(value, name, probs, validates(validate_args))
        self.logits = value if name == "logits" else simplex.logits_of(value)
        super().__init__(value.shape[:-1], value.shape[-1:], validate_args=validate_args)

    @classmethod
    def from_mean(cls, mean: Any, validate_args: bool | None = None) -> Self:
        """Make the distribution with this mean, of shape (…, parts). Its largest logit is 0.

        Raises:
            ValueError: if a part's mean is 0, which no finite logit gives.
        """
        (x,) = arrays(mean)
        logits = simplex.logits_from_mean(x, mean, validates(validate_args), _simplex.mean)
        return cls(logits=logits, validate_args=validate_args)

    @classmethod
    def fit(cls, x: Any, weights: Any = None, validate_args: bool | None = None) -> Self:
        """Find the maximum-likelihood fit to proportions x of shape (rows, …, parts).

        Args:
            weights: one for each row, of shape (rows,) or (rows, …).

        Raises:
            ValueError: if a part is 0 in every row.
        """
        rows, weights = arrays(x, 1.0 if weights is None else weights)
        mean = simplex.observed_mean(rows, weights, x, validates(validate_args))
        return cls.from_mean(mean, validate_args)

    @property
    def probs(self) -> Array:
        return jax.nn.softmax(self.logits)

    @property
    def reparametrized_params(self) -> list[str]:
        return ["logits"] if self.event_shape[0] <= simplex.MAX_REPARAMETERISED else []

    def log_prob(self, value: ArrayLike) -> Array:
        """Compute the log density of proportions of shape (…, parts). Some may be exactly 0."""
        with fold_jax_constants(value):
            x = floats_like(value, self.logits)
            simplex.check_parts(x, "The value", self.event_shape[0])
            if self._validate_args:
                simplex.check_proportions(x, "The proportions", value)
        logits, x = floats(self.logits, x)
        log_prob = with_batch(
            simplex.log_prob(logits, x, _simplex.log_normalizer), self.batch_shape
        )
        if not self._validate_args:
            return log_prob
        # Traced values cannot raise. NumPyro's own check would refuse a float32 sum of many parts.
        inside = (x >= 0).all(-1) & (jnp.abs(x.sum(-1) - 1) <= simplex.tolerance_for(value))
        return jnp.where(inside, log_prob, -jnp.inf)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        """Draw exactly, with first derivatives for up to 64 parts."""
        return _simplex.draw(key, self.logits, shape=self.shape(tuple(sample_shape)))

    @property
    def log_normalizer(self) -> Array:
        """log Z, so that the log density is η·x − log Z."""
        return jit_call(_simplex.log_normalizer, self.logits) + simplex.largest(self.logits)[..., 0]

    @property
    def mean(self) -> Array:
        """The expected proportions, which are not softmax(η)."""
        return jit_call(_simplex.mean, self.logits)

    @property
    def variance(self) -> Array:
        return jit_call(simplex.variance, self.logits)

    @property
    def covariance_matrix(self) -> Array:
        """The covariances, of shape (…, parts, parts). Each row adds up to 0."""
        return jit_call(simplex.covariance, self.logits)

    def entropy(self) -> Array:
        return jit_call(simplex.entropy, self.logits)


def kl_divergence(p: ContinuousCategorical, q: ContinuousCategorical) -> Array:
    simplex.check_parts(q.logits, "The second distribution", p.event_shape[0])
    return jit_call(simplex.kl_divergence, *floats(p.logits, q.logits))
