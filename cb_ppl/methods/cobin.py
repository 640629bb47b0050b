"""The methods of cobin and micobin."""

from numbers import Integral
from typing import Any

from .. import core
from ..core import cobin, cobin_cells, micobin_cells
from ..core.arrays import Array, floats, namespace, stop_gradient
from ..core.irwin_hall import MAX_ORDER
from ..core.orders import EVERY_ORDER, Neighbours, Orders
from .base import check, check_range
from .continuous_bernoulli import TiltedMethods


class ContinuousBinomialMethods(TiltedMethods):
    order: Array
    _integers: Orders | None
    """Set where the order came as integers, which stay whole under every transform."""

    def _set_order(self, order: Array, given: Any) -> None:
        """`given` is the order as it came, before it was made a float."""
        # Checked whatever the validation: no other order has a table.
        message = f"order must lie from 1 to {MAX_ORDER}"
        check_range(order, message, 1, MAX_ORDER)
        self.order, self._integers = order, None
        if isinstance(given, int):
            if not 1 <= given <= MAX_ORDER:  # a trace hides the array, but not the number
                raise ValueError(f"{message}, but found {given}.")
            self._integers = Orders((int(given),), whole=True)
        elif "int" in str(getattr(given, "dtype", "")):
            self._integers = Orders(Orders.of(order).tabulated, whole=True)

    def _order_like(self, *others: Array) -> tuple[Orders, list[Array]]:
        """What is known of the order, and then it and the others as arrays of one type."""
        with self._constants(self.order):
            orders = self._integers or Orders.of(self.order)
            order = stop_gradient(self.order) if self._integers else self.order
        with self._constants((order, others)):
            return orders, floats(order, *others)

    def _log_prob(self, value: Array) -> Array:
        orders, (order, value) = self._order_like(value)
        single = self._at_logits(core.log_prob, value)

        def at_order(k: Array) -> Array:
            with self._constants((value, k)):
                log_base = cobin.log_base(value, k, orders.tabulated)
            return log_base + k * single

        return orders.log_average(at_order, order)

    def _log_interval(self, low: Array, high: Array) -> Array:
        orders, (order, logits, low, high) = self._order_like(self.logits, low, high)
        integrate = self._compiled(cobin_cells.log_interval, "orders")
        return orders.log_average(
            lambda k: integrate(logits, k, low, high, orders=orders.tabulated), order
        )

    @property
    def variance(self) -> Array:
        _, (order, logits) = self._order_like(self.logits)
        shrinkage = Neighbours.of(order).average(lambda k: 1 / k)
        return self._batched(self._compiled(core.variance)(logits) * shrinkage)

    def entropy(self) -> Array:
        orders, (order, logits) = self._order_like(self.logits)
        entropy = self._compiled(cobin_cells.entropy, "orders")
        return self._batched(entropy(logits, order, orders=orders))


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

    def _passage(self, order: Array) -> tuple[Neighbours, Array, tuple[int, ...]]:
        """For drawn orders k: the pair k and k + 1, what passes between them, and their tables.

        A change of the dispersion passes −∂P(K ≤ k) from k to k + 1, which the draws at k carry.
        """
        xp, k = namespace(order), cobin.orders_like(order, self.max_order)
        probs = xp.exp(self._order_log_probs)
        up_to = xp.sum(xp.where(k <= order[..., None], probs, 0.0), axis=-1)
        own = xp.sum(xp.where(k == order[..., None], probs, 0.0), axis=-1)
        return Neighbours.of(order), -up_to / stop_gradient(own), EVERY_ORDER[: self.max_order + 1]

    @property
    def truncated_mass(self) -> Array:
        """The share of the law of k that lies above `max_order`, and is spread over the rest."""
        return self._batched(cobin.truncated_mass(self.dispersion, self.max_order))

    @property
    def variance(self) -> Array:
        xp = namespace(self.logits)
        shares = xp.exp(self._order_log_probs) / cobin.orders_like(self.logits, self.max_order)
        return self._batched(self._at_logits(core.variance) * xp.sum(shares, axis=-1))
