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


def serves(*tensors: Tensor) -> bool:
    return all(is_plain(x) and x.dtype == torch.float32 for x in tensors)


def _apply(plain: Callable, kernel: Callable, *tensors: Tensor, summed: bool = False) -> Tensor:
    if serves(*tensors):
        return _Tuned.apply(plain, kernel, summed, *tensors)
    return plain(*tensors).sum() if summed else plain(*tensors)


def is_tiny(*tensors: Tensor) -> bool:
    """Whether each operation's overhead, which NumPy has a third of, outweighs its work."""
    return all(is_plain(x) and x.is_cpu and x.numel() <= 256 for x in tensors)


def through_numpy(
    plain: Callable, slope: Callable, *tensors: Tensor, summed: bool = False
) -> Tensor:
    """An elementwise function of the core, given its slope in the first tensor."""

    def kernel(*tensors: Tensor) -> list[Tensor]:
        arrays = list(map(to_numpy, tensors))
        with np.errstate(all="ignore"):
            return [like(function(*arrays), tensors[0]) for function in (plain, slope)]

    return _Tuned.apply(plain, kernel, summed, *tensors)


def log_prob(logits: Tensor, x: Tensor, summed: bool = False) -> Tensor:
    if (score := compiled.cb_log_prob(logits, x, scale=1.0 if summed else None)) is not None:
        return score
    if logits.requires_grad and not serves(logits, x) and is_tiny(logits, x):
        return through_numpy(core.log_prob, density.score, logits, x, summed=summed)
    return _apply(core.log_prob, kernels.density, logits, x, summed=summed)


def log_level(logits: Tensor, index: Tensor, count: int, summed: bool = False) -> Tensor:
    """To the rounding of 1, where the core also keeps the digits of a probability near 1."""
    score = compiled.cb_log_level(logits, index.detach(), count, 1.0 if summed else None)
    if score is not None:
        return score

    def plain(logits: Tensor, index: Tensor) -> Tensor:
        return cells.log_prob(logits, Cell.of_index(index, count))

    return _apply(plain, partial(kernels.level, count=count), logits, index.detach(), summed=summed)


def log_cell(logits: Tensor, cell: Cell) -> Tensor:
    """As `log_level`, for any cell."""
    logits, *lengths = floats(logits, *cell)
    if not serves(logits, *lengths):
        return cells.log_prob(logits, Cell(*lengths))
    return _LogCell.apply(logits, *lengths)


def sinh_link(output: Tensor) -> Tensor:
    return _apply(core.sinh_link, kernels.sinh_link, output)


class _Tuned(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plain: Callable, kernel: Callable, summed: bool, *tensors: Tensor
    ) -> Tensor:
        value, slope = kernels.in_blocks(kernel, *tensors, summed=summed)
        ctx.plain = plain
        ctx.save_for_backward(slope, *tensors)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (slope, *tensors), needed = ctx.saved_tensors, ctx.needs_input_grad[3:]
        if torch.is_grad_enabled() or any(needed[1:]):
            return None, None, None, *plain_gradients(ctx.plain, tensors, needed, grad)
        return None, None, None, grad * slope, *[None] * len(needed[1:])


class _LogCell(torch.autograd.Function):
    """Cells may be learned, so their first derivatives are tuned too."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        value, slope = kernels.in_blocks(kernels.cell, *tensors)
        ctx.save_for_backward(slope, *tensors)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (slope, *tensors), needed = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():
            return tuple(
                plain_gradients(
                    lambda eta, *cell: cells.log_prob(eta, Cell(*cell)), tensors, needed, grad
                )
            )
        if not any(needed[1:]):
            return grad * slope, None, None, None
        logits, _, width, _ = tensors
        a, rising = logits.abs(), logits.clamp_min(0)
        distance = kernels.mean_distance((a * width).clamp_min(1e-20))
        for_width = grad * (1 / width.clamp_min(1e-30) - a * distance)
        return grad * slope, grad * (rising - a), for_width, -grad * rising
