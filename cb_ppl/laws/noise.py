"""The random numbers behind a law's draws."""

from enum import IntEnum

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
    """This lies beyond VALUE + n for every order."""


class Noise:
    """Random numbers from a NumPy generator.

    Other libraries, and the regression, have subclasses. One with another source passes None, and
    replaces `uniform` and `beta`.
    """

    # The annotations are quoted, since evaluating them would load `numpy.random`.
    def __init__(self, rng: "np.random.Generator | np.random.RandomState | None") -> None:
        self._rng = rng

    @property
    def rng(self) -> "np.random.Generator | np.random.RandomState":
        if self._rng is None:
            raise NotImplementedError(f"{type(self).__name__} has no NumPy generator.")
        return self._rng

    def uniform(self, purpose: int, like: Array, places: Array | None = None) -> Array:
        """Draw numbers in [0, 1) for each entry of an array, or for some of its flat places."""
        return self.rng.random(like.shape if places is None else places.shape)

    def beta(self, a: Array, b: Array) -> Array:
        return self.rng.beta(a, b)

    def cb_quantile(self, logits: Array, u: Array) -> Array:
        """Turn uniform numbers into CB draws, with their derivative if the library has one."""
        return quantiles.draw(logits, u)

    def mean_of_draws(self, order: Array, logits: Array, largest: int) -> Array:
        """Draw cobins of whole orders up to `largest`, from only as many CB draws as they need."""
        xp = namespace(logits)
        order, logits = xp.broadcast_arrays(order, logits)
        flat_order, flat_logits = xp.reshape(order, (-1,)), xp.reshape(logits, (-1,))
        total = xp.zeros_like(flat_logits)
        active = indices(np.arange(len(total)), total)  # the places that need another draw
        drawn = 0
        while len(active):
            u = self.uniform(Purpose.VALUE + drawn, logits, active)
            total[active] += self.cb_quantile(flat_logits[active], u)
            drawn += 1
            active = active[flat_order[active] > drawn]
        return xp.reshape(total, order.shape) / order
