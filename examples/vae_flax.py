"""A VAE in Flax and optax. Four marked lines are all that differs from its Bernoulli twin."""

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from sklearn.datasets import load_digits

from cb_ppl.core import bits_per_dim, mean, output_bias, sinh_link
from cb_ppl.jax import cb_loss_with_logits

LEVELS = 17  # 256 for 8-bit images
images = jnp.array(load_digits().data / 16)
bias = output_bias(images.mean(axis=0), levels=LEVELS)  # 1. new


class VAE(nn.Module):
    @nn.compact
    def __call__(self, x, key):
        loc, log_scale = jnp.split(nn.Dense(16)(nn.relu(nn.Dense(256)(x))), 2, axis=-1)
        z = loc + jnp.exp(log_scale) * jax.random.normal(key, loc.shape)
        kl = jnp.sum(loc**2 + jnp.exp(2 * log_scale) - 1 - 2 * log_scale) / 2
        output = nn.Dense(64)(nn.relu(nn.Dense(256)(z)))
        logits = sinh_link(output + bias)  # 2. was output
        loss = cb_loss_with_logits(logits, x, levels=LEVELS).sum()  # 3. was optax's cross-entropy
        return (loss + kl) / len(x), mean(logits)  # 4. was nn.sigmoid(logits)


vae, adam, key = VAE(), optax.adam(3e-3), jax.random.key(0)
params = vae.init(key, images[:1], key)
state = adam.init(params)


@jax.jit
def step(params, state, key):
    for_batch, for_z = jax.random.split(key)
    batch = jax.random.choice(for_batch, images, (64,))
    gradients, _ = jax.grad(vae.apply, has_aux=True)(params, batch, for_z)
    updates, state = adam.update(gradients, state)
    return optax.apply_updates(params, updates), state


for number in range(900):
    params, state = step(params, state, jax.random.fold_in(key, number))

loss, reconstruction = vae.apply(params, images, key)
baseline = cb_loss_with_logits(sinh_link(bias), images, levels=LEVELS).sum() / len(images)
print(f"squared error {jnp.mean((reconstruction - images) ** 2):.4f}")
for name, nats in {"independent pixels": -baseline, "the VAE": -loss}.items():
    print(f"{name}: {nats:.1f} nats, {bits_per_dim(nats, 64):.2f} bits per dimension")
