"""The VAE as a plain Pyro model and guide."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.transforms import affine_autoregressive
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ...support.isolation import validating
from ..likelihoods.every import likelihood_for
from ..settings import Settings
from . import networks, shapes
from .inputs import encoder_input, is_centred
from .parameter_store import register
from .prior import MixturePrior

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
        decoder: your own, from z to logits of shape (items, *shape), with any channels last. For a
            likelihood with several outputs, it gives (items, outputs, *shape). Either may be flat.
            In place of the module, you may give a function that makes it from `outputs`.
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
        self.settings = s = Settings(**settings)
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        conv = s.is_convolutional(self.shape)
        self.latent_dim, self.conditions = s.latent_dim or (50 if conv else 20), conditions
        self.kl_weight = 1.0
        self.likelihood = likelihood_for(s, levels, self.shape)
        if decoder is not None and not isinstance(decoder, nn.Module):
            decoder = _made_by(decoder, self.likelihood.outputs)

        size, inputs = math.prod(self.shape), 2 if s.missing == "masked" else 1
        sizes = networks.Sizes(
            self.shape, inputs, self.likelihood.outputs, self.latent_dim, conditions
        )
        if encoder is None or decoder is None:
            ours = (
                networks.convolutional(sizes, s.activation)
                if conv
                else networks.dense(sizes, s.hidden_dim, s.activation, s.dropout)
            )
            encoder = ours[0] if encoder is None else encoder
            decoder = ours[1] if decoder is None else decoder
        self.encoder, self.decoder = encoder, decoder
        self.flows = nn.ModuleList(affine_autoregressive(self.latent_dim) for _ in range(s.flows))
        starts = self.likelihood.initial_weights(size).items()
        self.likelihood_weights = self.likelihood.weights = nn.ParameterDict(  # type: ignore[assignment]
            {name: torch.tensor(start, dtype=torch.get_default_dtype()) for name, start in starts}
        )
        mixed = s.prior == "mixture"
        self.mixture_prior = MixturePrior(s.prior_components, self.latent_dim) if mixed else None
        self.register_buffer("centre", torch.full((size,), 0.5) if is_centred(s) else None)
        self.register_buffer("spread", torch.ones(size) if s.standardise else None)

    def model(self, x: Tensor, condition: Tensor | None = None) -> None:
        """p(z) p(x | z). Without gradients, as in `Predictive`, the gaps of x get draws."""
        register(self, "decoder", self.decoder)
        register(self, "likelihood", self.likelihood_weights)
        with pyro.plate("items", len(x)):
            with self._kl_scale():
                z = pyro.sample("z", self.prior(x))
            values, present = self.observed(x)
            output = self._as_decoded(z, condition)
            item = x.shape[1:] if x.ndim > 2 else self.shape
            shapes.warn_if_scrambled(output.shape[1:], self.likelihood.outputs, item)
            likelihood = self.likelihood.objective(self._in_rows(output, z))
            if present is not True and not torch.is_grad_enabled():
                values = torch.where(present, values, likelihood.sample())  # type: ignore[arg-type]
            pyro.sample("x", likelihood.mask(present).to_event(1), obs=values)

    def guide(self, x: Tensor, condition: Tensor | None = None) -> None:
        """q(z | x)."""
        register(self, "encoder", self.encoder)
        register(self, "flows", self.flows)
        posterior = self.posterior(x, condition)
        with self._kl_scale():
            with pyro.plate("items", len(x)):
                pyro.sample("z", posterior)
            if self.settings.free_bits:  # what a latent's KL lacks of them is charged all the same
                each = kl_divergence(posterior.base_dist, _standard_normal(x, ()))
                unused = (self.settings.free_bits - each.mean(dim=0)).relu()
                pyro.factor("free_bits", len(x) * unused.sum(), has_rsample=True)

    def _kl_scale(self) -> Any:
        return pyro.poutine.scale(scale=self.settings.beta * self.kl_weight)

    def prior(self, like: Tensor) -> TorchDistribution:
        """p(z), with the type and device of a tensor."""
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
        each = (math.ceil(20_000 / items),)
        draws = torch.cat([posterior.sample(each).flatten(0, 1) for posterior in posteriors])
        self.mixture_prior.fit(draws.cpu().numpy(), items, self.settings.seed)

    def posterior(self, x: Tensor, condition: Tensor | None = None) -> TorchDistribution:
        """q(z | x)."""
        normal = dist.Normal(*self._loc_scale(x, condition)).to_event(1)
        return dist.TransformedDistribution(normal, list(self.flows)) if self.flows else normal

    def encode(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """The mean of q(z | x); with flows, the image of the mean of their base."""
        z, _ = self._loc_scale(x, condition)
        for flow in self.flows:
            z = flow(z)
        return z

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """The likelihood's outputs, as one row for each z."""
        return self._in_rows(self._as_decoded(z, condition), z)

    def _as_decoded(self, z: Tensor, condition: Tensor | None) -> Tensor:
        """The decoder's output in its own layout, with all axes of z but the last joined."""
        rows = z.reshape(-1, self.latent_dim)
        given = (c.expand(*z.shape[:-1], -1).reshape(len(rows), -1) for c in self._given(condition))
        output = self.decoder(rows, *given)
        shapes.check_output_size(output.shape, len(rows), self.likelihood.outputs, self.shape)
        return output

    def _in_rows(self, output: Tensor, z: Tensor) -> Tensor:
        size = self.likelihood.outputs * math.prod(self.shape)
        return output.reshape(*z.shape[:-1], size).to(z.dtype)

    def observed(self, x: Tensor) -> tuple[Tensor, Tensor | bool]:
        """The values that the likelihood scores, in rows, and a mask of those present."""
        self._check_layout(x)
        x = x.reshape(len(x), -1)
        if validating() and (fault := self.likelihood.fault_in(x)):
            raise ValueError(fault)
        if not _may_have_gaps(x):
            return self.likelihood.observed(x), True
        return self.likelihood.observed(x.nan_to_num(0.5)), ~x.isnan()

    def _given(self, condition: Tensor | None) -> tuple[Tensor, ...]:
        if (found := 0 if condition is None else condition.shape[-1]) != self.conditions:
            raise ValueError(
                f"This VAE takes a condition of {self.conditions} numbers, not {found}."
            )
        return () if condition is None else (condition,)

    def _loc_scale(self, x: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor]:
        self._check_layout(x)
        ours = isinstance(self.encoder, networks.Encoder)
        if ours or self.settings.missing != "masked":
            rows = x.reshape(len(x), -1)
            is_masked = self.settings.missing == "masked"
            missing = rows.isnan() if is_masked or _may_have_gaps(rows) else None
            rows = encoder_input(
                self.likelihood.for_encoder(rows), missing, self.centre, self.spread, self.settings
            )
            x = rows if ours else rows.reshape(x.shape)
        output = self.encoder(x, *self._given(condition))
        if isinstance(output, Tensor) or output[0].shape != (len(x), self.latent_dim):
            raise ValueError(
                f"The encoder must return (loc, scale), each of shape (items, {self.latent_dim}). "
                "For another number of latents, set latent_dim."
            )
        return output[0].to(x.dtype), output[1].to(x.dtype)

    def _check_layout(self, x: Tensor) -> None:
        """Flattening would silently take channels-first images for channels-last ones."""
        ours = isinstance(self.encoder, networks.Encoder) or isinstance(
            self.decoder, networks.Decoder
        )
        found, known = ([size for size in shape if size > 1] for shape in (x.shape[1:], self.shape))
        if ours and found != known and min(len(found), len(known)) > 1:
            raise ValueError(
                f"This VAE takes items of shape {self.shape}, not {tuple(x.shape[1:])}. "
                "If the channels come first, pass x.permute(0, 2, 3, 1)."
            )


def _standard_normal(like: Tensor, shape: tuple[int, ...]) -> dist.Normal:
    """A plain number as the scale would be copied to an accelerator at every step."""
    return dist.Normal(like.new_zeros(shape), like.new_ones(shape))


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
