"""NumPyro distributions around another."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import biject_to, constraints
from numpyro.distributions.batch_util import promote_batch_shape
from numpyro.distributions.util import validate_sample

from ..core import wrappers
from ..core.arrays import Shape, arange_like, floats_like, fold_jax_constants, with_batch
from ..core.external import checked_base, to_core
from .base import Distribution, arrays, for_the_elbo, validates

ParameterFree: Any = getattr(constraints, "ParameterFreeConstraint", object)
"""In later releases, `MixtureSameFamily` takes only supports that say that they are constant."""


class _Indices(constraints.integer_interval, ParameterFree):
    """The integers up to a constant."""


class WithMasses(constraints.interval, ParameterFree):
    """[0, 1], for a distribution that no smooth map from the real line can follow."""


@biject_to.register(WithMasses)
def refuse_latent(_: object) -> None:
    raise ValueError(wrappers.LATENT_MASS)


class Wrapper(Distribution):
    """It gives all its arrays as many batch axes, since `scan` stacks each along a new first."""

    arg_constraints: dict[str, Any] = {}
    base_dist: Any
    _event_dims: dict[str, int]
    """Its own parameters, and how many axes each has beside the batch's."""

    def __init__(self, batch_shape: Shape, *, validate_args: bool | None) -> None:
        def padded(x: Array, missing: int) -> Array:
            with fold_jax_constants(x):
                return jnp.asarray(x)[(None,) * missing]

        missing = len(batch_shape) - len(self.base_dist.batch_shape)
        if missing:
            self.base_dist = promote_batch_shape(
                jax.tree.map(lambda x: padded(x, missing), self.base_dist)
            )
        for name, axes in self._event_dims.items():
            value = getattr(self, name)
            if value is not None:
                setattr(self, name, padded(value, len(batch_shape) + axes - value.ndim))
        super().__init__(batch_shape, validate_args=validate_args)

    @property
    def _zero(self) -> Array:
        """A constant of the base's float type."""
        with fold_jax_constants():
            return jnp.zeros((), jnp.result_type(float, *jax.tree.leaves(self.base_dist)))

    def icdf(self, value: ArrayLike) -> Array:
        """Find the least value whose `cdf` reaches this probability."""
        u = self._in_unit(value, self._zero, "The probability")
        return with_batch(self.core.icdf(u), self.batch_shape)


@promote_batch_shape.register
def _(d: Wrapper) -> Wrapper:
    """Add the batch axes that `scan` has stacked on a wrapper's base."""
    new = copy.copy(d)
    new.base_dist = promote_batch_shape(d.base_dist)
    new._batch_shape = jnp.broadcast_shapes(d.batch_shape, new.base_dist.batch_shape)
    return new


class Binned(Wrapper):
    """The index of the bin that a value in [0, 1] falls in, with that bin's exact probability.

    Use it for 8-bit pixels, ratings and rounded percentages. Its moments, `cdf` and `icdf` are
    those of the index.

    Args:
        base: one of our distributions, a Beta, any other on [0, 1] with a `cdf`, or a mixture.
        bins: a number of equal bins, or their edges from 0 to 1, of shape (…, bins + 1).
        validate_args: whether to check parameters and values; by default as NumPyro is set.

    Raises:
        ValueError: if the base is not a distribution of numbers in [0, 1], or the edges are bad.

    >>> from cb_ppl.numpyro import ContinuousBernoulli
    >>> print(f"{Binned(ContinuousBernoulli(logits=-500.0), 256).log_prob(200):.3f}")
    -390.778
    """

    has_enumerate_support = True
    has_rsample = False
    infer_shapes = staticmethod(wrappers.binned_shapes)
    pytree_data_fields = ("base_dist", "_edges")
    pytree_aux_fields = ("count",)
    _event_dims = {"_edges": 1}

    def __init__(self, base: Any, bins: Any, *, validate_args: bool | None = None) -> None:
        self.base_dist = checked_base(base, "Binned")
        with fold_jax_constants(bins):
            if wrappers.is_count(bins):
                self.count, self._edges = wrappers.checked_count(bins), None
            else:
                _, edges = arrays(self._zero, bins)
                self._edges = wrappers.checked_edges(edges, bins, validates(validate_args))
                self.count = edges.shape[-1] - 1
        shape, _ = self.infer_shapes(base.batch_shape, getattr(self._edges, "shape", ()))
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> wrappers.Binned:
        return wrappers.Binned(to_core(self.base_dist, self._zero), self.count, self._edges)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return _Indices(0, self.count - 1)

    @property
    def edges(self) -> Array:
        """The bins' edges, from 0 to 1 along the last axis."""
        if self._edges is None:
            return arange_like(self.count + 1, self._zero) / self.count
        return self._edges

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return with_batch(self.core.log_prob(value), self.batch_shape)

    def cdf(self, value: ArrayLike) -> Array:
        """Compute P(index ≤ value), for any number. It is 0 at −1."""
        with fold_jax_constants(value):
            index = floats_like(value, self._zero)
        return with_batch(self.core.cdf(index), self.batch_shape)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        x = self.base_dist.expand(self.batch_shape).sample(key, sample_shape)
        return self.core.index_of(for_the_elbo(x, self, jumping=self))

    def enumerate_support(self, expand: bool = True) -> Array:
        every = jnp.arange(self.count).reshape(-1, *[1] * len(self.batch_shape))
        return jnp.broadcast_to(every, (self.count, *self.batch_shape)) if expand else every


class ZeroOneInflated(Wrapper):
    """Point masses at exactly 0 and 1, beside any distribution on [0, 1].

    `log_prob` is a log probability where there is a mass, and a log density elsewhere. It is for
    observed values: NUTS and automatic guides cannot reach a mass, and refuse a latent one.

    Args:
        base: the distribution of the values inside, such as a CB, a cobin or a Beta.
        zero_logits, one_logits: the log odds of that value against the base. None is no mass.
        validate_args: whether to check parameters and values; by default as NumPyro is set.

    Raises:
        ValueError: if the base is not a distribution of numbers in [0, 1].

    >>> from numpyro.distributions import Beta
    >>> d = ZeroOneInflated(Beta(2.0, 2.0), zero_logits=0.0)
    >>> print(jnp.exp(d.log_prob(jnp.array([0.0, 0.5]))).round(2))
    [0.5  0.75]
    """

    has_rsample = False
    infer_shapes = staticmethod(wrappers.inflated_shapes)
    pytree_data_fields = ("base_dist", "zero_logits", "one_logits")
    _event_dims = {"zero_logits": 0, "one_logits": 0}
    zero_logits: Array | None
    one_logits: Array | None

    def __init__(
        self,
        base: Any,
        zero_logits: ArrayLike | None = None,
        one_logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.base_dist = checked_base(base, "ZeroOneInflated")
        shapes = []
        for name, odds in {"zero_logits": zero_logits, "one_logits": one_logits}.items():
            if odds is not None:
                _, odds = arrays(self._zero, odds)
                shapes.append(odds.shape)
                if validates(validate_args):
                    wrappers.check_odds(odds, name)
            setattr(self, name, odds)
        shape, _ = self.infer_shapes(base.batch_shape, *shapes)
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> wrappers.Inflated:
        inflation = wrappers.Inflation.of_odds(self.zero_logits, self.one_logits)
        return wrappers.Inflated(to_core(self.base_dist, self._zero), inflation)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        has_masses = self.zero_logits is not None or self.one_logits is not None
        return WithMasses(0.0, 1.0) if has_masses else constraints.unit_interval

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return with_batch(self.core.log_prob(value), self.batch_shape)

    def cdf(self, value: ArrayLike) -> Array:
        """Compute P(X ≤ value). At 0 it is the mass there."""
        return with_batch(self.core.cdf(self._in_unit(value, self._zero)), self.batch_shape)

    def log_interval(self, low: ArrayLike, high: ArrayLike) -> Array:
        """Compute log P(low ≤ X ≤ high), with any mass at a boundary that it reaches."""
        log_prob = self.core.log_interval(*self._interval(low, high, self._zero))
        return with_batch(log_prob, self.batch_shape)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        for_base, for_masses = jax.random.split(key)
        x = self.base_dist.expand(self.batch_shape).sample(for_base, sample_shape)
        x = self.core.inflate(x, self._uniform(for_masses, sample_shape, x))
        return for_the_elbo(x, self, jumping=(self.zero_logits, self.one_logits))


class Rescaled(Wrapper):
    """What `ContinuousBernoulli.rescaled` returns.

    NumPyro's own affine transform knows no moments, and may round past a bound.
    """

    has_rsample = True
    pytree_data_fields = ("base_dist", "low", "high")
    _event_dims = {"low": 0, "high": 0}

    def __init__(self, base: Any, low: ArrayLike, high: ArrayLike) -> None:
        self.base_dist = base
        _, self.low, self.high = arrays(base.logits, low, high)
        if base._validate_args:
            wrappers.check_bounds(self.low, self.high)
        shape = jnp.broadcast_shapes(base.batch_shape, self.low.shape, self.high.shape)
        super().__init__(shape, validate_args=base._validate_args)

    @property
    def core(self) -> wrappers.Rescaled:
        return wrappers.Rescaled(self.base_dist.core, self.low, self.high)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    def log_prob(self, value: ArrayLike) -> Array:
        return self.base_dist.log_prob(self.core.to_unit(value)) - self.core.log_width

    def cdf(self, value: ArrayLike) -> Array:
        return self.base_dist.cdf(self.core.to_unit(value))

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        x = self.base_dist.expand(self.batch_shape).sample(key, sample_shape)
        return self.core.from_unit(x)

    @property
    def mode(self) -> Array:
        return self.core.from_unit(self.base_dist.mode)

    def entropy(self) -> Array:
        return self.base_dist.entropy() + self.core.log_width
