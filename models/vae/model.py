"""The VAE as a plain Pyro model and guide."""

import itertools
import math
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from pyro.distributions.transforms import affine_autoregressive
from torch import Tensor, nn

from ..isolation import validating
from ..messages import one_of
from . import networks
from .cb_family import OnLevels
from .likelihoods import LIKELIHOODS
from .prior import MixturePrior
from .settings import Settings

_REGISTERED: WeakSet["VAE"] = WeakSet()


class VAE(nn.Module):
    """Hand `.model` and `.guide` to `pyro.infer.SVI`. Both take a batch x; NaN is missing.

    Args:
        shape: of one item: a size, (height, width) or (height, width, 3).
        encoder: your own, from x as you pass it to (loc, scale).
        decoder: your own, from z to logits, or to the outputs of another likelihood.
        levels: of the data, for the likelihoods that score levels; 0 if it has none.
        **settings: fields of `Settings`, such as `latent_dim`, `likelihood` and `flows`.

    >>> vae = VAE(64, latent_dim=2)
    >>> svi = pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(16, 64))
    """

    centre: Tensor | None

    def __init__(
        self,
        shape: int | tuple[int, ...] = (28, 28),
        *,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        levels: int = 256,
        **settings: Any,
    ) -> None:
        super().__init__()
        if decoder is not None:
            settings.setdefault("link", "identity")
        self.settings = s = Settings(**settings)
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        colour = self.shape[2:] == (3,)
        conv = s.network == "conv" or (s.network == "auto" and colour)
        self.latent_dim = s.latent_dim or (50 if conv else 20)
        one_of("likelihood", s.likelihood, LIKELIHOODS)
        levels = 0 if s.warp or s.clip_data else levels or 0
        self.likelihood = LIKELIHOODS[s.likelihood](s, levels, colour)

        outputs, size = self.likelihood.outputs, math.prod(self.shape)
        if encoder is None or decoder is None:
            ours = (
                networks.convolutional(self.shape, outputs, self.latent_dim, s.activation)
                if conv
                else networks.dense(
                    size, outputs, self.latent_dim, s.hidden_dim, s.activation, s.dropout
                )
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
        self.register_buffer("centre", torch.full((size,), 0.5) if s.centre else None)

    def model(self, x: Tensor) -> None:
        self._register("decoder", self.decoder)
        self._register("likelihood", self.likelihood_weights)
        with pyro.plate("items", len(x)):
            with pyro.poutine.scale(scale=self.settings.beta):
                z = pyro.sample("z", self.prior(x))
            values, present = self.observed(x)
            likelihood = self.likelihood.objective(self.decode(z))
            pyro.sample("x", likelihood.mask(present).to_event(1), obs=values)

    def guide(self, x: Tensor) -> None:
        self._register("encoder", self.encoder)
        self._register("flows", self.flows)
        with pyro.plate("items", len(x)), pyro.poutine.scale(scale=self.settings.beta):
            pyro.sample("z", self.posterior(x))

    def prior(self, like: Tensor) -> TorchDistribution:
        """p(z), with the type and device of a tensor."""
        if self.mixture_prior is not None and self.mixture_prior.fitted:
            return self.mixture_prior.distribution()
        return dist.Normal(like.new_zeros(self.latent_dim), 1.0).to_event(1)

    @torch.no_grad()
    def fit_prior(self, batches: Iterable[Tensor]) -> None:
        """Fit the mixture of `prior="mixture"` to the latents of these batches of training data."""
        if self.mixture_prior is None:
            raise ValueError('This VAE has no prior to fit: make it with prior="mixture".')
        posteriors = [self.posterior(x) for x in batches]
        items = sum(posterior.batch_shape[0] for posterior in posteriors)
        each = (math.ceil(20_000 / items),)
        draws = torch.cat([posterior.sample(each).flatten(0, 1) for posterior in posteriors])
        self.mixture_prior.fit(draws.cpu().numpy(), items, self.settings.seed)

    def posterior(self, x: Tensor) -> TorchDistribution:
        """q(z | x)."""
        normal = dist.Normal(*self._loc_scale(x)).to_event(1)
        return dist.TransformedDistribution(normal, list(self.flows)) if self.flows else normal

    def encode(self, x: Tensor) -> Tensor:
        """The mean of q(z | x); with flows, the image of the mean of their base."""
        z, _ = self._loc_scale(x)
        for flow in self.flows:
            z = flow(z)
        return z

    def decode(self, z: Tensor) -> Tensor:
        """The likelihood's outputs, as one row for each z."""
        output = self.decoder(z.reshape(-1, self.latent_dim))
        return output.reshape(*z.shape[:-1], -1).to(z.dtype)

    def observed(self, x: Tensor) -> tuple[Tensor, Tensor | bool]:
        """The values that the likelihood scores, in rows, and a mask of those present."""
        self._check_layout(x)
        x = x.reshape(len(x), -1)
        if validating():
            self._check_levels(x)
        if not x.sum().isnan():
            return self.likelihood.observed(x), True
        return self.likelihood.observed(x.nan_to_num(0.5)), ~x.isnan()

    def _loc_scale(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self._check_layout(x)
        if isinstance(self.encoder, networks.Encoder):
            x = x.reshape(len(x), -1)
        x = self.likelihood.encoder_input(x.nan_to_num(0.0))
        return self.encoder(x if self.centre is None else x - self.centre.reshape(x.shape[1:]))

    def _check_levels(self, x: Tensor) -> None:
        if isinstance(self.likelihood, OnLevels) and self.likelihood.discrete:
            steps = x * (self.likelihood.levels - 1)
            if ((steps - steps.round()).abs() > 0.05).any():
                raise ValueError(
                    f"The values do not lie on {self.likelihood.levels} even levels from 0 to 1. "
                    "Give the VAE the data's `levels`, or levels=0 if it has none."
                )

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

    def _register(self, part: str, module: nn.Module) -> None:
        _REGISTERED.add(self)
        for name, weight in module.named_parameters(prefix=part):
            if weight.requires_grad:
                key = pyro.get_param_store().param_name(weight) or self._free_key(name)
                # An earlier VAE's weight under this key would silently be trained in our place.
                if pyro.param(key, weight) is not weight:
                    del pyro.get_param_store()[key]
                    pyro.param(key, weight)

    def _free_key(self, name: str) -> str:
        """`vae.NAME`, or `vae_2.NAME` and so on while another VAE is using that."""
        store = pyro.get_param_store()
        keys = (f"vae{f'_{n}' if n > 1 else ''}.{name}" for n in itertools.count(1))

        def in_use(key: str) -> bool:
            others = (weight for vae in _REGISTERED for weight in vae.parameters())
            return key in store and any(store.param_name(weight) == key for weight in others)

        return next(key for key in keys if not in_use(key))
