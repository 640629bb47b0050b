"""The checks of parameters and data that both back ends share."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, extremes_of_each, is_traced, namespace


def check(holds: Array, message: str, values: Array) -> None:
    """Raise unless a condition holds everywhere. Traced values cannot be read, so they pass."""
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


def precision_of(value: Array) -> float:
    """Give the spacing at 1 of the floats that a value came in, or 0 if it has no float type."""
    xp = namespace(value)
    dtype = getattr(value, "dtype", None)
    is_float = "float" in str(dtype)  # NumPy does not know JAX's bfloat16 as a float
    return float(xp.finfo(dtype).eps) if is_float else 0.0


class Range(NamedTuple):
    """A demand that low ≤ values ≤ high, with the message for values that fail it."""

    values: Array
    message: str
    low: float
    high: float


def can_be_read(values: Array) -> bool:
    """Tell whether there are values, and Python may look at them."""
    return not is_traced(values) and 0 not in values.shape


def check_ranges(*ranges: Range) -> None:
    """Do `check_range` for each, with a single wait for an accelerator where all is well."""
    readable = [one for one in ranges if can_be_read(one.values)]
    if not readable:
        return
    found = extremes_of_each(*(one.values for one in readable))
    for (values, message, low, high), (least, most) in zip(readable, found, strict=True):
        if not low <= least <= most <= high:
            check((values >= low) & (values <= high), message, values)


def check_range(values: Array, message: str, low: float, high: float) -> None:
    """Raise unless low ≤ values ≤ high, in one pass where all is well. NaN fails."""
    check_ranges(Range(values, message, low, high))


def check_finite(values: Array, name: str) -> None:
    largest = float(namespace(values).finfo(values.dtype).max)
    check_range(values, f"{name} must be finite", -largest, largest)


def weighted(x: Array, weights: Array, validate: bool) -> tuple[Array, Array]:
    """Give observations along the first axis, and their weights broadcast to the same shape."""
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
        check((x >= 0) & (x <= 1), "Observations must lie in [0, 1]", x)
        check((weights >= 0) & (weights < xp.inf), "Weights must be finite and at least 0", weights)
    weights = xp.reshape(weights, tuple(weights.shape) + (1,) * (x.ndim - weights.ndim))
    return x, xp.broadcast_to(weights, x.shape)
