"""The methods of a continuous Bernoulli that is stretched over [low, high]."""

from typing import Any

from ..core.arrays import Array, clamp, floats, namespace
from ..core.cells import Cell
from .base import Methods, check


class RescaledMethods(Methods):
    """The frameworks' own affine transform knows no moments, and may round past an end."""

    base_dist: Any
    low: Array
    high: Array

    def _set_ends(self, base: Any, low: Any, high: Any) -> None:
        _, self.low, self.high = base._arrays(base.logits, low, high)
        if base._validate_args:
            width = self.high - self.low
            check(
                (width > 0) & (width < float("inf")), "high − low must be finite and above 0", width
            )

    def _stretched(self, x: Array) -> Array:
        """Rounding cannot take it past an end."""
        return clamp(self.low + (self.high - self.low) * x, self.low, self.high)

    def _shrunk(self, value: Any) -> Array:
        """Exactly 0 and 1 at the ends, since both sides of the ratio round alike."""
        value, low, high = floats(self._as_type_of(value, self.low), self.low, self.high)
        return (value - low) / (high - low)

    def _log_width(self) -> Array:
        return namespace(self.low).log(self.high - self.low)

    def log_prob(self, value: Any) -> Array:
        return self.base_dist.log_prob(self._shrunk(value)) - self._log_width()

    def _log_cell(self, cell: Cell) -> Array:
        ends = (self._shrunk(end) for end in (cell.below, 1 - cell.above))
        return self.base_dist._law.log_interval(*floats(*ends))

    def cdf(self, value: Any) -> Array:
        return self.base_dist.cdf(self._shrunk(value))

    def icdf(self, value: Any) -> Array:
        return self._stretched(self.base_dist.icdf(value))

    @property
    def mean(self) -> Array:
        return self._batched(self._stretched(self.base_dist.mean))

    @property
    def variance(self) -> Array:
        return self._batched((self.high - self.low) ** 2 * self.base_dist.variance)

    @property
    def mode(self) -> Array:
        return self._batched(self._stretched(self.base_dist.mode))

    def entropy(self) -> Array:
        return self._batched(self.base_dist.entropy() + self._log_width())
