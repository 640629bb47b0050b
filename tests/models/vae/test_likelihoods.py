"""The likelihoods: their gradients far out, and whole runs with each kind."""

import numpy as np
import pytest
import torch

from cb_models import DataWarning
from cb_models.data import load_data
from cb_models.vae import Settings, load_run, train
from cb_models.vae.choosing import likelihood_for
from cb_models.vae.evaluation import bounds
from cb_ppl import core

SMALL = {"hidden_dim": 32, "latent_dim": 4, "learning_rate": 0.01, "progress": False}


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


@pytest.mark.slow
def test_levels_are_scored_exactly_and_the_prior_is_stored(tmp_path):
    first = {"likelihood": "cb", "centre": False, "prior": "normal"}
    plain = train("digits", tmp_path / "cb", epochs=20, **first, **SMALL)
    best = {"likelihood": "cb-mixture", "cells": "learned", "centre": True, "prior": "mixture"}
    train("digits", tmp_path / "best", epochs=20, prior_components=5, **best, **SMALL)
    run, test = load_run(tmp_path / "best"), load_data("digits").test
    assert run.metrics["bits_per_dim"] == pytest.approx(-run.metrics["elbo"] / 64 / np.log(2))
    assert run.metrics["bits_per_dim"] < plain.metrics["bits_per_dim"] - 0.1
    assert set(np.unique(16 * run.sample(50, kind="sample"))) <= set(range(17))
    assert bounds(run.vae, test).elbo.mean() == run.metrics["elbo"]
    with_mixture = run.sample(3)
    run.vae.mixture_prior.forget()
    assert bounds(run.vae, test).elbo.mean() < run.metrics["elbo"] - 0.1
    assert not np.allclose(run.sample(3), with_mixture)


def test_cobin_learns_and_stores_each_columns_order(tmp_path):
    rng = np.random.default_rng(0)
    x = np.transpose([core.icdf(-1.0, rng.random((1500, k))).mean(axis=1) for k in (3, 12, 80)])
    train(x, tmp_path, likelihood="cobin", epochs=8, **SMALL)
    orders = load_run(tmp_path).vae.likelihood.order(None).detach()
    np.testing.assert_allclose(orders, [3, 12, 80], rtol=0.2)


def test_masses_are_learned_and_named(tmp_path):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((300, 4)) < 0.4, 1, rng.random((300, 4)))
    with pytest.warns(match="unbounded") as caught:
        train(x, tmp_path / "cb", likelihood="cb", epochs=1, **SMALL)
    assert caught.pop(DataWarning).filename == __file__
    run = train(x, tmp_path / "inflated", likelihood="cb-inflated", epochs=2, **SMALL)
    assert (run.sample(1000, kind="sample") == 1).mean() == pytest.approx(0.4, abs=0.05)
    assert run.evaluate(x, draws=1)["scored_data"] == "masses at 0 and 1 beside a density"
    with pytest.raises(ValueError, match=r"exactly 0 or 1.*auto.*--ends"):
        train(x, tmp_path / "cobin", likelihood="cobin")
