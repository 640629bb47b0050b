"""The continuous Bernoulli."""

from dataclasses import dataclass

from .. import core
from ..core.arrays import Array, floats
from ..core.cells import Cell
from .base import Law
from .noise import Noise, Purpose


@dataclass(frozen=True)
class Tilted(Law):
    """A law with the mean of the continuous Bernoulli of the same logit."""

    logits: Array

    @property
    def mean(self) -> Array:
        return self.library.compiled(core.mean)(self.logits)

    @property
    def single(self) -> "CB":
        """The law of each of the draws that it averages."""
        return CB(self.logits)


@dataclass(frozen=True)
class CB(Tilted):
    """The density is proportional to exp(logits · x)."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return (self.logits,)

    def log_prob(self, x: Array) -> Array:
        return self.library.cb_log_prob(*floats(self.logits, x))

    def log_cell(self, cell: Cell) -> Array:
        return self.library.cb_log_cell(self.logits, cell)

    def log_interval(self, low: Array, high: Array) -> Array:
        """Unlike the tuned `log_cell`, this keeps the digits of a probability near 1."""
        return self.library.compiled(core.log_interval)(*floats(self.logits, low, high))

    @property
    def variance(self) -> Array:
        return self.library.compiled(core.variance)(self.logits)

    def draw(self, noise: Noise) -> Array:
        return noise.cb_quantile(self.logits, noise.uniform(Purpose.VALUE, self.logits))
