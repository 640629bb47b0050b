"""The methods of `ZeroOneInflated`: masses at 0 and 1 beside a law on [0, 1]."""

from typing import Any

import numpy as np

from ..core.arrays import Array, broadcast_shapes, log_total, logsumexp, namespace
from ..core.cells import Cell
from .base import IntervalMethods, check
from .wrappers import WrapperMethods, log_cell, point_inside

LATENT_MASS = (
    "A ZeroOneInflated site has a mass at 0 or 1, which NUTS and automatic guides cannot reach, so "
    "it must be observed. For a latent one, sample the choice among 0, the inside and 1 as a "
    "discrete site, or use a ZeroOneInflated guide with TraceGraph_ELBO."
)


class ZeroOneInflatedMethods(IntervalMethods, WrapperMethods):
    zero_logits: Array | None
    one_logits: Array | None

    @classmethod
    def infer_shapes(
        cls, base: Any, zero_logits: Any = None, one_logits: Any = None
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The batch and event shapes, from the base's batch shape and the masses' shapes."""
        return broadcast_shapes(base, zero_logits or (), one_logits or ()), ()

    def _set_masses(self, zero: Any, one: Any, validate_args: bool | None) -> tuple[int, ...]:
        """Returns their batch shape."""
        shapes: list[tuple[int, ...]] = [()]
        for name, value in {"zero_logits": zero, "one_logits": one}.items():
            if value is not None:
                _, value = self._arrays(self._example(), value)
                if self._validates(validate_args):
                    check(value < np.inf, f"{name} must be a number below infinity", value)
                shapes.append(tuple(value.shape))
            setattr(self, name, value)
        return broadcast_shapes(*shapes)

    @property
    def _has_masses(self) -> bool:
        return self.zero_logits is not None or self.one_logits is not None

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
        xp, middle = namespace(zero), point_inside(self.base_dist)
        with self._constants((value, middle)):
            value = self._as_type_of(value, zero)
            nowhere = xp.zeros_like(value, dtype=xp.bool)
            at_zero = nowhere if self.zero_logits is None else value == 0
            at_one = nowhere if self.one_logits is None else value == 1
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
        return log_total(xp.stack(parts), axis=0)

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
