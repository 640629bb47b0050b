"""What a step of NUTS or SVI pays for one site: construction, value and gradient.

python -m benchmarks.small_models
"""

from collections.abc import Callable
from functools import partial

import pyro.distributions as dist
import torch
from torch import Tensor

from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

from .timing import each_alone, show


def step(log_prob: Callable[[Tensor], Tensor], leaf: Tensor) -> None:
    torch.autograd.grad(log_prob(leaf).sum(), leaf)


def likelihoods(size: int, dtype: torch.dtype) -> dict[str, Callable[[], None]]:
    logits = (3 * torch.randn(size, dtype=dtype)).requires_grad_()
    x = torch.rand(size, dtype=dtype)
    binary = x.round()
    log_probs = {
        "Pyro's Bernoulli": lambda eta: dist.Bernoulli(logits=eta).log_prob(binary),
        "our CB": lambda eta: ContinuousBernoulli(logits=eta).log_prob(x),
        "Pyro's CB": lambda eta: dist.ContinuousBernoulli(logits=eta).log_prob(x),
    }
    return {name: partial(step, log_prob, logits) for name, log_prob in log_probs.items()}


def priors() -> dict[str, Callable[[], None]]:
    value = torch.tensor(0.3, requires_grad=True)
    log_probs = {
        "Beta(2., 1.)": lambda x: dist.Beta(2.0, 1.0).log_prob(x),
        "LogitCBeta(2., 1., 3.)": lambda x: LogitCBeta(2.0, 1.0, 3.0).log_prob(x),
    }
    return {name: partial(step, log_prob, value) for name, log_prob in log_probs.items()}


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for size in (10, 300, 10_000):
        for dtype in (torch.float32, torch.float64):
            show(f"{size:,} values of {dtype}", each_alone(likelihoods(size, dtype), seconds=0.1))
    show("A prior that is made inside the model", each_alone(priors()))
