"""From a compiled kernel, which finds a score and its slopes at once, to autograd."""

import math
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self, TypeGuard

import numpy as np
import torch
from torch import Tensor

from ..compiled.memory import empty
from ..compiled.sharing import all_succeed
from ..core.arrays import is_plain
from .gradients import plain_gradients
from .threads import TorchThreads

_LEAST_NUMBERS = 2**14
"""Fewer would gain too little to pay for loading Numba."""
_CHEAPER = 8
"""A product takes about so many times less than a kernel, so a thread needs more of them."""
_LARGE = 2**20
"""From so many float32s on, NumPy asks the system for large pages."""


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
    return fits and not _is_recorded(x) and has_numba()


def _is_recorded(x: Tensor) -> bool:
    """Tell whether `make_fx` would record a kernel's result as a constant, or tensors are faked.

    Modes that only watch must not count, or a checkpoint could take another path the second time.
    """
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if tracing is None:
        return False
    return tracing.get_innermost_proxy_mode() is not None or type(x.detach()) is not Tensor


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
    """A function of parameters, of data, and perhaps of more parameters, that has a kernel.

    The caller may refill its data before the backward pass, unseen by autograd. So that pass gets
    only the slopes, and what `stand_in` makes.
    """

    is_linear_in_data = False
    """If so, the data only adds a constant to the slopes, and the stand-in need be no copy."""

    def plain(self, *tensors: Tensor) -> Tensor:
        """Compute the value by torch's operations, for higher derivatives."""
        raise NotImplementedError

    def compute(self, with_slopes: bool, *tensors: Tensor) -> list[Tensor] | None:
        """Give the value, and if asked its slopes in the first tensor and what `others` needs."""
        raise NotImplementedError

    def stand_in(self, x: Tensor) -> Tensor:
        """Return data of our own, at which all derivatives but the slopes are those at x."""
        return _empty_like(x).copy_(x)

    def others(self, grad: Tensor, kept: Sequence[Tensor], *tensors: Tensor) -> list[Tensor]:
        """Give the gradients of the parameters after the data."""
        return []

    def __call__(self, parameters: Tensor, x: Tensor, *more: Tensor) -> Tensor | None:
        """Give the value, joined to autograd, or None if the kernel does not serve this input."""
        with_slopes = torch.is_grad_enabled() and any(p.requires_grad for p in (parameters, *more))
        found = self.compute(with_slopes, parameters, x, *more)
        if found is None:
            return None
        if not with_slopes:
            return found[0]
        return _WithSlopes.apply(self, found, parameters, self.stand_in(x), *more)


def _empty_like(x: Tensor) -> Tensor:
    """Allocate large arrays as the kernels do, since small fresh pages cost as much as a kernel."""
    if x.numel() < _LARGE:
        return torch.empty_like(x)
    return Walk.through(x).tensor(empty(x.numel()))


def _times(slopes: Tensor, factor: Tensor) -> Tensor:
    if factor.ndim:
        return torch.mul(slopes, factor, out=_empty_like(slopes))
    # A whole loss stays on the kernels' threads, which unlike torch's survive a fork.
    walk, number = Walk.through(slopes), factor.item()
    flat, product = walk.array(slopes, -1), empty(slopes.numel())

    def multiply(first: int, stop: int) -> bool:
        with np.errstate(all="ignore"):
            np.multiply(flat[first:stop], number, out=product[first:stop])
        return True

    all_succeed(multiply, len(flat), len(flat) // _CHEAPER, TorchThreads())
    return walk.tensor(product)


def _is_batched(grad: Tensor) -> bool:
    """Tell whether `is_grads_batched` has made this gradient, which then has no memory."""
    try:
        grad.data_ptr()
    except RuntimeError:
        return True
    return False


class _WithSlopes(torch.autograd.Function):
    """A value that a kernel has already computed, with the slopes that it found."""

    @staticmethod
    def forward(ctx: Any, score: Score, found: list[Tensor], *tensors: Tensor) -> Tensor:
        value, *slopes = found
        ctx.score = score
        ctx.inputs = len(tensors)
        ctx.save_for_backward(*tensors, *slopes)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        tensors = saved[: ctx.inputs]
        slopes, *kept = saved[ctx.inputs :]
        needed = ctx.needs_input_grad[2:]  # the first two arguments are no tensors
        lacks_last_axis = 0 < grad.ndim < slopes.ndim  # that of a value's outputs or parts
        factor = grad[..., None] if lacks_last_axis else grad
        if not torch.is_grad_enabled() and is_readable(grad) and not _is_batched(grad):
            return None, None, _times(slopes, factor), None, *ctx.score.others(grad, kept, *tensors)

        plain = ctx.score.plain
        first, _, *more = plain_gradients(plain, tensors, needed, grad)
        if first is not None and ctx.score.is_linear_in_data:
            with torch.no_grad():
                own, *_ = plain_gradients(plain, tensors, needed, slopes.new_ones(()))
            first = first + factor * (slopes - own)
        return None, None, first, None, *more
