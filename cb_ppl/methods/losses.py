"""What the torch and the JAX losses share."""

from numbers import Integral

from ..core.arrays import (
    Array,
    clamp,
    extremes,
    extremes_of_each,
    is_remote,
    namespace,
    stop_gradient,
)
from .checks import can_be_read, check

_OVERSHOOT = 8 * 2.0**-23
"""How far float32 arithmetic, such as a resize's, may leave a target past 0 or 1."""
_LEAST_LEVEL_SLACK = 0.05
"""A target may miss its level by this share of a step. Nine in ten continuous values fail."""


def check_levels(levels: object) -> None:
    if levels is not None and (not isinstance(levels, Integral) or int(levels) < 2):
        raise ValueError(f"levels must be None or a whole number of at least 2, not {levels!r}.")


def range_slack(precision: float) -> float:
    """Tell how far past 0 or 1 rounding may take a value whose type has this precision."""
    return max(_OVERSHOOT, precision)


def level_slack(levels: int, precision: float) -> float:
    """Tell how far from its level a value may lie, as a share of the step between two."""
    # Below 1 the spacing is precision / 2, and rounding moves a value by half of that.
    return max(_LEAST_LEVEL_SLACK, precision * levels / 4)


def is_off_levels(x: Array, levels: int, precision: float) -> Array:
    """Tell where a value lies too far from every level. NaN does not count as off."""
    steps = x * (levels - 1)
    return abs(steps - namespace(x).round(steps)) > level_slack(levels, precision)


def _is_nearly_in_range(least: float, most: float, precision: float) -> bool:
    slack = range_slack(precision)
    return -slack <= least <= most <= 1 + slack


def checked_targets(target: Array, message: str, precision: float) -> Array:
    """Raise unless targets lie in [0, 1]. One that rounding has taken past an end becomes it."""
    if not can_be_read(target):
        return target
    least, most = extremes(target)
    if 0 <= least <= most <= 1:
        return target
    if not _is_nearly_in_range(least, most, precision):
        slack = range_slack(precision)
        check((target >= -slack) & (target <= 1 + slack), message, target)
    return target - stop_gradient(target - clamp(target, 0.0, 1.0))


def _nearest_level(target: Array, levels: int) -> tuple[Array, Array]:
    """Give each target in steps between levels, as a new array, and the nearest whole number."""
    steps = stop_gradient(target) * (levels - 1)
    return steps, namespace(target).round(steps)


def level_index(target: Array, levels: int, precision: float | None, message: str = "") -> Array:
    """Give k for the value k/(K − 1). Given the `precision` of its type, it must lie on a level."""
    misses, index = _nearest_level(target, levels)
    if precision is not None and can_be_read(misses):
        misses -= index
        slack = level_slack(levels, precision)
        if max(map(abs, extremes(misses))) > slack:
            message = message or f"Targets must lie on {levels} even levels from 0 to 1"
            check(abs(misses) <= slack, message, target)
    return index


def checked_index(
    target: Array, levels: int, precision: float, out_of_range: str, off_levels: str = ""
) -> Array:
    """Do `checked_targets` and `level_index`, with one wait for a device where all is well."""
    if is_remote(target) and can_be_read(target):
        misses, index = _nearest_level(target, levels)
        misses -= index
        (least, most), worst_misses = extremes_of_each(target, misses)
        is_on_levels = max(map(abs, worst_misses)) <= level_slack(levels, precision)
        if is_on_levels and _is_nearly_in_range(least, most, precision):
            return index.clip(0, levels - 1)
    target = checked_targets(target, out_of_range, precision)
    return level_index(target, levels, precision, off_levels)


def lies_inside(x: Array) -> bool:
    """Tell whether all values can be seen to lie strictly between 0 and 1."""
    if not can_be_read(x):
        return False
    least, most = extremes(x)
    return 0 < least <= most < 1
