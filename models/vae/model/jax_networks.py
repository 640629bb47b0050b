"""The NumPyro VAE's networks: dense ones, or the user's own from Flax."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

Layers = list[tuple[Array, Array]]


class Network(NamedTuple):
    """A network as two pure functions."""

    init: Callable[..., Any]
    """It makes weights from a key and example inputs."""
    apply: Callable[..., Any]
    """It computes outputs from weights and inputs."""


def _new_layer(key: Array, inputs: int, outputs: int) -> tuple[Array, Array]:
    """Draw the weights and the bias as torch does, so that both back ends learn alike."""
    drawn = jax.random.uniform(key, (inputs + 1, outputs), minval=-1, maxval=1) / math.sqrt(inputs)
    return drawn[:-1], drawn[-1]


def dense(hidden: int, outputs: int, activation: str) -> Network:
    """Make a network of two hidden layers, which takes its inputs side by side."""

    def init(key: Array, *inputs: Array) -> Layers:
        sizes = sum(x.shape[-1] for x in inputs), hidden, hidden, outputs
        shapes = list(itertools.pairwise(sizes))
        keys = jax.random.split(key, len(shapes))
        return [_new_layer(key, *shape) for key, shape in zip(keys, shapes, strict=True)]

    def apply(layers: Layers, *inputs: Array) -> Array:
        *hidden_layers, (last_weight, last_bias) = layers
        x = jnp.concatenate(inputs, axis=-1)
        for weight, bias in hidden_layers:
            x = getattr(jax.nn, activation)(x @ weight + bias)
        return x @ last_weight + last_bias

    return Network(init, apply)


def from_flax(module: Any) -> Network:
    """Wrap a module of `flax.linen` or of `flax.nnx`, whose only state is its weights."""
    if hasattr(module, "init"):
        return Network(
            lambda key, *inputs: module.init(key, *inputs)["params"],
            lambda weights, *inputs: module.apply({"params": weights}, *inputs),
        )
    from flax import nnx

    graph, weights, *rest = nnx.split(module, nnx.Param, ...)
    leaves, structure = jax.tree.flatten(weights)

    def apply(leaves: list[Array], *inputs: Array) -> Any:
        return nnx.merge(graph, jax.tree.unflatten(structure, leaves), *rest)(*inputs)

    return Network(lambda key, *inputs: leaves, apply)
