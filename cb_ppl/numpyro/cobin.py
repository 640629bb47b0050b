"""Cobin and micobin for NumPyro."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample
from numpyro.infer.util import initialize_model

from ..core import cobin, cobin_cells
from ..core.arrays import is_traced
from ..core.irwin_hall import MAX_ORDER
from ..core.orders import EVERY_ORDER, Neighbours
from ..jax.library import Noise, at_once_if_constant
from ..methods.callers import is_running
from ..methods.cobin import ContinuousBinomialMethods, MixedContinuousBinomialMethods
from .base import Tilted

_draw_slope = jax.jit(cobin_cells.draw_slope, static_argnames="orders")


def _moving_with(
    passed: Array, x: Array, logits: Array, around: Neighbours, orders: tuple[int, ...]
) -> Array:
    """Give the draws x their derivative in the probability that passes to the next order."""
    return x + _shift(orders, passed, *jax.lax.stop_gradient((x, logits, around)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _shift(orders: tuple[int, ...], passed: Array, x: Array, *_: object) -> Array:
    """Give 0. Its costly slope is then computed only where it is asked for."""
    return jnp.zeros_like(x)


@_shift.defjvp
def _(
    orders: tuple[int, ...],
    primals: tuple[Array, Array, Array, Neighbours],
    tangents: tuple[Array, ...],
) -> tuple[Array, Array]:
    _, x, logits, around = primals
    return jnp.zeros_like(x), tangents[0] * _draw_slope(x, logits, around, orders)


class ContinuousBinomial(ContinuousBinomialMethods, Tilted):
    """Cobin: the mean of `order` independent continuous Bernoulli draws.

    Its variance is the CB's over `order`. From order 2 on, it has no density at exactly 0 and 1.
    From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        order: from 1 to 500. A real one mixes the two whole orders around it, and can be learned.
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
        with at_once_if_constant(order):
            if isinstance(order, Array) and is_running(initialize_model):
                # NumPyro learns the shapes at a random point. Then it differentiates at further
                # ones, and a score of NaN makes it try another.
                if is_traced(order):
                    validate_args = False
                else:
                    order = order.clip(1, MAX_ORDER)
            self._set_order(jnp.asarray(order, self.logits.dtype), order)
            self.order = self._promoted(self.order)
        shape = jnp.broadcast_shapes(self.logits.shape, self.order.shape)
        self._construct(shape, validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        with at_once_if_constant(value):
            value = jnp.asarray(value, self.logits.dtype)
        return self._law.log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        law = replace(self._law, logits=self._for_draws(self.logits, sample_shape))
        x = law.draw(Noise(key))
        orders, (order, logits) = self._law.with_order(self.logits)
        if orders.whole:
            return x
        around = Neighbours.of(order)
        return _moving_with(around.share, x, logits, around, orders.tabulated)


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
    reparametrized_params = list(arg_constraints)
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
        return self._law.log_prob(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        for_order, for_draws = jax.random.split(key)
        order = self._law.orders_at(self._uniform(for_order, sample_shape, self.logits))
        x = Noise(for_draws).mean_of_draws(order, self.logits, self.max_order)
        tabulated = EVERY_ORDER[: self.max_order + 1]
        return _moving_with(self._passed(order), x, self.logits, Neighbours.of(order), tabulated)

    def _passed(self, order: Array) -> Array:
        """A change of the dispersion passes −∂P(K ≤ k) from k to k + 1. The draws at k carry it."""
        k = cobin.orders_like(order, self.max_order)
        probs = self._law.order_probs
        up_to = jnp.where(k <= order[..., None], probs, 0.0).sum(axis=-1)
        own = jnp.where(k == order[..., None], probs, 0.0).sum(axis=-1)
        return -up_to / jax.lax.stop_gradient(own)
