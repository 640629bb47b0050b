"""Train the continuous Bernoulli VAE with NumPyro's SVI, as vae_svi.py does with Pyro's."""

import jax
import jax.numpy as jnp
import numpyro
from numpyro.infer import SVI, Trace_ELBO
from sklearn.datasets import load_digits

from cb_models.vae.numpyro import VAE
from cb_ppl.core import dequantize
from cb_ppl.numpyro import ContinuousBernoulli

levels = jnp.array(load_digits().data, dtype=int)  # whole numbers from 0 to 16

vae = VAE((8, 8), latent_dim=8, hidden_dim=128)
svi = SVI(vae.model, vae.guide, numpyro.optim.Adam(2e-3), Trace_ELBO())
state, update = svi.init(jax.random.key(0), levels[:64] / 16), jax.jit(svi.update)

for epoch in range(1, 21):
    for_noise, for_order = jax.random.split(jax.random.key(epoch))
    # Noise spreads each level over its own cell. Exact zeros would have an unbounded density.
    x = dequantize(levels, 17, jax.random.uniform(for_noise, levels.shape))
    for batch in jnp.array_split(jax.random.permutation(for_order, x), 28):
        state, loss = update(state, batch)

new_images = vae.sample(svi.get_params(state), jax.random.key(1), 16)
print(f"independent pixels: {ContinuousBernoulli.fit(x).log_prob(x).sum() / len(x):.1f} nats")
print(f"the VAE: {-svi.evaluate(state, x) / len(x):.1f} nats")
