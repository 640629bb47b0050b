"""Random numbers from torch's own generator."""

import torch
from torch import Tensor

from ..core import cb
from ..core.arrays import arange_like, is_constant, is_plain
from ..core.base import Noise
from ..core.cobin import mean_of_draws
from ..core.numerics import expm1, reflect

_DRAWS_AT_ONCE = 50
"""The draws of each value in one step of a trace. Fewer would make it long, and more large."""
_BLOCK = 2**17
"""This many draws stay in a CPU's cache. An accelerator takes 64 times as many at once."""


class TorchNoise(Noise):
    def uniform(self, purpose: int, like: Tensor, places: Tensor | None = None) -> Tensor:
        shape = like.shape if places is None else places.shape
        return torch.rand(shape, dtype=like.dtype, device=like.device)

    def beta(self, a: Tensor, b: Tensor) -> Tensor:
        """Draw by the logit. torch's own gives 1/2 for tiny shapes, whose gamma draws underflow."""
        return torch.sigmoid(self._log_gamma_draws(a) - self._log_gamma_draws(b))

    def _log_gamma_draws(self, shape: Tensor) -> Tensor:
        """A gamma draw is one of the next shape, times a uniform number to the power 1/shape."""
        larger = torch.distributions.Gamma(shape + 1, torch.ones_like(shape), validate_args=False)
        return larger.rsample().log() + torch.log1p(-torch.rand_like(shape)) / shape

    def cobin(self, order: Tensor, logits: Tensor, max_order: int) -> Tensor:
        if is_constant(order) and is_constant(logits):
            return _mean_of_constant_draws(order, logits, max_order)
        if is_plain(order) and is_plain(logits):
            return mean_of_draws(self, order, logits)
        # A trace must not keep the orders that it saw, so all draws are made, and some are masked.
        total: Tensor | int = 0
        for numbers in arange_like(max_order, order).split(_DRAWS_AT_ONCE):
            counted = numbers.reshape(-1, *[1] * order.ndim) < order
            draws = cb.CB(logits.expand(counted.shape)).draw(self)
            total = total + draws.where(counted, 0.0).sum(dim=0)
        return total / order


def _mean_of_constant_draws(order: Tensor, logits: Tensor, max_order: int) -> Tensor:
    """Draw cobins with no gradient, at one uniform number and one logarithm for each CB draw.

    With a = |η|, a CB draw lies −log(1 + u·(e^−a − 1)) / a from its peak, as in `cb.rough_icdf`.
    An order is a sum of powers of 2, so each of its bits asks for one rectangle of such draws.
    """
    order, logits = torch.broadcast_tensors(order, logits)
    positive, a = reflect(logits)
    a = a + cb.MIN_RATE
    falls = expm1(-a).flatten()
    counts = order.flatten().long()
    totals = torch.zeros_like(falls)
    block = _BLOCK if logits.is_cpu else 64 * _BLOCK
    for bit in range(max_order.bit_length()):
        draws = 2**bit
        having = (counts & draws).nonzero()[:, 0]
        for places in having.split(block // draws):
            u = torch.rand(draws, len(places), dtype=a.dtype, device=a.device)
            logs = u.mul_(falls[places]).log1p_()
            totals.index_add_(0, places, logs.sum(dim=0))
    distance = (-totals.reshape(order.shape) / order / a).clamp_max(1)
    distance = distance.where(order <= max_order, torch.nan)  # its highest bits may not be drawn
    return torch.where(positive, 1 - distance, distance)
