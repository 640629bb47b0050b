"""The methods of cobin and micobin."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .. import core
from ..core import cobin, cobin_cells, micobin_cells
from ..core.arrays import Array, floats, is_traced, namespace, to_numpy
from ..core.irwin_hall import MAX_ORDER
from .base import check
from .continuous_bernoulli import TiltedMethods


class ContinuousBinomialMethods(TiltedMethods):
    order: Array
    _orders: tuple[int, ...]
    """The values that `order` may hold, which size the tables."""

    def _set_order(self, order: Array) -> None:
        # Checked whatever the validation: no other order has a table.
        whole = (order >= 1) & (order <= MAX_ORDER) & (order % 1 == 0)
        check(whole, f"order must be a whole number from 1 to {MAX_ORDER}", order)
        self.order = order
        if is_traced(order) or math.prod(order.shape) > MAX_ORDER:
            self._orders = tuple(range(1, MAX_ORDER + 1))
        else:
            self._orders = tuple(np.unique(to_numpy(order)).astype(int).tolist()) or (1,)

    def _log_base(self, value: Array) -> Array:
        value, order = floats(value, self.order)
        return cobin.log_base(value, order, self._orders)

    def _log_tilt(self, value: Array) -> Array:
        return self.order * self._at_logits(core.log_prob, value)

    def _log_interval(self, low: Array, high: Array) -> Array:
        arrays = floats(self.logits, self.order, low, high)
        return self._compiled(cobin_cells.log_interval, "orders")(*arrays, orders=self._orders)

    @property
    def variance(self) -> Array:
        return self._batched(self._at_logits(core.variance) / self.order)

    def entropy(self) -> Array:
        entropy = self._compiled(cobin_cells.entropy, "orders")
        return self._batched(entropy(*floats(self.logits, self.order), orders=self._orders))


class MixedContinuousBinomialMethods(TiltedMethods):
    dispersion: Array
    max_order: int

    def _set_mixing(self, dispersion: Array, max_order: Any, validate_args: bool | None) -> None:
        if not isinstance(max_order, Integral) or not 1 <= int(max_order) <= MAX_ORDER:
            raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
        if self._validates(validate_args):
            check((dispersion > 0) & (dispersion <= 1), "dispersion must lie in (0, 1]", dispersion)
        self.dispersion, self.max_order = dispersion, int(max_order)

    def _log_prob(self, value: Array, series: cobin.Series) -> Array:
        logits, dispersion, value = floats(self.logits, self.dispersion, value)
        return self._compiled(cobin.micobin_log_prob)(logits, dispersion, value, series)

    def _log_interval(self, low: Array, high: Array) -> Array:
        logits, dispersion, _ = floats(self.logits, self.dispersion, low)
        return micobin_cells.log_interval(
            logits, dispersion, low, high, self.max_order, self._constants, self._compiled
        )

    @property
    def _order_log_probs(self) -> Array:
        return cobin.order_log_probs(self.dispersion, self.max_order)

    def _orders_at(self, u: Array) -> Array:
        """The quantiles of the law of k."""
        xp = namespace(u)
        below = xp.cumulative_sum(xp.exp(self._order_log_probs), axis=-1)[..., :-1]
        return 1 + xp.sum(xp.astype(below <= u[..., None], u.dtype), axis=-1)

    @property
    def truncated_mass(self) -> Array:
        """The share of the law of k that lies above `max_order`, and is spread over the rest."""
        return self._batched(cobin.truncated_mass(self.dispersion, self.max_order))

    @property
    def variance(self) -> Array:
        xp = namespace(self.logits)
        shares = xp.exp(self._order_log_probs) / cobin.orders_like(self.logits, self.max_order)
        return self._batched(self._at_logits(core.variance) * xp.sum(shares, axis=-1))
