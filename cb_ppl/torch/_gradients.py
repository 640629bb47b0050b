"""Derivatives that a fast path does not have, from the plain operations."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def plain_gradients(
    plain: Callable[..., Tensor], tensors: Sequence[Tensor], needed: Sequence[bool], grad: Tensor
) -> list[Tensor | None]:
    """Return the gradients that are needed, with a graph where a higher derivative may follow."""
    higher = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [x.view_as(x) for x in tensors]  # so that one tensor given twice counts once
        value = plain(*inputs)
        wanted = [x for x, need in zip(inputs, needed, strict=True) if need]
        found = iter(torch.autograd.grad(value, wanted, grad.expand_as(value), create_graph=higher))
    return [next(found) if need else None for need in needed]
