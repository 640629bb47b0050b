"""What `Binned` and `ZeroOneInflated` need of the law inside them, which may be anyone's."""

from dataclasses import dataclass
from typing import Any

from .. import laws
from ..core.arrays import Array, floats, log_total, logsumexp, namespace
from ..core.cells import Cell
from .base import IntervalMethods, Methods, check_range
from .rescaled import RescaledMethods


class WrapperMethods(Methods):
    base_dist: Any
    _example: Any

    def _set_base(self, base: Any) -> tuple[int, ...]:
        """Returns its batch shape."""
        for law in _unmixed(base):
            support = law.support
            ends = [getattr(support, f"{end}_bound", None) for end in ("lower", "upper")]
            if any(end is None for end in ends) or support.is_discrete or law.event_shape:
                raise ValueError(
                    f"{type(self).__name__} needs a continuous law of single numbers in [0, 1], "
                    f"which {type(law).__name__} with the support {support} is not."
                )
            for end in ends:
                if not isinstance(end, int | float) or not 0 <= end <= 1:
                    check_range(self._arrays(end)[0], "The base's support must lie in [0, 1]", 0, 1)
        self.base_dist = _unexpanded(base)
        return tuple(base.batch_shape)

    @property
    def _base_law(self) -> laws.Law:
        return law_of(self.base_dist, self._example())


def _is_a(law: Any, name: str) -> bool:
    """Whether it is of the class that has this name in both frameworks."""
    return any(kind.__name__ == name for kind in type(law).__mro__)


def _unexpanded(law: Any) -> Any:
    """An expanded distribution hides the methods of the one inside."""
    return law.base_dist if _is_a(law, "ExpandedDistribution") else law


def _unmixed(law: Any) -> list[Any]:
    """The law itself, or all laws that it mixes."""
    law = _unexpanded(law)
    if _is_a(law, "MixtureSameFamily"):
        return _unmixed(law.component_distribution)
    if _is_a(law, "MixtureGeneral"):
        return [inner for part in law.component_distributions for inner in _unmixed(part)]
    return [law]


def law_of(distribution: Any, example: Array) -> laws.Law:
    """`example` has the type and the device of the distribution's parameters."""
    distribution = _unexpanded(distribution)
    if isinstance(distribution, IntervalMethods):
        return distribution._law
    return _Foreign(distribution, example)


@dataclass(frozen=True)
class _Foreign(laws.Law):
    """Any other distribution. Its cells are scored in the most exact way that it allows."""

    distribution: Any
    zero: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return (self.zero,)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.distribution.batch_shape)

    @property
    def point_inside(self) -> Array:
        first, *_ = _unmixed(self.distribution)
        middle = (first.support.lower_bound + first.support.upper_bound) / 2
        is_component = first is not self.distribution
        has_axes = getattr(middle, "ndim", 0) > 0
        return middle[..., 0] if is_component and has_axes else middle

    @property
    def has_tables(self) -> bool:
        parts = (part for part in _unmixed(self.distribution) if part is not self.distribution)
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
        if any(_is_a(self.distribution, f"Mixture{kind}") for kind in ("SameFamily", "General")):
            return self._log_mixed_cell(cell)
        return self._log_cdf_difference(cell)

    def _log_mixed_cell(self, cell: Cell) -> Array:
        xp, mixture = namespace(cell.below), self.distribution
        if _is_a(mixture, "MixtureGeneral"):
            parts = (law_of(part, self.zero) for part in mixture.component_distributions)
            each = xp.stack(xp.broadcast_arrays(*(part.log_cell(cell) for part in parts)), axis=-1)
        else:
            for_each = Cell(*(length[..., None] for length in floats(*cell)))
            each = law_of(mixture.component_distribution, self.zero).log_cell(for_each)
        choice = getattr(mixture, "mixture_distribution", None) or mixture.mixing_distribution
        return log_total(each + choice.logits) - logsumexp(choice.logits)

    def _log_cdf_difference(self, cell: Cell) -> Array:
        xp, law = namespace(cell.below), self.distribution
        low, high = law.support.lower_bound, law.support.upper_bound

        def cdf(x: Array) -> Array:  # the ends are known, and a gradient there may be infinite
            inside = law.cdf(xp.where((x > low) & (x < high), x, (low + high) / 2))
            return xp.where(x <= low, 0.0, xp.where(x >= high, 1.0, inside))

        try:
            share = cdf(1 - cell.above) - cdf(cell.below)
        except NotImplementedError as error:
            name = type(law).__name__
            raise NotImplementedError(f"{name} has no cdf to score a cell by.") from error
        return xp.where(share > 0, xp.log(xp.where(share > 0, share, 1.0)), -xp.inf)
