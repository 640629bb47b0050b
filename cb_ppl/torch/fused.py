"""The tuned log density and log probability of a cell: few passes over memory, and one `exp`.

They serve eager float32 only. An autograd Function is easily wrong under transforms, so those,
like compilers and forward mode, get the core's plain operations.
"""

from typing import Any

import torch
from torch import Tensor

from .. import core
from ..core import cells, recipe
from ..core.arrays import has_tangent, is_traced
from ..core.cells import Cell
from ..core.density import mean_distance as plain_mean_distance
from ..core.density import score


def serves(*tensors: Tensor) -> bool:
    plain = all(x.dtype == torch.float32 and not has_tangent(x) for x in tensors)
    return not is_traced(tensors[0]) and plain


def _wants_slope(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def log_prob(logits: Tensor, x: Tensor) -> Tensor:
    if not serves(logits, x):
        return core.log_prob(logits, x)
    return _LogProb.apply(logits, x, _wants_slope(logits))


def log_cell(logits: Tensor, cell: Cell) -> Tensor:
    """To the rounding of 1, where the core also keeps the digits of a probability near 1."""
    lengths = [torch.as_tensor(x, dtype=logits.dtype, device=logits.device) for x in cell]
    if not serves(logits, *lengths):
        return cells.log_prob(logits, cell)
    return _LogCell.apply(logits, *lengths, _wants_slope(logits))


def mean_distance(a: Tensor) -> Tensor:
    """1/a − 1/(e^a − 1), for a > 0.

    That cancels for small a. But the series 1/2 − a/12 + a³/720 − … encloses the true value
    between successive sums for every a, so clamping to them replaces a slow `where`. The
    relative error peaks at 1e-6, near a = 0.4.
    """
    capped = a.clamp_max(87)  # changes no digit, and keeps clear of overflow and slow denormals
    closed = capped.exp().sub_(1).reciprocal_()
    square = a.reciprocal()
    torch.sub(square, closed, out=closed)
    torch.mul(capped, capped, out=square)
    upper = torch.add(a.new_full((), 0.5), capped, alpha=-1 / 12)
    cube = capped.mul_(square)
    upper.add_(cube, alpha=1 / 720)
    lower = torch.addcmul(upper, cube, square, value=-1 / 30240, out=square)
    return closed.clamp_min_(lower).clamp_max_(upper)


def _peak_(a: Tensor, distance: Tensor) -> Tensor:
    """The density at its peak, 1 + a·(1 − distance), written over a."""
    return a.addcmul_(a, distance, value=-1).add_(1)


def density_and_slope(logits: Tensor, x: Tensor, wants_slope: bool) -> tuple[Tensor, Tensor | None]:
    a = logits.abs().clamp_min_(1e-10)
    distance = mean_distance(a)
    log_peak = _peak_(a, distance).log_()
    peak_end = torch.gt(logits, 0, out=torch.empty_like(a))
    from_peak = x - peak_end
    in_place = from_peak.shape == log_peak.shape
    value = torch.addcmul(log_peak, logits, from_peak, out=log_peak if in_place else None)
    if not wants_slope:
        return value, None
    return value, from_peak.addcmul_(peak_end.sub_(0.5), distance, value=2)


def cell_and_slope(logits: Tensor, cell: Cell, wants_slope: bool) -> tuple[Tensor, Tensor | None]:
    """Within its cell the law is a CB again, with the logit η·width."""
    below, width, above = cell
    a = logits.abs().clamp_min_(1e-10)
    within = (a * width).clamp_min_(1e-20)
    distance, distance_within = mean_distance(a), mean_distance(within)
    peak_end = torch.gt(logits, 0, out=torch.empty_like(a))
    gap = torch.lerp(below, above, peak_end)
    peak = _peak_(a.clone(), distance)
    share = torch.div(peak, _peak_(within, distance_within), out=within).mul_(width)
    value = torch.addcmul(share.log_(), a, gap, value=-1).clamp_max_(0)
    if not wants_slope:
        return value, None
    return value, gap.addcmul_(distance_within, width).sub_(distance).mul_(
        peak_end.mul_(-2).add_(1)
    )


class _LogProb(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, x: Tensor, wants_slope: bool) -> Tensor:
        value, slope = density_and_slope(logits, x, wants_slope)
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


class _LogCell(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, below: Tensor, width: Tensor, above: Tensor, wants_slope: bool
    ) -> Tensor:
        value, slope = cell_and_slope(logits, Cell(below, width, above), wants_slope)
        ctx.save_for_backward(logits, below, width, above, slope)
        return value

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        logits, below, width, above, slope = ctx.saved_tensors
        if slope is not None and torch.is_grad_enabled():
            slope = cells.score(logits, Cell(below, width, above))
        for_logits = None if slope is None else grad * slope
        if not any(ctx.needs_input_grad[1:]):
            return for_logits, None, None, None, None
        a, rising = logits.abs(), logits.clamp_min(0)
        distance = (plain_mean_distance if torch.is_grad_enabled() else mean_distance)(
            (a * width).clamp_min(1e-20)
        )
        for_width = grad * (1 / width.clamp_min(1e-30) - a * distance)
        return for_logits, grad * (rising - a), for_width, -grad * rising, None


def sinh_link(output: Tensor) -> Tensor:
    return _SinhLink.apply(output) if serves(output) else recipe.sinh_link(output)


class _SinhLink(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor) -> Tensor:
        curved = output.clamp(-recipe.BEND, recipe.BEND)
        growth = curved.exp()
        decay = growth.reciprocal()
        slope = growth + decay
        ctx.save_for_backward(output, slope)
        return growth.sub_(decay).addcmul_(slope, torch.sub(output, curved, out=curved))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        output, slope = ctx.saved_tensors
        if torch.is_grad_enabled():
            slope = 2 * output.clamp(-recipe.BEND, recipe.BEND).cosh()
        return grad * slope
