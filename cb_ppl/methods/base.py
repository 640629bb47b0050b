"""What the mixins ask of a back end, and the checks that they share."""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import (
    Array,
    broadcast_shapes,
    extremes_of_each,
    floats,
    is_traced,
    like,
    namespace,
)
from ..laws import Law


def check(holds: Array, message: str, values: Array) -> None:
    """Raise unless a condition holds everywhere. Traced values cannot be read, so they pass."""
    if is_traced(holds) or bool(holds.all()):
        return
    xp = namespace(holds)
    wrong = xp.reshape(~holds, (-1,))
    first = xp.reshape(xp.broadcast_to(values, holds.shape), (-1,))[wrong][0]
    raise ValueError(f"{message}, but found {_digits(first)} ({int(wrong.sum())} such in all).")


def _digits(value: Array) -> str:
    """The fewest digits that tell a number from its neighbours, such as 1.0000001 from 1."""
    number = value.item()
    shortest = np.float32(number) if value.dtype.itemsize <= 4 else number
    return str(shortest).removesuffix(".0")


def precision_of(value: Any) -> float:
    """The spacing at 1 of the floats that a value came in, or 0 if it has no float type."""
    xp, dtype = namespace(value), getattr(value, "dtype", None)
    is_float = "float" in str(dtype)  # NumPy does not know JAX's bfloat16 as a float
    return float(xp.finfo(dtype).eps) if is_float else 0.0


class Range(NamedTuple):
    """A demand that low ≤ values ≤ high, with the message for values that fail it."""

    values: Array
    message: str
    low: float
    high: float


def can_be_read(values: Array) -> bool:
    """Whether there are values, and Python may look at them."""
    return not is_traced(values) and 0 not in values.shape


def check_ranges(*ranges: Range) -> None:
    """As `check_range` for each, with a single wait for an accelerator where all is well."""
    readable = [one for one in ranges if can_be_read(one.values)]
    if not readable:
        return
    found = extremes_of_each(*(one.values for one in readable))
    for (values, message, low, high), (least, most) in zip(readable, found, strict=True):
        if not low <= least <= most <= high:
            check((values >= low) & (values <= high), message, values)


def check_range(values: Array, message: str, low: float, high: float) -> None:
    """As `check` for low ≤ values ≤ high, in one pass where all is well. NaN fails."""
    check_ranges(Range(values, message, low, high))


def check_finite(values: Array, name: str) -> None:
    largest = float(namespace(values).finfo(values.dtype).max)
    check_range(values, f"{name} must be finite", -largest, largest)


class Methods:
    batch_shape: Any
    event_shape: Any
    _validate_args: bool
    _arrays: Any  # a static method: numbers, lists or arrays as float arrays of the back end
    _compiled: Any  # the `compiled` of the back end's `Library`
    _constants: Any  # its `constants`

    _vectors: tuple[str, ...] = ()
    """The arguments whose last axis is no part of the batch."""

    @classmethod
    def _validates(cls, validate_args: bool | None) -> bool:
        return cls._validate_args if validate_args is None else validate_args

    @property
    def deterministic_sample(self) -> Array:
        """The mean. TorchRL takes it as a policy's action where nothing is explored."""
        return self.mean  # type: ignore[attr-defined]

    def _batched(self, x: Array) -> Array:
        return namespace(x).broadcast_to(x, tuple(self.batch_shape))

    def _at_least_batched(self, x: Array) -> Array:
        """A result for some values, with the batch's axes too."""
        shape = broadcast_shapes(x.shape, self.batch_shape)
        return x if shape == x.shape else namespace(x).broadcast_to(x, shape)

    def _in_unit(self, value: Any, example: Array, name: str = "The value") -> Array:
        with self._constants(value):
            value = self._as_type_of(value, example)
            if self._validate_args:
                check_range(value, f"{name} must lie in [0, 1]", 0, 1)
        return value

    @staticmethod
    def _as_type_of(value: Any, example: Array) -> Array:
        """The value as floats as wide as the example's. A constant stays a constant."""
        return floats(like(0, example), value)[1]


class IntervalMethods(Methods):
    """For a law on [0, 1] that knows the probability of a cell."""

    _example: Any  # a method: a zero of the parameters' library, type and device

    @property
    def _law(self) -> Law:
        raise NotImplementedError

    def log_interval(self, low: Any, high: Any) -> Array:
        """log P(low ≤ X ≤ high), accurate far into the tails and for the narrowest cells.

        Args:
            low, high: in [0, 1], with low ≤ high. They broadcast with the batch.
        """
        low, high = (
            self._in_unit(end, self._example(), "An interval's end") for end in (low, high)
        )
        with self._constants((low, high)):
            low, high = floats(low, high)
            if self._validate_args:
                check(low <= high, "An interval's low end must not pass its high end", low)
        return self._at_least_batched(self._law.log_interval(low, high))

    @property
    def mean(self) -> Array:
        return self._batched(self._law.mean)

    @property
    def variance(self) -> Array:
        return self._batched(self._law.variance)

    def cdf(self, value: Any) -> Array:
        """P(X ≤ value)."""
        log_cdf = self.log_interval(0.0, value)
        return namespace(log_cdf).exp(log_cdf)


def weighted(x: Array, weights: Array, validate: bool) -> tuple[Array, Array]:
    """Observations along the first axis, and weights of the same shape."""
    xp = namespace(x)
    if x.ndim == 0:
        x = x[None]
    if weights.ndim > x.ndim or any(
        size not in (1, full) for size, full in zip(weights.shape, x.shape, strict=False)
    ):
        raise ValueError(
            f"Weights of shape {tuple(weights.shape)} do not fit observations of shape "
            f"{tuple(x.shape)}: give one for each row, or one for each value."
        )
    if validate:
        check((x >= 0) & (x <= 1), "Observations must lie in [0, 1]", x)
        check((weights >= 0) & (weights < xp.inf), "Weights must be finite and at least 0", weights)
    weights = xp.reshape(weights, tuple(weights.shape) + (1,) * (x.ndim - weights.ndim))
    return x, xp.broadcast_to(weights, x.shape)
