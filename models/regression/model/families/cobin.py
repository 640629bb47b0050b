"""Cobin: the mean of k continuous Bernoulli draws, with one k for all rows.

Samplers sum k out of the rows' joint likelihood, by `by_order`. Laplace's method needs a real
parameter, so there the scores of the whole orders are interpolated.
"""

import itertools

import numpy as np

from cb_ppl.core import cobin
from cb_ppl.core.arrays import Array
from cb_ppl.core.micobin import ByOrder
from cb_ppl.core.numerics import sigmoid

from ..sites import Priors, Site, Values
from .base import Prepared
from .cb import CB, PRESSING, REACH

_INTERPOLATED = 4
"""A cubic through so many whole orders has the curvature that Laplace's method needs."""
_WHOLE = 1e-9
"""An order so near to a whole one is that order, after the rounding of its free coordinate."""
_NEARLY_LARGEST = 0.95
"""An order above this share of the largest counts as pressing against it."""


def _lagrange_weights(order: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Compute each whole order's weight in the polynomial through them all, at the real order."""
    weights = np.ones_like(around)
    for i, j in itertools.permutations(range(around.shape[-1]), 2):
        weights[..., i] *= (order - around[..., j]) / (i - j)
    return weights


class Cobin(CB):
    name = "cobin"
    scores_ends = False

    def dispersion(self, priors: Priors) -> Site:
        """Make the site of log k / log max_order. Flat in that is the default prior, 1/k."""
        return Site.of("order", "Beta", (1, 1))

    def order_prior(self, priors: Priors) -> np.ndarray:
        """Read the log prior probability of each whole order."""
        default = 1 / np.arange(1, self.max_order + 1)
        weights = np.asarray(priors.get(priors.label("order"), default), dtype=float)
        if weights.shape != default.shape or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(
                f"The prior of 'order' must be {self.max_order} weights of at least 0."
            )
        with np.errstate(divide="ignore"):
            return np.log(weights / weights.sum())

    def order(self, spread: np.ndarray) -> np.ndarray:
        """Turn the free coordinate into a real order, from 1 to the largest."""
        return self.max_order ** sigmoid(spread)

    def report(self, values: Values) -> Values:
        return {"order": np.rint(self.max_order ** values["order"]).astype(int)}

    def share_of(self, order: np.ndarray) -> np.ndarray:
        """Turn an order into the value of its site."""
        largest = max(self.max_order, 2)  # a single order would give 0 / 0
        return np.log(order) / np.log(largest)

    def spread_of(self, order: np.ndarray) -> np.ndarray:
        """Turn an order into its free coordinate, which is infinite at 1 and at the largest."""
        share = self.share_of(order)
        with np.errstate(divide="ignore"):
            return np.log(share) - np.log1p(-share)

    def law(self, predictor: Array, spread: Array) -> cobin.Cobin:
        """Make the law at the nearest whole order, which is the one that a fit reports."""
        return cobin.Cobin(self.logits(predictor), self.order(spread).round())

    @property
    def by_order(self) -> ByOrder:
        return ByOrder(self.max_order)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Prepared:
        return self.by_order.prepare_bins(low, high, REACH)

    def _orders_around(self, order: np.ndarray) -> np.ndarray:
        """List the whole orders to interpolate between, along the last axis, of length 1."""
        if np.allclose(order, order.round(), rtol=0, atol=_WHOLE):
            return order.round()
        count = min(_INTERPOLATED, self.max_order)
        first = (np.floor(order) - 1).clip(1, self.max_order + 1 - count)
        return first + np.arange(count)

    def log_prob(self, predictor: np.ndarray, spread: np.ndarray, data: Prepared) -> np.ndarray:
        order = self.order(spread)
        around = self._orders_around(order[..., None])
        log_base = self.by_order.log_base(data, around)
        scores = self.by_order.log_prob(self.logits(predictor), around, log_base, data)
        return (_lagrange_weights(order, around) * scores).sum(axis=-1)

    log_cells = log_prob

    def criticise(self, spread: np.ndarray) -> None:
        is_near_largest = self.order(spread) > _NEARLY_LARGEST * self.max_order
        if is_near_largest.mean() > PRESSING:
            self.warn_of_largest_order()
