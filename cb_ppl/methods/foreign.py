"""Anyone's distribution as a law. Neither framework is imported, so classes go by their names."""

from dataclasses import dataclass
from typing import Any

from .. import laws
from ..core.arrays import Array, floats, log_total, logsumexp, namespace
from ..core.cells import Cell
from .base import IntervalMethods
from .rescaled import RescaledMethods


def _is_a(law: object, name: str) -> bool:
    """Tell whether a distribution is of the class that has this name in both frameworks."""
    return any(kind.__name__ == name for kind in type(law).__mro__)


def unexpanded(law: Any) -> Any:
    """Take the distribution out of an expanded one, which hides its methods."""
    return law.base_dist if _is_a(law, "ExpandedDistribution") else law


def unmixed(law: Any) -> list[Any]:
    """List the distribution itself, or all those that it mixes."""
    law = unexpanded(law)
    if _is_a(law, "MixtureSameFamily"):
        return unmixed(law.component_distribution)
    if _is_a(law, "MixtureGeneral"):
        return [inner for part in law.component_distributions for inner in unmixed(part)]
    return [law]


def law_of(distribution: Any, example: Array) -> laws.Law:
    """Give a distribution's law. `example` has the type and the device of its parameters."""
    distribution = unexpanded(distribution)
    if isinstance(distribution, IntervalMethods):
        return distribution._law
    return _Foreign(distribution, example)


@dataclass(frozen=True)
class _Foreign(laws.Law):
    """Any other distribution. Its cells are scored in the most exact way that it allows."""

    distribution: Any
    zero: Array
    """A zero of the parameters' library, type and device."""

    @property
    def parameters(self) -> tuple[Array, ...]:
        return (self.zero,)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.distribution.batch_shape)

    @property
    def point_inside(self) -> Array:
        first, *_ = unmixed(self.distribution)
        middle = (first.support.lower_bound + first.support.upper_bound) / 2
        is_component = first is not self.distribution
        has_axes = getattr(middle, "ndim", 0) > 0
        return middle[..., 0] if is_component and has_axes else middle

    @property
    def has_tables(self) -> bool:
        parts = (part for part in unmixed(self.distribution) if part is not self.distribution)
        return any(law_of(part, self.zero).has_tables for part in parts)

    @property
    def mean(self) -> Array:
        return self.distribution.mean

    @property
    def variance(self) -> Array:
        return self.distribution.variance

    def log_prob(self, x: Array) -> Array:
        return self.distribution.log_prob(x)

    def log_cell(self, cell: Cell) -> Array:
        if isinstance(self.distribution, RescaledMethods):
            return self.distribution._log_cell(cell)
        if _is_a(self.distribution, "Beta"):
            shapes = self.distribution.concentration1, self.distribution.concentration0
            return laws.Beta(*shapes).log_cell(cell)
        if any(_is_a(self.distribution, name) for name in ("MixtureSameFamily", "MixtureGeneral")):
            return self._log_mixed_cell(cell)
        return self._log_cdf_difference(cell)

    def _log_mixed_cell(self, cell: Cell) -> Array:
        xp = namespace(cell.below)
        mixture = self.distribution
        if _is_a(mixture, "MixtureGeneral"):
            parts = (law_of(part, self.zero) for part in mixture.component_distributions)
            each = xp.stack(xp.broadcast_arrays(*(part.log_cell(cell) for part in parts)), axis=-1)
        else:
            for_each = Cell(*(length[..., None] for length in floats(*cell)))
            each = law_of(mixture.component_distribution, self.zero).log_cell(for_each)
        # torch and NumPyro name it differently.
        choice = getattr(mixture, "mixture_distribution", None) or mixture.mixing_distribution
        return log_total(each + choice.logits) - logsumexp(choice.logits)

    def _log_cdf_difference(self, cell: Cell) -> Array:
        xp = namespace(cell.below)
        law = self.distribution
        low, high = law.support.lower_bound, law.support.upper_bound

        def cdf(x: Array) -> Array:  # the ends are known, and a gradient there may be infinite
            safe = xp.where((x > low) & (x < high), x, (low + high) / 2)
            inside = law.cdf(safe)
            return xp.where(x <= low, 0.0, xp.where(x >= high, 1.0, inside))

        try:
            share = cdf(1 - cell.above) - cdf(cell.below)
        except NotImplementedError as error:
            name = type(law).__name__
            raise NotImplementedError(f"{name} has no cdf to score a cell by.") from error
        has_mass = share > 0
        return xp.where(has_mass, xp.log(xp.where(has_mass, share, 1.0)), -xp.inf)
