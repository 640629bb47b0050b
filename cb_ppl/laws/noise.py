"""The random numbers behind a law's draws."""

from enum import IntEnum
from typing import Any

import numpy as np

from ..core import quantiles
from ..core.arrays import Array, indices, namespace


class Purpose(IntEnum):
    """What uniform numbers are for. A source that has no state must tell these apart."""

    ENDS = 0
    ORDER = 1
    VALUE = 2
    """The n-th of the draws that a cobin averages has VALUE + n."""
    COMPONENT = 1000


class Noise:
    """From a NumPy generator. Other libraries, and the regression, have subclasses."""

    def __init__(self, rng: Any) -> None:
        self.rng = rng

    def uniform(self, purpose: int, like: Array, places: Array | None = None) -> Array:
        """Numbers in [0, 1) for each entry of an array, or for these places of its flat form."""
        return self.rng.random(like.shape if places is None else places.shape)

    def beta(self, a: Array, b: Array) -> Array:
        return self.rng.beta(a, b)

    def cb_quantile(self, logits: Array, u: Array) -> Array:
        """In a library that differentiates draws, this has their derivative."""
        return quantiles.draw(logits, u)

    def mean_of_draws(self, order: Array, logits: Array, largest: int) -> Array:
        """Cobin draws for whole orders up to `largest`, from only as many CB draws as they need."""
        xp = namespace(logits)
        order, logits = xp.broadcast_arrays(order, logits)
        flat_order, flat_logits = xp.reshape(order, (-1,)), xp.reshape(logits, (-1,))
        total = xp.zeros_like(flat_logits)
        active, drawn = indices(np.arange(len(total)), total), 0
        while len(active):
            u = self.uniform(Purpose.VALUE + drawn, logits, active)
            total[active] += self.cb_quantile(flat_logits[active], u)
            drawn += 1
            active = active[flat_order[active] > drawn]
        return xp.reshape(total, order.shape) / order
