"""Fit a mixture of continuous Bernoullis with Pyro's SVI, in minibatches."""

import pyro
import torch
from pyro.infer import SVI, Trace_ELBO, TraceEnum_ELBO

from cb_models.mixture import CBMixture
from cb_models.mixture.pyro import Mixture
from cb_ppl.pyro import ContinuousBernoulli

pyro.set_rng_seed(0)
labels = torch.multinomial(torch.tensor([0.5, 0.3, 0.2]), 2000, replacement=True)
x = ContinuousBernoulli(logits=5 * torch.randn(3, 10)[labels]).sample()

start = CBMixture(3, likelihood="cb", random_state=0).fit(x.numpy())
pair = Mixture(start.weights_, start.logits_, batch_size=256)
svi = SVI(pair.model, pair.guide, pyro.optim.ClippedAdam({"lr": 0.03, "lrd": 0.99}), Trace_ELBO())
for _ in range(300):
    svi.step(x)
counts = pyro.param("counts").detach()
print("weights:", counts / counts.sum())

# Summing the assignments out by hand, or leaving it to Pyro, gives the same loss.
for elbo, model in [(Trace_ELBO, pair.model), (TraceEnum_ELBO, pair.enumerated_model)]:
    pyro.set_rng_seed(1)
    print(f"{elbo.__name__}: {elbo(max_plate_nesting=1).loss(model, pair.guide, x):.2f}")
