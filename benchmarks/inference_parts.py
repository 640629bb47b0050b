"""Warm times of the parts of a fit."""

import resource

import numpy as np
import torch

from cb_ppl.pyro import LogitCBeta, MixedContinuousBinomial

from .timing import race, show


def draw() -> None:
    parameters = torch.tensor([40.0, 162.0, 200.0], requires_grad=True)
    LogitCBeta(*parameters).rsample().backward()


torch.set_num_threads(1)
many, before = 1 + 100 * torch.rand(3, 100_000), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(LogitCBeta(*many).log_normalizer.shape[0], "C-Betas:", end=" ")
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1000, "MB")
show("A C-Beta", race({"one draw and its gradient": draw}, 101))
micobin = MixedContinuousBinomial(0.3, logits=torch.zeros(()).double())
rng = np.random.default_rng(0)
new = {"10,000 new values": lambda: micobin.log_prob(torch.tensor(rng.random(10_000)))}
show("Micobin", race(new, 1))
