"""The tuned kernels as differentiable functions, each with the core's plain twin.

The kernels serve plain float32 tensors only. An autograd Function is easily wrong under transforms
and for subclasses of `Tensor`, so those, like compilers and forward mode, get the plain operations.
So does any derivative but the first in the logit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import core
from ..core import cells, density
from ..core.arrays import floats, is_plain, like, to_numpy
from ..core.cells import Cell
from . import compiled, kernels
from .gradients import plain_gradients

Plain = Callable[..., Tensor]
"""A function of the core."""
Kernel = Callable[..., kernels.Pair]
"""Its tuned twin."""

_TINY = 256
"""Up to so many values, an operation's overhead outweighs its work."""


def serves(*tensors: Tensor) -> bool:
    """Tell whether the tuned kernels can take these tensors."""
    return all(is_plain(x) and x.dtype == torch.float32 for x in tensors)


def _apply(plain: Plain, kernel: Kernel, *tensors: Tensor, summed: bool = False) -> Tensor:
    if serves(*tensors):
        return _Tuned.apply(plain, kernel, summed, *tensors)
    return plain(*tensors).sum() if summed else plain(*tensors)


def is_tiny(*tensors: Tensor) -> bool:
    """Tell whether NumPy would be faster, since it has a third of each operation's overhead."""
    return all(is_plain(x) and x.is_cpu and x.numel() <= _TINY for x in tensors)


def through_numpy(plain: Plain, slope: Plain, *tensors: Tensor, summed: bool = False) -> Tensor:
    """Run an elementwise function of the core in NumPy, given its slope in the first tensor."""

    def kernel(*tensors: Tensor) -> kernels.Pair:
        arrays = list(map(to_numpy, tensors))
        with np.errstate(all="ignore"):
            return like(plain(*arrays), tensors[0]), like(slope(*arrays), tensors[0])

    return _Tuned.apply(plain, kernel, summed, *tensors)


def log_prob(logits: Tensor, x: Tensor, summed: bool = False) -> Tensor:
    """Give the CB's log densities, or their sum, by the fastest path that serves."""
    score = compiled.cb_log_prob(logits, x, scale=1.0 if summed else None)
    if score is not None:
        return score
    if logits.requires_grad and not serves(logits, x) and is_tiny(logits, x):
        return through_numpy(core.log_prob, density.score, logits, x, summed=summed)
    return _apply(core.log_prob, kernels.density, logits, x, summed=summed)


def log_level(logits: Tensor, index: Tensor, count: int, summed: bool = False) -> Tensor:
    """Score levels to the rounding of 1. The core also keeps the digits of a probability near 1."""
    score = compiled.cb_log_level(logits, index.detach(), count, 1.0 if summed else None)
    if score is not None:
        return score

    def plain(logits: Tensor, index: Tensor) -> Tensor:
        return cells.log_prob(logits, Cell.of_index(index, count))

    return _apply(plain, partial(kernels.level, count=count), logits, index.detach(), summed=summed)


def log_cell(logits: Tensor, cell: Cell) -> Tensor:
    """Do `log_level` for any cell."""
    logits, *lengths = floats(logits, *cell)
    if not serves(logits, *lengths):
        return cells.log_prob(logits, Cell(*lengths))
    return _LogCell.apply(logits, *lengths)


def sinh_link(output: Tensor) -> Tensor:
    return _apply(core.sinh_link, kernels.sinh_link, output)


class _Tuned(torch.autograd.Function):
    """An elementwise function whose kernel gives its value and its slope in the first tensor."""

    @staticmethod
    def forward(ctx: Any, plain: Plain, kernel: Kernel, summed: bool, *tensors: Tensor) -> Tensor:
        value, slope = kernels.in_blocks(kernel, *tensors, summed=summed)
        ctx.plain = plain
        if any(ctx.needs_input_grad):
            # The caller may refill its data before the backward pass.
            ctx.save_for_backward(slope, *(x if x.requires_grad else x.clone() for x in tensors))
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        slope, *tensors = ctx.saved_tensors
        needed = ctx.needs_input_grad[3:]  # the first three arguments are no tensors
        if torch.is_grad_enabled() or any(needed[1:]):
            return None, None, None, *plain_gradients(ctx.plain, tensors, needed, grad)
        return None, None, None, grad * slope, *[None] * len(needed[1:])


def _plain_log_cell(logits: Tensor, *lengths: Tensor) -> Tensor:
    return cells.log_prob(logits, Cell(*lengths))


class _LogCell(torch.autograd.Function):
    """Cells may be learned, so their first derivatives are tuned too."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        value, slope = kernels.in_blocks(kernels.cell, *tensors)
        ctx.save_for_backward(slope, *tensors)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        slope, *tensors = ctx.saved_tensors
        needed = ctx.needs_input_grad
        if torch.is_grad_enabled():
            return tuple(plain_gradients(_plain_log_cell, tensors, needed, grad))
        if not any(needed[1:]):
            return grad * slope, None, None, None
        logits, _, width, _ = tensors
        a = logits.abs()
        rising = logits.clamp_min(0)
        distance = kernels.mean_distance((a * width).clamp_min(kernels.LEAST_CELL_RATE))
        for_width = grad * (1 / width.clamp_min(1e-30) - a * distance)  # finite for an empty cell
        # Only the length between the cell and the peak counts, with a slope of −a.
        for_below = grad * (rising - a)
        for_above = -grad * rising
        return grad * slope, for_below, for_width, for_above
