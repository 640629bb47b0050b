"""The trainer's loss against Pyro's own ELBOs."""

import pytest
import torch
from pyro.infer import RenyiELBO, Trace_ELBO, TraceMeanField_ELBO
from torch.testing import assert_close

from cb_models.vae import VAE, Settings
from cb_models.vae.trainer import Batch, Objective


@pytest.mark.parametrize(
    ("elbo", "options"),
    [
        (Trace_ELBO(), {}),
        (Trace_ELBO(), {"flows": 1, "likelihood": "cobin"}),
        (Trace_ELBO(), {"free_bits": 0.5}),
        (TraceMeanField_ELBO(), {"analytic_kl": True, "free_bits": 0.5}),
        (TraceMeanField_ELBO(), {"analytic_kl": True, "prior": "mixture"}),
        (RenyiELBO(0, 3, max_plate_nesting=1, vectorize_particles=True), {"importance_samples": 3}),
    ],
)
@pytest.mark.filterwarnings("ignore:Failed to verify mean field")
def test_the_loss_and_its_gradients_are_pyros(elbo, options):
    vae = VAE(5, settings=Settings(hidden_dim=4, latent_dim=2, beta=0.7, **options)).double()
    x = torch.rand(6, 5, dtype=torch.float64)
    x[0, 1] = torch.nan
    if "prior" in options:
        vae.fit_prior([x])

    torch.manual_seed(1)
    expected = elbo.loss_and_grads(vae.model, vae.guide, x)
    torch.manual_seed(1)
    loss = Objective(vae)(Batch(x))
    assert loss.item() == pytest.approx(expected)
    weights = list(vae.parameters())
    assert_close(torch.autograd.grad(loss, weights), [weight.grad for weight in weights])
