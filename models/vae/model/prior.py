"""A Gaussian mixture over the latents, fitted to the training items' after training."""

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from ...support.isolation import validate_args
from ...support.state import ignoring

_ITEMS_PER_COMPONENT = 100
"""With fewer, a component's full covariance would learn its own items by heart."""
_ROUGH_FIT = {"max_iter": 40, "tol": 0.01}
"""EM stops once a step gains under 0.01 nats, which is nothing beside an item's ELBO."""


class MixturePrior(nn.Module):
    """Until it is fitted every weight is 0, and the VAE uses the standard normal."""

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
        """Fit it to draws from the posteriors of so many items. Few get fewer components."""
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
