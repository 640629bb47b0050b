"""The beta distribution, by its mean and its precision."""

from typing import Any

import numpy as np
from scipy import special

from cb_ppl.core.arrays import Array, clamp, log_gamma, namespace, stop_gradient
from cb_ppl.core.logits import sigmoid, softplus
from cb_ppl.core.quadrature import panels

from ..noise import Noise
from ..sites import Priors, Site
from .base import Family

_NODES, _DEPTH = 32, 25


def _log_beta(a: Array, b: Array, precision: Array) -> Array:
    return log_gamma(a) + log_gamma(b) - log_gamma(precision)


def _log_kernel(a: Array, b: Array, logit: Array) -> Array:
    """The density of logit(y) times B(a, b): concave, and below both a·logit and −b·logit."""
    return a * logit - (a + b) * softplus(logit)


class Beta(Family):
    name = "beta"

    def dispersion(self, priors: Priors) -> Site:
        return Site.of(
            "precision", "LogNormal", priors.pair(priors.label("precision"), (3, 3)), 2.0
        )

    def _shapes(self, predictor: Array, spread: Array) -> tuple[Array, Array, Array]:
        precision = namespace(predictor).exp(spread)
        return precision * self.mean(predictor), precision * self.mean(-predictor), precision

    def prepare(self, y: np.ndarray) -> Any:
        return np.log(y), np.log1p(-y)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        return special.logit(low).clip(-1e30), special.logit(high).clip(max=1e30)

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        a, b, precision = self._shapes(predictor, spread)
        return (a - 1) * data[0] + (b - 1) * data[1] - _log_beta(a, b, precision)

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        """Neither framework can differentiate the beta's cdf in its shapes, so we integrate.

        The nodes spread out as sinh from the cell's highest point, on the logit of y.
        """
        xp, (a, b, precision) = namespace(predictor), self._shapes(predictor, spread)
        (low, high), fixed_a, fixed_b = data, stop_gradient(a), stop_gradient(b)
        centre = clamp(xp.log(fixed_a / fixed_b), low, high)
        top, share = _log_kernel(fixed_a, fixed_b, centre), sigmoid(centre)
        slope = fixed_a - (fixed_a + fixed_b) * share
        bend = (fixed_a + fixed_b) * share * (1 - share)
        scale = 1 / xp.sqrt(slope**2 + bend + 0.25)
        ends = xp.maximum(low, (top - _DEPTH) / fixed_a), xp.minimum(high, (_DEPTH - top) / fixed_b)
        reach = xp.asinh((xp.stack(ends) - centre) / scale)
        u, weights = panels(0 * reach, reach, _NODES)
        growth = xp.exp(u)
        logit = centre[..., None] + scale[..., None] * (growth - 1 / growth) / 2
        heights = xp.exp(_log_kernel(a[..., None], b[..., None], logit) - top[..., None])
        total = xp.sum(xp.abs(weights) * (growth + 1 / growth) / 2 * heights, axis=(0, -1))
        return top + xp.log(scale * total) - _log_beta(a, b, precision)

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        return noise.beta(*self._shapes(predictor, spread)[:2])
