"""The methods of cobin and micobin."""

from numbers import Integral
from typing import Any

import numpy as np

from .. import core
from ..core import cobin
from ..core.arrays import Array, floats, is_traced, namespace, readable
from ..core.irwin_hall import MAX_ORDER
from .base import check
from .continuous_bernoulli import TiltedMethods


class ContinuousBinomialMethods(TiltedMethods):
    order: Array
    _orders: tuple[int, ...]
    """The values that `order` may hold, which size the tables."""

    def _set_order(self, order: Array, given: Any) -> None:
        """`order` is the float array of what was `given`, which may be readable where it is not."""
        self.order, known = order, readable(given)
        orders = set(range(1, cobin.DEFAULT_MAX_ORDER + 1)) if is_traced(given) else set()
        if known is not None:
            # Checked whatever the validation: no other order has a table.
            whole = (known >= 1) & (known <= MAX_ORDER) & (known % 1 == 0)
            check(whole, f"order must be a whole number from 1 to {MAX_ORDER}", known)
            orders |= set(np.unique(known).astype(int).tolist())
        self._orders = tuple(sorted(orders)) or (1,)

    def _log_base(self, value: Array) -> Array:
        value, order = floats(value, self.order)
        return cobin.log_base(value, order, self._orders)

    def _log_tilt(self, value: Array) -> Array:
        return self.order * self._at_logits(core.log_prob, value)

    @property
    def variance(self) -> Array:
        return self._batched(self._at_logits(core.variance) / self.order)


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
