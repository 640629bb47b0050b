"""The methods of the continuous categorical."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from ..core import simplex
from ..core.arrays import Array, clamp, floats, is_double, namespace, repeat, smallest_normal
from .base import Methods, Shape
from .checks import Range, check, check_finite, check_ranges, precision_of, weighted

TOLERANCE = 1e-4
"""How far the sum of the shares may miss 1."""


class Kernels(Protocol):
    """A back end's fast forms of the core's functions. Its module `simplex` is one."""

    def log_normalizer(self, logits: Array, /) -> Array: ...

    def mean(self, logits: Array, /) -> Array: ...


def tolerance_for(given: Array) -> float:
    """Shares that came in half precision miss 1 by its rounding."""
    return max(TOLERANCE, precision_of(given))


def check_shares(x: Array, name: str, given: Array) -> None:
    """Raise unless x holds shares that add up to 1. `given` is x before it was widened."""
    tolerance = tolerance_for(given)
    total = namespace(x).sum(x, axis=-1)
    check_ranges(
        Range(x, f"{name} must lie in [0, 1]", 0, 1 + tolerance),
        Range(total, f"{name} must add up to 1 along the last axis", 1 - tolerance, 1 + tolerance),
    )


def check_parts(x: Array, name: str, count: int | None = None) -> None:
    """Raise unless the last axis has at least two parts, and `count` of them if that is given."""
    if x.ndim == 0 or x.shape[-1] < 2 or x.shape[-1] != (count or x.shape[-1]):
        raise ValueError(
            f"{name} must have {count or 'at least 2'} parts along the last axis, but the shape "
            f"is {tuple(x.shape)}."
        )


def log_prob(logits: Array, x: Array, log_normalizer: Callable[[Array], Array]) -> Array:
    """Give the log density, with a back end's fast form of the core's `log_normalizer`."""
    xp = namespace(x)
    below = logits - simplex.largest(logits)
    left_out = (below == -xp.inf) & (x == 0)  # as a mask of classes leaves them
    return xp.sum(xp.where(left_out, 0.0, below) * x, axis=-1) - log_normalizer(logits)


class ContinuousCategoricalMethods(Methods):
    logits: Array
    _fused: Kernels
    _vectors = ("probs", "logits")

    @classmethod
    def infer_shapes(cls, probs: Shape | None = None, logits: Any = None) -> tuple[Shape, Shape]:
        """Give the batch and event shapes, from the shape of the parameter."""
        shape = logits if probs is None else probs
        return shape[:-1], shape[-1:]

    def _given(
        self, probs: Array | None, logits: Array | None, validate_args: bool | None
    ) -> tuple[str, Array]:
        """Give the name and the checked value of the one that was given."""
        if (probs is None) == (logits is None):
            raise ValueError("Give either probs or logits, and not both.")
        name = "logits" if probs is None else "probs"
        (value,) = self._arrays(logits if probs is None else probs)
        check_parts(value, name)
        if self._validates(validate_args):
            if probs is None:
                check_finite(value, name)
            else:
                check_shares(value, name, probs)
        return name, value

    @staticmethod
    def _logits_of(probs: Array) -> Array:
        return namespace(probs).log(clamp(probs, low=smallest_normal(probs)))

    def _distinct_logits(self) -> Array:
        """Give the logits without the copies that `expand` made."""
        return self.logits

    def _each(self, function: Callable[..., Array], *event: int) -> Array:
        """Call a function of the distinct logits, and broadcast it to the batch and `event`."""
        result = self._library.compiled(function)(self._distinct_logits())
        return namespace(result).broadcast_to(result, (*self.batch_shape, *event))

    def log_prob(self, value: Array) -> Array:
        """Compute the log density of shares of shape (…, parts). It is finite where some are 0."""
        logits = self._distinct_logits()
        with self._library.constants(value):
            x = self._as_type_of(value, logits)
            check_parts(x, "The value", logits.shape[-1])
            if self._validate_args:
                check_shares(x, "The shares", value)
        logits, x = floats(logits, x)
        return self._at_least_batched(log_prob(logits, x, self._fused.log_normalizer))

    @property
    def log_normalizer(self) -> Array:
        """log Z, so that the log density is η·x − log Z."""
        return self._each(self._fused.log_normalizer) + simplex.largest(self.logits)[..., 0]

    @property
    def mean(self) -> Array:
        """The expected shares, which are not softmax(η)."""
        return self._each(self._fused.mean, *self.event_shape)

    @property
    def variance(self) -> Array:
        return self._each(simplex.variance, *self.event_shape)

    @property
    def covariance_matrix(self) -> Array:
        """The covariances, of shape (…, parts, parts). Each row adds up to 0."""
        return self._each(simplex.covariance, *self.event_shape, *self.event_shape)

    def entropy(self) -> Array:
        return self._each(simplex.entropy)

    def _kl_divergence(self, other: Self) -> Array:
        check_parts(other.logits, "The second law", self.event_shape[0])
        logits = floats(self._distinct_logits(), other._distinct_logits())
        divergence = self._library.compiled(simplex.kl_divergence)(*logits)
        return other._at_least_batched(self._at_least_batched(divergence))

    @classmethod
    def from_mean(cls, mean: Array, validate_args: bool | None = None) -> Self:
        """Make the law with these expected shares, of shape (…, parts). Its largest logit is 0.

        Raises:
            ValueError: if a share is 0, which no finite logit gives.
        """
        given = mean
        (mean,) = cls._arrays(mean)
        check_parts(mean, "The mean")
        if cls._validates(validate_args):
            check_shares(mean, "The mean", given)
            check(mean > 0, "Each part's mean must be above 0 (leave out an empty part)", mean)
        make: Callable[..., Self] = cls
        solve = cls._library.compiled(_inverse_mean, "mean_of")
        return make(logits=solve(mean, mean_of=cls._fused.mean), validate_args=validate_args)

    @classmethod
    def fit(cls, x: Array, weights: Array | None = None, validate_args: bool | None = None) -> Self:
        """Find the maximum-likelihood law of shares x of shape (rows, …, parts).

        Args:
            weights: one for each row, of shape (rows,) or (rows, …).

        Raises:
            ValueError: if a part is 0 in every row.
        """
        given = x
        x, weights = cls._arrays(x, 1.0 if weights is None else weights)
        check_parts(x, "Observations")
        if x.ndim < 2 or weights.ndim >= x.ndim:
            raise ValueError(
                "Give observations of shape (rows, …, parts), and one weight for each."
            )
        xp = namespace(x)
        validates = cls._validates(validate_args)
        x, weights = weighted(x, weights, validates)
        if validates:
            check_shares(x, "Observations", given)
        totals = xp.sum(weights * x, axis=0)
        return cls.from_mean(totals / xp.sum(totals, axis=-1, keepdims=True), validate_args)


def _inverse_mean(mean: Array, mean_of: Callable[[Array], Array]) -> Array:
    """Find the logits that have this mean. The step contracts, so derivatives converge with it."""
    xp = namespace(mean)
    # A part's mean is nearly 1 / (t + gap), so its reciprocal falls as its logit rises.
    wanted = xp.sum(mean, axis=-1, keepdims=True) / mean

    def step(logits: Array) -> Array:
        logits = logits + (1 / mean_of(logits) - wanted)
        return logits - simplex.largest(logits)

    steps = 40 if is_double(mean) else 20  # each gains about as many digits as the last
    return repeat(steps, step, -wanted)
