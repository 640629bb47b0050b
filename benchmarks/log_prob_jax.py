"""Jitted value and gradient in float32, against optax's and NumPyro's Bernoulli."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import optax
from numpyro.distributions import Bernoulli

from cb_ppl.jax import cb_loss_with_logits
from cb_ppl.numpyro import Binned, ContinuousBernoulli

from .timing import each_alone, show

LOSSES: dict[str, Callable] = {
    "optax's Bernoulli loss": optax.sigmoid_binary_cross_entropy,
    "cb_loss_with_logits": cb_loss_with_logits,
    "the same, levels=256": partial(cb_loss_with_logits, levels=256),
}
DISTRIBUTIONS: dict[str, Callable] = {
    # Its check would make these values −∞, as they are not 0 or 1.
    "Bernoulli": lambda logits, x: Bernoulli(logits=logits, validate_args=False).log_prob(x),
    "ContinuousBernoulli": lambda logits, x: ContinuousBernoulli(logits=logits).log_prob(x),
    "Binned": lambda logits, k: Binned(ContinuousBernoulli(logits=logits), 256).log_prob(k),
}


def runner(loss: Callable, logits: jax.Array, x: jax.Array) -> Callable[[], Any]:
    step = partial(jax.jit(jax.value_and_grad(lambda *data: loss(*data).sum())), logits, x)
    return lambda: jax.block_until_ready(step())


for size in (100_000, 2_000_000):
    keys = jax.random.split(jax.random.key(0))
    logits = 5 * jax.random.normal(keys[0], [size])
    index = jax.random.randint(keys[1], [size], 0, 256)
    for title, contenders in {"Losses": LOSSES, "NumPyro's log_prob": DISTRIBUTIONS}.items():
        runners = {
            name: runner(loss, logits, index if name == "Binned" else index / 255)
            for name, loss in contenders.items()
        }
        show(f"{title}, {size:,} values", each_alone(runners))
