"""Values with their slopes, for eager float32: few passes over memory, and no slow operation.

On a CPU torch's `where`, `expm1` and `log1p` each cost as much as a whole Bernoulli loss, and `exp`
three times what `exp2` does. Nothing here records a graph.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..core.recipe import BEND

_LOG2_E = math.log2(math.e)
_BLOCK = 2**17
"""The values of a CPU's thread at once. Their temporary arrays stay in the cache, on old pages."""

_LEAST_DIVISOR = 1e-10
LEAST_CELL_RATE = 1e-20
"""`mean_distance` divides by a, so |η| and |η|·width are held above these. No digit changes."""

Pair = tuple[Tensor, Tensor]
"""A kernel's values, and their slopes in its first argument."""


def mean_distance(a: Tensor) -> Tensor:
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
    """Give the density at its peak, 1 + a·(1 − distance)."""
    return torch.addcmul(a, a, distance, value=-1, out=out).add_(1)


def density(logits: Tensor, x: Tensor) -> Pair:
    """Give the log density, and its slope in the logit."""
    a = logits.abs().clamp_min_(_LEAST_DIVISOR)
    distance = mean_distance(a)
    log_peak = _peak(a, distance).log_()
    peak_end = torch.gt(logits, 0, out=a)
    from_peak = x - peak_end
    in_place = from_peak.shape == log_peak.shape
    value = torch.addcmul(log_peak, logits, from_peak, out=log_peak if in_place else None)
    # The slope is x − μ, and the mean lies `distance` inwards from the peak's end.
    return value, from_peak.addcmul_(peak_end.sub_(0.5), distance, value=2)


def _cell(logits: Tensor, peak_end: Tensor, gap: Tensor, width: Tensor) -> Pair:
    """Score a cell that lies `gap` from the peak. Within it the law is a CB of logit η·width."""
    a = logits.abs().clamp_min_(_LEAST_DIVISOR)
    within = (a * width).clamp_min_(LEAST_CELL_RATE)
    distance, distance_within = mean_distance(a), mean_distance(within)
    share = _peak(within, distance_within, out=within)
    torch.div(_peak(a, distance), share, out=share).mul_(width)
    value = torch.addcmul(share.log_(), a, gap, value=-1).clamp_max_(0)
    slope = torch.addcmul(gap, distance_within, width).sub_(distance)
    return value, slope.addcmul_(slope, peak_end, value=-2)  # turns the sign where η > 0


def cell(logits: Tensor, below: Tensor, width: Tensor, above: Tensor) -> Pair:
    """Give the log probability of a cell, and its slope in the logit."""
    peak_end = torch.gt(logits, 0, out=torch.empty_like(logits))
    return _cell(logits, peak_end, torch.lerp(below, above, peak_end), width)


def level(logits: Tensor, index: Tensor, count: int) -> Pair:
    """Do `cell` for one of `count` equal cells."""
    peak_end = torch.gt(logits, 0, out=torch.empty_like(logits))
    gap = torch.sub(index, peak_end, alpha=count - 1).abs_().mul_(1 / count)
    return _cell(logits, peak_end, gap, logits.new_full((), 1 / count))


def sinh_link(output: Tensor) -> Pair:
    curved = output.clamp(-BEND, BEND)
    growth = (curved * _LOG2_E).exp2_()
    decay = growth.reciprocal()
    slope = growth + decay
    return growth.sub_(decay).addcmul_(slope, torch.sub(output, curved, out=curved)), slope


def in_blocks(kernel: Callable[..., Pair], *tensors: Tensor, summed: bool = False) -> Pair:
    """Give the kernel's values, or their sum, and its slopes.

    Large tensors go a block at a time.
    """
    first = tensors[0]
    alike = all(x.shape == first.shape and x.is_contiguous() for x in tensors)
    size = _BLOCK * torch.get_num_threads()
    # From 1.5 times the size on, the number of blocks rounds to at least two.
    if not (alike and first.is_cpu and first.numel() > 1.5 * size):
        value, slope = kernel(*tensors)
        return value.sum() if summed else value, slope
    count = round(first.numel() / size)
    slopes = torch.empty_like(first)
    values = first.new_empty(count) if summed else torch.empty_like(first)
    parts = (x.view(-1).tensor_split(count) for x in (values, slopes, *tensors))
    for value_part, slope_part, *inputs in zip(*parts, strict=True):
        value, slope = kernel(*inputs)
        value_part.copy_(value.sum() if summed else value)
        slope_part.copy_(slope)
    return values.sum() if summed else values, slopes
