"""Cobin: the mean of several continuous Bernoulli draws."""

from dataclasses import dataclass

from .. import core
from ..core import cobin, cobin_cells
from ..core.arrays import Array, floats, namespace, stop_gradient
from ..core.orders import Neighbours, Orders
from .cb import Tilted
from .noise import Noise, Purpose


@dataclass(frozen=True)
class Cobin(Tilted):
    """A real order stands for the mixture of the two whole orders around it."""

    order: Array
    integers: Orders | None = None
    """Set where the order is known to be whole, as it then stays under every transform."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.logits, self.order

    def with_order(self, *others: Array) -> tuple[Orders, list[Array]]:
        """What is known of the order, and then it and the others as arrays of one type."""
        with self.library.constants(self.order):
            orders = self.integers or Orders.of(self.order)
            order = stop_gradient(self.order) if self.integers else self.order
        with self.library.constants((order, others)):
            return orders, floats(order, *others)

    def log_prob(self, x: Array) -> Array:
        orders, (order, x) = self.with_order(x)
        single = self.library.compiled(core.log_prob)(*floats(self.logits, x))

        def at_order(k: Array) -> Array:
            with self.library.constants((x, k)):
                log_base = cobin.log_base(x, k, orders.tabulated)
            return log_base + k * single

        return orders.log_average(at_order, order)

    def log_interval(self, low: Array, high: Array) -> Array:
        orders, (order, logits, low, high) = self.with_order(self.logits, low, high)
        integrate = self.library.compiled(cobin_cells.log_interval, "orders")

        def at_order(k: Array) -> Array:
            return integrate(logits, k, low, high, orders=orders.tabulated)

        return orders.log_average(at_order, order)

    @property
    def variance(self) -> Array:
        _, (order,) = self.with_order()
        return self.single.variance * Neighbours.of(order).average(lambda k: 1 / k)

    def entropy(self) -> Array:
        orders, (order, logits) = self.with_order(self.logits)
        return self.library.compiled(cobin_cells.entropy, "orders")(logits, order, orders=orders)

    def draw(self, noise: Noise) -> Array:
        """It moves with the logits. For a real order's derivative, see `cobin_cells.draw_slope`."""
        orders, (order, logits) = self.with_order(self.logits)
        order, logits = namespace(logits).broadcast_arrays(stop_gradient(order), logits)
        if not orders.whole:
            order = Neighbours.of(order).drawn(noise.uniform(Purpose.ORDER, logits))
        return noise.mean_of_draws(order, logits, max(orders.tabulated))
