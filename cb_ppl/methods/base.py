"""What the mixins ask of a back end, and what they share."""

from typing import TYPE_CHECKING, ClassVar

from ..core.arrays import (
    Array,
    broadcast_shapes,
    floats,
    like,
    namespace,
)
from ..laws import Law
from ..laws.library import Library
from .checks import check, check_range

Shape = tuple[int, ...]


class Methods:
    """The root of the mixins. It declares what a back end's class must bring."""

    _library: ClassVar[Library]
    _validate_args: bool
    """Both frameworks keep their default on the class, and any other choice on the instance."""

    _vectors: tuple[str, ...] = ()
    """The arguments whose last axis is no part of the batch."""

    if TYPE_CHECKING:  # at run time these would hide the frameworks' own

        @property
        def batch_shape(self) -> Shape: ...

        @property
        def event_shape(self) -> Shape: ...

        @property
        def mean(self) -> Array: ...

    @staticmethod
    def _arrays(*values: Array) -> list[Array]:
        """Convert numbers, lists or arrays to the back end's float arrays, all of one type."""
        raise NotImplementedError

    def _example(self) -> Array:
        """Give a zero of the parameters' library, type and device."""
        raise NotImplementedError

    @classmethod
    def _validates(cls, validate_args: bool | None) -> bool:
        return cls._validate_args if validate_args is None else validate_args

    @property
    def deterministic_sample(self) -> Array:
        """The mean. TorchRL takes it as a policy's action where nothing is explored."""
        return self.mean

    def _batched(self, x: Array) -> Array:
        return namespace(x).broadcast_to(x, tuple(self.batch_shape))

    def _at_least_batched(self, x: Array) -> Array:
        """Broadcast a result for some values, so that it has the batch's axes too."""
        shape = broadcast_shapes(x.shape, self.batch_shape)
        return x if shape == x.shape else namespace(x).broadcast_to(x, shape)

    def _in_unit(self, value: Array, example: Array, name: str = "The value") -> Array:
        """Convert a value to the example's type, and when validating check that it is in [0, 1]."""
        with self._library.constants(value):
            value = self._as_type_of(value, example)
            if self._validate_args:
                check_range(value, f"{name} must lie in [0, 1]", 0, 1)
        return value

    @staticmethod
    def _as_type_of(value: Array, example: Array) -> Array:
        """Convert a value to floats as wide as the example's. A constant stays a constant."""
        return floats(like(0, example), value)[1]


class IntervalMethods(Methods):
    """The methods of a law on [0, 1] that knows the probability of a cell."""

    @property
    def _law(self) -> Law:
        raise NotImplementedError

    def log_interval(self, low: Array, high: Array) -> Array:
        """Compute log P(low ≤ X ≤ high), accurate far into the tails and for the narrowest cells.

        Args:
            low, high: in [0, 1], with low ≤ high. They broadcast with the batch.
        """
        low = self._in_unit(low, self._example(), "An interval's end")
        high = self._in_unit(high, self._example(), "An interval's end")
        with self._library.constants((low, high)):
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

    def cdf(self, value: Array) -> Array:
        """Compute P(X ≤ value)."""
        log_cdf = self.log_interval(0.0, value)
        return namespace(log_cdf).exp(log_cdf)
