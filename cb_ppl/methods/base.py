"""What the mixins ask of a back end, and the checks that they share."""

from typing import Any

from ..core.arrays import Array, floats, is_traced, namespace


def check(holds: Array, message: str, values: Array) -> None:
    """Raise unless a condition holds everywhere. Traced values cannot be read, so they pass."""
    if is_traced(holds) or bool(holds.all()):
        return
    xp = namespace(holds)
    wrong = xp.reshape(~holds, (-1,))
    first = xp.reshape(xp.broadcast_to(values, holds.shape), (-1,))[wrong][0]
    raise ValueError(f"{message}, but found {first.item():g} ({int(wrong.sum())} such in all).")


class Methods:
    batch_shape: Any
    _validate_args: bool
    _arrays: Any  # a static method: numbers, lists or arrays as float arrays of the back end
    _compiled: Any  # a static method: a core function in the form that the back end runs best

    @classmethod
    def _validates(cls, validate_args: bool | None) -> bool:
        return cls._validate_args if validate_args is None else validate_args

    def _batched(self, x: Array) -> Array:
        return namespace(x).broadcast_to(x, tuple(self.batch_shape))

    def _in_unit(self, value: Any, like: Array, name: str = "The value") -> Array:
        _, value = floats(like, value)
        if self._validate_args:
            check((value >= 0) & (value <= 1), f"{name} must lie in [0, 1]", value)
        return value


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
