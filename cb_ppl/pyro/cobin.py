"""Cobin and micobin for Pyro."""

from collections.abc import Sequence
from typing import Any

import torch
from pyro.distributions import constraints
from torch import Tensor

from ..core import cobin, cobin_cells
from ..core.arrays import counting, is_constant, is_plain
from ..core.irwin_hall import MAX_ORDER
from ..core.orders import Neighbours
from ..methods.cobin import ContinuousBinomialMethods, MixedContinuousBinomialMethods
from .base import Tilted
from .continuous_bernoulli import ContinuousBernoulli

_DRAWS_AT_ONCE = 50
"""For each value, in a trace: a long loop would make it long, and one step would make it large."""


def _single(logits: Tensor) -> Tensor:
    single = ContinuousBernoulli(logits=logits, validate_args=False)
    return single.sample() if is_constant(logits) else single.rsample()


def _mean_of_draws(order: Tensor, logits: Tensor, largest: int) -> Tensor:
    """For whole orders up to `largest`, which have the shape of the result."""
    if is_plain(order) and is_plain(logits):
        return cobin.mean_of_draws(order, logits, _single)
    # A trace must not keep the orders that it saw, so all draws are made, and some are masked.
    total: Any = 0
    for numbers in counting(largest, order).split(_DRAWS_AT_ONCE):
        counted = numbers.reshape(-1, *[1] * order.ndim) < order
        total = total + _single(logits.expand(counted.shape)).where(counted, 0.0).sum(dim=0)
    return total / order


class ContinuousBinomial(ContinuousBinomialMethods, Tilted):
    """Cobin: the mean of `order` independent continuous Bernoulli draws.

    Its variance is the CB's over `order`. From order 2 on, it has no density at exactly 0 and 1.
    From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        order: from 1 to 500. A real one mixes the two whole orders around it, and can be learned.
        probs, logits: as for `ContinuousBernoulli`.

    >>> ContinuousBinomial.from_mean(0.5, order=4).variance
    tensor(0.0208)
    """

    arg_constraints = {
        "order": constraints.interval(1, MAX_ORDER),
        **ContinuousBernoulli.arg_constraints,
    }
    has_rsample = True

    def __init__(
        self,
        order: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = self._given(probs, logits, validate_args, order)
        value, real_order = self._arrays(value, order)
        setattr(self, name, value)
        self._set_order(real_order, order)
        self._construct(torch.broadcast_shapes(value.shape, real_order.shape), validate_args)

    def log_prob(self, value: Any) -> Tensor:
        return self._log_prob(self._in_unit(value, self.logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        orders, (order, logits) = self._order_like(self.logits)
        largest = max(orders.tabulated)
        if orders.whole:
            shape = self._extended_shape(torch.Size(sample_shape))
            return _mean_of_draws(order.expand(shape), logits, largest)
        around = Neighbours.of(order.detach())
        x = _mean_of_draws(around.drawn(self._uniform(sample_shape, logits)), logits, largest)
        if is_constant(order) or not torch.is_grad_enabled():
            return x
        slope = cobin_cells.draw_slope(x.detach(), logits.detach(), around, orders.tabulated)
        return x + slope * (order - order.detach())


class MixedContinuousBinomial(MixedContinuousBinomialMethods, Tilted):
    """Micobin: cobin with an order drawn for each value, with P(k) ∝ k·(1 − ψ)ᵏ⁻¹.

    It has a positive density at 0 and 1, and its variance is ψ times the CB's while
    `truncated_mass` is small. From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        dispersion: ψ in (0, 1].
        probs, logits: as for `ContinuousBernoulli`.
        max_order: where the law of k is cut and renormalised; at most 500.

    >>> MixedContinuousBinomial(0.5, logits=0.0).log_prob(0.0)  # log P(k = 1)
    tensor(-1.3863)
    """

    arg_constraints = {
        "dispersion": constraints.unit_interval,
        **ContinuousBernoulli.arg_constraints,
    }

    def __init__(
        self,
        dispersion: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        max_order: int = cobin.DEFAULT_MAX_ORDER,
        validate_args: bool | None = None,
    ) -> None:
        name, value = self._given(probs, logits, validate_args, dispersion)
        value, dispersion = self._arrays(value, dispersion)
        setattr(self, name, value)
        self._set_mixing(dispersion, max_order, validate_args)
        self._construct(torch.broadcast_shapes(value.shape, dispersion.shape), validate_args)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"max_order": self.max_order}

    def log_prob(self, value: Any) -> Tensor:
        value = self._in_unit(value, self.logits)
        return self._log_prob(value, cobin.micobin_series(value, self.max_order))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        self._check_score_is_used()
        levels = self._order_log_probs.detach().exp().cumsum(dim=-1)[..., :-1]
        u = self._uniform(sample_shape, self.logits)
        if self.dispersion.numel() == 1:  # the usual case needs no array of values × orders
            order = 1 + torch.bucketize(u, levels.reshape(-1), right=True).to(u.dtype)
        else:
            order = self._orders_at(u)
        return _mean_of_draws(order, self.logits.detach(), self.max_order)
