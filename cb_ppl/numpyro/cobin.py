"""Cobin and micobin for NumPyro."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import promote_shapes, validate_sample
from numpyro.infer.util import initialize_model

from ..core import cobin, micobin
from ..core.arrays import fold_jax_constants, is_traced, jit_call, with_batch
from ..core.callers import is_running
from ..core.cobin import EVERY_ORDER, MAX_ORDER, Neighbours
from ..jax._noise import JaxNoise
from .base import validates
from .cb import LogitDistribution


class ContinuousBinomial(LogitDistribution):
    """Cobin: the mean of `order` independent continuous Bernoulli draws.

    Its variance is the CB's over `order`. From order 2 on, it has no density at exactly 0 and 1.
    From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        order: from 1 to 500. A real one mixes the two integer orders around it, and can be learned.
        probs, logits: as for `ContinuousBernoulli`.

    >>> print(f"{ContinuousBinomial.from_mean(0.5, order=4).variance:.4f}")
    0.0208
    """

    arg_constraints = {"order": constraints.interval(1, MAX_ORDER), "logits": constraints.real}
    reparametrized_params = list(arg_constraints)
    has_rsample = True
    pytree_aux_fields = ("_integers",)

    def __init__(
        self,
        order: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args, order)
        with fold_jax_constants(order):
            if isinstance(order, Array) and is_running(initialize_model):
                # NumPyro learns the shapes at a random point. Then it differentiates at further
                # ones, and a log density of NaN makes it try another.
                if is_traced(order):
                    validate_args = False
                else:
                    order = order.clip(1, MAX_ORDER)
            real_order = jnp.asarray(order, self.logits.dtype)
            self._integers = cobin.check_order(real_order, order)
            # `scan` stacks each parameter along a new first axis, so all need as many axes.
            self.logits, self.order = promote_shapes(self.logits, real_order)
        shape = jnp.broadcast_shapes(self.logits.shape, self.order.shape)
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> cobin.Cobin:
        return cobin.Cobin(self.logits, self.order, self._integers)

    def entropy(self) -> Array:
        return with_batch(self.core.entropy(), self.batch_shape)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        with fold_jax_constants(value):
            value = jnp.asarray(value, self.logits.dtype)
        return self.core.log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        each = jnp.broadcast_to(self.logits, self.shape(tuple(sample_shape)))
        x = replace(self.core, logits=each).draw(JaxNoise(key))
        orders, (order, logits) = self.core.with_order(self.logits)
        if orders.are_integers:
            return x
        around = Neighbours.of(order)
        return _moving_with(around.weight, x, logits, around, orders.tabulated)


class MixedContinuousBinomial(LogitDistribution):
    """Micobin: cobin with an order drawn for each value, with P(k) ∝ k·(1 − ψ)ᵏ⁻¹.

    It has a positive density at 0 and 1, and its variance is ψ times the CB's while
    `truncated_mass` is small. From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        dispersion: ψ in (0, 1].
        probs, logits: as for `ContinuousBernoulli`.
        max_order: where the distribution of k is cut and renormalised; at most 500.

    >>> print(f"{MixedContinuousBinomial(0.5, logits=0.0).log_prob(0.0):.4f}")  # log P(k = 1)
    -1.3863
    """

    arg_constraints = {"dispersion": constraints.unit_interval, "logits": constraints.real}
    reparametrized_params = list(arg_constraints)
    pytree_aux_fields = ("max_order",)

    def __init__(
        self,
        dispersion: ArrayLike,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        max_order: int = micobin.DEFAULT_MAX_ORDER,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self._set_logits(probs, logits, validate_args, dispersion)
        with fold_jax_constants(dispersion):
            dispersion = jnp.asarray(dispersion, self.logits.dtype)
            micobin.check_parameters(dispersion, max_order, validates(validate_args))
            self.logits, self.dispersion = promote_shapes(self.logits, dispersion)  # for `scan`
        self.max_order = int(max_order)
        shape = jnp.broadcast_shapes(self.logits.shape, self.dispersion.shape)
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> micobin.Micobin:
        return micobin.Micobin(self.logits, self.dispersion, self.max_order)

    @property
    def truncated_mass(self) -> Array:
        """The probability of the orders above `max_order`, which is spread over the rest."""
        return with_batch(self.core.truncated_mass, self.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        for_order, for_draws = jax.random.split(key)
        order = self.core.orders_at(self._uniform(for_order, sample_shape, self.logits))
        x = JaxNoise(for_draws).cobin(order, self.logits, self.max_order)
        tabulated = EVERY_ORDER[: self.max_order + 1]
        return _moving_with(self._passed(order), x, self.logits, Neighbours.of(order), tabulated)

    def _passed(self, order: Array) -> Array:
        """A change of the dispersion passes −∂P(K ≤ k) from k to k + 1. The draws at k carry it."""
        k = micobin.orders_like(order, self.max_order)
        probs = self.core.order_probs
        up_to = jnp.where(k <= order[..., None], probs, 0.0).sum(axis=-1)
        own = jnp.where(k == order[..., None], probs, 0.0).sum(axis=-1)
        return -up_to / jax.lax.stop_gradient(own)


def _moving_with(
    passed: Array, x: Array, logits: Array, around: Neighbours, orders: tuple[int, ...]
) -> Array:
    """Return the draws x, with their gradient in the probability that passes to the next order."""
    return x + _shift(orders, passed, *jax.lax.stop_gradient((x, logits, around)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _shift(orders: tuple[int, ...], passed: Array, x: Array, *_: object) -> Array:
    """Return 0. Its costly derivative is then computed only where it is asked for."""
    return jnp.zeros_like(x)


@_shift.defjvp
def _(
    orders: tuple[int, ...],
    primals: tuple[Array, Array, Array, Neighbours],
    tangents: tuple[Array, ...],
) -> tuple[Array, Array]:
    _, x, logits, around = primals
    gradient = jit_call(cobin.order_gradient, x, logits, around, orders=orders)
    return jnp.zeros_like(x), tangents[0] * gradient
