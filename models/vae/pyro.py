"""The VAE as a Pyro model and guide. Copy this file to change either."""

import functools
from typing import Any

from cb_models.vae.autoencoder import Autoencoder

# isort: split
import pyro
import pyro.distributions as dist
from torch import Tensor

__all__ = ["VAE", "HierarchicalVAE"]


class VAE(Autoencoder):
    """A VAE whose `.model` and `.guide` go to `pyro.infer.SVI`.

    Both take a batch x, in which NaN is missing. With `conditions`, they also take a `condition` of
    shape (items, conditions). `Autoencoder` documents the networks, the prior and the likelihood.

    >>> import torch
    >>> vae = VAE(64, latent_dim=2)
    >>> svi = pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.rand(16, 64))
    >>> vae.model(None, size=3).shape
    torch.Size([3, 64])
    """

    def model(
        self, x: Tensor | None = None, condition: Tensor | None = None, size: int | None = None
    ) -> Tensor:
        """Run p(z) p(x | z). Without x, draw `size` items."""
        self.register()
        with pyro.plate("items", self.count(x, condition, size)):
            with pyro.poutine.scale(scale=self.kl_scale):
                z = pyro.sample("z", self.prior())
            likelihood, x = self.observe(self.outputs(z, condition, x), x)
            return pyro.sample("x", likelihood, obs=x)

    def guide(
        self, x: Tensor | None = None, condition: Tensor | None = None, size: int | None = None
    ) -> None:
        """Draw z from q(z | x), or without x from the prior."""
        self.register()
        posterior = self.prior() if x is None else self.posterior(x, condition)
        with pyro.poutine.scale(scale=self.kl_scale):
            with pyro.plate("items", self.count(x, condition, size)):
                pyro.sample("z", posterior)
            if self.settings.free_bits and x is not None:
                self.charge_free_bits(posterior)

    @functools.wraps(Autoencoder.__init__, assigned=())  # type: ignore[misc]
    def __new__(cls, *_: Any, **options: Any) -> "VAE":
        network = getattr(options.get("settings"), "network", options.get("network"))
        return super().__new__(HierarchicalVAE if cls is VAE and network == "hierarchical" else cls)


class HierarchicalVAE(VAE):
    """A ladder of latents for images: z at the top, and below it details at ever finer grids.

    The sites `detail_0`, `detail_1`, … are standardised: the decoder shifts and scales each by what
    the latents above it predict. `VAE(shape, network="hierarchical")` makes one too.

    >>> import torch
    >>> vae = HierarchicalVAE((8, 8, 3), likelihood="logistic-coupled", components=2)
    >>> svi = pyro.infer.SVI(vae.model, vae.guide, pyro.optim.Adam({}), pyro.infer.Trace_ELBO())
    >>> loss = svi.step(torch.randint(256, (4, 8, 8, 3)) / 255)
    """

    is_hierarchical = True

    def model(
        self, x: Tensor | None = None, condition: Tensor | None = None, size: int | None = None
    ) -> Tensor:
        """Run p(z) p(details) p(x | z, details). Without x, draw `size` items."""
        self.register()
        with pyro.plate("items", self.count(x, condition, size)):
            with pyro.poutine.scale(scale=self.kl_scale):
                z = pyro.sample("z", self.prior())
                details = [
                    pyro.sample(f"detail_{n}", self.standard_normal(shape))
                    for n, shape in enumerate(self.detail_shapes)
                ]
            likelihood, x = self.observe(self.outputs(z, condition, x, details), x)
            return pyro.sample("x", likelihood, obs=x)

    def guide(
        self, x: Tensor | None = None, condition: Tensor | None = None, size: int | None = None
    ) -> None:
        """Draw the latents from the top down, each given those above it and the image."""
        if x is None:  # the model then draws the details itself
            return super().guide(x, condition, size)
        self.register()
        posterior, features = self.bottom_up(x, condition)
        with pyro.poutine.scale(scale=self.kl_scale):
            with pyro.plate("items", len(x)):
                z = pyro.sample("z", posterior)
                descent = self.decoder.descend(z, condition)
                for n, feature in enumerate(features):
                    loc, scale = descent.posterior(feature)
                    descent.step(pyro.sample(f"detail_{n}", dist.Normal(loc, scale).to_event(3)))
            if self.settings.free_bits:
                self.charge_free_bits(posterior)
        self.decoder.remember(descent)  # the model reuses this pass
