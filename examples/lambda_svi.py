"""Infer λ with Pyro's SVI and the conjugate guide, and compare with the exact posterior."""

import pyro
import torch
from pyro.infer import SVI, Trace_ELBO

from cb_models.bayes.pyro import guide, model
from cb_ppl.pyro import ContinuousBernoulli, LogitCBeta

pyro.set_rng_seed(0)
x = ContinuousBernoulli.from_mean(0.98).sample((200,))
prior = LogitCBeta(0.01, 0.01, 0.0)

adam = pyro.optim.ClippedAdam({"lr": 0.15, "lrd": 0.985, "betas": (0.9, 0.95)})
svi = SVI(model, guide, adam, Trace_ELBO(32, max_plate_nesting=1, vectorize_particles=True))
for _ in range(300):
    svi.step(x, prior)

with torch.no_grad():
    fitted = pyro.poutine.trace(guide).get_trace(x, prior).nodes["logits"]["fn"]
for name, posterior in {"SVI": fitted, "exact": prior.posterior(x)}.items():
    print(f"{name}: logit {posterior.mean:.1f} ± {posterior.stddev:.1f}")
