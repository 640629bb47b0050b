"""The steps that turn a Bernoulli loss into a good continuous Bernoulli model."""

import math

import numpy as np

from .arrays import Array, floats, is_jax, is_torch, largest_below_one, like, namespace
from .cb import LOGIT_AT_BEND, inverse_mean, inverse_sinh_link

_MIN_DEQUANTISED = 2**-33
"""This has a modest logarithm, and lies in the first bin of even 32-bit data."""


def output_bias(mean: Array, *, levels: int | None = None, link: str = "sinh") -> Array:
    """Find the last layer's bias with which a decoder starts at the data's mean.

    Args:
        mean: of each value over the training data, in [0, 1].
        levels: how many even levels the data lies on, if you pass them to the loss or dequantise.
        link: `sinh` if the output goes through `sinh_link`, else `identity`.

    Returns:
        The bias, of the same shape. A mean of 0 or 1 has no finite logit, and gets ±2981, which
        is 2·sinh 8.

    >>> print(f"{output_bias(0.0, levels=256):.2f}")
    -6.24
    """
    if link not in ("sinh", "identity"):
        raise ValueError(f"link must be sinh or identity, not {link!r}.")
    (mean,) = floats(mean)
    if levels is not None:
        mean = dequantize(mean, levels, noise=0.5)
    logits = inverse_mean(mean)
    logits = logits.clip(-LOGIT_AT_BEND, LOGIT_AT_BEND)
    return inverse_sinh_link(logits) if link == "sinh" else logits


def dequantize(x: Array, levels: Array = 256, noise: Array | None = None) -> Array:
    """Spread each of K levels over its own bin: level k becomes (k + noise) / K.

    Args:
        x: floats on the levels k / (K − 1), or the whole numbers k themselves.
        levels: K.
        noise: uniform numbers in [0, 1) that broadcast with x. JAX needs them; torch draws its
            own as `rand_like` does, and NumPy from a fresh generator.

    Returns:
        Floats strictly inside (0, 1), of x's shape.

    >>> print(dequantize(np.array([0.0, 1.0]), 4, noise=0.5))
    [0.125 0.875]
    """
    xp = namespace(x)
    counted = hasattr(x, "dtype") and xp.isdtype(x.dtype, "integral")
    if noise is None and is_jax(x):
        raise ValueError(
            "JAX has no generator of its own: pass noise=jax.random.uniform(key, shape)."
        )
    (x,) = floats(x)
    if noise is None:
        noise = xp.rand_like(x) if is_torch(x) else like(np.random.default_rng().random(x.shape), x)
    index = x if counted else x * (levels - 1)
    spread = (index + noise) / levels
    # The sum can round to 0 or 1, where a density may be infinite.
    return spread.clip(_MIN_DEQUANTISED, largest_below_one(spread))


def bits_per_dim(log_likelihood: Array, dims: Array, levels: int | None = None) -> Array:
    """Convert an item's log likelihood, or its ELBO, to bits per dimension.

    Args:
        log_likelihood: in nats, of a whole item; so minus a loss.
        dims: the number of values in an item, such as 784.
        levels: K, if the likelihood is a density of dequantised data. Leave it out if the
            likelihood is a probability of the levels, as with the losses' `levels`.

    Returns:
        Bits for each value; lower is better.

    >>> print(f"{bits_per_dim(3343.6, 784, levels=256):.3f}")
    1.847
    """
    return math.log2(levels or 1) - log_likelihood / (dims * math.log(2))
