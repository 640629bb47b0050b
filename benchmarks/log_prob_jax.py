"""Jitted value and gradient in float32. For the third row: pip install tfp-nightly."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
from numpyro.distributions import BernoulliLogits

from cb_ppl.numpyro import ContinuousBernoulli

from .timing import race, show

classes = {"BernoulliLogits": BernoulliLogits, "ours": ContinuousBernoulli}
if find_spec("tensorflow_probability"):
    from tensorflow_probability.substrates.jax import distributions

    classes["TensorFlow Probability's CB"] = distributions.ContinuousBernoulli


def runner(kind: Any, logits: jax.Array, x: jax.Array) -> Callable[[], Any]:
    def log_prob(logits: jax.Array, x: jax.Array) -> jax.Array:
        return kind(logits=logits, validate_args=False).log_prob(x).sum()

    step = partial(jax.jit(jax.value_and_grad(log_prob)), logits, x)
    return lambda: jax.block_until_ready(step())


for size in (200_000, 2_000_000):
    keys = jax.random.split(jax.random.key(0))
    data = 5 * jax.random.normal(keys[0], [size]), jax.random.uniform(keys[1], [size])
    show(
        f"{size:,} values", race({name: runner(kind, *data) for name, kind in classes.items()}, 101)
    )
