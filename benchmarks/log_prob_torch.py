"""Losses, distributions and heads with their gradients: float32, and default validation.

python -m benchmarks.log_prob_torch [cuda] [--without-numba]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, mse_loss

from cb_ppl.pyro import Binned, ContinuousBernoulli
from cb_ppl.torch import Head, cb_loss_with_logits

from .timing import each_alone, peak_bytes, show

Step = Callable[[], None]


def step(loss: Callable[[Tensor], Tensor], *leaves: Tensor) -> None:
    torch.autograd.grad(loss(leaves[0]), leaves)
    if leaves[0].is_cuda:
        torch.cuda.synchronize()


def losses(index: Tensor) -> dict[str, Step]:
    x, torchs = index / 255, torch.distributions.ContinuousBernoulli
    logits = (5 * torch.randn_like(x)).requires_grad_()
    functions = {
        "Bernoulli loss": partial(binary_cross_entropy_with_logits, target=x),
        "squared error": partial(mse_loss, target=x),
        "cb_loss_with_logits": partial(cb_loss_with_logits, target=x),
        "the same, levels=256": partial(cb_loss_with_logits, target=x, levels=256),
        "ContinuousBernoulli": lambda eta: ContinuousBernoulli(logits=eta).log_prob(x).sum(),
        "Binned": lambda eta: Binned(ContinuousBernoulli(logits=eta), 256).log_prob(index).sum(),
        "torch's CB": lambda eta: torchs(logits=eta).log_prob(x).sum(),
    }
    return {name: partial(step, loss, logits) for name, loss in functions.items()}


def plain_logistic(output: Tensor, x: Tensor) -> Tensor:
    """The discretised logistic as it is usually written, with no checks."""
    loc, log_scale = output.chunk(2, dim=1)
    rate, offset = (-log_scale.clamp(-9, 5)).exp(), x - loc
    low, high = rate * (offset - 1 / 510), rate * (offset + 1 / 510)
    inner = (high.sigmoid() - low.sigmoid()).clamp_min(1e-12).log()
    return torch.where(x == 0, logsigmoid(high), torch.where(x == 1, logsigmoid(-low), inner)).sum()


def heads(x: Tensor) -> dict[str, Step]:
    def output(size: int) -> Tensor:
        return torch.randn(len(x), size, *x.shape[2:], requires_grad=True)

    def of(head: Head) -> Step:
        head.start_from(x[:100])
        leaves = output(head.outputs), *head.parameters()
        return partial(step, lambda output: head(output).log_prob(x).sum(), *leaves)

    return {
        "three CBs on levels": of(Head(components=3, levels=256)),
        "the same, with learned cells": of(Head(components=3, levels=256, cells="learned")),
        "a logistic on levels": of(Head("logistic", levels=256)),
        "the same, in plain torch": partial(step, partial(plain_logistic, x=x), output(2)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("device", nargs="?", default="cpu")
    parser.add_argument("--without-numba", action="store_true")
    options = parser.parse_args()
    if options.without_numba:
        sys.modules["numba"] = None
    torch.manual_seed(0)
    torch.set_default_device(options.device)
    for size in (100_000, 2_000_000):
        index = torch.randint(256, (size // 1000, 1, 25, 40))
        runners = losses(index) | heads(index / 255)
        for threads in (1, 2) if options.device == "cpu" else (1,):
            torch.set_num_threads(threads)
            show(f"{size:,} values; threads: {threads}", each_alone(runners))
    if options.device == "cpu":
        peaks = {name: round(peak_bytes(run) / size) for name, run in runners.items()}
        print("Peak bytes for each value:", peaks)
