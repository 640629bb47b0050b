"""The CB's fast paths in eager torch: kernels that return a value together with its gradient.

An autograd Function is easily wrong under transforms and for subclasses of `Tensor`. So those, like
compilers, forward mode and higher derivatives, get the plain operations of `core.cb`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core import cb
from ..core.arrays import floats, is_plain
from ..core.base import Bin
from . import _compiled
from ._gradients import plain_gradients

Pair = tuple[Tensor, Tensor]
"""A kernel's values, and their gradients in its first argument."""
Plain = Callable[..., Tensor]
Kernel = Callable[..., Pair]

_LOG2_E = math.log2(math.e)
_BLOCK = 2**17
"""The values of one CPU thread at once. Their temporaries stay in the cache, on old pages."""
_MIN_DIVISOR, _MIN_BIN_RATE = 1e-10, 1e-20
"""`_mean_distance` divides by a, so |η| and |η|·width are held above these. No digit changes."""


class FusedCB(cb.CB):
    """The core's CB, by the fastest path that suits its tensors."""

    @staticmethod
    def sinh_link(output: Tensor) -> Tensor:
        return _apply(cb.sinh_link, _sinh_link, output)

    def log_prob(self, x: Any) -> Tensor:
        logits, x = floats(self.logits, x)
        return log_prob(logits, x)

    def log_level(self, index: Any, count: int) -> Tensor:
        logits, index = floats(self.logits, index)
        return log_level(logits, index, count)

    def log_bin(self, bin: Bin) -> Tensor:
        """This is right to the rounding of 1. `log_interval` keeps more digits near 1."""
        tensors = floats(self.logits, *bin)
        return (_LogBin.apply if _are_plain_float32(*tensors) else _plain_log_bin)(*tensors)


def log_prob(
    logits: Tensor, x: Tensor, summed: bool = False, checked: Plain | None = None
) -> Tensor:
    """Return the log densities, or their sum, for tensors of one type.

    x first goes through `checked`, unless Numba's kernel takes it, which checks as it goes.
    """
    are_plain = is_plain(logits) and is_plain(x)
    if are_plain and logits.numel() >= _compiled.MIN_SIZE:
        found = _compiled.cb_log_prob(logits, x, scale=1.0 if summed else None)
        if found is not None:
            return found
    if checked is not None:
        x = checked(x)
    if are_plain and _suits_numpy(logits) and _suits_numpy(x):
        return through_numpy(cb.log_prob, cb.log_prob_and_gradient, logits, x, summed=summed)
    return _apply(cb.log_prob, _density, logits, x, summed=summed)


def log_level(logits: Tensor, index: Tensor, count: int, summed: bool = False) -> Tensor:
    """Return the log probabilities of equal bins, or their sum, to the rounding of 1."""
    found = _compiled.cb_log_level(logits, index.detach(), count, 1.0 if summed else None)
    if found is not None:
        return found

    def plain(logits: Tensor, index: Tensor) -> Tensor:
        return cb.log_bin(logits, Bin.of_index(index, count))

    return _apply(plain, partial(_level, count=count), logits, index.detach(), summed=summed)


# NumPy, whose operations have a third of torch's overhead


def _suits_numpy(x: Tensor) -> bool:
    """True for small tensors, and for float64, which torch's kernels below do not reach."""
    return x.is_cpu and (x.numel() < _compiled.MIN_SIZE or x.dtype.itemsize == 8)


def through_numpy(
    plain: Plain, kernel: Callable[..., Any], *tensors: Tensor, summed: bool = False
) -> Tensor:
    """Apply a kernel that is written for NumPy arrays."""

    def on_tensors(*tensors: Tensor) -> Pair:
        arrays = [x.numpy(force=True) for x in tensors]
        with np.errstate(all="ignore"):
            value, gradient = (np.asarray(x, arrays[0].dtype) for x in kernel(*arrays))
        return torch.from_numpy(value), torch.from_numpy(gradient)

    return _Elementwise.apply(plain, on_tensors, summed, *tensors)


# Kernels for float32, with few passes over memory. On a CPU torch's `where`, `expm1` and `log1p`
# each cost as much as a whole Bernoulli loss, and `exp` three times what `exp2` does.


def _mean_distance(a: Tensor) -> Tensor:
    """Compute 1/a − 1/(e^a − 1), for a > 0.

    That cancels for small a. But the series 1/2 − a/12 + a³/720 − … encloses the true value
    between successive sums for every a, so clamping to them replaces a `where`. The relative
    error peaks at 2e-6, near a = 0.4.
    """
    # The cap changes no digit, and keeps clear of overflow and slow denormal numbers.
    bits = a.clamp_max(87).mul_(_LOG2_E)
    closed = bits.exp2().sub_(1).reciprocal_()
    spare = a.reciprocal()
    torch.sub(spare, closed, out=closed)
    # The series is taken in `bits`, so each coefficient undoes its power of log₂ e.
    square = torch.mul(bits, bits, out=spare)
    upper = torch.add(a.new_full((), 0.5), bits, alpha=-1 / (12 * _LOG2_E))
    cube = bits.mul_(square)
    upper.add_(cube, alpha=1 / (720 * _LOG2_E**3))
    lower = torch.addcmul(upper, cube, square, value=-1 / (30240 * _LOG2_E**5), out=spare)
    return closed.clamp_(lower, upper)


def _peak(a: Tensor, distance: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the density at its peak, 1 + a·(1 − distance)."""
    return torch.addcmul(a, a, distance, value=-1, out=out).add_(1)


def _density(logits: Tensor, x: Tensor) -> Pair:
    """Return the log density, and its gradient in the logit."""
    a = logits.abs().clamp_min_(_MIN_DIVISOR)
    distance = _mean_distance(a)
    log_peak = _peak(a, distance).log_()
    peak_at = torch.gt(logits, 0, out=a)
    from_peak = x - peak_at
    in_place = from_peak.shape == log_peak.shape
    value = torch.addcmul(log_peak, logits, from_peak, out=log_peak if in_place else None)
    # The gradient is x − μ, and the mean lies `distance` inwards from the peak.
    return value, from_peak.addcmul_(peak_at.sub_(0.5), distance, value=2)


def _from_peak(logits: Tensor, peak_at: Tensor, gap: Tensor, width: Tensor) -> Pair:
    """Like `_bin`, from its `gap` to the peak. Within it, the CB has the logit η·width."""
    a = logits.abs().clamp_min_(_MIN_DIVISOR)
    within = (a * width).clamp_min_(_MIN_BIN_RATE)
    distance, distance_within = _mean_distance(a), _mean_distance(within)
    mass = _peak(within, distance_within, out=within)
    torch.div(_peak(a, distance), mass, out=mass).mul_(width)
    value = torch.addcmul(mass.log_(), a, gap, value=-1).clamp_max_(0)
    gradient = torch.addcmul(gap, distance_within, width).sub_(distance)
    return value, gradient.addcmul_(gradient, peak_at, value=-2)  # turns the sign where η > 0


def _bin(logits: Tensor, below: Tensor, width: Tensor, above: Tensor) -> Pair:
    """Return the log probability of a bin, and its gradient in the logit."""
    peak_at = torch.gt(logits, 0, out=torch.empty_like(logits))
    return _from_peak(logits, peak_at, torch.lerp(below, above, peak_at), width)


def _level(logits: Tensor, index: Tensor, count: int) -> Pair:
    """Like `_bin`, for one of `count` equal bins."""
    peak_at = torch.gt(logits, 0, out=torch.empty_like(logits))
    gap = torch.sub(index, peak_at, alpha=count - 1).abs_().mul_(1 / count)
    return _from_peak(logits, peak_at, gap, logits.new_full((), 1 / count))


def _sinh_link(output: Tensor) -> Pair:
    curved = output.clamp(-cb.BEND, cb.BEND)
    growth = (curved * _LOG2_E).exp2_()
    decay = growth.reciprocal()
    gradient = growth + decay
    return growth.sub_(decay).addcmul_(gradient, torch.sub(output, curved, out=curved)), gradient


def _in_blocks(kernel: Callable[..., Pair], *tensors: Tensor, summed: bool = False) -> Pair:
    """Return the kernel's values or their sum, and its gradients, a block at a time if large."""
    first = tensors[0]
    size = _BLOCK * torch.get_num_threads()
    # From 1.5 times the size on, the number of blocks rounds to at least two.
    is_large = first.is_cpu and first.numel() > 1.5 * size
    if not (is_large and all(x.shape == first.shape and x.is_contiguous() for x in tensors)):
        value, gradient = kernel(*tensors)
        return value.sum() if summed else value, gradient
    count = round(first.numel() / size)
    gradients = torch.empty_like(first)
    values = first.new_empty(count) if summed else torch.empty_like(first)
    parts = (x.view(-1).tensor_split(count) for x in (values, gradients, *tensors))
    for value_part, gradient_part, *inputs in zip(*parts, strict=True):
        value, gradient = kernel(*inputs)
        value_part.copy_(value.sum() if summed else value)
        gradient_part.copy_(gradient)
    return values.sum() if summed else values, gradients


# The join with autograd


def _are_plain_float32(*tensors: Tensor) -> bool:
    return all(is_plain(x) and x.dtype == torch.float32 for x in tensors)


def _apply(plain: Plain, kernel: Kernel, *tensors: Tensor, summed: bool = False) -> Tensor:
    if _are_plain_float32(*tensors):
        return _Elementwise.apply(plain, kernel, summed, *tensors)
    return plain(*tensors).sum() if summed else plain(*tensors)


class _Elementwise(torch.autograd.Function):
    """An elementwise function whose kernel gives its value and its gradient in the first tensor."""

    @staticmethod
    def forward(ctx: Any, plain: Plain, kernel: Kernel, summed: bool, *tensors: Tensor) -> Tensor:
        value, gradient = _in_blocks(kernel, *tensors, summed=summed)
        ctx.plain = plain
        if any(ctx.needs_input_grad):
            # The caller may refill its data before the backward pass.
            ctx.save_for_backward(gradient, *(x if x.requires_grad else x.clone() for x in tensors))
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradient, *tensors = ctx.saved_tensors
        needed = ctx.needs_input_grad[3:]  # the first three arguments are no tensors
        if torch.is_grad_enabled() or any(needed[1:]):
            return None, None, None, *plain_gradients(ctx.plain, tensors, needed, grad)
        return None, None, None, grad * gradient, *[None] * len(needed[1:])


def _plain_log_bin(logits: Tensor, *lengths: Tensor) -> Tensor:
    return cb.log_bin(logits, Bin(*lengths))


class _LogBin(torch.autograd.Function):
    """Bins may be learned, so their first derivatives have a kernel too."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        value, gradient = _in_blocks(_bin, *tensors)
        ctx.save_for_backward(gradient, *tensors)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradient, *tensors = ctx.saved_tensors
        needed = ctx.needs_input_grad
        if torch.is_grad_enabled():
            return tuple(plain_gradients(_plain_log_bin, tensors, needed, grad))
        if not any(needed[1:]):
            return grad * gradient, None, None, None
        logits, _, width, _ = tensors
        a = logits.abs()
        rising = logits.clamp_min(0)
        distance = _mean_distance((a * width).clamp_min(_MIN_BIN_RATE))
        for_width = grad * (1 / width.clamp_min(1e-30) - a * distance)  # finite for an empty bin
        # Only the length between the bin and the peak counts, with a gradient of −a.
        for_below = grad * (rising - a)
        for_above = -grad * rising
        return grad * gradient, for_below, for_width, for_above
