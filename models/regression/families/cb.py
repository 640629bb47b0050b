"""The continuous Bernoulli, whose mean fixes its spread."""

from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array
from cb_ppl.core.irwin_hall import MAX_ORDER
from cb_ppl.core.quantiles import draw

from ...messages import warn_of_fit
from .. import links
from ..noise import Noise, draw_numbers
from .base import Family

REACH = 11
"""Cells' nodes run to e^−11 from each end, which serves means down to 0.0003."""


class CB(Family):
    name = "cb"
    scores_ends = True

    def logits(self, predictor: Array) -> Array:
        return links.logits(self.link, predictor)

    def log_prob(self, predictor: Array, spread: Array, data: Any) -> Array:
        return core.log_prob(self.logits(predictor), data)

    def log_cells(self, predictor: Array, spread: Array, data: Any) -> Array:
        return core.log_interval(self.logits(predictor), *data)

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        return self.mean_of_draws(predictor, np.ones(1), noise)

    def mean_of_draws(self, predictor: np.ndarray, order: np.ndarray, noise: Noise) -> np.ndarray:
        """From only as many CB draws as the orders add up to."""
        shape = predictor.shape
        arrays = self.logits(predictor), np.broadcast_to(order, shape), draw_numbers(shape)
        (logits, orders, draws), total = map(np.ravel, arrays), np.zeros(predictor.size)
        active, drawn = np.arange(len(total)), 0
        while len(active):
            total[active] += draw(logits[active], noise.uniform(2 + drawn, draws[active]))
            drawn += 1
            active = active[orders[active] > drawn]
        return total.reshape(shape) / order

    def warn_of_largest_order(self) -> None:
        warn_of_fit(
            f"The fit presses against the largest order, {self.max_order}: the data may be less "
            f"spread than this allows. Raise max_order (up to {MAX_ORDER}), or try the beta family."
        )
