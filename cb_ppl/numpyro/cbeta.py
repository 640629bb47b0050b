"""The C-Beta, the continuous Bernoulli's conjugate prior, for NumPyro."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro import distributions
from numpyro.distributions import constraints
from numpyro.distributions.batch_util import vmap_over
from numpyro.distributions.util import validate_sample

from ..jax.library import at_once_if_constant
from ..methods.cbeta import CBetaMethods, ConjugateMethods, LogitCBetaMethods
from .base import Distribution


class Conjugate(ConjugateMethods, Distribution):
    """What `CBeta` and `LogitCBeta` share: the constructor and the draws."""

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
        parameters = concentration1, concentration0, nu
        # A constant prior is tabulated once, while the model is traced, not at every step.
        with at_once_if_constant(parameters):
            self._set_parameters(*parameters, validate_args)
        self._construct(self.nu.shape, validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        u = self._uniform(key, sample_shape, self.nu)
        return self.icdf(u + jnp.finfo(u.dtype).eps / 2)  # the quantile of 0 is −∞


class LogitCBeta(LogitCBetaMethods, Conjugate):
    """The C-Beta as a law of the logit η. Use it to infer λ: no logit is out of its reach.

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
        return self._log_prob(value)


class CBeta(CBetaMethods, Conjugate):
    """The distribution of λ with density proportional to λ^(α−1) (1 − λ)^(β−1) C(λ)^ν.

    At ν = 0 it is Beta(α, β). The arguments are those of `LogitCBeta`, which is the better
    choice where λ may come close to 0 or 1.

    >>> print(f"{CBeta(2.0, 3.0, 0.0).cdf(0.5):.4f}")
    0.6875
    """

    support = constraints.unit_interval

    def _warn_of_lost_mass(self) -> None:
        with at_once_if_constant(self._table):  # so that a constant one warns under jit too
            super()._warn_of_lost_mass()

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self._log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._inside(super().sample(key, sample_shape))


@vmap_over.register
def _(d: Conjugate, **axes: int | None) -> Conjugate:
    """The parameters are broadcast against each other, so they and their table share one axis."""
    axis = next((axis for axis in axes.values() if axis is not None), None)
    return vmap_over.dispatch(distributions.Distribution)(
        d, **dict.fromkeys(d.pytree_data_fields, axis)
    )


def as_cbeta(beta: distributions.Beta) -> CBeta:
    """Express a beta distribution as the C-Beta with ν = 0."""
    return CBeta(beta.concentration1, beta.concentration0, 0.0, validate_args=False)
