"""The continuous Bernoulli as a torch distribution."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import constraints

from ..core import cb
from ..core.numerics import logit, sigmoid
from . import _fused
from .base import UnitIntervalDistribution, derived, tensors, validates
from .wrappers import Rescaled


class LogitDistribution(UnitIntervalDistribution):
    """A distribution on [0, 1] with the CB's `probs` or `logits`, and the CB's mean."""

    def _set_parameter(
        self, probs: Any, logits: Any, validate_args: bool | None, *others: Any
    ) -> list[Tensor]:
        """Check and keep the one that was given. Return it and the others, in one type."""
        name = cb.parameter_name(probs, logits)
        converted = tensors(logits if probs is None else probs, *others)
        if validates(validate_args):
            cb.check_parameter(converted[0], name)
        setattr(self, name, converted[0])
        return converted

    @classmethod
    def from_mean(
        cls, mean: Any, *args: Any, validate_args: bool | None = None, **kwargs: Any
    ) -> Self:
        """Make the distribution with this mean. Other parameters are the constructor's."""
        logits = cb.logits_from_mean(tensors(mean)[0], validates(validate_args))
        kwargs.update(logits=logits, validate_args=validate_args)
        return cls(*args, **kwargs)

    @derived
    def logits(self) -> Tensor:
        return logit(self.probs)

    @derived
    def probs(self) -> Tensor:
        return sigmoid(self.logits)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        _ = self.logits  # derived from a constant `probs` once, and not from each copy of it
        return super().expand(batch_shape, _instance)


class ContinuousBernoulli(LogitDistribution):
    """The distribution on [0, 1] with density C(λ) λˣ (1 − λ)¹⁻ˣ.

    It replaces torch's class of this name. Prefer `logits`: in float32, `probs`
    cannot express a logit above 16.6. From Loaiza-Ganem and Cunningham (NeurIPS 2019).

    Args:
        probs: λ, which is not the mean. 0 and 1 count as the nearest normal number inside.
        logits: η = log(λ / (1 − λ)), any finite number.
        lims: accepted for torch's sake; it has no effect.
        validate_args: whether to check parameters and values; by default as torch is set.

    >>> black = ContinuousBernoulli(logits=-500.0)
    >>> black.log_prob(torch.tensor(0.001)), black.mean
    (tensor(5.7146), tensor(0.0020))
    >>> ContinuousBernoulli.fit(torch.tensor([0.75, 0.875, 1.0])).logits
    tensor(7.9781)
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    has_rsample = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        (parameter,) = self._set_parameter(probs, logits, validate_args)
        super().__init__(parameter.shape, validate_args=validate_args)

    @classmethod
    def fit(cls, x: Any, weights: Any = None, *, validate_args: bool | None = None) -> Self:
        """Find the maximum-likelihood fit to observations along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        x, weights = tensors(x, 1.0 if weights is None else weights)
        return cls(logits=cb.fit(x, weights, validates(validate_args)), validate_args=validate_args)

    @property
    def core(self) -> cb.CB:
        return _fused.FusedCB(self.logits)

    @property
    def param_shape(self) -> torch.Size:
        return self.batch_shape

    def log_prob(self, value: Any) -> Tensor:
        logits, x = tensors(self.logits, value)
        return _fused.log_prob(logits, x, checked=self._checked)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return cb.rough_icdf(self.logits.detach(), self._uniform(sample_shape, self.logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return cb.icdf(self.logits, self._uniform(sample_shape, self.logits))

    @property
    def mode(self) -> Tensor:
        """0 or 1. At η = 0 the density is flat and, as for torch's uniform, the mode is NaN."""
        return cb.mode(self.logits)

    def entropy(self) -> Tensor:
        return cb.entropy(self.logits)

    def log_cdf(self, value: Any) -> Tensor:
        """Compute log P(X ≤ value)."""
        return cb.log_cdf(self.logits, self._in_unit(value, self.logits))

    def log_survival(self, value: Any) -> Tensor:
        """Compute log P(X > value)."""
        return cb.log_survival(self.logits, self._in_unit(value, self.logits))

    def mgf(self, t: Any) -> Tensor:
        """Compute the moment generating function E[exp(tX)]."""
        return cb.mgf(self.logits, t)

    def characteristic_function(self, t: Any) -> Tensor:
        """Compute E[exp(itX)], a complex tensor."""
        return cb.characteristic_function(self.logits, t)

    def rescaled(self, low: Any, high: Any) -> Rescaled:
        """Return the distribution of low + (high − low)·X, such as a bounded action's.

        It keeps `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` and reparameterised draws,
        and has a density at both bounds.
        """
        return Rescaled(self, low, high)
