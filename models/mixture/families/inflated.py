"""Components with masses at 0 and 1, and a continuous Bernoulli between them."""

from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, logsumexp, namespace

from .base import Parameters, Statistics
from .cb import CB

SMOOTHING = 3e-4
"""To each column of each component EM adds this share of all rows as 0s, as 1s, and as values at
the column's mean inside. Every parameter is then finite with no cap, and a rare stray value cannot
decide a row's component. It was chosen on half of MNIST's training images."""
_ODDS_SD = 5.0


def _log_shares(parameters: Parameters) -> tuple[Array, Array, Array]:
    """Of 0, the inside and 1."""
    zero, one = parameters["zero_logits"], parameters["one_logits"]
    total = logsumexp(namespace(zero).stack([zero, 0 * zero, one]), axis=0)
    return zero - total, -total, one - total


class Inflated(CB):
    names = latent = ("logits", "zero_logits", "one_logits")

    def features(self, x: Array) -> list[Array]:
        xp = namespace(x)
        zero, one = xp.astype(x == 0, x.dtype), xp.astype(x == 1, x.dtype)
        return [x - one, zero, one]

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        zero, inside, one = _log_shares(parameters)
        constant = inside - core.log_partition(parameters["logits"])
        return [parameters["logits"], zero - constant, one - constant], constant

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
        """The rows, and each column's number and sum of values inside."""
        inside = (x > 0) & (x < 1)
        return weights.sum(), weights @ inside, weights @ np.where(inside, x, 0)

    def _imagined(self, summary: Any) -> tuple[float, np.ndarray]:
        rows, counts, sums = summary
        count = SMOOTHING * rows
        return count, (sums + count / 2) / (counts + count)

    def maximise(self, statistics: Statistics, summary: Any, max_logit: float) -> Parameters:
        count, mean = self._imagined(summary)
        values, zeros, ones = statistics.features.swapaxes(0, 1)
        inside = (statistics.cells - zeros - ones).clip(min=values) + count
        logits = core.inverse_mean((values + count * mean) / inside)
        return {
            "logits": logits.clip(-max_logit, max_logit),
            "zero_logits": np.log((zeros + count) / inside),
            "one_logits": np.log((ones + count) / inside),
        }

    def extra_objective(self, parameters: Parameters, summary: Any) -> float:
        count, mean = self._imagined(summary)
        return count * float(
            (sum(_log_shares(parameters)) + core.log_prob(parameters["logits"], mean)).sum()
        )

    def means(self, parameters: Parameters) -> Array:
        _, inside, one = map(np.exp, _log_shares(parameters))
        return inside * super().means(parameters) + one

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Any) -> np.ndarray:
        x = super().draw(parameters, labels, rng)
        zero, _, one = (np.exp(share)[labels] for share in _log_shares(parameters))
        u = rng.random(x.shape)
        return np.where(u < zero, 0.0, np.where(1 - u <= one, 1.0, x))

    def information(self, parameters: Parameters) -> Parameters:
        zero, inside, one = map(namespace(parameters["logits"]).exp, _log_shares(parameters))
        # The floors stand for the priors, where a column has next to no such values.
        return {
            "logits": (inside + 1e-4) * core.variance(parameters["logits"]),
            "zero_logits": zero * (1 - zero) + 1e-3,
            "one_logits": one * (1 - one) + 1e-3,
        }

    def prior(self, name: str, cbeta: Any, laws: Any, like: Array) -> Any:
        return cbeta if name == "logits" else laws.Normal(0 * like, _ODDS_SD)

    def component(self, laws: Any, parameters: Parameters) -> Any:
        odds = parameters["zero_logits"], parameters["one_logits"]
        return laws.ZeroOneInflated(super().component(laws, parameters), *odds)
