"""Checks of parameters and data. Traced values cannot be read, so they pass."""

from collections.abc import Callable
from math import inf
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .arrays import (
    Array,
    extremes,
    extremes_of_each,
    is_traced,
    namespace,
    on_accelerator,
    stop_gradient,
)
from .numerics import clip_rounding

_OVERSHOOT = 8 * 2.0**-23
"""How far float32 arithmetic, such as a resize, may leave a target outside [0, 1]."""
_MIN_LEVEL_SLACK = 0.05
"""A target may miss its level by this fraction of a step. Nine in ten continuous values fail."""


def check(holds: Array, message: str, values: Array) -> None:
    """Raise unless a condition holds everywhere, and name the first value that fails."""
    if is_traced(holds) or bool(holds.all()):
        return
    xp = namespace(holds)
    wrong = xp.reshape(~holds, (-1,))
    first = xp.reshape(xp.broadcast_to(values, holds.shape), (-1,))[wrong][0]
    raise ValueError(f"{message}, but found {_digits(first)} ({int(wrong.sum())} such in all).")


def _digits(value: Array) -> str:
    """Write the fewest digits that tell a number from its neighbours, such as 1.0000001 from 1."""
    number = value.item()
    shortest = np.float32(number) if value.dtype.itemsize <= 4 else number
    return str(shortest).removesuffix(".0")


def is_readable(values: Array) -> bool:
    """True if there are values, and Python may look at them."""
    return not is_traced(values) and 0 not in values.shape


def check_interval(values: Array, message: str, contains: Callable[[Array], Array]) -> None:
    """Raise unless an interval contains the values. Where all is well, that takes one pass."""
    if is_readable(values) and not all(map(contains, extremes(values))):
        check(contains(values), message, values)


def check_range(values: Array, message: str, low: float, high: float) -> None:
    check_interval(values, message, lambda x: (x >= low) & (x <= high))


class Range(NamedTuple):
    """The arguments of `check_range`."""

    values: Array
    message: str
    low: float
    high: float


def check_ranges(*ranges: Range) -> None:
    """Check several ranges, with a single wait for an accelerator where all is well."""
    readable = [one for one in ranges if is_readable(one.values)]
    found = extremes_of_each(*(one.values for one in readable)) if readable else []
    for one, (least, most) in zip(readable, found, strict=True):
        if not one.low <= least <= most <= one.high:
            check_range(*one)


def check_finite(values: Array, name: str) -> None:
    check_interval(values, f"{name} must be finite", lambda x: abs(x) < inf)


def check_positive(values: Array, name: str) -> None:
    check_interval(values, f"{name} must be finite and above 0", lambda x: (x > 0) & (x < inf))


def check_nonnegative(values: Array, name: str) -> None:
    check_interval(values, f"{name} must be finite and at least 0", lambda x: (x >= 0) & (x < inf))


def check_unit(values: Array, name: str) -> None:
    check_range(values, f"{name} must lie in [0, 1]", 0, 1)


def weighted(x: Array, weights: Array, validate: bool) -> tuple[Array, Array]:
    """Return observations along the first axis, and their weights broadcast to the same shape."""
    xp = namespace(x)
    if x.ndim == 0:
        x = x[None]
    sizes = zip(weights.shape, x.shape, strict=False)
    if weights.ndim > x.ndim or any(size not in (1, full) for size, full in sizes):
        raise ValueError(
            f"Weights of shape {tuple(weights.shape)} do not fit observations of shape "
            f"{tuple(x.shape)}: give one for each row, or one for each value."
        )
    if validate:
        check_unit(x, "Observations")
        check_nonnegative(weights, "Weights")
    weights = xp.reshape(weights, tuple(weights.shape) + (1,) * (x.ndim - weights.ndim))
    return x, xp.broadcast_to(weights, x.shape)


# The targets of the losses and the heads, which may carry rounding errors


def precision_of(value: Array) -> float:
    """Return the machine epsilon of the type that a value came in, or 0 if that is no float."""
    xp = namespace(value)
    dtype = getattr(value, "dtype", None)
    is_float = "float" in str(dtype)  # NumPy does not know JAX's bfloat16 as a float
    return float(xp.finfo(dtype).eps) if is_float else 0.0


def check_levels(levels: object) -> None:
    if levels is not None and (not isinstance(levels, Integral) or int(levels) < 2):
        raise ValueError(f"levels must be None or a whole number of at least 2, not {levels!r}.")


def range_slack(precision: float) -> float:
    """Return how far outside [0, 1] rounding may take a value whose type has this precision."""
    return max(_OVERSHOOT, precision)


def level_slack(levels: int, precision: float) -> float:
    """Return how far from its level a value may lie, as a fraction of the step between two."""
    # Below 1 the spacing is precision / 2, and rounding moves a value by half of that.
    return max(_MIN_LEVEL_SLACK, precision * levels / 4)


def is_off_levels(x: Array, levels: int, precision: float) -> Array:
    """Return where a value lies too far from every level. NaN does not count as off."""
    steps = x * (levels - 1)
    return abs(steps - namespace(x).round(steps)) > level_slack(levels, precision)


def _is_nearly_in_range(least: float, most: float, precision: float) -> bool:
    slack = range_slack(precision)
    return -slack <= least <= most <= 1 + slack


def checked_targets(target: Array, message: str, precision: float) -> Array:
    """Raise unless targets lie in [0, 1]. One that only rounding has taken outside is put back."""
    if not is_readable(target):
        return target
    least, most = extremes(target)
    if 0 <= least <= most <= 1:
        return target
    if not _is_nearly_in_range(least, most, precision):
        slack = range_slack(precision)
        check((target >= -slack) & (target <= 1 + slack), message, target)
    return clip_rounding(target, 0.0, 1.0)


def _nearest_level(target: Array, levels: int) -> tuple[Array, Array]:
    """Return each target in steps between levels, as a new array, and the nearest integer."""
    steps = stop_gradient(target) * (levels - 1)
    return steps, namespace(target).round(steps)


def level_index(target: Array, levels: int, precision: float | None, message: str = "") -> Array:
    """Return k for the value k/(K − 1). Given a `precision`, check that it lies on a level."""
    misses, index = _nearest_level(target, levels)
    if precision is not None and is_readable(misses):
        misses -= index
        slack = level_slack(levels, precision)
        if max(map(abs, extremes(misses))) > slack:
            message = message or f"Targets must lie on {levels} even levels from 0 to 1"
            check(abs(misses) <= slack, message, target)
    return index


def checked_index(
    target: Array, levels: int, precision: float, out_of_range: str, off_levels: str = ""
) -> Array:
    """Apply `checked_targets` and `level_index`, with one wait for a device where all is well."""
    if on_accelerator(target) and is_readable(target):
        misses, index = _nearest_level(target, levels)
        misses -= index
        (least, most), worst_misses = extremes_of_each(target, misses)
        is_on_levels = max(map(abs, worst_misses)) <= level_slack(levels, precision)
        if is_on_levels and _is_nearly_in_range(least, most, precision):
            return index.clip(0, levels - 1)
    target = checked_targets(target, out_of_range, precision)
    return level_index(target, levels, precision, off_levels)


def is_in_open_interval(x: Array) -> bool:
    """True if all values can be read, and lie strictly between 0 and 1."""
    if not is_readable(x):
        return False
    least, most = extremes(x)
    return 0 < least <= most < 1
