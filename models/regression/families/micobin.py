"""Micobin: cobin with an order drawn for each row, which makes it robust and lets it score ends."""

from typing import Any

import numpy as np

from cb_ppl.core import cobin, micobin_cells
from cb_ppl.core.arrays import Array
from cb_ppl.core.cells import Cell
from cb_ppl.core.logits import sigmoid

from ..noise import Noise, draw_numbers
from ..sites import Priors, Site
from .cb import CB, REACH


class Micobin(CB):
    name = "micobin"

    def dispersion(self, priors: Priors) -> Site:
        shapes = priors.pair(priors.label("dispersion"), (1, 1), signed=False)
        return Site.of("dispersion", "Beta", shapes, start=-1.4)

    def prepare(self, y: np.ndarray) -> Any:
        return y, cobin.FixedSeries.of(y, self.max_order)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        parts = micobin_cells.cover(low, high, self.max_order, REACH)
        return Cell.between(low, high), parts, cobin.micobin_series(parts.nodes, self.max_order)

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        return cobin.micobin_log_prob(self.logits(predictor), sigmoid(spread), *data)

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        return micobin_cells.log_cells(self.logits(predictor), sigmoid(spread), *data)

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        """The orders come from their quantile function, by bisection."""
        dispersion, u = sigmoid(spread).clip(1e-7), noise.uniform(1, draw_numbers(predictor.shape))
        beyond = 1 - u * (1 - cobin.truncated_mass(dispersion, self.max_order))
        passed = np.zeros(predictor.shape)
        for bit in reversed(range(self.max_order.bit_length())):
            passed += 2**bit * (cobin.truncated_mass(dispersion, passed + 2**bit) >= beyond)
        return self.mean_of_draws(predictor, np.minimum(passed + 1, self.max_order), noise)

    def criticise(self, spread: np.ndarray) -> None:
        if cobin.truncated_mass(sigmoid(spread), self.max_order).mean() > 0.05:
            self.warn_of_largest_order()
