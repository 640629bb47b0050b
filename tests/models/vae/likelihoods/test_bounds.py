"""From however far out an output lies, its gradient leads back."""

import numpy as np
import pytest
import torch

from cb_models.vae import Settings
from cb_models.vae.likelihoods import likelihood_for


def slopes(backend, likelihood, output, x):
    def score(output, x):
        return likelihood.distribution(output).log_prob(x).sum()

    if backend == "pyro":
        return torch.func.grad(score)(torch.tensor(output), torch.tensor(x)).numpy()
    import jax

    return np.asarray(jax.jit(jax.grad(score))(np.float32(output), np.float32(x)))


@pytest.mark.parametrize(
    ("settings", "output", "place"),
    [
        ({"likelihood": "beta", "link": "identity"}, [-200.0, 1.0], 0),
        ({"likelihood": "beta"}, [50.0, 0.0], 0),
        ({"likelihood": "logistic"}, [0.5, -20.0], 1),
    ],
)
def test_an_output_beyond_its_bound_is_led_back(backend, settings, output, place):
    likelihood = likelihood_for(Settings(**settings), 0, (1,))
    slope = slopes(backend, likelihood, [output], [[0.3]])[0, place]
    assert np.sign(slope) == -np.sign(output[place])


def test_a_gaussians_scale_is_led_back():
    likelihood = likelihood_for(Settings(likelihood="gaussian"), 0, (1,))
    assert slopes("pyro", likelihood, [[0.5, -200.0]], [[0.3]])[0, 1] > 0
