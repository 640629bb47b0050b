"""What all of our NumPyro distributions share."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro import distributions
from numpyro.distributions import constraints
from numpyro.distributions.batch_util import promote_batch_shape
from numpyro.distributions.util import promote_shapes

from ..core.arrays import floats
from ..core.logits import logit, sigmoid
from ..jax.library import JAX, at_once_if_constant
from ..methods.base import Methods
from ..methods.continuous_bernoulli import TiltedMethods

ParameterFree: Any = getattr(constraints, "ParameterFreeConstraint", object)
"""In later releases, `MixtureSameFamily` takes only supports that say that they are constant."""


class Distribution(Methods, distributions.Distribution):
    """The root of our NumPyro distributions, with what the mixins ask of a back end."""

    _library = JAX

    @staticmethod
    def _arrays(*values: Any) -> list[Array]:
        # An integer array picks JAX as the library, and has no say in the float type.
        return floats(jnp.array(0), *values)[1:]

    def _construct(
        self, batch_shape: tuple[int, ...], validate_args: bool | None, *event: tuple[int, ...]
    ) -> None:
        # NumPyro's own check of a vector divides by the size of the batch.
        validates = False if 0 in batch_shape else validate_args
        distributions.Distribution.__init__(self, batch_shape, *event, validate_args=validates)

    def _uniform(self, key: Array, sample_shape: tuple[int, ...], like: Array) -> Array:
        return jax.random.uniform(key, self.shape(tuple(sample_shape)), like.dtype)

    def _for_draws(self, parameter: Array, sample_shape: tuple[int, ...]) -> Array:
        return jnp.broadcast_to(parameter, self.shape(tuple(sample_shape)))


class Tilted(TiltedMethods, Distribution):
    """A law on [0, 1] that is given `probs` or `logits`, and keeps the logits."""

    support = constraints.unit_interval

    def _set_logits(
        self,
        probs: ArrayLike | None,
        logits: ArrayLike | None,
        validate_args: bool | None,
        *others: ArrayLike,
    ) -> None:
        with at_once_if_constant((probs, logits, others)):
            name, value = self._given(probs, logits, validate_args, *others)
        self.logits = value if name == "logits" else self._library.compiled(logit)(value)

    def _promoted(self, other: Array) -> Array:
        """`scan` stacks each parameter along a new first axis, so all need as many axes."""
        self.logits, other = promote_shapes(self.logits, other)
        return other

    @property
    def probs(self) -> Array:
        return sigmoid(self.logits)


class Wrapper(Distribution):
    """A distribution around another."""

    arg_constraints: dict[str, Any] = {}
    base_dist: Any
    _event_axes: dict[str, int]
    """Its own parameters, and how many axes each has beside the batch's."""

    def _example(self) -> Array:
        with jax.core.eval_context():
            return jnp.zeros((), jnp.result_type(float, *jax.tree.leaves(self.base_dist)))

    def _construct(
        self, batch_shape: tuple[int, ...], validate_args: bool | None, *_: tuple[int, ...]
    ) -> None:
        """`scan` stacks each parameter along a new first axis, so all need as many axes."""

        def padded(x: Array, missing: int) -> Array:
            with at_once_if_constant(x):
                return jnp.asarray(x)[(None,) * missing]

        missing = len(batch_shape) - len(self.base_dist.batch_shape)
        if missing:
            self.base_dist = promote_batch_shape(
                jax.tree.map(lambda x: padded(x, missing), self.base_dist)
            )
        for name, axes in self._event_axes.items():
            value = getattr(self, name)
            if value is not None:
                setattr(self, name, padded(value, len(batch_shape) + axes - value.ndim))
        super()._construct(batch_shape, validate_args)


@promote_batch_shape.register
def _(d: Wrapper) -> Wrapper:
    """Give a wrapper the batch axes that `scan` has stacked on its base."""
    new = copy.copy(d)
    new.base_dist = promote_batch_shape(d.base_dist)
    new._batch_shape = jnp.broadcast_shapes(d.batch_shape, new.base_dist.batch_shape)
    return new
