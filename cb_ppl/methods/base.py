"""What the mixins ask of a back end, and the checks that they share."""

from typing import Any

import numpy as np

from ..core.arrays import Array, extremes, floats, is_traced, like, namespace
from ..core.cells import Cell


def check(holds: Array, message: str, values: Array) -> None:
    """Raise unless a condition holds everywhere. Traced values cannot be read, so they pass."""
    if is_traced(holds) or bool(holds.all()):
        return
    xp = namespace(holds)
    wrong = xp.reshape(~holds, (-1,))
    first = xp.reshape(xp.broadcast_to(values, holds.shape), (-1,))[wrong][0]
    raise ValueError(f"{message}, but found {first.item():g} ({int(wrong.sum())} such in all).")


def check_range(values: Array, message: str, low: float, high: float) -> None:
    """As `check` for low ≤ values ≤ high, in one pass where all is well. NaN fails."""
    if is_traced(values) or 0 in values.shape:
        return
    least, most = extremes(values)
    if not low <= least <= most <= high:
        check((values >= low) & (values <= high), message, values)


def check_finite(values: Array, name: str) -> None:
    largest = float(namespace(values).finfo(values.dtype).max)
    check_range(values, f"{name} must be finite", -largest, largest)


class Methods:
    batch_shape: Any
    event_shape: Any
    _validate_args: bool
    _arrays: Any  # a static method: numbers, lists or arrays as float arrays of the back end
    _compiled: Any  # a static method: a core function in the form that the back end runs best
    _constants: Any  # a static method: a block that is computed once if these values are constants

    @classmethod
    def _validates(cls, validate_args: bool | None) -> bool:
        return cls._validate_args if validate_args is None else validate_args

    def _batched(self, x: Array) -> Array:
        return namespace(x).broadcast_to(x, tuple(self.batch_shape))

    def _at_least_batched(self, x: Array) -> Array:
        """A result for some values, with the batch's axes too."""
        shape = np.broadcast_shapes(x.shape, self.batch_shape)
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
    _log_interval: Any  # a method of checked arrays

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
        return self._at_least_batched(self._log_interval(low, high))

    def _log_cell(self, cell: Cell) -> Array:
        with self._constants(cell):
            ends = floats(cell.below, 1 - cell.above)
        return self._log_interval(*ends)

    def cdf(self, value: Any) -> Array:
        """P(X ≤ value)."""
        log_cdf = self.log_interval(0.0, value)
        return namespace(log_cdf).exp(log_cdf)


class WrapperMethods(Methods):
    """For a distribution that is built around another, which may be anyone's."""

    base_dist: Any
    _example: Any

    def _set_base(self, base: Any) -> tuple[int, ...]:
        """Returns its batch shape."""
        support = base.support
        low, high = (getattr(support, f"{end}_bound", None) for end in ("lower", "upper"))
        outside = low is None or high is None or support.is_discrete or base.event_shape
        if outside and not hasattr(base, "component_distribution"):
            raise ValueError(
                f"{type(self).__name__} needs a continuous law of single numbers in [0, 1], "
                f"which {type(base).__name__} with the support {support} is not."
            )
        for end in () if outside else (low, high):
            if not isinstance(end, int | float) or not 0 <= end <= 1:
                check_range(self._arrays(end)[0], "The base's support must lie in [0, 1]", 0, 1)
        # An expanded distribution hides the methods of the one inside.
        self.base_dist = base.base_dist if type(base).__name__ == "ExpandedDistribution" else base
        return tuple(base.batch_shape)


def log_cell(law: Any, cell: Cell) -> Array:
    """By our own formulas, or for another's law as a difference of its cdf."""
    if isinstance(law, IntervalMethods):
        return law._log_cell(cell)
    xp = namespace(cell.below)
    low, high = (
        getattr(law.support, f"{end}_bound", i) for i, end in enumerate(("lower", "upper"))
    )

    def cdf(x: Array) -> Array:  # the ends are known, and a gradient there may be infinite
        inside = law.cdf(xp.where((x > low) & (x < high), x, (low + high) / 2))
        return xp.where(x <= low, 0.0, xp.where(x >= high, 1.0, inside))

    try:
        share = cdf(1 - cell.above) - cdf(cell.below)
    except NotImplementedError as error:
        raise NotImplementedError(f"{type(law).__name__} has no cdf to score a cell by.") from error
    return xp.where(share > 0, xp.log(xp.where(share > 0, share, 1.0)), -xp.inf)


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
