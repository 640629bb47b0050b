"""The tuned log density: the plain one of the core, in a third of the passes over memory.

It serves eager float32 only. An autograd Function is easily wrong under transforms, so those,
like compilers and forward mode, get the plain operations.
"""

from typing import Any

import torch
from torch import Tensor

from .. import core
from ..core.arrays import has_tangent, is_traced
from ..core.density import score


def log_prob(logits: Tensor, x: Tensor) -> Tensor:
    if (
        is_traced(logits)
        or {logits.dtype, x.dtype} != {torch.float32}
        or has_tangent(logits)
        or has_tangent(x)
    ):
        return core.log_prob(logits, x)
    return _LogProb.apply(logits, x, logits.requires_grad and torch.is_grad_enabled())


def _mean_distance(a: Tensor, inverse_expm1: Tensor) -> Tensor:
    """1/a − 1/expm1(a), overwriting both arguments.

    That cancels for small a. But the series 1/2 − a/12 + a³/720 − … encloses the true value
    between successive sums for every a, so clamping to them replaces a slow `where`. The
    relative error peaks at 4e-6, near a = 0.1.
    """
    distance = a.reciprocal().sub_(inverse_expm1)
    lower = torch.add(a.new_full((), 0.5), a, alpha=-1 / 12, out=inverse_expm1)
    upper = torch.add(lower, a.pow_(3), alpha=1 / 720, out=a)
    return distance.clamp_(lower, upper)


class _LogProb(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, x: Tensor, wants_slope: bool) -> Tensor:
        # The bounds change no digit, and keep clear of 0/0, overflow and slow denormals.
        a = logits.abs().clamp_min_(1e-10)
        inverse_expm1 = a.clamp_max(87).expm1_().reciprocal_()
        log_peak = torch.addcmul(a, a, inverse_expm1).log_()
        distance = _mean_distance(a, inverse_expm1) if wants_slope else None

        peak_end = torch.gt(logits, 0, out=a)
        from_peak = x - peak_end
        if from_peak.shape == log_peak.shape:
            value = log_peak.addcmul_(logits, from_peak)
        else:
            value = torch.addcmul(log_peak, logits, from_peak)
        slope = None
        if distance is not None:
            slope = from_peak.addcmul_(peak_end.sub_(0.5), distance, value=2)
        ctx.save_for_backward(logits, x, slope)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        logits, x, slope = ctx.saved_tensors
        for_logits, for_x, _ = ctx.needs_input_grad
        if for_logits and torch.is_grad_enabled():
            # A higher derivative follows, and the saved slope has no graph.
            slope = score(logits, x)
        return grad * slope if for_logits else None, grad * logits if for_x else None, None
