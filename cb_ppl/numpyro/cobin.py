"""Cobin and micobin for NumPyro."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from .. import core
from ..core import cobin
from ..methods.cobin import ContinuousBinomialMethods, MixedContinuousBinomialMethods
from .base import Tilted, at_once_if_constant


@partial(jax.jit, static_argnames="largest")
def _mean_of_draws(key: Array, order: Array, logits: Array, largest: int) -> Array:
    def add(k: Array, total: Array) -> Array:
        u = jax.random.uniform(jax.random.fold_in(key, k), order.shape, logits.dtype)
        return total + jnp.where(order > k, core.icdf(logits, u), 0)

    total = jax.lax.fori_loop(0, largest, add, jnp.zeros(order.shape, logits.dtype))
    return jnp.where(order <= largest, total / order, jnp.nan)


class ContinuousBinomial(ContinuousBinomialMethods, Tilted):
    """Cobin: the mean of `order` independent continuous Bernoulli draws.

    Its variance is the CB's over `order`. From order 2 on, it has no density at exactly 0 and 1.
    From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        order: a whole number from 1 to 500.
        probs, logits: as for `ContinuousBernoulli`.

    >>> print(f"{ContinuousBinomial.from_mean(0.5, order=4).variance:.4f}")
    0.0208
    """

    arg_constraints = {"order": constraints.positive_integer, "logits": constraints.real}
    reparametrized_params = ["logits"]
    pytree_aux_fields = ("_orders",)
    has_rsample = True  # the order is discrete, so draws carry every gradient there is

    def __init__(
        self,
        order: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args, order)
        with at_once_if_constant(order):
            self._set_order(jnp.asarray(order, self.logits.dtype))
            self.order = self._promoted(self.order)
        shape = jnp.broadcast_shapes(self.logits.shape, self.order.shape)
        self._construct(shape, validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        with at_once_if_constant((value, self.order)):
            log_base = self._log_base(jnp.asarray(value, self.logits.dtype))
        return log_base + self._log_tilt(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        order = jnp.broadcast_to(self.order, self.shape(tuple(sample_shape)))
        return _mean_of_draws(key, order, self.logits, max(self._orders))


class MixedContinuousBinomial(MixedContinuousBinomialMethods, Tilted):
    """Micobin: cobin with an order drawn for each value, with P(k) ∝ k·(1 − ψ)ᵏ⁻¹.

    It has a positive density at 0 and 1, and its variance is ψ times the CB's while
    `truncated_mass` is small. From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        dispersion: ψ in (0, 1].
        probs, logits: as for `ContinuousBernoulli`.
        max_order: where the law of k is cut and renormalised; at most 500.

    >>> print(f"{MixedContinuousBinomial(0.5, logits=0.0).log_prob(0.0):.4f}")  # log P(k = 1)
    -1.3863
    """

    arg_constraints = {"dispersion": constraints.unit_interval, "logits": constraints.real}
    pytree_aux_fields = ("max_order",)

    def __init__(
        self,
        dispersion: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        max_order: int = cobin.DEFAULT_MAX_ORDER,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args, dispersion)
        with at_once_if_constant(dispersion):
            self._set_mixing(jnp.asarray(dispersion, self.logits.dtype), max_order, validate_args)
            self.dispersion = self._promoted(self.dispersion)
        shape = jnp.broadcast_shapes(self.logits.shape, self.dispersion.shape)
        self._construct(shape, validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        with at_once_if_constant(value):
            series = cobin.micobin_series(jnp.asarray(value, self.logits.dtype), self.max_order)
        return self._log_prob(value, series)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        for_order, for_draws = jax.random.split(key)
        order = self._orders_at(self._uniform(for_order, sample_shape, self.logits))
        return _mean_of_draws(for_draws, order, self.logits, self.max_order)
