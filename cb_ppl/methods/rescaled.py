"""The methods of a continuous Bernoulli that is stretched over [low, high]."""

from ..core.arrays import Array, clamp, floats, namespace
from ..core.cells import Cell
from .base import Methods
from .checks import check
from .continuous_bernoulli import ContinuousBernoulliMethods


class RescaledMethods(Methods):
    """The frameworks' own affine transform knows no moments, and may round past an end."""

    base_dist: ContinuousBernoulliMethods
    low: Array
    high: Array

    def _set_ends(self, base: ContinuousBernoulliMethods, low: Array, high: Array) -> None:
        _, self.low, self.high = base._arrays(base.logits, low, high)
        if base._validate_args:
            width = self.high - self.low
            is_proper = (width > 0) & (width < float("inf"))
            check(is_proper, "high − low must be finite and above 0", width)

    def _stretched(self, x: Array) -> Array:
        """Map [0, 1] to [low, high], so that rounding cannot pass an end."""
        return clamp(self.low + (self.high - self.low) * x, self.low, self.high)

    def _shrunk(self, value: Array) -> Array:
        """Undo `_stretched`.

        The ends give exactly 0 and 1, as both sides of the ratio round alike.
        """
        value, low, high = floats(self._as_type_of(value, self.low), self.low, self.high)
        return (value - low) / (high - low)

    def _log_width(self) -> Array:
        return namespace(self.low).log(self.high - self.low)

    def log_prob(self, value: Array) -> Array:
        return self.base_dist.log_prob(self._shrunk(value)) - self._log_width()

    def _log_cell(self, cell: Cell) -> Array:
        ends = (self._shrunk(end) for end in (cell.below, 1 - cell.above))
        return self.base_dist._law.log_interval(*floats(*ends))

    def cdf(self, value: Array) -> Array:
        return self.base_dist.cdf(self._shrunk(value))

    def icdf(self, value: Array) -> Array:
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
