"""The beta distribution, by its mean and its precision."""

from typing import Any

import numpy as np
from scipy import special

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.beta import FAR, log_beta, log_between

from ..noise import Noise
from ..sites import Priors, Site
from .base import Family


class Beta(Family):
    name = "beta"

    def dispersion(self, priors: Priors) -> Site:
        return Site.of(
            "precision", "LogNormal", priors.pair(priors.label("precision"), (3, 3)), 2.0
        )

    def _shapes(self, predictor: Array, spread: Array) -> tuple[Array, Array]:
        precision = namespace(predictor).exp(spread)
        return precision * self.mean(predictor), precision * self.mean(-predictor)

    def prepare(self, y: np.ndarray) -> Any:
        return np.log(y), np.log1p(-y)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        return special.logit(low).clip(-FAR), special.logit(high).clip(max=FAR)

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        a, b = self._shapes(predictor, spread)
        return (a - 1) * data[0] + (b - 1) * data[1] - log_beta(a, b)

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        return log_between(*self._shapes(predictor, spread), *data)

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        return noise.beta(*self._shapes(predictor, spread))
