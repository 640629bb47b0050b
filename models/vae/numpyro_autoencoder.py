"""The parts of a NumPyro VAE: its networks, its prior and its likelihood."""

from cb_ppl._extras import require

require("numpyro")

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to, constraints
from numpyro.distributions.transforms import Transform

from cb_ppl.core.arrays import is_traced, narrowed

from ..support.choices import VAE_HEADS
from ..support.files import user_path
from ..support.messages import one_of, warn_of_fit
from . import common
from .likelihoods import Likelihood, positive
from .settings import DENSE_LATENTS, Settings, changes_values, refuse_auto

__all__ = ["Autoencoder"]

Params = dict[str, Any]

_LINEAR_LAYERS = 0, 3, 6
"""Their indices in a dense Pyro network, where an activation and a dropout follow each."""
_APPLIED = set(common.APPLIED) - {"prior", "prior_components", "standardise", "dropout", "seed"}
"""Only Pyro's VAE applies those five. `VAE.load` can open a run that had them."""

_Layers = list[tuple[Array, Array]]


class Autoencoder:
    """The networks, prior and likelihood of a VAE. A subclass such as `VAE` adds model and guide.

    Args:
        shape: the shape of one item.
        encoder: a Flax module from x to (loc, scale), each of shape (items, latents). With
            `missing="masked"` its input keeps the NaNs.
        decoder: a Flax module from z to logits of shape `(items, *shape)`. If the likelihood needs
            K outputs for each value, the shape is `(items, K, *shape)`. Either may be flat.
        levels: the number of the data's levels, for a discretised likelihood; 0 if it has none.
        prior: a distribution of the latents, or a function that returns one. The function may call
            `numpyro.param`.
        likelihood: a name, or a function from the decoder's rows to a distribution of the values,
            such as a `Head`. The paper's comparisons are in Pyro only.
        settings: a `Settings`, such as a run's. Its training fields are not applied.
        **options: fields of `Settings`, such as `latent_dim` and `hidden_dim`. The default networks
            are dense, with no dropout or flows.

    Raises:
        ValueError: if an option would have no effect, or needs something that only Pyro has.
    """

    model: Callable[..., Array]

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        encoder: Any = None,
        decoder: Any = None,
        levels: int = 256,
        prior: str | Distribution | Callable[[], Distribution] = "normal",
        likelihood: str | Callable[[Array], Distribution] = "cb",
        settings: Settings | None = None,
        **options: Any,
    ) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.size = math.prod(self.shape)
        self.encoder, self.decoder = encoder, decoder
        self.own_prior = None if isinstance(prior, str) else prior
        parts = {"encoder": encoder, "decoder": decoder, "prior": prior, "likelihood": likelihood}
        options = common.options_of(parts, options, settings)
        self.settings = settings or self._settings_of(options)
        _refuse_pyro_only(self.settings)
        self.likelihood = common.likelihood_of(self.settings, levels, self.shape, likelihood)
        common.refuse_unapplied(options, self.likelihood, parts, _APPLIED)
        self.latent_dim = self.settings.latent_dim or DENSE_LATENTS
        self.centre = jnp.full(self.size, 0.5) if common.is_centred(self.settings) else None
        self.spread: Array | None = None
        self._networks = {
            "encoder": self._network(encoder, 2 * self.latent_dim),
            "decoder": self._network(decoder, self.likelihood.outputs * self.size),
        }

    def _settings_of(self, options: dict[str, Any]) -> Settings:
        defaults: dict[str, Any] = {"latent_dim": DENSE_LATENTS}
        if self.decoder is not None:
            defaults["link"] = "identity"
        if self.own_prior is not None:
            prior = handlers.block(handlers.seed(self._own_prior, 0))()
            if prior.shape():
                defaults["latent_dim"] = prior.shape()[-1]
        return Settings(**defaults | options)

    def _network(self, own: Any, outputs: int) -> "_Network":
        if own is None:
            return _dense(self.settings.hidden_dim, outputs, self.settings.activation)
        return _from_flax(own)

    # What a model and a guide call

    count = staticmethod(common.count_items)

    def prior(self) -> Distribution:
        """Return p(z). A scalar prior is expanded over the latents."""
        prior = dist.Normal() if self.own_prior is None else self._own_prior()
        if prior.shape()[-1:] not in ((), (self.latent_dim,)):
            raise ValueError(f"The prior has the shape {prior.shape()}, not ({self.latent_dim},).")
        return prior if prior.event_shape else prior.expand([self.latent_dim]).to_event(1)

    def _own_prior(self) -> Distribution:
        own: Any = self.own_prior
        return own if isinstance(own, Distribution) else own()

    def posterior(self, x: Array, condition: Array | None = None) -> Distribution:
        """Return q(z | x). The encoder's weights are the parameter "encoder"."""
        normal = self._normal(x, condition)
        to_support = self._to_support()
        return normal if to_support is None else dist.TransformedDistribution(normal, to_support)

    def _to_support(self) -> Transform | None:
        """Return the map onto the prior's support, unless that is all of the real line."""
        support = common.scalar_support(self.prior().support)
        return None if support == constraints.real else biject_to(support)

    def _normal(self, x: Array, condition: Array | None) -> Distribution:
        output = self._run("encoder", self._encoder_input(x), condition)
        if self.encoder is None:
            loc, scale = jnp.split(output, 2, axis=-1)
            output = loc, positive(scale)
        common.check_encoder_output(output, len(x), self.latent_dim)
        return dist.Normal(*output).to_event(1)

    def outputs(self, z: Array, condition: Array | None = None, x: Array | None = None) -> Array:
        """Return the decoder's outputs, as one row for each z. Its weights are "decoder".

        If x is given, check that the decoder's axes are in the same order as x's.
        """
        rows = jnp.reshape(z, (-1, self.latent_dim))
        if condition is not None:
            condition = jnp.broadcast_to(condition, (*z.shape[:-1], condition.shape[-1]))
            condition = condition.reshape(len(rows), -1)
        output = self._run("decoder", rows, condition)
        count = self.likelihood.outputs
        common.check_decoder_output(output.shape, len(rows), count, self.shape, x)
        return output.reshape(*z.shape[:-1], count * self.size)

    def observe(self, outputs: Array, x: Array | None) -> tuple[Distribution, Array | None]:
        """Return the distribution of the site "x", masked where x is NaN, and its observed value.

        Without gradients, as in `Predictive`, missing values are replaced by draws. The levels of x
        are checked in SVI's `init` and `run`, but cannot be under `jit`.
        """
        likelihood = self._weighted_likelihood().distribution(outputs)
        event_shape = self.likelihood.event_shape
        if x is None:
            return likelihood.to_event(len(event_shape)), None
        self._check_layout(x)
        if not is_traced(x) and (fault := self.likelihood.fault_in(np.asarray(x))):
            raise ValueError(fault)
        values = jnp.asarray(narrowed(x, jnp.result_type(float))).reshape(len(x), *event_shape)
        if is_traced(x) or np.isnan(np.asarray(x)).any():
            present = ~jnp.isnan(values)
            values = jnp.nan_to_num(values, nan=0.5)  # that keeps NaN out of the gradients
            if (key := numpyro.prng_key()) is not None:
                values = _filled(likelihood, key, values, present)
            likelihood = likelihood.mask(present)
        return likelihood.to_event(len(event_shape)), values

    def unused_free_bits(self, posterior: dist.Independent) -> Array:
        """Return the penalty that raises each latent's KL to at least `free_bits`."""
        each = dist.kl_divergence(posterior.base_dist, dist.Normal())
        return len(each) * jax.nn.relu(self.settings.free_bits - each.mean(axis=0)).sum()

    def _run(self, name: str, rows: Array, condition: Array | None) -> Any:
        network = self._networks[name]
        inputs = (rows,) if condition is None else (rows, condition)
        # With a function as the initial value, older NumPyros could not render the model.
        if (weights := numpyro.param(name)) is None:
            weights = numpyro.param(name, network.init(numpyro.prng_key(), *inputs))
        return network.apply(weights, *inputs)

    def _weighted_likelihood(self) -> Likelihood:
        """Return the likelihood with the current values of any parameters of its own."""
        if not (starts := self.likelihood.initial_weights()):
            return self.likelihood
        weights: Any = numpyro.param("likelihood", jax.tree.map(jnp.asarray, starts))
        return replace(self.likelihood, weights=weights)

    def _encoder_input(self, x: Array) -> Array:
        """Return x centred and filled: as rows for our encoder, in x's shape for the user's."""
        self._check_layout(x)
        if self.encoder is not None and self.settings.missing == "masked":
            return x
        rows = jnp.asarray(x).reshape(len(x), -1)
        rows = common.encoder_input(rows, jnp.isnan(rows), self.centre, self.spread, self.settings)
        return rows if self.encoder is None else rows.reshape(x.shape)

    def _check_layout(self, x: Array) -> None:
        if self.encoder is None or self.decoder is None:
            common.check_layout(np.shape(x)[1:], self.shape, "jnp.moveaxis(x, 1, -1)")

    # After training

    def encode(self, params: Params, x: Array, condition: Array | None = None) -> Array:
        """Return the means of q(z | x), of shape (items, latents), for SVI's `params`."""
        with handlers.block(), handlers.substitute(data=params):
            z, to_support = self._normal(x, condition).mean, self._to_support()
        return z if to_support is None else to_support(z)

    def decode(self, params: Params, z: Array, condition: Array | None = None) -> Array:
        """Return the decoder's means in the data's units, of shape `(…, *shape)`."""
        with handlers.block(), handlers.substitute(data=params):
            mean = self._weighted_likelihood().mean(self.outputs(z, condition))
        return mean.reshape(*z.shape[:-1], *self.shape)

    def sample(
        self,
        params: Params,
        key: Array,
        count: int = 64,
        *,
        kind: str = "mean",
        condition: Array | None = None,
    ) -> Array:
        """Run the model for `count` new items, or for one for each row of conditions.

        Returns:
            The decoder's `mean`, or a `sample` from it, of shape `(items, *shape)`.
        """
        one_of("kind", kind, ("mean", "sample"))
        model = handlers.seed(handlers.substitute(self.model, params), key)
        with handlers.block():
            sites = handlers.trace(model).get_trace(None, condition, count)
        if kind == "mean":
            return self.decode(params, sites["z"]["value"], condition)
        return sites["x"]["value"].reshape(-1, *self.shape)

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

        Pass a condition as the run encoded it: labels one-hot in sorted order, and a number
        standardised by the mean and sd in settings.json.

        Raises:
            ValueError: if the run has other networks than our dense ones, or flows.
        """
        require("models")
        from safetensors.numpy import load_file

        from . import description

        path = user_path(path)
        described = description.read(path)
        shape = tuple(described["shape"])
        settings = Settings(**described["settings"])
        if described["own_networks"] or settings.is_convolutional(shape):
            raise ValueError(f"NumPyro can load only runs with our dense networks, unlike {path}.")
        vae = cls(shape, levels=described["levels"], settings=settings)
        if changes_values(settings):
            warn_of_fit(
                f"The run was trained with warp={settings.warp} and clip_data={settings.clip_data}."
                " Apply the same to the data that you pass."
            )
        weights = load_file(path / "weights.safetensors")
        vae.centre = jnp.asarray(weights["centre"]) if "centre" in weights else None
        vae.spread = jnp.asarray(weights["spread"]) if "spread" in weights else None
        if np.any(weights.get("mixture_prior.weights", 0)):
            vae.own_prior = _fitted_prior(weights)
        return vae, cls.params_from(weights)


def _fitted_prior(weights: Mapping[str, np.ndarray]) -> Distribution:
    """Make the mixture that a run's `MixturePrior` holds."""
    used = weights["mixture_prior.weights"] > 0
    proportions, means, scale_trils = (
        jnp.asarray(weights[f"mixture_prior.{name}"][used])
        for name in ("weights", "means", "scale_trils")
    )
    normals = dist.MultivariateNormal(means, scale_tril=scale_trils)
    return dist.MixtureSameFamily(dist.Categorical(proportions / proportions.sum()), normals)


@jax.custom_jvp
def _filled(likelihood: Distribution, key: Array, values: Array, present: Array) -> Array:
    """Replace missing values by draws, for `Predictive`."""
    return jnp.where(present, values, likelihood.sample(key))


@_filled.defjvp
def _left_unfilled(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    """Missing values are masked, so a training step skips the draws."""
    likelihood, _, values, _ = primals
    _, _, change, _ = tangents
    shape = likelihood.batch_shape
    return jnp.broadcast_to(values, shape), jnp.broadcast_to(change, shape)


def _refuse_pyro_only(settings: Settings) -> None:
    refuse_auto(settings.likelihood)
    one_of("In NumPyro, the likelihood", settings.likelihood, VAE_HEADS)
    if settings.network not in ("auto", "dense"):
        raise ValueError(
            f"In NumPyro the VAE has no network={settings.network!r}. Use Pyro's VAE, or give "
            "Flax networks of your own."
        )
    if settings.flows:
        raise ValueError("In NumPyro the VAE has no flows. Use Pyro's VAE.")


class _Network(NamedTuple):
    """A network as two pure functions."""

    init: Callable[..., Any]
    """From a key and example inputs to weights."""
    apply: Callable[..., Any]
    """From weights and inputs to outputs."""


def _new_layer(key: Array, inputs: int, outputs: int) -> tuple[Array, Array]:
    """Draw the weights and the bias as torch does, so that both back ends learn alike."""
    drawn = jax.random.uniform(key, (inputs + 1, outputs), minval=-1, maxval=1) / math.sqrt(inputs)
    return drawn[:-1], drawn[-1]


def _dense(hidden: int, outputs: int, activation: str) -> _Network:
    """Make a network of two hidden layers, which concatenates its inputs."""

    def init(key: Array, *inputs: Array) -> _Layers:
        sizes = sum(x.shape[-1] for x in inputs), hidden, hidden, outputs
        shapes = list(itertools.pairwise(sizes))
        keys = jax.random.split(key, len(shapes))
        return [_new_layer(key, *shape) for key, shape in zip(keys, shapes, strict=True)]

    def apply(layers: _Layers, *inputs: Array) -> Array:
        *hidden_layers, (last_weight, last_bias) = layers
        x = jnp.concatenate(inputs, axis=-1)
        for weight, bias in hidden_layers:
            x = getattr(jax.nn, activation)(x @ weight + bias)
        return x @ last_weight + last_bias

    return _Network(init, apply)


def _from_flax(module: Any) -> _Network:
    """Wrap a module of `flax.linen` or of `flax.nnx`, whose only state is its weights."""
    if hasattr(module, "init"):
        return _Network(
            lambda key, *inputs: module.init(key, *inputs)["params"],
            lambda weights, *inputs: module.apply({"params": weights}, *inputs),
        )
    from flax import nnx

    graph, weights, *rest = nnx.split(module, nnx.Param, ...)
    leaves, structure = jax.tree.flatten(weights)

    def apply(leaves: list[Array], *inputs: Array) -> Any:
        return nnx.merge(graph, jax.tree.unflatten(structure, leaves), *rest)(*inputs)

    return _Network(lambda key, *inputs: leaves, apply)
