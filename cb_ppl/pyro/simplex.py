"""The continuous categorical for Pyro."""

from collections.abc import Sequence
from typing import Any

import torch
from pyro.distributions import constraints
from torch import Tensor

from ..core.simplex_draws import MAX_REPARAMETERISED
from ..methods.simplex import TOLERANCE, ContinuousCategoricalMethods
from ..torch import compiled, simplex
from ..torch.base import derived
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

    >>> print(f"{ContinuousCategorical(logits=torch.zeros(4)).log_prob([1, 0, 0, 0]).exp():.3f}")
    6.000
    """

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    support = constraints.simplex
    has_rsample = True
    _fused = simplex

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = self._given(probs, logits, validate_args)
        setattr(self, name, value)
        self._source = name, value  # as it was given, for `expand` leaves this alone
        self.has_rsample = value.shape[-1] <= MAX_REPARAMETERISED
        self._construct(value.shape[:-1], validate_args, value.shape[-1:])

    @derived
    def logits(self) -> Tensor:
        return self._logits_of(self.probs)

    @derived
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    def _arguments(self) -> dict[str, Tensor]:
        return {"logits": self._distinct_logits()}

    def _distinct_logits(self) -> Tensor:
        name, value = self._source
        return value if name == "logits" else self._logits_of(value)

    def log_prob(self, value: Any) -> Tensor:
        """Compute the log density of shares of shape (…, parts). It is finite where some are 0."""
        score = compiled.cc_log_prob(self._distinct_logits(), value, TOLERANCE)
        return super().log_prob(value) if score is None else self._at_least_batched(score)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw exactly, with no derivative."""
        if not self.has_rsample:
            self._check_score_is_used()
        return simplex.draw(self._distinct_logits(), self._extended_shape(torch.Size(sample_shape)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw exactly, with first derivatives, for up to 64 parts."""
        if self.event_shape[0] > MAX_REPARAMETERISED:
            raise NotImplementedError(f"Draws have derivatives up to {MAX_REPARAMETERISED} parts.")
        return simplex.with_derivative(self._distinct_logits(), self.sample(sample_shape))
