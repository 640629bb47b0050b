"""A C-Beta's density and draw in NumPy, where torch would be slow in hundreds of small steps."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core import cbeta, cbeta_constants, cbeta_quantiles
from ..core.arrays import like, to_numpy
from .fused import through_numpy
from .gradients import plain_gradients


def log_prob(logits: Tensor, density: cbeta.Density) -> Tensor:
    """Give the log density of a few logits, with its slope, under a constant density."""
    return through_numpy(
        lambda x, *fields: cbeta.Density(*fields).log_prob(x),
        lambda x, *fields: cbeta.Density(*fields).slope(x),
        logits,
        *density,
    )


class Quantile(torch.autograd.Function):
    """The logit's quantile at a constant u inside (0, 1), for parameters of one shape."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, *parameters: Tensor) -> Tensor:
        stacked = np.array(list(map(to_numpy, parameters)), float)
        found = cbeta_constants.quantile_and_slopes(stacked, to_numpy(u).astype(float))
        logits, slopes = (like(x, u) for x in found)
        ctx.save_for_backward(u, slopes, *parameters)
        return logits

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        u, slopes, *parameters = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, *(slope.sum_to_size(parameters[0].shape) for slope in grad * slopes)

        def plain(*parameters: Tensor) -> Tensor:
            return cbeta_quantiles.icdf(cbeta.tabulate(*parameters), u)

        return None, *plain_gradients(plain, parameters, ctx.needs_input_grad[1:], grad)
