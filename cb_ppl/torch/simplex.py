"""The continuous categorical as a torch distribution."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import constraints

from ..core import cb, simplex
from ..core.arrays import floats_like, with_batch
from . import _compiled, _simplex
from .base import Distribution, derived, tensors, validates


class ContinuousCategorical(Distribution):
    """The distribution of proportions on the simplex, with density proportional to exp(η·x).

    It is finite at exact zeros, and at two parts its first is the CB of logit η₁ − η₂.
    From Gordon-Rodriguez, Loaiza-Ganem and Cunningham (ICML 2020).

    Args:
        probs: softmax(η), of shape (…, parts), which is not the mean.
        logits: η, any finite numbers, of that shape.

    Raises:
        ValueError: if there are under two parts, or a parameter is out of range.

    >>> print(f"{ContinuousCategorical(logits=torch.zeros(4)).log_prob([1, 0, 0, 0]).exp():.3f}")
    6.000
    """

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    event_dims = {"logits": 1}
    support = constraints.simplex
    has_rsample = True
    infer_shapes = staticmethod(simplex.infer_shapes)

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name = cb.parameter_name(probs, logits)
        (value,) = tensors(logits if probs is None else probs)
        simplex.check_parameter(value, name, probs, validates(validate_args))
        setattr(self, name, value)
        self._given = name, value  # `expand` leaves this alone
        self.has_rsample = value.shape[-1] <= simplex.MAX_REPARAMETERISED
        super().__init__(value.shape[:-1], value.shape[-1:], validate_args)

    @classmethod
    def from_mean(cls, mean: Any, validate_args: bool | None = None) -> Self:
        """Make the distribution with this mean, of shape (…, parts). Its largest logit is 0.

        Raises:
            ValueError: if a part's mean is 0, which no finite logit gives.
        """
        (x,) = tensors(mean)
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
        rows, weights = tensors(x, 1.0 if weights is None else weights)
        mean = simplex.observed_mean(rows, weights, x, validates(validate_args))
        return cls.from_mean(mean, validate_args)

    @derived
    def logits(self) -> Tensor:
        return simplex.logits_of(self.probs)

    @derived
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @property
    def _distinct_logits(self) -> Tensor:
        """The logits without the copies that `expand` made."""
        name, value = self._given
        return value if name == "logits" else simplex.logits_of(value)

    def _each(self, function: Callable[[Tensor], Tensor], *event_shape: int) -> Tensor:
        return with_batch(function(self._distinct_logits), (*self.batch_shape, *event_shape))

    def log_prob(self, value: Any) -> Tensor:
        """Compute the log density of proportions of shape (…, parts). Some may be exactly 0."""
        logits = self._distinct_logits
        log_prob = _compiled.cc_log_prob(logits, value, simplex.TOLERANCE)
        if log_prob is None:
            x = floats_like(value, logits)
            simplex.check_parts(x, "The value", logits.shape[-1])
            if self._validate_args:
                simplex.check_proportions(x, "The proportions", value)
            logits, x = tensors(logits, x)
            log_prob = simplex.log_prob(logits, x, _simplex.log_normalizer)
        return with_batch(log_prob, self.batch_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw exactly, with no derivative."""
        return _simplex.draw(self._distinct_logits, self._extended_shape(torch.Size(sample_shape)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw exactly, with first derivatives, for up to 64 parts."""
        if self.event_shape[0] > simplex.MAX_REPARAMETERISED:
            self._lacks(f"rsample beyond {simplex.MAX_REPARAMETERISED} parts")
        return _simplex.with_derivative(self._distinct_logits, self.sample(sample_shape))

    @property
    def log_normalizer(self) -> Tensor:
        """log Z, so that the log density is η·x − log Z."""
        return self._each(_simplex.log_normalizer) + simplex.largest(self.logits)[..., 0]

    @property
    def mean(self) -> Tensor:
        """The expected proportions, which are not softmax(η)."""
        return self._each(_simplex.mean, *self.event_shape)

    @property
    def variance(self) -> Tensor:
        return self._each(simplex.variance, *self.event_shape)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariances, of shape (…, parts, parts). Each row adds up to 0."""
        return self._each(simplex.covariance, *self.event_shape, *self.event_shape)

    def entropy(self) -> Tensor:
        return self._each(simplex.entropy)


def kl_divergence(p: ContinuousCategorical, q: ContinuousCategorical) -> Tensor:
    simplex.check_parts(q.logits, "The second distribution", p.event_shape[0])
    divergence = simplex.kl_divergence(*tensors(p._distinct_logits, q._distinct_logits))
    return with_batch(divergence, torch.broadcast_shapes(p.batch_shape, q.batch_shape))
