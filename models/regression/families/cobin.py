"""Cobin: the mean of k continuous Bernoulli draws, with one k for all rows.

Samplers sum k out of the rows' joint likelihood, by `log_by_order`. Laplace's method needs a real
parameter, so there the scores of the whole orders are interpolated.
"""

from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core import cobin, irwin_hall, micobin_cells
from cb_ppl.core.arrays import Array, add_at, move_axis, namespace
from cb_ppl.core.logits import sigmoid

from ..noise import Noise
from ..sites import Priors, Site, Values
from .cb import CB, REACH


class Cobin(CB):
    name = "cobin"
    scores_ends = False
    has_order = True

    def dispersion(self, priors: Priors) -> Site:
        """log k as a share of log max_order. Flat in that is the default prior, 1/k."""
        return Site.of("order", "Beta", (1, 1))

    def order_prior(self, priors: Priors) -> np.ndarray:
        default = 1 / np.arange(1, self.max_order + 1)
        weights = np.asarray(priors.get(priors.label("order"), default), dtype=float)
        if weights.shape != default.shape or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(
                f"The prior of 'order' must be {self.max_order} weights of at least 0."
            )
        with np.errstate(divide="ignore"):
            return np.log(weights / weights.sum())

    def order(self, spread: np.ndarray) -> np.ndarray:
        return self.max_order ** sigmoid(spread)

    def report(self, values: Values) -> Values:
        return {"order": np.rint(self.max_order ** values["order"]).astype(int)}

    def spread_of(self, order: np.ndarray) -> np.ndarray:
        share = np.log(order) / np.log(max(self.max_order, 2))
        with np.errstate(divide="ignore"):
            return np.log(share) - np.log1p(-share)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        return micobin_cells.cover(low, high, self.max_order, REACH)

    def log_base(self, data: Any) -> np.ndarray:
        """log hₖ of each response or node, for all orders along a new last axis."""
        return cobin.log_base_table(getattr(data, "nodes", data), self.max_order)

    def log_by_order(self, predictor: Array, order: Array, log_base: Array, data: Any) -> Array:
        """Each row's score, for orders that run along a new last axis."""
        logits = self.logits(predictor)
        if not isinstance(data, micobin_cells.Panels):
            return log_base + order * core.log_prob(logits, data)[..., None]
        xp = namespace(logits)
        tilts = core.log_prob(data.side * logits[..., data.cell, None], data.nodes)[..., None]
        masses = data.weights[..., None] * xp.exp(log_base + order[..., None, :] * tilts)
        totals = add_at(move_axis(xp.sum(masses, axis=-2), -1, -2), data.cell, logits.shape[-1])
        return move_axis(xp.log(totals + 1e-300), -1, -2)

    def log_prob(self, predictor: np.ndarray, spread: np.ndarray, data: Any) -> np.ndarray:
        order, orders = self.order(spread)[..., None], tuple(range(1, self.max_order + 1))
        is_whole = np.allclose(order, order.round(), rtol=0, atol=1e-9)
        count = 1 if is_whole else min(4, self.max_order)
        first = (
            order.round() if is_whole else (np.floor(order) - 1).clip(1, self.max_order + 1 - count)
        )
        around = first + np.arange(count)
        if isinstance(data, micobin_cells.Panels):
            base = irwin_hall.log_density(data.nodes[..., None], around[..., None, :], orders)
        else:
            base = irwin_hall.log_density(data[:, None], around, orders)
        # Lagrange's weights for the polynomial through the orders around the real one.
        weights = np.ones_like(around)
        for i, j in np.argwhere(~np.eye(count, dtype=bool)):
            weights[..., i] *= (order[..., 0] - around[..., j]) / (i - j)
        return (weights * self.log_by_order(predictor, around, base, data)).sum(axis=-1)

    log_cells = log_prob

    def draw(self, predictor: np.ndarray, spread: np.ndarray, noise: Noise) -> np.ndarray:
        return self.mean_of_draws(predictor, self.order(spread).round(), noise)

    def criticise(self, spread: np.ndarray) -> None:
        if (self.order(spread) > 0.95 * self.max_order).mean() > 0.05:
            self.warn_of_largest_order()
