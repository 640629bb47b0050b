"""Components with masses at 0 and 1, and a continuous Bernoulli between them."""

from types import ModuleType
from typing import Any

import numpy as np

from cb_ppl import core, laws
from cb_ppl.core.arrays import Array, namespace

from .base import Parameters, Statistics, Total
from .cb import CB

SMOOTHING = 3e-4
"""To each column of each component EM adds this share of all rows as 0s, as 1s, and as values at
the column's mean inside. Every parameter is then finite with no cap, and a rare stray value cannot
decide a row's component. The share is tuned on MNIST's training images."""
_ODDS_SD = 5.0
"""The prior of an end's log odds. Two sds reach a probability of 1 in 20,000."""


class Inflated(CB):
    names = latent = ("logits", "zero_logits", "one_logits")

    def law(self, parameters: Parameters) -> laws.WithEnds:
        shares = laws.Shares.of_odds(parameters["zero_logits"], parameters["one_logits"])
        return laws.WithEnds(super().law(parameters), shares)

    def features(self, x: Array) -> list[Array]:
        xp = namespace(x)
        zero = xp.astype(x == 0, x.dtype)
        one = xp.astype(x == 1, x.dtype)
        inside = x - one  # it is 0 at both ends
        return [inside, zero, one]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        zero, inside, one = self.law(parameters).shares
        (slope,), at_zero = super().coefficients(parameters)
        constant = inside + at_zero
        return [slope, zero - constant, one - constant], constant

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
        """Count the rows, and give each column's number and sum of values inside."""
        inside = (x > 0) & (x < 1)
        return weights.sum(), weights @ inside, weights @ np.where(inside, x, 0)

    def _imagined(self, summary: Total) -> tuple[float, np.ndarray]:
        """Give the number of imagined values of each kind, and each column's mean inside."""
        rows, counts, sums = summary
        count = SMOOTHING * rows
        return count, (sums + count / 2) / (counts + count)

    def maximise(self, statistics: Statistics, summary: Total, max_logit: float) -> Parameters:
        count, mean = self._imagined(summary)
        values, zeros, ones = statistics.features.swapaxes(0, 1)
        inside = (statistics.cells - zeros - ones).clip(min=values) + count
        logits = core.inverse_mean((values + count * mean) / inside)
        return {
            "logits": logits.clip(-max_logit, max_logit),
            "zero_logits": np.log((zeros + count) / inside),
            "one_logits": np.log((ones + count) / inside),
        }

    def extra_objective(self, parameters: Parameters, summary: Total) -> float:
        count, mean = self._imagined(summary)
        law = self.law(parameters)
        zero, inside, one = law.shares
        return count * float((zero + inside + one + law.base.log_prob(mean)).sum())

    def powers(self, x: np.ndarray) -> list[np.ndarray]:
        inside = (x > 0) & (x < 1)  # the ends have masses of their own
        return [inside * power for power in super().powers(x)]

    def information(self, parameters: Parameters) -> Parameters:
        law = self.law(parameters)
        zero, inside, one = law.shares.probabilities()
        # The floors stand for the priors, where a column has next to no such values.
        return {
            "logits": (inside + 1e-4) * law.base.variance,
            "zero_logits": zero * (1 - zero) + 1e-3,
            "one_logits": one * (1 - one) + 1e-3,
        }

    def prior(self, name: str, cbeta: Any, theirs: ModuleType, like: Array) -> Any:
        return cbeta if name == "logits" else theirs.Normal(0 * like, _ODDS_SD)

    def component(self, parameters: Parameters, ours: ModuleType, theirs: ModuleType) -> Any:
        odds = parameters["zero_logits"], parameters["one_logits"]
        return ours.ZeroOneInflated(super().component(parameters, ours, theirs), *odds)
