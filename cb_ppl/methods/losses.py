"""What the torch and the JAX losses share."""

from numbers import Integral
from typing import Any

from ..core.arrays import Array, extremes, is_traced, namespace, stop_gradient
from .base import check


def check_levels(levels: Any) -> None:
    if levels is not None and (not isinstance(levels, Integral) or int(levels) < 2):
        raise ValueError(f"levels must be None or a whole number of at least 2, not {levels!r}.")


def level_index(target: Array, levels: int, precision: float | None) -> Array:
    """k for the value k/(K − 1). Given the `precision` of its type, it must lie on a level."""
    steps = stop_gradient(target) * (levels - 1)
    index = namespace(target).round(steps)
    if precision is not None and not is_traced(steps) and 0 not in target.shape:
        slack = max(0.05, precision * levels / 4)
        steps -= index
        if max(map(abs, extremes(steps))) > slack:
            check(
                abs(steps) <= slack, f"Targets must lie on {levels} even levels from 0 to 1", target
            )
    return index
