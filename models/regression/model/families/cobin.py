"""Cobin: the mean of k continuous Bernoulli draws, with one k for all rows.

Samplers sum k out of the rows' joint likelihood, by `by_order`. Laplace's method needs a real
parameter, so there the scores of the whole orders are interpolated.
"""

import itertools
from typing import Any

import numpy as np

from cb_ppl import laws
from cb_ppl.core.arrays import Array
from cb_ppl.core.logits import sigmoid
from cb_ppl.laws.cobin import ByOrder

from ..sites import Priors, Site, Values
from .cb import CB, REACH

_INTERPOLATED = 4
"""A cubic through so many whole orders has the curvature that Laplace's method needs."""


def _lagrange_weights(order: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Each whole order's weight in the polynomial through them all, at the real order."""
    weights = np.ones_like(around)
    for i, j in itertools.permutations(range(around.shape[-1]), 2):
        weights[..., i] *= (order - around[..., j]) / (i - j)
    return weights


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

    def law(self, predictor: Array, spread: Array) -> laws.Cobin:
        """The law at the nearest whole order, which is the one that a fit reports."""
        return laws.Cobin(self.logits(predictor), self.order(spread).round())

    @property
    def by_order(self) -> ByOrder:
        return ByOrder(self.max_order)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Any:
        return self.by_order.prepare_cells(low, high, REACH)

    def _orders_around(self, order: np.ndarray) -> np.ndarray:
        """The whole orders to interpolate between, along the last axis, which has length 1."""
        if np.allclose(order, order.round(), rtol=0, atol=1e-9):
            return order.round()
        count = min(_INTERPOLATED, self.max_order)
        first = (np.floor(order) - 1).clip(1, self.max_order + 1 - count)
        return first + np.arange(count)

    def log_prob(self, predictor: np.ndarray, spread: np.ndarray, data: Any) -> np.ndarray:
        order = self.order(spread)
        around = self._orders_around(order[..., None])
        log_base = self.by_order.log_base(data, around)
        scores = self.by_order.log_prob(self.logits(predictor), around, log_base, data)
        return (_lagrange_weights(order, around) * scores).sum(axis=-1)

    log_cells = log_prob

    def criticise(self, spread: np.ndarray) -> None:
        if (self.order(spread) > 0.95 * self.max_order).mean() > 0.05:
            self.warn_of_largest_order()
