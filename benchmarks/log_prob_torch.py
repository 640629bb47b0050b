"""Building the distribution, log density and backward: float32, one thread, no validation."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.pyro import ContinuousBernoulli

from .timing import race, show

Loss = Callable[[Tensor, Tensor], Tensor]


def bernoulli(logits: Tensor, x: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, x, reduction="sum")


def ours(logits: Tensor, x: Tensor) -> Tensor:
    return ContinuousBernoulli(logits=logits, validate_args=False).log_prob(x).sum()


def torchs(logits: Tensor, x: Tensor) -> Tensor:
    return (
        torch.distributions.ContinuousBernoulli(logits=logits, validate_args=False)
        .log_prob(x)
        .sum()
    )


def step(loss: Loss, logits: Tensor, x: Tensor) -> None:
    torch.autograd.grad(loss(logits, x), logits)


def peak_bytes(run: Callable[[], None]) -> int:
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


torch.set_num_threads(1)
torch.manual_seed(0)
for size in (200_000, 2_000_000):
    data = (5 * torch.randn(size)).requires_grad_(), torch.rand(size)
    losses: dict[str, Loss] = {"Bernoulli loss": bernoulli, "ours": ours, "torch's CB": torchs}
    if size > 1_000_000:
        losses["Bernoulli loss, compiled"] = torch.compile(bernoulli, fullgraph=True)
        losses["ours, compiled"] = torch.compile(ours, fullgraph=True)
    runners = {name: partial(step, loss, *data) for name, loss in losses.items()}
    show(f"{size:,} values", race(runners))
print(
    "Peak bytes for each value:", {k: round(peak_bytes(run) / size) for k, run in runners.items()}
)
