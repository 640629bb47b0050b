"""The C-Beta, the continuous Bernoulli's conjugate prior, for NumPyro."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro import distributions
from numpyro.distributions import constraints
from numpyro.distributions.batch_util import vmap_over
from numpyro.distributions.util import validate_sample

from ..core import cbeta
from ..core.arrays import Shape, fold_jax_constants, jit_call, with_batch
from ..core.numerics import sigmoid
from .base import Distribution, arrays, validates


class BaseCBeta(Distribution):
    """What does not depend on whether the variable is η or λ."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
        "nu": constraints.nonnegative,
    }
    reparametrized_params = list(arg_constraints)
    pytree_data_fields = (*arg_constraints, "_table")

    def __init__(
        self,
        concentration1: ArrayLike,
        concentration0: ArrayLike,
        nu: ArrayLike,
        *,
        validate_args: bool | None = None,
    ) -> None:
        # A constant prior is tabulated once, while the model is traced, not at every step.
        with fold_jax_constants(concentration1, concentration0, nu):
            given = arrays(concentration1, concentration0, nu)
            if validates(validate_args):
                cbeta.check_parameters(*given)
            self.concentration1, self.concentration0, self.nu = jnp.broadcast_arrays(*given)
            self._table = cbeta.table_of(self.concentration1, self.concentration0, self.nu)
        super().__init__(self.nu.shape, validate_args=validate_args)

    def _at(self, function: Callable[..., Array], value: ArrayLike) -> Array:
        return cbeta.evaluate(function, self._table, value)

    def _logit_icdf(self, value: ArrayLike) -> Array:
        return self._at(cbeta.icdf, self._in_unit(value, self.nu, "The probability"))

    def _positive_uniform(self, key: Array, sample_shape: Shape) -> Array:
        u = self._uniform(key, sample_shape, self.nu)
        return u + jnp.finfo(u.dtype).eps / 2  # the quantile of 0 is −∞

    @property
    def log_normalizer(self) -> Array:
        """log Z, where Z = ∫ λ^(α−1) (1 − λ)^(β−1) C(λ)^ν dλ."""
        return with_batch(self._table.log_normalizer, self.batch_shape)

    def posterior(self, x: Any, weights: Any = None) -> Self:
        """Return the posterior after CB observations x, which run along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        return self._updated(*self._counts(x, weights))

    def log_marginal(self, x: Any, weights: Any = None) -> Array:
        """Compute the log evidence of observations along the first axis."""
        return self._log_evidence(*self._counts(x, weights))

    def predictive_log_prob(self, value: Any) -> Array:
        """Compute the log density of each value as one new CB observation."""
        value = self._in_unit(value, self.nu)
        return self._log_evidence(value, 1 - value, 1.0)

    def _counts(self, x: Any, weights: Any) -> list[Array]:
        _, x, weights = arrays(self.nu, x, 1.0 if weights is None else weights)
        return cbeta.counts(x, weights, self._validate_args)

    def _updated(self, ones: Array, zeros: Array, count: Array | float) -> Self:
        parameters = self.concentration1 + ones, self.concentration0 + zeros, self.nu + count
        return type(self)(*parameters, validate_args=self._validate_args)

    def _log_evidence(self, ones: Array, zeros: Array, count: Array | float) -> Array:
        posterior = self._updated(ones, zeros, count)._table
        return cbeta.log_evidence(self._table, posterior, ones, zeros, count)


class LogitCBeta(BaseCBeta):
    """The C-Beta as a distribution of the logit η. Use it to infer λ: no logit is out of its reach.

    Args:
        concentration1, concentration0: α > 0 and β > 0, as for a beta distribution.
        nu: ν ≥ 0, the power of C(λ). It counts observations.

    >>> posterior = LogitCBeta(1.0, 1.0, 0.0).posterior(jnp.full(200, 0.98))
    >>> print(f"{posterior.mean:.1f} ± {posterior.variance**0.5:.2f}")
    40.2 ± 2.84
    """

    support = constraints.real

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self._at(cbeta.log_prob, value)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return self.icdf(self._positive_uniform(key, sample_shape))

    def cdf(self, value: Any) -> Array:
        return self._at(cbeta.cdf, value)

    def icdf(self, value: Any) -> Array:
        """Compute the quantile, with its implicit gradient."""
        return self._logit_icdf(value)

    @property
    def mean(self) -> Array:
        return with_batch(jit_call(cbeta.logit_moments, self._table)[0], self.batch_shape)

    @property
    def variance(self) -> Array:
        return with_batch(jit_call(cbeta.logit_moments, self._table)[1], self.batch_shape)

    def entropy(self) -> Array:
        return with_batch(jit_call(cbeta.logit_entropy, self._table), self.batch_shape)


class CBeta(BaseCBeta):
    """The distribution of λ with density proportional to λ^(α−1) (1 − λ)^(β−1) C(λ)^ν.

    At ν = 0 it is Beta(α, β). The arguments are those of `LogitCBeta`, which is the better
    choice where λ may come close to 0 or 1.

    >>> print(f"{CBeta(2.0, 3.0, 0.0).cdf(0.5):.4f}")
    0.6875
    """

    support = constraints.unit_interval

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        cbeta.warn_of_lost_mass(self._table)
        return self._at(cbeta.probs_log_prob, value)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return cbeta.with_finite_logit(self.icdf(self._positive_uniform(key, sample_shape)))

    def cdf(self, value: Any) -> Array:
        return self._at(cbeta.probs_cdf, self._in_unit(value, self.nu))

    def icdf(self, value: Any) -> Array:
        """Compute the quantile, with its implicit gradient."""
        cbeta.warn_of_lost_mass(self._table)
        return sigmoid(self._logit_icdf(value))

    @property
    def mean(self) -> Array:
        return with_batch(jit_call(cbeta.probs_moments, self._table)[0], self.batch_shape)

    @property
    def variance(self) -> Array:
        return with_batch(jit_call(cbeta.probs_moments, self._table)[1], self.batch_shape)

    def entropy(self) -> Array:
        return with_batch(jit_call(cbeta.probs_entropy, self._table), self.batch_shape)


@vmap_over.register
def _(d: BaseCBeta, **axes: int | None) -> BaseCBeta:
    """The parameters are broadcast against each other, so they and their table share one axis."""
    axis = next((axis for axis in axes.values() if axis is not None), None)
    return vmap_over.dispatch(distributions.Distribution)(
        d, **dict.fromkeys(d.pytree_data_fields, axis)
    )


def as_cbeta(beta: distributions.Beta) -> CBeta:
    """Express a beta distribution as the C-Beta with ν = 0."""
    return CBeta(beta.concentration1, beta.concentration0, 0.0, validate_args=False)


def kl_divergence(p: BaseCBeta, q: BaseCBeta) -> Array:
    return jit_call(cbeta.kl_divergence, p._table, q._table)
