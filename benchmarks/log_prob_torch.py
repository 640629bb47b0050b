"""Losses and distributions with their gradients: float32, one thread, default validation.

Pass `cuda` for a GPU.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.pyro import Binned, ContinuousBernoulli
from cb_ppl.torch import cb_loss_with_logits

from .timing import peak_bytes, race, show


def step(loss: Callable[[Tensor], Tensor], logits: Tensor) -> None:
    torch.autograd.grad(loss(logits), logits)
    if logits.is_cuda:
        torch.cuda.synchronize()


def losses(index: Tensor) -> dict[str, Callable[[Tensor], Tensor]]:
    x, torchs = index / 255, torch.distributions.ContinuousBernoulli
    return {
        "Bernoulli loss": partial(binary_cross_entropy_with_logits, target=x),
        "cb_loss_with_logits": partial(cb_loss_with_logits, target=x),
        "the same, levels=256": partial(cb_loss_with_logits, target=x, levels=256),
        "ContinuousBernoulli": lambda eta: ContinuousBernoulli(logits=eta).log_prob(x).sum(),
        "Binned": lambda eta: Binned(ContinuousBernoulli(logits=eta), 256).log_prob(index).sum(),
        "torch's CB": lambda eta: torchs(logits=eta).log_prob(x).sum(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.set_default_device(device := (sys.argv[1:] or ["cpu"])[0])
    clock = time.process_time if device == "cpu" else time.perf_counter
    for size in (200_000, 2_000_000):
        logits = (5 * torch.randn(size)).requires_grad_()
        chosen = losses(torch.randint(256, [size]))
        runners = {name: partial(step, loss, logits) for name, loss in chosen.items()}
        for names in (list(runners)[:-1], ["Bernoulli loss", "torch's CB"]):
            show(f"{size:,} values", race({name: runners[name] for name in names}, 41, clock))
    if device == "cpu":
        print(
            "Peak bytes a value:", {k: round(peak_bytes(run) / size) for k, run in runners.items()}
        )
