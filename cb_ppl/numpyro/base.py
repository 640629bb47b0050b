"""What our NumPyro distributions have in common."""

from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro import distributions
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample
from numpyro.infer import ELBO

from ..core.arrays import Shape, floats, floats_like, fold_constants, with_batch
from ..core.callers import caller, needs_score
from ..core.checks import check, check_unit


class Distribution(distributions.Distribution):
    """A subclass checks its parameters, and has their maths as `core`, from `cb_ppl.core`."""

    core: Any

    def __init__(
        self, batch_shape: Shape, event_shape: Shape = (), *, validate_args: bool | None = None
    ) -> None:
        # NumPyro's own check of a vector divides by the size of the batch.
        validate_args = False if 0 in batch_shape else validate_args
        super().__init__(batch_shape, event_shape, validate_args=validate_args)

    def expand(self, batch_shape: Shape) -> distributions.Distribution:
        return (
            self if tuple(batch_shape) == self.batch_shape else Expanded(self, tuple(batch_shape))
        )

    @property
    def mean(self) -> Array:
        return with_batch(self.core.mean, self.batch_shape)

    @property
    def variance(self) -> Array:
        return with_batch(self.core.variance, self.batch_shape)

    @property
    def deterministic_sample(self) -> Array:
        """The mean, as TorchRL names it."""
        return self.mean

    def rsample(self, key: Array, sample_shape: Shape = ()) -> Array:
        if not self.has_rsample:
            self._lacks("rsample, since its draws have no gradient")
        return self.sample(key, sample_shape)

    def cdf(self, value: ArrayLike) -> Array:
        self._lacks("cdf")

    def icdf(self, value: ArrayLike) -> Array:
        self._lacks("icdf")

    @property
    def mode(self) -> Array:
        self._lacks("mode")

    def entropy(self) -> Array:
        self._lacks("entropy")

    def enumerate_support(self, expand: bool = True) -> Array:
        self._lacks("enumerate_support")

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} has no {what}.")

    def _in_unit(self, value: ArrayLike, example: Array, name: str = "The value") -> Array:
        """Convert a value to the example's type, and when validating check that it is in [0, 1]."""
        with fold_constants(example, value):
            value = floats_like(value, example)
            if self._validate_args:
                check_unit(value, name)
        return value

    def _interval(self, low: ArrayLike, high: ArrayLike, example: Array) -> list[Array]:
        """Convert and check the arguments of `log_interval`."""
        low, high = (self._in_unit(x, example, "An interval's bound") for x in (low, high))
        with fold_constants(example, low, high):
            if self._validate_args:
                check(low <= high, "An interval's lower bound must not exceed its upper bound", low)
            return floats(low, high)

    def _uniform(self, key: Array, sample_shape: Shape, like: Array) -> Array:
        return jax.random.uniform(key, self.shape(tuple(sample_shape)), like.dtype)


class UnitIntervalDistribution(Distribution):
    """A distribution on [0, 1]. A subclass adds its constructor, its `core` and its sampler."""

    support = constraints.unit_interval

    @property
    def _example(self) -> Array:
        """The parameter whose type values are converted to."""
        return self.core.parameters[0]

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self.core.log_prob(value)

    def cdf(self, value: ArrayLike) -> Array:
        """Compute P(X ≤ value)."""
        return with_batch(self.core.cdf(self._in_unit(value, self._example)), self.batch_shape)

    def icdf(self, value: ArrayLike) -> Array:
        """Compute the quantile, with its gradient."""
        return self.core.icdf(self._in_unit(value, self._example, "The probability"))

    def log_interval(self, low: ArrayLike, high: ArrayLike) -> Array:
        """Compute log P(low ≤ X ≤ high), accurate far into the tails and for the narrowest bins.

        Args:
            low, high: in [0, 1], with low ≤ high. They broadcast with the batch.
        """
        log_prob = self.core.log_interval(*self._interval(low, high, self._example))
        return with_batch(log_prob, self.batch_shape)


class Expanded(distributions.ExpandedDistribution):
    """NumPyro's own has no cdf."""

    expand = Distribution.expand

    def cdf(self, value: ArrayLike) -> Array:
        return with_batch(self.base_dist.cdf(value), self.batch_shape)

    def icdf(self, value: ArrayLike) -> Array:
        return with_batch(self.base_dist.icdf(value), self.batch_shape)

    def log_interval(self, low: ArrayLike, high: ArrayLike) -> Array:
        return with_batch(self.base_dist.log_interval(low, high), self.batch_shape)


def validates(validate_args: bool | None) -> bool:
    """Resolve None to NumPyro's default, which has a setter but no getter."""
    return Distribution._validate_args if validate_args is None else validate_args


def arrays(*values: Any) -> list[Array]:
    """Convert numbers, lists or arrays to JAX's floats of one type."""
    # An integer array picks JAX as the library, and has no say in the float type.
    return floats(jnp.array(0), *values)[1:]


def for_the_elbo(x: Array, distribution: Distribution, jumping: object) -> Array:
    """Return draws that jump as a parameter changes, as the running ELBO needs them.

    NumPyro differentiates every draw. An ELBO with a score term would count that on top of it, and
    any other engine would silently miss the gradient in the `jumping` parameters.
    """
    if caller(distributions.Distribution, "__call__") is None:
        return x
    elbo = caller(ELBO, "loss", "loss_with_mutable_state")
    if elbo is not None and elbo.can_infer_discrete:
        return jax.lax.stop_gradient(x)
    return x + _zero_with_no_derivative(needs_score(distribution, elbo), jumping)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _zero_with_no_derivative(message: str, parameters: object) -> Array:
    """Return 0, and raise the message if it is differentiated in the parameters."""
    return jnp.zeros((), jnp.float32)


@_zero_with_no_derivative.defjvp
def _(message: str, primals: object, tangents: object) -> NoReturn:
    raise ValueError(message)
