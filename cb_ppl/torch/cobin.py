"""Cobin and micobin as torch distributions."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions import constraints

from ..core import cobin, micobin
from ..core.arrays import is_constant, with_batch
from ._noise import TorchNoise
from .base import validates
from .cb import ContinuousBernoulli, LogitDistribution


class ContinuousBinomial(LogitDistribution):
    """Cobin: the mean of `order` independent continuous Bernoulli draws.

    Its variance is the CB's over `order`. From order 2 on, it has no density at exactly 0 and 1.
    From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        order: from 1 to 500. A real one mixes the two integer orders around it, and can be learned.
        probs, logits: as for `ContinuousBernoulli`.

    >>> ContinuousBinomial.from_mean(0.5, order=4).variance
    tensor(0.0208)
    """

    arg_constraints = {
        "order": constraints.interval(1, cobin.MAX_ORDER),
        **ContinuousBernoulli.arg_constraints,
    }
    has_rsample = True
    _unexpanded = ("order",)

    def __init__(
        self,
        order: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        parameter, self.order = self._set_parameter(probs, logits, validate_args, order)
        self._integers = cobin.check_order(self.order, order)
        shape = torch.broadcast_shapes(parameter.shape, self.order.shape)
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> cobin.Cobin:
        return cobin.Cobin(self.logits, self.order, self._integers)

    def entropy(self) -> Tensor:
        return with_batch(self.core.entropy(), self.batch_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(torch.Size(sample_shape))
        x = replace(self.core, logits=self.logits.expand(shape)).draw(TorchNoise())
        orders, (order, logits) = self.core.with_order(self.logits)
        if orders.are_integers or is_constant(order) or not torch.is_grad_enabled():
            return x
        around = cobin.Neighbours.of(order.detach())
        gradient = cobin.order_gradient(x.detach(), logits.detach(), around, orders.tabulated)
        return x + gradient * (order - order.detach())  # adds 0, with a derivative in the order


class MixedContinuousBinomial(LogitDistribution):
    """Micobin: cobin with an order drawn for each value, with P(k) ∝ k·(1 − ψ)ᵏ⁻¹.

    It has a positive density at 0 and 1, and its variance is ψ times the CB's while
    `truncated_mass` is small. From Lee, Dahl, Ovaskainen and Dunson (arXiv:2504.15269).

    Args:
        dispersion: ψ in (0, 1].
        probs, logits: as for `ContinuousBernoulli`.
        max_order: where the distribution of k is cut and renormalised; at most 500.

    >>> MixedContinuousBinomial(0.5, logits=0.0).log_prob(0.0)  # log P(k = 1)
    tensor(-1.3863)
    """

    arg_constraints = {
        "dispersion": constraints.unit_interval,
        **ContinuousBernoulli.arg_constraints,
    }
    _unexpanded = ("dispersion",)

    def __init__(
        self,
        dispersion: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        max_order: int = micobin.DEFAULT_MAX_ORDER,
        validate_args: bool | None = None,
    ) -> None:
        parameter, self.dispersion = self._set_parameter(probs, logits, validate_args, dispersion)
        micobin.check_parameters(self.dispersion, max_order, validates(validate_args))
        self.max_order = int(max_order)
        shape = torch.broadcast_shapes(parameter.shape, self.dispersion.shape)
        super().__init__(shape, validate_args=validate_args)

    @property
    def core(self) -> micobin.Micobin:
        return micobin.Micobin(self.logits, self.dispersion, self.max_order)

    @property
    def truncated_mass(self) -> Tensor:
        """The probability of the orders above `max_order`, which is spread over the rest."""
        return with_batch(self.core.truncated_mass, self.batch_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logits = self.logits.detach().expand(self._extended_shape(torch.Size(sample_shape)))
        return replace(self.core, logits=logits).draw(TorchNoise())
