"""How torch runs the laws: its tuned kernels and its random numbers."""

import torch
from torch import Tensor

from .. import core, laws
from ..core.arrays import counting, expm1, is_constant, is_plain
from ..core.logits import reflect
from ..core.quantiles import LEAST_RATE
from ..laws.library import LIBRARIES, Library
from . import fused

_DRAWS_AT_ONCE = 50
"""A trace makes so many draws of each value in a step. Fewer would make it long, and more large."""
_BLOCK = 2**17
"""So many draws stay in a CPU's cache. An accelerator takes 64 times as many at once."""


class Torch(Library):
    """The tuned kernels for tensors."""

    cb_log_prob = staticmethod(fused.log_prob)
    cb_log_cell = staticmethod(fused.log_cell)
    cb_log_level = staticmethod(fused.log_level)
    sinh_link = staticmethod(fused.sinh_link)


TORCH = LIBRARIES["torch"] = Torch()


class Noise(laws.Noise):
    """Random numbers from torch's own generator."""

    def __init__(self) -> None:
        super().__init__(rng=None)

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

    def cb_quantile(self, logits: Tensor, u: Tensor) -> Tensor:
        return super().cb_quantile(logits, u) if is_constant(logits) else core.icdf(logits, u)

    def mean_of_draws(self, order: Tensor, logits: Tensor, largest: int) -> Tensor:
        if is_constant(order) and is_constant(logits):
            return _mean_of_constant_draws(order, logits, largest)
        if is_plain(order) and is_plain(logits):
            return super().mean_of_draws(order, logits, largest)
        # A trace must not keep the orders that it saw, so all draws are made, and some are masked.
        total: Tensor | int = 0
        for numbers in counting(largest, order).split(_DRAWS_AT_ONCE):
            counted = numbers.reshape(-1, *[1] * order.ndim) < order
            draws = laws.CB(logits.expand(counted.shape)).draw(self)
            total = total + draws.where(counted, 0.0).sum(dim=0)
        return total / order


def _mean_of_constant_draws(order: Tensor, logits: Tensor, largest: int) -> Tensor:
    """Draw cobins with no gradient, at one uniform number and one logarithm for each CB draw.

    With a = |η|, a CB draw lies −log(1 + u·(e^−a − 1)) / a from its peak, as in `quantiles.draw`.
    An order is a sum of powers of 2, so each of its bits asks for one rectangle of such draws.
    """
    order, logits = torch.broadcast_tensors(order, logits)
    positive, a = reflect(logits)
    a = a + LEAST_RATE
    falls = expm1(-a).flatten()
    counts = order.flatten().long()
    totals = torch.zeros_like(falls)
    block = _BLOCK if logits.is_cpu else 64 * _BLOCK
    for bit in range(largest.bit_length()):
        draws = 2**bit
        having = (counts & draws).nonzero()[:, 0]
        for places in having.split(block // draws):
            u = torch.rand(draws, len(places), dtype=a.dtype, device=a.device)
            logs = u.mul_(falls[places]).log1p_()
            totals.index_add_(0, places, logs.sum(dim=0))
    distance = (-totals.reshape(order.shape) / order / a).clamp_max(1)
    distance = distance.where(order <= largest, torch.nan)  # its highest bits may not be drawn
    return torch.where(positive, 1 - distance, distance)
