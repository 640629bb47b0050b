"""Cobin: the mean of several continuous Bernoulli draws."""

from dataclasses import dataclass

import numpy as np

from .. import core
from ..core import cobin, cobin_cells, irwin_hall, micobin_cells
from ..core.arrays import Array, add_at, floats, move_axis, namespace, stop_gradient
from ..core.micobin_cells import Panels
from ..core.orders import Neighbours, Orders
from .cb import Tilted
from .noise import Noise, Purpose

_LEAST_MASS = 1e-300
"""It keeps the score of a cell, and its gradient, finite at an order that rules the cell out."""


@dataclass(frozen=True)
class Cobin(Tilted):
    """A real order stands for the mixture of the two whole orders around it."""

    order: Array
    integers: Orders | None = None
    """This is set where the order is known to be whole, as it then stays under every transform."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.logits, self.order

    def with_order(self, *others: Array) -> tuple[Orders, list[Array]]:
        """Give what is known of the order, and then it and the others as arrays of one type."""
        with self.library.constants(self.order):
            orders = self.integers or Orders.at_hand(self.order)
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

    def log_base(self, x: Array) -> Array:
        """Give the log density of whole orders at a logit of 0. Other logits add k CB scores."""
        orders, (order, x) = self.with_order(x)
        return irwin_hall.log_density(x, order, orders.tabulated)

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
        """Draw values that move with the logits. `cobin_cells.draw_slope` has the order's part."""
        orders, (order, logits) = self.with_order(self.logits)
        order, logits = namespace(logits).broadcast_arrays(stop_gradient(order), logits)
        if not orders.whole:
            order = Neighbours.of(order).drawn(noise.uniform(Purpose.ORDER, logits))
        return noise.mean_of_draws(order, logits, max(orders.tabulated))


@dataclass(frozen=True)
class ByOrder:
    """Cobin's scores at several whole orders at once, for a model that infers the order.

    The orders run along a new last axis. The data is a vector of values, or of prepared cells.
    """

    max_order: int

    def prepare_cells(self, low: np.ndarray, high: np.ndarray, reach: int) -> Panels:
        """Place nodes that serve every order and logit. They run to exp(−reach) from each end."""
        return micobin_cells.cover(low, high, self.max_order, reach)

    def log_base(self, data: np.ndarray | Panels, orders: np.ndarray | None = None) -> np.ndarray:
        """Give the part of the scores that no logit changes, at these orders or else at all."""
        points = data.nodes if isinstance(data, Panels) else data
        if orders is None:
            return cobin.log_base_table(points, self.max_order)
        if isinstance(data, Panels):
            orders = orders[..., None, :]  # the nodes of a panel have an axis of their own
        every_order = tuple(range(1, self.max_order + 1))
        return irwin_hall.log_density(points[..., None], orders, every_order)

    def log_prob(
        self, logits: Array, orders: Array, log_base: Array, data: Array | Panels
    ) -> Array:
        """Give each value's log density, or each cell's log probability, from the `log_base`."""
        if not isinstance(data, Panels):
            return log_base + orders * core.log_prob(logits, data)[..., None]
        xp = namespace(logits)
        node_logits = data.side * logits[..., data.cell, None]
        tilts = core.log_prob(node_logits, data.nodes)[..., None]
        densities = xp.exp(log_base + orders[..., None, :] * tilts)
        of_panels = xp.sum(data.weights[..., None] * densities, axis=-2)
        of_cells = add_at(move_axis(of_panels, -1, -2), data.cell, logits.shape[-1])
        return move_axis(xp.log(of_cells + _LEAST_MASS), -1, -2)
