"""The C-Beta, the continuous Bernoulli's conjugate prior, as a torch distribution."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.distributions import constraints

from ..core import cbeta
from ..core.arrays import (
    floats_like,
    in_inference_mode,
    is_constant,
    is_plain,
    is_traced,
    like,
    to_numpy,
    with_batch,
)
from ..core.checks import check_finite
from ..core.numerics import sigmoid
from . import _fused
from ._compiled import MIN_SIZE
from ._gradients import plain_gradients
from .base import Distribution, tensors, validates


class BaseCBeta(Distribution):
    """What does not depend on whether the variable is η or λ."""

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
        given = tensors(concentration1, concentration0, nu)
        if validates(validate_args):
            cbeta.check_parameters(*given)
        # `expand` leaves both lists alone, so expanded copies share one small table.
        self._parameters = torch.broadcast_tensors(*given)
        self._tables: list[cbeta.Table] = []
        self.concentration1, self.concentration0, self.nu = self._parameters
        super().__init__(self.nu.shape, validate_args=validate_args)

    @property
    def _table(self) -> cbeta.Table:
        """The table, made at its first use, and again once a parameter has moved or may move."""
        traced = is_traced(self.nu) or self.nu.is_meta
        for table in self._tables:
            if traced and not any(parameter.requires_grad for parameter in self._parameters):
                return table
            if not traced and all(map(torch.equal, self._parameters, table.density)):
                return table
        with torch.enable_grad():  # it gets copies, which an optimiser's step cannot reach
            table = cbeta.table_of(*(parameter.clone() for parameter in self._parameters))
        if not (traced or in_inference_mode()):
            self._tables[:] = [table]
        return table

    def _table_near(self, value: Tensor) -> cbeta.Table:
        """A prior of plain numbers follows the data to its device."""
        if value.is_cpu or not self.nu.is_cpu:
            return self._table
        density, *rest = self._table
        moved = cbeta.Density(*(field.to(value.device) for field in density))
        return cbeta.Table(moved, *(field.to(value.device) for field in rest))

    def _at(self, function: Callable[..., Tensor], value: Any) -> Tensor:
        value = floats_like(value, self.nu)
        return cbeta.evaluate(
            function, self._table_near(value), with_batch(value, self.batch_shape)
        )

    def _logit_icdf(self, value: Any) -> Tensor:
        return self._at(cbeta.icdf, self._in_unit(value, self.nu, "The probability"))

    def _logit_rsample(self, sample_shape: Sequence[int]) -> Tensor:
        u = self._uniform(sample_shape, self.nu)
        u = u.clamp_min(torch.finfo(u.dtype).eps / 4)  # the quantile of 0 is −∞
        eager = u.is_cpu and all(map(is_plain, self._parameters))
        if eager and any(parameter.requires_grad for parameter in self._parameters):
            return Quantile.apply(u, *self._parameters)
        return self._logit_icdf(u)

    @property
    def log_normalizer(self) -> Tensor:
        """log Z, where Z = ∫ λ^(α−1) (1 − λ)^(β−1) C(λ)^ν dλ."""
        return with_batch(self._table.log_normalizer, self.batch_shape)

    def posterior(self, x: Any, weights: Any = None) -> Self:
        """Return the posterior after CB observations x, which run along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        return self._updated(*self._counts(x, weights))

    def log_marginal(self, x: Any, weights: Any = None) -> Tensor:
        """Compute the log evidence of observations along the first axis."""
        return self._log_evidence(*self._counts(x, weights))

    def predictive_log_prob(self, value: Any) -> Tensor:
        """Compute the log density of each value as one new CB observation."""
        value = self._in_unit(value, self.nu)
        return self._log_evidence(value, 1 - value, 1.0)

    def conjugate_update(self, other: object) -> tuple[Self, Tensor]:
        """Return the normalised product with a density of this variable, and its log normaliser."""
        if isinstance(self, CBeta) and isinstance(other, torch.distributions.Beta):
            other = as_cbeta(other)
        if not isinstance(other, BaseCBeta) or other.support is not self.support:
            raise NotImplementedError(
                f"{type(self).__name__} is not conjugate to {type(other).__name__}. "
                "To update on data, use .posterior(x)."
            )
        offset = 1.0 if isinstance(self, CBeta) else 0.0  # a density of λ has the powers α−1, β−1
        product = self._updated(
            other.concentration1 - offset, other.concentration0 - offset, other.nu
        )
        return product, product.log_normalizer - self.log_normalizer - other.log_normalizer

    def _counts(self, x: Any, weights: Any) -> list[Tensor]:
        _, x, weights = tensors(self.nu, x, 1.0 if weights is None else weights)
        return cbeta.counts(x, weights, self._validate_args)

    def _updated(self, ones: Tensor, zeros: Tensor, count: Tensor | float) -> Self:
        parameters = self.concentration1 + ones, self.concentration0 + zeros, self.nu + count
        return type(self)(*parameters, validate_args=self._validate_args)

    def _log_evidence(self, ones: Tensor, zeros: Tensor, count: Tensor | float) -> Tensor:
        posterior = self._updated(ones, zeros, count)._table
        return cbeta.log_evidence(self._table_near(ones), posterior, ones, zeros, count)


class LogitCBeta(BaseCBeta):
    """The C-Beta as a distribution of the logit η. Use it to infer λ: no logit is out of its reach.

    Args:
        concentration1, concentration0: α > 0 and β > 0, as for a beta distribution.
        nu: ν ≥ 0, the power of C(λ). It counts observations.

    >>> posterior = LogitCBeta(1.0, 1.0, 0.0).posterior(torch.full((200,), 0.98))
    >>> print(f"{posterior.mean:.1f} ± {posterior.stddev:.2f}")
    40.2 ± 2.84
    """

    support = constraints.real

    def log_prob(self, value: Any) -> Tensor:
        value = floats_like(value, self.nu)
        if self._validate_args:
            check_finite(value, "The logit")
        first = self._parameters[0]
        is_fixed = all(map(is_constant, self._parameters))
        is_prior = is_fixed and first.is_cpu and first.numel() <= cbeta.BLOCK
        if (
            is_prior
            and is_plain(value)
            and value.is_cpu
            and value.numel() * first.numel() < MIN_SIZE
        ):
            return with_batch(self._numpy_log_prob(value), self.batch_shape)
        return self._at(cbeta.log_prob, value)

    def _numpy_log_prob(self, value: Tensor) -> Tensor:
        """NUTS asks a constant prior at every step, and torch is slow in many small operations."""
        density = cbeta.numpy_density(*self._parameters)

        def plain(logits: Tensor) -> Tensor:
            return cbeta.Density(*(like(field, logits) for field in density)).log_prob(logits)

        def kernel(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logits = logits.astype(float)[()]
            return density.log_prob(logits), density.gradient(logits)

        return _fused.through_numpy(plain, kernel, with_batch(value, np.shape(density.nu)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._logit_rsample(sample_shape)

    def cdf(self, value: Any) -> Tensor:
        return self._at(cbeta.cdf, value)

    def icdf(self, value: Any) -> Tensor:
        """Compute the quantile, with its implicit gradient."""
        return self._logit_icdf(value)

    @property
    def mean(self) -> Tensor:
        return with_batch(cbeta.logit_moments(self._table)[0], self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return with_batch(cbeta.logit_moments(self._table)[1], self.batch_shape)

    def entropy(self) -> Tensor:
        return with_batch(cbeta.logit_entropy(self._table), self.batch_shape)


class CBeta(BaseCBeta):
    """The distribution of λ with density proportional to λ^(α−1) (1 − λ)^(β−1) C(λ)^ν.

    At ν = 0 it is Beta(α, β). The arguments are those of `LogitCBeta`, which is the better
    choice where λ may come close to 0 or 1.

    >>> print(f"{CBeta(2.0, 3.0, 0.0).cdf(0.5):.4f}")
    0.6875
    """

    support = constraints.unit_interval

    def log_prob(self, value: Any) -> Tensor:
        value = self._in_unit(value, self.nu)
        self._warn_of_lost_mass()
        return self._at(cbeta.probs_log_prob, value)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        self._warn_of_lost_mass()
        return cbeta.with_finite_logit(sigmoid(self._logit_rsample(sample_shape)))

    def cdf(self, value: Any) -> Tensor:
        return self._at(cbeta.probs_cdf, self._in_unit(value, self.nu))

    def icdf(self, value: Any) -> Tensor:
        """Compute the quantile, with its implicit gradient."""
        self._warn_of_lost_mass()
        return sigmoid(self._logit_icdf(value))

    @property
    def mean(self) -> Tensor:
        return with_batch(cbeta.probs_moments(self._table)[0], self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return with_batch(cbeta.probs_moments(self._table)[1], self.batch_shape)

    def entropy(self) -> Tensor:
        return with_batch(cbeta.probs_entropy(self._table), self.batch_shape)

    def _warn_of_lost_mass(self) -> None:
        if not is_traced(self.nu):  # a trace would make the table again
            cbeta.warn_of_lost_mass(self._table)


def as_cbeta(beta: torch.distributions.Beta) -> CBeta:
    """Express a beta distribution as the C-Beta with ν = 0."""
    return CBeta(beta.concentration1, beta.concentration0, 0.0, validate_args=False)


def kl_divergence(p: BaseCBeta, q: BaseCBeta) -> Tensor:
    divergence = cbeta.kl_divergence(p._table_near(q.nu), q._table_near(p.nu))
    return with_batch(divergence, torch.broadcast_shapes(p.batch_shape, q.batch_shape))


class Quantile(torch.autograd.Function):
    """The logit's quantile at a constant u inside (0, 1), through NumPy, for a guide's draws."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, *parameters: Tensor) -> Tensor:
        stacked = np.array(list(map(to_numpy, parameters)), float)
        found = cbeta.quantile_and_gradients(stacked, to_numpy(u).astype(float))
        logits, gradients = (like(x, u) for x in found)
        ctx.save_for_backward(u, gradients, *parameters)
        return logits

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        u, gradients, *parameters = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, *(one.sum_to_size(parameters[0].shape) for one in grad * gradients)

        def plain(*parameters: Tensor) -> Tensor:
            return cbeta.icdf(cbeta.tabulate(*parameters), u)

        return None, *plain_gradients(plain, parameters, ctx.needs_input_grad[1:], grad)
