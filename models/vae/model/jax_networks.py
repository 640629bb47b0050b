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
    init: Callable[..., Any]
    """From a key and example inputs to weights."""
    apply: Callable[..., Any]
    """From weights and inputs to outputs."""


def dense(hidden: int, outputs: int, activation: str) -> Network:
    """Two hidden layers, on its inputs side by side."""

    def init(key: Array, *inputs: Array) -> Layers:
        sizes = sum(x.shape[-1] for x in inputs), hidden, hidden, outputs
        pairs = zip(jax.random.split(key, 3), itertools.pairwise(sizes), strict=True)
        drawn = (  # as torch starts a layer; the last row is the bias
            jax.random.uniform(key, (n + 1, m), minval=-1, maxval=1) / math.sqrt(n)
            for key, (n, m) in pairs
        )
        return [(layer[:-1], layer[-1]) for layer in drawn]

    def apply(layers: Layers, *inputs: Array) -> Array:
        x = jnp.concatenate(inputs, axis=-1)
        for weight, bias in layers[:-1]:
            x = getattr(jax.nn, activation)(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    return Network(init, apply)


def from_flax(module: Any) -> Network:
    """A module of `flax.linen` or of `flax.nnx`, whose only state is its weights."""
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
