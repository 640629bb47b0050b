"""What `Binned` and `ZeroOneInflated` need of the law inside them, which may be anyone's."""

from typing import Any

from ..core import beta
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


def has_tables(law: Any) -> bool:
    """Whether it holds a micobin, whose cells need tables that are costly for traced values."""
    return any(
        hasattr(part, "max_order") or (hasattr(part, "base_dist") and has_tables(part.base_dist))
        for part in _unmixed(law)
    )


def point_inside(law: Any) -> Array | float:
    """A value at which the law has a density, and that broadcasts with its batch."""
    first, *_ = _unmixed(law)
    middle = (first.support.lower_bound + first.support.upper_bound) / 2
    is_component = first is not _unexpanded(law)
    return middle[..., 0] if is_component and getattr(middle, "ndim", 0) else middle


def log_cell(law: Any, cell: Cell) -> Array:
    """The log probability of a cell, by the most exact way that the law allows."""
    law = _unexpanded(law)
    if isinstance(law, IntervalMethods | RescaledMethods):
        return law._log_cell(cell)
    if _is_a(law, "Beta"):
        return beta.log_cell(law.concentration1, law.concentration0, cell)
    if _is_a(law, "MixtureSameFamily") or _is_a(law, "MixtureGeneral"):
        return _log_mixed_cell(law, cell)
    return _log_cdf_difference(law, cell)


def _log_mixed_cell(mixture: Any, cell: Cell) -> Array:
    xp = namespace(cell.below)
    if _is_a(mixture, "MixtureGeneral"):
        parts = [log_cell(part, cell) for part in mixture.component_distributions]
        each = xp.stack(xp.broadcast_arrays(*parts), axis=-1)
    else:
        for_each = Cell(*(length[..., None] for length in floats(*cell)))
        each = log_cell(mixture.component_distribution, for_each)
    choice = getattr(mixture, "mixture_distribution", None) or mixture.mixing_distribution
    return log_total(each + choice.logits) - logsumexp(choice.logits)


def _log_cdf_difference(law: Any, cell: Cell) -> Array:
    xp = namespace(cell.below)
    low, high = law.support.lower_bound, law.support.upper_bound

    def cdf(x: Array) -> Array:  # the ends are known, and a gradient there may be infinite
        inside = law.cdf(xp.where((x > low) & (x < high), x, (low + high) / 2))
        return xp.where(x <= low, 0.0, xp.where(x >= high, 1.0, inside))

    try:
        share = cdf(1 - cell.above) - cdf(cell.below)
    except NotImplementedError as error:
        raise NotImplementedError(f"{type(law).__name__} has no cdf to score a cell by.") from error
    return xp.where(share > 0, xp.log(xp.where(share > 0, share, 1.0)), -xp.inf)
