"""Train the continuous Bernoulli VAE with a plain Pyro SVI loop."""

import pyro
import torch
from pyro.infer import SVI, Trace_ELBO
from sklearn.datasets import load_digits

from cb_models.vae import VAE
from cb_ppl.pyro import ContinuousBernoulli

pyro.set_rng_seed(0)
levels = torch.tensor(load_digits().data, dtype=torch.float32)  # whole numbers from 0 to 16

vae = VAE((8, 8), latent_dim=8, hidden_dim=128)
svi = SVI(vae.model, vae.guide, pyro.optim.Adam({"lr": 2e-3}), Trace_ELBO())

for epoch in range(1, 21):
    # Noise spreads each level over its own bin. Exact zeros would have an unbounded density.
    x = (levels + torch.rand_like(levels)) / 17
    loss = sum(svi.step(batch) for batch in x[torch.randperm(len(x))].tensor_split(28))
    print(f"epoch {epoch}: ELBO {-loss / len(x):.1f} nats per image")

print(f"independent pixels: {ContinuousBernoulli.fit(x).log_prob(x).sum() / len(x):.1f} nats")
print(f"the VAE: {-svi.evaluate_loss(x) / len(x):.1f} nats")
