"""Losses in the manner of `torch.nn.functional`."""

import torch  # noqa: F401  (for the examples)
from torch import Tensor, nn

from ..core import simplex
from ..core.arrays import floats
from ..core.checks import check_levels, checked_index, checked_targets, level_index, precision_of
from . import _compiled, _fused, _simplex
from .base import validates

_OUT_OF_RANGE = "Targets must lie in [0, 1], or be masked"


def reduce(log_probs: Tensor, reduction: str, count: Tensor | int) -> Tensor:
    """Turn log probabilities into a loss. The sign is changed last, where it costs least."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be none, mean or sum, not {reduction!r}.")
    if reduction == "none":
        return -log_probs
    return -log_probs.sum() / (count if reduction == "mean" else 1)


def check_shapes(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(
            f"The target's shape {tuple(target.shape)} must be the input's, {tuple(input.shape)}."
        )


def _checks(target: Tensor) -> bool:
    """Always on a CPU, since MCMC or a compiler may turn torch's validation off for all threads.

    On another device a check makes the host wait, which a user must be able to avoid.
    """
    return target.is_cpu or validates(None)


def cb_loss_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    *,
    levels: int | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Return minus the CB's log likelihood, in place of `binary_cross_entropy_with_logits`.

    Args:
        input: logits of any shape. Half precision is computed in float32.
        target: values in [0, 1], of the same shape. One that rounding took just outside, such as
            1.0000001 after a resize, counts as the boundary.
        weight: multiplies each element's loss; it broadcasts to the input's shape.
        reduction: `mean`, `sum` or `none`. The mean is over the elements that the mask keeps.
        levels: how many even levels the targets lie on: 256 for 8-bit pixels. The loss is then
            minus the log probability of each target's level, and never negative.
        mask: true where an element counts. Elsewhere the loss and its gradient are 0, and the
            target may be NaN.

    Returns:
        The loss in nats. Without `levels` it is often negative, since a density can exceed 1.

    Raises:
        ValueError: if the shapes differ, or a target lies outside [0, 1] or off its levels. Values
            are checked in eager mode: their range always on a CPU, and otherwise while torch's
            distributions validate theirs, which `torch.compile` and Pyro's `MCMC` turn off.

    >>> cb_loss_with_logits(torch.tensor([-500.0]), torch.tensor([0.0]), levels=256)
    tensor(0.1530)
    """
    check_shapes(input, target)
    check_levels(levels)
    summed = reduction in ("sum", "mean") and weight is None and mask is None
    if summed:  # the usual call, which a compiled kernel does whole
        scale = -1 / max(input.numel(), 1) if reduction == "mean" else -1.0
        loss = _compiled.cb_log_prob(input, target, levels or 0, scale)
        if loss is not None:
            return loss

    precision = precision_of(target)
    logits, x = floats(input, target)
    if mask is not None:
        mask = mask.bool().expand_as(x)
        logits, x = logits.where(mask, 0.0), x.where(mask, 0.0)
    if levels is None:
        log_probs = _fused.log_prob(logits, x, summed, lambda x: _in_range(x, precision))
    else:
        log_probs = _fused.log_level(logits, _index(x, levels, precision), levels, summed)
    if weight is not None:
        log_probs = log_probs * weight.clone().expand_as(log_probs)
    if mask is None:
        return reduce(log_probs, reduction, x.numel())
    return reduce(log_probs.where(mask, 0.0), reduction, mask.sum().clamp_min(1))


def _in_range(x: Tensor, precision: float) -> Tensor:
    return checked_targets(x, _OUT_OF_RANGE, precision) if _checks(x) else x


def _index(x: Tensor, levels: int, precision: float) -> Tensor:
    """Number the targets' levels. Only validation checks that they lie on those."""
    if validates(None):
        return checked_index(x, levels, precision, _OUT_OF_RANGE)
    return level_index(_in_range(x, precision), levels, None)


class CBWithLogitsLoss(nn.Module):
    """`cb_loss_with_logits` as a module, in place of `BCEWithLogitsLoss`.

    Args:
        weight, reduction, levels: as for the function. A `mask` goes to each call.

    >>> CBWithLogitsLoss(reduction="sum", levels=256)(torch.zeros(2), torch.ones(2))  # 2·log 256
    tensor(11.0904)
    """

    weight: Tensor | None

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", *, levels: int | None = None
    ) -> None:
        super().__init__()
        check_levels(levels)
        self.register_buffer("weight", weight)
        self.reduction = reduction
        self.levels = levels

    def forward(self, input: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the loss of logits `input` for a `target` of the same shape."""
        return cb_loss_with_logits(
            input, target, self.weight, self.reduction, levels=self.levels, mask=mask
        )


def cc_loss_with_logits(
    input: Tensor, target: Tensor, reduction: str = "mean", *, dim: int = 1
) -> Tensor:
    """Return minus the continuous categorical's log density, for soft-label `cross_entropy`.

    Args:
        input: logits of shape (parts,), (rows, parts) or (rows, parts, …). One of −∞ leaves its
            part out, whose proportion must then be 0.
        target: proportions of the same shape, which add up to 1 over the parts.
        reduction: `mean`, `sum` or `none`, over all axes but that of the parts.
        dim: the axis of the parts. The default is `cross_entropy`'s.

    Returns:
        The loss in nats. It is often negative, since a density can exceed 1.

    Raises:
        ValueError: if the shapes differ, or the targets are not proportions.

    >>> cc_loss_with_logits(torch.zeros(1, 3), torch.tensor([[0.2, 0.8, 0.0]]))  # −log 2!
    tensor(-0.6931)
    """
    check_shapes(input, target)
    logits, x = floats(input, target)
    if logits.ndim > 1:
        logits, x = logits.movedim(dim, -1), x.movedim(dim, -1)
    simplex.check_parts(logits, "The input")
    log_probs = _compiled.cc_log_prob(logits, x, simplex.tolerance_for(target))
    if log_probs is None:
        if _checks(x):
            simplex.check_proportions(x, "Targets", target)
        x = x.clone()  # as with the kernel, the caller may refill it before the backward pass
        log_probs = simplex.log_prob(logits, x, _simplex.log_normalizer)
    return reduce(log_probs, reduction, log_probs.numel())
