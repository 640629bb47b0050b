"""The methods of `ZeroOneInflated`: masses at 0 and 1 beside a law on [0, 1]."""

from typing import Any

import numpy as np

from ..core.arrays import Array, logsumexp, namespace
from ..core.cells import Cell
from .base import IntervalMethods, WrapperMethods, check, log_cell


class ZeroOneInflatedMethods(IntervalMethods, WrapperMethods):
    zero_logits: Array | None
    one_logits: Array | None

    def _set_masses(self, zero: Any, one: Any, validate_args: bool | None) -> tuple[int, ...]:
        """Returns their batch shape."""
        shapes = []
        for name, value in {"zero_logits": zero, "one_logits": one}.items():
            if value is not None:
                _, value = self._arrays(self._example(), value)
                if self._validates(validate_args):
                    check(value < np.inf, f"{name} must be a number below infinity", value)
                shapes.append(tuple(value.shape))
            setattr(self, name, value)
        return np.broadcast_shapes(*shapes)

    def _log_weights(self) -> tuple[Array, Array, Array]:
        """Of 0, the inside and 1."""
        example = self._example()
        xp = namespace(example)
        given = (example - xp.inf if x is None else x for x in (self.zero_logits, self.one_logits))
        zero, one, inside = xp.broadcast_arrays(*given, example)
        total = logsumexp(xp.stack([zero, inside, one]), axis=0)
        return zero - total, -total, one - total

    def _log_prob(self, value: Array) -> Array:
        zero, inside, one = self._log_weights()
        xp, support = namespace(zero), self.base_dist.support
        middle = (getattr(support, "lower_bound", 0) + getattr(support, "upper_bound", 1)) / 2
        with self._constants((value, middle)):
            value = self._as_type_of(value, zero)
            at_zero = (value == 0) & (self.zero_logits is not None)
            at_one = (value == 1) & (self.one_logits is not None)
            # The base never sees an end, where its density or its gradient may be infinite.
            safe = xp.where(at_zero | at_one, middle, value)
        result = xp.where(
            at_zero, zero, xp.where(at_one, one, inside + self.base_dist.log_prob(safe))
        )
        return self._at_least_batched(result)

    def _log_cell(self, cell: Cell) -> Array:
        zero, inside, one = self._log_weights()
        xp = namespace(zero)
        parts = xp.broadcast_arrays(
            xp.where(cell.below == 0, zero, -xp.inf),
            inside + log_cell(self.base_dist, cell),
            xp.where(cell.above == 0, one, -xp.inf),
        )
        empty = (parts[0] == -xp.inf) & (parts[1] == -xp.inf) & (parts[2] == -xp.inf)
        return xp.where(empty, -xp.inf, logsumexp(xp.where(empty, 0.0, xp.stack(parts)), axis=0))

    def _log_interval(self, low: Array, high: Array) -> Array:
        return self._log_cell(Cell.between(low, high))

    def _with_ends(self, x: Array, u: Array) -> Array:
        """Draws, from draws of the base and uniform numbers."""
        xp = namespace(x)
        zero, _, one = map(xp.exp, self._log_weights())
        return xp.where(u < zero, 0.0, xp.where(1 - u <= one, 1.0, x))

    @property
    def mean(self) -> Array:
        _, inside, one = map(namespace(self._example()).exp, self._log_weights())
        return self._batched(inside * self.base_dist.mean + one)

    @property
    def variance(self) -> Array:
        zero, inside, one = map(namespace(self._example()).exp, self._log_weights())
        mean = self.base_dist.mean
        between = zero * one + inside * (zero * mean**2 + one * (1 - mean) ** 2)
        return self._batched(inside * self.base_dist.variance + between)
