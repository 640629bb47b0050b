"""The beta distribution."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core import beta
from ..core.arrays import Array, floats, has_doubles, namespace
from ..core.cells import Cell
from .base import Law
from .noise import Noise


class Logs(NamedTuple):
    """All that the density needs of some values x."""

    of_value: Array
    """log x."""
    of_rest: Array
    """log(1 − x)."""


class Logits(NamedTuple):
    """The logits of some cells' edges."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Beta(Law):
    """The density is proportional to xᵃ⁻¹·(1 − x)ᵇ⁻¹."""

    a: Array
    b: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.a, self.b

    @staticmethod
    def prepare(x: Array) -> Logs:
        """Prepare data that `log_prob` will score many times."""
        xp = namespace(x)
        return Logs(xp.log(x), xp.log1p(-x))

    @staticmethod
    def prepare_cells(low: np.ndarray, high: np.ndarray) -> Logits:
        """Prepare edges that `log_cell` will score many times."""
        with np.errstate(divide="ignore"):
            logits = [np.subtract(*Beta.prepare(edge)) for edge in (low, high)]
        return Logits(*np.clip(logits, -beta.FAR, beta.FAR))

    @property
    def log_normalizer(self) -> Array:
        return beta.log_beta(self.a, self.b)

    def log_prob(self, x: Array | Logs) -> Array:
        if isinstance(x, Logs):
            return (self.a - 1) * x.of_value + (self.b - 1) * x.of_rest - self.log_normalizer
        a, b, x = floats(self.a, self.b, x)
        xp = namespace(x)
        # The terms grow with the shapes and cancel, which would cost float32 all of its digits.
        if has_doubles(x):
            wide_a, wide_b, wide_x = (xp.astype(array, xp.float64) for array in (a, b, x))
            wide = Beta(wide_a, wide_b).log_prob(self.prepare(wide_x))
            return xp.astype(wide, x.dtype)
        of_value, of_rest = self.prepare(x)
        of_logit = self.library.compiled(beta.log_density)(a, b, of_value - of_rest)
        return of_logit - of_value - of_rest

    def log_cell(self, cell: Cell | Logits) -> Array:
        if isinstance(cell, Logits):
            return beta.log_between(self.a, self.b, *cell)
        return self.library.compiled(beta.log_cell)(self.a, self.b, cell)

    @property
    def mean(self) -> Array:
        return self.a / (self.a + self.b)

    @property
    def variance(self) -> Array:
        total = self.a + self.b
        return self.mean * (self.b / total) / (total + 1)

    def draw(self, noise: Noise) -> Array:
        return noise.beta(*namespace(self.a).broadcast_arrays(self.a, self.b))
