"""The dense CB VAE as a NumPyro model and guide."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from cb_ppl._extras import require

require("numpyro")

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from cb_ppl.core.recipe import sinh_link
from cb_ppl.numpyro import ContinuousBernoulli

from .settings import Settings

__all__ = ["VAE"]
Layers = list[tuple[Array, Array]]


def _initial(key: Array, *sizes: int) -> Layers:
    pairs = zip(jax.random.split(key, len(sizes) - 1), itertools.pairwise(sizes), strict=True)
    return [
        (jax.random.uniform(key, (n, m), minval=-1, maxval=1) / math.sqrt(n), jnp.zeros(m))
        for key, (n, m) in pairs
    ]


class VAE:
    """Hand `.model` and `.guide` to `numpyro.infer.SVI`. Both take a batch x; NaN is missing.

    The arguments mean what they do for the Pyro `VAE`. The networks have no dropout.

    >>> from numpyro.infer import SVI, Trace_ELBO
    >>> vae, x = VAE(64, latent_dim=2, hidden_dim=8), jnp.full((16, 64), 0.25)
    >>> svi = SVI(vae.model, vae.guide, numpyro.optim.Adam(1e-3), Trace_ELBO())
    >>> state, loss = svi.update(svi.init(jax.random.key(0), x), x)
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        latent_dim: int = 20,
        hidden_dim: int = 500,
        activation: str = Settings.activation,
        link: str = Settings.link,
        max_logit: float | None = None,
    ) -> None:
        Settings(
            latent_dim=latent_dim,
            hidden_dim=hidden_dim,
            activation=activation,
            link=link,
            max_logit=max_logit,
        )
        self.size, self.latent_dim, self.hidden = int(np.prod(shape)), latent_dim, [hidden_dim] * 2
        self.activation, self.link, self.max_logit = activation, link, max_logit

    def _apply(self, layers: Layers, x: Array) -> Array:
        for weight, bias in layers[:-1]:
            x = getattr(jax.nn, self.activation)(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def model(self, x: Array) -> None:
        sizes = self.latent_dim, *self.hidden, self.size
        decoder = numpyro.param("decoder", lambda key: _initial(key, *sizes))
        x = x.reshape(len(x), -1)
        with numpyro.plate("items", len(x)):
            z = numpyro.sample("z", dist.Normal().expand([self.latent_dim]).to_event(1))
            logits = self._apply(decoder, z)
            logits = sinh_link(logits) if self.link == "sinh" else logits
            if self.max_logit is not None:
                logits = logits.clip(-self.max_logit, self.max_logit)
            likelihood = ContinuousBernoulli(logits=logits).mask(~jnp.isnan(x))
            numpyro.sample("x", likelihood.to_event(1), obs=jnp.nan_to_num(x))

    def guide(self, x: Array) -> None:
        sizes = self.size, *self.hidden, 2 * self.latent_dim
        encoder = numpyro.param("encoder", lambda key: _initial(key, *sizes))
        loc, scale = jnp.split(
            self._apply(encoder, jnp.nan_to_num(x.reshape(len(x), -1))), 2, axis=-1
        )
        with numpyro.plate("items", len(x)):
            numpyro.sample("z", dist.Normal(loc, 1e-6 + jax.nn.softplus(scale)).to_event(1))

    @staticmethod
    def params_from(weights: Mapping[str, Any]) -> dict[str, Layers]:
        """NumPyro's parameters from a Pyro VAE's `state_dict()`, or from its safetensors file."""

        def layer(name: str) -> tuple[Array, Array]:
            bias = weights.get(f"{name}.bias", weights["decoder.bias"])
            return jnp.asarray(np.asarray(weights[f"{name}.weight"]).T), jnp.asarray(
                np.asarray(bias)
            )

        parts = ("encoder", "decoder")
        return {part: [layer(f"{part}.layers.{i}") for i in (0, 3, 6)] for part in parts}
