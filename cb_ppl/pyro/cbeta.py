"""The C-Beta, the continuous Bernoulli's conjugate prior, for Pyro."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from pyro.distributions import constraints
from torch import Tensor

from ..core import cbeta
from ..core.arrays import is_constant, is_inferring, is_plain, is_traced
from ..methods.cbeta import CBetaMethods, ConjugateMethods, LogitCBetaMethods
from ..methods.checks import check
from ..torch.cbeta import Quantile, log_prob
from ..torch.fused import is_tiny
from .base import Distribution


class Conjugate(ConjugateMethods, Distribution):
    """What `CBeta` and `LogitCBeta` share: the constructor, a lazy table, and the draws."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
        "nu": constraints.nonnegative,
    }
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        nu: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._set_parameters(concentration1, concentration0, nu, validate_args)
        self._construct(self.nu.shape, validate_args)

    def _prepare_table(self, *parameters: Tensor) -> None:
        """Put the table off until its first use, since a draw needs none.

        Expanded copies share it.
        """
        self._parameters = parameters
        self._made: list[cbeta.Table] = []

    @property
    def _table(self) -> cbeta.Table:  # type: ignore[override]
        """The table. It is made again once a parameter has moved, or in a trace if one may move."""
        traced = is_traced(self.nu) or self.nu.is_meta
        for table in self._made:
            if traced and not any(parameter.requires_grad for parameter in self._parameters):
                return table
            if not traced and all(map(torch.equal, self._parameters, table.density)):
                return table
        with torch.enable_grad():  # it gets copies, which an optimiser's step cannot reach
            table = self._table_of(*(parameter.clone() for parameter in self._parameters))
        if not (traced or is_inferring()):
            self._made[:] = [table]
        return table

    def _table_for(self, value: Tensor) -> cbeta.Table:
        """A prior of plain numbers follows the data to its device."""
        if value.is_cpu or not self.nu.is_cpu:
            return self._table
        density, *rest = self._table
        moved = cbeta.Density(*(field.to(value.device) for field in density))
        return cbeta.Table(moved, *(field.to(value.device) for field in rest))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        u = self._uniform(sample_shape, self.nu)
        u = u.clamp_min(torch.finfo(u.dtype).eps / 4)  # the quantile of 0 is −∞
        eager = u.is_cpu and all(map(is_plain, self._parameters))
        if eager and any(parameter.requires_grad for parameter in self._parameters):
            return self._from_logits(Quantile.apply(u, *self._parameters))
        return self.icdf(u)

    def conjugate_update(self, other: object) -> tuple[Self, Tensor]:
        """Give the normalised product with a density of this variable, and its log normaliser."""
        if isinstance(self, CBeta) and isinstance(other, torch.distributions.Beta):
            other = as_cbeta(other)
        if not isinstance(other, Conjugate) or other.support is not self.support:
            raise NotImplementedError(
                f"{type(self).__name__} is not conjugate to {type(other).__name__}. "
                "To update on data, use .posterior(x)."
            )
        return self._product(other)


class LogitCBeta(LogitCBetaMethods, Conjugate):
    """The C-Beta as a law of the logit η. Use it to infer λ: no logit is out of its reach.

    Args:
        concentration1, concentration0: α > 0 and β > 0, as for a beta distribution.
        nu: ν ≥ 0, the power of C(λ). It counts observations.

    >>> posterior = LogitCBeta(1.0, 1.0, 0.0).posterior(torch.full((200,), 0.98))
    >>> print(f"{posterior.mean:.1f} ± {posterior.stddev:.2f}")
    40.2 ± 2.84
    """

    support = constraints.real

    def log_prob(self, value: Any) -> Tensor:
        if self._validate_args:
            _, value = self._arrays(self.nu, value)
            check(value.isfinite(), "The logit must be finite", value)
        if not (getattr(value, "requires_grad", False) and self._is_tiny_prior_of(value)):
            return self._log_prob(value)
        return self._at_least_batched(log_prob(value, self._table.density))

    def _is_tiny_prior_of(self, value: Tensor) -> bool:
        """Tell whether this is a constant law of so few values that NumPy scores them faster."""
        constant = value.dtype == self.nu.dtype and all(map(is_constant, self._parameters))
        return constant and is_tiny(value, self.nu)


class CBeta(CBetaMethods, Conjugate):
    """The distribution of λ with density proportional to λ^(α−1) (1 − λ)^(β−1) C(λ)^ν.

    At ν = 0 it is Beta(α, β). The arguments are those of `LogitCBeta`, which is the better
    choice where λ may come close to 0 or 1.

    >>> print(f"{CBeta(2.0, 3.0, 0.0).cdf(0.5):.4f}")
    0.6875
    """

    support = constraints.unit_interval

    def log_prob(self, value: Any) -> Tensor:
        return self._log_prob(self._in_unit(value, self.nu))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._inside(super().rsample(sample_shape))


def as_cbeta(beta: torch.distributions.Beta) -> CBeta:
    """Express a beta distribution as the C-Beta with ν = 0."""
    return CBeta(beta.concentration1, beta.concentration0, 0.0, validate_args=False)
