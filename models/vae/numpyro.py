"""The VAE as a NumPyro model and guide. Copy this file to change either."""

from cb_models.vae.numpyro_autoencoder import Autoencoder

# isort: split
import numpyro
from jax import Array

__all__ = ["VAE"]


class VAE(Autoencoder):
    """A VAE whose `.model` and `.guide` go to `numpyro.infer.SVI`.

    Both take a batch x, in which NaN is missing, and any `condition` of shape (items, numbers).
    `Autoencoder` documents the networks, the prior and the likelihood.

    >>> import jax
    >>> from numpyro.infer import SVI, Predictive, Trace_ELBO
    >>> vae, key = VAE(64, latent_dim=2, hidden_dim=8), jax.random.key(0)
    >>> svi = SVI(vae.model, vae.guide, numpyro.optim.Adam(1e-3), Trace_ELBO())
    >>> params = svi.get_params(svi.init(key, jax.random.uniform(key, (16, 64))))
    >>> Predictive(vae.model, params=params, num_samples=1)(key, size=3)["x"].shape
    (1, 3, 64)
    """

    def model(
        self, x: Array | None = None, condition: Array | None = None, size: int | None = None
    ) -> Array:
        """Run p(z) p(x | z). Without x, draw `size` items."""
        with numpyro.plate("items", self.count(x, condition, size)):
            with numpyro.handlers.scale(scale=self.settings.beta):
                z = numpyro.sample("z", self.prior())
            likelihood, x = self.observe(self.outputs(z, condition, x), x)
            return numpyro.sample("x", likelihood, obs=x)

    def guide(
        self, x: Array | None = None, condition: Array | None = None, size: int | None = None
    ) -> None:
        """Draw z from q(z | x), or without x from the prior."""
        posterior = self.prior() if x is None else self.posterior(x, condition)
        with numpyro.handlers.scale(scale=self.settings.beta):
            with numpyro.plate("items", self.count(x, condition, size)):
                numpyro.sample("z", posterior)
            if self.settings.free_bits and x is not None:
                numpyro.factor("free_bits", self.unused_free_bits(posterior))
