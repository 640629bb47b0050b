"""A mixture of any laws."""

from dataclasses import dataclass

from ..core.arrays import Array, counting, namespace, stop_gradient
from ..core.cells import Cell
from .base import Law
from .noise import Noise, Purpose

_FLOOR = -50.0
"""A term so far below the largest adds nothing, and its exponential could be slow and denormal."""


@dataclass(frozen=True)
class Mixture(Law):
    """The components run along the first axis: a short last one would be several times slower.

    So what it scores may have no more axes than its `shape`.
    """

    components: Law
    log_weights: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.components.parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components.shape[1:]

    @property
    def top(self) -> int:
        return self.components.top

    @property
    def masses_at_ends(self) -> tuple[bool, bool]:
        return self.components.masses_at_ends

    @property
    def has_tables(self) -> bool:
        return self.components.has_tables

    def _log_average(self, logs: Array) -> Array:
        """Do `_average` in logarithms."""
        xp = namespace(logs)
        joint = logs + self.log_weights
        largest = xp.max(stop_gradient(joint), axis=0)
        finite = largest.clip(float(xp.finfo(joint.dtype).min), None)  # −∞ must not become NaN
        terms = xp.exp((joint - finite).clip(_FLOOR, None))
        return largest + xp.log(xp.sum(terms, axis=0))

    def _average(self, values: Array) -> Array:
        xp = namespace(values)
        return xp.sum(xp.exp(self.log_weights) * values, axis=0)

    def log_prob(self, x: Array) -> Array:
        return self._log_average(self.components.log_prob(x))

    def log_cell(self, cell: Cell) -> Array:
        return self._log_average(self.components.log_cell(cell))

    @property
    def mean(self) -> Array:
        return self._average(self.components.mean)

    @property
    def variance(self) -> Array:
        means = self.components.mean
        between = (means - self._average(means)) ** 2
        return self._average(self.components.variance + between)

    def draw(self, noise: Noise) -> Array:
        each = self.components.draw(noise)
        xp = namespace(each)
        passed = xp.cumulative_sum(xp.exp(self.log_weights), axis=0)[:-1]
        u = noise.uniform(Purpose.COMPONENT, each[0])
        chosen = xp.sum(xp.astype(passed <= u, each.dtype), axis=0)
        numbers = xp.reshape(counting(len(each), each), (-1, *[1] * u.ndim))
        return xp.sum(xp.where(numbers == chosen, each, 0.0), axis=0)
