"""Cobin and micobin for torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import constraints

from ..core import cobin, cobin_cells
from ..core.arrays import is_constant
from ..core.irwin_hall import MAX_ORDER
from ..core.orders import Neighbours
from ..methods.cobin import ContinuousBinomialMethods, MixedContinuousBinomialMethods
from .base import Tilted
from .continuous_bernoulli import ContinuousBernoulli
from .library import Noise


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
        return self._law.log_prob(self._in_unit(value, self.logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        law = replace(self._law, logits=self._for_draws(self.logits, sample_shape))
        x = law.draw(Noise())
        orders, (order, logits) = self._law.with_order(self.logits)
        if orders.whole or is_constant(order) or not torch.is_grad_enabled():
            return x
        around = Neighbours.of(order.detach())
        slope = cobin_cells.draw_slope(x.detach(), logits.detach(), around, orders.tabulated)
        return x + slope * (order - order.detach())  # adds 0, with a derivative in the order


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
        return self._law.log_prob(self._in_unit(value, self.logits))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        self._check_score_is_used()
        logits = self._for_draws(self.logits.detach(), sample_shape)
        return replace(self._law, logits=logits).draw(Noise())
