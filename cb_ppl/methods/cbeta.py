"""The methods of the C-Beta, over the logit and over λ."""

import math
import warnings
from collections.abc import Callable
from typing import Self

from .. import core
from ..core import cbeta, cbeta_constants, cbeta_quantiles
from ..core.arrays import (
    Array,
    broadcast_shapes,
    clamp,
    floats,
    is_constant,
    is_traced,
    largest_below_one,
    namespace,
    smallest_normal,
    stop_gradient,
)
from ..core.logits import logit, sigmoid
from .base import Methods
from .checks import check, weighted

_MOST_LOST_MASS = 1e-3
"""A `CBeta` warns if more than this lies where its type cannot tell λ from 0 or 1."""


class ConjugateMethods(Methods):
    """What does not depend on whether the variable is η or λ."""

    concentration1: Array
    concentration0: Array
    nu: Array
    _table: cbeta.Table
    _BASE_COUNT: float
    """What a product of two densities counts twice in each concentration."""

    def _set_parameters(
        self, concentration1: Array, concentration0: Array, nu: Array, validate_args: bool | None
    ) -> None:
        values = self._arrays(concentration1, concentration0, nu)
        xp = namespace(*values)
        self.concentration1, self.concentration0, self.nu = xp.broadcast_arrays(*values)
        if self._validates(validate_args):
            for name, value in zip(("concentration1", "concentration0"), values, strict=False):
                check((value > 0) & (value < xp.inf), f"{name} must be finite and above 0", value)
            check((self.nu >= 0) & (self.nu < xp.inf), "nu must be finite and at least 0", self.nu)
        self._prepare_table(self.concentration1, self.concentration0, self.nu)

    def _from_logits(self, logits: Array) -> Array:
        """Turn η into this distribution's variable."""
        raise NotImplementedError

    def _prepare_table(self, *parameters: Array) -> None:
        self._table = self._table_of(*parameters)

    def _table_of(self, *parameters: Array) -> cbeta.Table:
        if all(is_constant(x) and getattr(x, "is_cpu", True) for x in parameters):
            return cbeta_constants.tabulate(*parameters)
        return self._library.compiled(cbeta.tabulate)(*parameters)

    def _table_for(self, value: Array) -> cbeta.Table:
        """Give the table that suits a value. A back end may move it to the value's device."""
        return self._table

    def _with(self, concentration1: Array, concentration0: Array, nu: Array) -> Self:
        make: Callable[..., Self] = type(self)
        return make(concentration1, concentration0, nu, validate_args=self._validate_args)

    def _apply(self, function: Callable[..., Array], value: Array) -> Array:
        """Call a core function of the table, at values that are broadcast against the batch."""
        nu, value = floats(self.nu, value)
        _, value = namespace(nu).broadcast_arrays(self._batched(nu), value)
        return self._library.compiled(function)(self._table_for(value), value)

    @property
    def log_normalizer(self) -> Array:
        """log Z, where Z = ∫ λ^(α−1) (1 − λ)^(β−1) C(λ)^ν dλ."""
        return self._batched(self._table.log_normalizer)

    def _counts(self, x: Array, weights: Array) -> list[Array]:
        """Give what observations add to α, β and ν."""
        _, x, weights = self._arrays(self.nu, x, 1.0 if weights is None else weights)
        x, weights = weighted(x, weights, self._validate_args)
        return [namespace(x).sum(weights * count, axis=0) for count in (x, 1 - x, 1.0)]

    def _updated(self, ones: Array, zeros: Array, count: Array) -> Self:
        return self._with(self.concentration1 + ones, self.concentration0 + zeros, self.nu + count)

    def posterior(self, x: Array, weights: Array | None = None) -> Self:
        """Give the law after CB observations x, which run along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        return self._updated(*self._counts(x, weights))

    def log_marginal(self, x: Array, weights: Array | None = None) -> Array:
        """Compute the log evidence of observations along the first axis."""
        return self._log_evidence(*self._counts(x, weights))

    def predictive_log_prob(self, value: Array) -> Array:
        """Compute the log density of each value as one new CB observation."""
        value = self._in_unit(value, self.nu)
        return self._log_evidence(value, 1 - value, 1.0)

    def _log_evidence(self, ones: Array, zeros: Array, count: Array) -> Array:
        # Bayes' rule at the posterior's mode. A difference of two log Z would cancel.
        after = self._updated(ones, zeros, count)._table
        at = stop_gradient(after.mode_sign() * after.density.mode)
        xp = namespace(at)
        from_peak = xp.where(at > 0, -zeros, ones)
        peak_end = xp.astype(at > 0, at.dtype)
        log_likelihood = at * from_peak + count * core.log_prob(at, peak_end)
        return log_likelihood + self._apply(cbeta.log_prob, at) - after.density.log_height

    def _product(self, other: Self) -> tuple[Self, Array]:
        """Give the normalised product of two densities, and the logarithm of its normaliser."""
        product = self._updated(
            other.concentration1 - self._BASE_COUNT,
            other.concentration0 - self._BASE_COUNT,
            other.nu,
        )
        return product, product.log_normalizer - self.log_normalizer - other.log_normalizer

    def _kl_divergence(self, other: "ConjugateMethods") -> Array:
        kl = self._library.compiled(cbeta.kl_divergence)(
            self._table_for(other.nu), other._table_for(self.nu)
        )
        xp = namespace(kl)
        return xp.broadcast_to(kl, broadcast_shapes(self.batch_shape, other.batch_shape))

    def icdf(self, value: Array) -> Array:
        """Compute the quantile, with its implicit gradient."""
        u = self._in_unit(value, self.nu, "The probability")
        return self._from_logits(self._apply(cbeta_quantiles.icdf, u))


class LogitCBetaMethods(ConjugateMethods):
    """The methods of the C-Beta as a law of η."""

    _BASE_COUNT = 0.0

    def _log_prob(self, value: Array) -> Array:
        return self._apply(cbeta.log_prob, value)

    @property
    def mean(self) -> Array:
        return self._batched(self._library.compiled(cbeta.logit_moments)(self._table)[0])

    @property
    def variance(self) -> Array:
        return self._batched(self._library.compiled(cbeta.logit_moments)(self._table)[1])

    def entropy(self) -> Array:
        return self._batched(self._library.compiled(cbeta.logit_entropy)(self._table))

    def cdf(self, value: Array) -> Array:
        return self._apply(cbeta_quantiles.cdf, value)

    def _from_logits(self, logits: Array) -> Array:
        return logits


class CBetaMethods(ConjugateMethods):
    """The methods of the C-Beta as a law of λ. It has the same table, and changes the variable."""

    _BASE_COUNT = 1.0

    def _limits(self) -> tuple[float, float]:
        """Give the least and the greatest λ that has a finite logit."""
        return smallest_normal(self.nu), largest_below_one(self.nu)

    def _warn_of_lost_mass(self) -> None:
        if is_traced(self.nu):
            return
        table = self._table
        low, high = (math.log(probs / (1 - probs)) for probs in self._limits())
        is_lost = (table.nodes < low) | (table.nodes > high)
        lost = table.expect(1.0 * is_lost)
        if not is_traced(lost) and bool((lost > _MOST_LOST_MASS).any()):
            warnings.warn(
                f"{lost.max().item():.1%} of this CBeta's mass lies closer to 0 or 1 than λ can "
                f"be in {self.nu.dtype}. Use LogitCBeta, and pass its draws as `logits`.",
                stacklevel=3,
            )

    def _log_prob(self, value: Array) -> Array:
        self._warn_of_lost_mass()
        return self._apply(cbeta.probs_log_prob, value)

    @property
    def mean(self) -> Array:
        return self._batched(self._library.compiled(cbeta.probs_moments)(self._table)[0])

    @property
    def variance(self) -> Array:
        return self._batched(self._library.compiled(cbeta.probs_moments)(self._table)[1])

    def entropy(self) -> Array:
        stretch = self._table.expect(cbeta.log_jacobian(self._table.nodes))
        return self._batched(self._library.compiled(cbeta.logit_entropy)(self._table) + stretch)

    def cdf(self, value: Array) -> Array:
        value = self._in_unit(value, self.nu)
        xp = namespace(value)
        inside = self._apply(cbeta_quantiles.cdf, self._library.compiled(logit)(value))
        return xp.where(value <= 0, 0.0, xp.where(value >= 1, 1.0, inside))

    def _from_logits(self, logits: Array) -> Array:
        self._warn_of_lost_mass()
        return sigmoid(logits)

    def _inside(self, probs: Array) -> Array:
        """Move draws that rounded to 0 or 1 to the nearest number with a finite logit."""
        return clamp(probs, *self._limits())
