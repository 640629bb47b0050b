"""Joining a kernel's value and gradient to autograd. This module imports without Numba."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeGuard

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import is_plain
from .._gradients import plain_gradients
from . import empty
from .threads import run_sharded

_PRODUCTS_PER_DENSITY = 8
"""Roughly how many multiplications cost as much as one CB density."""
_HUGE_PAGES_FROM = 2**20
"""NumPy asks the system for huge pages for arrays of at least this many float32s."""


def is_readable(x: object) -> TypeGuard[Tensor]:
    """True if x is a float32 CPU tensor that loses nothing but its graph as a NumPy array."""
    return isinstance(x, Tensor) and x.is_cpu and x.dtype == torch.float32 and is_plain(x)


class Layout:
    """The order in which a kernel traverses a tensor's axes."""

    def __init__(self, shape: Sequence[int], order: list[int]) -> None:
        self.shape = shape
        self.order = order
        self._is_permuted = order != sorted(order)

    @classmethod
    def of(cls, x: Tensor) -> Self:
        """Return x's order in memory, so that a permuted tensor needs no copy."""
        axes = list(range(x.ndim))
        if not x.is_contiguous():
            # An expanded axis has a stride of 0, and goes first.
            axes.sort(key=lambda axis: -(x.stride()[axis] or math.inf))
        return cls(x.shape, axes)

    def without_last_axis(self) -> Self:
        last = len(self.shape) - 1
        return type(self)(self.shape[:-1], [axis for axis in self.order if axis != last])

    def array(self, x: Tensor, *shape: int) -> np.ndarray:
        """Broadcast x to the layout, and return it in that order as an array of `shape`."""
        if self._is_permuted or x.shape != self.shape or not x.is_contiguous():
            x = x.detach().expand(self.shape).permute(self.order).contiguous()
        return x.numpy(force=True).reshape(shape)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Invert `array`, without a copy."""
        if not self._is_permuted:
            return torch.from_numpy(array.reshape(self.shape))
        in_order = array.reshape([self.shape[axis] for axis in self.order])
        inverse = [self.order.index(axis) for axis in range(len(self.order))]
        return torch.from_numpy(in_order.transpose(inverse))


class LogProb(ABC):
    """A log probability that has a kernel. Its tensors are parameters, data and extra parameters.

    The caller may overwrite its data before the backward pass, unseen by autograd. So that pass
    reads only the kernel's gradient and `data_to_save`.
    """

    is_linear_in_data = False
    """If so, the data only adds a constant to the gradient, and need not be saved."""

    @abstractmethod
    def plain(self, *tensors: Tensor) -> Tensor:
        """Compute the value with torch's operations, for higher derivatives."""

    @abstractmethod
    def compute(self, with_gradients: bool, *tensors: Tensor) -> list[Tensor] | None:
        """Run the kernel, and return the value, or None if the input is not supported.

        With gradients, append that in the first tensor, and then what `extra_gradients` needs.
        """

    def data_to_save(self, x: Tensor) -> Tensor:
        """Return data that we own, with the same second and higher derivatives as at x."""
        return _empty_like(x).copy_(x)

    def extra_gradients(
        self, grad: Tensor, kept: Sequence[Tensor], *tensors: Tensor
    ) -> list[Tensor]:
        """Return the gradients in the extra parameters."""
        return []

    def __call__(self, parameters: Tensor, x: Tensor, *extra: Tensor) -> Tensor | None:
        """Return the differentiable value, or None if the kernel does not support this input."""
        with_gradients = torch.is_grad_enabled() and any(
            p.requires_grad for p in (parameters, *extra)
        )
        results = self.compute(with_gradients, parameters, x, *extra)
        if results is None:
            return None
        if not with_gradients:
            return results[0]
        return _Precomputed.apply(self, results, parameters, self.data_to_save(x), *extra)


class _Precomputed(torch.autograd.Function):
    """A value and gradient that a kernel has already computed."""

    @staticmethod
    def forward(ctx: Any, log_prob: LogProb, results: list[Tensor], *tensors: Tensor) -> Tensor:
        value, *gradients = results
        ctx.log_prob = log_prob
        ctx.inputs = len(tensors)
        ctx.save_for_backward(*tensors, *gradients)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        log_prob, saved = ctx.log_prob, ctx.saved_tensors
        tensors = saved[: ctx.inputs]
        gradient, *kept = saved[ctx.inputs :]
        lacks_last_axis = 0 < grad.ndim < gradient.ndim  # a head's outputs, or a simplex's parts
        factor = grad[..., None] if lacks_last_axis else grad
        if not torch.is_grad_enabled() and is_readable(grad) and not _is_batched(grad):
            extra = log_prob.extra_gradients(grad, kept, *tensors)
            return None, None, _multiply(gradient, factor), None, *extra

        needed = ctx.needs_input_grad[2:]  # the first two arguments are not tensors
        first, _, *extra = plain_gradients(log_prob.plain, tensors, needed, grad)
        if first is not None and log_prob.is_linear_in_data:
            # Add the constant by which the true data's gradient differs from the saved data's.
            with torch.no_grad():
                at_saved, *_ = plain_gradients(
                    log_prob.plain, tensors, needed, gradient.new_ones(())
                )
            first = first + factor * (gradient - at_saved)
        return None, None, first, None, *extra


def _empty_like(x: Tensor) -> Tensor:
    """Allocate large tensors in huge pages: faulting in small pages costs as much as a kernel."""
    if x.numel() < _HUGE_PAGES_FROM:
        return torch.empty_like(x)
    return Layout.of(x).tensor(empty(x.numel()))


def _multiply(gradient: Tensor, factor: Tensor) -> Tensor:
    """Multiply into a new tensor, even by 1, since a retained graph reads the gradient again."""
    if factor.ndim:
        return torch.mul(gradient, factor, out=_empty_like(gradient))
    # A scalar loss stays on the kernels' threads, which unlike torch's survive a fork.
    layout, scalar = Layout.of(gradient), factor.item()
    flat, product = layout.array(gradient, -1), empty(gradient.numel())

    def multiply(first: int, stop: int) -> bool:
        with np.errstate(all="ignore"):
            np.multiply(flat[first:stop], scalar, out=product[first:stop])
        return True

    run_sharded(multiply, len(flat), len(flat) // _PRODUCTS_PER_DENSITY)
    return layout.tensor(product)


def _is_batched(grad: Tensor) -> bool:
    """True if `is_grads_batched` made this gradient, which then has no storage."""
    try:
        grad.data_ptr()
    except RuntimeError:
        return True
    return False
