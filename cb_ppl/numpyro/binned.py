"""`Binned` for NumPyro."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from ..jax.library import at_once_if_constant
from ..methods.binned import BinnedMethods
from .base import ParameterFree, Wrapper
from .draws import for_the_elbo


class _Indices(constraints.integer_interval, ParameterFree):
    """Whole numbers up to a constant."""


class Binned(BinnedMethods, Wrapper):
    """The index of the cell that a value in [0, 1] falls in, with that cell's exact probability.

    Use it for 8-bit pixels, ratings and rounded percentages. Its moments are those of the index.

    Args:
        base: one of our distributions, a Beta, any other on [0, 1] with a `cdf`, or a mixture.
        bins: a number of equal cells, or their edges from 0 to 1, of shape (…, cells + 1).
        validate_args: whether to check parameters and values; by default as NumPyro is set.

    Raises:
        ValueError: if the base is not a law of single numbers in [0, 1], or the edges are bad.

    >>> from cb_ppl.numpyro import ContinuousBernoulli
    >>> print(f"{Binned(ContinuousBernoulli(logits=-500.0), 256).log_prob(200):.3f}")
    -390.778
    """

    has_enumerate_support = True
    has_rsample = False
    pytree_data_fields = ("base_dist", "_edges")
    pytree_aux_fields = ("count",)
    _event_axes = {"_edges": 1}

    def __init__(self, base: Any, bins: Any, *, validate_args: bool | None = None) -> None:
        shape = self._set_base(base)
        with at_once_if_constant(bins):
            shape = jnp.broadcast_shapes(shape, self._set_bins(bins, validate_args))
        self._construct(shape, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return _Indices(0, self.count - 1)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self._log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        x = self.base_dist.expand(self.batch_shape).sample(key, sample_shape)
        return self._law.index_of(for_the_elbo(x, self, jumping=self))

    def enumerate_support(self, expand: bool = True) -> Array:
        every = self._indices().astype(int)
        return jnp.broadcast_to(every, (self.count, *self.batch_shape)) if expand else every
