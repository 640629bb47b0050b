"""The fractional logit (Papke and Wooldridge, 1996): a model of the mean, and of nothing else."""

from dataclasses import dataclass

import numpy as np

from cb_ppl.core.numerics import softplus

from .base import Family, Prepared

_LOSSES = {1: lambda t: softplus(-t), 2: lambda t: np.exp(-t) - t}
"""The loss of a 1 at the predictor t, for each power. The second is Wedderburn's (1974)."""


@dataclass(frozen=True)
class Fractional(Family):
    """A quasi-likelihood, for a variance proportional to μ(1 − μ) to a power.

    Its gradient is a multiple of y − μ, and so has mean 0 whatever the distribution is. It is no
    density: a fit takes its errors from a sandwich, and its new values from `Predictive`.
    """

    power: int = 1

    name = "fractional"

    def log_prob(self, predictor: np.ndarray, spread: np.ndarray, data: Prepared) -> np.ndarray:
        loss = _LOSSES[self.power]
        return -data * loss(predictor) - (1 - data) * loss(-predictor)
