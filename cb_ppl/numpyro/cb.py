"""The continuous Bernoulli for NumPyro."""

from typing import Any, Self

from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ..core import cb
from ..core.arrays import Shape, floats, fold_jax_constants, jit_call
from ..core.numerics import logit, sigmoid
from ..jax._fused import FusedCB
from .base import UnitIntervalDistribution, arrays, validates
from .wrappers import Rescaled


class LogitDistribution(UnitIntervalDistribution):
    """A distribution on [0, 1] with the CB's `probs` or `logits`, and the CB's mean."""

    def _set_logits(
        self, probs: Any, logits: Any, validate_args: bool | None, *others: Any
    ) -> None:
        """Check the one that was given, and keep the logits, in the others' type if wider."""
        name = cb.parameter_name(probs, logits)
        with fold_jax_constants(probs, logits, others):
            value, *_ = arrays(logits if probs is None else probs, *others)
            if validates(validate_args):
                cb.check_parameter(value, name)
        self.logits = value if name == "logits" else jit_call(logit, value)

    @classmethod
    def from_mean(
        cls, mean: ArrayLike, *args: Any, validate_args: bool | None = None, **kwargs: Any
    ) -> Self:
        """Make the distribution with this mean. Other parameters are the constructor's."""
        logits = cb.logits_from_mean(arrays(mean)[0], validates(validate_args))
        kwargs.update(logits=logits, validate_args=validate_args)
        return cls(*args, **kwargs)

    @property
    def probs(self) -> Array:
        return sigmoid(self.logits)


class ContinuousBernoulli(LogitDistribution):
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

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args)
        super().__init__(self.logits.shape, validate_args=validate_args)

    @classmethod
    def fit(cls, x: Any, weights: Any = None, *, validate_args: bool | None = None) -> Self:
        """Find the maximum-likelihood fit to observations along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        x, weights = arrays(x, 1.0 if weights is None else weights)
        return cls(logits=cb.fit(x, weights, validates(validate_args)), validate_args=validate_args)

    @property
    def core(self) -> cb.CB:
        return FusedCB(self.logits)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return self.core.icdf(self._uniform(key, sample_shape, self.logits))

    @property
    def mode(self) -> Array:
        """0 or 1. At η = 0 the density is flat and, as for torch's uniform, the mode is NaN."""
        return cb.mode(self.logits)

    def entropy(self) -> Array:
        return jit_call(cb.entropy, self.logits)

    def log_cdf(self, value: ArrayLike) -> Array:
        """Compute log P(X ≤ value)."""
        return jit_call(cb.log_cdf, self.logits, self._in_unit(value, self.logits))

    def log_survival(self, value: ArrayLike) -> Array:
        """Compute log P(X > value)."""
        return jit_call(cb.log_survival, self.logits, self._in_unit(value, self.logits))

    def mgf(self, t: ArrayLike) -> Array:
        """Compute the moment generating function E[exp(tX)]."""
        return jit_call(cb.mgf, *floats(self.logits, t))

    def characteristic_function(self, t: ArrayLike) -> Array:
        """Compute E[exp(itX)], a complex array."""
        return jit_call(cb.characteristic_function, *floats(self.logits, t))

    def rescaled(self, low: ArrayLike, high: ArrayLike) -> Rescaled:
        """Return the distribution of low + (high − low)·X, such as a bounded action's.

        It keeps `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` and reparameterised draws,
        and has a density at both bounds.
        """
        return Rescaled(self, low, high)
