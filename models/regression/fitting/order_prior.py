"""A user's weights for cobin's whole orders, as a smooth prior that Laplace's method can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import interpolate, special

from ..model.likelihood import Likelihood, SharedOrder
from ..model.predictors import Predictors
from ..model.sites import Layout

_INSIDE = 1e-3
"""The free coordinates of the first and the last order are infinite. A search starts this far
inside, as a share of log max_order, which is less than half a percent of the order."""


@dataclass(frozen=True)
class OrderPrior:
    """The ratio of the user's prior to the default one, 1/k, which the order's site holds."""

    log_weights: np.ndarray
    log_ratio: interpolate.CubicSpline
    """It passes through the whole orders, and has the curvature that the method needs."""
    place: int
    """Where the order stands in the vector of parameters."""

    @classmethod
    def of(cls, log_weights: np.ndarray | None, layout: Layout) -> Self | None:
        """Return None where the model has no order, or the order has its default prior."""
        if log_weights is None:
            return None
        orders = np.arange(1, len(log_weights) + 1)
        ruled_out = np.isinf(log_weights)
        if ruled_out.any():
            raise ValueError(
                f"The prior of 'order' gives a weight of 0 to the order {orders[ruled_out][0]}. "
                "Laplace's method moves smoothly between the orders, so it needs every weight "
                'above 0. Use method="nuts", or rule out the largest orders with max_order.'
            )
        log_ratios = log_weights + np.log(orders)
        if np.allclose(log_ratios, log_ratios[0]):
            return None
        spline = interpolate.CubicSpline(orders, log_ratios)
        return cls(log_weights, spline, layout.places["order"].start)

    def log_density(self, free: float) -> np.ndarray:
        """Return the log ratio, and its first two derivatives in the free coordinate."""
        span = np.log(len(self.log_weights))
        share = special.expit(free)
        order = np.exp(span * share)
        # These are the derivatives of log order, and of the order, in the free coordinate.
        log_speed = span * share * (1 - share)
        speed = order * log_speed
        acceleration = speed * (log_speed + 1 - 2 * share)
        value, slope, bend = (self.log_ratio(order, derivative) for derivative in range(3))
        return np.array([value, slope * speed, bend * speed**2 + slope * acceleration])

    def best_whole_order(self, likelihood: Likelihood, predictors: Predictors) -> float:
        """Find the free coordinate of the most probable order, given the other predictors."""
        log_probs = SharedOrder.of(likelihood, self.log_weights).log_probs(predictors)
        share = np.log(1 + log_probs.argmax()) / np.log(len(self.log_weights))
        return float(special.logit(share.clip(_INSIDE, 1 - _INSIDE)))
