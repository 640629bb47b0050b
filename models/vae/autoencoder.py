"""The parts of a Pyro VAE: its networks, its prior and its likelihood."""

from cb_ppl._extras import require

require("pyro")

import math
from collections.abc import Callable, Iterable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.transforms import affine_autoregressive
from torch import Tensor, nn
from torch.distributions import Distribution, Transform, biject_to, constraints, kl_divergence

from ..support.choices import check_held
from ..support.isolation import validate_args
from .model import ladder, networks, parameter_store, shapes
from .model.applied import likelihood_of, options_of, refuse_unapplied
from .model.inputs import encoder_input, is_centred
from .model.prior import MixturePrior
from .settings import ModelSettings, Settings

__all__ = ["Autoencoder"]

_LEAST_DRAWS = 20_000
"""With few items each gives several draws, so that the prior covers their whole posteriors."""
_MATRICES_IN_A_FLOW = 30
"""A flow has about so many weights for each pair of latents."""

OwnDecoder = nn.Module | Callable[[int], nn.Module]
"""A decoder, or what makes one from the number of outputs that each value needs."""


class Autoencoder(nn.Module):
    """All of a VAE but its model and guide, which a subclass such as `VAE` adds.

    Args:
        shape: of one item: a size, (height, width) or (height, width, 3); or any that your own
            networks take.
        encoder: your own, from x as you pass it to (loc, scale), each of shape (items, latents).
            With `missing="masked"` it gets the NaNs themselves.
        decoder: your own, from z to logits of shape `(items, *shape)`, with any channels last. For
            a likelihood with several outputs, it gives `(items, outputs, *shape)`. Either may be
            flat. In place of the module, you may give a function that makes it from `outputs`.
        levels: of the data, for the likelihoods that score levels; 0 if it has none.
        conditions: how many numbers each item's condition has.
        prior: `normal`, `mixture`, any distribution of the latents, or a function or a module
            that returns one.
        likelihood: a name, or a function from the decoder's rows to a distribution of the values,
            such as a `Head` with `dim=-1`.
        settings: a whole `Settings`, as a run has it. Its training fields are yours to apply.
        **options: in its place, fields of `Settings` such as `latent_dim` and `flows`. Only `train`
            measures the data: the buffers `centre` and `spread` start at 1/2 and 1.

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
        options = options_of(parts, options, settings)
        self.settings = settings or self._settings_of(options, has_own_decoder=decoder is not None)
        if self.is_hierarchical != (self.settings.network == "hierarchical"):
            raise ValueError('A HierarchicalVAE, and no other, has network="hierarchical".')
        self.likelihood = likelihood_of(self.settings, levels, self.shape, likelihood)
        refuse_unapplied(options, self.likelihood, parts)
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
        """Take the user's networks, and ours in place of any that is not given."""
        if self.is_hierarchical and (encoder is not None or decoder is not None):
            raise ValueError("The hierarchical VAE takes no encoder or decoder of your own.")
        if decoder is not None and not isinstance(decoder, nn.Module):
            decoder = _made_by(decoder, self.likelihood.outputs)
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
            return ladder.LadderEncoder(sizes, self.settings.dropout), ladder.LadderDecoder(sizes)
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
        self.register_buffer("centre", torch.full((size,), 0.5) if is_centred(settings) else None)
        self.register_buffer("spread", torch.ones(size) if settings.standardise else None)

    # What a model and a guide call

    def register(self) -> None:
        """Enter all trainable weights in Pyro's store, as `vae.NAME`.

        Values that you have loaded into the store are kept. A second VAE gets `vae_2.NAME`.
        """
        parameter_store.register(self)

    def count(self, x: Tensor | None, condition: Tensor | None, size: int | None) -> int:
        """Return the number of items: that of x, or else of the conditions, or else `size`."""
        if x is not None:
            return len(x)
        if condition is not None and condition.ndim > 1:
            return len(condition)
        if size is None:
            raise ValueError("Give x, or the `size` of the batch to draw.")
        return size

    @property
    def kl_scale(self) -> float:
        """The weight of the latents' terms in the ELBO."""
        return self.settings.beta * self.kl_weight

    def prior(self, like: Tensor | None = None) -> TorchDistribution:
        """Return p(z). The standard normal has the type and device of `like`, or the weights'."""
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
        """Return one with this event shape, and the type and device of a tensor or the weights."""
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

        Given the data x, check that the decoder's axes are in its order.
        """
        given = self._given(condition)
        if self.is_hierarchical:
            return self.decoder(z, condition, details).to(z.dtype)
        rows = z.reshape(-1, self.latent_dim)
        for_each_z = (one.expand(*z.shape[:-1], -1).reshape(len(rows), -1) for one in given)
        output = self.decoder(rows, *for_each_z)
        count = self.likelihood.outputs
        shapes.check_output_size(output.shape, len(rows), count, self.shape)
        if x is not None:
            shapes.check_order(output.shape[1:], count, x.shape[1:] if x.ndim > 2 else self.shape)
        return output.reshape(*z.shape[:-1], count * math.prod(self.shape)).to(z.dtype)

    def observe(self, outputs: Tensor, x: Tensor | None) -> tuple[Distribution, Tensor | None]:
        """Return the distribution of the site "x", with any gaps masked, and its observed value.

        Without gradients, as in `Predictive`, the gaps get draws.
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
    ) -> tuple[Distribution, list[ladder.Feature]]:
        """Return the hierarchy's q(z | x), and what its encoder tells each layer of details."""
        self._given(condition)
        loc, scale, features = self.encoder.climb(self._encoder_input(x), condition)
        return self._transformed_normal(loc, scale), features

    def charge_free_bits(self, posterior: TorchDistribution) -> None:
        """Add a factor to the guide, for what the latents' KLs lack of their free bits."""
        normal = posterior.base_dist
        each = kl_divergence(normal, self.standard_normal((), normal.loc))
        unused = len(each) * (self.settings.free_bits - each.mean(dim=0)).relu().sum()
        # It is `pyro.factor`, which takes no `validate_args`.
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
        each = (math.ceil(_LEAST_DRAWS / items),)
        draws = torch.cat([posterior.sample(each).flatten(0, 1) for posterior in posteriors])
        self.mixture_prior.fit(draws.cpu().numpy(), items, self.settings.seed)

    def posterior(self, x: Tensor, condition: Tensor | None = None) -> TorchDistribution:
        """Return q(z | x)."""
        return self._transformed_normal(*self._loc_scale(x, condition))

    def encode(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Return the mean of q(z | x); where that is a transformed normal, its mean's image."""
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
        support: Any = constraints.real if self.own_prior is None else self._own_prior().support
        while hasattr(support, "base_constraint"):  # as of an event or a mixture
            support = support.base_constraint
        if support.event_dim:
            raise ValueError(f"The guide cannot cover a prior whose support is {support}.")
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
        if not _may_have_gaps(x):
            return self.likelihood.observed(x), True
        filled = x.nan_to_num(0.5)  # that keeps NaN out of gradients, and the mask drops it
        return self.likelihood.observed(filled), ~x.isnan()

    def _given(self, condition: Tensor | None) -> tuple[Tensor, ...]:
        """Return the networks' further arguments: the condition, or none."""
        found = 0 if condition is None else condition.shape[-1]
        if found != self.conditions:
            raise ValueError(
                f"This VAE takes a condition of {self.conditions} numbers, not {found}."
            )
        return () if condition is None else (condition,)

    def _encoder_input(self, x: Tensor) -> Tensor:
        """Return our encoder rows, and the user's own the shape that x came in."""
        self._check_layout(x)
        is_ours = isinstance(self.encoder, networks.Encoder)
        is_masked = self.settings.missing == "masked"
        if is_masked and not is_ours:
            return x
        rows = x.reshape(len(x), -1)
        missing = rows.isnan() if is_masked or _may_have_gaps(rows) else None
        rows = self.likelihood.observed(rows)
        rows = encoder_input(rows, missing, self.centre, self.spread, self.settings)
        return rows if is_ours else rows.reshape(x.shape)

    def _loc_scale(self, x: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self._encoder_input(x)
        output = self.encoder(x, *self._given(condition))
        if isinstance(output, Tensor) or output[0].shape != (len(x), self.latent_dim):
            raise ValueError(
                f"The encoder must return (loc, scale), each of shape (items, {self.latent_dim}). "
                "For another number of latents, set latent_dim."
            )
        return output[0].to(x.dtype), output[1].to(x.dtype)

    def _check_layout(self, x: Tensor) -> None:
        """Flattening would silently take channels-first images for channels-last ones."""
        ours = networks.Encoder | networks.Decoder
        has_ours = isinstance(self.encoder, ours) or isinstance(self.decoder, ours)
        found = [size for size in x.shape[1:] if size > 1]
        known = [size for size in self.shape if size > 1]
        is_flat = min(len(found), len(known)) <= 1
        if has_ours and found != known and not is_flat:
            raise ValueError(
                f"This VAE takes items of shape {self.shape}, not {tuple(x.shape[1:])}. "
                "If the channels come first, pass x.permute(0, 2, 3, 1)."
            )


def _may_have_gaps(x: Tensor) -> bool:
    """In training on an accelerator, a mask costs less than the wait for the answer."""
    if not x.is_cpu and torch.is_grad_enabled():
        return True
    return bool(x.sum().isnan())


def _made_by(make: Callable[[int], nn.Module], outputs: int) -> nn.Module:
    wanted = "The decoder must be a torch module, or a function from a number of outputs to one"
    decoder = make(outputs) if callable(make) else make
    if not isinstance(decoder, nn.Module):
        raise ValueError(f"{wanted}, but what it gave is of type {type(decoder).__name__}.")
    return decoder
