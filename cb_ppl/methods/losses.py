"""What the torch and the JAX losses share."""

from numbers import Integral
from typing import Any

from ..core.arrays import Array, clamp, extremes, is_traced, namespace, stop_gradient
from .base import check

_OVERSHOOT = 8 * 2.0**-23
"""How far float32 arithmetic, such as a resize's, may leave a target past 0 or 1."""


def check_levels(levels: Any) -> None:
    if levels is not None and (not isinstance(levels, Integral) or int(levels) < 2):
        raise ValueError(f"levels must be None or a whole number of at least 2, not {levels!r}.")


def checked_targets(target: Array, message: str, precision: float) -> Array:
    """Targets in [0, 1]. One that rounding has taken past an end counts as that end."""
    if is_traced(target) or 0 in target.shape:
        return target
    least, most = extremes(target)
    if 0 <= least <= most <= 1:
        return target
    slack = max(_OVERSHOOT, precision)
    check((target >= -slack) & (target <= 1 + slack), message, target)
    return target - stop_gradient(target - clamp(target, 0.0, 1.0))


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
