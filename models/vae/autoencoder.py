"""The parts of a Pyro VAE: its networks, its prior and its likelihood."""

from cb_ppl._extras import require

require("pyro")

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.transforms import affine_autoregressive
from torch import Tensor, nn
from torch.distributions import Distribution, Transform, biject_to, constraints, kl_divergence
from torch.utils.weak import WeakTensorKeyDictionary

from ..support.choices import check_held
from ..support.isolation import validate_args
from ..support.state import ignoring
from . import common, hierarchy, networks
from .settings import ModelSettings, Settings

__all__ = ["Autoencoder"]

_MIN_DRAWS = 20_000
"""The mixture prior is fitted to at least this many draws, so few items give several each."""
_MATRICES_IN_A_FLOW = 30
"""A flow has about this many weights for each pair of latents."""
_ITEMS_PER_COMPONENT = 100
"""With fewer, a component's full covariance would overfit."""
_ROUGH_FIT = {"max_iter": 40, "tol": 0.01}
"""EM stops once a step gains under 0.01 nats, which is nothing beside an item's ELBO."""

OwnDecoder = nn.Module | Callable[[int], nn.Module]
"""A decoder, or a function that makes one from the number of outputs for each value."""

_VAES: WeakSet[nn.Module] = WeakSet()
_REGISTERED = WeakTensorKeyDictionary()
"""The weights that VAEs have registered. Any other value in the store is the user's."""
_IS_WANTED = ContextVar("is_wanted", default=True)


class Autoencoder(nn.Module):
    """The networks, prior and likelihood of a VAE. A subclass such as `VAE` adds model and guide.

    Args:
        shape: the shape of one item: a size, (height, width), (height, width, 3), or any shape that
            your own networks take.
        encoder: a module from x to (loc, scale), each of shape (items, latents). With
            `missing="masked"` its input keeps the NaNs.
        decoder: a module from z to logits of shape `(items, *shape)`, with channels last. If the
            likelihood needs K outputs for each value, the shape is `(items, K, *shape)`. Adjacent
            axes may be merged, down to flat rows. You may also pass a function from K to a module.
        levels: the number of the data's levels, for a discretised likelihood; 0 if it has none.
        conditions: the length of each item's condition vector.
        prior: `normal`, `mixture`, a distribution of latents that each lie in an interval or on the
            real line, or a function or module that returns one.
        likelihood: a name, or a function from the decoder's rows to a distribution of the values,
            such as a `Head` with `dim=-1`.
        settings: a `Settings`, such as a run's. Its training fields are not applied.
        **options: fields of `Settings`, such as `latent_dim` and `flows`. Only `train` measures the
            data, so the buffers `centre` and `spread` start at 1/2 and 1.

    Raises:
        ValueError: if an option would have no effect, such as one that only `train` applies.

    Attributes:
        kl_weight: multiplies `beta`. Raise it from near 0 to 1 for a warm-up in your own loop.
    """

    is_hierarchical = False
    centre: Tensor | None
    spread: Tensor | None
    encoder: Any
    decoder: Any

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        encoder: nn.Module | None = None,
        decoder: OwnDecoder | None = None,
        levels: int = 256,
        conditions: int = 0,
        prior: str | Distribution | Callable[[], Distribution] = "normal",
        likelihood: str | Callable[[Tensor], Distribution] = "cb",
        settings: Settings | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.own_prior = None if isinstance(prior, str) else prior
        parts = {"encoder": encoder, "decoder": decoder, "prior": prior, "likelihood": likelihood}
        options = common.options_of(parts, options, settings)
        self.settings = settings or self._settings_of(options, has_own_decoder=decoder is not None)
        if self.is_hierarchical != (self.settings.network == "hierarchical"):
            raise ValueError('A HierarchicalVAE, and no other, has network="hierarchical".')
        self.likelihood = common.likelihood_of(self.settings, levels, self.shape, likelihood)
        common.refuse_unapplied(options, self.likelihood, parts)
        self.latent_dim = networks.latent_dim(self.settings, self.shape)
        self.conditions = conditions
        self.kl_weight = 1.0
        self.encoder, self.decoder = self._networks(encoder, decoder)
        self._add_other_parts(self.settings)

    def _settings_of(self, options: dict[str, Any], has_own_decoder: bool) -> Settings:
        defaults: dict[str, Any] = {"link": "identity"} if has_own_decoder else {}
        if self.is_hierarchical:
            defaults |= {"network": "hierarchical", "centre": True}
        if self.own_prior is not None and (shape := self._own_prior_shape()):
            defaults["latent_dim"] = shape[-1]
        return Settings(**defaults | options)

    def _networks(
        self, encoder: nn.Module | None, decoder: OwnDecoder | None
    ) -> tuple[nn.Module, nn.Module]:
        """Return the user's networks, or the default ones where none is given."""
        if self.is_hierarchical and (encoder is not None or decoder is not None):
            raise ValueError("The hierarchical VAE takes no encoder or decoder of your own.")
        if decoder is not None and not isinstance(decoder, nn.Module):
            decoder = _make_decoder(decoder, self.likelihood.outputs)
        if encoder is not None and decoder is not None:
            return encoder, decoder
        sizes = networks.Sizes(
            shape=self.shape,
            inputs=2 if self.settings.missing == "masked" else 1,
            outputs=self.likelihood.outputs,
            latents=self.latent_dim,
            conditions=self.conditions,
        )
        if self.is_hierarchical:
            bottom_up = hierarchy.LadderEncoder(sizes, self.settings.dropout)
            return bottom_up, hierarchy.LadderDecoder(sizes)
        our_encoder, our_decoder = networks.build(sizes, self.settings)
        return (
            our_encoder if encoder is None else encoder,
            our_decoder if decoder is None else decoder,
        )

    def _add_other_parts(self, settings: ModelSettings) -> None:
        """Add the flows, the likelihood's weights, the prior, and the data's centre and spread."""
        matrices = _MATRICES_IN_A_FLOW * settings.flows
        matrices += settings.prior_components if settings.prior == "mixture" else 0
        remedy = "Use fewer latents or flows, or --prior normal."
        check_held("The flows and the prior", matrices * self.latent_dim**2, remedy)
        flows = [affine_autoregressive(self.latent_dim) for _ in range(settings.flows)]
        self.flows = nn.ModuleList(flows)

        size = math.prod(self.shape)
        starts = {
            name: torch.tensor(start, dtype=torch.get_default_dtype())
            for name, start in self.likelihood.initial_weights().items()
        }
        self.likelihood_weights = nn.ParameterDict(starts)
        self.likelihood.weights = self.likelihood_weights  # type: ignore[assignment]

        self.mixture_prior: MixturePrior | None = None
        if settings.prior == "mixture":
            self.mixture_prior = MixturePrior(settings.prior_components, self.latent_dim)
        centre = torch.full((size,), 0.5) if common.is_centred(settings) else None
        self.register_buffer("centre", centre)
        self.register_buffer("spread", torch.ones(size) if settings.standardise else None)

    # What a model and a guide call

    def register(self) -> None:
        """Register the trainable weights in Pyro's parameter store, as `vae.NAME`.

        Values that you have loaded into the store are kept. A second VAE gets `vae_2.NAME`.
        """
        _register(self)

    count = staticmethod(common.count_items)

    @property
    def kl_scale(self) -> float:
        """The weight of the latents' terms in the ELBO."""
        return self.settings.beta * self.kl_weight

    def prior(self, like: Tensor | None = None) -> TorchDistribution:
        """Return p(z). The standard normal takes its dtype and device from `like`, if given."""
        if self.own_prior is not None:
            own = self._own_prior()
            if (shape := self._own_prior_shape())[-1:] not in ((), (self.latent_dim,)):
                raise ValueError(f"The prior has the shape {shape}, not ({self.latent_dim},).")
            return own if own.event_shape else dist.Independent(own.expand([self.latent_dim]), 1)
        if self.mixture_prior is not None and self.mixture_prior.fitted:
            return self.mixture_prior.distribution()
        return self.standard_normal((self.latent_dim,), like)

    def _own_prior(self) -> Distribution:
        own: Any = self.own_prior
        return own if isinstance(own, Distribution) else own()

    def _own_prior_shape(self) -> tuple[int, ...]:
        own = self._own_prior()
        return (*own.batch_shape, *own.event_shape)

    def standard_normal(self, shape: tuple[int, ...], like: Tensor | None = None) -> Distribution:
        """Return N(0, I) with this event shape, on the device of `like` or of the weights."""
        like = next(self.parameters()) if like is None else like
        # A plain number as the scale would be copied to an accelerator at every step.
        normal = dist.Normal(like.new_zeros(shape), like.new_ones(shape), validate_args())
        return normal.to_event(len(shape))

    @property
    def detail_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the latents below z, from the top. Only the hierarchy has any."""
        return self.decoder.detail_shapes if self.is_hierarchical else []

    def outputs(
        self,
        z: Tensor,
        condition: Tensor | None = None,
        x: Tensor | None = None,
        details: list[Tensor] | None = None,
    ) -> Tensor:
        """Return the decoder's outputs for the likelihood, as one row for each z.

        If x is given, check that the decoder's axes are in the same order as x's.
        """
        given = self._given(condition)
        if self.is_hierarchical:
            return self.decoder(z, condition, details).to(z.dtype)
        rows = z.reshape(-1, self.latent_dim)
        for_each_z = (one.expand(*z.shape[:-1], -1).reshape(len(rows), -1) for one in given)
        output = self.decoder(rows, *for_each_z)
        count = self.likelihood.outputs
        common.check_decoder_output(output.shape, len(rows), count, self.shape, x)
        return output.reshape(*z.shape[:-1], count * math.prod(self.shape)).to(z.dtype)

    def observe(self, outputs: Tensor, x: Tensor | None) -> tuple[Distribution, Tensor | None]:
        """Return the distribution of the site "x", masked where x is NaN, and its observed value.

        Without gradients, as in `Predictive`, missing values are replaced by draws.
        """
        likelihood = self.likelihood.objective(outputs)
        if x is not None:
            x, present = self.observed(x)
            if isinstance(present, Tensor):
                x = x if torch.is_grad_enabled() else x.where(present, likelihood.sample())
                likelihood = likelihood.mask(present)
        return likelihood.to_event(len(self.likelihood.event_shape)), x

    def bottom_up(
        self, x: Tensor, condition: Tensor | None = None
    ) -> tuple[Distribution, list[hierarchy.Feature]]:
        """Return the hierarchy's q(z | x), and the encoder's features for each layer of details."""
        self._given(condition)
        loc, scale, features = self.encoder.climb(self._encoder_input(x), condition)
        return self._transformed_normal(loc, scale), features

    def charge_free_bits(self, posterior: TorchDistribution) -> None:
        """Add a factor to the guide that raises each latent's KL to at least `free_bits`."""
        normal = posterior.base_dist
        each = kl_divergence(normal, self.standard_normal((), normal.loc))
        unused = len(each) * (self.settings.free_bits - each.mean(dim=0)).relu().sum()
        # This is `pyro.factor`, which has no `validate_args`.
        unit = dist.Unit(unused, has_rsample=True, validate_args=validate_args())
        pyro.sample("free_bits", unit, obs=unit.sample(), infer={"is_auxiliary": True})

    # After training

    @torch.no_grad()
    def fit_prior(self, batches: Iterable[Tensor | tuple[Tensor, Tensor | None]]) -> None:
        """Fit a `prior="mixture"` to batches of training data: each x, or (x, condition)."""
        if self.mixture_prior is None:
            raise ValueError('This VAE has no prior to fit: make it with prior="mixture".')
        posteriors = [
            self.posterior(*x) if isinstance(x, tuple) else self.posterior(x) for x in batches
        ]
        items = sum(posterior.batch_shape[0] for posterior in posteriors)
        each = (math.ceil(_MIN_DRAWS / items),)
        draws = torch.cat([posterior.sample(each).flatten(0, 1) for posterior in posteriors])
        self.mixture_prior.fit(draws.cpu().numpy(), items, self.settings.seed)

    def posterior(self, x: Tensor, condition: Tensor | None = None) -> TorchDistribution:
        """Return q(z | x)."""
        return self._transformed_normal(*self._loc_scale(x, condition))

    def encode(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Return the mean of q(z | x). With flows or a bounded prior, the base mean transformed."""
        z, _ = self._loc_scale(x, condition)
        for transform in self._transforms():
            z = transform(z)
        return z

    def _transformed_normal(self, loc: Tensor, scale: Tensor) -> TorchDistribution:
        normal = dist.Normal(loc, scale, validate_args()).to_event(1)
        if not (transforms := self._transforms()):
            return normal
        return dist.TransformedDistribution(normal, transforms, validate_args=validate_args())

    def _transforms(self) -> list[Transform]:
        """List the flows, and then any map onto the support of the user's prior."""
        support = constraints.real if self.own_prior is None else self._own_prior().support
        support = common.scalar_support(support)
        return [*self.flows, *([] if support is constraints.real else [biject_to(support)])]

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """Return the decoder's means in the data's units, of shape `(…, *shape)`."""
        mean = self.likelihood.mean(self.outputs(z, condition))
        return mean.reshape(*z.shape[:-1], *self.shape)

    def observed(self, x: Tensor) -> tuple[Tensor, Tensor | bool]:
        """Return the data in the shape of the site "x", and a mask of the values present."""
        self._check_layout(x)
        x = x.reshape(len(x), *self.likelihood.event_shape)
        if validate_args() and (fault := self.likelihood.fault_in(x)):
            raise ValueError(fault)
        if not _may_have_nan(x):
            return self.likelihood.observed(x), True
        filled = x.nan_to_num(0.5)  # that keeps NaN out of gradients, and the mask drops it
        return self.likelihood.observed(filled), ~x.isnan()

    def _given(self, condition: Tensor | None) -> tuple[Tensor, ...]:
        """Return the networks' extra arguments: the condition, if there is one."""
        found = 0 if condition is None else condition.shape[-1]
        if found != self.conditions:
            raise ValueError(
                f"This VAE takes a condition of {self.conditions} numbers, not {found}."
            )
        return () if condition is None else (condition,)

    def _encoder_input(self, x: Tensor) -> Tensor:
        """Return x centred and filled: as rows for our encoder, in x's shape for the user's."""
        self._check_layout(x)
        is_ours = isinstance(self.encoder, networks.Encoder)
        is_masked = self.settings.missing == "masked"
        if is_masked and not is_ours:
            return x
        rows = x.reshape(len(x), -1)
        missing = rows.isnan() if is_masked or _may_have_nan(rows) else None
        rows = self.likelihood.observed(rows)
        rows = common.encoder_input(rows, missing, self.centre, self.spread, self.settings)
        return rows if is_ours else rows.reshape(x.shape)

    def _loc_scale(self, x: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self._encoder_input(x)
        output = self.encoder(x, *self._given(condition))
        common.check_encoder_output(output, len(x), self.latent_dim)
        return output[0].to(x.dtype), output[1].to(x.dtype)

    def _check_layout(self, x: Tensor) -> None:
        if isinstance(self.encoder, networks.Encoder) or isinstance(self.decoder, networks.Decoder):
            common.check_layout(x.shape[1:], self.shape, "x.permute(0, 2, 3, 1)")


def _may_have_nan(x: Tensor) -> bool:
    """On an accelerator, training always masks, which costs less than a synchronisation."""
    if not x.is_cpu and torch.is_grad_enabled():
        return True
    return bool(x.sum().isnan())


def _make_decoder(make: Callable[[int], nn.Module], outputs: int) -> nn.Module:
    wanted = "The decoder must be a torch module, or a function from a number of outputs to one"
    decoder = make(outputs) if callable(make) else make
    if not isinstance(decoder, nn.Module):
        raise ValueError(f"{wanted}, but what it gave is of type {type(decoder).__name__}.")
    return decoder


class MixturePrior(nn.Module):
    """A Gaussian mixture that is fitted to the latents after training. Until then it is unused."""

    weights: Tensor
    means: Tensor
    scale_trils: Tensor

    def __init__(self, components: int, latent_dim: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(components))
        self.register_buffer("means", torch.zeros(components, latent_dim))
        self.register_buffer("scale_trils", torch.eye(latent_dim).repeat(components, 1, 1))

    @property
    def fitted(self) -> bool:
        return bool(self.weights.any())

    def forget(self) -> None:
        """Go back to the standard normal."""
        self.weights.zero_()

    def distribution(self) -> TorchDistribution:
        """Make the mixture of the components that the fit used."""
        used = self.weights > 0
        checks = {"validate_args": validate_args()}
        means, scale_trils = self.means[used], self.scale_trils[used]
        normals = dist.MultivariateNormal(means, scale_tril=scale_trils, **checks)
        choice = dist.Categorical(self.weights[used], **checks)
        return dist.MixtureSameFamily(choice, normals, **checks)

    def fit(self, draws: np.ndarray, items: int, seed: int) -> None:
        """Fit it to draws from the posteriors of `items` items. Few items get fewer components."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        count = int(np.clip(items // _ITEMS_PER_COMPONENT, 1, len(self.weights)))
        mixture = GaussianMixture(count, random_state=seed % 2**32, **_ROUGH_FIT)
        with ignoring(ConvergenceWarning):
            mixture.fit(draws.astype(float))
        self.forget()
        self.weights[:count] = torch.tensor(mixture.weights_)
        self.means[:count] = torch.tensor(mixture.means_)
        self.scale_trils[:count] = torch.tensor(np.linalg.cholesky(mixture.covariances_))


@contextmanager
def unregistered() -> Iterator[None]:
    """Skip the store in this thread, for a loop whose optimiser holds the weights itself."""
    token = _IS_WANTED.set(False)
    try:
        yield
    finally:
        _IS_WANTED.reset(token)


def _register(vae: nn.Module) -> None:
    """Register the trainable weights, under keys that no other VAE is using."""
    if not _IS_WANTED.get():
        return
    _VAES.add(vae)
    store = pyro.get_param_store()
    for name, weight in vae.named_parameters():
        if weight.requires_grad:
            key = store.param_name(weight) or _free_key(name)
            if key in store and store[key] is not weight:
                _take_over(key, weight)
            _REGISTERED[weight] = True
            pyro.param(key, weight)


@torch.no_grad()
def _take_over(key: str, weight: nn.Parameter) -> None:
    """Copy a value that the user has loaded into the weight. Drop one left by an earlier VAE."""
    store = pyro.get_param_store()
    stored = store[key]
    if stored not in _REGISTERED:
        if stored.shape != weight.shape:
            raise ValueError(
                f"Pyro's store has {key!r} of shape {tuple(stored.shape)}, and this VAE needs "
                f"{tuple(weight.shape)}. Make the VAE as before, or call pyro.clear_param_store()."
            )
        weight.copy_(stored)
    del store[key]


def _free_key(name: str) -> str:
    """Return `vae.NAME`, or `vae_2.NAME` and so on while another VAE is using that."""
    store = pyro.get_param_store()

    def in_use(key: str) -> bool:
        others = (weight for vae in _VAES for weight in vae.parameters())
        return key in store and any(store[key] is weight for weight in others)

    numbered = (f"vae_{number}.{name}" for number in itertools.count(2))
    keys = itertools.chain([f"vae.{name}"], numbered)
    return next(key for key in keys if not in_use(key))
