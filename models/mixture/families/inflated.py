"""Components with masses at 0 and 1, and a continuous Bernoulli between them."""

from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, logsumexp, namespace

from .base import Parameters, Statistics
from .cb import CB

_IMAGINED = 0.01
"""EM adds this much of a 0, of a 1 and of a 1/2 to each column of each component. That keeps every
parameter finite, so no cap is needed."""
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

    def maximise(self, statistics: Statistics, summary: Any, max_logit: float) -> Parameters:
        values, zeros, ones = np.moveaxis(statistics.features, 1, 0)
        inside = (statistics.cells - zeros - ones).clip(min=values) + _IMAGINED
        logits = core.inverse_mean((values + _IMAGINED / 2) / inside)
        return {
            "logits": logits.clip(-max_logit, max_logit),
            "zero_logits": np.log((zeros + _IMAGINED) / inside),
            "one_logits": np.log((ones + _IMAGINED) / inside),
        }

    def extra_objective(self, parameters: Parameters, summary: Any) -> float:
        imagined = sum(_log_shares(parameters)) + core.log_prob(parameters["logits"], 0.5)
        return _IMAGINED * float(imagined.sum())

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
