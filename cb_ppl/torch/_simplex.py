"""The continuous categorical's fast normaliser and its draws, as autograd functions."""

from typing import Any

import torch
from torch import Tensor

from ..core import simplex
from ..core.arrays import is_constant, is_plain, is_subclassed, is_traced

_BLOCK = 2**17
"""This many logits stay in a CPU's cache. An accelerator takes 64 times as many at once."""
_TRACED_ATTEMPTS = 80
"""A trace cannot look at its results, so it makes this many. All fail with a chance below 1e-14."""


def _kernel(logits: Tensor, with_mean: bool) -> tuple[Tensor, Tensor]:
    """Run `simplex.kernel` on blocks of rows. The mean is empty unless it is asked for."""
    rows = logits.flatten(0, -2) if logits.ndim > 1 else logits[None]
    logits_at_once = _BLOCK if logits.is_cpu else 64 * _BLOCK
    size = max(1, logits_at_once // rows.shape[1])
    values = rows.new_empty(len(rows))
    means = rows.new_empty(rows.shape if with_mean else 0)
    for start in range(0, len(rows), size):
        block = slice(start, start + size)
        values[block], mean = simplex.kernel(rows[block], with_mean)
        if with_mean:
            means[block] = mean
    if with_mean:
        means = means.reshape(logits.shape)
    return values.reshape(logits.shape[:-1]), means


def log_normalizer(logits: Tensor) -> Tensor:
    if not is_plain(logits):
        return simplex.log_normalizer(logits)
    if logits.requires_grad and torch.is_grad_enabled():
        return _LogNormalizer.apply(logits)
    return _kernel(logits, with_mean=False)[0]


def mean(logits: Tensor) -> Tensor:
    return _kernel(logits, with_mean=True)[1] if is_constant(logits) else simplex.mean(logits)


class _LogNormalizer(torch.autograd.Function):
    """log Z less the largest logit, with the gradient of log Z, which is the mean."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        value, gradient = _kernel(logits, with_mean=True)
        ctx.save_for_backward(logits, gradient)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        logits, gradient = ctx.saved_tensors
        return grad[..., None] * (simplex.mean(logits) if torch.is_grad_enabled() else gradient)


def draw(logits: Tensor, shape: torch.Size) -> Tensor:
    """Draw by rejection, with no derivative."""
    proposal = simplex.Proposal.of(logits.detach())

    def attempt() -> tuple[Tensor, Tensor]:
        u = torch.rand(*shape[:-1], shape[-1] + 1, dtype=logits.dtype, device=logits.device)
        return proposal.attempt(-(-u).log1p())

    def needs_more(attempts: int, x: Tensor, done: Tensor) -> bool:
        if is_traced(logits):
            return attempts < _TRACED_ATTEMPTS
        return not (done | x.isnan()).all()  # a NaN would never be accepted

    x, done = attempt()
    attempts = 1
    while needs_more(attempts, x, done):
        new, accepted = attempt()
        x = x.where(done, new)
        done = done | accepted
        attempts += 1
    return x


def with_derivative(logits: Tensor, x: Tensor) -> Tensor:
    """Return the draws x as a function of their logits."""
    if not is_subclassed(logits):
        return _Pathwise.apply(logits, x)
    change = logits - logits.detach()
    return x + (simplex.jacobian(logits.detach(), x) * change[..., None, :]).sum(-1)


class _Once(torch.autograd.Function):
    """A value that depends on the logits, and raises if it is differentiated."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, x: Tensor) -> Tensor:
        return simplex.jacobian(logits, x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise NotImplementedError(simplex.NO_SECOND_DERIVATIVE)


class _Pathwise(torch.autograd.Function):
    """A draw x, with its derivative in the logits."""

    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        logits, x = ctx.saved_tensors
        return (grad[..., None] * _Once.apply(logits, x)).sum(-2).sum_to_size(logits.shape), None
