"""What the torch and the JAX losses share."""

from numbers import Integral
from typing import Any

from ..core.arrays import (
    Array,
    clamp,
    extremes,
    extremes_of_each,
    is_remote,
    is_traced,
    namespace,
    stop_gradient,
)
from .base import can_be_read, check

_OVERSHOOT = 8 * 2.0**-23
"""How far float32 arithmetic, such as a resize's, may leave a target past 0 or 1."""


def check_levels(levels: Any) -> None:
    if levels is not None and (not isinstance(levels, Integral) or int(levels) < 2):
        raise ValueError(f"levels must be None or a whole number of at least 2, not {levels!r}.")


def range_slack(precision: float) -> float:
    """How far past 0 or 1 rounding may take a value, whose type has this precision."""
    return max(_OVERSHOOT, precision)


def level_slack(levels: int, precision: float) -> float:
    """How far from its level a value may lie, as a share of the step between two."""
    return max(0.05, precision * levels / 4)


def is_off_levels(x: Array, levels: int, precision: float) -> Array:
    """NaN is not."""
    steps = x * (levels - 1)
    return abs(steps - namespace(x).round(steps)) > level_slack(levels, precision)


def checked_targets(target: Array, message: str, precision: float) -> Array:
    """Targets in [0, 1]. One that rounding has taken past an end counts as that end."""
    if not can_be_read(target):
        return target
    least, most = extremes(target)
    if 0 <= least <= most <= 1:
        return target
    slack = range_slack(precision)
    if not -slack <= least <= most <= 1 + slack:
        check((target >= -slack) & (target <= 1 + slack), message, target)
    return target - stop_gradient(target - clamp(target, 0.0, 1.0))


def level_index(target: Array, levels: int, precision: float | None, message: str = "") -> Array:
    """k for the value k/(K − 1). Given the `precision` of its type, it must lie on a level."""
    steps = stop_gradient(target) * (levels - 1)
    index = namespace(target).round(steps)
    if precision is not None and not is_traced(steps) and 0 not in target.shape:
        slack = level_slack(levels, precision)
        steps -= index
        if max(map(abs, extremes(steps))) > slack:
            message = message or f"Targets must lie on {levels} even levels from 0 to 1"
            check(abs(steps) <= slack, message, target)
    return index


def checked_index(
    target: Array, levels: int, precision: float, out_of_range: str, off_levels: str = ""
) -> Array:
    """`checked_targets` and then `level_index`, with one wait for a device where all is well."""
    if is_remote(target) and can_be_read(target):
        steps = stop_gradient(target) * (levels - 1)
        index = namespace(target).round(steps)
        steps -= index
        (least, most), misses = extremes_of_each(target, steps)
        if max(map(abs, misses)) <= level_slack(levels, precision):
            if 0 <= least <= most <= 1:
                return index
            slack = range_slack(precision)
            if -slack <= least <= most <= 1 + slack:
                return index.clip(0, levels - 1)
    target = checked_targets(target, out_of_range, precision)
    return level_index(target, levels, precision, off_levels)


def lies_inside(x: Array) -> bool:
    """Whether all values can be seen to lie strictly between 0 and 1."""
    if not can_be_read(x):
        return False
    least, most = extremes(x)
    return 0 < least <= most < 1
