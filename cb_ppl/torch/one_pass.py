"""From a compiled kernel, which finds a score and its slopes at once, to autograd."""

import math
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self, TypeGuard

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import is_plain
from .gradients import plain_gradients

_LEAST_NUMBERS = 2**14
"""Fewer would gain too little to pay for loading Numba."""


@cache
def has_numba() -> bool:
    """Tell whether Numba is installed, can be loaded, and compiles."""
    if not find_spec("numba"):
        return False
    try:
        return not import_module("numba").config.DISABLE_JIT
    except ImportError as error:  # as when NumPy has been upgraded past what Numba knows
        warnings.warn(f"cb-ppl goes without its fast kernels: {error}", stacklevel=1)
        return False


def is_readable(x: object) -> TypeGuard[Tensor]:
    """Tell whether a kernel can take x as an array, with nothing lost but autograd's graph."""
    return isinstance(x, Tensor) and x.is_cpu and x.dtype == torch.float32 and is_plain(x)


def serves(parameters: Tensor, x: object, shape: Sequence[int]) -> bool:
    """Tell whether a kernel can score data x, for parameters whose batch has this shape.

    Parameters that several values share are left to torch, which normalises each once.
    """
    if not (is_readable(parameters) and parameters.numel() >= _LEAST_NUMBERS):
        return False
    if not is_readable(x) or x.requires_grad or x.ndim > len(shape):
        return False
    fits = all(size in (1, full) for size, full in zip(x.shape[::-1], shape[::-1], strict=False))
    is_watched = torch._C._len_torch_dispatch_stack() > 0  # `make_fx` would record a constant
    return fits and not is_watched and has_numba()


class Walk:
    """An order of a tensor's axes, in which a kernel goes through it."""

    def __init__(self, shape: Sequence[int], order: list[int]) -> None:
        self.shape = shape
        self.order = order
        self._is_permuted = order != sorted(order)

    @classmethod
    def through(cls, x: Tensor) -> Self:
        """Walk as x lies in memory, so that a permuted tensor needs no copy."""
        axes = list(range(x.ndim))
        if not x.is_contiguous():
            # An expanded axis has a stride of 0, and goes first.
            axes.sort(key=lambda axis: -(x.stride()[axis] or math.inf))
        return cls(x.shape, axes)

    def without_last_axis(self) -> Self:
        last = len(self.shape) - 1
        return type(self)(self.shape[:-1], [axis for axis in self.order if axis != last])

    def array(self, x: Tensor, *shape: int) -> np.ndarray:
        """Broadcast x to the walk's shape, and lay it out in that order as an array of `shape`."""
        if self._is_permuted or x.shape != self.shape or not x.is_contiguous():
            x = x.detach().expand(self.shape).permute(self.order).contiguous()
        return x.numpy(force=True).reshape(shape)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Undo `array`, without a copy."""
        if not self._is_permuted:
            return torch.from_numpy(array.reshape(self.shape))
        in_order = array.reshape([self.shape[axis] for axis in self.order])
        places = [self.order.index(axis) for axis in range(len(self.order))]
        return torch.from_numpy(in_order.transpose(places))


class Score:
    """A function of parameters, of data, and perhaps of more parameters, that has a kernel."""

    def plain(self, *tensors: Tensor) -> Tensor:
        """Compute the value by torch's operations, for higher derivatives."""
        raise NotImplementedError

    def compute(self, with_slopes: bool, *tensors: Tensor) -> list[Tensor] | None:
        """Give the value, and if asked its slopes in the first tensor and what `others` needs."""
        raise NotImplementedError

    def others(self, grad: Tensor, kept: Sequence[Tensor], *tensors: Tensor) -> list[Tensor | None]:
        """Give the gradients of the tensors after the first."""
        return [None]

    def __call__(self, *tensors: Tensor) -> Tensor | None:
        """Give the value, joined to autograd, or None if the kernel does not serve this input."""
        with_slopes = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        found = self.compute(with_slopes, *tensors)
        if found is None:
            return None
        return _WithSlopes.apply(self, found, *tensors) if with_slopes else found[0]


class _WithSlopes(torch.autograd.Function):
    """A value that a kernel has already computed, with the slopes that it found."""

    @staticmethod
    def forward(ctx: Any, score: Score, found: list[Tensor], *tensors: Tensor) -> Tensor:
        value, *slopes = found
        ctx.score = score
        ctx.inputs = len(tensors)
        ctx.is_spent = False
        ctx.save_for_backward(*tensors, *slopes)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        tensors = saved[: ctx.inputs]
        slopes, *kept = saved[ctx.inputs :]
        needed = ctx.needs_input_grad[2:]  # the first two arguments are no tensors
        is_batched = not torch._C._has_storage(grad)  # by `is_grads_batched`
        if torch.is_grad_enabled() or is_batched or not is_readable(grad):
            return None, None, *plain_gradients(ctx.score.plain, tensors, needed, grad)

        # A second array would cost as much as the kernel did. So the slopes become the gradient,
        # unseen by autograd, and a retained graph that comes here again computes them anew.
        if ctx.is_spent:
            _, slopes, *kept = ctx.score.compute(True, *tensors)
        ctx.is_spent = True
        gradient = slopes.data
        if grad.ndim or grad.item() != 1:
            lacks_last_axis = 0 < grad.ndim < slopes.ndim  # that of a value's outputs or parts
            gradient *= grad[..., None] if lacks_last_axis else grad
        return None, None, gradient, *ctx.score.others(grad, kept, *tensors)
