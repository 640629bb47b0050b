"""The NumPyro pair acts on each setting, or refuses it."""

from dataclasses import fields

import numpy as np
import pytest

from cb_models import FitWarning
from cb_models.vae import Settings, train

from .tiny import TINY, X

jax, numpyro = pytest.importorskip("jax"), pytest.importorskip("numpyro")
from cb_models.vae.numpyro import VAE  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "error::cb_models.FitWarning", "error::cb_models.DataWarning"
)
SMALL = {"latent_dim": 2, "hidden_dim": 4}
HONOURED = {
    "likelihood": "cb-binned",
    "components": 2,
    "cells": "learned",
    "ends": True,
    "latent_dim": 3,
    "hidden_dim": 5,
    "activation": "relu",
    "link": "identity",
    "max_logit": 1.0,
    "least_log_scale": 0.0,
    "centre": True,
    "missing": "masked",
    "beta": 2.0,
    "free_bits": 3.0,
}
PYRO_ONLY = {"network": "conv", "flows": 1}
REFUSED = {
    "prior": "mixture",
    "prior_components": 2,
    "dropout": 0.1,
    "standardise": True,
    "mean_bias": False,
    "kl_warmup": 1.0,
    "importance_samples": 2,
    "analytic_kl": True,
    "warp": 0.1,
    "clip_data": 0.1,
    "holdout": 0.2,
    "epochs": 1,
    "batch_size": 1,
    "learning_rate": 1.0,
    "weight_decay": 0.0,
    "schedule": "constant",
    "clip_gradient": "value",
    "patience": 1,
    "seed": 1,
}


def test_every_setting_is_honoured_or_refused():
    assert sorted(HONOURED | PYRO_ONLY | REFUSED) == sorted(one.name for one in fields(Settings))
    for name, value in PYRO_ONLY.items():
        with pytest.raises(ValueError, match="In NumPyro"):
            VAE(3, **{name: value})
    with pytest.raises(ValueError, match=r"auto.* is chosen from the data"):
        VAE(3, likelihood="auto")
    for name, value in REFUSED.items():
        with pytest.raises(ValueError, match=f"does not apply {name}="):
            VAE(3, **{name: value})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "hierarchical"}, "no network='hierarchical'"),
        ({"likelihood": "gaussian"}, "In NumPyro, the likelihood"),
        ({"components": 2}, "no effect on cb"),
        ({"likelihood": numpyro.distributions.Normal, "ends": True}, "apply ends="),
        ({"prior": numpyro.distributions.Laplace, "free_bits": 1}, "apply free_bits="),
        ({"encoder": object(), "decoder": object(), "hidden_dim": 4}, "apply hidden_dim="),
        ({"settings": Settings(), "beta": 2}, "either `settings` or"),
    ],
)
def test_what_would_be_ignored_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        VAE(3, **options)


def loss(x, elbo=numpyro.infer.Trace_ELBO, **settings):
    """The loss of new weights, with the VAE and those weights."""
    vae = VAE(3, levels=5, **SMALL | settings)
    svi = numpyro.infer.SVI(vae.model, vae.guide, numpyro.optim.Adam(0), elbo())
    state = svi.init(jax.random.key(0), x)
    return float(svi.evaluate(state, x)), vae, svi.get_params(state)


@pytest.mark.slow
@pytest.mark.parametrize("name", HONOURED)
def test_an_honoured_setting_changes_the_model(name):
    def gradient(**settings):
        _, vae, params = loss(x, **{"likelihood": likelihood} | settings)
        value = numpyro.infer.Trace_ELBO().loss
        slopes = jax.grad(value, 1)(jax.random.key(0), params, vae.model, vae.guide, x)
        return [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(slopes)]

    likelihood = "logistic-mixture" if name == "least_log_scale" else "cb-mixture"
    x = np.round(4 * X) / 4
    assert gradient(**{name: HONOURED[name]}) != gradient()


@pytest.mark.slow
@pytest.mark.parametrize("elbo", [numpyro.infer.Trace_ELBO, numpyro.infer.TraceMeanField_ELBO])
def test_free_bits_charge_what_each_latent_leaves_unused(elbo):
    (plain, vae, params), (freed, _, _) = (loss(X, elbo, beta=2, free_bits=f) for f in (0, 3))
    posterior = numpyro.handlers.substitute(vae.posterior, params)(X).base_dist
    loc, scale = np.asarray(posterior.loc), np.asarray(posterior.scale)
    kl = (loc**2 + scale**2 - 1) / 2 - np.log(scale)
    assert freed - plain == pytest.approx(2 * (3 - kl).sum(), rel=1e-5)


def trace_shapes(vae, x):
    """Run the model on known data, without compiling anything."""
    jax.eval_shape(lambda key: numpyro.handlers.seed(vae.model, key)(x), jax.random.key(0))


def test_data_off_its_levels_or_with_channels_first_is_refused():
    with pytest.raises(ValueError, match="do not lie on 5 even levels"):
        trace_shapes(VAE(3, likelihood="cb-binned", levels=5, **SMALL), X)
    with pytest.raises(ValueError, match="channels come first"):
        trace_shapes(VAE((4, 4, 3), **SMALL), np.full((2, 3, 4, 4), 0.5))


def test_a_decoder_of_another_size_or_order_is_refused():
    linen = pytest.importorskip("flax.linen")
    options = {"likelihood": "cobin-local", **SMALL}
    with pytest.raises(ValueError, match=r"shape \(3, 2\).*read as \(2, 3\)"):
        trace_shapes(VAE(3, decoder=linen.DenseGeneral((3, 2)), **options), X)
    with pytest.raises(ValueError, match="must give 6 numbers"):
        trace_shapes(VAE(3, decoder=linen.Dense(2), **options), X)


@pytest.mark.usefixtures("no_pictures")
def test_a_loaded_run_keeps_its_settings_without_a_warning(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    run = train(X, tmp_path / "run", dropout=0.1, standardise=True, **TINY)
    assert VAE.load("~/run")[0].settings == run.vae.settings


@pytest.mark.slow
@pytest.mark.usefixtures("no_pictures")
def test_a_loaded_run_warns_that_it_warped_its_data(tmp_path):
    train(X, tmp_path, warp=0.1, **TINY)
    with pytest.warns(FitWarning, match=r"warp=0\.1"):
        VAE.load(tmp_path)
