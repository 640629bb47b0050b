"""The VAE as a NumPyro model and guide."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from cb_ppl._extras import require

require("numpyro")

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from cb_ppl.core.arrays import is_traced

from ..support.files import user_path
from ..support.messages import one_of
from ..support.precision import narrowed
from .likelihoods.base import Likelihood, levels_for
from .likelihoods.families import positive
from .likelihoods.heads import HeadLikelihood
from .model import jax_networks, numpyro_settings, shapes
from .model.inputs import encoder_input, is_centred
from .settings import DENSE_LATENTS, Settings

__all__ = ["VAE"]
Params = dict[str, Any]

_LINEAR_LAYERS = 0, 3, 6
"""Their places in a dense Pyro network, where an activation and a dropout follow each."""


@jax.custom_jvp
def _filled(law: dist.Distribution, key: Array, values: Array, present: Array) -> Array:
    """Put draws in the gaps, for `Predictive`."""
    return jnp.where(present, values, law.sample(key))


@_filled.defjvp
def _left_unfilled(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """The gaps are masked, so a training step need not pay for draws."""
    law, _, values, _ = primals
    _, _, change, _ = tangents
    return jnp.broadcast_to(values, law.batch_shape), jnp.broadcast_to(change, law.batch_shape)


class VAE:
    """Hand `.model` and `.guide` to `numpyro.infer.SVI`. Both take a batch x; NaN is missing.

    They also take a `condition` of shape (items, numbers), which goes to both networks.

    Args:
        shape: of one item.
        encoder: your own Flax module, from x as you pass it to (loc, scale).
        decoder: your own, from z to the likelihood's outputs, laid out as for the Pyro `VAE`. They
            pass through the link, so add `link="identity"` if they are plain logits.
        levels: of the data, for the likelihoods that score levels; 0 if it has none.
        **settings: as for the Pyro `VAE`, like the arguments before them. The likelihood is any
            but `auto` and the paper's comparisons. Our networks are dense here, with no dropout or
            flows. A warning names each setting that only `train` applies.

    Raises:
        ValueError: for flows, our convolutions, or a likelihood that only Pyro has.

    >>> from numpyro.infer import SVI, Trace_ELBO
    >>> vae, x = VAE(64, latent_dim=2, hidden_dim=8), jnp.full((16, 64), 0.25)
    >>> svi = SVI(vae.model, vae.guide, numpyro.optim.Adam(1e-3), Trace_ELBO())
    >>> vae.encode(svi.get_params(svi.init(jax.random.key(0), x)), x).shape
    (16, 2)
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        latent_dim: int | None = 20,
        hidden_dim: int = 500,
        activation: str = Settings.activation,
        link: str = Settings.link,
        max_logit: float | None = None,
        encoder: Any = None,
        decoder: Any = None,
        levels: int = 256,
        **settings: Any,
    ) -> None:
        self.latent_dim = DENSE_LATENTS if latent_dim is None else latent_dim
        self.settings = Settings(
            latent_dim=self.latent_dim,
            hidden_dim=hidden_dim,
            activation=activation,
            link=link,
            max_logit=max_logit,
            **settings,
        )
        numpyro_settings.check(self.settings)
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.size = math.prod(self.shape)
        self.likelihood = HeadLikelihood(self.settings, levels_for(self.settings, levels))

        def network(own: Any, outputs: int) -> jax_networks.Network:
            if own is None:
                return jax_networks.dense(hidden_dim, outputs, activation)
            return jax_networks.from_flax(own)

        self._networks = {
            "encoder": network(encoder, 2 * self.latent_dim),
            "decoder": network(decoder, self.likelihood.outputs * self.size),
        }
        self._own_encoder = encoder is not None
        self._own_decoder = decoder is not None
        self._centre = jnp.full(self.size, 0.5) if is_centred(self.settings) else None
        self._spread: Array | None = None
        self._prior = dist.Normal().expand([self.latent_dim]).to_event(1)

    def model(self, x: Array, condition: Array | None = None) -> None:
        """Run p(z) p(x | z), for x of shape (items, …). Under `Predictive`, its gaps get draws."""
        self._check(x)
        item = np.shape(x)[1:] if np.ndim(x) > 2 else self.shape
        x = jnp.asarray(narrowed(x, jnp.result_type(float))).reshape(len(x), -1)
        example = jnp.zeros((len(x), self.latent_dim))
        params = {"decoder": self._param("decoder", example, condition)}
        if starts := self.likelihood.initial_weights(self.size):
            params["likelihood"] = numpyro.param("likelihood", jax.tree.map(jnp.asarray, starts))
        with numpyro.plate("items", len(x)):
            with numpyro.handlers.scale(scale=self.settings.beta):
                z = numpyro.sample("z", self._prior)
            likelihood, output = self._decoded(params, z, condition, item)
            law = likelihood.distribution(output)
            present = ~jnp.isnan(x)
            values = likelihood.observed(jnp.nan_to_num(x, nan=0.5))
            if (key := numpyro.prng_key()) is not None:
                values = _filled(law, key, values, present)
            numpyro.sample("x", law.mask(present).to_event(1), obs=values)

    def guide(self, x: Array, condition: Array | None = None) -> None:
        """Draw z from q(z | x)."""
        params = {"encoder": self._param("encoder", self._input(x), condition)}
        posterior = dist.Normal(*self._loc_scale(params, x, condition))
        with numpyro.handlers.scale(scale=self.settings.beta):
            with numpyro.plate("items", len(x)):
                numpyro.sample("z", posterior.to_event(1))
            if self.settings.free_bits:  # as in the Pyro guide
                each = dist.kl_divergence(posterior, dist.Normal())
                unused = jax.nn.relu(self.settings.free_bits - each.mean(axis=0))
                numpyro.factor("free_bits", len(x) * unused.sum())

    def encode(self, params: Params, x: Array, condition: Array | None = None) -> Array:
        """Give the means of q(z | x), of shape (items, latents), for SVI's `params`."""
        return self._loc_scale(params, x, condition)[0]

    def decode(self, params: Params, z: Array, condition: Array | None = None) -> Array:
        """Give the decoder's means in the data's units, of shape `(items, *shape)`."""
        likelihood, output = self._decoded(params, z, condition)
        return likelihood.mean(output).reshape(-1, *self.shape)

    def sample(
        self,
        params: Params,
        key: Array,
        count: int = 64,
        *,
        kind: str = "mean",
        condition: Array | None = None,
    ) -> Array:
        """Draw items, of shape `(count, *shape)`: the decoder's `mean`, or a `sample` from it."""
        one_of("kind", kind, ("mean", "sample"))
        for_latents, for_values = jax.random.split(key)
        z = self._prior.sample(for_latents, (count,))
        if kind == "mean":
            return self.decode(params, z, condition)
        likelihood, output = self._decoded(params, z, condition)
        values = likelihood.distribution(output).sample(for_values)
        return likelihood.in_data_units(values).reshape(-1, *self.shape)

    def _check(self, x: Array) -> None:
        """Under `jit` the values are not known, but SVI's `init` and `run` show them once."""
        found = np.shape(x)[1:]
        has_ours = not (self._own_encoder and self._own_decoder)
        if has_ours and not shapes.in_one_order(found, self.shape):
            raise ValueError(
                f"This VAE takes items of shape {self.shape}, not {found}. "
                "If the channels come first, pass jnp.moveaxis(x, 1, -1)."
            )
        if not is_traced(x) and (fault := self.likelihood.fault_in(np.asarray(x))):
            raise ValueError(fault)

    def _param(self, name: str, *inputs: Array | None) -> Any:
        given = [x for x in inputs if x is not None]
        return numpyro.param(name, lambda key: self._networks[name].init(key, *given))

    def _apply(self, name: str, params: Params, *inputs: Array | None) -> Any:
        return self._networks[name].apply(params[name], *(x for x in inputs if x is not None))

    def _input(self, x: Array) -> Array:
        if self._own_encoder and self.settings.missing == "masked":
            return x
        rows = jnp.asarray(x).reshape(len(x), -1)
        rows = encoder_input(rows, jnp.isnan(rows), self._centre, self._spread, self.settings)
        return rows.reshape(x.shape) if self._own_encoder else rows

    def _loc_scale(self, params: Params, x: Array, condition: Array | None) -> tuple[Array, Array]:
        output = self._apply("encoder", params, self._input(x), condition)
        if self._own_encoder:
            return output
        loc, scale = jnp.split(output, 2, axis=-1)
        return loc, positive(scale)

    def _decoded(
        self, params: Params, z: Array, condition: Array | None, item: tuple[int, ...] | None = None
    ) -> tuple[Likelihood, Array]:
        """Give the likelihood with its current weights, and the decoder's output in rows.

        `item` is the shape of the data that the output will score, if there is any.
        """
        output = self._apply("decoder", params, z, condition)
        outputs = self.likelihood.outputs
        shapes.check_output_size(output.shape, math.prod(z.shape[:-1]), outputs, self.shape)
        if item is not None:
            shapes.check_order(output.shape[z.ndim - 1 :], outputs, item)
        output = output.reshape(*z.shape[:-1], -1)
        return replace(self.likelihood, weights=params.get("likelihood", {})), output

    @staticmethod
    def params_from(weights: Mapping[str, Any]) -> Params:
        """Make NumPyro's parameters from a dense Pyro VAE's `state_dict()`, or its stored file."""
        arrays = {name: jnp.asarray(np.asarray(value)) for name, value in weights.items()}

        def layer(name: str) -> tuple[Array, Array]:
            # Only the decoder's last layer has no bias of its own.
            bias = arrays.get(f"{name}.bias", arrays["decoder.bias"])
            return arrays[f"{name}.weight"].T, bias

        params: Params = {
            part: [layer(f"{part}.layers.{i}") for i in _LINEAR_LAYERS]
            for part in ("encoder", "decoder")
        }
        prefix = "likelihood_weights."
        own = {
            name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)
        }
        return params | ({"likelihood": own} if own else {})

    @classmethod
    def load(cls, path: str | Path) -> tuple[Self, Params]:
        """Open a finished run folder as a model and its parameters. torch is not needed.

        A condition is passed as the run coded it: one column for each label, in sorted order, or
        an amount less its mean and over its sd, which settings.json lists.

        Raises:
            ValueError: if the run has other networks than our dense ones, or flows.
        """
        require("models")
        from safetensors.numpy import load_file

        from .storage import description

        path = user_path(path)
        described = description.read(path)
        shape = tuple(described["shape"])
        settings = described["settings"]
        if described["own_networks"] or Settings(**settings).is_convolutional(shape):
            raise ValueError(f"NumPyro can load only runs with our dense networks, unlike {path}.")
        vae = cls(shape, levels=described["levels"], **numpyro_settings.after_training(settings))
        vae.settings = replace(Settings(**settings), latent_dim=vae.latent_dim)
        weights = load_file(path / "weights.safetensors")
        vae._centre = jnp.asarray(weights["centre"]) if "centre" in weights else None
        vae._spread = jnp.asarray(weights["spread"]) if "spread" in weights else None
        if np.any(weights.get("mixture_prior.weights", 0)):
            vae._prior = _fitted_prior(weights)
        return vae, cls.params_from(weights)


def _fitted_prior(weights: Mapping[str, np.ndarray]) -> dist.Distribution:
    """Make the mixture that a run's `MixturePrior` holds."""
    used = weights["mixture_prior.weights"] > 0
    shares = jnp.asarray(weights["mixture_prior.weights"][used])
    means = jnp.asarray(weights["mixture_prior.means"][used])
    scales = jnp.asarray(weights["mixture_prior.scale_trils"][used])
    normals = dist.MultivariateNormal(means, scale_tril=scales)
    return dist.MixtureSameFamily(dist.Categorical(shares / shares.sum()), normals)
