"""Micobin: cobin with an order that is drawn for each value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core import cobin, micobin_cells
from ..core.arrays import Array, clamp, floats, namespace, size_of, stop_gradient
from ..core.cells import Cell
from .cb import Tilted
from .noise import Noise, Purpose


class Values(NamedTuple):
    """Data that is scored many times, with all that depends on it alone."""

    x: Array
    series: cobin.Series


class Cells(NamedTuple):
    """A vector of cells that is scored many times, with all that depends on it alone."""

    cell: Cell
    parts: micobin_cells.Panels
    series: cobin.Series


@dataclass(frozen=True)
class Micobin(Tilted):
    """The order k has a probability in proportion to k·(1 − dispersion)ᵏ, up to `max_order`."""

    dispersion: Array
    max_order: int

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.logits, self.dispersion

    @property
    def has_tables(self) -> bool:
        return True

    @staticmethod
    def prepare(x: np.ndarray, max_order: int) -> Values:
        """Prepare a vector of data for `log_prob`, which then has one derivative, and none in x."""
        return Values(x, cobin.FixedSeries.of(x, max_order))

    @staticmethod
    def prepare_cells(low: np.ndarray, high: np.ndarray, max_order: int, reach: int) -> Cells:
        """Prepare vectors of edges for `log_cell`. The nodes run to exp(−reach) from each end."""
        parts = micobin_cells.cover(low, high, max_order, reach)
        return Cells(Cell.between(low, high), parts, cobin.micobin_series(parts.nodes, max_order))

    def log_prob(self, x: Array | Values) -> Array:
        if isinstance(x, Values):
            return cobin.micobin_log_prob(self.logits, self.dispersion, *x)
        with self.library.constants(x):
            _, x = floats(self.example, x)
            series = cobin.micobin_series(x, self.max_order)
        logits, dispersion, x = floats(self.logits, self.dispersion, x)
        return self.library.compiled(cobin.micobin_log_prob)(logits, dispersion, x, series)

    def log_cell(self, cell: Cell | Cells) -> Array:
        if isinstance(cell, Cells):
            return micobin_cells.log_cells(self.logits, self.dispersion, *cell)
        return super().log_cell(cell)

    def log_interval(self, low: Array, high: Array) -> Array:
        logits, dispersion, _ = floats(self.logits, self.dispersion, low)
        savings = self.library.constants, self.library.compiled
        return micobin_cells.log_interval(logits, dispersion, low, high, self.max_order, *savings)

    @property
    def order_probs(self) -> Array:
        """P(k) for k = 1 … max_order, along a new last axis."""
        log_probs = cobin.order_log_probs(self.dispersion, self.max_order)
        return namespace(log_probs).exp(log_probs)

    @property
    def truncated_mass(self) -> Array:
        return cobin.truncated_mass(self.dispersion, self.max_order)

    @property
    def variance(self) -> Array:
        shares = self.order_probs / cobin.orders_like(self.logits, self.max_order)
        return self.single.variance * namespace(shares).sum(shares, axis=-1)

    def orders_at(self, u: Array) -> Array:
        """Find the quantiles of the order, without an array of values × orders."""
        xp = namespace(u)
        dispersion = stop_gradient(self.dispersion)
        if size_of(dispersion.shape) == 1:
            probs = xp.reshape(stop_gradient(self.order_probs), (-1,))
            up_to = xp.cumulative_sum(probs)
            return 1 + xp.astype(xp.searchsorted(up_to[:-1], u, side="right"), u.dtype)
        # Each value has its own cdf, so a bisection finds its order a bit at a time.
        wanted = u * cobin.mass_up_to(dispersion, self.max_order)
        passed = xp.zeros_like(wanted)
        for bit in reversed(range(self.max_order.bit_length())):
            further = passed + 2**bit
            is_below = cobin.mass_up_to(dispersion, further) <= wanted
            passed = xp.where(is_below, further, passed)
        return clamp(passed + 1, high=float(self.max_order))

    def draw(self, noise: Noise) -> Array:
        logits, _ = namespace(self.logits).broadcast_arrays(self.logits, self.dispersion)
        order = self.orders_at(noise.uniform(Purpose.ORDER, logits))
        return noise.mean_of_draws(order, logits, self.max_order)
