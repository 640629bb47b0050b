"""Drawing only some cells, against the moments of the whole distribution."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cb_models.data import load_data
from cb_models.vae import VAE
from cb_models.vae.generation import impute

DRAWS = 4000


@pytest.mark.parametrize("name", ["cobin", "cobin-local", "beta", "cb-mixture", "gaussian"])
@torch.no_grad()
def test_each_cell_is_drawn_from_its_own_distribution(name):
    likelihood = VAE(4, likelihood=name, hidden_dim=2).likelihood
    if name == "cobin":
        likelihood.weights["log_order"].copy_(torch.tensor([0.05, 0.2, 0.35, 0.5]))
    output = torch.randn(3, 4 * likelihood.outputs) / 2
    items, columns = np.array([0, 0, 2, 2]), np.array([1, 3, 0, 1])

    draws = likelihood.sample_at(output.expand(DRAWS, -1, -1), items, columns)
    d = likelihood.distribution(output)
    mean, sd = (x[items, columns] for x in (d.mean, d.stddev))
    assert ((draws.mean(dim=0) - mean).abs() < 4.5 * sd / DRAWS**0.5).all()
    assert_close(draws.std(dim=0), sd, rtol=0.1, atol=0)


@torch.no_grad()
def test_a_dequantised_mean_returns_to_the_levels():
    """A flat density gives each of five levels a fifth, so their mean is 1/2."""
    vae = VAE(2, levels=5, hidden_dim=2).eval()
    vae.decoder.layers[-1].weight.zero_()
    items = load_data(np.array([[0.25, np.nan]]), levels=5).train
    found = impute(vae, items, prob=0.9, draws=400, seed=0, empty=[])
    np.testing.assert_allclose(found[:, 0, 1], [0.5, 0, 1], atol=1e-6)
