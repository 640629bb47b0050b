"""The VAE as a plain Pyro model and guide."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.transforms import affine_autoregressive
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ...support.isolation import validate_args
from ...support.limits import check_held
from ..likelihoods.every import likelihood_for
from ..settings import ModelSettings, Settings
from . import networks, shapes
from .inputs import encoder_input, is_centred
from .parameter_store import register
from .prior import MixturePrior

_LEAST_DRAWS = 20_000
"""With few items each gives several draws, so that the prior covers their whole posteriors."""
_MATRICES_IN_A_FLOW = 30
"""A flow has about so many weights for each pair of latents."""

OwnDecoder = nn.Module | Callable[[int], nn.Module]
"""A decoder, or what makes one from the number of outputs that each value needs."""


class VAE(nn.Module):
    """Hand `.model` and `.guide` to `pyro.infer.SVI`. Both take a batch x; NaN is missing.

    With `conditions`, they also take a `condition` of shape (items, conditions). Your own networks
    then get it as their second argument.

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
        **settings: fields of `Settings`, such as `latent_dim`, `likelihood` and `flows`. Only
            `train` measures the data: the buffers `centre` and `spread` start at 1/2 and 1.

    Attributes:
        kl_weight: multiplies `beta`. Raise it from near 0 to 1 for a warm-up in your own loop.

    >>> vae = VAE(64, latent_dim=2)
    >>> svi = pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(16, 64))
    """

    centre: Tensor | None
    spread: Tensor | None

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        encoder: nn.Module | None = None,
        decoder: OwnDecoder | None = None,
        levels: int = 256,
        conditions: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        if decoder is not None:
            settings.setdefault("link", "identity")
        self.settings = Settings(**settings)
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.latent_dim = networks.latent_dim(self.settings, self.shape)
        self.conditions = conditions
        self.kl_weight = 1.0
        self.likelihood = likelihood_for(self.settings, levels, self.shape)
        self.encoder, self.decoder = self._networks(encoder, decoder)
        self._add_other_parts(self.settings)

    def _networks(
        self, encoder: nn.Module | None, decoder: OwnDecoder | None
    ) -> tuple[nn.Module, nn.Module]:
        """Take the user's networks, and ours in place of any that is not given."""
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
            for name, start in self.likelihood.initial_weights(size).items()
        }
        self.likelihood_weights = nn.ParameterDict(starts)
        self.likelihood.weights = self.likelihood_weights  # type: ignore[assignment]

        self.mixture_prior: MixturePrior | None = None
        if settings.prior == "mixture":
            self.mixture_prior = MixturePrior(settings.prior_components, self.latent_dim)
        self.register_buffer("centre", torch.full((size,), 0.5) if is_centred(settings) else None)
        self.register_buffer("spread", torch.ones(size) if settings.standardise else None)

    def model(self, x: Tensor, condition: Tensor | None = None) -> None:
        """Run p(z) p(x | z). Without gradients, as in `Predictive`, the gaps of x get draws."""
        register(self, "decoder", self.decoder)
        register(self, "likelihood", self.likelihood_weights)
        with pyro.plate("items", len(x)):
            with self._kl_scale():
                z = pyro.sample("z", self.prior(x))
            values, present = self.observed(x)
            output = self._as_decoded(z, condition)
            item = x.shape[1:] if x.ndim > 2 else self.shape
            shapes.check_order(output.shape[1:], self.likelihood.outputs, item)
            likelihood = self.likelihood.objective(self._in_rows(output, z))
            if present is not True and not torch.is_grad_enabled():
                values = torch.where(present, values, likelihood.sample())  # type: ignore[arg-type]
            pyro.sample("x", likelihood.mask(present).to_event(1), obs=values)

    def guide(self, x: Tensor, condition: Tensor | None = None) -> None:
        """Draw z from q(z | x)."""
        register(self, "encoder", self.encoder)
        register(self, "flows", self.flows)
        posterior = self.posterior(x, condition)
        with self._kl_scale():
            with pyro.plate("items", len(x)):
                pyro.sample("z", posterior)
            if self.settings.free_bits:  # what a latent's KL lacks of them is charged all the same
                each = kl_divergence(posterior.base_dist, _standard_normal(x, ()))
                unused = (self.settings.free_bits - each.mean(dim=0)).relu()
                _factor("free_bits", len(x) * unused.sum())

    def _kl_scale(self) -> AbstractContextManager[object]:
        return pyro.poutine.scale(scale=self.settings.beta * self.kl_weight)

    def prior(self, like: Tensor) -> TorchDistribution:
        """Give p(z), with the type and device of a tensor."""
        if self.mixture_prior is not None and self.mixture_prior.fitted:
            return self.mixture_prior.distribution()
        return _standard_normal(like, (self.latent_dim,)).to_event(1)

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
        """Give q(z | x)."""
        normal = dist.Normal(
            *self._loc_scale(x, condition), validate_args=validate_args()
        ).to_event(1)
        if not self.flows:
            return normal
        return dist.TransformedDistribution(normal, list(self.flows), validate_args=validate_args())

    def encode(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Give the mean of q(z | x); with flows, the image of the mean of their base."""
        z, _ = self._loc_scale(x, condition)
        for flow in self.flows:
            z = flow(z)
        return z

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """Give the likelihood's outputs, as one row for each z."""
        return self._in_rows(self._as_decoded(z, condition), z)

    def _as_decoded(self, z: Tensor, condition: Tensor | None) -> Tensor:
        """Give the decoder's output in its own layout, with all axes of z but the last joined."""
        rows = z.reshape(-1, self.latent_dim)
        for_each_z = (one.expand(*z.shape[:-1], -1) for one in self._given(condition))
        given = (one.reshape(len(rows), -1) for one in for_each_z)
        output = self.decoder(rows, *given)
        shapes.check_output_size(output.shape, len(rows), self.likelihood.outputs, self.shape)
        return output

    def _in_rows(self, output: Tensor, z: Tensor) -> Tensor:
        size = self.likelihood.outputs * math.prod(self.shape)
        return output.reshape(*z.shape[:-1], size).to(z.dtype)

    def observed(self, x: Tensor) -> tuple[Tensor, Tensor | bool]:
        """Give the values that the likelihood scores, in rows, and a mask of those present."""
        self._check_layout(x)
        x = x.reshape(len(x), -1)
        if validate_args() and (fault := self.likelihood.fault_in(x)):
            raise ValueError(fault)
        if not _may_have_gaps(x):
            return self.likelihood.observed(x), True
        filled = x.nan_to_num(0.5)  # every likelihood scores that finitely, and the mask drops it
        return self.likelihood.observed(filled), ~x.isnan()

    def _given(self, condition: Tensor | None) -> tuple[Tensor, ...]:
        """Give the networks' further arguments: the condition, or none."""
        found = 0 if condition is None else condition.shape[-1]
        if found != self.conditions:
            raise ValueError(
                f"This VAE takes a condition of {self.conditions} numbers, not {found}."
            )
        return () if condition is None else (condition,)

    def _encoder_input(self, x: Tensor) -> Tensor:
        """Give our encoder rows, and the user's own the shape that x came in."""
        is_ours = isinstance(self.encoder, networks.Encoder)
        is_masked = self.settings.missing == "masked"
        if is_masked and not is_ours:
            return x
        rows = x.reshape(len(x), -1)
        missing = rows.isnan() if is_masked or _may_have_gaps(rows) else None
        rows = self.likelihood.for_encoder(rows)
        rows = encoder_input(rows, missing, self.centre, self.spread, self.settings)
        return rows if is_ours else rows.reshape(x.shape)

    def _loc_scale(self, x: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor]:
        self._check_layout(x)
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


def _standard_normal(like: Tensor, shape: tuple[int, ...]) -> dist.Normal:
    """A plain number as the scale would be copied to an accelerator at every step."""
    return dist.Normal(like.new_zeros(shape), like.new_ones(shape), validate_args=validate_args())


def _factor(name: str, term: Tensor) -> None:
    """It is a guide's `pyro.factor`, which takes no `validate_args`."""
    unit = dist.Unit(term, has_rsample=True, validate_args=validate_args())
    pyro.sample(name, unit, obs=unit.sample(), infer={"is_auxiliary": True})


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
